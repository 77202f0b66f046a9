"""The moment that a log's timestamp names."""

import re
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from email.utils import parsedate_to_datetime
from typing import Any

from dateutil import parser, tz

from etude.text import lexicon

MAX_TIMESTAMP = 80  # characters
MAX_SECONDS = 1e11  # since 1970. A greater number is in a finer unit

COMPACT = re.compile(r"20\d\d[01]\d[0-3]\d(?:\d{4}|\d{6}|\d{9})?")
NUMBER = re.compile(r"\d+(?:\.\d+)?(?:[eE]\+?\d+)?")
RFC_2822 = re.compile(r"\w{3}, \d\d? \w{3} \d{4} [\d:]+ [ECMP][SD]T")
# In JavaScript's `GMT+0800` the sign is the offset's, and dateutil would reverse it as POSIX does.
NAME_OF_OFFSET = re.compile(r"(?:GMT|UTC)(?=[+-]\d)|\(.*\)$")
# Where the two readings agree, the text leaves nothing to guess.
READINGS = ((datetime(2001, 1, 1), False), (datetime(2002, 3, 2), True))


def parse_time(value: Any) -> datetime | None:
    """Return a time in UTC, or None if it cannot be read or could mean two days.

    A number is time since 1970, in any unit. A time with no zone is taken as UTC.
    """
    text = str(value).strip() if type(value) in (str, int, float) else ""
    if not 0 < len(text) <= MAX_TIMESTAMP:
        return None
    try:
        moment = _from_number(text) if NUMBER.fullmatch(text) else _from_text(text)
        if moment is None:
            return None
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, ArithmeticError, OSError):
        return None


def _from_number(digits: str) -> datetime:
    if COMPACT.fullmatch(digits):
        return datetime.strptime(digits[:14].ljust(14, "0"), "%Y%m%d%H%M%S")
    count = float(digits)
    unit = next((unit for unit in (1, 1e3, 1e6) if count / unit < MAX_SECONDS), 1e9)
    return datetime.fromtimestamp(count / unit, UTC)


def _from_text(text: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if RFC_2822.fullmatch(text):  # Only there does a name such as CST mean one zone
        return parsedate_to_datetime(text)
    text = lexicon.regex("timestamps.date").sub(r"\1-\2-\3 ", NAME_OF_OFFSET.sub("", text))
    starts_with_year = text[:4].isdecimal()
    first, second = (
        parser.parse(
            text, default=default, dayfirst=day_first and not starts_with_year, tzinfos=_zone
        )
        for default, day_first in READINGS
    )
    return first if first == second else None


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    if name and offset is None:
        raise ValueError(f"{name} may be one of several zones")
    return None if offset is None else tz.tzoffset(name, offset)
