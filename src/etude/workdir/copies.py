"""Copying a library: whole and for good, or to try something out on."""

import shutil
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from etude.errors import EtudeError
from etude.location import DATABASE, is_url, server_of, shown
from etude.progress import Progress, silently
from etude.settings import FILE_NAME, load_settings
from etude.store.copies import copy_to_folder, copy_to_server
from etude.store.database import Store, library_exists
from etude.workdir.relocation import has_moved
from etude.workdir.working_copy import sync


def copy_library(source: str, target: str, progress: Progress = silently) -> Counter[str]:
    """Copy a library as it was at one moment, all or nothing. Return the rows, by table."""
    store = _existing(source)
    if not has_moved(store):  # A backup that was put elsewhere must not relabel its projects.
        sync(store)
    if is_url(target):
        return copy_to_server(store, str(server_of(target)), progress)
    folder = Path(target).expanduser().resolve()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise EtudeError(f"{target} is not empty, and is left as it is. Name a new folder.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".etude-unfinished-", dir=folder.parent) as scratch:
        (draft := Path(scratch, "copy")).mkdir()
        copied = copy_to_folder(store, draft, progress)
        if folder.exists():
            folder.rmdir()
        draft.rename(folder)
    sync(Store(folder), progress)
    return copied


@contextmanager
def throwaway_copy(location: str | Path) -> Iterator[Path]:
    """Yield the folder of a temporary copy of a library.

    It lies beside a library that is a folder, so that it belongs to the same project.
    """
    folder = None if server_of(location) else Path(location).expanduser().resolve()
    if folder and folder.is_file():
        raise EtudeError(f"{folder} is a file, and a library is a folder. Name a folder.")
    with ExitStack() as stack:
        try:
            beside = folder.parent if folder and folder.exists() else None
            copy = Path(stack.enter_context(TemporaryDirectory(prefix=".etude-", dir=beside)))
            (copy / ".gitignore").write_text("*\n", encoding="utf-8")
            if library_exists(str(location)):
                duplicate(location, copy)
        except OSError as error:
            raise EtudeError(
                f"{shown(location)}: a dry run works on a copy, which could not be made: {error}. "
                "Check the free space, and that the folder above the library is writable."
            ) from None
        yield copy


def duplicate(location: str | Path, copy: Path) -> None:
    """Copy a library, with edits not yet taken in, into a folder. It changes no source."""
    if server_of(location):
        copy_to_folder(_existing(str(location)), copy, silently)
        return
    folder = Path(location).expanduser()
    load_settings(folder)  # so that a mistake is reported in the file that has it
    if (folder / FILE_NAME).exists():
        shutil.copyfile(folder / FILE_NAME, copy / FILE_NAME)
    if (folder / "skills").is_dir():
        # Links are followed, or a change to the copy could reach the real folder through one.
        shutil.copytree(folder / "skills", copy / "skills", ignore_dangling_symlinks=True)
    if (database := folder / DATABASE).exists():
        try:
            (copy / DATABASE).touch(0o600)  # It holds episodes, so it is for its owner alone
            with (
                closing(sqlite3.connect(database)) as source,
                closing(sqlite3.connect(copy / DATABASE)) as target,
            ):
                source.backup(target)
        except sqlite3.Error as error:
            raise EtudeError(f"{database} could not be copied: {error}.") from None


def _existing(location: str) -> Store:
    if is_url(location):
        is_there = library_exists(location)
    else:
        folder = Path(location).expanduser()
        is_there = any((folder / name).exists() for name in (FILE_NAME, DATABASE))
        is_there = is_there or bool(server_of(folder) and library_exists(location))
    if not is_there:
        raise EtudeError(f"There is no library at {shown(location)}. Name one to copy from.")
    return Store(location)


def copy_for_experiment(source: str | Path, target: Path) -> None:
    """Copy a library into a new folder. The source is only read, and may be in use."""
    if not (server_of(source) or Path(source, FILE_NAME).is_file()):
        raise EtudeError(f"There is no library at {source}. Name a folder with {FILE_NAME} in it.")
    target.mkdir(parents=True)
    duplicate(source, target)
