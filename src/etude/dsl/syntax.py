"""Terms as JSON, the form in which they are stored."""

import sys

from pydantic import JsonValue

from etude.dsl.operators import OPERATORS
from etude.dsl.terms import Expr, Term

MAX_DEPTH = 40


def to_json(term: Term) -> JsonValue:
    return {term.op: [to_json(arg) for arg in term.args]} if isinstance(term, Expr) else term


def from_json(data: object, depth: int = 0) -> Term:
    """Return the term that JSON data stands for. Raise `ValueError`, with the cause, if none."""
    if isinstance(data, int | float) and not abs(data) <= sys.float_info.max:
        raise ValueError("a number is too large, or is not a number")
    if data is None or isinstance(data, Expr | str | int | float):
        return data
    if depth > MAX_DEPTH:
        raise ValueError(f"an expression is nested more than {MAX_DEPTH} deep")
    if not isinstance(data, dict) or len(data) != 1:
        raise ValueError('an expression is a plain value or {"operator": [arguments]}')
    [(op, given)] = data.items()
    if op not in OPERATORS:
        raise ValueError(f"{op!r:.80} is not an operator")
    if not isinstance(given, list) or not _fits(OPERATORS[op].signature, given):
        raise ValueError(f"{op!r} has the wrong arguments")
    names = OPERATORS[op].variants
    if names and given[1] not in names:
        raise ValueError(f"{op!r} takes one of: {', '.join(names)}")
    return Expr(op, tuple(from_json(argument, depth + 1) for argument in given))


def _fits(signature: str, given: list[object]) -> bool:
    """Return whether the arguments have the number and the kinds that a signature asks for."""
    if signature.endswith("*"):
        return len(given) >= len(signature) - 2
    return len(given) == len(signature) and all(
        kind == "t" or isinstance(argument, str)
        for kind, argument in zip(signature, given, strict=True)
    )
