"""The cost model: how far-fetched an explanation is. A copy of a plain field costs nothing.

The unit is roughly one free choice, such as a field, a constant or an operator.
"""

from typing import NamedTuple

from etude.dsl.terms import Term, joined

MARGIN = 0.9
"""An explanation that costs this much more than the best is still kept, and must agree with it."""
MAX_KEPT = 4

MIN_TASKS_SHARING = 3
"""A word or a value that fewer distinct tasks had may be someone's own, and is not stored."""

# What a family of terms costs before its operands and conditions.
COPY = 0.0
STRUCTURE = 2.0
RENAMING = 2.2
SELECTION = 2.3
ARITHMETIC = 4.0
TEMPLATE = 7.5
EXTRACTION = 6.5
LOOKUP = 11.0
CASES = 12.0

# Choosing an item of a list.
EXTREME = 1.3
EXTREME_ID = 1.9
BY_POSITION = 1.6
BY_ORDINAL = 1.0
BY_ORDINAL_IN_CATEGORY = 1.5
MAX_LIST = 1.0
"""Items are not chosen from a list that is more far-fetched than this."""

# Parts of a term.
FIELD = 0.1
"""Of two equal copies, a slot or a whole result is likelier than a field."""
LOOKUP_ENTRY = 0.5
OPERATOR = 1.0
CAP = 1.5
DIGIT_OF_A_FACTOR = 0.5
ROUGH_ROUNDING = 1.0
FILTER = 1.0

# Columns, on top of the cost of what they are worked out from.
CELL = 0.1
CHOSEN_ITEM = 0.1
SOLE_ITEM = 0.2
MATCHED_ITEM = 0.3
COUNT_OF_CHOICES = 0.3
SUMMARY = 0.5
"""A list's length, or a message's gist. A column that costs less is read, and not worked out."""
SINGLE_PAGE = 0.6
COUNT_IN_CATEGORY = 0.8
TOTAL = 1.0
WORD_OF_A_TEXT = 1.0
EXTREME_VALUE = 1.2
AGE = 0.6
CONTEXT = 0.3
"""Today's date, or the request as a whole."""
FIXED_SHIFT = 1.0

# Conditions.
FAILURE = 0.6
PRESENCE = 1.0
PRESENCE_BY_ANOTHER_GUARD = 1.4
CATEGORY = 1.0
FURTHER_STATUS = 0.1
FURTHER_LABEL = 0.5
STATUS_DISCOUNT = 0.2
"""A status is a likelier reason than a field that it leaves empty."""
ERROR_TEXT = 0.7
NUMBER_AS_LABEL = 0.4
THRESHOLD = 2.0
THRESHOLD_AT_ZERO = 1.0
ORDER = 1.2
NOT_ASKED_FOR = 0.5
MATCH = 1.4
MATCH_TO_REQUEST = 0.8
MISMATCH = 0.3
INCLUDES = 1.1
IS_INCLUDED = 1.2
MEMBERSHIP = 1.2
TAG = 1.5
WORDING = 1.5
FURTHER_WORD = 0.3
NEGATION = 0.1
CONJUNCT = 0.5
INHERITED_CONJUNCT = 0.2
"""A part of an earlier step's guard, which a later guard narrows."""
MAX_PLAIN_CONDITION = 2.5


class Explanation(NamedTuple):
    """A term that fits the examples, and its cost."""

    term: Term
    cost: float

    def is_shown_by(self, exceptions: int) -> bool:
        """Return whether so many runs are enough to believe a condition of this cost.

        Some intricate condition sets any few runs apart, so each of its choices needs a run.
        """
        return self.cost <= max(exceptions + 1, MAX_PLAIN_CONDITION)


def simplest(found: list[Explanation]) -> Explanation | None:
    """Return the explanations about as cheap as the best, as one that needs them to agree."""
    if not found:
        return None
    ranked = sorted(found, key=lambda explanation: explanation.cost)
    close = [
        explanation.term for explanation in ranked if explanation.cost <= ranked[0].cost + MARGIN
    ]
    return Explanation(joined("agree", list(dict.fromkeys(close))[:MAX_KEPT]), ranked[0].cost)
