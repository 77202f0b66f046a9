"""What preconditions are inferred from, and the columns and tests that several kinds share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from etude.dsl.terms import Expr, Term, expr, is_op, negation, walk
from etude.synth.preconditions.significance import MIN_SUPPORT
from etude.synth.values.column import MISSING, Column
from etude.synth.values.table import Rows, Table

FEW_VALUES = 3
"""A column with no more distinct values than this may match another by luck."""
MAX_COLUMNS_COMPARED = 16

_COMPUTED = ("slot", "error", "count", "sum", "flat", "pages", "rounds", "lines")
_READINGS = ("result", "item", "rounds", "pages", "calls")


@dataclass(frozen=True)
class ObservedWrite:
    """One write step, and all that was known each time that it could have run."""

    table: Table
    rows: Rows
    """The rows in which the write was made. The others show what else the values can be."""
    guard: Term
    arguments: Sequence[Term]

    @property
    def parts(self) -> list[Expr]:
        """Every subterm of the guard and the arguments."""
        return [part for term in (self.guard, *self.arguments) for part in walk(term)]


ExpectationKind = Callable[[ObservedWrite], Iterator[Term]]
"""Yields the conditions of one kind that held in every row where the write was made."""


def is_observed(column: Column, rows: Rows) -> bool:
    """Return whether each row read it from a result, rather than being given it or computing it."""
    return (
        not is_op(column.term, *_COMPUTED)
        and _comes_from_a_result(column)
        and all(column.values[row] is not MISSING for row in rows)
    )


def _comes_from_a_result(column: Column) -> bool:
    return any(part.op in _READINGS for part in walk(column.term))


def observed_fields(table: Table, rows: Rows) -> list[Column]:
    """Return the fields of results that every row has."""
    return [c for c in table.columns if is_op(c.term, "get") and is_observed(c, rows)]


def observed_lists(lists: Sequence[Column], rows: Rows) -> list[Column]:
    """Return the lists that every row read from a result, or none if the rows are too few."""
    if len(rows) < MIN_SUPPORT:
        return []
    read = (whole for whole in lists if is_op(whole.term, "get", "result", "rounds"))
    complete = (whole for whole in read if all(whole.values[row] is not MISSING for row in rows))
    return [whole for whole in complete if not whole.cost and _comes_from_a_result(whole)]


def amounts_in(column: Column, rows: Rows) -> list[float]:
    return [column.numbers[row] or 0 for row in rows]


def at_most(small: Term, large: Term) -> Term:
    """Return the condition `small <= large`."""
    return negation(expr("less", large, small))


def where_present(values: Sequence[Term], test: Term) -> Term:
    """Return a condition that is checked only when all these values are there."""
    return expr("or", *(negation(expr("present", value)) for value in values), test)


def items_in(table: Table, rows: Rows, whole: Column) -> list[tuple[int, int]]:
    """Return the place of each item among all the items, with the row whose list it is in."""
    own = set(rows)
    return [(at, row.parent) for at, row in enumerate(table.items(whole).rows) if row.parent in own]


def some_item(whole: Column, inner: Table, test: Term) -> Term:
    """Return the condition that some item of a list passes a test. `inner` has its items."""
    return expr("present", expr("each", whole.term, inner.item, test, True))
