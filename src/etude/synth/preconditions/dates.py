"""How dates stood to today, and to each other, whenever a write was made."""

import re
from collections.abc import Iterator
from itertools import permutations
from math import comb

from etude.dsl.arithmetic import weekday
from etude.dsl.functions import days_between
from etude.dsl.terms import Expr, Term, expr, is_op
from etude.runtime.checks import HEADROOM
from etude.synth import costs
from etude.synth.preconditions.observations import (
    MAX_COLUMNS_COMPARED,
    ObservedWrite,
    amounts_in,
    at_most,
    is_observed,
)
from etude.synth.preconditions.significance import (
    LIMIT_ALPHA,
    MIN_SUPPORT,
    is_a_limit,
    is_unlikely_streak,
)
from etude.synth.values.column import MISSING, Column
from etude.synth.values.table import Rows, Table, value_in
from etude.text.values import DATE, day_in, to_date

DAYS_A_WEEK = 7
HOURS_A_DAY = 24
SPARE_HOURS = 3


def sides_of_today(write: ObservedWrite) -> Iterator[Term]:
    """Yield checks that a date is not past if it never was, nor written much further off."""
    table, rows, arguments = write.table, write.rows, write.arguments
    todays = [value_in(expr("today"), table.rows[row]) for row in rows]
    if MISSING in todays:
        return
    read = [
        column
        for column in table.columns
        if column.cost <= costs.SUMMARY and is_op(column.term, "get")
    ]
    terms = (term for term in arguments if isinstance(term, Expr) and not is_op(term, "get"))
    written = [table.column_for(term) for term in terms]
    for column in (*read, *written):
        days = [column.ranks[row] for row in rows]
        if not all(isinstance(day, str) and to_date(day[:10]) for day in days):
            continue
        ahead = [days_between(today, day) for today, day in zip(todays, days, strict=True)]
        if min(ahead) >= 0:
            yield at_most(expr("today"), column.term)
        if min(ahead) >= 0 and column in written and len(rows) >= MIN_SUPPORT:
            distance = expr("days_between", expr("today"), column.term)
            yield at_most(distance, HEADROOM * max(*ahead, 1))


def deadlines(write: ObservedWrite) -> Iterator[Term]:
    """Yield a check that today is before the first date that the instructions still had ahead."""
    rows = [write.table.rows[row] for row in write.rows]
    prompts = {value_in(expr("instructions"), row) for row in rows}
    todays = {value_in(expr("today"), row) for row in rows}
    if MISSING in prompts | todays:
        return
    stated = set.intersection(*(set(re.findall(DATE, prompt)) for prompt in prompts))
    if ahead := [day for text in stated if (day := to_date(text)) and day > max(todays)]:
        yield expr("less", expr("today"), min(ahead))


def days_of_the_week(write: ObservedWrite) -> Iterator[Term]:
    """Yield checks that a date which is asked for or written is on no day that none ever was."""
    table, rows = write.table, write.rows
    written = [table.column_for(term) for term in write.arguments if isinstance(term, Expr)]
    for column in (c for c in written if c.is_dated and not is_observed(c, rows)):
        days = {day_in(str(column.values[row])[: len("YYYY-MM-DD")]) for row in rows}
        if None in days:
            continue
        seen = sorted(set(map(weekday, days)))
        alpha = LIMIT_ALPHA / comb(DAYS_A_WEEK, len(seen))  # Bonferroni's correction
        if is_unlikely_streak(len(seen) / DAYS_A_WEEK, len(days), alpha):
            yield expr("one_of", expr("weekday", column.term), expr("list", *seen), expr("list"))


def times_of_day(write: ObservedWrite) -> Iterator[Term]:
    """Yield checks that a time which is asked for is near the examples' hours, and in order."""
    table, rows = write.table, write.rows
    if len(rows) < MIN_SUPPORT:
        return
    asked = (table.column_for(expr("convert", slot.term, "24-hour time")) for slot in table.slots)
    times = {c.term: [c.values[row] for row in rows] for c in asked if c.gaps.isdisjoint(rows)}
    for term, seen in times.items():
        earliest, latest = int(min(seen)[:2]) - SPARE_HOURS, int(max(seen)[:2]) + SPARE_HOURS
        yield at_most(f"{max(earliest, 0):02}:00", term)
        if latest < HOURS_A_DAY:
            yield at_most(term, f"{latest:02}:00")
    for start, end in permutations(times, 2):
        if all(first < second for first, second in zip(times[start], times[end], strict=True)):
            yield expr("less", start, end)


def spans_of_dates(write: ObservedWrite) -> Iterator[Term]:
    """Yield bounds on the days between two dates of a request, if one always came first."""
    table, rows = write.table, write.rows
    if len(rows) < MIN_SUPPORT:
        return
    for start, end in permutations(_dates_asked_for(table, rows), 2):
        spans = [days_between(start.values[row], end.values[row]) for row in rows]
        if min(spans) >= 0 and max(spans) > 0:
            span = expr("days_between", start.term, end.term)
            yield at_most(min(*spans, 1), span)
            yield at_most(span, round(HEADROOM * max(spans)))
            for left in (c for c in table.columns if c.is_amount and is_observed(c, rows)):
                if not left.cost and is_a_limit(spans, amounts_in(left, rows), LIMIT_ALPHA):
                    is_strict = is_a_limit([days + 1 for days in spans], amounts_in(left, rows), 1)
                    yield expr("less", span, left.term) if is_strict else at_most(span, left.term)


def order_of_dates(write: ObservedWrite) -> Iterator[Term]:
    """Yield checks that one date is not after another, as a change is not after its approval."""
    table, rows = write.table, write.rows
    if len(rows) < MIN_SUPPORT:
        return
    read = [c for c in table.columns if not c.cost and c.is_dated and is_observed(c, rows)]
    dates = [c for c in (*_dates_asked_for(table, rows), *read) if all(c.ranks[r] for r in rows)]
    for early, late in permutations(dates[:MAX_COLUMNS_COMPARED], 2):
        days = [[column.ranks[row] for row in rows] for column in (early, late)]
        is_read = early in read or late in read
        if is_read and days[0] != days[1] and is_a_limit(days[0], days[1], LIMIT_ALPHA):
            have_met = any(first == second for first, second in zip(*days, strict=True))
            yield (
                at_most(early.term, late.term) if have_met else expr("less", early.term, late.term)
            )


def _dates_asked_for(table: Table, rows: Rows) -> list[Column]:
    """Return the slots that always held a date, each as `YYYY-MM-DD`."""
    found = []
    for slot in table.slots:
        for reading in ("date", "date, day first"):
            term = expr("convert", slot.term, reading)
            if all(value_in(term, table.rows[row]) is not MISSING for row in rows):
                found.append(table.column_for(term))
                break
    return found
