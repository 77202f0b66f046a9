"""Checking a proposed explanation against the values that it should give."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache

from etude.dsl.functions import CONVERTERS, Unsure, Value, same
from etude.dsl.terms import Term, expr
from etude.synth.values.column import MISSING, Column, is_scalar
from etude.synth.values.table import Table, value_in

Targets = Mapping[int, Value]
"""The value to explain, by row."""

MAX_REMEMBERED = 1000

_ESCAPES = ("shell word", "SQL text", "URL part", "URL query")


def gives(term: Term, table: Table, row: int, target: Value) -> bool:
    return same(value_in(term, table.rows[row]), target)


def fits(term: Term, table: Table, targets: Targets) -> bool:
    return all(gives(term, table, row, target) for row, target in targets.items())


def covered(term: Term, table: Table, targets: Targets) -> list[int]:
    return [row for row, target in targets.items() if gives(term, table, row, target)]


def converted(value: Value, to: str | None) -> Value:
    if to is None:
        return value
    return spellings(value).get(to, MISSING)


def spellings(value: Value) -> Mapping[str, Value]:
    """Return what each conversion that applies to a value makes of it."""
    if type(value) not in (str, int, float):
        return {}
    return _remembered(str(value)) if len(str(value)) <= MAX_REMEMBERED else _spellings(str(value))


def _spellings(text: str) -> dict[str, Value]:
    found = {}
    for to, convert in CONVERTERS.items():
        with suppress(Unsure):
            found[to] = convert(text)
    return found


_remembered = lru_cache(maxsize=8192)(_spellings)


def conversion(term: Term, to: str | None) -> Term:
    return term if to is None else expr("convert", term, to)


def conversions(column: Column, targets: Targets) -> Iterator[str | None]:
    """The ways of writing a column that give every target; None is the column as it is."""
    start, first = next(iter(targets.items()))
    ways: list[str | None] = [None]
    if is_scalar(first):
        found = spellings(column.values[start]).items()
        ways += [to for to, value in found if value == first and to not in _ESCAPES]
    for to in ways:
        if all(same(converted(column.values[row], to), value) for row, value in targets.items()):
            yield to
            if to != "date":  # only day and month can be swapped without its showing
                return
