"""The module `sandbox`, which a program may import: what a pipeline computes and checks with.

None of it guesses. A value that is missing raises LookupError and any other doubt ValueError,
and a program that does not catch them hands back.
"""

import glob
from collections.abc import Callable
from functools import partial

from etude.dsl.evaluate import is_present
from etude.dsl.functions import (
    Missing,
    Unsure,
    Value,
    as_list,
    as_number,
    as_text,
    same,
    show,
)
from etude.dsl.operators import ABOUT_FIRST_ARGUMENT, FUNCTIONS
from etude.dsl.structures import get
from etude.dsl.terms import expr
from etude.episodes.openai_chat import turns_from
from etude.runtime.candidates import likely_calls
from etude.runtime.checks import check_write
from etude.runtime.decision_point import DecisionPoint
from etude.runtime.matching import clock
from etude.skills.odds import Odds
from etude.skills.pipeline import AmountRange, Step
from etude.text.values import to_rank
from etude.tools.policy import Policy

MODULE = "sandbox"
PREFIX = "_sandbox_"

# These take functions, which cannot leave the sandbox.
INSIDE = """\
def _sandbox_exists(compute):
    try:
        return _sandbox_has(compute())
    except (LookupError, TypeError):
        return False

def _sandbox_ranks(items, key, where, reverse):
    ranks = {}
    for item in _sandbox_as_list(items):
        try:
            ranks.setdefault(_sandbox_rank(key(item)), []).append(item)
        except (LookupError, TypeError):
            if where(item):
                raise
    return [ranks[rank] for rank in sorted(ranks, reverse=reverse)]

def _sandbox_least(items, key, where=lambda item: True, reverse=False):
    for rank in _sandbox_ranks(items, key, where, reverse):
        best = [item for item in rank if where(item)]
        if best:
            return _sandbox_only(best)
    return _sandbox_only([])

def _sandbox_greatest(items, key, where=lambda item: True):
    return _sandbox_least(items, key, where, True)

def _sandbox_ordered(items, key, reverse=False):
    return [item for rank in _sandbox_ranks(items, key, lambda _: True, reverse) for item in rank]

def _sandbox_expected(error, kinds):
    kind = _sandbox_error_kind(str(error))
    if kind not in kinds:
        raise error
    return kind

def _sandbox_retrying(read, times, on):
    for _ in range(times):
        try:
            return read()
        except ToolError as error:
            _sandbox_expected(error, on)
    return read()
"""


def _has(data: Value, *path: Value) -> bool:
    """Return whether there is a value at this path, and it is not empty."""
    try:
        for key in path:
            data = get(data, key)
    except Missing:
        return False
    return is_present(data)


def _known(value: Value) -> Value:
    if value is None:
        raise Missing("a value that it needs was not given, or not read")
    return value


def _rank(value: Value) -> Value:
    if (rank := to_rank(value)) is None:
        raise Missing(f"{show(value)} is neither a number nor a date")
    return rank


def _only(items: Value) -> Value:
    """Return the one distinct item of a list. None, or a tie, is a doubt."""
    if not as_list(items):
        raise Missing("nothing fits")
    if other := [item for item in items if not same(item, items[0])]:
        raise Unsure(f"there is a tie between {show(items[0])} and {show(other[0])}")
    return items[0]


def _agreed(first: Value, *others: Value) -> Value:
    """Return the value that all the explanations give. If they differ, that is a doubt."""
    if other := [value for value in others if not same(first, value)]:
        raise Unsure(f"the examples do not say whether to take {show(first)} or {show(other[0])}")
    return first


def _check_among(value: Value, seen: list[Value]) -> None:
    _with_subject(FUNCTIONS["one_of"], value, seen, [])


def _check_amount(value: Value, largest: float, signs: list[int], at: str = "") -> None:
    amounts = {f"amount.{at}".rstrip("."): AmountRange(largest=largest, signs=tuple(signs))}
    given = expr("slot", "amount")
    check_write(
        Step(name="", tool="the write", arguments={"amount": given}, amounts=amounts),
        {given: value},
    )


def _find(text: Value, form: str, **given: Value) -> Value:
    blank = {"before": "", "after": "", "prefix": "", "length": 0}
    return FUNCTIONS["find"](text, form, **blank | given)


def _with_subject(
    function: Callable[..., Value], value: Value, *more: Value, **named: Value
) -> Value:
    """Return what a function gives, adding the subject that a doubt such as "is 7" lacks."""
    try:
        return function(value, *more, **named)
    except Missing:
        raise
    except Unsure as doubt:
        raise Unsure(f"a value {doubt}") from None


def _likely_arguments(tool: str, odds: Value, messages: Value, writes: Value) -> list[Value]:
    """Return the arguments of each call that a read's odds make likely after these messages."""
    turns = turns_from(messages)
    reads = {call.name for turn in turns for call in turn.calls}.difference(as_list(writes))
    point = DecisionPoint(turns, Policy(tuple(map(glob.escape, reads))), clock())
    likely = likely_calls(tool, Odds.model_validate_json(as_text(odds)), point)
    return [call.arguments for call, _ in likely]


_WRITTEN_IN_PYTHON = ("list", "object", "not", "omit", "open", "composed", "sum", "round", "text")

OUTSIDE: dict[str, Callable[..., Value]] = {
    **{name: function for name, function in FUNCTIONS.items() if name not in _WRITTEN_IN_PYTHON},
    **{name: partial(_with_subject, FUNCTIONS[name]) for name in ABOUT_FIRST_ARGUMENT},
    "find": _find,
    "unknown": FUNCTIONS["open"],
    "as_list": as_list,
    "number": as_number,
    "text": as_text,
    "has": _has,
    "known": _known,
    "rank": _rank,
    "only": _only,
    "agreed": _agreed,
    "likely_arguments": _likely_arguments,
    "check_among": _check_among,
    "check_amount": _check_amount,
}
NAMES = frozenset({*OUTSIDE, "exists", "least", "greatest", "ordered", "expected", "retrying"})
