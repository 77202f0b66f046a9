"""Relations between two places that held whenever a write was made."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

from etude.dsl.functions import Value, contains
from etude.dsl.terms import Expr, Term, expr, is_op, negation, walk
from etude.match.instructions import sentences_of
from etude.run.preconditions import quantity_in
from etude.synth import costs
from etude.synth.column import MISSING, Column
from etude.synth.invariants import is_counter
from etude.synth.predicates import Rows
from etude.synth.table import Table, value_in
from etude.synth.targets import conversion, conversions

ENOUGH_ROWS = 12
FEW_VALUES = 3


def is_observed(column: Column, rows: Rows) -> bool:
    """Read from a result, rather than given in the request or worked out."""
    computed = is_op(
        column.term, "slot", "error", "count", "sum", "flat", "pages", "rounds", "lines"
    )
    return (
        not computed
        and any(part.op in ("result", "item", "rounds", "pages") for part in walk(column.term))
        and all(column.values[row] is not MISSING for row in rows)
    )


def equalities(table: Table, rows: Rows) -> Iterator[Term]:
    """Between results, or with the instructions: an order's owner is the one signed in."""
    ids = [
        column
        for column in table.columns
        if column.cost <= 0.3 and is_op(column.term, "get", "result", "only")
        if is_observed(column, rows) and len({column.meanings[row] for row in rows}) > FEW_VALUES
    ]
    # One that repeats the request is held to the request.
    slots = {tuple(c.meanings[row] for row in rows) for c in table.columns if is_op(c.term, "slot")}
    alike = defaultdict(list)
    for column in ids:
        alike[tuple(column.meanings[row] for row in rows)].append(column)
    prompts = [value_in(expr("instructions"), table.rows[row]) for row in rows[:ENOUGH_ROWS]]
    for values, (first, *others) in alike.items():
        if values not in slots:
            yield from (expr("equal", one.term, first.term) for one in others[:FEW_VALUES])
        given = [first.values[row] for row in rows[:ENOUGH_ROWS]]
        if _each_holds_its_own(prompts, given):
            is_told = expr("contains", expr("instructions"), first.term)
            yield expr("or", negation(expr("present", expr("instructions"))), is_told)


def _each_holds_its_own(prompts: Sequence[Value], values: Sequence[Value]) -> bool:
    """A numbered list holds every small number, and so says nothing of any."""
    pairs = list(zip(prompts, values, strict=True))
    if not all(isinstance(p, str) and type(v) in (str, int) and contains(p, v) for p, v in pairs):
        return False
    return 2 * sum(contains(prompts[0], value) for value in set(values)) <= len(set(values))


def memberships(table: Table, rows: Rows) -> Iterator[Term]:
    """A value of the request was always in a list, as among admins, or never, as among refunds."""
    slots = [
        column
        for column in table.columns
        if is_op(column.term, "slot") and column.gaps.isdisjoint(rows)
        if len({column.meanings[row] for row in rows}) > FEW_VALUES
    ]
    for whole in table.lists if slots and len(rows) >= ENOUGH_ROWS else ():
        if whole.cost or not is_observed(whole, rows) or is_op(whole.term, "find"):
            continue
        inner, own = table.items(whole), set(rows)
        items = [(at, row.parent) for at, row in enumerate(inner.rows) if row.parent in own]
        for field, slot in product((one for one in inner.own if not one.cost), slots):
            if not items or not field.gaps.isdisjoint(at for at, _ in items):
                continue
            holding = {row for at, row in items if field.meanings[at] == slot.meanings[row]}
            alike = expr("each", whole.term, inner.item, expr("equal", field.term, slot.term), True)
            if holding == own:
                yield expr("present", alike)
            elif not holding and _are_of_a_kind(field, slot):
                yield negation(expr("present", alike))


def _are_of_a_kind(field: Column, slot: Column) -> bool:
    """Whether they could have been equal: both are written as `ORD-#`, `#:#` or the like."""
    forms = [{re.sub(r"\d", "#", str(value)) for value in one.distinct} for one in (field, slot)]
    are_amounts = field.is_amount and slot.is_amount
    shared = sum(field.distinct[value] > 0 for value in slot.distinct)
    return not are_amounts and (forms[1] <= forms[0] or 2 * shared > len(slot.distinct))


