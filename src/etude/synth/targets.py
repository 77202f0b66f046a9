"""Checking a proposed explanation against the values that it should give."""

from collections.abc import Iterator, Mapping

from etude.dsl.functions import CONVERTERS, Unsure, Value, as_text, same
from etude.dsl.terms import Term, expr
from etude.synth.column import MISSING, Column, is_scalar
from etude.synth.table import Table, value_in

Targets = Mapping[int, Value]
"""The value to explain, by row."""

_ESCAPES = ("shell word", "SQL text", "URL part", "URL query")


def gives(term: Term, table: Table, row: int, target: Value) -> bool:
    return same(value_in(term, table.rows[row]), target)


def fits(term: Term, table: Table, targets: Targets) -> bool:
    return all(gives(term, table, row, target) for row, target in targets.items())


def covered(term: Term, table: Table, targets: Targets) -> list[int]:
    return [row for row, target in targets.items() if gives(term, table, row, target)]


def converted(value: Value, to: str | None) -> Value:
    if to is None or value is MISSING:
        return value
    try:
        return CONVERTERS[to](as_text(value))
    except Unsure:
        return MISSING


def conversion(term: Term, to: str | None) -> Term:
    return term if to is None else expr("convert", term, to)


def conversions(column: Column, targets: Targets) -> Iterator[str | None]:
    """The ways of writing a column that give every target; None is the column as it is."""
    first = next(iter(targets.values()))
    ways: list[str | None] = [None]
    if isinstance(first, str):
        ways += [to for to in CONVERTERS if to not in _ESCAPES]
    elif is_scalar(first):
        ways += ["number", "ordinal"]
    for to in ways:
        if all(same(converted(column.values[row], to), value) for row, value in targets.items()):
            yield to
            if to != "date":  # only day and month can be swapped without its showing
                return
