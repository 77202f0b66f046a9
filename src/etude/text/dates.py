"""Dates that are named from today, times with no am or pm, and lengths of time."""

import re
from datetime import date, datetime, timedelta
from functools import lru_cache

from dateutil import parser
from dateutil.relativedelta import relativedelta

from etude.text import lexicon
from etude.text.tokens import fold
from etude.text.values import DATE, to_date, to_number, to_time

READINGS = ("this year", "coming", "past", "nearest", "first day", "last day")
"""How to settle what the words leave open: which December 6, which Friday, or which end of a week.

Examples may fit several. All of those are kept, and they must agree when a pipeline runs.
"""

_MONTH = lexicon.pattern("dates.month")
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_WEEKDAYS = tuple(lexicon.text("dates.weekdays", "en").split())
_WEEKDAYS_IN_CHINESE = "".join(lexicon.text("dates.weekdays", "zh").split())
_DAYS_AWAY = lexicon.table("dates.days_away")
_SHIFTS = lexicon.table("dates.shifts")

_DAY_OF_YEAR = rf"{_MONTH} {_DAY}|{_DAY}(?: of)? {_MONTH}|\d{{1,2}}月\d{{1,2}}[日号]"
_WEEKDAY = (
    rf"(?:(last|this|next) )?({'|'.join(_WEEKDAYS)})"
    rf"|([上本这下])?个?(?:周|星期)([{_WEEKDAYS_IN_CHINESE}天])"
)
_PERIOD = r"(last|this|next) (week|month|year)|([上本这下])个?(周|星期|月)"
_MINUTES_IN = lexicon.table("dates.minutes_in")

DAY_OF_YEAR = re.compile(rf"(?<![a-z\d])(?:{_DAY_OF_YEAR})(?![a-z\d])", re.IGNORECASE)
RELATIVE_DATE = re.compile(
    rf"(?<![a-z\d])(?:(?:{_DAY_OF_YEAR})(?!,? \d{{4}})|{_WEEKDAY}|{_PERIOD}|{'|'.join(_DAYS_AWAY)})"
    r"(?![a-z])(?!(?<=\d)[\d:])",
    re.IGNORECASE,
)
DURATION = re.compile(
    rf"(\d{{1,5}}(?:\.\d+)?|\ban?(?= )|半)[ -]?个?({'|'.join(_MINUTES_IN)})s?(?![a-z])",
    re.IGNORECASE,
)
_ANY_DATE = re.compile(rf"{DATE}|{DAY_OF_YEAR.pattern}", re.IGNORECASE)
_DAY_NAME = re.compile(
    rf"(?<![a-z])({'|'.join(name[:3] for name in _WEEKDAYS)})(?:[a-z]{{0,3}}day|r?s)?(?![a-z])"
    rf"|(?:周|星期|礼拜)([{_WEEKDAYS_IN_CHINESE}天])"
)
_BESIDE = re.compile(r"[\s.,()-]{0,3}(?:the )?")
_TODAY = re.compile(rf"(?i:{lexicon.pattern('dates.present')})[^\n\d]{{0,40}}?({DATE})")


def to_relative_date(text: str, reading: str, today: date) -> date | None:
    """Return the day that a text names, or None if this reading does not settle it."""
    text = fold(text)
    if period := re.fullmatch(_PERIOD, text):
        shift, unit = filter(None, period.groups())
        return _end_of_period(_SHIFTS[shift], unit, reading, today)
    if reading in ("first day", "last day"):
        return None
    if text in _DAYS_AWAY:
        return today + timedelta(_DAYS_AWAY[text])
    if weekday := re.fullmatch(_WEEKDAY, text):
        return _weekday(weekday, reading, today)
    if re.fullmatch(_DAY_OF_YEAR, text):
        return _day_of_year(text, reading, today)
    written = to_date(text)
    return date.fromisoformat(written) if written == to_date(text, True) and written else None


