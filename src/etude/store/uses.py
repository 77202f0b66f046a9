"""The uses of skills. A use is one version serving one request, however many turns that takes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from sqlalchemy import (
    BindParameter,
    bindparam,
    func,
    insert,
    select,
    update,
)

from etude.episodes.episode import Scope
from etude.store.columns import batches
from etude.store.repository import Repository, reads, writes
from etude.store.schema import added_prompts, episodes, uses, versions

WITH_OUTCOME = uses.outerjoin(episodes)
BLAMED = episodes.c.success.is_(False) & (uses.c.wrote | (uses.c.ending == "done"))
"""The episode failed after the skill had changed something, or had done the whole task."""

Way = Literal["solve", "run", "next_calls", "advise", "view", "hook", "proxy"]
Ending = Literal["done", "read_ahead", "left", "handed_back", "broke"]
"""It is `left` at a write that Etude may not make, and `broke` at an error that it did not know."""

DAY = 86400
RETRY_SECONDS = 3600
"""In a conversation without an id, the same words after this long are a new request."""


@dataclass(frozen=True)
class Occasion:
    """A moment at which skills may be used. `lifecycle/uses.py` makes them."""

    way: Way
    scope: Scope
    thread: str
    """The same throughout a conversation."""
    anchor: str
    """Stands for the request. Its episode is later known by it."""
    position: int | None = None
    """Rises from turn to turn, so a retried turn is not counted again. None if none is retried."""
    has_id: bool = True
    episode: str | None = None


@dataclass(frozen=True)
class Use:
    """What one version of a skill did in one turn."""

    skill: str
    version: int
    added_tokens: int = 0
    """To the prompt."""
    withheld: bool = False
    holdout: float = 0
    """The chance that it had of being withheld."""
    calls: Sequence[str] = ()
    """The ids of the calls that it made."""
    wrote: bool = False
    ending: Ending | None = None
    odds: float = 1
    """The share of its calls that the agent would have made too."""
    turns: float = 0
    """Made in the model's place. Skills that made one turn together share it."""
    input_tokens: int = 0
    """What those turns would have cost."""
    output_tokens: int = 0
    carried_tokens: int = 0
    """What its results, or its text, added to the model's later turns. Its episode shows that."""
    carried_cached: int = 0
    """How many of those were read from the provider's cache."""
    carried_written: int = 0
    """How many were written to it."""
    cached_share: float | None = None
    """The share of `input_tokens` that would have been read from it, if its episode shows that."""
    cause: str | None = None
    """The name of the `Cause` for which it handed back."""


_SUMMED = ("turns", "input_tokens", "output_tokens", "added_tokens")
_SAME = (
    select(uses)
    .where(*(uses.c[name] == bindparam(name) for name in ("thread", "anchor", "skill")))
    .order_by(uses.c.id.desc())
    .limit(1)
)
_VERSION = select(versions.c.version).where(
    versions.c.skill == bindparam("skill"), versions.c.version == bindparam("version")
)
_EPISODE = select(episodes.c.id).where(episodes.c.id == bindparam("id"))
_INSERT = insert(uses)
_UPDATE = update(uses).where(uses.c.id == bindparam("row"))


class StoredUse(NamedTuple):
    """As much of a use's row as attribution needs."""

    id: int
    skill: str
    at: float
    way: Way
    scope: Scope
    thread: str
    anchor: str
    episode: str | None
    withheld: bool
    calls: list[str]
    first_call: str | None
    ending: Ending | None
    added_tokens: int
    carried_tokens: int
    taken: float
    input_tokens: int
    carried_cached: int
    carried_written: int
    cached_share: float | None


_STORED = select(*uses.c[StoredUse._fields])
MAX_UNATTRIBUTED = 500  # uses that wait for an episode with the same request

_ASKED: BindParameter[str] = bindparam("asked", expanding=True)
_IS_WAITING = uses.c.episode.is_(None), uses.c.first_call.is_(None)
_AWAITED = select(uses.c.anchor).where(*_IS_WAITING, uses.c.anchor.in_(_ASKED)).distinct()
_WAITING = (
    _STORED.where(*_IS_WAITING, uses.c.anchor == bindparam("anchor"))
    .order_by(uses.c.id.desc())
    .limit(MAX_UNATTRIBUTED)
)
# An agent that goes on from `solve` with a prompt of its own makes a second episode of its calls.
_MAKERS = (
    _STORED.select_from(uses.outerjoin(episodes))
    .where(uses.c.first_call.in_(_ASKED), episodes.c.success.is_(None))
    .order_by(uses.c.id.desc())
)
_PROPOSED = select(uses.c.id, uses.c.anchor).where(
    uses.c.thread.in_(_ASKED), uses.c.first_call.is_not(None), uses.c.episode.is_(None)
)
_TIED = _STORED.where(uses.c.episode == bindparam("episode")).order_by(uses.c.id)


_TELLING = (
    select(uses.c.skill)
    .select_from(WITH_OUTCOME)
    .where(uses.c.episode == bindparam("episode"))
    .where(episodes.c.success.is_(False) | (uses.c.ending == "broke"))
    .distinct()
)


class Faults(NamedTuple):
    """What went wrong in a version's latest uses, oldest first."""

    blamed: list[bool]
    broken: list[bool]
    skipped: int
    """How many uses came before these."""


