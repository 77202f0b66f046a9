"""Finding and loading episodes, and setting their outcomes. `arrivals.py` stores new ones."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, starmap
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Select,
    Text,
    bindparam,
    cast,
    delete,
    exists,
    func,
    select,
    tuple_,
    union_all,
    update,
)

from etude.episodes.episode import Episode, Judge, Scope, applies
from etude.errors import EtudeError
from etude.serialisation import decompressed, digest
from etude.store.catalogue import MAX_WORDS
from etude.store.columns import batches
from etude.store.episode_rows import DIGESTS, WHOLE, standing_of
from etude.store.repository import Repository, reads, writes
from etude.store.schema import (
    episode_prefixes,
    episodes,
    heard,
    provenance,
    skills,
    uses,
    versions,
)
from etude.store.skills import IN_USE
from etude.text.search import search_terms
from etude.text.tokens import fold

LOADED_TOGETHER = 100
MIN_ID_SEARCHED = 6
"""In characters. With fewer, an order's number would often be the start of some episode's id."""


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


class EpisodeRepository(Repository):
    """The redacted episodes. `lifecycle/outcomes.py` does what follows from a new outcome."""

    @reads
    def summaries(
        self, *wanted: ColumnElement[bool], start: int = 0, count: int | None = None
    ) -> list[EpisodeSummary]:
        """Return summaries of the stored episodes, newest first."""
        query = _SUMMARIES.where(*wanted).order_by(episodes.c.moment.desc(), episodes.c.id)
        return list(starmap(EpisodeSummary, self._db.execute(query.offset(start).limit(count))))

    @reads
    def newest_alike(self, most: int) -> Iterator[list[EpisodeSummary]]:
        """Yield the newest of each group with one scope, set of tools and standing, by scope.

        It follows an index, so the time that it takes does not grow with the older episodes.
        """
        c = episodes.c
        newest = _SUMMARIES.add_columns(c.alike).order_by(c.alike.desc(), c.moment.desc(), c.id)
        page = self._db.execute(newest.limit(most)).all()
        while page:
            groups = [list(group) for _, group in groupby(page, lambda row: row[-1])]
            if len(groups) > 1 and len(page) == most:
                groups.pop()  # The page may have cut it short
            yield from (
                list(starmap(EpisodeSummary, (row[:-1] for row in group))) for group in groups
            )
            page = self._db.execute(newest.where(c.alike < groups[-1][0][-1]).limit(most)).all()

    @reads
    def unjudged_ids(self) -> Sequence[str]:
        """Return the ids of the episodes that nobody has judged, newest first."""
        c = episodes.c
        return self._db.scalars(
            select(c.id).where(c.judged_by.is_(None)).order_by(c.moment.desc(), c.id)
        ).all()

    @reads
    def count(self, *wanted: ColumnElement[bool]) -> int:
        query = select(func.count()).select_from(episodes).where(*wanted)
        return self._db.execute(query).scalar_one()

    @reads
    def ids_with_task(self, words: str) -> set[str]:
        sought, tasks = fold(words), self._db.execute(select(episodes.c.id, episodes.c.task))
        return {id for id, task in tasks if sought in fold(task)}

    @reads
    def load(self, ids: Sequence[str]) -> Iterator[Episode]:
        """Yield episodes in the order asked for. An id that is no longer stored is passed over."""
        return (episode for _, episode in self.load_with_ids(ids))

    @reads
    def load_with_ids(self, ids: Sequence[str]) -> Iterator[tuple[str, Episode]]:
        c = episodes.c
        asked = c.id.in_(bindparam("ids", expanding=True))
        query = select(c.id, c.body, c.success, c.judged_by).where(asked)
        for start in range(0, len(ids), LOADED_TOGETHER):
            some = ids[start : start + LOADED_TOGETHER]
            rows = {row.id: row for row in self._db.execute(query, {"ids": some})}
            for id, body, success, judged_by in (rows[id] for id in some if id in rows):
                values = json.loads(decompressed(body))
                yield (
                    id,
                    Episode.model_validate(values | {"success": success, "judged_by": judged_by}),
                )

    @reads
    def find_id(self, start: str) -> str:
        """Return the id of the one episode whose id starts so, or raise EtudeError."""
        if len(start) < 4:
            raise EtudeError(
                f"{start!r} is too short for an episode's id. Give 4 characters or more."
            )
        query = select(episodes.c.id).where(
            episodes.c.id.startswith(start.lower(), autoescape=True)
        )
        found: Sequence[str] = self._db.scalars(query.limit(2)).all()
        if not found:
            raise EtudeError(f"There is no episode {start!r}. `etude episodes` lists them.")
        if len(found) > 1:
            raise EtudeError(f"More than one episode's id starts with {start!r}. Give more of it.")
        return found[0]

    @reads
    def stored_id(self, episode: Episode) -> str | None:
        """Return the id under which an episode is stored: redacted, and perhaps since extended."""
        return self.id_at(episode.id)

    @reads
    def id_at(self, mark: str) -> str | None:
        """Return the episode that ends at that moment, or else one that has passed through it."""
        c = episode_prefixes.c
        first = select(c.episode).order_by(c.episode).limit(1)
        queries = (first.where(c.prefix == form) for form in (WHOLE + mark, mark))
        return next((id for query in queries if (id := self._db.scalar(query))), None)

    @reads
    def ids_in(self, conversation: str, labels: Scope, most: int) -> list[str]:
        """Return a conversation's latest episodes whose scope has these labels, newest first."""
        c = episodes.c
        query = select(c.id, c.scope).where(c.conversation == digest(conversation))
        rows = self._db.execute(query.order_by(c.stored_at.desc())).all()
        return [id for id, scope in rows if applies(labels, scope)][:most]

    def newest_in(self, conversation: str, labels: Scope) -> str | None:
        return next(iter(self.ids_in(conversation, labels, 1)), None)

    @reads
    def unheard(self) -> list[EpisodeSummary]:
        """Return the episodes that name a user and were not searched for facts, newest first."""
        names_a_user = cast(episodes.c.scope, Text).contains('"user"')
        return self.summaries(names_a_user, ~exists().where(heard.c.digest == episodes.c.id))

    @reads
    def revision(self) -> tuple[object, ...]:
        """Return a value that changes when an episode comes, goes or turns out a success."""
        successes = func.count().filter(episodes.c.success)
        return tuple(
            self._db.execute(select(func.count(), func.max(episodes.c.stored_at), successes)).one()
        )

    @reads
    def tasks(self, length: int) -> list[tuple[str, str, Scope, bool | None]]:
        """Return each episode's id, the start of its task, its scope and its outcome."""
        c = episodes.c
        rows = self._db.execute(select(c.id, func.substr(c.task, 1, length), c.scope, c.success))
        return [(id, task, scope, success) for id, task, scope, success in rows]

    @reads
    def scope_of(self, id: str) -> Scope:
        scope: Scope = self._db.scalars(select(episodes.c.scope).filter_by(id=id)).one()
        return scope

    @reads
    def outcomes_without(self, skill: str, limit: int) -> list[tuple[list[str], bool]]:
        """Return the tools and outcome of the latest judged episodes that did not use a skill."""
        c = episodes.c
        took_part = exists().where(uses.c.episode == c.id, uses.c.skill == skill, ~uses.c.withheld)
        query = select(c.tools, c.success).where(c.success.is_not(None), ~took_part)
        rows = self._db.execute(query.order_by(c.stored_at.desc()).limit(limit))
        return [(json.loads(tools), success) for tools, success in rows]

    @reads
    def served_tasks(self, not_by: str) -> Iterator[tuple[str, str, str, Scope]]:
        """Yield each skill with the id, task and scope of each success that it came from or served.

        The newest come first. Workflows are left out, and so is what the author `not_by` wrote.
        """
        whole = select(skills.c.name, skills.c.version).join(versions).where(IN_USE)
        whole = whole.where(versions.c.form != "workflow", versions.c.author != not_by)
        p, u = provenance.c, uses.c
        sourced = select(p.skill, p.episode).where(tuple_(p.skill, p.version).in_(whole))
        used = select(u.skill, u.episode).where(u.skill.in_(whole.with_only_columns(skills.c.name)))
        ties = sourced.union(used.where(~u.withheld)).subquery()
        c = episodes.c
        query = select(ties.c.skill, c.id, c.task, c.scope).join(episodes, c.id == ties.c.episode)
        rows = self._db.execute(query.where(c.success).order_by(-c.stored_at, c.id))
        return ((name, id, task, scope) for name, id, task, scope in rows)

    @reads
    def search(
        self,
        start: int,
        count: int,
        *,
        search: str = "",
        outcomes: Sequence[bool | None] = (),
        source_of: str = "",
        used_by: str = "",
    ) -> tuple[int, list[EpisodeSummary]]:
        """Return how many episodes match by words or id, and a page of them, newest first.

        Sources are those of any version, since an edit has none. With `used_by`, either does.
        """
        c = episodes.c
        wanted: list[ColumnElement[bool]] = [c.success.is_(outcome) for outcome in outcomes]
        wanted += map(_holds, search_terms(search)[:MAX_WORDS])
        sources = select(provenance.c.episode).filter_by(skill=source_of)
        served = select(uses.c.episode).filter_by(skill=used_by, withheld=False)
        if source_of or used_by:
            wanted.append(c.id.in_(union_all(sources, served)))
        # The words are scanned once, for the count and the page together.
        matching = select(c.id, func.count().over()).where(*wanted).order_by(c.moment.desc(), c.id)
        page = self._db.execute(matching.offset(start).limit(count)).all()
        if not page:
            return (self.count(*wanted) if start or not count else 0), []
        return page[0][1], self.summaries(c.id.in_([id for id, _ in page]))

    @reads
    def ids(self) -> set[str]:
        return set(self._db.scalars(select(episodes.c.id)))

    @writes
    def discard(self, ids: Iterable[str]) -> None:
        """Delete episodes as if never stored. Unlike forgotten ones, they may come again."""
        for part in batches(sorted(ids)):
            self._db.execute(delete(episodes).where(episodes.c.id.in_(part)))

    @writes
    def credit_outcomes_to_a_model(self, ids: Iterable[str]) -> None:
        checked = update(episodes).where(episodes.c.judged_by == "check").values(judged_by="model")
        for part in batches(sorted(ids)):
            self._db.execute(checked.where(episodes.c.id.in_(part)))

    @writes
    def set_outcome(
        self, id: str, success: bool | None, by: Judge | None, *, if_unjudged: bool = False
    ) -> None:
        only = [episodes.c.judged_by.is_(None)] if if_unjudged else []
        alike = func.substr(episodes.c.alike, 1, DIGESTS).concat(standing_of(success, by))
        change = update(episodes).where(episodes.c.id == id, *only)
        if self._db.execute(change.values(success=success, judged_by=by, alike=alike)).rowcount:
            self._owner.rounds.note_news()


def _holds(term: str) -> ColumnElement[bool]:
    found = episodes.c.words.contains(term, autoescape=True)
    if len(term) >= MIN_ID_SEARCHED:
        return found | episodes.c.id.startswith(term, autoescape=True)
    return found
