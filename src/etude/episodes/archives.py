"""Inspect's `.eval` logs: zip archives with a file of JSON for each sample."""

import io
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from etude.episodes.files import check_expansion
from etude.episodes.records import check_size
from etude.errors import EtudeError
from etude.text.decoding import decode_text


def is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".eval"


def member_texts(path: Path, advance: Callable[[int], None]) -> Iterator[Callable[[int], str]]:
    """Yield for each sample a function that reads its text. Nothing is unpacked to disk."""
    # Members are compressed with zstd, which the standard library has only from 3.14.
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError, zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            # A sample that was run again is in the archive twice, and the later one counts.
            names = dict.fromkeys(archive.namelist())
            members = [archive.getinfo(name) for name in names if name.startswith("samples/")]
            check_expansion(sum(member.file_size for member in members), path.stat().st_size)
            for member in members:
                check_size(member.file_size, 1)
                advance(member.header_offset)
                yield io.StringIO(decode_text(archive.read(member))).read
    except (
        zipfile.BadZipFile,
        ZstdError,
        zlib.error,
        EOFError,
        RuntimeError,
        UnicodeError,
    ) as error:
        raise EtudeError(f"it is not a whole log of Inspect's ({error}). Copy it again") from None
