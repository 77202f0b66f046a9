"""What each working copy held when it was last seen."""

import os
from collections.abc import Collection
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, delete, exists, insert, select, update

from etude.store.clearances import MAY_LEAVE
from etude.store.repository import Repository, reads, writes
from etude.store.schema import checkouts, counters, evidence, keys, skills, versions
from etude.store.skills import EVERY_VERSION, IN_USE, named


def copy_of(db: Connection) -> str:
    """Return the label that tells this connection's working copy from a teammate's."""
    return str(db.get_execution_options().get("copy", ""))


@dataclass(frozen=True)
class Checkout:
    """A folder of the working copy, as it was last seen. A row of `checkouts`."""

    name: str
    stamp: str | None = None
    digest: str | None = None
    record: str | None = None
    next_record: str | None = None
    problem: str | None = None

    @property
    def is_unwritten(self) -> bool:
        return self.next_record is not None and not self.problem


_HOME = keys.c.name == "home"
SYNCED = "synced"
"""Starts the name of the counter that holds the revision which a working copy has."""


class CheckoutRepository(Repository):
    """This working copy's folders, as they were last seen."""

    @reads
    def load(self, names: Collection[str] | None = None) -> dict[str, Checkout]:
        return {
            checkout.name: checkout for checkout in self._where(*named(checkouts.c.name, names))
        }

    @reads
    def unwritten(self) -> list[Checkout]:
        return [
            checkout
            for checkout in self._where(checkouts.c.next_record.is_not(None))
            if checkout.is_unwritten
        ]

    @reads
    def problems(self) -> dict[str, str]:
        """Return why each folder of the working copy could not be taken in, by name."""
        return {
            c.name: c.problem for c in self._where(checkouts.c.problem.is_not(None)) if c.problem
        }

    @writes
    def save(self, changed: list[Checkout]) -> None:
        own = {"copy": copy_of(self._db)}
        if changed:
            statement = (
                delete(checkouts).filter_by(**own).where(checkouts.c.name == bindparam("old"))
            )
            self._db.execute(statement, [{"old": checkout.name} for checkout in changed])
        if rows := [own | asdict(new) for new in changed if new != Checkout(new.name)]:
            self._db.execute(insert(checkouts), rows)

    @reads
    def synced_revision(self) -> int | None:
        """Return the revision that this working copy has, unless it is new."""
        found: int | None = self._db.scalar(
            select(counters.c.value).filter_by(name=SYNCED + copy_of(self._db))
        )
        return found

    @writes
    def set_synced_revision(self, revision: int) -> None:
        self._db.execute(delete(counters).filter_by(name=SYNCED + copy_of(self._db)))
        self._db.execute(insert(counters), {"name": SYNCED + copy_of(self._db), "value": revision})

    @writes
    def drop_teammates(self, names: Collection[str] | None) -> None:
        """Delete what other working copies have noted about erased skills. None stands for all."""
        # A teammate's notes may describe what was erased. Without one, its folder is read again.
        c = checkouts.c
        theirs = delete(checkouts).where(c.copy != copy_of(self._db))
        self._db.execute(theirs.where(*named(c.name, names)))
        # An erasure that was cut short no longer knows the names.
        is_stored = exists().where(versions.c.skill == c.name, versions.c.digest == c.digest)
        self._db.execute(theirs.where(~is_stored | c.next_record.is_not(None)))

    @writes
    def clear_stamps(self) -> None:
        """Make every folder look changed, so that it is read again."""
        self._db.execute(update(checkouts).where(checkouts.c.stamp.is_not(None)).values(stamp=""))

    @reads
    def wanted_records(self, names: Collection[str] | None) -> list[dict[str, Any]]:
        """Return the fields that each skill's folder should record. None stands for all skills."""
        v = versions.c
        about = (v.author, v.scope, v.digest.label("hash"), v.executables)
        query = select(skills, *about, evidence.c.body.label("evidence")).select_from(EVERY_VERSION)
        rows = self._db.execute(query.where(IN_USE, MAY_LEAVE, *named(skills.c.name, names)))
        return [row._asdict() for row in rows]

    @writes
    def set_home(self, home: Path) -> None:
        self._db.execute(delete(keys).where(_HOME))
        self._db.execute(insert(keys).values(name="home", value=os.fsencode(home)))

    @reads
    def home(self) -> Path | None:
        """Return the folder that held the library when it was last used."""
        stored = self._db.scalar(select(keys.c.value).where(_HOME))
        return None if stored is None else Path(os.fsdecode(stored))

    def _where(self, *conditions: ColumnElement[bool]) -> list[Checkout]:
        query = select(checkouts).filter_by(copy=copy_of(self._db)).where(*conditions)
        return [Checkout(*row[1:]) for row in self._db.execute(query.order_by(checkouts.c.name))]
