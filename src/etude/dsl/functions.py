"""What the operators compute. Each function gives a value or raises `Unsure`."""

import json
import re
import shlex
import sys
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus

from etude.dsl.terms import EXACT
from etude.episodes.results import yaml_in
from etude.text.dates import to_daytime, to_minutes, to_relative_date
from etude.text.extraction import find, gist, share_mentioned
from etude.text.tokens import ALPHANUMERIC, LETTER, fold, has_han, stems, words
from etude.text.values import day_in, to_date, to_number, to_ordinal, to_rank, to_time

Value = Any
"""JSON data from a request or a result. Its shape is only known when it is looked at."""

OMITTED = object()
"""The value of an argument that is left out."""

_MIXED_CASE_CODE = re.compile(r"(?=.*\d)(?=.*[a-z])(?=.*[A-Z])\w+")
_NAMES = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+)*")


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
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 80 else text[:77] + "…"


def same(a: Value, b: Value) -> bool:
    """Equal as arguments: exactly, but for the noise of floating point."""
    if isinstance(a, str):
        return bool(a == b)
    if isinstance(a, bool) or isinstance(b, bool):
        return a is b
    if isinstance(a, float | int) and isinstance(b, float | int):
        return a == b or abs(a - b) < 1e-9
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(item, b[key]) for key, item in a.items())
    return bool(a == b)


def meaning(value: Value) -> Value:
    """Equal for values that a person would call the same: `"12"` and `12`, `Mug` and `mug`."""
    if isinstance(value, str):
        return (_remembered_meaning if len(value) < 200 else _meaning_of_text)(value)
    return str(value) if isinstance(value, bool) else value


def equal(a: Value, b: Value) -> bool:
    """Raise `Unsure` for texts such as the versions 2.1 and 2.10, or the codes aB3 and Ab3."""
    if meaning(a) != meaning(b):
        return False
    if isinstance(a, str) and isinstance(b, str) and a != b:
        are_versions = all(re.fullmatch(r"\d+\.\d+", text) for text in (a, b))
        if are_versions or all(_MIXED_CASE_CODE.fullmatch(text) for text in (a, b)):
            raise Unsure(lambda: f"{show(a)} may or may not be {show(b)}")
    return True


def _meaning_of_text(text: str) -> str | int | float:
    number = None if text[:1] == "0" and text[1:2].isdigit() else to_number(text)
    return " ".join(fold(text).split()) if number is None else number


_remembered_meaning = lru_cache(maxsize=8192)(_meaning_of_text)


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


def get(data: Value, key: Value) -> Value:
    if isinstance(data, dict) and (name := as_text(key)) in data:
        return data[name]
    if isinstance(data, list) and isinstance(key, int) and -len(data) <= key < len(data):
        return data[key]
    raise Missing(lambda: f"{show(data)} has no {show(key)}")


def nth(items: Value, place: Value) -> Value:
    """Counted from 1, as people do."""
    if type(place) is not int or not 1 <= place <= len(as_list(items)):
        raise Missing(lambda: f"{show(items)} has nothing at place {show(place)}")
    return items[place - 1]


def entries(data: Value) -> list[Value]:
    if not isinstance(data, dict):
        raise Missing(lambda: f"{show(data)} has no entries")
    return [{"key": key, "value": value} for key, value in data.items()]


def tree(items: Value, key: str) -> list[Value]:
    """Each item, followed by all that are under it."""
    found = []
    for item in as_list(items):
        below = item.get(key) if isinstance(item, dict) else None
        found += [item, *tree(below or [], key)]
    return found


def less(a: Value, b: Value) -> bool:
    first: Value = to_rank(a)
    second: Value = to_rank(b)
    if first is None or second is None or isinstance(first, str) != isinstance(second, str):
        raise Missing(lambda: f"{show(a)} and {show(b)} cannot be compared")
    return bool(first < second)


def contains(whole: Value, part: Value) -> bool:
    if isinstance(whole, list):
        return meaning(part) in map(meaning, whole)
    wanted = " ".join(stems(as_text(part)))
    return bool(wanted) and f" {wanted} " in f" {' '.join(stems(as_text(whole)))} "


def ends_with(whole: Value, end: Value) -> bool:
    return "".join(stems(as_text(whole))).endswith("".join(stems(as_text(end))) or "\0")


def occurs(value: Value, data: Value) -> bool:
    """Return whether a value stands whole anywhere in some data: as a key, a leaf or in a text."""
    wanted = fold(as_text(value))
    text = fold(data if isinstance(data, str) else json.dumps(data, ensure_ascii=False))
    if not wanted or wanted not in text:
        return False
    inside = rf"{ALPHANUMERIC}|[.+-]" if "@" in wanted else rf"{LETTER}|\d"
    return bool(re.search(rf"(?<!{inside}){re.escape(wanted)}(?!{LETTER}|\d)", text))


def one_of(value: Value, yes: list[Value], no: list[Value]) -> bool:
    if contains(as_list(yes), value):
        return True
    if contains(as_list(no), value):
        return False
    raise Unsure(f"is {show(value)}, which the examples never showed")


