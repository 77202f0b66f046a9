"""What held whenever a write was made, so that anything else is a hand-back."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence

from etude.dsl.evaluate import is_present
from etude.dsl.functions import Value, days_between
from etude.dsl.terms import PICKS, Expr, Term, expr, field_name, is_op, negation, substitute, walk
from etude.episodes.episode import Call
from etude.runtime.checks import HEADROOM, leaves, sign_of
from etude.runtime.preconditions import as_structure, given_in
from etude.skills.pipeline import AmountRange, RecordShape, Step
from etude.synth.preconditions.labels import (
    amounts_with_labels,
    labels_in_lists,
    labels_never_together,
    labels_seen,
    side_of_a_gap,
    words_with_labels,
)
from etude.synth.preconditions.lists import among_the_chosen, equal_lists, within_lists
from etude.synth.preconditions.memberships import memberships, rows_named
from etude.synth.preconditions.relations import (
    FEW_VALUES,
    equalities,
    is_observed,
    limits_within_results,
    never_equal,
    order_of_dates,
    relations,
    spans_of_dates,
    stated_limits,
)
from etude.synth.preconditions.shapes import ENOUGH_TASKS, shape_of
from etude.synth.predicates import Rows
from etude.synth.values.column import MISSING, Column
from etude.synth.values.table import Table, value_in
from etude.text.lexicon import names_an_identity
from etude.text.values import to_date, to_number

MAX_SUBSETS = 6


def expectations(
    table: Table, rows: Rows, guard: Term, arguments: Sequence[Term]
) -> tuple[Term, ...]:
    """Return the conditions that held in all these rows, and hardly could have by chance."""
    parts = [part for term in (guard, *arguments) for part in walk(term)]
    tested = {part.args[0] for part in parts if part.op in ("one_of", "above", "lookup")}
    compared = {frozenset(part.args) for part in parts if len(part.args) == 2}
    observed = [
        column
        for column in (*table.columns, *table.lists)
        if column.term not in tested and column.cost <= 0.5 and is_observed(column, rows)
    ]

    def between_places(rows: Rows) -> Iterator[Term]:
        yield from (test for test, pair in relations(table, rows) if pair not in compared)
        yield from _sides_of_today(table, rows, arguments)
        for infer in (equalities, never_equal, limits_within_results, order_of_dates):
            yield from infer(table, rows)

    found = [test for column in observed for test in labels_seen(table, column, rows)]
    found += [test for column in observed for test in side_of_a_gap(table, column, rows)]
    found += [*between_places(rows), *_where_given(table, rows, between_places)]
    for infer in (_never_empty, _bounds, memberships, among_the_chosen):
        found += infer(table, rows, arguments)
    for infer_from_table in _OF_THE_TABLE:
        found += infer_from_table(table, rows)
    return tuple(dict.fromkeys(found))


_OF_THE_TABLE = (
    stated_limits,
    spans_of_dates,
    within_lists,
    equal_lists,
    labels_never_together,
    labels_in_lists,
    amounts_with_labels,
    words_with_labels,
)


def _where_given(
    table: Table, rows: Rows, infer: Callable[[Rows], Iterator[Term]]
) -> Iterator[Term]:
    """Yield what held of a value that was sometimes null or left out, whenever it was there."""
    optional = defaultdict(list)
    for column in table.columns:
        if not column.cost and is_op(column.term, "slot", "get"):
            values = ((row, column.values[row]) for row in rows)
            given = tuple(row for row, v in values if v is not MISSING and is_present(v))
            if FEW_VALUES < len(given) < len(rows):
                optional[given].append(column.term)
    for given in sorted(optional, key=len, reverse=True)[:MAX_SUBSETS]:
        for test in infer(given):
            if about := [term for term in optional[given] if term in walk(test)]:
                yield expr("or", *(negation(expr("present", term)) for term in about), test)


def records(
    table: Table, rows: Rows, step: Step, tasks: Sequence[str], mixed: Collection[str]
) -> tuple[RecordShape, ...]:
    """Return the shapes of the results and items that the write rests on, as they were before it.

    A tool's results as a whole may be far more varied: an order is read again once it is refunded.
    `mixed` names the steps whose tool also answered at other times. `tasks` is by example.
    """
    if len({tasks[table.rows[row].example] for row in rows}) < ENOUGH_TASKS:
        return ()
    # A threshold stands in one place, so that a person can move it.
    tested = (part.args[0] for part in walk(step.when) if part.op == "above")
    limited = {field_name(part) for term in tested for part in walk(term)}
    found = []
    named = rows_named(table, rows, list(step.arguments.values()))
    for column in (*table.objects, *table.lists, *table.columns, *named):
        term, values = column.term, [column.values[row] for row in rows]
        is_an_item = is_op(term, "item", *PICKS) and all(map(_is_a_record, values))
        is_mixed = is_op(term, "result") and term.name in mixed
        is_among_others = term.op != "only" or term.args[2] is not True
        if (is_mixed or (is_an_item and is_among_others)) and not any(v is MISSING for v in values):
            samples = (
                (
                    tasks[table.rows[row].example],
                    as_structure(value),
                    given_in(table.rows[row].known),
                )
                for row, value in zip(rows, values, strict=True)
            )
            shape = shape_of(samples)
            for path in (path for path in shape if path.rpartition(".")[2] in limited):
                shape[path] = shape[path].model_copy(update={"range": None, "age": None})
            found.append(RecordShape(of=term, shape=shape))
    return tuple({record.of: record for record in found}.values())


def _is_a_record(value: Value) -> bool:
    return isinstance(value, dict) or (isinstance(value, str) and " " in value)


def amounts(calls: Sequence[Call]) -> dict[str, AmountRange]:
    numbers: dict[str, list[int | float | None]] = {}
    for call in calls:
        for path, value in leaves(call.arguments):
            numbers.setdefault(path, []).append(to_number(value))
    found = {}
    for path, given in numbers.items():
        seen = [number for number in given if number is not None]
        if len(seen) == len(given) and not names_an_identity(path):
            signs = tuple(sorted(set(map(sign_of, seen))))
            found[path] = AmountRange(largest=max(map(abs, seen)), signs=signs)
    return found


def _never_empty(table: Table, rows: Rows, arguments: Sequence[Term]) -> Iterator[Term]:
    """To many tools, an empty list of things to act on means all of them."""
    for term in (term for term in arguments if is_op(term, "each")):
        if all(value_in(term, table.rows[row]) for row in rows):
            yield expr("present", term)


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


def _sides_of_today(table: Table, rows: Rows, arguments: Sequence[Term]) -> Iterator[Term]:
    """A date that was never in the past must not be, nor one that is written much further off."""
    todays = [value_in(expr("today"), table.rows[row]) for row in rows]
    if MISSING in todays:
        return
    read = [column for column in table.columns if column.cost <= 0.5 and is_op(column.term, "get")]
    terms = (term for term in arguments if isinstance(term, Expr) and not is_op(term, "get"))
    written = [Column(term, [value_in(term, row) for row in table.rows]) for term in terms]
    for column in (*read, *written):
        days = [column.ranks[row] for row in rows]
        if not all(isinstance(day, str) and to_date(day[:10]) for day in days):
            continue
        ahead = [days_between(today, day) for today, day in zip(todays, days, strict=True)]
        if min(ahead) >= 0:
            yield negation(expr("less", column.term, expr("today")))
        if min(ahead) >= 0 and column in written and len(rows) >= ENOUGH_TASKS:
            distance = expr("days_between", expr("today"), column.term)
            yield negation(expr("less", HEADROOM * max(*ahead, 1), distance))
