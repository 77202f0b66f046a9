"""The odds of a read, as scorecards: a logistic model in which each sign is a line of words."""

import math
from collections.abc import Set
from typing import Literal

from pydantic import Field, FiniteFloat, JsonValue

from etude.episodes.episode import Frozen

Source = Literal["user", "agent", "instructions", "today", "result", "argument", "fixed", "omitted"]

MIN_LOG_ODDS = -30  # keeps the exponential finite


class Scorecard(Frozen):
    """Points, in log-odds: the base, plus those of each sign that is there."""

    base: FiniteFloat = 0
    signs: dict[str, FiniteFloat] = {}

    def score(self, present: Set[str]) -> float:
        """Return the log-odds, given the signs that are present."""
        return self.base + math.fsum(map(self.signs.__getitem__, self.signs.keys() & present))


class ArgumentOrigin(Frozen):
    """A place where the values of an argument are found."""

    source: Source
    tool: str = ""
    path: str = ""
    """In a result or among a call's arguments, as in `.items[].id`."""
    form: str = ""
    """In a text: `quoted`, `name`, `date`, or a pattern such as `#A9` for `#W1042`."""
    between: tuple[str, str] | None = None
    """In place of a form: the words before and after it. An empty one is the edge of a sentence."""
    written: Literal["as it is", "title case", "lower case", "number", "string"] = "as it is"
    prefix: str = ""
    suffix: str = ""


class Choice(Frozen):
    """One origin of an argument, and the odds that a value from there is the one to pass."""

    origin: ArgumentOrigin
    value: JsonValue = None
    """If it is `fixed`."""
    odds: Scorecard = Scorecard()
    after: tuple[str, ...] = ()
    """If any are given, the value must follow one of these words: "born in 1985" names no order."""


def sign_of_following(word: str) -> str:
    """Return the sign of a value that comes just after a word."""
    return f"after “{word}”"


class Odds(Frozen):
    when: Scorecard
    """Over the signs of the conversation."""
    arguments: dict[str, tuple[Choice, ...]] = {}
    argument_weight: FiniteFloat = Field(default=0, ge=0)
    """How much the log-odds that the arguments are right add to `when`."""
    least_chance: float = Field(default=0.5, gt=0, lt=1)


def chance(score: float) -> float:
    """Return the probability for some log-odds, by the logistic function."""
    return 1 / (1 + math.exp(-max(score, MIN_LOG_ODDS)))


def log_odds(probability: float) -> float:
    return math.log(probability / (1 - probability))
