"""A library's database as a file."""

import sqlite3
import stat
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event, inspect
from sqlalchemy.exc import DBAPIError

from etude.errors import EtudeError, Unavailable
from etude.store.backend import BUSY, Access, Backend

READERS_WAIT_SECONDS = 10
OWNER_ONLY = 0o600
"""The mode of a file that holds episodes. SQLite gives a database's mode to its -wal and -shm."""

NOT_WRITABLE = "Make the library's folder and files writable, or name another library."
_DAMAGED = (
    "Restore it from a backup, or move it away: the skills are then read again from skills/, "
    "without their history and episodes."
)
_ADVICE = {
    sqlite3.SQLITE_BUSY: BUSY,
    sqlite3.SQLITE_CANTOPEN: NOT_WRITABLE,
    sqlite3.SQLITE_READONLY: NOT_WRITABLE,
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
    sqlite3.SQLITE_FULL: "Free some space on that disk, and try again.",
    # A quota gives this too, and so does a full disk under the database's shared memory.
    sqlite3.SQLITE_IOERR: "Free some space on that disk, or check it for faults, and try again.",
}


class Sqlite(Backend):
    """It has one writer at a time, so a write alongside others is a write like any other."""

    if_foreign = "Move it away."

    def __init__(self, path: Path, wait: float) -> None:
        super().__init__(_engine(path, wait, "FULL"), _engine(path, 0, "NORMAL"))
        self.name = str(path)

    def for_queue(self) -> tuple[Engine, str | None]:
        """Use a file beside the library's, so that polling never waits for learning's writes."""

        def configure(connection: sqlite3.Connection, _record: object) -> None:
            for pragma in ("journal_mode=WAL", "synchronous=NORMAL", "foreign_keys=ON"):
                connection.execute(f"PRAGMA {pragma}")

        if not (queue := Path(f"{self.name}.queue")).exists():
            queue.touch(OWNER_ONLY)
        engine = create_engine(
            URL.create("sqlite", database=str(queue)),
            connect_args={"timeout": 60, "isolation_level": "IMMEDIATE"},
            max_overflow=-1,
        )
        event.listen(engine, "connect", configure)
        return engine, None

    def tables(self, db: Connection) -> Sequence[str]:
        return inspect(db).get_table_names()

    def scrub(self) -> None:
        """Rewrite the database, and empty its log."""
        try:
            raw = sqlite3.connect(self.name, READERS_WAIT_SECONDS, isolation_level=None)
            with closing(raw):
                raw.execute("VACUUM")
                is_busy = raw.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            cause = "another program is reading it" if is_busy else None
        except sqlite3.Error as error:
            cause = str(error)
        if cause:
            raise EtudeError(
                f"{self.name}: the data is deleted, but old copies of it may remain in the file: "
                f"{cause}. Etude tries again whenever the library is opened."
            )

    def damage(self, db: Connection) -> Iterator[str]:
        found = db.exec_driver_sql("PRAGMA integrity_check").scalars()
        return (" ".join(line.split()) for line in found if line != "ok")

    def _opening(self, access: Access, wait: float, hasty: bool) -> Sequence[str]:
        if access == "read":
            return ["BEGIN"]
        # The lock is taken first, so that a reader never has to upgrade.
        if hasty:
            return [f"PRAGMA busy_timeout={wait * 1000:.0f}", "BEGIN IMMEDIATE"]
        return ["BEGIN IMMEDIATE"]

    @contextmanager
    def _first_transaction(self, wait: float) -> Iterator[Connection]:
        from filelock import FileLock

        with FileLock(f"{self.name}.lock"):  # SQLite's own lock does not cover the journal mode.
            if not (path := Path(self.name)).exists():
                self._begin_file(path)
            elif not path.stat().st_size:
                raise EtudeError(f"{self.name} has been emptied. {_DAMAGED}")
            _keep_to_its_owner(path)
            with self._connection() as db:
                db.exec_driver_sql("PRAGMA journal_mode=WAL")
            with self.transaction("write", wait) as db:
                yield db

    def _begin_file(self, path: Path) -> None:
        """Create the database's file.

        It appears with its header, so that an empty file is never taken for a new library.
        """
        draft = path.with_name(f"{path.name}.new")
        draft.unlink(missing_ok=True)
        draft.touch(OWNER_ONLY)
        engine = create_engine(URL.create("sqlite", database=str(draft)), poolclass=NullPool)
        with self.explaining(), engine.connect() as db:
            db.exec_driver_sql("PRAGMA journal_mode=WAL")
        draft.replace(path)

    def _prepare(self, db: Connection) -> None:
        pass

    def _explained(self, error: DBAPIError) -> EtudeError:
        code = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF
        kind = Unavailable if code == sqlite3.SQLITE_BUSY else EtudeError
        return kind(f"{self.name}: {error.orig}. {_ADVICE.get(code, '')}".strip())


def _keep_to_its_owner(database: Path) -> None:
    """Take away others' right to read the files of a database that is being migrated.

    SQLite never lets a group write, so a database that a group may write was shared on purpose.
    """
    if database.stat().st_mode & stat.S_IWGRP:
        return
    for file in database.parent.glob(f"{database.name}*"):
        with suppress(OSError):  # It is another user's, or the file system has no modes
            file.chmod(OWNER_ONLY)


def _engine(path: Path, wait: float, synchronous: str) -> Engine:
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        for pragma in (f"synchronous={synchronous}", "foreign_keys=ON", "secure_delete=ON"):
            connection.execute(f"PRAGMA {pragma}")

    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"timeout": wait, "isolation_level": None},
        max_overflow=-1,
    )
    event.listen(engine, "connect", configure)
    return engine
