"""Whether a conversation is at a point where a pipeline may act in the model's place."""

import re
from collections.abc import Sequence
from itertools import takewhile

from etude.episodes.episode import Turn
from etude.text.lexicon import CAUTION, words_among
from etude.text.tokens import tokenize
from etude.text.values import EMAIL

MAX_GREETING = 40  # tokens


def awaits_the_model(last: Turn) -> bool:
    """Return whether the user has just spoken, or every call of the last turn has its result."""
    answered = bool(last.calls) and all(call.result is not None for call in last.calls)
    return last.role == "user" or answered


def is_qualified(turns: Sequence[Turn]) -> bool:
    """Return whether the agent or its harness has said something that may change the request."""
    before = list(takewhile(lambda turn: turn.role != "user", turns))
    since = turns[len(before) + 1 :]
    spoken = (turn.text for turn in before if turn.role == "assistant")
    return any(map(_is_more_than_a_greeting, spoken)) or any(
        (turn.role == "assistant" and not turn.calls) or words_among(turn.text, CAUTION)
        for turn in since
    )


def _is_more_than_a_greeting(text: str) -> bool:
    """Return whether a text is long or has a number, as a summary that tells of a write does."""
    has_a_number = any(map(str.isdigit, re.sub(EMAIL, "", text)))
    return has_a_number or len(tokenize(text)) > MAX_GREETING
