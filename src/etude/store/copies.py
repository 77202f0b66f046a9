"""Copying a library: whole and for good, or to try something out on."""

from collections import Counter
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, Table, delete, func, insert, select

from etude.errors import EtudeError
from etude.progress import Progress
from etude.settings import Settings, parse_settings, write_settings
from etude.store.checkouts import SYNCED
from etude.store.columns import last_id, set_last_id
from etude.store.database import (
    LOCK_WAIT_SECONDS,
    Store,
    backend_for,
    furnish,
    store_settings,
    stored_settings,
)
from etude.store.schema import checkouts, counters, episodes, files, keys, metadata, vectors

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


def streamed(query: Select[Any], table: Table) -> Select[Any]:
    """Return the query so that it reads in batches, for a table that may not fit in memory."""
    return query.execution_options(yield_per=FEWER_ROWS.get(table, ROWS))


def copy_to_folder(source: Store, folder: Path, progress: Progress) -> Counter[str]:
    with closing(backend_for(folder)) as target, target.setting_up(LOCK_WAIT_SECONDS) as db:
        furnish(folder)
        write_settings(folder, source.settings_text())
        return _fill(source, db, progress)


def copy_to_server(source: Store, url: str, progress: Progress) -> Counter[str]:
    """Copy a library into an empty database, and return the rows copied by table.

    The tables are made in the same transaction, so after a failure there is no library.
    """
    with closing(backend_for(url)) as target, target.setting_up(LOCK_WAIT_SECONDS) as db:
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
        store_settings(db, source.settings_text())
        return _fill(source, db, progress)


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
    """Yield the source's rows in batches.

    It is a generator, so that an error in reading is the source's and one in writing the target's.
    """
    with source.backend.transaction("read") as db:
        counts = (db.scalar(select(func.count()).select_from(table)) or 0 for table in _tables())
        done, total = 0, sum(counts)
        for table in _tables():
            query = select(table)
            if table in _LEFT_BEHIND:
                query = query.where(~_LEFT_BEHIND[table])
            with db.execute(streamed(query, table)) as result:
                for rows in result.partitions():
                    progress(f"Copying {table.name.replace('_', ' ')}", done, total)
                    done += len(rows)
                    yield _Part(table, [row._asdict() for row in rows])
            # The number of a row that was deleted is never given again.
            if table.autoincrement_column is not None:
                yield _Part(table, [], last_id(db, table))


def _tables() -> list[Table]:
    """Return the tables to copy, each after those that it refers to."""
    return [t for t in metadata.sorted_tables if t is not checkouts and t.info.get("copied", True)]
