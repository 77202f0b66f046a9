"""Numbers, dates and other values, as people write them."""

import re
import unicodedata
from datetime import UTC, date, datetime
from functools import lru_cache
from itertools import groupby
from typing import Literal

from etude.text import lexicon
from etude.text.tokens import ALPHANUMERIC, HAN, LETTER, fold, has_han

ValueKind = Literal[
    "number",
    "date",
    "written date",
    "relative date",
    "time",
    "duration",
    "email",
    "code",
    "name",
    "word",
    "chinese",
]

MAX_DATE = 40  # characters
MAX_CACHED = 200

_MONTHS = lexicon.text("dates.months").split()
_MONTH = rf"(?i:{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"

NUMBER = r"[-+]?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?"
DATE = (
    rf"\d{{4}}-\d\d-\d\d|\d{{1,2}}/\d{{1,2}}/\d{{4}}|\d{{4}}年\d{{1,2}}月\d{{1,2}}[日号]"
    rf"|{_MONTH} {_DAY},? \d{{4}}|{_DAY} {_MONTH},? \d{{4}}"
)
TIME = lexicon.pattern("dates.time")
"""On the 12-hour clock."""
CHUNK = rf"{ALPHANUMERIC}+(?:[-./@:+]{ALPHANUMERIC}+)*"
"""A word or an identifier, with the punctuation inside it."""
CAPITALISED = r"[A-Z][a-z]+(?: [A-Z][a-z]+)*"
"""A run of capitalised words, which inside a sentence is a name."""
EMAIL = r"[A-Za-z0-9_][A-Za-z0-9_.+'-]{0,63}@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+"

_SMALL_NUMBERS = {
    word: number
    for language in lexicon.LANGUAGES
    for number, word in enumerate(lexicon.text("numbers.small", language).split())
} | lexicon.table("numbers.variants")
_ORDINALS = lexicon.text("numbers.ordinals").split()
_WRITTEN_NUMBER = re.compile(rf"[#$€£¥]?({NUMBER})")
_ISO_MOMENT = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.{0,16})?|\d\d:\d\d(?::\d\d)?")
_UNIX_SECONDS = range(1_400_000_000, 2_000_000_000)  # 2014 to 2033
_OFFSET = re.compile(r":\d\d(?:\.\d+)?[-+]\d\d:?\d\d$")
_PLAIN_WORD = re.compile(rf"{LETTER}+(?:[-'’&]{LETTER}+)*\.?")
_PIECE = re.compile(rf"[{HAN}]+|[^\s{HAN}]+")


def to_number(value: object) -> int | float | None:
    """Return the number that a value is or spells."""
    if isinstance(value, str):
        return _spelled(value) if len(value) <= 40 else None
    return value if isinstance(value, (int, float)) and not isinstance(value, bool) else None


@lru_cache(maxsize=16384)
def _spelled(value: str) -> int | float | None:
    if any(unicodedata.category(character) == "No" for character in value):
        return None  # folding would make 102 of "10²"
    text = fold(value).strip()
    if match := _WRITTEN_NUMBER.fullmatch(text):
        digits = match.group(1).replace(",", "")
        return float(digits) if "." in digits else int(digits)
    return _SMALL_NUMBERS.get(text)


def to_ordinal(text: str) -> int | None:
    """Return the place that `3rd`, `third` or `第三` names."""
    text = fold(text)
    if text in _ORDINALS:
        return _ORDINALS.index(text) + 1
    written = re.fullmatch(r"(\d{1,9})(?:st|nd|rd|th)|第(\w{1,9})", text)
    place = written and to_number(written[1] or written[2])
    return place if isinstance(place, int) else None


def to_date(text: str, day_first: bool = False) -> str | None:
    """Return a written date as `YYYY-MM-DD`. `day_first` settles `01/02/2026`."""
    return _written_date(text[:MAX_DATE], day_first)


@lru_cache(maxsize=16384)
def _written_date(text: str, day_first: bool) -> str | None:
    if not re.fullmatch(DATE, text) and not re.match(r"\d{4}-\d\d-\d\d[T ]", text):
        return None
    numbers = [int(digits) for digits in re.findall(r"\d+", text)]
    if named := re.search(_MONTH, text):
        numbers = [numbers[1], _MONTHS.index(named.group()[:3].lower()) + 1, numbers[0]]
    elif "/" in text:
        numbers = numbers[::-1] if day_first else [numbers[2], *numbers[:2]]
    try:
        return date(*numbers[:3]).isoformat()
    except ValueError:
        return None


