"""One round of background learning, run as a program. It asks no model."""

import json
import os
import sys
import time

from etude.errors import EtudeError

NICENESS = 10
STANDING = {"active": "is active", "retired": "is retired"}


def main(read_only: list[str], may_write: list[str]) -> None:
    if hasattr(os, "nice"):
        os.nice(NICENESS)
    from etude.library import Library
    from etude.llm.models import NO_MODEL

    try:
        report = Library(None, NO_MODEL, read_only, may_write).learn()
    except EtudeError as error:
        sys.exit(str(error))
    news = [
        f"{one.skill.name} {STANDING[one.skill.state]} ({one.change})."
        for one in report.admissions
        if one.change != "unchanged" and one.skill.state in STANDING
    ]
    print(json.dumps({"news": news, "seconds": time.process_time()}))


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
