"""Copying a library: whole and for good, or to try something out on."""

import shutil
import sqlite3
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, Table, delete, func, insert, select

from etude.errors import EtudeError
from etude.location import DATABASE, is_url, server_of, shown
from etude.progress import Progress, silently
from etude.settings import FILE_NAME, Settings, load_settings, parse_settings, write_settings
from etude.store.backend import Backend
from etude.store.columns import last_id, set_last_id
from etude.store.database import (
    LOCK_WAIT_SECONDS,
    Store,
    backend_for,
    furnish,
    library_exists,
    store_settings,
    stored_settings,
)
from etude.store.schema import checkouts, counters, episodes, files, keys, metadata, vectors
from etude.workdir.relocation import has_moved
from etude.workdir.working_copy import SYNCED, sync

ROWS = 2000  # in memory at a time
FEWER_ROWS = {files: 4, episodes: 100}  # since each may be large

# These say where a library is, or what a working copy holds.
_LEFT_BEHIND = {
    keys: keys.c.name.in_(["home", "settings"]),
    counters: counters.c.name.startswith(SYNCED),
}
_BOOKKEEPING = (keys, counters, vectors)


class _Part(NamedTuple):
    table: Table
    rows: list[dict[str, Any]]
    last_id: int = 0
    """Of a table that numbers its rows. It comes after them."""


def copy_library(source: str, target: str, progress: Progress = silently) -> Counter[str]:
    """As the source was at one moment, and all or nothing. Returns the rows copied, by table."""
    store = _existing(source)
    if not has_moved(store):  # A backup that was put elsewhere must not relabel its projects.
        sync(store)
    if is_url(target):
        with closing(backend_for(str(server_of(target)))) as backend:
            return _copy_to_server(store, backend, progress)
    folder = Path(target).expanduser().resolve()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise EtudeError(f"{target} is not empty, and is left as it is. Name a new folder.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".etude-unfinished-", dir=folder.parent) as scratch:
        (draft := Path(scratch, "copy")).mkdir()
        copied = _copy_to_folder(store, draft, progress)
        if folder.exists():
            folder.rmdir()
        draft.rename(folder)
    sync(Store(folder), progress)
    return copied


@contextmanager
def throwaway_copy(location: str | Path) -> Iterator[Path]:
    """It lies beside a library that is a folder, so that it belongs to the same project."""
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
    """Into a folder that exists, with any edits that are not yet taken in. It changes no source."""
    if server_of(location):
        _copy_to_folder(_existing(str(location)), copy, silently)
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
            with (
                closing(sqlite3.connect(database)) as source,
                closing(sqlite3.connect(copy / DATABASE)) as target,
            ):
                source.backup(target)
        except sqlite3.Error as error:
            raise EtudeError(f"{database} could not be copied: {error}.") from None


def streamed(query: Select[Any], table: Table) -> Select[Any]:
    """A query of a table that may not fit in memory."""
    return query.execution_options(yield_per=FEWER_ROWS.get(table, ROWS))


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


def _copy_to_folder(source: Store, folder: Path, progress: Progress) -> Counter[str]:
    with closing(backend_for(folder)) as target, target.setting_up(LOCK_WAIT_SECONDS) as db:
        furnish(folder)
        write_settings(folder, _settings_of(source))
        return _fill(source, db, progress)


def _copy_to_server(source: Store, target: Backend, progress: Progress) -> Counter[str]:
    """The tables are made in the same transaction, so after a failure there is no library."""
    with target.setting_up(LOCK_WAIT_SECONDS) as db:
        its_own = parse_settings(stored_settings(db), f"The settings of {target.name}")
        telling = (table for table in _tables() if table not in _BOOKKEEPING)
        if its_own not in (Settings(), source.settings) or any(
            db.execute(select(1).select_from(table).limit(1)).first() for table in telling
        ):
            raise EtudeError(
                f"{target.name} already holds a library, and a copy overwrites nothing. "
                "Name an empty database."
            )
        for table in (*_BOOKKEEPING, checkouts):
            db.execute(delete(table))
        store_settings(db, _settings_of(source))
        return _fill(source, db, progress)


def _settings_of(store: Store) -> str:
    with store.reading() as db:
        return store.settings_text(db)


def _fill(source: Store, db: Connection, progress: Progress) -> Counter[str]:
    copied = Counter[str]()
    with closing(_parts(source, progress)) as parts:
        for table, rows, last in parts:
            if rows:
                db.execute(insert(table), rows)
                copied[table.name] += len(rows)
            if last:
                set_last_id(db, table, last)
    return copied


def _parts(source: Store, progress: Progress) -> Generator[_Part, None, None]:
    """A generator, so that an error in reading is the source's and one in writing the target's."""
    with source.reading() as db:
        counts = (db.scalar(select(func.count()).select_from(table)) or 0 for table in _tables())
        done, total = 0, sum(counts)
        for table in _tables():
            query = select(table).where(*[~_LEFT_BEHIND[table]] if table in _LEFT_BEHIND else [])
            with db.execute(streamed(query, table)) as result:
                for rows in result.partitions():
                    progress(f"Copying {table.name.replace('_', ' ')}", done, total)
                    done += len(rows)
                    yield _Part(table, [row._asdict() for row in rows])
            # The number of a row that was deleted is never given again.
            if table.autoincrement_column is not None:
                yield _Part(table, [], last_id(db, table))


def _tables() -> list[Table]:
    """Each after those that it refers to."""
    return [t for t in metadata.sorted_tables if t is not checkouts and t.info.get("copied", True)]
