"""The one small language in which a pipeline writes its arguments and its guards.

A term is a JSON scalar, which stands for itself, or an operator with terms as its arguments.
In `pipeline.json` that is `{"get": [{"result": ["find_user"]}, "id"]}`.
"""

import sys
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from pydantic import JsonValue

from etude.language.finding import FORMS

Scalar: TypeAlias = str | int | float | bool | None

MAX_DEPTH = 40
EXACT = 9
"""Rounding to this many places only removes the noise of floating point."""

# The arguments of each operator: `t` is any term, `s` a literal text, and `*` repeats the last.
OPERATORS = {
    # What is known: from the request, from steps, and from the conversation.
    "slot": "s",
    "result": "s",
    "error": "s",
    "pages": "s",
    "item": "s",
    "rounds": "s",
    "request": "",
    "instructions": "",
    "said": "",
    "earlier": "s",
    "called": "s",
    "just_after": "s",
    "has_written": "",
    # Data.
    "get": "tt",
    "nth": "tt",
    "entries": "t",
    "flat": "t",
    "tree": "ts",
    "count": "t",
    "sum": "t",
    "list": "t*",
    "object": "t*",
    # Over a list: the list, a name for its item, a filter, and a value or a key.
    # `sorted` has a key, and then whether the greatest comes first.
    "each": "tstt",
    "sorted": "tstt",
    "only": "tst",
    "first": "tst",
    "last": "tst",
    "least": "tstt",
    "greatest": "tstt",
    # Text.
    "text": "t*",
    "one_value": "ts",
    "convert": "ts",
    "lines": "t",
    "words": "t",
    "cells": "t",
    "find": "tsssst",
    "gist": "t",
    # Numbers.
    "add": "tt",
    "subtract": "tt",
    "multiply": "tt",
    "smaller": "tt",
    "larger": "tt",
    "round": "tt",
    "add_days": "tt",
    # Conditions.
    "not": "t",
    "and": "t*",
    "or": "t*",
    "present": "t",
    "equal": "tt",
    "identical": "tt",
    "less": "tt",
    "contains": "tt",
    "one_of": "ttt",
    "above": "ttt",
    "says": "ttt",
    "mentioned": "ttt",
    "mentioned_within": "ttt",
    # Choices.
    "if": "ttt",
    "lookup": "tt",
    "agree": "tt*",
    "omit": "",
    "open": "s",
}
PICKS = ("only", "first", "last", "least", "greatest")

CONVERSIONS = (
    "number",
    "ordinal",
    "string",
    "two decimals",
    "lower case",
    "upper case",
    "title case",
    "kebab-case",
    "snake_case",
    "first word",
    "last word",
    "date",
    "date, day first",
    "24-hour time",
    "shell word",
    "SQL text",
    "URL part",
    "URL query",
)


class Expr(NamedTuple):
    op: str
    args: tuple["Term", ...] = ()

    @property
    def name(self) -> str:
        """The first argument of a reference, such as `slot` or `result`."""
        return str(self.args[0])


Term: TypeAlias = Expr | Scalar


def expr(op: str, *args: Term) -> Expr:
    return Expr(op, args)


def is_op(term: Term, *ops: str) -> bool:
    return isinstance(term, Expr) and term.op in ops


def constant(value: JsonValue) -> Term:
    if isinstance(value, list):
        return expr("list", *map(constant, value))
    if isinstance(value, dict):
        return expr("object", *(t for key, item in value.items() for t in (key, constant(item))))
    return value


def negation(condition: Term) -> Term:
    if isinstance(condition, Expr) and condition.op == "not":
        return condition.args[0]
    return expr("not", condition)


def conjuncts(condition: Term) -> tuple[Term, ...]:
    if isinstance(condition, Expr) and condition.op == "and":
        return condition.args
    return () if condition is True else (condition,)


def joined(op: str, terms: tuple[Term, ...] | list[Term]) -> Term:
    """Terms under `and`, `or` or `agree`, with no wrapper where there is only one."""
    if not terms:
        return op == "and"
    return terms[0] if len(terms) == 1 else expr(op, *terms)


def walk(term: Term) -> Iterator[Expr]:
    if isinstance(term, Expr):
        yield term
        for argument in term.args:
            yield from walk(argument)


def substitute(term: Term, old: Expr, new: Term) -> Term:
    if term == old:
        return new
    if isinstance(term, Expr):
        return Expr(term.op, tuple(substitute(argument, old, new) for argument in term.args))
    return term


def free_items(term: Term) -> set[Expr]:
    """The items that a term needs from the loops around it."""
    if not isinstance(term, Expr):
        return set()
    if term.op == "item":
        return {term}
    found = [free_items(argument) for argument in term.args]
    if term.op in ("each", "sorted", *PICKS):
        return found[0] | (set().union(*found[2:]) - {expr("item", term.args[1])})
    return set().union(*found)


def field_name(term: Term) -> str:
    """The name under which a value is found: its key, its slot, or the label before it."""
    if not isinstance(term, Expr) or not term.args:
        return ""
    if term.op == "get" and isinstance(term.args[1], str) and term.args[1] not in ("key", "value"):
        return term.args[1]
    if term.op == "find":
        return str(term.args[2]).strip(" :=：")
    if term.op == "each":
        return field_name(term.args[3])
    return field_name(term.args[0]) if isinstance(term.args[0], Expr) else term.name


def to_json(term: Term) -> JsonValue:
    return {term.op: [to_json(arg) for arg in term.args]} if isinstance(term, Expr) else term


def from_json(data: object, depth: int = 0) -> Term:
    """Raises ValueError, with the cause, unless the data is a well-formed term."""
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
    if not isinstance(given, list) or not _fits(OPERATORS[op], given):
        raise ValueError(f"{op!r} has the wrong arguments")
    names = {"convert": CONVERSIONS, "find": tuple(FORMS)}.get(op)
    if names and given[1] not in names:
        raise ValueError(f"{op!r} takes one of: {', '.join(names)}")
    return Expr(op, tuple(from_json(argument, depth + 1) for argument in given))


def _fits(signature: str, given: list[object]) -> bool:
    if signature.endswith("*"):
        return len(given) >= len(signature) - 2
    return len(given) == len(signature) and all(
        kind == "t" or isinstance(argument, str)
        for kind, argument in zip(signature, given, strict=True)
    )
