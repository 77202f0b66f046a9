"""Exact tests and bounds for a count of successes."""

import math


def tail(least: int, trials: int, rate: float) -> float:
    """Return the binomial chance of `least` successes or more."""
    if least <= 0:
        return 1.0
    ways, hit, miss = math.lgamma(trials + 1), math.log(rate), math.log1p(-rate)
    logs = (
        ways - math.lgamma(k + 1) - math.lgamma(trials - k + 1) + k * hit + (trials - k) * miss
        for k in range(least, trials + 1)
    )
    return min(1.0, sum(map(math.exp, logs)))


def lower_bound(successes: float, trials: int, confidence: float = 0.95) -> float:
    """Return the one-sided Clopper-Pearson bound, found by bisection.

    It is the lowest rate at which this result is plausible.
    """
    least = math.floor(successes + 1e-9)
    if not least:
        return 0
    low, high = 0.0, 1.0
    for _ in range(30):
        rate = (low + high) / 2
        if tail(least, trials, rate) < 1 - confidence:
            low = rate
        else:
            high = rate
    return low


def sign_test(ahead: int, behind: int) -> float:
    """Return the one-sided p-value: the chance of a lead this large, if each way is as likely."""
    return tail(ahead, ahead + behind, 0.5)
