"""What held among the items of a list, or between two lists, whenever a write was made."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from etude.dsl.functions import same
from etude.dsl.terms import PICKS, Term, expr, is_op, negation, substitute, walk
from etude.synth.preconditions.memberships import items_in
from etude.synth.preconditions.relations import FEW_VALUES, is_observed
from etude.synth.preconditions.shapes import ENOUGH_TASKS
from etude.synth.predicates import Rows
from etude.synth.values.column import MISSING, Column
from etude.synth.values.table import Table, value_in


def within_lists(table: Table, rows: Rows) -> Iterator[Term]:
    """Yield checks such as "all have one currency" and "each is paid in full"."""
    for whole in _read(table.own_lists, rows):
        yield from _alike(table, rows, whole, True)
        inner, places = table.items(whole), [at for at, _ in items_in(table, rows, whole)]
        fields = [
            field
            for field in inner.own
            if not field.cost and len(field.distinct) > FEW_VALUES and field.gaps.isdisjoint(places)
        ]
        for first, second in combinations(fields if places else (), 2):
            if all(first.meanings[at] == second.meanings[at] for at in places):
                yield _none(whole, inner, negation(expr("equal", first.term, second.term)))


def among_the_chosen(table: Table, rows: Rows, arguments: Sequence[Term]) -> Iterator[Term]:
    """An item was always chosen from two or more alike, as a double charge is."""
    picks = {part for term in arguments for part in walk(term) if part.op in PICKS}
    for whole in _read(table.own_lists, rows):
        tests = {
            pick.args[2] for pick in picks if pick.args[:2] == (whole.term, table.items(whole).item)
        }
        for test in sorted(tests - {True}, key=repr):
            count = expr("count", expr("each", whole.term, table.items(whole).item, test, True))
            if {value_in(count, table.rows[row]) for row in rows} == {2}:
                yield expr("equal", count, 2)
            yield from _alike(table, rows, whole, test)


def equal_lists(table: Table, rows: Rows) -> Iterator[Term]:
    """Two lists were always the same, as an invoice's lines and its order's are."""
    for first, second in combinations(_read(table.lists, rows), 2):
        has_varied = len({repr(first.values[row]) for row in rows}) > FEW_VALUES
        if has_varied and all(same(first.values[row], second.values[row]) for row in rows):
            yield expr("identical", first.term, second.term)


def _read(lists: Sequence[Column], rows: Rows) -> list[Column]:
    plain = (whole for whole in lists if not whole.cost and is_op(whole.term, "get", "result"))
    return [whole for whole in plain if len(rows) >= ENOUGH_TASKS and is_observed(whole, rows)]


def _alike(table: Table, rows: Rows, whole: Column, test: Term) -> Iterator[Term]:
    """Yield a check for each field that varied between lists, and never among the items of one."""
    inner, places = table.items(whole), defaultdict(list)
    for at, row in items_in(table, rows, whole):
        if value_in(test, inner.rows[at]) is True:
            places[row].append(at)
    several = [items for items in places.values() if len(items) > 1]
    for field in inner.own if len(several) >= ENOUGH_TASKS else ():
        seen = [{field.meanings[at] for at in items} for items in several]
        is_constant = all(len(values) == 1 and MISSING not in values for values in seen)
        if not field.cost and is_constant and len(set.union(*seen)) > 1:
            item = expr("first", whole.term, inner.item, test)
            first = substitute(field.term, expr("item", inner.item), item)
            differs = negation(expr("equal", field.term, first))
            yield _none(whole, inner, differs if test is True else expr("and", test, differs))


def _none(whole: Column, inner: Table, test: Term) -> Term:
    return negation(expr("present", expr("each", whole.term, inner.item, test, True)))
