"""Which labels stood where whenever a write was made, if other places or times had others."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, product
from math import comb, prod

from etude.dsl.evaluate import is_present
from etude.dsl.functions import Value
from etude.dsl.terms import Term, expr, is_op, negation, substitute
from etude.synth.costs import MIN_TASKS_SHARING
from etude.synth.preconditions.memberships import items_in
from etude.synth.preconditions.relations import (
    LIMIT_AMONG_MANY_BY_CHANCE,
    MIN_EXPECTED_TOGETHER,
    is_observed,
)
from etude.synth.preconditions.shapes import ENOUGH_TASKS
from etude.synth.predicates import Rows
from etude.synth.values.column import MISSING, Column, is_scalar
from etude.synth.values.table import Table
from etude.text.lexicon import GRAMMAR
from etude.text.tokens import stems

BY_CHANCE = 0.05
MAX_LABELS_PAIRED = 12


def labels_seen(table: Table, column: Column, rows: Rows) -> Iterator[Term]:
    """A label may vary between runs or records, and still have been the same at each write.

    What stayed the same in every result of a tool is among the pipeline's own preconditions.
    """
    own = set(rows)
    values = [column.values[row] for row in rows]
    others = [v for row, v in enumerate(column.values) if row not in own and v is not MISSING]
    if not any(map(is_present, values)):
        share = 1 - sum(map(is_present, others)) / (len(others) + len(values))
        if share ** len(values) < BY_CHANCE:
            yield negation(expr("present", column.term))
    elif column.is_category and all(map(is_scalar, values)) and not column.is_amount:
        seen = {column.meanings[row] for row in rows}
        everywhere = sum((c.distinct for c in _namesakes(table, column)), Counter[Value]())
        share = sum(everywhere[label] for label in seen) / everywhere.total()
        if share ** len(values) < BY_CHANCE:
            yield expr("one_of", column.term, column.members(rows), expr("list"))


def side_of_a_gap(table: Table, column: Column, rows: Rows) -> Iterator[Term]:
    """An amount was always under, or always over, what it was in the runs without this write."""
    own = set(rows)
    here = [number for row in rows if (number := column.numbers[row]) is not None]
    others = [n for row, n in enumerate(column.numbers) if row not in own and n is not None]
    if not column.is_amount or len(here) < len(rows):
        return
    if others and 1 / comb(len(here) + len(others), len(here)) < LIMIT_AMONG_MANY_BY_CHANCE:
        if max(here) < min(others):
            yield expr("less", column.term, min(others))
        elif min(here) > max(others):
            yield expr("less", max(others), column.term)
    everywhere = sum((c.distinct for c in _namesakes(table, column)), Counter[Value]())
    if min(here) > 0 and (1 - everywhere[0] / everywhere.total()) ** len(here) < BY_CHANCE:
        yield expr("less", 0, column.term)


def _namesakes(table: Table, column: Column) -> list[Column]:
    """Return the column, and the same field in other records and in the items of lists."""
    lists = (whole for whole in table.lists if not whole.cost)
    fields = (*table.columns, *(field for whole in lists for field in table.items(whole).own))
    others = (field for field in fields if field is not column and is_op(field.term, "get"))
    return [column, *(field for field in others if field.name == column.name)]


def labels_never_together(table: Table, rows: Rows) -> Iterator[Term]:
    """Two labels were each common and never met, as "large" and "not approved"."""
    if len(rows) < ENOUGH_TASKS:
        return
    fields = [c for c in table.columns if is_op(c.term, "get") and is_observed(c, rows)]
    fields += [column for column in table.columns if is_op(column.term, "slot")]
    yield from map(negation, _unseen_pairs(fields, rows))
    for whole in _lists(table, rows):
        inner, places = table.items(whole), [at for at, _ in items_in(table, rows, whole)]
        for pair in _unseen_pairs(inner.own, places):
            yield negation(expr("present", expr("each", whole.term, inner.item, pair, True)))


def _unseen_pairs(columns: Sequence[Column], rows: Rows) -> Iterator[Term]:
    labelled = [c for c in columns if not c.cost and _has_labels(c, rows)][:MAX_LABELS_PAIRED]
    for first, second in combinations(labelled, 2):
        seen = {(first.values[row], second.values[row]) for row in rows}
        left, right = (Counter(c.values[row] for row in rows) for c in (first, second))
        for a, b in product(left, right):
            if (a, b) not in seen and left[a] * right[b] / len(rows) >= MIN_EXPECTED_TOGETHER:
                yield expr("and", expr("equal", first.term, a), expr("equal", second.term, b))


def amounts_with_labels(table: Table, rows: Rows) -> Iterator[Term]:
    """With one label, an amount was always smaller than with any other: unapproved, or dollars."""
    plain = [column for column in table.columns if not column.cost]
    amounts = [c for c in plain if c.is_amount and all(c.numbers[r] is not None for r in rows)]
    labelled = [column for column in plain if _has_labels(column, rows)][:MAX_LABELS_PAIRED]
    for column, amount in product(labelled, amounts):
        for label in dict.fromkeys(column.values[row] for row in rows):
            here = [amount.numbers[row] or 0 for row in rows if column.values[row] == label]
            others = [amount.numbers[row] or 0 for row in rows if column.values[row] != label]
            is_rule = 1 / comb(len(rows), len(here)) < LIMIT_AMONG_MANY_BY_CHANCE
            if is_rule and max(here) < min(others):
                is_large = negation(expr("less", amount.term, min(others)))
                yield negation(expr("and", expr("equal", column.term, label), is_large))


def words_with_labels(table: Table, rows: Rows) -> Iterator[Term]:
    """A word of the request always went with one label, as "euros" with EUR."""
    fields = [c for c in table.columns if is_op(c.term, "get") and is_observed(c, rows)]
    labelled = [column for column in fields if not column.cost and _has_labels(column, rows)]
    having = defaultdict(list)
    for row in rows if labelled else ():
        for word in set(stems(table.rows[row].known.get(expr("request"), ""))) - GRAMMAR:
            having[word].append(row)
    for column, (word, own) in product(labelled[:MAX_LABELS_PAIRED], sorted(having.items())):
        label = column.values[own[0]]
        share = sum(column.values[row] == label for row in rows) / len(rows)
        is_rule = all(column.values[row] == label for row in own) and len(own) >= MIN_TASKS_SHARING
        if is_rule and share ** (len(own) - 1) < LIMIT_AMONG_MANY_BY_CHANCE:
            is_said = expr(
                "and", expr("present", expr("request")), expr("contains", expr("request"), word)
            )
            yield negation(expr("and", is_said, negation(expr("equal", column.term, label))))


def labels_in_lists(table: Table, rows: Rows) -> Iterator[Term]:
    """Some item always had a label, as a review is "approved"; or the last never had it."""
    for whole in _lists(table, rows) if len(rows) >= ENOUGH_TASKS else ():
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
                if by_chance < BY_CHANCE and all(label in own for own in histories.values()):
                    has_it = expr("equal", field.term, label)
                    yield expr("present", expr("each", whole.term, inner.item, has_it, True))
            for label, end in product(labels, (0, -1)):
                by_chance = prod(1 - own.count(label) / len(own) for own in histories.values())
                is_never_there = all(own[end] != label for own in histories.values())
                if is_never_there and by_chance < LIMIT_AMONG_MANY_BY_CHANCE:
                    item = expr("get", whole.term, end)
                    there = substitute(field.term, expr("item", inner.item), item)
                    yield negation(expr("equal", there, label))


def _lists(table: Table, rows: Rows) -> list[Column]:
    plain = (whole for whole in table.lists if is_op(whole.term, "get", "result"))
    return [whole for whole in plain if not whole.cost and is_observed(whole, rows)]


def _has_labels(column: Column, rows: Rows) -> bool:
    is_complete = column.gaps.isdisjoint(rows) and len({column.meanings[row] for row in rows}) > 1
    return is_complete and column.is_category and not column.is_amount
