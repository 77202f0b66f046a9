"""The range allowed to numbers and dates: what varied may vary about as much again."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from etude.runtime.checks import HEADROOM
from etude.runtime.preconditions import age_of
from etude.skills.preconditions import Range
from etude.synth.preconditions.closed_sets import MAX_OTHER_VALUES, ObservedValue, count_tasks

ENOUGH_NUMBERS = 24
"""A range is widened at each end by its own width, or by twice that if there were fewer."""
DAYS_OF_SLACK = 2
LONG_AGO = 5
"""What was always this many days old, as the last reminder was, may not be of today."""
MAX_MAGNITUDE = 1e300
MIN_DISTINCT_SHARE = 0.9
"""Whole numbers that are this varied may be ids or clocks."""
BIRTHDAY_FACTOR = 10
"""Random numbers repeat once the square of their count is this many times their range."""


def allowed_range(numbers: Sequence[float]) -> Range | None:
    """Return the range of some numbers, widened and rounded, or None if they are not finite."""
    low, high = min(numbers), max(numbers)
    if not all(math.isfinite(number) and abs(number) < MAX_MAGNITUDE for number in (low, high)):
        return None
    slack = _slack(numbers, len(numbers)) or 2 * abs(high)
    bounds: list[float | None] = [
        _rounded(low - slack, math.floor),
        _rounded(high + slack, math.ceil),
    ]
    if _hardly_repeat(numbers):  # ids or clocks, perhaps
        bounds = [
            _rounded(min(low * HEADROOM, 0), math.floor),
            None if is_counter(numbers) else _rounded(max(high * HEADROOM, 0), math.ceil),
        ]
    least, most = bounds
    if low > 0 and (least or 0) <= 0:  # nothing in stock, or nothing due, is another situation
        least = 1 if all(map(is_whole_number, numbers)) else _rounded(low / HEADROOM**2, math.floor)
    if low >= 0:
        least = max(least or 0, 0)
    if high < 0:
        most = min(most or 0, 0)
    return least, most


def date_invariants(samples: Sequence[ObservedValue]) -> dict[str, Any]:
    """Return an invariant's field for the ages, in days, that some dates may have."""
    ages = [
        age for sample in samples if (age := age_of(sample.value, sample.given.today)) is not None
    ]
    if len(ages) < len(samples):
        return {}
    slack = _slack(ages, count_tasks(samples)) + DAYS_OF_SLACK
    if (
        len({sample.value for sample in samples}) <= MAX_OTHER_VALUES < len(samples)
        and min(ages) > 1
    ):
        return {"age": (0, None)}  # a fixed day, which only grows older
    youngest, oldest = min(ages) - slack, max(ages) + slack
    # What was always past must not be ahead, nor the reverse. A day's grace is for time zones.
    if min(ages) >= 0:
        youngest = max(youngest, min(ages) // 2 if min(ages) >= LONG_AGO else -1)
    if max(ages) < 0:
        oldest = min(oldest, 0)
    return {"age": (youngest, oldest)}


def is_counter(numbers: Sequence[float]) -> bool:
    """Return whether they would have repeated by chance, and did not.

    A counter grows without bound.
    """
    if not _hardly_repeat(numbers):
        return False
    return len(set(numbers)) ** 2 > BIRTHDAY_FACTOR * (max(numbers) - min(numbers))


def is_whole_number(number: float) -> bool:
    return isinstance(number, int) or number.is_integer()


def _hardly_repeat(numbers: Sequence[float]) -> bool:
    return all(map(is_whole_number, numbers)) and len(set(numbers)) > MIN_DISTINCT_SHARE * len(
        numbers
    )


def _slack(numbers: Sequence[float], support: int) -> float:
    return (max(numbers) - min(numbers)) * (1 if support >= ENOUGH_NUMBERS else 2)


def _rounded(number: float, towards: Callable[[float], int]) -> float:
    """Return a number to two figures, so that a bound is nobody's amount."""
    unit = 10 ** (math.floor(math.log10(abs(number))) - 1) if number else 1
    return float(f"{towards(number / unit) * unit:.2g}")
