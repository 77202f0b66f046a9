"""One round of background learning, run as a program."""

import json
import sys
import time

from etude.errors import EtudeError
from etude.library.scheduler import give_way, learn_quietly


def main(read_only: list[str], may_write: list[str]) -> None:
    give_way()
    from etude.library.facade import Library
    from etude.llm.models import NO_MODEL

    try:
        news = learn_quietly(Library(None, NO_MODEL, read_only, may_write))
    except EtudeError as error:
        sys.exit(str(error))
    print(json.dumps({"news": news, "seconds": time.process_time()}))


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
