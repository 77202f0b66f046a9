"""What held among the items of a list, or between two lists, whenever a write was made."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from etude.dsl.functions import same
from etude.dsl.terms import PICKS, Term, expr, is_op, negation, substitute, walk
from etude.synth.preconditions.observations import (
    FEW_VALUES,
    ObservedWrite,
    items_in,
    observed_lists,
    some_item,
)
from etude.synth.preconditions.significance import MIN_SUPPORT
from etude.synth.values.column import MISSING, Column
from etude.synth.values.table import Rows, Table, value_in


def never_empty(write: ObservedWrite) -> Iterator[Term]:
    """Yield checks that a list to act on is not empty. To many tools, an empty one means "all"."""
    table, rows, arguments = write.table, write.rows, write.arguments
    for term in (term for term in arguments if is_op(term, "each")):
        if all(value_in(term, table.rows[row]) for row in rows):
            yield expr("present", term)


def within_lists(write: ObservedWrite) -> Iterator[Term]:
    """Yield checks such as "all have one currency" and "each is paid in full"."""
    table, rows = write.table, write.rows
    for whole in observed_lists(table.own_lists, rows):
        yield from _alike(table, rows, whole, True)
        inner, places = table.items(whole), [at for at, _ in items_in(table, rows, whole)]
        if not places:
            continue
        fields = [
            field
            for field in inner.own
            if not field.cost and len(field.distinct) > FEW_VALUES and field.gaps.isdisjoint(places)
        ]
        for first, second in combinations(fields, 2):
            if all(first.meanings[at] == second.meanings[at] for at in places):
                yield negation(
                    some_item(whole, inner, negation(expr("equal", first.term, second.term)))
                )


def among_the_chosen(write: ObservedWrite) -> Iterator[Term]:
    """Yield checks that an item is chosen from two or more alike, as a double charge is."""
    table, rows, arguments = write.table, write.rows, write.arguments
    picks = {part for term in arguments for part in walk(term) if part.op in PICKS}
    for whole in observed_lists(table.own_lists, rows):
        tests = {
            pick.args[2] for pick in picks if pick.args[:2] == (whole.term, table.items(whole).item)
        }
        for test in sorted(tests - {True}, key=repr):
            count = expr("count", expr("each", whole.term, table.items(whole).item, test, True))
            if {value_in(count, table.rows[row]) for row in rows} == {2}:
                yield expr("equal", count, 2)
            yield from _alike(table, rows, whole, test)


def equal_lists(write: ObservedWrite) -> Iterator[Term]:
    """Yield checks that two lists are the same, as an invoice's lines and its order's are."""
    table, rows = write.table, write.rows
    for first, second in combinations(observed_lists(table.lists, rows), 2):
        has_varied = len({repr(first.values[row]) for row in rows}) > FEW_VALUES
        if has_varied and all(same(first.values[row], second.values[row]) for row in rows):
            yield expr("identical", first.term, second.term)


def _alike(table: Table, rows: Rows, whole: Column, test: Term) -> Iterator[Term]:
    """Yield a check for each field that varied between lists, and never among the items of one."""
    inner, places = table.items(whole), defaultdict(list)
    for at, row in items_in(table, rows, whole):
        if value_in(test, inner.rows[at]) is True:
            places[row].append(at)
    several = [items for items in places.values() if len(items) > 1]
    if len(several) < MIN_SUPPORT:
        return
    for field in inner.own:
        seen = [{field.meanings[at] for at in items} for items in several]
        is_constant = all(len(values) == 1 and MISSING not in values for values in seen)
        if not field.cost and is_constant and len(set.union(*seen)) > 1:
            item = expr("first", whole.term, inner.item, test)
            first = substitute(field.term, expr("item", inner.item), item)
            differs = negation(expr("equal", field.term, first))
            if test is not True:
                differs = expr("and", test, differs)
            yield negation(some_item(whole, inner, differs))
