"""The paired test: McNemar's exact test, with the interval that agrees with it.

The interval is the melded one of Fay and Lumbard (2021). The effect is the share of pairs that
differ times their lean to one side, and each of the two has an exact confidence distribution.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import TYPE_CHECKING, Literal

from etude.statistics.binomial import sign_test

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Verdict = Literal["helps", "harms", "undecided"]

TAIL = 0.025
POWER = 0.8
SMALL_EFFECT = 0.1
MIN_TO_DECIDE = 6
"""Pairs that differ, all one way."""
_GRID = 600
_MAX_LOG_RATIO = 400  # keeps the exponential finite


@dataclass(frozen=True)
class Pairs:
    """Tasks that were each tried with a skill and without."""

    count: int
    better: int
    worse: int

    @property
    def effect(self) -> float:
        return (self.better - self.worse) / self.count if self.count else 0.0

    @property
    def p_harm(self) -> float:
        """The one-sided p-value for harm, by the sign test."""
        return sign_test(self.worse, self.better)

    @property
    def p_value(self) -> float:
        return min(1.0, 2 * self.p_harm, 2 * self._mirrored.p_harm)

    @property
    def verdict(self) -> Verdict:
        if self.p_value > 2 * TAIL:
            return "undecided"
        return "helps" if self.better > self.worse else "harms"

    @cached_property
    def interval(self) -> tuple[float, float]:
        """The effect's melded interval. It leaves out zero exactly when there is a verdict."""
        return self._mirrored._harm_lower_limit(), -self._harm_lower_limit()

    @property
    def e_for_harm(self) -> float:
        """An e-value for harm: a likelihood ratio, averaged over leans towards harm."""
        leans = (0.6, 0.7, 0.8, 0.9, 0.97)
        logs = (self.worse * math.log(2 * p) + self.better * math.log(2 - 2 * p) for p in leans)
        return sum(math.exp(min(log_ratio, _MAX_LOG_RATIO)) for log_ratio in logs) / len(leans)

    @property
    def effect_sought(self) -> float:
        """The effect seen or, if that is tiny, a small one that the interval still allows."""
        return max(abs(self.effect), min(SMALL_EFFECT, max(map(abs, self.interval)) / 2))

    @property
    def more_tasks(self) -> int:
        """How many more it takes to find that effect four times in five, by Connor's formula."""
        if self.verdict != "undecided":
            return 0
        effect = self.effect_sought
        differing = max((self.better + self.worse) / max(self.count, 1), effect)
        sure, likely = NormalDist().inv_cdf(1 - TAIL), NormalDist().inv_cdf(POWER)
        spread = sure * math.sqrt(differing) + likely * math.sqrt(differing - effect**2)
        # The exact test needs a lead of one more pair than the normal approximation does.
        needed = max(math.ceil((spread / effect) ** 2 + 1 / effect), MIN_TO_DECIDE)
        return max(needed - self.count, 1)

    @property
    def _mirrored(self) -> "Pairs":
        return Pairs(self.count, self.worse, self.better)

    def _harm_lower_limit(self) -> float:
        """Return the lower confidence limit for the opposite of the effect, by bisection."""
        import numpy as np  # slow to import, and most programs never come here

        if not self.count:
            return -1.0
        differing, is_sure = self.better + self.worse, self.p_harm <= TAIL
        steps = (np.arange(_GRID) + 0.5) / _GRID
        # The cautious end of the share that differs is the low one only once the sign is known.
        extra = 0 if is_sure else 1
        points, below = _beta_cdf(differing + extra, self.count - differing + 1 - extra)
        shares = np.interp(steps, below, points)
        if not self.worse:
            return -float(np.interp(1 - TAIL, below, points))
        leans, chances = _beta_cdf(self.worse, self.better + 1)
        low, high = (0.0, 1.0) if is_sure else (-1.0, 0.0)
        for _ in range(16):
            middle = (low + high) / 2
            chance = np.interp((middle / shares + 1) / 2, leans, chances).mean()
            if chance < TAIL:
                low = middle
            else:
                high = middle
        return (low + high) / 2


def _beta_cdf(a: int, b: int) -> tuple["NDArray[np.float64]", "NDArray[np.float64]"]:
    """Return points, and the Beta(a, b) distribution function at each."""
    import numpy as np

    if not b:
        return np.array([1.0, 1.0]), np.array([0.0, 1.0])
    mean = a / (a + b)
    reach = 15 * math.sqrt(mean * (1 - mean) / (a + b + 1))
    edges = np.linspace(max(0, mean - reach), min(1, mean + reach), _GRID + 1)
    middles = (edges[1:] + edges[:-1]) / 2
    logs = (a - 1) * np.log(middles) + (b - 1) * np.log1p(-middles)
    masses = np.concatenate([[0.0], np.cumsum(np.exp(logs - logs.max()))])
    return edges, masses / masses[-1]
