"""How far a log has been read, and what of it is new since."""

import hashlib
import json
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from etude.episodes.files import files_of
from etude.episodes.log import Log
from etude.episodes.records import MAX_RECORD
from etude.text.decoding import decode_text, is_utf8

CHUNK = 1 << 20
SETTLED_SECONDS = 2  # Some file systems keep no finer times


@dataclass(frozen=True)
class Bookmark:
    """A log as it was just before it was read. It holds none of its text."""

    stamp: str
    size: int
    digest: str
    offset: int = 0
    """Where reading may go on if the log grows; 0 if it must start again."""
    lines: int = 0
    """Before the offset."""
    format: str = ""

    def after(self, log: Log) -> "Bookmark":
        """Return the bookmark to keep once the log has been read.

        Only reading shows whether a later line could need an earlier one.
        """
        if log.is_run_by_run and not log.histories:
            return replace(self, format=log.format)
        return replace(self, offset=0, lines=0)


def stamp_of(*paths: Path) -> str:
    """Return a fingerprint of the log's sizes and times, which changes when its content does.

    It is empty where that cannot be promised.
    """
    try:
        stats = [file.stat() for file in files_of(*paths)]
    except OSError:
        return ""
    if any(stat.st_mtime > time.time() - SETTLED_SECONDS for stat in stats):
        return ""
    facts = [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino) for stat in stats]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


def unread(log: Log, old: Bookmark | None) -> tuple[Log | None, Bookmark | None]:
    """Return what is left to read, if anything is, and the bookmark to keep once that is stored.

    The old bytes are hashed and not parsed, since only that tells appending from rewriting.
    """
    try:
        if not (log.path.is_file() or log.path.is_dir()):  # A pipe can be read only once
            return log, None
        new, has_same_prefix = _surveyed(log.path, log.pages, old)
    except OSError:  # Reading reports the cause
        return log, None
    if not (old and has_same_prefix):
        return log, new
    if new.size == old.size:
        return None, replace(old, stamp=new.stamp)
    return replace(log, offset=old.offset, first_line=old.lines + 1, format=old.format), new


def _surveyed(path: Path, pages: tuple[Path, ...], old: Bookmark | None) -> tuple[Bookmark, bool]:
    """Return the log's bookmark as it is now, and whether it still starts with what it held."""
    stamp, digest, has_same_prefix = stamp_of(path, *pages), hashlib.sha256(), False
    size = lines = last_start = last_end = 0
    for file in files_of(path, *pages):
        with file.open("rb") as stream:
            while chunk := stream.read(_chunk_size(size, old)):
                digest.update(chunk)
                lines += chunk.count(b"\n")
                if (end := chunk.rfind(b"\n")) >= 0:
                    before = chunk.rfind(b"\n", 0, end)
                    last_start = size + before + 1 if before >= 0 else last_end
                    last_end = size + end + 1
                size += len(chunk)
                if old and size == old.size:
                    has_same_prefix = digest.hexdigest() == old.digest
    mark = Bookmark(stamp, size, digest.hexdigest())
    if path.is_file() and not pages and _is_json_line(path, last_start, last_end):
        mark = replace(mark, offset=last_end, lines=lines)
    return mark, has_same_prefix


def _chunk_size(position: int, old: Bookmark | None) -> int:
    """Return how much to read next, so that some chunk ends where the old log did."""
    if old and position < old.size:
        return min(CHUNK, old.size - position)
    return CHUNK


def _is_json_line(path: Path, start: int, end: int) -> bool:
    """Return whether these bytes are one JSON record in UTF-8.

    Given the last whole line, that shows that the log is plain UTF-8, with a record a line.
    """
    with path.open("rb") as stream, suppress(ValueError, RecursionError):
        stream.seek(start)
        content = stream.read(min(end - start, MAX_RECORD))
        if not is_utf8(content):
            return False
        line = decode_text(content)
        return line[:1] in "{[" and json.loads(line) is not None
    return False
