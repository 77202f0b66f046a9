"""Relations between two places that held whenever a write was made."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, permutations
from math import comb

from etude.dsl.functions import Value, contains, days_between, ends_with, mentioned, occurs
from etude.dsl.terms import Term, expr, is_op, negation, walk
from etude.match.instructions import sentences_of
from etude.runtime.checks import HEADROOM
from etude.runtime.preconditions import quantity_in
from etude.synth import costs
from etude.synth.arguments.targets import conversion, conversions
from etude.synth.preconditions.shapes import ENOUGH_TASKS, is_counter
from etude.synth.predicates import Rows
from etude.synth.values.column import MISSING, Column
from etude.synth.values.table import Table, value_in
from etude.text.tokens import has_han, stems

FEW_VALUES = 3
MAX_LEADING_WORDS = 2
MIN_EXPECTED_TOGETHER = 4
"""Two values never met by rule, if by chance they would have met this often."""
MAX_ROWS_COMPARED = 60
MAX_AMOUNTS_COMPARED = 16
LIMIT_BY_CHANCE = 0.02
"""How unlikely it must be that one amount stayed under another by luck."""
LIMIT_AMONG_MANY_BY_CHANCE = 0.001
"""The same where many rules are tried at once."""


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
        if is_observed(column, rows) and _could_not_agree_by_chance(column, rows)
    ]
    ids += [c for c in table.columns if is_op(c.term, "sum", "count") and c.gaps.isdisjoint(rows)]
    # One that repeats the request is held to the request.
    slots = {tuple(c.meanings[row] for row in rows) for c in table.columns if is_op(c.term, "slot")}
    alike = defaultdict(list)
    for column in ids:
        alike[tuple(column.meanings[row] for row in rows)].append(column)
    prompts = [value_in(expr("instructions"), table.rows[row]) for row in rows[:ENOUGH_TASKS]]
    for slot in (column for column in table.columns if is_op(column.term, "slot")):
        given = [slot.values[row] for row in rows[:ENOUGH_TASKS]]
        yield from _told(slot, prompts, given) if len(slot.distinct) > FEW_VALUES else ()
    for values, (first, *others) in alike.items():
        if is_op(first.term, "sum", "count"):
            continue
        if values not in slots:
            yield from (expr("equal", one.term, first.term) for one in others[:FEW_VALUES])
        yield from _told(first, prompts, [first.values[row] for row in rows[:ENOUGH_TASKS]])


def _told(column: Column, prompts: Sequence[Value], given: Sequence[Value]) -> Iterator[Term]:
    """Yield a check that the instructions name this value where they always did."""
    if _each_holds_its_own(prompts, given):
        lead = _words_before(prompts, given)
        told = expr("text", lead, column.term) if lead else column.term
        is_told = expr("contains", expr("instructions"), told)
        yield expr("or", negation(expr("present", expr("instructions"))), is_told)


def _could_not_agree_by_chance(column: Column, rows: Rows) -> bool:
    counts = Counter(column.meanings[row] for row in rows)
    by_chance = sum((count / len(rows)) ** 2 for count in counts.values()) ** len(rows)
    return len(counts) > FEW_VALUES or by_chance < LIMIT_AMONG_MANY_BY_CHANCE


def _each_holds_its_own(prompts: Sequence[Value], values: Sequence[Value]) -> bool:
    """A numbered list holds every small number, and so says nothing of any."""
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
    """Whether they could have been equal: both are written as `ORD-#`, `#:#` or the like."""
    forms = [{re.sub(r"\d", "#", str(value)) for value in c.distinct} for c in (first, second)]
    are_amounts = first.is_amount and second.is_amount
    shared = sum(first.distinct[value] > 0 for value in second.distinct)
    return not are_amounts and (forms[1] <= forms[0] or 2 * shared > len(second.distinct))


def stated_limits(table: Table, rows: Rows) -> Iterator[Term]:
    """A number in the instructions that an amount or an age came near, and never passed."""
    prompts = {value_in(expr("instructions"), table.rows[row]) for row in rows}
    if len(rows) < ENOUGH_TASKS or MISSING in prompts:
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
                pairs = [(slot.values[row], column.values[row]) for row in rows]
                if all("@" in str(address) and occurs(address, text) for address, text in pairs):
                    yield expr("occurs", slot.term, column.term), pair
                elif _always_ends_in(column, slot, rows):  # a "phone case" is no "phone"
                    yield expr("ends_with", column.term, slot.term), pair
            elif _always_ends_in(column, slot, rows):
                yield expr("ends_with", column.term, slot.term), pair
            elif _always_has_the_words(column, slot, rows):
                yield expr("mentioned", slot.term, column.term, 1), pair
            elif slot.is_amount and column.is_amount and len(rows) >= ENOUGH_TASKS:
                for small, large in ((slot, column), (column, slot)):
                    if _is_a_limit(_amounts(small, rows), _amounts(large, rows), LIMIT_BY_CHANCE):
                        yield _at_most(small.term, large.term), pair


def _rewritten(slot: Column, column: Column, rows: Rows) -> Iterator[Term]:
    """The same value, written another way: a date in words, or an amount in cents."""
    if len(slot.distinct) <= FEW_VALUES or not is_observed(column, rows):
        return
    for source, target in ((slot, column), (column, slot)):
        for to in conversions(source, {row: target.values[row] for row in rows}):
            yield expr("equal", target.term, conversion(source.term, to))
        pairs = [(source.numbers[row], target.numbers[row]) for row in rows[:ENOUGH_TASKS]]
        if all(whole and round(100 * whole) == cents for whole, cents in pairs):
            yield expr("equal", target.term, expr("round", expr("multiply", source.term, 100), 0))


def _always_includes(column: Column, slot: Column, rows: Rows) -> bool:
    """As a sender's address holds the name in the request."""
    is_read = is_op(column.term, "get", "result")
    if slot.is_amount or not is_read or len({slot.parts[row] for row in rows}) < 2:
        return False
    is_whole_request = expr("said") in column.term.args
    return not is_whole_request and all(slot.parts[row] in column.wholes[row] for row in rows)