def above(value: Value, low: Value, high: Value) -> bool:
    if not less(value, high):
        return True
    if not less(low, value):
        return False
    raise Unsure(f"is {show(value)}, and the examples say nothing between {low} and {high}")


def says(text: Value, yes: list[Value], no: list[Value]) -> bool:
    """With no words for no, the absence of the words for yes means no."""
    said = set(words(as_text(text)))
    for_yes, for_no = (any(str(word) in said for word in as_list(side)) for side in (yes, no))
    if for_yes == for_no and no:
        raise Unsure(f"does not choose between {show(yes)} and {show(no)}")
    return for_yes


def mentioned(value: Value, texts: Value, share: Value) -> bool:
    said = tuple(map(as_text, texts)) if isinstance(texts, list) else (as_text(texts),)
    return share_mentioned(as_text(value), said) >= as_number(share)


def mentioned_within(value: Value, others: Value, texts: Value) -> bool:
    """As "gift card" is in "my gift card balance", where that is one of the others."""
    longer = (other for other in as_list(others) if other != value and contains(other, value))
    return any(mentioned(other, texts, 0.6) for other in longer)


def one_value(value: Value, marks: str) -> str:
    """A value that goes inside a text, which may be a command, a query or a page.

    Only the punctuation that the examples put there is known to leave it one value.
    """
    text = as_text(value)
    strange = {c for c in text if not c.isalnum() and c not in marks and c not in "._-@"}
    if strange or not text or ".." in text or "--" in text or text.startswith("-"):
        raise Unsure(f"{show(text)} might not stay one value inside a longer text")
    return text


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


def add_minutes(start: Value, minutes: Value) -> str:
    """Return a later moment, written as the first was."""
    text = as_text(start)
    try:
        moment = datetime.fromisoformat(text[:16]) + timedelta(minutes=as_number(minutes))
        return moment.isoformat(text[10], "minutes") + text[16:]
    except (ValueError, OverflowError, IndexError):
        raise Missing(lambda: f"{show(start)} plus {show(minutes)} minutes is not a time") from None


def day_of(moment: Value) -> str:
    """Return the day of a date or a time, as `YYYY-MM-DD`."""
    day = day_in(moment[:10] if isinstance(moment, str) and moment[4:5] == "-" else moment)
    if day is None:
        raise Missing(lambda: f"{show(moment)} is not a date")
    return day


def days_between(start: Value, end: Value) -> int:
    return (date.fromisoformat(day_of(end)) - date.fromisoformat(day_of(start))).days


def object_of(*parts: Value) -> dict[str, Value]:
    pairs = zip(parts[::2], parts[1::2], strict=False)
    return {as_text(key): value for key, value in pairs if value is not OMITTED}


def from_yaml(text: Value) -> Value:
    data = text if isinstance(text, list) and not text else yaml_in(as_text(text))
    if data is None:
        raise Missing(lambda: f"{show(text)} is not YAML")
    return data


def without_names(text: Value) -> str:
    return gist(_NAMES.sub("", as_text(text)))


def _number(text: str) -> int | float:
    if re.fullmatch(r"0\d+", text):
        raise Unsure(lambda: f"{show(text)} would lose its leading zeros as a number")
    return as_number(text)


def _ordinal(text: str) -> int:
    if (place := to_ordinal(text)) is None:
        raise Missing(lambda: f"{show(text)} is not a place in an order")
    return place


def add_days(start: Value, days: Value) -> str:
    try:
        return (date.fromisoformat(as_text(start)) + timedelta(as_number(days))).isoformat()
    except (ValueError, OverflowError):
        raise Missing(lambda: f"{show(start)} plus {show(days)} days is not a date") from None


def rounded(number: Value, digits: Value) -> int | float:
    if abs(places := int(as_number(digits))) > sys.float_info.dig:
        raise Missing(lambda: f"{show(number)} cannot be rounded to {show(digits)} places")
    return round(as_number(number), places or None)


def rounded_half_up(number: Value, digits: Value) -> int | float:
    """Round as a shop does, where `round` takes a tie to the even digit."""
    exact, places = Decimal(repr(rounded(number, EXACT))), int(as_number(digits))
    if abs(exact) > 1e15 or not 0 <= places <= EXACT:
        return rounded(number, digits)
    result = exact.quantize(Decimal(10) ** -places, ROUND_HALF_UP)
    return float(result) if places else int(result)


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


def lookup(key: Value, table: Value) -> Value:
    for entry in entries(table):
        if meaning(entry["key"]) == meaning(key):
            return entry["value"]
    raise Unsure(f"is {show(key)}, which the examples never showed")


def find_in(text: Value, form: str, before: str, after: str, prefix: str, length: Value) -> Value:
    """Of several texts, the latest that has any."""
    texts = [one for one in text if isinstance(one, str)] if isinstance(text, list) else [text]
    size = int(as_number(length))
    found = (find(as_text(one), form, before, after, prefix, size) for one in reversed(texts))
    return next(filter(None, found), [])


def left_open(reason: str) -> Value:
    raise Unsure(reason)
