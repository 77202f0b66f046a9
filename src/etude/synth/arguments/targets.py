"""Checking a proposed explanation against the values that it should give."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache

from etude.dsl.functions import CONVERTERS, Unsure, Value, same
from etude.dsl.terms import Term, expr, is_op
from etude.runtime.checks import leaves
from etude.synth import costs
from etude.synth.costs import Explanation
from etude.synth.values.column import MISSING, Column, is_scalar
from etude.synth.values.table import Table, value_in

Targets = Mapping[int, Value]
"""The value to explain, by row."""

UNEXPLAINED = expr("open", "nothing in the request or the results explains it")

MAX_REMEMBERED = 1000
MAX_ROWS_SEARCHED = 10

ESCAPES = ("shell word", "SQL text", "URL part", "URL query")


def gives(term: Term, table: Table, row: int, target: Value) -> bool:
    return same(value_in(term, table.rows[row]), target)


def fits(term: Term, table: Table, targets: Targets) -> bool:
    """Return whether a term gives the target in every row."""
    return all(gives(term, table, row, target) for row, target in targets.items())


def covered(term: Term, table: Table, targets: Targets) -> list[int]:
    """Return the rows in which a term gives the target."""
    return [row for row, target in targets.items() if gives(term, table, row, target)]


def converted(value: Value, to: str | None) -> Value:
    """Return a value as a conversion writes it, or MISSING."""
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
    """Return the term that applies a conversion, if there is one."""
    return term if to is None else expr("convert", term, to)


def conversions(column: Column, targets: Targets) -> Iterator[str | None]:
    """Yield the ways of writing a column that give every target. None is the column as it is."""
    start, first = next(iter(targets.items()))
    ways: list[str | None] = [None]
    if is_scalar(first):
        found = spellings(column.values[start]).items()
        ways += [to for to, value in found if value == first and to not in ESCAPES]
    for to in ways:
        if all(same(converted(column.values[row], to), value) for row, value in targets.items()):
            yield to
            if to != "date":  # only day and month can be swapped without its showing
                return


def copies_of(table: Table, targets: Targets) -> list[tuple[Explanation, str]]:
    """Return each column that gives every target, perhaps converted, with its field's name."""
    first = next(iter(targets.values()))
    columns = table.columns if is_scalar(first) else table.lists + table.objects
    found = []
    for column in columns:
        cost = column.cost
        if is_op(column.term, "get"):
            cost += costs.FIELD
        for to in conversions(column, targets):
            found.append((Explanation(conversion(column.term, to), cost), column.name))
    return found


def turns_up(table: Table, targets: Targets) -> bool:
    """Return whether the value stands in what was known, in most of the examples."""
    sample = list(targets.items())[:MAX_ROWS_SEARCHED]
    found = 0
    for row, value in sample:
        known = [data for ref, data in table.rows[row].known.items() if ref.op != "request"]
        found += any(
            same(leaf, value) or (isinstance(leaf, str) and str(value) in leaf)
            for _, leaf in leaves(known)
        )
    return found > len(sample) / 2