def _always_ends_in(column: Column, slot: Column, rows: Rows) -> bool:
    """As a card's number ends in the digits that the request gives."""
    if len(slot.distinct) <= FEW_VALUES or not is_observed(column, rows):
        return False
    pairs = ((str(column.values[row]), str(slot.values[row])) for row in rows)
    return all((len(end) > 2 or has_han(end)) and ends_with(whole, end) for whole, end in pairs)


def _always_has_the_words(column: Column, slot: Column, rows: Rows) -> bool:
    """As "Berg, Olga" and "Olga J. Berg" have those of the name that was searched for."""
    if slot.is_amount or len(slot.distinct) <= FEW_VALUES or not is_observed(column, rows):
        return False
    pairs = ((slot.values[row], column.values[row]) for row in rows)
    return all(type(name) is type(text) is str and mentioned(name, text, 1) for name, text in pairs)


def limits_within_results(table: Table, rows: Rows) -> Iterator[Term]:
    """What is used stayed within the quota, and what is asked for within the rest of it."""
    if len(rows) < ENOUGH_TASKS:
        return
    amounts = {
        column: _amounts(column, rows)
        for column in table.columns
        if column.is_amount and len(column.distinct) > FEW_VALUES
        if not column.cost or _is_a_total(column)
        if all(column.numbers[row] is not None for row in rows)
    }
    asked = [column for column in amounts if is_op(column.term, "slot")]
    read = [column for column in amounts if column not in asked][:MAX_AMOUNTS_COMPARED]
    by_chance = LIMIT_BY_CHANCE / max(comb(len(read), 2), 1)
    for used, quota in permutations(read, 2):
        left = [whole - part for part, whole in zip(amounts[used], amounts[quota], strict=True)]
        is_a_quota = any(left) and _is_a_limit(amounts[used], amounts[quota], by_chance)
        if is_a_quota:
            yield (
                expr("less", used.term, quota.term)
                if all(left)
                else _at_most(used.term, quota.term)
            )
        for slot in asked:
            fits = all(amount <= rest for amount, rest in zip(amounts[slot], left, strict=True))
            if fits and (is_a_quota or _is_a_limit(amounts[slot], left, LIMIT_BY_CHANCE)):
                yield _at_most(slot.term, expr("subtract", quota.term, used.term))


