"""Whether people adopted the outputs that skills helped to make."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection, delete, insert, select, union, update

from etude.episodes.episode import Episode, Scope
from etude.episodes.intake import episode_from
from etude.errors import EtudeError
from etude.lifecycle.outcomes import add_episodes, set_models_outcome, set_outcome
from etude.store.database import Store
from etude.store.episodes import find_episode, stored_id
from etude.store.redactor import redactor_of
from etude.store.schema import episodes, feedback, uses
from etude.store.skills import find_skill

Speaker = Literal["person", "agent", "judge"]

MAX_NOTE = 10_000  # characters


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


def give_feedback(
    store: Store,
    output: Episode | Iterable[object] | str | None,
    adopted: bool | None,
    note: str,
    skill: str | None,
    scope: Scope,
    said_by: Speaker = "person",
) -> Feedback:
    """It replaces any earlier word on the same output, and becomes the episode's outcome."""
    if adopted not in (True, False, None):
        raise EtudeError(f"`adopted` must be True, False or None, and is {adopted!r}.")
    if not isinstance(note, str) or len(note) > MAX_NOTE:
        raise EtudeError(f"A note is a text of at most {MAX_NOTE:,} characters. Shorten it.")
    if output is None and skill is None:
        raise EtudeError("Feedback is about an output or a skill. Name one of them.")
    if output is None and adopted is None and not note.strip():
        raise EtudeError("Say whether it was adopted, or give a note for the judge to read.")
    with store.reading() as db:
        version = None if skill is None else find_skill(db, skill).version
    if not isinstance(output, Episode | str | None):
        output = episode_from(output, None, scope)
    if isinstance(output, Episode):
        add_episodes(store, [output])
    note = redactor_of(store).text(note.strip())
    store.write_notes()
    with store.writing() as db:
        episode = _episode_of(db, output)
        if episode:
            scope = db.scalars(select(episodes.c.scope).filter_by(id=episode)).one()
            _make_way(db, episode, skill, said_by)
        row = {"at": time.time(), "episode": episode, "skill": skill, "version": version}
        added = db.execute(
            insert(feedback).returning(feedback.c.id), row | {"scope": dict(scope), "note": note}
        )
        id = added.scalar_one()
        if adopted is not None:
            settle(db, id, bool(adopted), said_by)
        return Feedback(*db.execute(select(feedback).filter_by(id=id)).one())


def settle(db: Connection, id: int, adopted: bool | None, said_by: Speaker) -> None:
    """Only a person's word overrides an outcome that is already known."""
    change = update(feedback).filter_by(id=id).values(adopted=adopted, said_by=said_by)
    episode = db.scalar(change.returning(feedback.c.episode))
    if episode and adopted is not None:
        (set_outcome if said_by == "person" else set_models_outcome)(db, episode, adopted)


def unclear_feedback(db: Connection) -> list[Feedback]:
    query = select(feedback).where(feedback.c.said_by.is_(None)).order_by(feedback.c.id.desc())
    return [Feedback(*row) for row in db.execute(query)]


def feedback_by_skill(db: Connection, name: str | None = None) -> dict[str, list[Feedback]]:
    """Oldest first, each with the version that it bears on. One may bear on several skills."""
    c, u = feedback.c, uses.c
    rest = (c.scope, c.adopted, c.said_by, c.note)
    named = select(c.id, c.skill, c.version).where(c.skill.is_not(None))
    found = select(c.id, u.skill, u.version).join(uses, u.episode == c.episode)
    about = union(named, found.where(c.skill.is_(None), ~u.withheld)).subquery()
    query = select(c.id, c.at, c.episode, about.c.skill, about.c.version, *rest)
    query = query.join(about, about.c.id == c.id).order_by(c.id)
    by_skill: dict[str, list[Feedback]] = {}
    for row in db.execute(query if name is None else query.where(about.c.skill == name)):
        by_skill.setdefault(row.skill, []).append(Feedback(*row))
    return by_skill


def _episode_of(db: Connection, output: Episode | str | None) -> str | None:
    if not isinstance(output, Episode):
        return None if output is None else find_episode(db, output.strip())
    if found := stored_id(db, output):
        return found
    raise EtudeError("That episode was forgotten, or has expired, so it takes no feedback.")


def _make_way(db: Connection, episode: str, skill: str | None, said_by: Speaker) -> None:
    same = (feedback.c.episode == episode) & feedback.c.skill.is_not_distinct_from(skill)
    if said_by != "person" and "person" in db.scalars(select(feedback.c.said_by).where(same)).all():
        raise EtudeError("A person has already given feedback on that output, and it stands.")
    db.execute(delete(feedback).where(same))
