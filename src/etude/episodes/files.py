"""The log files that a location names, and the text in them."""

import glob
import gzip
import io
import os
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyzstd

from etude.errors import EtudeError
from etude.text.decoding import encoding_of

MAX_EXPANSION = 500
FREE_EXPANSION = 8_000_000  # a small file may expand by any factor
MAX_LOOKAHEAD = 1_000_000

LOG_NAME = re.compile(
    r"\.(jsonl?|ndjson|traj|log|[ct]sv|eval|gz|zstd?)([.-][\d-]+)?$", re.IGNORECASE
)
EVENT_NAME = re.compile(r"event-(\d+)-.*\.json")
GZIP, ZSTD, SKIPPABLE_ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"
# Read as lines, an uncompressed archive would give some of its runs and lose the others.
UNSUPPORTED_FILES = {
    "a zip archive. Unpack it, and name the folder": rb"PK\x03\x04",
    "a tar archive. Unpack it, and name the folder": rb"(?s).{257}ustar(\x00|  \x00)",
    "compressed, but not with gzip or zstd. Decompress it": rb"BZh\d1AY|\xfd7zXZ|7z\xbc\xaf",
    "compressed twice. Decompress it once": re.escape(GZIP) + b"|" + re.escape(ZSTD),
    "a Parquet file. Export its rows as JSON Lines": rb"PAR1",
    "an SQLite database. Export its runs as JSON Lines": rb"SQLite format 3\x00",
}


def logs_at(location: str | os.PathLike[str], left_out: Counter[str]) -> list[Path]:
    """Return the logs that a path or a glob names, or raise EtudeError if there are none.

    Each is a file, or a folder that holds one conversation as a file an event.
    """
    name = os.path.expanduser(location)  # noqa: PTH111 (Path's version raises on `~typo`)
    matches = [name] if os.path.exists(name) else glob.glob(name, recursive=True)  # noqa: PTH110, PTH207
    if not matches:
        cause = "no file matches this pattern" if glob.has_magic(name) else "no such file or folder"
        raise EtudeError(f"{location}: {cause}. Check the path.")
    logs: list[Path] = []
    for path in map(Path, sorted(matches)):
        logs += _logs_under(path, left_out) if path.is_dir() else [path, *subagents_of(path)]
    if not logs:
        raise EtudeError(
            f"{location}: this folder holds no .json, .jsonl, .ndjson, .csv, .eval, .traj or .log "
            "file, plain or compressed. To read a file with another ending, name it."
        )
    return logs


def subagents_of(transcript: Path) -> list[Path]:
    """Return the transcripts of the subagents of a Claude Code conversation."""
    return sorted((transcript.parent / transcript.stem / "subagents").rglob("agent-*.jsonl"))


def is_superseded(path: Path) -> bool:
    """Return whether this is an older, compressed copy of a rollout.

    Codex may leave a compressed rollout beside the plain one that went on growing.
    """
    return path.match("rollout-*.jsonl.zst") and path.with_suffix("").exists()


def files_of(log: Path, *pages: Path) -> list[Path]:
    """Return a log's files in order: itself and its pages, or the event files in a folder."""
    if not log.is_dir():
        return [log, *pages]
    events = [(EVENT_NAME.fullmatch(path.name), path) for path in log.iterdir()]
    return [path for _, path in sorted((int(name[1]), path) for name, path in events if name)]


def _logs_under(root: Path, left_out: Counter[str]) -> Iterator[Path]:
    """Yield the logs in a folder and below it, and count the other files in `left_out`."""
    unreadable: list[OSError] = []
    for folder, folders, names in os.walk(root, onerror=unreadable.append):
        folders[:] = sorted(f for f in folders if not f.startswith(".") and f != "tool-results")
        if any(map(EVENT_NAME.fullmatch, names)):
            yield Path(folder)
        for path in (Path(folder, name) for name in sorted(names)):
            if EVENT_NAME.fullmatch(path.name) or path.match(".*") or is_superseded(path):
                continue
            if LOG_NAME.search(path.name) and path.is_file() and not path.match("*.meta.json"):
                yield path
            else:
                left_out["files in a folder that are not named as logs"] += 1
    yield from (Path(error.filename) for error in unreadable)  # to be refused with their cause


@contextmanager
def reading_text(
    path: Path, advance: Callable[[int], None], offset: int = 0
) -> Iterator[Callable[[int], str]]:
    """Give a function that reads about so many characters, to the end of a line.

    `advance` is told how many bytes of the file have been taken.
    """
    with path.open("rb") as file:
        if offset:
            file.seek(offset)
        data = _decompressed(file)
        expanded = 0

        def read(size: int) -> str:
            nonlocal expanded
            more = text.read(size) + text.readline(MAX_LOOKAHEAD)
            expanded += len(more)
            taken = file.tell() if file.seekable() else expanded
            check_expansion(expanded, taken)
            advance(taken)
            return more

        try:
            opening = data.peek(512)
            for what, signature in UNSUPPORTED_FILES.items():
                if re.match(signature, opening):
                    raise EtudeError(f"it is {what}")
            # Bad bytes are kept as surrogates, so that only the records that hold them are lost.
            text = io.TextIOWrapper(data, encoding_of(opening), errors="surrogateescape")
            yield read
        except (EOFError, zlib.error, gzip.BadGzipFile, pyzstd.ZstdError) as error:
            raise EtudeError(f"its compressed data is damaged ({error}). Copy it again") from None
        except UnicodeError:
            raise EtudeError("it is not text. Give a log in JSON, JSON Lines or CSV") from None


def check_expansion(expanded: int, compressed: int) -> None:
    if expanded > max(FREE_EXPANSION, MAX_EXPANSION * compressed):
        raise EtudeError(
            f"it expands to over {MAX_EXPANSION} times its size, which is the limit, as a "
            "compression bomb would. If you trust it, decompress it first"
        )


def _decompressed(file: io.BufferedReader) -> Any:
    magic = file.peek(4)
    if magic.startswith(GZIP):
        return gzip.GzipFile(fileobj=file)
    if magic.startswith((ZSTD, SKIPPABLE_ZSTD)):
        return pyzstd.ZstdFile(file)
    return file
