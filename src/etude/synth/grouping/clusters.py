"""Parting a kind whose runs no one procedure explains, by agglomerative clustering of wordings.

Runs that are worded alike always stay together, so a rare branch is never split from its task.
The two clusters that read most alike are merged if one procedure explains both.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from etude.dsl.terms import is_op
from etude.skills.pipeline import exprs_in
from etude.synth.examples import Example
from etude.synth.fit import Context, Fit, fit, is_erratic
from etude.synth.requests.slots import name_slots, wording_key
from etude.text.lexicon import CAUTION, is_content
from etude.text.stemming import stems

MIN_LIKENESS = 0.15
MAX_REFUSALS = 2
"""A cluster that this many merges have failed with is left as it is."""
MAX_MERGES = 60
MAX_WORDINGS = 60
MIN_RECURRING = 0.3
"""Where fewer tasks share a wording with another, wordings say nothing of kinds."""
MAX_UNCONFIRMED = 0.1
MIN_TASKS = 3
"""Any two runs of an erratic agent may fit a procedure by luck."""


@dataclass(eq=False)
class _Cluster:
    examples: list[Example]
    fitted: Fit | None = None
    refusals: int = 0

    @cached_property
    def words(self) -> set[str]:
        said = {
            word for example in self.examples for gap in wording_key(example) for word in stems(gap)
        }
        return {word for word in said if is_content(word) or word in CAUTION}

    @cached_property
    def slots(self) -> int:
        return Counter(len(example.slots) for example in self.examples).most_common(1)[0][0]


def clusters_of(examples: Sequence[Example], context: Context) -> list[Fit]:
    """Return one fit of all the examples or, if that is poor, one for each cluster."""
    whole = fit(examples, context)
    if _covers(whole) or len({example.task for example in examples}) < MIN_TASKS:
        return [whole]
    alike = defaultdict(list)
    for example in whole.examples if whole.pipeline else name_slots(examples):
        alike[wording_key(example)].append(example)
    tasks = [len({example.task for example in group}) for group in alike.values()]
    recurring = sum(count for count in tasks if count > 1)
    if (
        any(map(is_erratic, alike.values()))
        or not 1 < len(alike) <= MAX_WORDINGS
        or recurring < MIN_RECURRING * sum(tasks)
    ):
        return [whole]
    clusters = _merged([_Cluster(group) for group in alike.values()], context)
    parts = [cluster.fitted or fit(cluster.examples, context) for cluster in clusters]
    is_better = any(
        part.is_sound and len({e.task for e in part.examples}) >= MIN_TASKS for part in parts
    )
    return parts if is_better else [whole]


def _covers(found: Fit) -> bool:
    """Return whether one procedure is good for all.

    If it ignores a value that only some requests give, those may be for another task, which the few
    runs of it happened not to show.
    """
    if not found.is_sound or len(found.unconfirmed) > MAX_UNCONFIRMED * len(found.examples):
        return False
    assert found.pipeline and found.pipeline.request
    given = {name for example in found.examples for name in example.slots}
    return found.pipeline.request.is_json or given <= found.pipeline.request.slots.keys()


def _merged(clusters: list[_Cluster], context: Context) -> list[_Cluster]:
    """Return the clusters, merging the two most alike while one procedure explains both."""
    refused: set[tuple[_Cluster, _Cluster]] = set()
    for _ in range(MAX_MERGES):
        willing = [cluster for cluster in clusters if cluster.refusals < MAX_REFUSALS]
        pairs = [pair for pair in combinations(willing, 2) if pair not in refused]
        pair = max(pairs, key=_likeness, default=None)
        if pair is None or _likeness(pair) < MIN_LIKENESS:
            break
        found = fit(pair[0].examples + pair[1].examples, context)
        if found.is_sound and not found.unconfirmed and not _goes_by_wording(found):
            others = [cluster for cluster in clusters if cluster not in pair]
            clusters = [*others, _Cluster(list(found.examples), found)]
        else:
            refused.add(pair)
            for cluster in pair:
                cluster.refusals += 1
    return clusters


def _likeness(pair: tuple[_Cluster, _Cluster]) -> float:
    """Return the Jaccard index of their words, or 0 if their requests give different things."""
    first, second = pair
    if first.slots != second.slots:
        return 0
    return len(first.words & second.words) / max(len(first.words | second.words), 1)


def _goes_by_wording(found: Fit) -> bool:
    """Return whether the procedure is really two, with a test of the request between them."""
    assert found.pipeline
    return any(
        part.op == "says" or (part.op == "present" and is_op(part.args[0], "slot"))
        for part in exprs_in(found.pipeline.steps)
    )
