"""Finding and loading stored episodes.

An episode's id is that of its redacted form. It is also known by its *marks*: the ids that it had
at each moment before redaction.
"""

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, starmap
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, bindparam, func, select

from etude.episodes.episode import Episode, Judge, Scope, applies
from etude.errors import EtudeError
from etude.serialisation import decompressed
from etude.store.database import Store
from etude.store.schema import episode_prefixes, episodes
from etude.store.uses import digest

LOADED_TOGETHER = 100
WHOLE = "="
"""Starts the mark of a whole episode. Any episode that passes through that moment extends it."""


@dataclass(frozen=True)
class EpisodeSummary:
    """Enough of a stored episode to choose whether to load it."""

    id: str
    scope: Scope
    success: bool | None
    tools: str
    size: int
    task: str
    """Its first words."""
    judged_by: Judge | None
    moment: float
    """When it started or, where its log does not say, when it was stored."""
    by_etude: bool
    """Whether it has calls, and Etude made every one."""


_SUMMARIES: Select[Any] = select(
    *episodes.c["id", "scope", "success", "tools", "size"],
    func.substr(episodes.c.task, 1, 200),
    *episodes.c["judged_by", "moment", "by_etude"],
)


def retention_cutoff(store: Store) -> float | None:
    """What is older has expired. It moves by the hour, since each step may mean learning again."""
    days = store.settings.retention_days
    return None if days is None else time.time() // 3600 * 3600 - days * 86400


def summaries(
    db: Connection, *wanted: ColumnElement[bool], start: int = 0, count: int | None = None
) -> list[EpisodeSummary]:
    """Of the stored episodes, newest first."""
    query = _SUMMARIES.where(*wanted).order_by(episodes.c.moment.desc(), episodes.c.id)
    return list(starmap(EpisodeSummary, db.execute(query.offset(start).limit(count))))


def newest_alike(db: Connection, most: int) -> Iterator[list[EpisodeSummary]]:
    """The newest of each group that has one scope, set of tools and standing; scope by scope.

    It follows an index, so the time that it takes does not grow with the older episodes.
    """
    c = episodes.c
    newest = _SUMMARIES.add_columns(c.alike).order_by(c.alike.desc(), c.moment.desc(), c.id)
    page = db.execute(newest.limit(most)).all()
    while page:
        groups = [list(group) for _, group in groupby(page, lambda row: row[-1])]
        if len(groups) > 1 and len(page) == most:
            groups.pop()  # The page may have cut it short
        yield from (list(starmap(EpisodeSummary, (row[:-1] for row in group))) for group in groups)
        page = db.execute(newest.where(c.alike < groups[-1][0][-1]).limit(most)).all()


def unjudged_ids(db: Connection) -> Sequence[str]:
    """Newest first."""
    c = episodes.c
    return db.scalars(
        select(c.id).where(c.judged_by.is_(None)).order_by(c.moment.desc(), c.id)
    ).all()


def count_episodes(db: Connection) -> int:
    return db.execute(select(func.count()).select_from(episodes)).scalar_one()


def ids_with_task(db: Connection, words: str) -> set[str]:
    query = select(episodes.c.id).where(episodes.c.task.icontains(words, autoescape=True))
    return set(db.scalars(query))


def load_episodes(db: Connection, ids: Sequence[str]) -> Iterator[Episode]:
    """In the order asked for. An id that is no longer stored is passed over."""
    return (episode for _, episode in episodes_by_id(db, ids))


def episodes_by_id(db: Connection, ids: Sequence[str]) -> Iterator[tuple[str, Episode]]:
    c = episodes.c
    asked = c.id.in_(bindparam("ids", expanding=True))
    query = select(c.id, c.body, c.success, c.judged_by).where(asked)
    for start in range(0, len(ids), LOADED_TOGETHER):
        some = ids[start : start + LOADED_TOGETHER]
        rows = {row.id: row for row in db.execute(query, {"ids": some})}
        for id, body, success, judged_by in (rows[id] for id in some if id in rows):
            values = json.loads(decompressed(body))
            yield id, Episode.model_validate(values | {"success": success, "judged_by": judged_by})


def find_episode(db: Connection, start: str) -> str:
    """The id of the one episode whose id starts so."""
    if len(start) < 4:
        raise EtudeError(f"{start!r} is too short for an episode's id. Give 4 characters or more.")
    query = select(episodes.c.id).where(episodes.c.id.startswith(start.lower(), autoescape=True))
    found: Sequence[str] = db.scalars(query.limit(2)).all()
    if not found:
        raise EtudeError(f"There is no episode {start!r}. `etude episodes` lists them.")
    if len(found) > 1:
        raise EtudeError(f"More than one episode's id starts with {start!r}. Give more of it.")
    return found[0]


def stored_id(db: Connection, episode: Episode) -> str | None:
    """The id under which an episode is stored: redacted, and perhaps since extended."""
    return episode_at(db, episode.id)


def episode_at(db: Connection, mark: str) -> str | None:
    """The episode that ends at that moment, or else one that has passed through it."""
    c = episode_prefixes.c
    first = select(c.episode).order_by(c.episode).limit(1)
    queries = (first.where(c.prefix == one) for one in (WHOLE + mark, mark))
    return next((id for query in queries if (id := db.scalar(query))), None)


def newest_in(db: Connection, conversation: str, labels: Scope) -> str | None:
    """The id of a conversation's latest episode, among those whose scope has these labels."""
    c = episodes.c
    query = select(c.id, c.scope).where(c.conversation == digest(conversation))
    rows = db.execute(query.order_by(c.stored_at.desc())).all()
    return next((id for id, scope in rows if applies(labels, scope)), None)
