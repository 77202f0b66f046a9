"""A copy of a library, on which to try something out."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from etude.errors import EtudeError
from etude.settings import FILE_NAME, load_settings


@contextmanager
def throwaway_copy(location: str | Path) -> Iterator[Path]:
    """It lies beside the library, so that it belongs to the same project."""
    folder = Path(location).expanduser().resolve()
    if folder.is_file():
        raise EtudeError(f"{folder} is a file, and a library is a folder. Name a folder.")
    load_settings(folder)  # so that a mistake is reported in the file that has it
    with ExitStack() as stack:
        try:
            beside = folder.parent if folder.exists() else None
            copy = Path(stack.enter_context(TemporaryDirectory(prefix=".etude-", dir=beside)))
            _copy(folder, copy)
        except (OSError, sqlite3.Error) as error:
            raise EtudeError(
                f"{folder}: a dry run works on a copy, which could not be made: {error}. "
                "Check the free space, and that the folder above the library is writable."
            ) from None
        yield copy


def _copy(folder: Path, copy: Path) -> None:
    (copy / ".gitignore").write_text("*\n", encoding="utf-8")
    if (folder / FILE_NAME).exists():
        shutil.copy(folder / FILE_NAME, copy)
    if (folder / "skills").is_dir():
        # Links are followed, or a change to the copy could reach the real folder through one.
        shutil.copytree(folder / "skills", copy / "skills", ignore_dangling_symlinks=True)
    if (folder / "etude.db").exists():
        with (
            closing(sqlite3.connect(folder / "etude.db")) as source,
            closing(sqlite3.connect(copy / "etude.db")) as target,
        ):
            source.backup(target)