class UseRepository(Repository):
    """Single uses, as recording, attribution and monitoring need them."""

    @writes
    def add(self, occasion: Occasion, use: Use, now: float) -> bool:
        """Store a use, or add its turn to the use it continues. Return False for no news."""
        place = {"thread": occasion.thread, "anchor": occasion.anchor, "skill": use.skill}
        position = occasion.position or 0
        row = vars(use) | {"calls": list(use.calls), "position": position}
        old = None if occasion.position is None else self._db.execute(_SAME, place).first()
        if old and (occasion.has_id or old.at > now - RETRY_SECONDS):
            if position <= old.position or old.withheld or use.withheld:
                return False
            change = {name: getattr(old, name) + row[name] for name in _SUMMED}
            change |= {"calls": [*old.calls, *use.calls], "wrote": old.wrote or use.wrote}
            change["ending"] = use.ending if use.calls else old.ending or use.ending
            change["cause"] = use.cause if use.calls else old.cause or use.cause
            self._db.execute(_UPDATE, change | {"row": old.id, "position": position})
        elif use.ending and not use.calls and occasion.position is not None:
            return False  # It only followed calls that others made.
        elif self._db.scalar(_VERSION, row):  # It may have been erased since.
            episode = occasion.episode and self._db.scalar(_EPISODE, {"id": occasion.episode})
            about = {"way": occasion.way, "scope": dict(occasion.scope), "episode": episode}
            self._db.execute(
                _INSERT,
                row | place | about | {"at": now, "first_call": next(iter(use.calls), None)},
            )
        return True

    @writes
    def add_prompt(self, day: int, tokens: int) -> None:
        more = (
            update(added_prompts).filter_by(day=day).values(tokens=added_prompts.c.tokens + tokens)
        )
        if not self._db.execute(more).rowcount:
            self._db.execute(insert(added_prompts).values(day=day, tokens=tokens))

    @reads
    def attributed_to(self, episode: str) -> list[StoredUse]:
        return [StoredUse(*row) for row in self._db.execute(_TIED, {"episode": episode})]

    @reads
    def starting_with(self, calls: Sequence[str]) -> list[StoredUse]:
        """Return the uses with no known outcome whose first call has one of these ids."""
        found = (
            row for part in batches(calls) for row in self._db.execute(_MAKERS, {"asked": part})
        )
        return [StoredUse(*row) for row in found]

    @reads
    def unattributed(self, anchors: Sequence[str]) -> list[StoredUse]:
        """Return the uses at these requests that made no calls and have no episode yet."""
        awaited = (
            anchor
            for part in batches(anchors)
            for anchor in self._db.scalars(_AWAITED, {"asked": part})
        )
        found = (
            row
            for anchor in sorted(awaited)
            for row in self._db.execute(_WAITING, {"anchor": anchor})
        )
        return [StoredUse(*row) for row in found]

    @reads
    def proposed_in(self, threads: Sequence[str]) -> list[tuple[int, str]]:
        """Return the id and anchor of each use in these threads whose calls no episode holds."""
        return [(id, anchor) for id, anchor in self._db.execute(_PROPOSED, {"asked": threads})]

    @writes
    def change(self, id: int, **values: object) -> None:
        self._db.execute(_UPDATE, values | {"row": id})

    @reads
    def failed_in(self, episode_ids: Iterable[str]) -> list[str]:
        """Return the skills that broke in these episodes, or were used in one that failed."""
        return sorted(
            {name for id in episode_ids for name in self._db.scalars(_TELLING, {"episode": id})}
        )

    @reads
    def last_id(self, name: str, version: int) -> int:
        return (
            self._db.scalar(select(func.max(uses.c.id)).filter_by(skill=name, version=version)) or 0
        )

    @reads
    def count(self, name: str, version: int) -> int:
        """Return how many uses a version has, withheld ones included."""
        query = select(func.count()).select_from(uses).filter_by(skill=name, version=version)
        return self._db.scalar(query) or 0

    @reads
    def faults(self, name: str, version: int, after: int, limit: int) -> Faults:
        """Return the faults of the latest uses with ids above `after`, but for withheld ones."""
        c = uses.c
        own = (c.skill == name, c.version == version, c.id > after, ~c.withheld)
        query = select(BLAMED, c.ending == "broke").select_from(WITH_OUTCOME).where(*own)
        rows = self._db.execute(query.order_by(c.id.desc()).limit(limit)).all()[::-1]
        blamed, broken = [bool(row[0]) for row in rows], [bool(row[1]) for row in rows]
        skipped = 0
        if len(rows) == limit and (any(blamed) or any(broken)):
            skipped = (self._db.scalar(select(func.count()).where(*own)) or 0) - limit
        return Faults(blamed, broken, skipped)

    @reads
    def causes(self) -> dict[str, Counter[str]]:
        """Return how many of each skill's uses were handed back for each cause."""
        c = uses.c
        query = select(c.skill, c.cause, func.count()).where(c.cause.is_not(None))
        found: dict[str, Counter[str]] = defaultdict(Counter)
        for name, cause, count in self._db.execute(query.group_by(c.skill, c.cause)):
            found[name][cause] = count
        return dict(found)

    @reads
    def episodes_with_cause(self, name: str, cause: str, most: int) -> list[str]:
        """Return the latest stored episodes in which a skill handed back for this cause."""
        c = uses.c
        query = select(c.episode).filter_by(skill=name, cause=cause).where(c.episode.is_not(None))
        latest = query.group_by(c.episode).order_by(func.max(c.id).desc()).limit(most)
        return list(self._db.scalars(latest))

    @reads
    def handed_back_in(self, name: str, ids: Sequence[str]) -> set[str]:
        """Return those of these episodes in which a skill stopped before the end of its task."""
        c = uses.c
        query = select(c.episode).where(c.skill == name, c.ending.in_(["left", "handed_back"]))
        queries = (query.where(c.episode.in_(some)) for some in batches(ids))
        return {id for query in queries for id in self._db.scalars(query)}

    @reads
    def any_recorded(self) -> bool:
        return self._db.execute(select(uses.c.id).limit(1)).first() is not None