def day_in(value: object) -> str | None:
    """Return the date that a value of a result is or opens with, however a program wrote it."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        seconds = value // 1000 if value > _UNIX_SECONDS.stop else value
        is_a_time = _UNIX_SECONDS.start <= seconds < _UNIX_SECONDS.stop
        return datetime.fromtimestamp(seconds, UTC).date().isoformat() if is_a_time else None
    if not isinstance(value, str):
        return None
    if compact := re.fullmatch(r"(20\d\d)(\d\d)(\d\d)", value):
        return to_date("-".join(compact.groups()))
    if re.fullmatch(r"\d\d\.\d\d\.\d{4}", value):
        return to_date(value.replace(".", "/"), day_first=True)
    opening = re.match(rf"(?:[A-Z][a-z]+, )?({DATE})", value[:MAX_DATE])
    return to_date(opening[1]) if opening and len(value) <= MAX_DATE else None


def to_time(text: str) -> str | None:
    """Return a time of day as `HH:MM`."""
    if on_24_hours := re.fullmatch(r"([01]\d|2[0-3]):[0-5]\d", text):
        return on_24_hours.group()
    if not re.fullmatch(TIME, text):
        return None
    hours, *rest = map(_spelled, re.findall(rf"\d+|{lexicon.pattern('numbers.run')}", text))
    hour, minute = int(hours or 0), 30 if "半" in text else int(next(iter(rest), 0) or 0)
    # Chinese has no one reading for twelve in the evening, or for another hour at noon.
    if not 1 <= hour <= 12 or minute > 59 or (has_han(text) and (hour == 12) != ("中午" in text)):
        return None
    hour %= 12
    if re.search("[pP中下晚]", text):
        hour += 12
    return f"{hour:02}:{minute:02}"


def to_rank(value: object) -> int | float | str | None:
    """Return a value's sort key: its number, or an ISO date or time, in UTC if it has a zone."""
    if isinstance(value, str) and _ISO_MOMENT.fullmatch(value):
        return _in_utc(value) if _OFFSET.search(value) else value
    return to_number(value)


def _in_utc(moment: str) -> str | None:
    try:
        return datetime.fromisoformat(moment).astimezone(UTC).isoformat().replace("+00:00", "Z")
    except (ValueError, OverflowError):
        return None


def kinds_in(text: str) -> set[ValueKind]:
    """Return the kinds of the pieces that a value is made of."""
    return set(_remembered_kinds(text) if len(text) < MAX_CACHED else _kinds_in(text))


def _kinds_in(text: str) -> set[ValueKind]:
    if re.fullmatch(DATE, text):
        return {"date" if to_date(text) == text else "written date"}
    if re.fullmatch(TIME, text):
        return {"time"}
    if to_number(text) is not None:
        return {"number"}
    return {part for part in layout_of(text) if part != ","}


_remembered_kinds = lru_cache(maxsize=16384)(_kinds_in)


def layout_of(text: str) -> list[ValueKind | Literal[","]]:
    """Return a value's kinds and commas in order, with runs collapsed: number, name, comma."""
    parts: list[ValueKind | Literal[","]] = []
    for piece in _PIECE.findall(text):
        if any(c.isalnum() for c in piece):
            parts.append(_kind_of(piece.strip(",;:!?()\"'，。！？")))
        if piece.endswith((",", "，")):
            parts.append(",")
    return [part for part, _ in groupby(parts)]


@lru_cache(maxsize=4096)
def _kind_of(piece: str) -> ValueKind:
    if has_han(piece):
        return "chinese"
    if _WRITTEN_NUMBER.fullmatch(piece.rstrip(".")):
        return "number"
    if re.fullmatch(r"\d+(?:st|nd|rd|th)", piece):
        return "name"  # as in 5th Avenue
    if re.fullmatch(EMAIL, piece):
        return "email"
    if _PLAIN_WORD.fullmatch(piece):
        return "name" if piece[0].isupper() else "word"
    return "code"


def is_plain(text: str) -> bool:
    """Return whether a text is ordinary words, with no name, number or identifier in it."""
    return kinds_in(text) <= {"word", "chinese"}


def is_caption(value: object) -> bool:
    """Return whether a value reads as a button or a heading does, and not as a name or an id."""
    if not isinstance(value, str) or not 0 < len(parts := value.split()) <= 4:
        return False
    return kinds_in(value) <= {"name", "word", "chinese"} and is_plain(" ".join(parts[1:]))


def is_distinctive(value: object) -> bool:
    """Return whether a value is unlikely to turn up twice by chance, as an id or a name is."""
    if isinstance(value, str):
        return not is_plain(value) and (len(value) > 2 or not value.isdigit())
    if isinstance(value, bool) or not isinstance(value, int | float):
        return False
    return len(str(abs(value)).replace(".", "").strip("0")) >= 3
