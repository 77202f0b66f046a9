"""Terms, and plain functions that build and inspect them.

A term is a JSON scalar, which stands for itself, or an operator with terms as its arguments.
In `pipeline.json` that is `{"get": [{"result": ["find_user"]}, "id"]}`.
"""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from pydantic import JsonValue

Scalar: TypeAlias = str | int | float | bool | None

EXACT = 9
"""Rounding to this many places only removes the noise of floating point."""

PICKS = ("only", "first", "last", "least", "greatest")


class Expr(NamedTuple):
    op: str
    args: tuple["Term", ...] = ()

    @property
    def name(self) -> str:
        """Return the first argument of a reference, such as `slot` or `result`."""
        return str(self.args[0])


Term: TypeAlias = Expr | Scalar


def expr(op: str, *args: Term) -> Expr:
    return Expr(op, args)


def is_op(term: Term, *ops: str) -> bool:
    return isinstance(term, Expr) and term.op in ops


def constant(value: JsonValue) -> Term:
    """Return the term whose value is this JSON data."""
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
    """Return the conditions that must all hold for this one to."""
    if isinstance(condition, Expr) and condition.op == "and":
        return condition.args
    return () if condition is True else (condition,)


def joined(op: str, terms: tuple[Term, ...] | list[Term]) -> Term:
    """Return terms under `and`, `or` or `agree`, with no wrapper where there is only one."""
    if not terms:
        return op == "and"
    return terms[0] if len(terms) == 1 else expr(op, *terms)


def walk(term: Term) -> Iterator[Expr]:
    """Yield every expression in a term, in preorder."""
    if isinstance(term, Expr):
        yield term
        for argument in term.args:
            yield from walk(argument)


def substitute(term: Term, old: Expr, new: Term) -> Term:
    """Return a term with `new` in place of each occurrence of `old`."""
    if term == old:
        return new
    if isinstance(term, Expr):
        return Expr(term.op, tuple(substitute(argument, old, new) for argument in term.args))
    return term


def free_items(term: Term) -> set[Expr]:
    """Return the items that a term needs from the loops around it."""
    if not isinstance(term, Expr):
        return set()
    if term.op == "item":
        return {term}
    found = [free_items(argument) for argument in term.args]
    if term.op in ("each", "sorted", *PICKS):
        return found[0] | (set().union(*found[2:]) - {expr("item", term.args[1])})
    return set().union(*found)


def field_name(term: Term) -> str:
    """Return the name under which a value is found: its key, its slot, or the label before it."""
    if not isinstance(term, Expr) or not term.args:
        return ""
    if term.op == "get" and isinstance(term.args[1], str) and term.args[1] not in ("key", "value"):
        return term.args[1]
    if term.op == "find":
        return str(term.args[2]).strip(" :=：")
    if term.op == "each":
        return field_name(term.args[3])
    return field_name(term.args[0]) if isinstance(term.args[0], Expr) else term.name
