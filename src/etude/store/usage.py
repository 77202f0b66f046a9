"""Reading what became of skills in use. Each read is one query, however many skills there are."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Integer,
    Select,
    case,
    cast,
    func,
    select,
)

from etude.episodes.episode import Scope, applies
from etude.statistics.intervals import Estimate, difference
from etude.store.repository import Repository, reads
from etude.store.schema import (
    added_prompts,
    audits,
    episodes,
    provenance,
    skills,
    uses,
    versions,
)
from etude.store.skills import IN_USE, named, of_version
from etude.store.uses import BLAMED, DAY, WITH_OUTCOME

HoldoutTrial = tuple[bool, bool, float]
"""A conversation's success, whether the skill was withheld, and the chance of that."""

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


_LISTED = select(
    *(uses.c[name] for name in Used.__annotations__ if name != "success"), episodes.c.success
).select_from(WITH_OUTCOME)


class TokenTotals(NamedTuple):
    turns: float
    input: float
    cached: float
    """How much of the input is read from the provider's cache."""
    written: float
    """How much of it is written there."""
    output: float


class UseTotals(NamedTuple):
    made: TokenTotals
    lost: TokenTotals
    """The turns that were of no use, and what their results added to later prompts."""
    added: TokenTotals
    """The text of skills in prompts."""
    turns_assumed_cached: float


ScopeLabel = tuple[str, str]


class Occasions:
    """The conversations in which some skill of a form was used, so that Etude was looking."""

    def __init__(self, offers: Iterable[tuple[str, str, Scope, float]]) -> None:
        self._by_label: defaultdict[tuple[str, ScopeLabel | None], list[tuple[float, Scope]]]
        self._by_label = defaultdict(list)
        self._times: dict[tuple[str, frozenset[ScopeLabel]], list[float]] = {}
        seen = set()
        for form, thread, scope, at in offers:
            if (form, thread) not in seen:
                seen.add((form, thread))
                for label in (None, *scope.items()):
                    self._by_label[form, label].append((at, scope))

    def count(self, form: str, scope: Scope, since: float) -> int:
        """Return how many there were in which a skill of this scope applied."""
        key = form, frozenset(scope.items())
        if key not in self._times:
            fewest = min((self._by_label[form, label] for label in (None, *scope.items())), key=len)
            self._times[key] = [at for at, labels in fewest if applies(scope, labels)]
        return len(self._times[key]) - bisect_left(self._times[key], since)


