"""Values in two places that were always alike, or never alike, whenever a write was made."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from etude.dsl.functions import Value, contains, mentioned, occurs
from etude.dsl.predicates import ends_with, masks
from etude.dsl.terms import Term, expr, is_op, negation, walk
from etude.synth import costs
from etude.synth.arguments.targets import conversion, conversions
from etude.synth.preconditions.observations import (
    FEW_VALUES,
    ObservedWrite,
    amounts_in,
    at_most,
    is_observed,
    where_present,
)
from etude.synth.preconditions.significance import (
    ALPHA_AMONG_MANY,
    LIMIT_ALPHA,
    MIN_EXPECTED_TOGETHER,
    MIN_SUPPORT,
    is_a_limit,
    is_unlikely_streak,
)
from etude.synth.values.column import MISSING, Column
from etude.synth.values.table import Rows, Table, value_in
from etude.text.stemming import stems
from etude.text.tokens import has_han

MAX_LEADING_WORDS = 2


def equalities(write: ObservedWrite) -> Iterator[Term]:
    """Yield checks that two results agree, or that the instructions name a value.

    For instance, an order's owner is the one signed in.
    """
    table, rows = write.table, write.rows
    ids = [
        column
        for column in table.columns
        if column.cost <= costs.MATCHED_ITEM and is_op(column.term, "get", "result", "only")
        if is_observed(column, rows) and _could_not_agree_by_chance(column, rows)
    ]
    ids += [c for c in table.columns if is_op(c.term, "sum", "count") and c.gaps.isdisjoint(rows)]
    # One that repeats the request is held to the request.
    slots = {tuple(c.meanings[row] for row in rows) for c in table.slots}
    alike = defaultdict(list)
    for column in ids:
        alike[tuple(column.meanings[row] for row in rows)].append(column)
    prompts = [value_in(expr("instructions"), table.rows[row]) for row in rows[:MIN_SUPPORT]]
    for slot in table.slots:
        given = [slot.values[row] for row in rows[:MIN_SUPPORT]]
        if len(slot.distinct) > FEW_VALUES:
            yield from _told(slot, prompts, given)
    for values, (first, *others) in alike.items():
        if is_op(first.term, "sum", "count"):
            continue
        if values not in slots:
            yield from (expr("equal", other.term, first.term) for other in others[:FEW_VALUES])
        for named in (first, *_without_its_prefix(first, table)):
            yield from _told(named, prompts, [named.values[row] for row in rows[:MIN_SUPPORT]])


def _without_its_prefix(column: Column, table: Table) -> Iterator[Column]:
    """Yield the id at the end of values that all open alike, as `/customers/42` does."""
    if expr("instructions") not in table.rows[0].known:
        return
    prefix, *others = {re.sub(r"[^\W_]+$", "", str(value)) for value in column.values}
    if prefix and not others:
        ids = expr("find", column.term, "word", prefix, "", "", 0)
        yield table.column_for(expr("only", ids, "value", True))


def _told(column: Column, prompts: Sequence[Value], given: Sequence[Value]) -> Iterator[Term]:
    """Yield a check that the instructions name this value where they always did."""
    if _each_holds_its_own(prompts, given):
        lead = _words_before(prompts, given)
        told = expr("text", lead, column.term) if lead else column.term
        yield where_present([expr("instructions")], expr("contains", expr("instructions"), told))


def _could_not_agree_by_chance(column: Column, rows: Rows) -> bool:
    counts = Counter(column.meanings[row] for row in rows)
    agreeing = sum((count / len(rows)) ** 2 for count in counts.values())
    return len(counts) > FEW_VALUES or is_unlikely_streak(agreeing, len(rows), ALPHA_AMONG_MANY)


def _each_holds_its_own(prompts: Sequence[Value], values: Sequence[Value]) -> bool:
    """Return whether each prompt holds its own run's value, and few of the others.

    A numbered list holds every small number, and so says nothing of any.
    """
    pairs = list(zip(prompts, values, strict=True))
    if not all(isinstance(p, str) and type(v) in (str, int) and contains(p, v) for p, v in pairs):
        return False
    return 2 * sum(contains(prompts[0], value) for value in set(values)) <= len(set(values))


def _words_before(prompts: Sequence[str], values: Sequence[Value]) -> str:
    """Return the words that came just before the value in every prompt, and so say whose it is."""
    for count in range(MAX_LEADING_WORDS, 0, -1):
        said, value = stems(prompts[0]), stems(str(values[0]))
        places = (at for at in range(count, len(said)) if said[at : at + len(value)] == value)
        for lead in (" ".join(said[at - count : at]) + " " for at in places):
            if all(contains(p, f"{lead}{v}") for p, v in zip(prompts, values, strict=True)):
                return lead
    return ""


def are_of_a_kind(first: Column, second: Column) -> bool:
    """Return whether they could have been equal: both are written as `ORD-#`, `#:#` or the like."""
    forms = [{re.sub(r"\d", "#", str(value)) for value in c.distinct} for c in (first, second)]
    are_amounts = first.is_amount and second.is_amount
    shared = sum(first.distinct[value] > 0 for value in second.distinct)
    return not are_amounts and (forms[1] <= forms[0] or 2 * shared > len(second.distinct))


def request_and_results(write: ObservedWrite) -> Iterator[Term]:
    """Yield how a slot and a result were always related, unless the step already compares them."""
    table, rows = write.table, write.rows
    compared = {frozenset(part.args) for part in write.parts if len(part.args) == 2}
    usable = [c for c in table.columns if all(c.meanings[row] is not MISSING for row in rows)]
    results = [c for c in usable if c.cost < costs.SUMMARY and not is_op(c.term, "slot", "error")]
    for slot in (column for column in usable if is_op(column.term, "slot")):
        for column in results:
            if frozenset([slot.term, column.term]) not in compared:
                yield from _closest_relation(slot, column, rows)


def _closest_relation(slot: Column, column: Column, rows: Rows) -> Iterator[Term]:
    """Yield the tests for the first that always held: equal, rewritten, included, or a limit."""
    if all(slot.meanings[row] == column.meanings[row] for row in rows):
        chosen_by_it = slot.term in walk(column.term)
        if not chosen_by_it and (len(slot.distinct) > 1 or not slot.is_amount):
            yield expr("equal", column.term, slot.term)
    elif rewritten := next(_rewritten(slot, column, rows), None):
        yield rewritten
    elif _always_includes(column, slot, rows):
        yield expr("contains", column.term, slot.term)
        pairs = [(slot.values[row], column.values[row]) for row in rows]
        if all("@" in str(address) and occurs(address, text) for address, text in pairs):
            yield expr("occurs", slot.term, column.term)
        elif _always_ends_in(column, slot, rows):  # a "phone case" is no "phone"
            yield expr("ends_with", column.term, slot.term)
    elif _always_masks(column, slot, rows):
        yield expr("masks", column.term, slot.term)
    elif _always_ends_in(column, slot, rows):
        yield expr("ends_with", column.term, slot.term)
    elif _always_has_the_words(column, slot, rows):
        yield expr("mentioned", slot.term, column.term, 1)
    elif slot.is_amount and column.is_amount and len(rows) >= MIN_SUPPORT:
        for small, large in ((slot, column), (column, slot)):
            if is_a_limit(amounts_in(small, rows), amounts_in(large, rows), LIMIT_ALPHA):
                yield at_most(small.term, large.term)


def _rewritten(slot: Column, column: Column, rows: Rows) -> Iterator[Term]:
    """Yield checks that two values are one, written two ways: as a date in words, or in cents."""
    if len(slot.distinct) <= FEW_VALUES or not is_observed(column, rows):
        return
    for source, target in ((slot, column), (column, slot)):
        for to in conversions(source, {row: target.values[row] for row in rows}):
            yield expr("equal", target.term, conversion(source.term, to))
        pairs = [(source.numbers[row], target.numbers[row]) for row in rows[:MIN_SUPPORT]]
        if all(whole and round(100 * whole) == cents for whole, cents in pairs):
            yield expr("equal", target.term, expr("round", expr("multiply", source.term, 100), 0))


def _always_includes(column: Column, slot: Column, rows: Rows) -> bool:
    """Return whether a result always held the slot, as a sender's address holds their name."""
    is_read = is_op(column.term, "get", "result")
    if slot.is_amount or not is_read or len({slot.parts[row] for row in rows}) < 2:
        return False
    is_whole_request = expr("said") in column.term.args
    return not is_whole_request and all(slot.parts[row] in column.wholes[row] for row in rows)


