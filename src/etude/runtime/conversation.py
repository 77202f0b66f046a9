"""What a conversation gives a pipeline: its turn, its request, its bindings and its call ids."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile

from etude.dsl.functions import Value
from etude.dsl.terms import Expr, expr
from etude.episodes.episode import OWN_CALL_PREFIX, Call, Turn
from etude.runtime.decision_point import today_of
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


def sole_request(turns: Sequence[Turn]) -> str | None:
    """Return the user's message, if there is just one and no call came before it.

    With a second, each may qualify the other, which takes a model.
    """
    spoken = [turn for turn in turns if turn.role != "system"]
    requests = [turn for turn in spoken if turn.role == "user"]
    if len(requests) != 1 or any(turn.calls for turn in spoken[: spoken.index(requests[0])]):
        return None
    return requests[0].text


def without_slots(request: str, places: Iterable[tuple[int, int]]) -> str:
    """Return a request with a space in place of each of these stretches."""
    for start, end in sorted(places, reverse=True):
        request = f"{request[:start]} {request[end:]}"
    return request


def bindings_for(
    slots: Mapping[str, Value], wording: str, turns: Sequence[Turn], today: str | None
) -> dict[Expr, Value]:
    """Return what a pipeline knows before its first call."""
    known = {expr("slot", name): value for name, value in slots.items()}
    known[expr("request")] = wording
    known[expr("said")] = [turn.text for turn in turns if turn.role == "user"][:1]
    if instructions := [turn.text for turn in turns if turn.role == "system"]:
        known[expr("instructions")] = instructions[0]
    if today := today_of(turns, today):
        known[expr("today")] = today
    return known


def with_ids(
    calls: Sequence[Call], turns: Sequence[Turn], conversation: str | None, whose: object = None
) -> list[Call]:
    """Return the calls with ids that follow from the conversation and from whose it is.

    A retried request gets the same ids, and the same words from someone else get others.
    """
    if conversation is None:
        said = [(turn.text, [(call.id, call.key) for call in turn.calls]) for turn in turns]
    else:  # Its id says whose it is, so the prompt's clock and the model's call ids may differ.
        spoken = (turn for turn in turns if turn.role != "system")
        said = [(turn.text, [("", call.key) for call in turn.calls]) for turn in spoken]
    history = repr([conversation, whose, said])
    digests = (hashlib.sha256(ascii((history, call.key)).encode()).hexdigest() for call in calls)
    return [
        call.model_copy(update={"id": OWN_CALL_PREFIX + digest[:24]})
        for call, digest in zip(calls, digests, strict=True)
    ]
