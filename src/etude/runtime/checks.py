"""What must hold before the stepper acts. Each check raises `CheckFailed` with its reason."""

import json
import math
import re
from collections.abc import Collection, Iterator
from contextlib import suppress

from etude.dsl.evaluate import Bindings, Pending, evaluate
from etude.dsl.functions import OMITTED, Value, show
from etude.dsl.phrases import condition
from etude.dsl.terms import Expr, expr, negation
from etude.episodes.episode import Call
from etude.episodes.redaction import MARKER
from etude.episodes.results import data_in
from etude.runtime.causes import CheckFailed
from etude.skills.pipeline import Step
from etude.text.extraction import gist
from etude.text.values import to_number

HEADROOM = 10
"""How many times the largest amount or count in the examples is still trusted."""

STAND_INS = expr("stand_ins")
"""Bound only in a replay: the markers in a stored request, where a live one has the secrets."""

_STATUS_CODE = re.compile(
    r"(?:http|status|code|error)\W{1,4}([45]\d\d|[a-z]{1,3}\d{2,5})\b", re.IGNORECASE
)


def check_write(step: Step, known: Bindings) -> None:
    """Check what a write expects, and that its amounts are in range and its secrets were kept.

    Whatever can be checked by now is, though some of the write's values may still be pending.
    """
    for expected in step.expects:
        with suppress(Pending):
            if not evaluate(expected, known):
                raise CheckFailed(
                    f"{condition(negation(expected))}, unlike in any example of {step.tool}"
                )
    for name, term in step.arguments.items():
        with suppress(Pending):
            likeliest = term.args[0] if isinstance(term, Expr) and term.op == "agree" else term
            for path, value in leaves(evaluate(likeliest, known), name):
                _check_value(step, path, value, known.get(STAND_INS, ()))


def _check_value(step: Step, path: str, value: Value, stand_ins: Collection[str]) -> None:
    subject = f"the {path} for {step.tool}"
    if isinstance(value, str) and not set(MARKER.findall(value)).issubset(stand_ins):
        raise CheckFailed(f"{subject} is a secret that was not kept")
    if path not in step.amounts or value is OMITTED:
        return
    number, seen = to_number(value), step.amounts[path]
    if number is None or not math.isfinite(number):
        raise CheckFailed(f"{subject} is {show(value)}, where every example had a number")
    if sign_of(number) not in seen.signs:
        raise CheckFailed(f"{subject} is {value}, a sign that no example had")
    if abs(number) > HEADROOM * seen.largest:
        raise CheckFailed(
            f"{subject} is {value}, over {HEADROOM} times "
            f"the largest in the examples, {seen.largest:g}"
        )


def check_repeats(tool: str, times: int, most_seen: int) -> None:
    """Check that a tool is not called far more often than in any example."""
    if times > HEADROOM * most_seen:
        raise CheckFailed(
            f"{tool} would be called over {HEADROOM} times as often as in any example ({most_seen})"
        )


def error_of(call: Call) -> str:
    """Return what kind of error a call met, apart from the values in its message."""
    message = text_of_leaves(data_in(call.result or ""))
    arguments = json.dumps([value for _, value in leaves(call.arguments)], ensure_ascii=False)
    status = next((w for w in message.split() if w.strip(":").isdigit() and w not in arguments), "")
    kind = gist(message, arguments)
    codes = [code for code in _STATUS_CODE.findall(call.result or "") if code not in arguments]
    if kind:
        return " ".join([kind, *codes[:1]])
    if codes:
        return str(codes[0])
    return status.strip(":") or "error"


def sign_of(number: float) -> int:
    return (number > 0) - (number < 0)


def leaves(data: Value, path: str = "") -> Iterator[tuple[str, Value]]:
    """Yield each plain value in some data, with the keys that lead to it, joined by dots."""
    if isinstance(data, dict):
        for key, value in data.items():
            yield from leaves(value, f"{path}.{key}" if path else key)
    elif isinstance(data, list):
        for value in data:
            yield from leaves(value, path)
    else:
        yield path, data


def text_of_leaves(data: Value) -> str:
    """Return the plain values in some data, joined by spaces."""
    return " ".join(str(value) for _, value in leaves(data))
