"""Finding the files that are pages of one export, since a trace may go on from one to the next."""

import re
from contextlib import suppress
from pathlib import Path

from etude.episodes.files import reading_text
from etude.episodes.log import Log
from etude.episodes.readers.recognition import paged_format_of
from etude.errors import EtudeError

OPENING = 4000  # characters
# A quick look at how a file opens spares all other logs from having a record parsed.
MAY_BE_A_PAGE = re.compile(r"trace.?id|run.?type|bookmarked|htmlpath|\"data\":\s*\[")
IS_OTEL = re.compile(r"\"span_?id\"")


def group_pages(paths: list[Path]) -> list[tuple[Path, ...]]:
    """Return the files of each log: one, or all the pages that are in one format."""
    groups: dict[Path | str, list[Path]] = {}
    for path in paths:
        format = _format_if_page(path) if len(paths) > 1 else None
        groups.setdefault(format or path, []).append(path)
    return [tuple(group) for group in groups.values()]


def _format_if_page(path: Path) -> str | None:
    with suppress(EtudeError, OSError):  # Reading it reports the cause
        if not path.is_file():  # Looking would empty a pipe
            return None
        with reading_text(path, lambda _: None) as read:
            opening = read(OPENING)[:OPENING].lower()
        if MAY_BE_A_PAGE.search(opening) and not IS_OTEL.search(opening):
            return paged_format_of(Log(path).entries(lambda _: None))
    return None