def stated_limits(table: Table, rows: Rows) -> Iterator[Term]:
    """A number in the instructions that an amount or an age came near, and never passed."""
    prompts = {value_in(expr("instructions"), table.rows[row]) for row in rows}
    if len(rows) < ENOUGH_ROWS or MISSING in prompts:
        return
    stated = set.intersection(*map(_numbers_in, prompts))
    for column in table.columns if stated else ():
        seen = [number for row in rows if (number := column.numbers[row]) is not None]
        is_plain = is_op(column.term, "slot", "get", "days_between") and column.cost <= costs.AGE
        if is_plain and column.is_amount and len(seen) == len(rows) and len(set(seen)) > FEW_VALUES:
            reach = (max(seen) - min(seen)) / 2
            above = [limit for limit in stated if 0 <= limit - max(seen) <= reach]
            if above and not is_counter(seen):
                yield negation(expr("less", min(above), column.term))


def _numbers_in(prompt: str) -> set[int | float]:
    values = (value for sentence in sentences_of(prompt) for value in sentence.values)
    quantities = (quantity_in(value) for value in values)
    return {quantity.number for quantity in quantities if quantity}


def relations(table: Table, rows: Rows) -> Iterator[tuple[Term, frozenset[Term]]]:
    """Between the request and a result: always equal, or never over a limit that was in reach."""
    usable = [c for c in table.columns if all(c.meanings[row] is not MISSING for row in rows)]
    results = [c for c in usable if c.cost < 0.5 and not is_op(c.term, "slot", "error")]
    for slot in (column for column in usable if is_op(column.term, "slot")):
        for column in results:
            pair = frozenset[Term]([slot.term, column.term])
            if all(slot.meanings[row] == column.meanings[row] for row in rows):
                chosen_by_it = slot.term in walk(column.term)
                if not chosen_by_it and (len(slot.distinct) > 1 or not slot.is_amount):
                    yield expr("equal", column.term, slot.term), pair
            elif rewritten := next(_rewritten(slot, column, rows), None):
                yield rewritten, pair
            elif _always_includes(column, slot, rows):
                yield expr("contains", column.term, slot.term), pair
            elif slot.is_amount and column.is_amount and len(rows) >= ENOUGH_ROWS:
                yield from ((test, pair) for test in _limits(slot, column, rows))


def _rewritten(slot: Column, column: Column, rows: Rows) -> Iterator[Term]:
    """The same value, written another way: a date in words, or an amount in cents."""
    if len(slot.distinct) <= FEW_VALUES or not is_observed(column, rows):
        return
    for source, target in ((slot, column), (column, slot)):
        for to in conversions(source, {row: target.values[row] for row in rows}):
            yield expr("equal", target.term, conversion(source.term, to))
        pairs = [(source.numbers[row], target.numbers[row]) for row in rows[:ENOUGH_ROWS]]
        if all(whole and round(100 * whole) == cents for whole, cents in pairs):
            yield expr("equal", target.term, expr("round", expr("multiply", source.term, 100), 0))


def _always_includes(column: Column, slot: Column, rows: Rows) -> bool:
    """As a sender's address holds the name in the request."""
    if slot.is_amount or not is_op(column.term, "get") or len({slot.parts[r] for r in rows}) < 2:
        return False
    is_whole_request = expr("said") in column.term.args
    return not is_whole_request and all(slot.parts[row] in column.wholes[row] for row in rows)


def _limits(slot: Column, column: Column, rows: Rows) -> Iterator[Expr]:
    for small, large in ((slot, column), (column, slot)):
        left = [small.numbers[row] or 0 for row in rows[:60]]
        right = [large.numbers[row] or 0 for row in rows[:60]]
        crossed = sum(a > b for a in left for b in right) / len(left) ** 2
        always = all((small.numbers[row] or 0) <= (large.numbers[row] or 0) for row in rows)
        if always and (1 - crossed) ** len(left) < 0.02:
            yield expr("not", expr("less", large.term, small.term))
