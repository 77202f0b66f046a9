"""Values, the doubts about them, and how they are compared and converted.

Each function returns a value or raises `Unsure`.
"""

import json
import re
import shlex
import sys
from collections.abc import Callable
from datetime import date
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus

from etude.text.dates import to_daytime, to_minutes, to_relative_date
from etude.text.extraction import share_mentioned
from etude.text.stemming import stems
from etude.text.tokens import ALPHANUMERIC, LETTER, fold, has_han
from etude.text.values import day_in, to_date, to_number, to_ordinal, to_rank, to_time

Value = Any
"""JSON data from a request or a result. Its shape is only known when it is looked at."""

OMITTED = object()
"""The value of an argument that is left out."""

FLOAT_TOLERANCE = 1e-9
MAX_SHOWN = 80  # characters
MAX_CACHED_TEXT = 200  # characters


class Unsure(Exception):
    """The examples do not say what to do here. The message says why.

    A search meets many of these and reads none, so a message may be a function that makes it.
    """

    def __str__(self) -> str:
        reason = self.args[0] if self.args else ""
        return str(reason() if callable(reason) else reason)


class Missing(Unsure):
    """A value is not where the examples had it."""


def show(value: Value) -> str:
    """Return a value as JSON for a message, cut short if it is long."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= MAX_SHOWN else text[: MAX_SHOWN - 3] + "…"


def same(a: Value, b: Value) -> bool:
    """Return whether two values are equal as arguments: exactly, but for floating-point noise."""
    if isinstance(a, str):
        return bool(a == b)
    if isinstance(a, bool) or isinstance(b, bool):
        return a is b
    if isinstance(a, float | int) and isinstance(b, float | int):
        return a == b or abs(a - b) < FLOAT_TOLERANCE
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(item, b[key]) for key, item in a.items())
    return bool(a == b)


def meaning(value: Value) -> Value:
    """Return a normal form, shared by values that a person would call the same.

    `"12"` and `12` have one, as do `Mug` and `mug`.
    """
    if isinstance(value, str):
        is_short = len(value) < MAX_CACHED_TEXT
        return _cached_meaning(value) if is_short else _meaning_of_text(value)
    return str(value) if isinstance(value, bool) else value


def _meaning_of_text(text: str) -> str | int | float:
    number = None if text[:1] == "0" and text[1:2].isdigit() else to_number(text)
    return " ".join(fold(text).split()) if number is None else number


_cached_meaning = lru_cache(maxsize=8192)(_meaning_of_text)


def as_list(value: Value) -> list[Value]:
    if not isinstance(value, list):
        raise Missing(lambda: f"{show(value)} is not a list")
    return value


def as_text(value: Value) -> str:
    if type(value) is str:
        return value
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise Missing(lambda: f"{show(value)} is not text")
    return str(value)


def as_number(value: Value) -> int | float:
    number = to_number(value)
    if number is None or not abs(number) <= sys.float_info.max:
        raise Missing(lambda: f"{show(value)} is not a number")
    return number


def less(a: Value, b: Value) -> bool:
    """Return whether one number or date comes before another."""
    first: Value = to_rank(a)
    second: Value = to_rank(b)
    if first is None or second is None or isinstance(first, str) != isinstance(second, str):
        raise Missing(lambda: f"{show(a)} and {show(b)} cannot be compared")
    return bool(first < second)


def contains(whole: Value, part: Value) -> bool:
    """Return whether a list has an item, or a text has a run of words, compared by stem."""
    if isinstance(whole, list):
        return meaning(part) in map(meaning, whole)
    wanted = " ".join(stems(as_text(part)))
    return bool(wanted) and f" {wanted} " in f" {' '.join(stems(as_text(whole)))} "


def occurs(value: Value, data: Value) -> bool:
    """Return whether a value stands whole anywhere in some data: as a key, a leaf or in a text."""
    wanted = fold(as_text(value))
    text = fold(data if isinstance(data, str) else json.dumps(data, ensure_ascii=False))
    if not wanted or wanted not in text:
        return False
    inside = rf"{ALPHANUMERIC}|[.+-]" if "@" in wanted else rf"{LETTER}|\d"
    return bool(re.search(rf"(?<!{inside}){re.escape(wanted)}(?!{LETTER}|\d)", text))


def mentioned(value: Value, texts: Value, share: Value) -> bool:
    """Return whether the texts have at least this share of a value's words."""
    said = tuple(map(as_text, texts)) if isinstance(texts, list) else (as_text(texts),)
    return share_mentioned(as_text(value), said) >= as_number(share)


