"""Which labels stood where whenever a write was made, if other places or times had others."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations, product
from math import prod

from etude.dsl.evaluate import is_present
from etude.dsl.functions import Value
from etude.dsl.terms import Term, expr, is_op, negation, substitute
from etude.synth import costs
from etude.synth.preconditions.observations import (
    ObservedWrite,
    is_observed,
    items_in,
    observed_fields,
    observed_lists,
    some_item,
)
from etude.synth.preconditions.significance import (
    ALPHA_AMONG_MANY,
    LABEL_ALPHA,
    LIMIT_ALPHA,
    MIN_SUPPORT,
    is_unlikely_split,
    is_unlikely_streak,
)
from etude.synth.values.column import MISSING, Column, is_scalar
from etude.synth.values.table import Rows, Table

MAX_LABELS_PAIRED = 12


def labels_seen(write: ObservedWrite) -> Iterator[Term]:
    """Yield checks that a field has a label that it had at the writes, or is empty if it was.

    A label may vary between runs or records, and still have been the same at each write. What
    stayed the same in every result of a tool is among the pipeline's own preconditions.
    """
    table, rows = write.table, write.rows
    own = set(rows)
    for column in _untested_columns(write):
        values = [column.values[row] for row in rows]
        others = [v for row, v in enumerate(column.values) if row not in own and v is not MISSING]
        if not any(map(is_present, values)):
            share = 1 - sum(map(is_present, others)) / (len(others) + len(values))
            if is_unlikely_streak(share, len(values), LABEL_ALPHA):
                yield negation(expr("present", column.term))
        elif column.is_category and all(map(is_scalar, values)) and not column.is_amount:
            seen = {column.meanings[row] for row in rows}
            everywhere = _values_everywhere(table, column)
            share = sum(everywhere[label] for label in seen) / everywhere.total()
            if is_unlikely_streak(share, len(values), LABEL_ALPHA):
                yield expr("one_of", column.term, column.members(rows), expr("list"))


def side_of_a_gap(write: ObservedWrite) -> Iterator[Term]:
    """Yield checks that an amount stays under, or over, what it was in runs without the write."""
    table, rows = write.table, write.rows
    own = set(rows)
    for column in _untested_columns(write):
        here = [number for row in rows if (number := column.numbers[row]) is not None]
        others = [n for row, n in enumerate(column.numbers) if row not in own and n is not None]
        if not column.is_amount or len(here) < len(rows):
            continue
        if others and is_unlikely_split(len(here), len(others)):
            if max(here) < min(others):
                yield expr("less", column.term, min(others))
            elif min(here) > max(others):
                yield expr("less", max(others), column.term)
        everywhere = _values_everywhere(table, column)
        if min(here) > 0:
            not_zero = 1 - everywhere[0] / everywhere.total()
            if is_unlikely_streak(not_zero, len(here), LABEL_ALPHA):
                yield expr("less", 0, column.term)


def _values_everywhere(table: Table, column: Column) -> Counter[Value]:
    """Return the values of the column, and of the same field in other records and list items."""
    lists = (whole for whole in table.lists if not whole.cost)
    fields = (*table.columns, *(field for whole in lists for field in table.items(whole).own))
    others = (field for field in fields if field is not column and is_op(field.term, "get"))
    namesakes = [column, *(field for field in others if field.name == column.name)]
    return sum((field.distinct for field in namesakes), Counter[Value]())


def labels_never_together(write: ObservedWrite) -> Iterator[Term]:
    """Yield checks against two common labels that never met, as "large" and "not approved"."""
    table, rows = write.table, write.rows
    if len(rows) < MIN_SUPPORT:
        return
    yield from map(negation, _unseen_pairs(label_columns(write), rows))
    for whole in observed_lists(table.lists, rows):
        inner, places = table.items(whole), [at for at, _ in items_in(table, rows, whole)]
        for pair in _unseen_pairs(_labelled(inner.own, places), places):
            yield negation(some_item(whole, inner, pair))


def _unseen_pairs(labelled: Sequence[Column], rows: Rows) -> Iterator[Term]:
    """Yield a test for each pair of labels that never met, though by chance they would have.

    The labels that one never met count together: a claim with no receipt was always for a meal.
    """
    for first, second in combinations(labelled, 2):
        seen = Counter((first.values[row], second.values[row]) for row in rows)
        swapped = Counter({(b, a): count for (a, b), count in seen.items()})
        unseen = [*_never_met(seen), *((a, b) for b, a in _never_met(swapped))]
        for a, b in dict.fromkeys(unseen):
            yield expr("and", expr("equal", first.term, a), expr("equal", second.term, b))


def _never_met(seen: Counter[tuple[Value, Value]]) -> Iterator[tuple[Value, Value]]:
    """Yield the pairs that are missing, where a first label kept to a few second ones."""
    left, right = (Counter(pair[side] for pair in seen.elements()) for side in (0, 1))
    for a, times in left.items():
        met = [b for b in right if (a, b) in seen]
        share = sum(right[b] for b in met) / seen.total()
        # The first time with each label shows nothing, since it is how that label came to count.
        if is_unlikely_streak(share, times - len(met), LIMIT_ALPHA):
            yield from ((a, b) for b in right if b not in met)


def amounts_with_labels(write: ObservedWrite) -> Iterator[Term]:
    """Yield checks that an amount is small with a label, such as "unapproved", if it always was."""
    table, rows = write.table, write.rows
    plain = [column for column in table.columns if not column.cost]
    amounts = [c for c in plain if c.is_amount and all(c.numbers[r] is not None for r in rows)]
    for column, amount in product(_labelled(plain, rows), amounts):
        for label in dict.fromkeys(column.values[row] for row in rows):
            here = [amount.numbers[row] or 0 for row in rows if column.values[row] == label]
            others = [amount.numbers[row] or 0 for row in rows if column.values[row] != label]
            is_rule = is_unlikely_split(len(here), len(others))
            if is_rule and max(here) < min(others):
                is_large = negation(expr("less", amount.term, min(others)))
                yield negation(expr("and", expr("equal", column.term, label), is_large))


def labels_in_lists(write: ObservedWrite) -> Iterator[Term]:
    """Yield checks that some item has a label, as "approved", or the first or last lacks it."""
    table, rows = write.table, write.rows
    for whole in observed_lists(table.own_lists, rows):
        inner, items = table.items(whole), items_in(table, rows, whole)
        for field in (c for c in inner.own if _has_labels(c, [at for at, _ in items])):
            histories: dict[int, list[Value]] = {row: [] for row in rows}
            for at, row in items:
                histories[row].append(field.values[at])
            if field.cost or not all(histories.values()):
                continue
            labels = sorted({label for own in histories.values() for label in own}, key=repr)
            shares = Counter(label for own in histories.values() for label in own)
            for label in labels:
                without = 1 - shares[label] / shares.total()
                by_chance = prod(1 - without ** len(own) for own in histories.values())
                if by_chance < LABEL_ALPHA and all(label in own for own in histories.values()):
                    has_it = expr("equal", field.term, label)
                    yield some_item(whole, inner, has_it)
            for label, end in product(labels, (0, -1)):
                by_chance = prod(1 - own.count(label) / len(own) for own in histories.values())
                is_never_there = all(own[end] != label for own in histories.values())
                if is_never_there and by_chance < ALPHA_AMONG_MANY:
                    item = expr("get", whole.term, end)
                    there = substitute(field.term, expr("item", inner.item), item)
                    yield negation(expr("equal", there, label))


def label_columns(write: ObservedWrite) -> list[Column]:
    """Return the fields and slots that had one of a few labels in every row."""
    return _labelled(observed_fields(write.table, write.rows) + write.table.slots, write.rows)


def _labelled(columns: Sequence[Column], rows: Rows) -> list[Column]:
    return [c for c in columns if not c.cost and _has_labels(c, rows)][:MAX_LABELS_PAIRED]


def _has_labels(column: Column, rows: Rows) -> bool:
    is_complete = column.gaps.isdisjoint(rows) and len({column.meanings[row] for row in rows}) > 1
    return is_complete and column.is_category and not column.is_amount


def _untested_columns(write: ObservedWrite) -> list[Column]:
    """Return the observed columns that the step's guard and arguments do not already test."""
    tested = {part.args[0] for part in write.parts if part.op in ("one_of", "above", "lookup")}
    return [
        column
        for column in (*write.table.columns, *write.table.lists)
        if column.term not in tested
        if column.cost <= costs.SUMMARY and is_observed(column, write.rows)
    ]
