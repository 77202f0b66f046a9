"""The operators that compute with numbers, dates and times."""

import sys
from datetime import date, datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal

from etude.dsl.functions import Missing, Value, as_list, as_number, as_text, day_of, show
from etude.dsl.terms import EXACT

MAX_EXACTLY_ROUNDED = 1e15
"""Above this, a float has no decimal places left to round."""


def rounded(number: Value, digits: Value) -> int | float:
    if abs(places := int(as_number(digits))) > sys.float_info.dig:
        raise Missing(lambda: f"{show(number)} cannot be rounded to {show(digits)} places")
    return round(as_number(number), places or None)


def rounded_half_up(number: Value, digits: Value) -> int | float:
    """Return a number rounded as a shop does, where `round` takes a tie to the even digit."""
    exact, places = Decimal(repr(rounded(number, EXACT))), int(as_number(digits))
    if abs(exact) > MAX_EXACTLY_ROUNDED or not 0 <= places <= EXACT:
        return rounded(number, digits)
    result = exact.quantize(Decimal(10) ** -places, ROUND_HALF_UP)
    return float(result) if places else int(result)


def add_days(start: Value, days: Value) -> str:
    try:
        return (date.fromisoformat(as_text(start)) + timedelta(as_number(days))).isoformat()
    except (ValueError, OverflowError):
        raise Missing(lambda: f"{show(start)} plus {show(days)} days is not a date") from None


def add_minutes(start: Value, minutes: Value) -> str:
    """Return a later moment, written as the first was."""
    text = as_text(start)
    try:
        moment = datetime.fromisoformat(text[:16]) + timedelta(minutes=as_number(minutes))
        return moment.isoformat(text[10], "minutes") + text[16:]
    except (ValueError, OverflowError, IndexError):
        raise Missing(lambda: f"{show(start)} plus {show(minutes)} minutes is not a time") from None


def weekday(moment: Value) -> int:
    """Return a date's day of the week, from 1 for Monday to 7 for Sunday."""
    return date.fromisoformat(day_of(moment)).isoweekday()


def total(items: Value) -> Value:
    return round(as_number(sum(map(as_number, as_list(items)))), EXACT)
