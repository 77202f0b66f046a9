"""Explaining a date or a time as another one, moved by days or by minutes."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from etude.dsl.functions import Value, days_between
from etude.dsl.terms import Term, expr, is_op
from etude.language.values import to_date
from etude.synth import costs
from etude.synth.costs import Explanation
from etude.synth.table import Table
from etude.synth.targets import Targets, fits


def shifts(table: Table, targets: Targets) -> Iterator[Explanation]:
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
        moves = [Explanation(one.term, one.cost) for one in amounts if one.numbers[row] == gap]
        moves += [
            Explanation(expr("multiply", one.term, -1), one.cost)
            for one in amounts
            if one.numbers[row] == -gap
        ]
        # From a start that never varied, "in ten days" cannot be told from "on the 30th".
        if gap and (abs(gap) == 1 or len({str(start.values[at]) for at in targets}) > 1):
            moves.append(Explanation(gap, costs.FIXED_SHIFT))
        for distance, cost in moves:
            if fits(term := expr(op, origin, distance), table, targets):
                yield Explanation(term, start.cost + cost)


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
