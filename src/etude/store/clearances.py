"""Which learned versions may leave the database, for `skills/` or an export."""

from collections.abc import Collection
from dataclasses import asdict, dataclass

from sqlalchemy import delete, exists, insert, or_, select

from etude.skills.skill import PERSON
from etude.store.repository import Repository, reads, writes
from etude.store.schema import evidence, skills, versions
from etude.store.skills import IN_USE, named

CLEARED, PRIVATE = "cleared", "private"
"""Kinds of evidence. A version has one of them at most."""

_found = evidence.alias("clearance")
_OF_VERSION = (_found.c.skill == versions.c.skill) & (_found.c.version == versions.c.version)
_CAME_FROM_OUTSIDE = or_(versions.c.author == PERSON, versions.c.via.in_(["add", "edit", "pull"]))
MAY_LEAVE = _CAME_FROM_OUTSIDE | exists().where(_OF_VERSION, _found.c.kind == CLEARED)
"""The condition on `versions` for being written out. One that is not yet checked fails it."""


@dataclass(frozen=True)
class Clearance:
    """What the check for private text found in a version."""

    reason: str = ""
    """Why it stays in the database, if it does."""
    episodes: int = 0
    """How many the library had at the time."""
    quoted: tuple[str, ...] = ()
    """The terms that its evidence quoted, which may change while the version stays."""
    approved: bool = False
    """Whether a person read it, so that it is never checked again."""


class ClearanceRepository(Repository):
    """The clearance of each version that a learner, a model or an agent wrote."""

    @reads
    def load(self, names: Collection[str] | None = None) -> dict[str, Clearance | None]:
        """Return, by name, that of each such version in use. It is None until it is checked."""
        kinds = _found.c.kind.in_([CLEARED, PRIVATE])
        query = (
            select(skills.c.name, _found.c.body)
            .select_from(skills.join(versions).outerjoin(_found, _OF_VERSION & kinds))
            .where(IN_USE, ~_CAME_FROM_OUTSIDE, *named(skills.c.name, names))
        )
        return {
            name: body and Clearance(**body | {"quoted": tuple(body["quoted"])})
            for name, body in self._db.execute(query)
        }

    @reads
    def unchecked(self) -> list[str]:
        """Return the names of the skills whose version in use has yet to be checked."""
        is_private = exists().where(_OF_VERSION, _found.c.kind == PRIVATE)
        query = select(skills.c.name).join(versions).where(IN_USE, ~MAY_LEAVE, ~is_private)
        return list(self._db.scalars(query))

    @reads
    def private(self, names: Collection[str] | None = None) -> dict[str, str]:
        """Return, by name, why each skill that may not be written out stays in the database."""
        return {
            name: clearance.reason if clearance else "it has not been checked yet"
            for name, clearance in self.load(names).items()
            if clearance is None or clearance.reason
        }

    @writes
    def save(self, name: str, version: int, clearance: Clearance) -> None:
        at = {"skill": name, "version": version}
        kind, other = (PRIVATE, CLEARED) if clearance.reason else (CLEARED, PRIVATE)
        self._db.execute(delete(evidence).filter_by(**at, kind=other))
        is_news = not self._db.execute(delete(evidence).filter_by(**at, kind=kind)).rowcount
        self._db.execute(insert(evidence), at | {"kind": kind, "body": asdict(clearance)})
        if is_news:
            self._owner.versions.raise_revision(name)
