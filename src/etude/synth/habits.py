"""Noticing that an agent has changed its ways, though most of its runs are still the old ones."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from math import comb
from typing import NamedTuple

from etude.episodes.episode import Episode
from etude.skills.pipeline import Pipeline
from etude.tools.policy import Policy
from etude.verify.replay import Replay

ALPHA = 0.002
"""Two runs among forty are this unlikely to be the last two."""

_OTHER_ENDING = ""


class DatedTrial(NamedTuple):
    moment: float
    run: Episode
    trial: Replay


def change_of_habit(pipeline: Pipeline, trials: Iterable[DatedTrial], policy: Policy) -> str | None:
    """Return what all the newest runs did that the pipeline does not, or None.

    The test is exact: of all the orders that the runs could have come in, few end so. Runs that the
    pipeline handed back, or had a part in, say nothing of what it does.
    """
    if not any(map(policy.is_write, pipeline.tools)):
        return None
    telling = [
        dated
        for dated in sorted(trials, key=lambda dated: -dated.moment)
        if dated.trial.verdict in ("right", "wrong")
        if not any(turn.by_etude for turn in dated.run.turns)
    ]
    departures = [_departures(pipeline, dated, policy) for dated in telling]
    for departure in sorted(departures[0]) if departures else ():
        has_it = [departure in own for own in departures]
        streak = _newest_in_a_row([dated.moment for dated in telling], has_it)
        if comb(sum(has_it), streak) / comb(len(has_it), streak) < ALPHA:
            what = f"first called {departure}" if departure else "ended otherwise"
            return f"the agent's habit has changed: its last {streak} runs all {what}"
    return None


def _departures(pipeline: Pipeline, dated: DatedTrial, policy: Policy) -> set[str]:
    """Return the other tools that a run called before writing, and a mark for another ending."""
    found = {_OTHER_ENDING} if dated.trial.verdict == "wrong" else set()
    for call in dated.run.calls:
        if policy.is_write(call.name):
            break
        found.add(call.name)
    return found.difference(pipeline.tools)


def _newest_in_a_row(moments: Sequence[float], has_it: Sequence[bool]) -> int:
    """Return how many of the newest runs have it. Those of one moment have no order."""
    streak = 0
    for _, together in groupby(zip(moments, has_it, strict=True), key=lambda pair: pair[0]):
        flags = [flag for _, flag in together]
        if not all(flags):
            break
        streak += len(flags)
    return streak
