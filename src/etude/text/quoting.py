"""Whether a text quotes a value, however it writes it: "$1,299.00" for 1299, or "March 5"."""

import re
from collections.abc import Iterator
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from etude.text import lexicon
from etude.text.stemming import singular
from etude.text.tokens import HAN, LETTER, cache_by_length, fold
from etude.text.values import day_in

Terms = tuple[str, ...]

_TERM = re.compile(rf"{LETTER}+|(?:\d{{1,3}}(?:,\d{{3}})+(?!\d)|\d+)(?:\.\d+)?|[{HAN}]")
_MONTH = lexicon.regex("dates.month")
_MONTHS = lexicon.text("dates.months").split()
_WEEKDAYS = lexicon.text("dates.weekdays", "en").split()
_TIME = re.compile(r"(?<![\d:])([01]?\d|2[0-3]):([0-5]\d)")
_FIGURE = re.compile(
    r"((?<![a-z\d])[-+−])?([$€£¥])?(\d(?:[\d.,:/-]*\d)?)( ?%)?",
)


class WrittenNumber(NamedTuple):
    """A number, a date or a time, whole."""

    terms: Terms
    marks: str
    """Its sign, currency and percent sign, around a `#`. Empty if it has none."""


def figures_in(text: str) -> list[WrittenNumber]:
    found = []
    for sign, currency, digits, percent in _FIGURE.findall(fold(text)):
        marks = f"{sign}{currency}#{percent.strip()}"
        found.append(WrittenNumber(terms_of(digits), "" if marks == "#" else marks))
    return found


@cache_by_length(8192)
def terms_of(text: str) -> Terms:
    """Return a text's words and numbers, each in one spelling. A Chinese character is a word."""
    return tuple(map(_spelling, _TERM.findall(fold(text))))


def _spelling(term: str) -> str:
    if is_number(term):
        whole, _, fraction = term.replace(",", "").partition(".")
        return f"{whole.lstrip('0') or 0}.{fraction.rstrip('0')}".rstrip(".")
    return term[:3] if _MONTH.fullmatch(term) else singular(term)


def is_number(term: str) -> bool:
    return term[0].isdigit()


def spellings_of(value: object) -> tuple[Terms, ...]:
    """Return the runs of terms by which a text may quote a value. A flag or a null has none."""
    is_plain = isinstance(value, str | int | float) and not isinstance(value, bool)
    return _spellings(str(value)) if is_plain else ()


@lru_cache(maxsize=16384)
def _spellings(text: str) -> tuple[Terms, ...]:
    return tuple(filter(None, map(terms_of, [text, *_as_a_day(text), *_as_a_time(text)])))


def _as_a_day(text: str) -> Iterator[str]:
    if not (written := day_in(text)):
        return
    day = date.fromisoformat(written)
    month = _MONTHS[day.month - 1]
    yield from (written, f"{day.month}/{day.day}", f"{day.month}月{day.day}日")
    for number in (day.day, *(f"{day.day}{ending}" for ending in ("st", "nd", "rd", "th"))):
        for said in (f"{month} {number}", f"{number} {month}"):
            yield from (said, f"{_WEEKDAYS[day.weekday()]} {said}")


def _as_a_time(text: str) -> Iterator[str]:
    if not (time := _TIME.search(text)):
        return
    hour, minutes = int(time[1]), time[2]
    on_the_dial, half = hour % 12 or 12, "am" if hour < 12 else "pm"
    yield from (time[0], f"{on_the_dial}:{minutes} {half}")
    if minutes == "00":
        yield from (f"{on_the_dial} {half}", f"{'上' if hour < 12 else '下'}午{on_the_dial}点")


def place_of(value: object, text: str) -> int | None:
    """Return a number that grows with how late a text first quotes a value, or None."""
    said = _spaced(text)
    places = (said.find(f" {' '.join(run)} ") for run in spellings_of(value))
    return min((place for place in places if place >= 0), default=None)


@cache_by_length(1024)
def _spaced(text: str) -> str:
    return f" {' '.join(terms_of(text))} "
