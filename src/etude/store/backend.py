"""What a library needs of a database engine. `sqlite.py` and `postgres.py` each provide it."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, TypeVar

from sqlalchemy import Column, Connection, Engine, MetaData, String, Table, insert, select
from sqlalchemy.exc import DBAPIError

from etude.errors import EtudeError
from etude.store.schema import REVISION, metadata

Result = TypeVar("Result")
Access = Literal["read", "write", "write alongside"]

BUSY = "Another program is writing to the library. Try again when it is done."

# Alembic's own table, declared here because Alembic is slow to import.
stamp = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))


class Overtaken(EtudeError):
    """A transaction met another that ran alongside it, and was rolled back."""


class Backend(ABC):
    """`wait` is for the lock, in seconds. A `hasty` commit does not wait for the disk."""

    name: str
    """For messages."""
    if_foreign: str
    """What to do about another program's database."""

    def __init__(self, *engines: Engine) -> None:
        self._engines, self._process = engines, os.getpid()

    @contextmanager
    def transaction(
        self, access: Access, wait: float = 0, hasty: bool = False
    ) -> Iterator[Connection]:
        with self._connection(hasty) as db:
            for statement in self._opening(access, wait, hasty):
                db.exec_driver_sql(statement)
            yield db

    def alongside(
        self, work: Callable[[Connection], Result], wait: float, hasty: bool = False
    ) -> Result:
        try:
            with self.transaction("write alongside", wait, hasty) as db:
                return work(db)
        except Overtaken:
            with self.transaction("write", wait, hasty) as db:
                return work(db)

    def format(self, db: Connection) -> str | None:
        """Return the revision, or None if there are no tables. Raise EtudeError if unusable."""
        if not (tables := self.tables(db)):
            return None
        found = db.scalar(select(stamp.c.version_num)) if stamp.name in tables else None
        # Other programs use Alembic too, and may number their revisions in the same way.
        if not (found and re.fullmatch(r"\d{4}", found) and {"versions", "files"} & set(tables)):
            raise EtudeError(f"{self.name} is not an Etude database. {self.if_foreign}")
        if found > REVISION:
            raise EtudeError(
                f"{self.name} has format {found}, and this Etude reads up to {REVISION}. "
                "Upgrade Etude."
            )
        return str(found)

    @contextmanager
    def setting_up(self, wait: float) -> Iterator[Connection]:
        """Open a write that first creates the tables, or migrates them."""
        with self._first_transaction(wait) as db:
            found = self.format(db)
            if found is None:
                self._prepare(db)
                metadata.create_all(db, checkfirst=False)
                stamp.create(db)
                db.execute(insert(stamp), {"version_num": REVISION})
            elif found != REVISION:
                from etude.store.migrations import migrate

                migrate(db)
            yield db

    def label(self, **options: str) -> None:
        """Add these to the execution options of every connection."""
        for engine in self._engines:
            engine.update_execution_options(**options)

    def close(self) -> None:
        """Close the connections. The next transaction connects again."""
        for engine in self._engines:
            engine.dispose(close=self._process == os.getpid())  # A parent's are not ours to close.
        self._process = os.getpid()

    def session(self) -> Connection:
        """Return a connection for the caller to keep, and to close."""
        return self._engines[0].connect()

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            raise self._explained(error) from error

    @abstractmethod
    def for_queue(self) -> tuple[Engine, str | None]:
        """Return where DBOS keeps the workers' queues: an engine of its own, and a schema."""

    @abstractmethod
    def tables(self, db: Connection) -> Sequence[str]: ...

    @abstractmethod
    def scrub(self) -> None:
        """Remove the old copies of deleted rows."""

    @abstractmethod
    def damage(self, db: Connection) -> Iterator[str]:
        """Yield what the engine's own check finds."""

    @contextmanager
    def _connection(self, hasty: bool = False) -> Iterator[Connection]:
        if self._process != os.getpid():
            self.close()
        with self.explaining(), self._engines[-1 if hasty else 0].begin() as db:
            yield db

    @abstractmethod
    def _opening(self, access: Access, wait: float, hasty: bool) -> Sequence[str]:
        """Return the statements that begin a transaction."""

    @abstractmethod
    @contextmanager
    def _first_transaction(self, wait: float) -> Iterator[Connection]:
        """Open a write that is alone, though there may be no tables yet."""

    @abstractmethod
    def _prepare(self, db: Connection) -> None:
        """Do what has to come before the tables are created."""

    @abstractmethod
    def _explained(self, error: DBAPIError) -> EtudeError: ...