def _is_a_total(column: Column) -> bool:
    is_a_length = is_op(column.term, "count") and is_op(column.term.args[0], "get")
    return is_a_length or is_op(column.term, "sum")


def spans_of_dates(table: Table, rows: Rows) -> Iterator[Term]:
    """One date of a request always came a little before another."""
    dates = dates_asked_for(table, rows) if len(rows) >= ENOUGH_TASKS else []
    for start, end in permutations(dates, 2):
        spans = [days_between(start.values[row], end.values[row]) for row in rows]
        if min(spans) >= 0 and max(spans) > 0:
            span = expr("days_between", start.term, end.term)
            yield _at_most(min(*spans, 1), span)
            yield _at_most(span, round(HEADROOM * max(spans)))
            for left in (c for c in table.columns if c.is_amount and is_observed(c, rows)):
                if not left.cost and _is_a_limit(spans, _amounts(left, rows), LIMIT_BY_CHANCE):
                    is_strict = _is_a_limit([days + 1 for days in spans], _amounts(left, rows), 1)
                    yield expr("less", span, left.term) if is_strict else _at_most(span, left.term)


def never_equal(table: Table, rows: Rows) -> Iterator[Term]:
    """Two values of one kind always differed, as a submitter and an approver, or old and new."""
    if len(rows) < ENOUGH_TASKS:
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


def order_of_dates(table: Table, rows: Rows) -> Iterator[Term]:
    """One date never came after another, as a change never came after its approval."""
    if len(rows) < ENOUGH_TASKS:
        return
    read = [c for c in table.columns if not c.cost and c.is_dated and is_observed(c, rows)]
    dates = [c for c in (*dates_asked_for(table, rows), *read) if all(c.ranks[r] for r in rows)]
    for early, late in permutations(dates[:MAX_AMOUNTS_COMPARED], 2):
        days = [[column.ranks[row] for row in rows] for column in (early, late)]
        is_read = early in read or late in read
        if is_read and days[0] != days[1] and _is_a_limit(days[0], days[1], LIMIT_BY_CHANCE):
            have_met = any(first == second for first, second in zip(*days, strict=True))
            yield (
                _at_most(early.term, late.term) if have_met else expr("less", early.term, late.term)
            )


def dates_asked_for(table: Table, rows: Rows) -> list[Column]:
    """Return the slots that always held a date, each as `YYYY-MM-DD`."""
    found = []
    for slot in (column for column in table.columns if is_op(column.term, "slot")):
        for reading in ("date", "date, day first"):
            term = expr("convert", slot.term, reading)
            if all(value_in(term, table.rows[row]) is not MISSING for row in rows):
                found.append(Column(term, [value_in(term, row) for row in table.rows]))
                break
    return found


def _amounts(column: Column, rows: Rows) -> list[float]:
    return [column.numbers[row] or 0 for row in rows]


def _is_a_limit(small: Sequence[Value], large: Sequence[Value], by_chance: float) -> bool:
    """Return whether one never passed the other, though it would have with the rows shuffled."""
    if any(a > b for a, b in zip(small, large, strict=True)):
        return False
    small, large = small[:MAX_ROWS_COMPARED], large[:MAX_ROWS_COMPARED]
    crossed = sum(a > b for a in small for b in large) / len(small) ** 2
    return (1 - crossed) ** len(small) < by_chance


def _at_most(small: Term, large: Term) -> Term:
    return negation(expr("less", large, small))