def _always_ends_in(column: Column, slot: Column, rows: Rows) -> bool:
    """Return whether a result always ended in the slot, as a card's number in the digits given."""
    if len(slot.distinct) <= FEW_VALUES or not is_observed(column, rows):
        return False
    pairs = ((str(column.values[row]), str(slot.values[row])) for row in rows)
    return all((len(end) > 2 or has_han(end)) and ends_with(whole, end) for whole, end in pairs)


def _always_masks(column: Column, slot: Column, rows: Rows) -> bool:
    """Return whether a result always was the slot, with other punctuation or with a part hidden."""
    if len(slot.distinct) <= FEW_VALUES or not is_observed(column, rows):
        return False
    return all(masks(str(column.values[row]), str(slot.values[row])) for row in rows)


def _always_has_the_words(column: Column, slot: Column, rows: Rows) -> bool:
    """Return whether a result always had the slot's words, as "Berg, Olga" has "Olga Berg"."""
    if slot.is_amount or len(slot.distinct) <= FEW_VALUES or not is_observed(column, rows):
        return False
    pairs = ((slot.values[row], column.values[row]) for row in rows)
    return all(type(name) is type(text) is str and mentioned(name, text, 1) for name, text in pairs)


def never_equal(write: ObservedWrite) -> Iterator[Term]:
    """Yield checks that two values of one kind differ, as a submitter and an approver do."""
    table, rows = write.table, write.rows
    if len(rows) < MIN_SUPPORT:
        return
    varied = [
        column
        for column in table.columns
        if not column.cost and len(column.distinct) > 1
        if is_op(column.term, "slot", "get") and column.gaps.isdisjoint(rows)
    ]
    for first, second in combinations(varied, 2):
        are_amounts = first.is_amount and second.is_amount
        if are_amounts or any(first.meanings[row] == second.meanings[row] for row in rows):
            continue
        by_chance = sum(first.distinct[v] * second.distinct[v] for v in first.distinct)
        would_have_met = by_chance / len(table.rows) >= MIN_EXPECTED_TOGETHER
        is_asked = is_op(first.term, "slot") and are_of_a_kind(first, second)
        if would_have_met or is_asked or _are_addresses(first, second):
            yield negation(expr("equal", first.term, second.term))


def _are_addresses(*columns: Column) -> bool:
    return all("@" in str(value) for column in columns for value in column.distinct)