def _read_as(kind: str, parse: Callable[[str], Value]) -> Callable[[str], Value]:
    """Return a converter that doubts any text in which `parse` finds nothing."""

    def convert(text: str) -> Value:
        if (value := parse(text)) is None:
            raise Missing(lambda: f"{show(text)} is not {kind}")
        return value

    return convert


def date_from(text: Value, reading: str, today: Value) -> str:
    """Return the day that words such as "Friday" or "last week" name, as `YYYY-MM-DD`."""
    try:
        found = to_relative_date(as_text(text), reading, date.fromisoformat(as_text(today)))
    except (ValueError, OverflowError):
        found = None
    if found is None:
        raise Missing(lambda: f"{show(text)} does not name one day")
    return found.isoformat()


def day_of(moment: Value) -> str:
    """Return the day of a date or a time, as `YYYY-MM-DD`."""
    day = day_in(moment[:10] if isinstance(moment, str) and moment[4:5] == "-" else moment)
    if day is None:
        raise Missing(lambda: f"{show(moment)} is not a date")
    return day


def days_between(start: Value, end: Value) -> int:
    return (date.fromisoformat(day_of(end)) - date.fromisoformat(day_of(start))).days


def _number(text: str) -> int | float:
    if re.fullmatch(r"0\d+", text):
        raise Unsure(lambda: f"{show(text)} would lose its leading zeros as a number")
    return as_number(text)


def _ordinal(text: str) -> int:
    if (place := to_ordinal(text)) is None:
        raise Missing(lambda: f"{show(text)} is not a place in an order")
    return place


def _word(text: str, index: int) -> str:
    if len(text.split()) != 2 or has_han(text):
        raise Missing(lambda: f"{show(text)} is not two words")
    return text.split()[index]


def _shell_word(text: str) -> str:
    if text.startswith("-"):
        raise Unsure(f"{show(text)} would be read as an option")
    return shlex.quote(text)


def _sql_text(text: str) -> str:
    if "\\" in text:
        raise Unsure(f"{show(text)} has a backslash, which databases read in different ways")
    return text.replace("'", "''")


CONVERTERS: dict[str, Callable[[str], Value]] = {
    "number": _number,
    "ordinal": _ordinal,
    "string": str,
    "two decimals": lambda text: f"{as_number(text):.2f}",
    "lower case": str.lower,
    "upper case": str.upper,
    "title case": str.title,
    "kebab-case": lambda text: "-".join(re.findall(r"[^\W_]+", text.lower())),
    "snake_case": lambda text: "_".join(re.findall(r"[^\W_]+", text.lower())),
    "first word": lambda text: _word(text, 0),
    "last word": lambda text: _word(text, 1),
    "date": _read_as("a date", lambda text: to_date(text, False)),
    "date, day first": _read_as("a date", lambda text: to_date(text, True)),
    "24-hour time": _read_as("a time of day", to_time),
    "daytime": _read_as("a time of day", to_daytime),
    "minutes": _read_as("a length of time", to_minutes),
    "shell word": _shell_word,
    "SQL text": _sql_text,
    "URL part": lambda text: quote(text, safe=""),
    "URL query": quote_plus,
}


def left_open(reason: str) -> Value:
    raise Unsure(reason)
