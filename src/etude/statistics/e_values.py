"""Tests that may be looked at after every episode, by betting against the hypothesis.

A gambler starts with 1, and stakes a share of it on each outcome at odds that are fair, or worse,
if the hypothesis holds. The wealth is an e-value: by Ville's inequality, the chance that it ever
reaches 1/a is at most a. Each test spreads its money over several shares.
"""

import math
from collections.abc import Iterable, Mapping
from typing import TypeVar

LEVEL = 0.05
STAKES = (0.05, 0.15, 0.35, 0.6, 0.9)
CEILING = 1e200  # Throwing money away keeps a test valid, and this keeps it finite.

K = TypeVar("K")


class Rise:
    """Against "each trial has a fault with a chance of at most `rate`".

    A part of the money is held back for each later trial, so that a long good record cannot hide
    a bad stretch. Trials that are `skipped` at the start only lose their part.
    """

    def __init__(self, rate: float, skipped: int = 0) -> None:
        self._rate, self._trials = rate, skipped
        self._wealth = [0.0] * len(STAKES)

    def see(self, fault: bool) -> float:
        """Return the e-value after one more trial."""
        self._trials += 1
        held_back = 1 / math.sqrt(self._trials + 1)
        fresh = (1 / math.sqrt(self._trials) - held_back) / len(STAKES)
        payoff = fault / self._rate - 1
        self._wealth = [
            min((wealth + fresh) * (1 + stake * payoff), CEILING)
            for wealth, stake in zip(self._wealth, STAKES, strict=True)
        ]
        return sum(self._wealth) + held_back


class Harm:
    """Against "the skill does not lower the chance of success", where chance withholds it.

    The bet is on an inverse-probability estimate of the harm, so it rests on the draw alone.
    """

    def __init__(self) -> None:
        self._trials = self._failures = 0
        self._wealth = [1 / len(STAKES)] * len(STAKES)

    def see(self, success: bool, withheld: bool, holdout: float) -> float:
        """Return the e-value after one more conversation, withheld with the chance `holdout`."""
        failure = 0 if success else 1
        baseline = (self._failures + 0.5) / (self._trials + 1)
        weight = -1 / holdout if withheld else 1 / (1 - holdout)
        largest_loss = max((1 - baseline) / holdout, baseline / (1 - holdout))
        payoff = (failure - baseline) * weight / largest_loss
        self._trials += 1
        self._failures += failure
        self._wealth = [
            min(wealth * (1 + stake * payoff), CEILING)
            for wealth, stake in zip(self._wealth, STAKES, strict=True)
        ]
        return sum(self._wealth)


def e_for_harm(trials: Iterable[tuple[bool, bool, float]]) -> float:
    """Return the e-value of `Harm` after these conversations.

    Each is its success, whether the skill was withheld, and the chance of that.
    """
    test, e_value = Harm(), 1.0
    for trial in trials:
        e_value = test.see(*trial)
    return e_value


def discoveries(e_values: Mapping[K, float], level: float = LEVEL) -> list[K]:
    """Return the hypotheses that the e-BH procedure rejects.

    On average at most `level` of them are false, however they depend on each other.

    Give it every hypothesis that was tested, and not only the suspects.
    """
    ranked = sorted(e_values, key=e_values.__getitem__, reverse=True)
    rejected = 0
    for rank, hypothesis in enumerate(ranked, 1):
        if e_values[hypothesis] * rank * level >= len(ranked):
            rejected = rank
    return ranked[:rejected]