def misnamed_day(text: str, today: str | None) -> str | None:
    """Return a doubt in words, if a text has a weekday beside a date that falls on another.

    A date with no year is taken to be the nearest such day.
    """
    if not today:
        return None
    text, now = fold(text), date.fromisoformat(today)
    dates = list(_ANY_DATE.finditer(text))
    for name in _DAY_NAME.finditer(text):
        beside = [
            written
            for written in dates
            if _BESIDE.fullmatch(text, name.end(), written.start())
            or _BESIDE.fullmatch(text, written.end(), name.start())
        ]
        days = [day for written in beside for day in _days_meant(written[0], now)]
        if days and all(day.weekday() != _number_of_day(name[1] or name[2]) for day in days):
            both = text[min(name.start(), beside[0].start()) : max(name.end(), beside[0].end())]
            return f'says "{both}", and that date is another day of the week'
    return None


def _days_meant(written: str, today: date) -> list[date]:
    if days := [day for day_first in (False, True) if (day := to_date(written, day_first))]:
        return list(map(date.fromisoformat, days))
    try:
        return list(filter(None, [to_relative_date(written, "nearest", today)]))
    except (ValueError, OverflowError):  # No such day, as February 30
        return []


def _number_of_day(name: str) -> int:
    """Return 0 for "monday", "mon" or 一, and so on."""
    if name.isascii():
        return [day[:3] for day in _WEEKDAYS].index(name[:3])
    return _WEEKDAYS_IN_CHINESE.index(name.replace("天", "日"))


@lru_cache(maxsize=64)
def today_in(instructions: str) -> str | None:
    """Return the date that a text gives as the present, if it gives exactly one."""
    found = {to_date(written) for written in _TODAY.findall(instructions)}
    return found.pop() if len(found) == 1 else None


def to_minutes(text: str) -> int | None:
    """Return a duration such as "1.5 hours" in minutes, if that is a whole number."""
    if not (written := DURATION.fullmatch(text)):
        return None
    count = {"a": 1, "an": 1, "半": 0.5}.get(written[1].lower()) or to_number(written[1]) or 0
    minutes = count * _MINUTES_IN[written[2].lower()]
    return int(minutes) if minutes == int(minutes) else None


def to_daytime(text: str) -> str | None:
    """Return a time as `HH:MM`, taking "3:30" for the afternoon. Seven and eight may be either."""
    if not (bare := re.fullmatch(r"([1-9]|1[0-2])(?::([0-5]\d))?", text)):
        return to_time(text)
    hour = int(bare[1])
    if hour in (7, 8):
        return None
    if hour < 7:
        hour += 12
    return f"{hour:02}:{bare[2] or '00'}"


def _day_of_year(text: str, reading: str, today: date) -> date | None:
    spelled = re.sub(r"(\d+)月(\d+).", rf"{today.year}-\1-\2", text)
    day: date = parser.parse(spelled, default=datetime(today.year, 1, 1)).date()
    if day.year != today.year:  # "May 45" is read as a year
        return None
    if reading == "nearest":
        around: list[date] = [day + relativedelta(years=shift) for shift in (0, -1, 1)]
        return min(around, key=lambda other: abs(other - today))
    if reading == "coming" and day < today:
        return day.replace(year=day.year + 1)
    if reading == "past" and day > today:
        return day.replace(year=day.year - 1)
    return day


def _weekday(written: re.Match[str], reading: str, today: date) -> date | None:
    """Return the day named. People differ on "next Friday", so both of its senses must agree."""
    shift, number = written[1] or written[3], _number_of_day(written[2] or written[4])
    ahead = number - today.weekday()
    if not shift:
        days = {"coming": ahead % 7, "past": ahead % 7 - 7}.get(reading)
        return today + timedelta(days) if days and ahead else None
    by_calendar = ahead + 7 * _SHIFTS[shift]
    nearest = ahead % 7 - 7 if _SHIFTS[shift] < 0 else ahead % 7
    return today + timedelta(by_calendar) if written[4] or by_calendar == nearest else None


def _end_of_period(shift: int, unit: str, reading: str, today: date) -> date | None:
    if unit in ("month", "月"):
        start, length = today.replace(day=1), relativedelta(months=1)
    elif unit == "year":
        start, length = today.replace(month=1, day=1), relativedelta(years=1)
    else:
        start, length = today - timedelta(today.weekday()), relativedelta(weeks=1)
    first: date = start + length * shift
    return {"first day": first, "last day": first + length - timedelta(1)}.get(reading)