class UsageRepository(Repository):
    """Reports on the uses of skills."""

    @reads
    def tallies(self, *, since: float = 0, current: bool = False) -> dict[str, UseCounts]:
        """Return the counts of each used skill, over all versions or the `current` one."""
        query = _tallied(uses.c.skill)
        if since:
            query = query.where(uses.c.at >= since)
        query = query.join(skills, _IN_USE) if current else query
        return {name: UseCounts(*rest) for name, *rest in self._db.execute(query)}

    @reads
    def version_tallies(self, name: str) -> dict[int, UseCounts]:
        query = _tallied(uses.c.version).where(uses.c.skill == name)
        return {version: UseCounts(*rest) for version, *rest in self._db.execute(query)}

    @reads
    def holdouts(self) -> dict[str, Holdout]:
        """Return the holdout of each version in use, by name."""
        return {name: Holdout(found) for name, found in self._trials(_IN_USE).items()}

    @reads
    def holdout_trials(self, name: str, version: int, after: int = 0) -> list[HoldoutTrial]:
        c = uses.c
        return self._trials(c.skill == name, c.version == version, c.id > after)[name]

    @reads
    def uses_of(self, name: str, version: int | None = None, limit: int = 200) -> list[Used]:
        """Return a skill's uses, newest first."""
        query = _LISTED.where(uses.c.skill == name).order_by(uses.c.id.desc()).limit(limit)
        query = query if version is None else query.where(uses.c.version == version)
        return [Used(*row) for row in self._db.execute(query)]

    @reads
    def uses_in(self, episode: str) -> list[Used]:
        query = _LISTED.where(uses.c.episode == episode).order_by(uses.c.id)
        return [Used(*row) for row in self._db.execute(query)]

    @reads
    def recent(self, way: str, limit: int = 200) -> list[Used]:
        """Return the uses that came about in one way, newest first."""
        query = _LISTED.where(uses.c.way == way).order_by(uses.c.id.desc()).limit(limit)
        return [Used(*row) for row in self._db.execute(query)]

    @reads
    def ways_used(self) -> dict[str, set[str]]:
        """Return the ways in which each skill has been used, by name."""
        found = defaultdict(set)
        for name, way in self._db.execute(select(uses.c.skill, uses.c.way).distinct()):
            found[name].add(way)
        return dict(found)

    @reads
    def usual_cached_share(self, since: float) -> float:
        """Return the share of the prompts that was cached, where counts showed it, or else 1."""
        c = uses.c
        sums = select(func.sum(c.input_tokens * c.cached_share), func.sum(c.input_tokens))
        cached, sent = self._db.execute(sums.where(c.at >= since, c.cached_share >= 0)).one()
        return float(cached) / float(sent) if sent else 1

    @reads
    def totals_by_day(self, since: float, share: float) -> dict[int, UseTotals]:
        """`share` is how much of a prompt counts as cached, where its own counts do not say."""
        return self._totals(cast(uses.c.at // DAY, Integer), since, share)

    @reads
    def totals_by_skill(
        self, since: float, share: float, names: Sequence[str] | None
    ) -> dict[str, UseTotals]:
        return self._totals(uses.c.skill, since, share, *named(uses.c.skill, names))

    @reads
    def audits_by_day(self, since: float, share: float) -> dict[int, TokenTotals]:
        """Return what the turns that audits left to the model would have saved."""
        c = audits.c
        day = cast(c.at // DAY, Integer)
        query = select(day, *map(func.sum, (c.turns, c.input_tokens, c.output_tokens)))
        rows = self._db.execute(query.where(c.at >= since).group_by(day))
        return {
            number: TokenTotals(float(turns), float(sent), float(sent) * share, 0, float(output))
            for number, turns, sent, output in rows
        }

    @reads
    def prompt_tokens_by_day(self, since: float) -> dict[int, int]:
        """Return the tokens that went into prompts and were no one skill's."""
        rows = self._db.execute(select(added_prompts).where(added_prompts.c.day >= since // DAY))
        return {row.day: row.tokens for row in rows}

    @reads
    def times_called_for(self) -> Counter[str]:
        """Return each skill's count of uses, withheld ones too. An index makes this quick."""
        query = select(uses.c.skill, func.count().label("times")).group_by(uses.c.skill)
        return Counter({row.skill: row.times for row in self._db.execute(query)})

    @reads
    def times_used(self) -> dict[str, list[float]]:
        """Return when each skill was used, oldest first. A withheld use shows it was wanted."""
        found = defaultdict(list)
        for name, at in self._db.execute(select(uses.c.skill, uses.c.at).order_by(uses.c.at)):
            found[name].append(at)
        return dict(found)

    @reads
    def settled_at(self) -> dict[str, float]:
        """Return when each version in use was written or, if later, last gained an episode.

        Those that came through `skills/` are left out: their uses are in a teammate's library.
        """
        sourced = provenance.join(episodes, episodes.c.id == provenance.c.episode)
        newest = select(func.max(episodes.c.stored_at)).select_from(sourced)
        columns = (
            skills.c.name,
            versions.c.created_at,
            newest.where(of_version(provenance)).label("at"),
        )
        query = select(*columns).select_from(skills.join(versions))
        rows = self._db.execute(query.where(IN_USE, versions.c.via != "pull"))
        return {name: max(written, learned or 0) for name, written, learned in rows}

    @reads
    def occasions(self) -> Occasions:
        """Return when skills could have been used. A run by name is no such occasion."""
        c = uses.c
        query = select(versions.c.form, c.thread, c.scope, c.at).join(versions, of_version(uses))
        rows = self._db.execute(query.where(c.way != "run").order_by(c.at))
        return Occasions((form, thread, scope, at) for form, thread, scope, at in rows)

    def _totals(
        self, key: ColumnElement[Any], since: float, share: float, *only: ColumnElement[bool]
    ) -> dict[Any, UseTotals]:
        c = uses.c
        is_lost = c.ending.in_(["handed_back", "broke"]) | BLAMED
        waste = case((is_lost, 1.0), else_=1 - c.odds)
        is_text = case((c.turns == 0, 1.0), else_=0.0)
        turns, sent, output = c.taken * c.turns, c.taken * c.input_tokens, c.taken * c.output_tokens
        cached = sent * func.coalesce(c.cached_share, float(share))
        sums = {
            "turns": turns,
            "input": sent,
            "cached": cached,
            "output": output,
            "assumed": case((c.cached_share.is_(None), turns), else_=0.0),
            "lost_turns": waste * turns,
            "lost_input": waste * (sent + c.carried_tokens),
            "lost_cached": waste * (cached + c.carried_cached),
            "lost_written": waste * c.carried_written,
            "lost_output": waste * output,
            "added_input": c.added_tokens + is_text * c.carried_tokens,
            "added_cached": is_text * c.carried_cached,
            "added_written": c.added_tokens + is_text * c.carried_written,
        }
        query = select(key, *(func.sum(term).label(name) for name, term in sums.items()))
        query = query.select_from(WITH_OUTCOME).where(c.at >= since, ~c.withheld, *only)
        return {
            row[0]: UseTotals(
                TokenTotals(row.turns, row.input, row.cached, 0, row.output),
                TokenTotals(
                    row.lost_turns,
                    row.lost_input,
                    row.lost_cached,
                    row.lost_written,
                    row.lost_output,
                ),
                TokenTotals(0, row.added_input, row.added_cached, row.added_written, 0),
                row.assumed,
            )
            for row in self._db.execute(query.group_by(key).order_by(key))
        }

    def _trials(self, *conditions: ColumnElement[bool]) -> defaultdict[str, list[HoldoutTrial]]:
        """Return each conversation once, by its first outcome, since chance decides once for it."""
        c = uses.c
        query = (
            select(c.skill, c.thread, c.episode, episodes.c.success, c.withheld, c.holdout)
            .select_from(uses.join(episodes))
            .where(c.holdout > 0, episodes.c.success.is_not(None), *conditions)
        )
        found: defaultdict[str, list[HoldoutTrial]] = defaultdict(list)
        seen: set[tuple[str, str]] = set()
        for name, thread, episode, success, withheld, holdout in self._db.execute(
            query.order_by(c.id)
        ):
            if seen.isdisjoint(keys := {(name, thread), (name, episode)}):
                seen |= keys
                found[name].append((success, withheld, holdout))
        return found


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
