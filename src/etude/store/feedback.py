"""Whether people adopted the outputs that skills helped to make."""

import time
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import ColumnElement, delete, insert, select, union, update

from etude.episodes.episode import Scope
from etude.store.repository import Repository, reads, writes
from etude.store.schema import feedback, uses

Speaker = Literal["person", "agent", "judge"]


@dataclass(frozen=True)
class Feedback:
    id: int
    at: float
    episode: str | None
    skill: str | None
    """Named by whoever gave it. Others are found from the episode's uses."""
    version: int | None
    scope: Scope
    adopted: bool | None
    said_by: Speaker | None
    """None while it is unclear and no judge has looked."""
    note: str


class FeedbackRepository(Repository):
    """Feedback on outputs. `lifecycle/feedback.py` decides what follows from it."""

    @writes
    def put(
        self, episode: str | None, skill: str | None, version: int | None, scope: Scope, note: str
    ) -> int:
        """Store feedback in place of any on the same episode and skill, and return its id."""
        if episode:
            self._db.execute(delete(feedback).where(_about(episode, skill)))
        row: dict[str, object] = {
            "at": time.time(),
            "episode": episode,
            "skill": skill,
            "version": version,
        }
        row |= {"scope": dict(scope), "note": note}
        id: int = self._db.execute(insert(feedback).returning(feedback.c.id), row).scalar_one()
        return id

    @reads
    def find(self, id: int) -> Feedback:
        return Feedback(*self._db.execute(select(feedback).filter_by(id=id)).one())

    @reads
    def speakers(self, episode: str, skill: str | None) -> set[Speaker | None]:
        """Return who has given feedback on this episode and skill."""
        return set(self._db.scalars(select(feedback.c.said_by).where(_about(episode, skill))))

    @writes
    def set_verdict(self, id: int, adopted: bool | None, said_by: Speaker) -> str | None:
        """Store whether an output was adopted, and return the id of its episode."""
        change = update(feedback).filter_by(id=id).values(adopted=adopted, said_by=said_by)
        episode: str | None = self._db.scalar(change.returning(feedback.c.episode))
        return episode

    @reads
    def unclear(self) -> list[Feedback]:
        query = select(feedback).where(feedback.c.said_by.is_(None)).order_by(feedback.c.id.desc())
        return [Feedback(*row) for row in self._db.execute(query)]

    @reads
    def by_skill(self, name: str | None = None) -> dict[str, list[Feedback]]:
        """Return feedback, oldest first, under each skill and version that it bears on."""
        c, u = feedback.c, uses.c
        rest = (c.scope, c.adopted, c.said_by, c.note)
        named = select(c.id, c.skill, c.version).where(c.skill.is_not(None))
        found = select(c.id, u.skill, u.version).join(uses, u.episode == c.episode)
        about = union(named, found.where(c.skill.is_(None), ~u.withheld)).subquery()
        query = select(c.id, c.at, c.episode, about.c.skill, about.c.version, *rest)
        query = query.join(about, about.c.id == c.id).order_by(c.id)
        by_skill: dict[str, list[Feedback]] = {}
        for row in self._db.execute(query if name is None else query.where(about.c.skill == name)):
            by_skill.setdefault(row.skill, []).append(Feedback(*row))
        return by_skill


def _about(episode: str, skill: str | None) -> ColumnElement[bool]:
    return (feedback.c.episode == episode) & feedback.c.skill.is_not_distinct_from(skill)
