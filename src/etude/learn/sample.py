"""Which of a large library's episodes a round of learning reads."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import NamedTuple

from etude.episodes.episode import Episode, Judge, scope_key
from etude.store.database import Store
from etude.store.episodes import EpisodeSummary
from etude.store.transaction import Transaction
from etude.text.tokens import words

# Past these, more episodes cost time and memory, and teach little.
MAX_ALIKE = 1000
MAX_BYTES = 32_000_000

LOOKS_BACK = 10_000  # episodes that are alike, for a rare wording
A_WORDINGS_SHARE = 100
OPENING = 4  # words


class SampledRun(NamedTuple):
    """A stored episode, with its outcome as it was when the round began."""

    id: str
    success: bool | None
    judged_by: Judge | None
    size: int
    moment: float


@dataclass(frozen=True)
class EpisodeSample:
    scope: str
    """Its key."""
    runs: list[SampledRun]
    """Newest first."""
    tools: set[str]


def samples_of(db: Transaction) -> list[EpisodeSample]:
    """Return a stratified sample for each scope: the newest of each set of tools, in turn.

    Runs with no outcome or a model's, and those that Etude made itself, are counted apart, so that
    they never crowd out the rest.
    """
    scopes = groupby(db.episodes.newest_alike(LOOKS_BACK), lambda alike: scope_key(alike[0].scope))
    return sorted((_sample(*scope) for scope in scopes), key=lambda sample: sample.scope)


def _sample(scope: str, groups: Iterable[list[EpisodeSummary]]) -> EpisodeSample:
    ranked: list[tuple[int, float, SampledRun]] = []
    tools: set[str] = set()
    held = 0
    for alike in groups:
        tools.update(json.loads(alike[0].tools))
        for place, stored in enumerate(_chosen(alike)):
            run = SampledRun(
                stored.id, stored.success, stored.judged_by, stored.size, stored.moment
            )
            ranked.append((place, -run.moment, run))
            held += run.size
        if held > 2 * MAX_BYTES:
            ranked, held = list(_within_budget(ranked)), MAX_BYTES
    runs = sorted((run for *_, run in _within_budget(ranked)), key=lambda r: (-r.moment, r.id))
    return EpisodeSample(scope, runs, tools)


def _within_budget(
    ranked: list[tuple[int, float, SampledRun]],
) -> Iterator[tuple[int, float, SampledRun]]:
    size = 0
    for entry in sorted(ranked):
        if size > MAX_BYTES:
            return
        yield entry
        size += entry[2].size


def _chosen(runs: list[EpisodeSummary]) -> list[EpisodeSummary]:
    """Return the runs to keep, a share of each opening first: a shell or browser does many jobs."""
    if len(runs) <= MAX_ALIKE:
        return runs
    seen: Counter[tuple[str, ...]] = Counter()
    turns = {}
    for run in runs:
        opening = tuple(islice(filter(str.isalpha, words(run.task)), OPENING))
        turns[run.id] = seen[opening] // A_WORDINGS_SHARE
        seen[opening] += 1
    return sorted(runs, key=lambda run: turns[run.id])[:MAX_ALIKE]


class EpisodeLoader:
    """Loads episodes, and keeps the last lot at hand, which the next learner wants too."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._held: dict[str, Episode] = {}

    def load(self, runs: Sequence[SampledRun]) -> dict[str, Episode]:
        """Return episodes by id, in the order given, but for those that are no longer stored."""
        self._held = {run.id: self._held[run.id] for run in runs if run.id in self._held}
        missing = {run.id: run for run in runs if run.id not in self._held}
        with self._store.reading() as db:
            for id, episode in db.episodes.load_with_ids(list(missing)):
                outcome = {"success": missing[id].success, "judged_by": missing[id].judged_by}
                is_same = outcome == {"success": episode.success, "judged_by": episode.judged_by}
                self._held[id] = episode if is_same else episode.model_copy(update=outcome)
        return {run.id: self._held[run.id] for run in runs if run.id in self._held}
