"""Reading what became of skills in use. Each read is one query, however many skills there are."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, case, func, select

from etude.statistics.intervals import Estimate, difference
from etude.store.schema import episodes, skills, uses

HoldoutTrial = tuple[bool, bool, float]
"""A conversation's success, whether the skill was withheld, and the chance of that."""

WITH_OUTCOME = uses.outerjoin(episodes)
BLAMED = episodes.c.success.is_(False) & (uses.c.wrote | (uses.c.ending == "done"))
"""The episode failed after the skill had changed something, or had done the whole task."""

_IN_USE = (skills.c.name == uses.c.skill) & (skills.c.version == uses.c.version)


@dataclass(frozen=True)
class UseCounts:
    """Withheld uses are not counted."""

    uses: int = 0
    first_used: float | None = None
    last_used: float | None = None
    successes: int = 0
    failures: int = 0
    """The rest have no known outcome."""
    hand_backs: int = 0
    turns: float = 0
    added_tokens: int = 0


@dataclass(frozen=True)
class Holdout:
    """The conversations with a known outcome in which chance decided whether a version was used."""

    trials: list[HoldoutTrial]

    @property
    def used(self) -> tuple[int, int]:
        """The successes, and the conversations."""
        return self._arm(withheld=False)

    @property
    def withheld(self) -> tuple[int, int]:
        return self._arm(withheld=True)

    @property
    def effect(self) -> Estimate | None:
        """On the chance of success. Its interval is for one look, and decides nothing."""
        used, withheld = self.used, self.withheld
        return difference(used, withheld) if used[1] and withheld[1] else None

    def __str__(self) -> str:
        (_, used), (_, withheld), effect = self.used, self.withheld, self.effect
        sizes = f"{used:,} conversations with it and {withheld:,} without"
        if not effect or not effect.interval:
            return f"no effect can be told yet, from {sizes}"
        low, high = (f"{100 * end:+.0f}" for end in effect.interval)
        return f"{100 * effect.value:+.0f} points ({low} to {high}), from {sizes}"

    def _arm(self, withheld: bool) -> tuple[int, int]:
        outcomes = [success for success, arm, _ in self.trials if arm == withheld]
        return sum(outcomes), len(outcomes)


@dataclass(frozen=True)
class Used:
    """One use, for a list."""

    skill: str
    version: int
    at: float
    way: str
    withheld: bool
    ending: str | None
    turns: float
    added_tokens: int
    calls: list[str]
    episode: str | None
    success: bool | None


def tallies(db: Connection, *, since: float = 0, current: bool = False) -> dict[str, UseCounts]:
    """By name, over all versions or only the `current` one. An unused skill has no entry."""
    query = _tallied(uses.c.skill).where(*[uses.c.at >= since] * bool(since))
    query = query.join(skills, _IN_USE) if current else query
    return {name: UseCounts(*rest) for name, *rest in db.execute(query)}


def version_tallies(db: Connection, name: str) -> dict[int, UseCounts]:
    query = _tallied(uses.c.version).where(uses.c.skill == name)
    return {version: UseCounts(*rest) for version, *rest in db.execute(query)}


def holdouts(db: Connection) -> dict[str, Holdout]:
    """By name, for the version in use."""
    return {name: Holdout(found) for name, found in _trials(db, _IN_USE).items()}


def holdout_trials(db: Connection, name: str, version: int, after: int = 0) -> list[HoldoutTrial]:
    c = uses.c
    return _trials(db, c.skill == name, c.version == version, c.id > after)[name]


def uses_of(db: Connection, name: str, version: int | None = None, limit: int = 200) -> list[Used]:
    """Newest first."""
    query = _LISTED.where(uses.c.skill == name).order_by(uses.c.id.desc()).limit(limit)
    query = query if version is None else query.where(uses.c.version == version)
    return [Used(*row) for row in db.execute(query)]


def uses_in(db: Connection, episode: str) -> list[Used]:
    query = _LISTED.where(uses.c.episode == episode).order_by(uses.c.id)
    return [Used(*row) for row in db.execute(query)]


def recent_uses(db: Connection, way: str, limit: int = 200) -> list[Used]:
    """Newest first."""
    query = _LISTED.where(uses.c.way == way).order_by(uses.c.id.desc()).limit(limit)
    return [Used(*row) for row in db.execute(query)]


def ways_used(db: Connection) -> dict[str, set[str]]:
    """By name, the ways in which each skill has been used."""
    found = defaultdict(set)
    for name, way in db.execute(select(uses.c.skill, uses.c.way).distinct()):
        found[name].add(way)
    return dict(found)


_LISTED = select(
    *(uses.c[name] for name in Used.__annotations__ if name != "success"), episodes.c.success
).select_from(WITH_OUTCOME)


def _tallied(key: ColumnElement[Any]) -> Select[*tuple[Any, ...]]:
    c, success = uses.c, episodes.c.success
    kinds = success.is_(True), success.is_(False), c.ending.in_(["handed_back", "broke"])
    return (
        select(key, func.count(), func.min(c.at), func.max(c.at))
        .add_columns(*(func.count(case((kind, 1))) for kind in kinds))
        .add_columns(func.sum(c.turns * c.taken), func.sum(c.added_tokens))
        .select_from(WITH_OUTCOME)
        .where(~c.withheld)
        .group_by(key)
        .order_by(key)
    )


def _trials(
    db: Connection, *conditions: ColumnElement[bool]
) -> defaultdict[str, list[HoldoutTrial]]:
    """Chance decides once for a conversation, so each counts once: by its first outcome."""
    c = uses.c
    query = (
        select(c.skill, c.thread, c.episode, episodes.c.success, c.withheld, c.holdout)
        .select_from(uses.join(episodes))
        .where(c.holdout > 0, episodes.c.success.is_not(None), *conditions)
    )
    found: defaultdict[str, list[HoldoutTrial]] = defaultdict(list)
    seen: set[tuple[str, str]] = set()
    for name, thread, episode, success, withheld, holdout in db.execute(query.order_by(c.id)):
        if seen.isdisjoint(keys := {(name, thread), (name, episode)}):
            seen |= keys
            found[name].append((success, withheld, holdout))
    return found
