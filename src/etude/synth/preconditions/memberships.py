"""Values that were always, or never, in a list whenever a write was made."""

import re
from collections.abc import Iterator, Sequence
from itertools import permutations, product

from etude.dsl.functions import occurs
from etude.dsl.terms import Expr, Term, expr, is_op, negation, walk
from etude.synth.preconditions.observations import (
    FEW_VALUES,
    ObservedWrite,
    is_observed,
    items_in,
    some_item,
    where_present,
)
from etude.synth.preconditions.relations import are_of_a_kind
from etude.synth.preconditions.significance import MIN_SUPPORT
from etude.synth.values.column import MISSING, Column
from etude.synth.values.table import Rows, Table
from etude.text.values import is_distinctive

MAX_KEYS = 20


def memberships(write: ObservedWrite) -> Iterator[Term]:
    """Yield checks such as "the user is among the admins" and "it is not among those refunded".

    A list that only some runs read is checked whenever it was read.
    """
    table = write.table
    subjects, fields = _keys(table, write.rows, write.arguments)
    for whole in _collections(table):
        rows = [row for row in write.rows if whole.values[row] is not MISSING]
        for test in _tests_against(whole, table, rows, subjects, fields):
            is_always_known = len(rows) == len(write.rows) and not is_op(whole.term, "instructions")
            yield test if is_always_known else where_present([whole.term], test)


def _collections(table: Table) -> list[Column]:
    """Return the lists and texts that were read, and the system prompt if each run had its own."""
    found = [
        column
        for column in (*table.lists, *filter(_is_a_text_result, table.columns))
        if not column.cost and is_op(column.term, "get", "result", "entries", "pages", "rounds")
    ]
    prompts = table.column_for(expr("instructions"))
    return [*found, prompts] if len(set(prompts.values)) > FEW_VALUES else found


def _tests_against(
    whole: Column, table: Table, rows: Rows, subjects: list[Column], fields: list[Column]
) -> Iterator[Term]:
    """Yield the conditions on one collection.

    That an id is absent needs little support, since it is hardly ever there by chance.
    """
    absent = [
        key
        for key in subjects
        if _names_something(key, rows) and (len(rows) >= MIN_SUPPORT or not key.is_dated)
        if not any(occurs(key.values[row], whole.values[row]) for row in rows)
    ]
    yield from (negation(expr("occurs", key.term, whole.term)) for key in absent)
    if len(rows) >= MIN_SUPPORT and whole in table.lists:
        # A value that is taken from a list is in it by construction.
        outside = [key for key in (*subjects, *fields) if whole.term not in walk(key.term)]
        yield from _among_items(table, rows, whole, [key for key in outside if key not in absent])
        yield from _outside_intervals(table, rows, whole, subjects)


def rows_named(table: Table, rows: Rows, arguments: Sequence[Term]) -> Iterator[Column]:
    """Yield the one record, among others, that a value of the request or the write always named.

    It is found by a field that equals the value or, failing that, wherever the value stands.
    """
    subjects, _ = _keys(table, rows, arguments)
    found: list[Column] = []
    for whole in table.lists:
        if whole.cost or not is_observed(whole, rows):
            continue
        inner, items = table.items(whole), items_in(table, rows, whole)
        keys = (key for key in subjects if whole.term not in walk(key.term))
        for field, key in product((field for field in inner.own if not field.cost), keys):
            holding = [row for at, row in items if field.meanings[at] == key.meanings[row]]
            if sorted(holding) == sorted(rows) and len(items) > len(rows):
                term = expr("only", whole.term, inner.item, expr("equal", field.term, key.term))
                found.append(table.column_for(term))
    yield from found
    covered = {part for column in found for part in walk(column.term)}
    results = (*table.objects, *table.lists, *table.columns)
    for result in (c for c in results if is_op(c.term, "result") and c.term not in covered):
        for key in subjects:
            if _names_something(key, rows) and _stands_among_others(key, result, rows):
                yield table.column_for(expr("record_in", result.term, key.term))


def _stands_among_others(key: Column, result: Column, rows: Rows) -> bool:
    """Return whether a result always named a key, and at times another value of the same form."""
    pairs = [(str(key.values[row]), result.values[row]) for row in rows]
    if any(data is MISSING or not occurs(value, data) for value, data in pairs):
        return False
    forms = ((re.sub(r"\d", r"\\d", re.escape(value)), str(data)) for value, data in pairs)
    return any(len(set(re.findall(form, text))) > 1 for form, text in forms)


def _keys(table: Table, rows: Rows, arguments: Sequence[Term]) -> tuple[list[Column], list[Column]]:
    """Return what the write is about, and the other fields that were read, each value once."""
    slots = table.slots
    terms = (term for term in arguments if isinstance(term, Expr))
    written = [table.column_for(term) for term in terms]
    read = [column for column in table.columns if not column.cost and is_observed(column, rows)]
    distinct: dict[tuple[object, ...], Column] = {}
    for column in (*slots, *written, *read):
        meanings = tuple(column.meanings[row] for row in rows)
        if column.gaps.isdisjoint(rows) and len(set(meanings)) > 1:
            distinct.setdefault(meanings, column)
    keys = list(distinct.values())[:MAX_KEYS]
    return [key for key in keys if key not in read], [key for key in keys if key in read]


def _names_something(key: Column, rows: Rows) -> bool:
    """Return whether it would not turn up in a result by chance, as an amount or a word might."""
    values = [key.values[row] for row in rows]
    are_names = all(is_distinctive(value) or " " in str(value) for value in values)
    return are_names and not key.is_amount and len(set(values)) > FEW_VALUES


def _is_a_text_result(column: Column) -> bool:
    return is_op(column.term, "result") and any(isinstance(value, str) for value in column.values)


def _among_items(table: Table, rows: Rows, whole: Column, keys: list[Column]) -> Iterator[Term]:
    """Yield checks that some item has a key's value if one always did, or none if none ever did."""
    inner, items = table.items(whole), items_in(table, rows, whole)
    places = [at for at, _ in items]
    if not items:
        return
    fields = [field for field in inner.own if not field.cost and field.gaps.isdisjoint(places)]
    for field, key in product(fields, keys):
        holding = {row for at, row in items if field.meanings[at] == key.meanings[row]}
        is_listed = some_item(whole, inner, expr("equal", field.term, key.term))
        if holding == set(rows):
            yield is_listed
        elif not holding and len(key.distinct) > FEW_VALUES and are_of_a_kind(field, key):
            yield negation(is_listed)


def _outside_intervals(
    table: Table, rows: Rows, whole: Column, keys: list[Column]
) -> Iterator[Term]:
    """Yield checks that a moment is inside no item's interval, as a booking is in no other."""
    inner, items = table.items(whole), items_in(table, rows, whole)
    if not items:
        return
    dated = [field for field in inner.own if not field.cost and field.is_dated]
    dated = [field for field in dated if all(field.ranks[at] for at, _ in items)]
    moments = [key for key in keys if key.is_dated and all(key.ranks[row] for row in rows)]
    for (start, end), key in product(permutations(dated, 2), moments):
        are_intervals = all(start.ranks[at] < end.ranks[at] for at, _ in items)
        inside = (start.ranks[at] <= key.ranks[row] < end.ranks[at] for at, row in items)
        if are_intervals and not any(inside):
            has_begun = negation(expr("less", key.term, start.term))
            covers = expr("and", has_begun, expr("less", key.term, end.term))
            yield negation(some_item(whole, inner, covers))
