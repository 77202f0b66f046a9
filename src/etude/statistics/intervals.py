"""Estimates with 95% intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

from etude.statistics.paired import Pairs

Z = NormalDist().inv_cdf(0.975)
RESAMPLES, BATCH_SIZE = 4000, 40
MIN_TO_RESAMPLE = 5


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float] | None
    """None where there are too few tasks to say."""


def share(outcomes: Sequence[bool]) -> Estimate:
    """Return the share of successes, with Wilson's score interval."""
    return Estimate(sum(outcomes) / len(outcomes), wilson(sum(outcomes), len(outcomes)))


def gain(ours: Sequence[bool], theirs: Sequence[bool]) -> Estimate:
    """Return the gain in success on the same tasks, with the paired test's interval."""
    both = list(zip(ours, theirs, strict=True))
    pairs = Pairs(len(both), both.count((True, False)), both.count((False, True)))
    return Estimate(pairs.effect, pairs.interval)


def difference(ours: tuple[int, int], theirs: tuple[int, int]) -> Estimate:
    """Return the difference in success of separate groups, with Newcombe's score interval.

    Each group is given as its successes and its size.
    """
    a, b = ours[0] / ours[1], theirs[0] / theirs[1]
    (a_low, a_high), (b_low, b_high) = wilson(*ours), wilson(*theirs)
    down, up = math.hypot(a - a_low, b_high - b), math.hypot(a_high - a, b - b_low)
    return Estimate(a - b, (a - b - down, a - b + up))


def mean(values: Sequence[float]) -> Estimate | None:
    """Return the mean, with a bootstrap interval, or None if there are no values."""
    return _ratio(values, [1] * len(values))


def saving(ours: Sequence[float], theirs: Sequence[float]) -> Estimate | None:
    """Return the share of their total that ours does without, with a bootstrap interval."""
    return _ratio([their - our for our, their in zip(ours, theirs, strict=True)], theirs)


def _ratio(numerators: Sequence[float], denominators: Sequence[float]) -> Estimate | None:
    """Return a ratio of totals, by a percentile bootstrap that keeps each task's pair together."""
    import numpy as np  # slow to import, and most programs never come here

    if not sum(denominators):
        return None
    value, count = sum(numerators) / sum(denominators), len(numerators)
    if count < MIN_TO_RESAMPLE:
        return Estimate(value, None)
    table, generator = np.array([numerators, denominators], dtype=float), np.random.default_rng(0)
    draws = (
        generator.integers(count, size=(BATCH_SIZE, count)) for _ in range(RESAMPLES // BATCH_SIZE)
    )
    tops, bottoms = np.hstack([table.take(drawn, axis=1).sum(axis=2) for drawn in draws])
    low, high = np.quantile(tops[bottoms != 0] / bottoms[bottoms != 0], [0.025, 0.975])
    return Estimate(value, (float(low), float(high)))


def wilson(successes: int, count: int) -> tuple[float, float]:
    """Return Wilson's score interval for a rate of success."""
    rate, shrink = successes / count, 1 + Z**2 / count
    centre = (rate + Z**2 / (2 * count)) / shrink
    half = Z * math.sqrt(rate * (1 - rate) / count + (Z / (2 * count)) ** 2) / shrink
    return max(0, centre - half), min(1, centre + half)
