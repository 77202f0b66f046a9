"""Tests of significance: whether what always held could have held by chance."""

from collections.abc import Sequence
from math import comb

from etude.dsl.functions import Value

MIN_SUPPORT = 12
"""The examples that it takes for "always" or "never" to count as a rule."""
MIN_EXPECTED_TOGETHER = 4
"""Two values never met by rule, if by chance they would have met this often."""
MAX_ROWS_COMPARED = 60

# Significance levels: a pattern is a rule if luck would give it less often than this.
LABEL_ALPHA = 0.05
LIMIT_ALPHA = 0.02
"""For one amount that stayed under another."""
ALPHA_AMONG_MANY = 0.001
"""Where many rules are tried at once."""


def is_unlikely_streak(chance: float, times: int, alpha: float) -> bool:
    """Return whether something with this chance would seldom happen so many times running."""
    return chance**times < alpha


def is_unlikely_split(these: int, others: int) -> bool:
    """Return whether so many values would seldom all fall below the others, by an exact test."""
    return 1 / comb(these + others, these) < ALPHA_AMONG_MANY


def is_a_limit(small: Sequence[Value], large: Sequence[Value], alpha: float) -> bool:
    """Return whether one never passed the other, though it would have with the rows shuffled."""
    if any(a > b for a, b in zip(small, large, strict=True)) or max(small) <= min(large):
        return False
    small, large = small[:MAX_ROWS_COMPARED], large[:MAX_ROWS_COMPARED]
    crossed = sum(a > b for a in small for b in large) / len(small) ** 2
    return is_unlikely_streak(1 - crossed, len(small), alpha)
