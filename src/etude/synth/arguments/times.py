"""Explaining a date or a time as another one, moved by days or by minutes."""

import re
from calendar import month_name
from collections.abc import Iterator
from datetime import date, datetime, timedelta

from etude.dsl.functions import Value, days_between
from etude.dsl.terms import Expr, Term, expr, is_op
from etude.synth import costs
from etude.synth.arguments.targets import Targets, fits
from etude.synth.costs import Explanation
from etude.synth.values.column import MISSING
from etude.synth.values.table import Table, value_in
from etude.text import lexicon
from etude.text.tokens import HAN, name_words
from etude.text.values import to_date

MAX_QUANTITY = 5
"""A smaller constant is likelier a count than the number of the month."""

_MONTH_SUFFIX = lexicon.text("dates.month_suffix")
_ANY_PERIOD = re.compile(rf"\b(?:{'|'.join(month_name[1:])}|Q[1-4])\b|\d{_MONTH_SUFFIX}")


def shifts(table: Table, targets: Targets) -> Iterator[Explanation]:
    """Yield each term that gives the targets as a known date or time, moved by some amount."""
    row, target = next(iter(targets.items()))
    if not isinstance(target, str) or to_date(target[:10]) != target[:10]:
        return
    amounts = [column for column in table.columns if column.is_amount]
    for start in table.columns:
        if (gap := _gap(start.values[row], target)) is None:
            continue
        op = "add_days" if len(target) == len("YYYY-MM-DD") else "add_minutes"
        is_iso = op == "add_minutes" or is_op(start.term, "today", "date_from", "agree")
        origin: Term = start.term if is_iso else expr("convert", start.term, "date")
        moves = [
            Explanation(amount.term, amount.cost)
            for amount in amounts
            if amount.numbers[row] == gap
        ]
        moves += [
            Explanation(expr("multiply", amount.term, -1), amount.cost)
            for amount in amounts
            if amount.numbers[row] == -gap
        ]
        # From a start that never varied, "in ten days" cannot be told from "on the 30th".
        has_varied = len({str(start.values[at]) for at in targets}) > 1
        # Nor can 30 days be told from a month, while the day of the month stays the same.
        may_be_months = op == "add_days" and all(
            str(to_date(str(start.values[at])))[8:] == str(targets[at])[8:] for at in targets
        )
        if gap and (abs(gap) == 1 or has_varied) and not may_be_months:
            moves.append(Explanation(gap, costs.FIXED_SHIFT))
        for distance, cost in moves:
            if fits(term := expr(op, origin, distance), table, targets):
                yield Explanation(term, start.cost + cost)


def may_name_the_present(term: Term, table: Table, targets: Targets, name: str) -> bool:
    """Return whether a constant, or a template's fixed text, may be the examples' month or year."""
    literals = term.args if isinstance(term, Expr) and term.op in ("text", "agree") else (term,)
    text = " ".join(str(part) for part in literals if isinstance(part, str | int))
    todays = {value_in(expr("today"), table.rows[row]) for row in targets} - {MISSING}
    if not todays:
        return bool(_ANY_PERIOD.search(text))
    is_a_month = name_words(name)[-1:] == ["month"] or (type(term) is int and term > MAX_QUANTITY)
    signs = set.intersection(*(_signs_of(date.fromisoformat(day), is_a_month) for day in todays))
    return any(re.search(rf"(?<![^\W_{HAN}]){sign}(?![^\W_{HAN}])", text) for sign in signs)


def _signs_of(day: date, with_number: bool) -> set[str]:
    quarter = f"Q{(day.month + 2) // 3}"
    signs = {f"{day:%B}", f"{day:%b}", f"{day.month}{_MONTH_SUFFIX}", quarter, str(day.year)}
    return signs | {str(day.month)} if with_number else signs


def _gap(start: Value, target: str) -> int | None:
    """Return the days to a date, or the minutes to a time."""
    if not isinstance(start, str) or (day := to_date(start)) is None:
        return None
    if len(target) == len(day):
        return days_between(day, target)
    try:
        gap = datetime.fromisoformat(target[:16]) - datetime.fromisoformat(start[:16])
    except ValueError:
        return None
    return gap // timedelta(minutes=1)
