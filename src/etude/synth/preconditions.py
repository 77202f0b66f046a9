"""What held whenever a write was made, so that anything else is a hand-back."""

from collections.abc import Iterator, Sequence

from etude.dsl.evaluate import is_present
from etude.dsl.terms import Term, expr, is_op, negation, substitute, walk
from etude.episodes.episode import Call
from etude.language.lexicon import names_an_identity
from etude.language.values import to_date, to_number
from etude.run.checks import HEADROOM, leaves, sign_of
from etude.skills.pipeline import Amount
from etude.synth.column import MISSING, Column, is_scalar
from etude.synth.predicates import Rows
from etude.synth.relations import equalities, is_observed, memberships, relations, stated_limits
from etude.synth.table import Table, value_in

BY_CHANCE = 0.05


def expectations(
    table: Table, rows: Rows, guard: Term, arguments: Sequence[Term]
) -> tuple[Term, ...]:
    parts = [part for term in (guard, *arguments) for part in walk(term)]
    tested = {part.args[0] for part in parts if part.op in ("one_of", "above", "lookup")}
    found = [
        expected
        for column in (*table.columns, *table.lists)
        if column.term not in tested and column.cost <= 0.5 and is_observed(column, rows)
        for expected in _status(column, rows)
    ]
    compared = {frozenset(part.args) for part in parts if len(part.args) == 2}
    found += [test for test, pair in relations(table, rows) if pair not in compared]
    return (
        *found,
        *_bounds(table, rows, arguments),
        *_sides_of_today(table, rows),
        *equalities(table, rows),
        *memberships(table, rows),
        *stated_limits(table, rows),
    )


def amounts(calls: Sequence[Call]) -> dict[str, Amount]:
    numbers: dict[str, list[int | float | None]] = {}
    for call in calls:
        for path, value in leaves(call.arguments):
            numbers.setdefault(path, []).append(to_number(value))
    found = {}
    for path, given in numbers.items():
        seen = [number for number in given if number is not None]
        if len(seen) == len(given) and not names_an_identity(path):
            signs = tuple(sorted(set(map(sign_of, seen))))
            found[path] = Amount(largest=max(map(abs, seen)), signs=signs)
    return found


def _bounds(table: Table, rows: Rows, arguments: Sequence[Term]) -> Iterator[Term]:
    """On amounts that a write stands for without passing them: inside a text, or a chosen price."""
    hidden: list[Term] = []
    for part in (part for term in arguments for part in walk(term)):
        if part.op == "one_value":
            hidden += [p for p in walk(part) if p.op != "convert"][1:2]
        elif part.op in ("least", "greatest"):
            hidden.append(substitute(part.args[3], expr("item", part.args[1]), part))
    for column in table.columns:
        numbers = [column.numbers[row] for row in rows] if column.term in hidden else []
        seen = [number for number in numbers if number is not None]
        if column.is_amount and seen and len(seen) == len(rows) and min(seen) >= 0:
            yield negation(expr("less", round(HEADROOM * max(seen), 2), column.term))
            yield (
                expr("less", 0, column.term)
                if min(seen)
                else negation(expr("less", column.term, 0))
            )


def _sides_of_today(table: Table, rows: Rows) -> Iterator[Term]:
    """A date in a result that was never in the past must not be."""
    todays = [value_in(expr("today"), table.rows[row]) for row in rows]
    for column in table.columns if MISSING not in todays else ():
        days = [column.ranks[row] for row in rows]
        is_read = column.cost <= 0.5 and is_op(column.term, "get")
        are_dates = is_read and all(isinstance(day, str) and to_date(day[:10]) for day in days)
        if are_dates and all(day >= today for day, today in zip(days, todays, strict=True)):
            yield negation(expr("less", column.term, expr("today")))


def _status(column: Column, rows: Rows) -> Iterator[Term]:
    """A label that varies between runs may still have stayed the same whenever this was written.

    What stayed the same in all the runs is among the pipeline's own preconditions.
    """
    others = [row for row in range(len(column.values)) if row not in set(rows)]
    elsewhere = [column.values[row] for row in others if column.values[row] is not MISSING]
    values = [column.values[row] for row in rows]
    if not elsewhere:
        return
    if not any(map(is_present, values)):
        share = 1 - sum(map(is_present, elsewhere)) / (len(elsewhere) + len(values))
        if share ** len(values) < BY_CHANCE:
            yield negation(expr("present", column.term))
    elif column.is_category and all(map(is_scalar, values)) and not column.is_amount:
        seen = {column.meanings[row] for row in rows}
        share = sum(column.distinct[one] for one in seen) / column.distinct.total()
        if share ** len(values) < BY_CHANCE:
            yield expr("one_of", column.term, column.members(rows), expr("list"))
