"""The values of fields, as a person types them. Each parser raises ValueError with the cause."""

import csv
import json
import math
from collections.abc import Sequence
from decimal import Decimal

from etude.runtime.checks import HEADROOM
from etude.text.tokens import fold
from etude.text.values import to_date, to_number, to_rank

ABSENT = object()
"""What a field's text stands for when its key is to be taken out of the file."""


def are_plain(values: Sequence[object]) -> bool:
    """Return whether each is a number, a truth value, or a text that one line can hold as it is."""
    return all(
        isinstance(value, int | float)
        or (isinstance(value, str) and value.isprintable() and value == value.strip() != "")
        for value in values
    )


def as_typed(value: object) -> str:
    if isinstance(value, float):
        return format(Decimal(f"{value:.15g}"), "f")  # with no exponent, and no rounding noise
    return value if isinstance(value, str) else json.dumps(value)


def as_typed_list(values: Sequence[object]) -> str:
    """Return values with commas between them, quoted as in CSV where they hold one."""
    texts = []
    for text in map(as_typed, values):
        needs_quotes = any(mark in text for mark in ',，、"')
        texts.append('"' + text.replace('"', '""') + '"' if needs_quotes else text)
    return ", ".join(texts)


def parse_values(like: Sequence[object], text: str) -> list[object]:
    if '"' not in text:
        text = text.replace("，", ",").replace("、", ",")
    parts = next(csv.reader([text], skipinitialspace=True), [])
    return [parse_value(like, part.strip()) for part in parts if part.strip()]


def parse_value(like: Sequence[object], text: str) -> object:
    """Return a text as a value of the type that these others have."""
    known = {as_typed(value): value for value in like}
    if text in known:
        return known[text]
    if all(isinstance(value, bool) for value in like):
        if fold(text) not in ("true", "false"):
            raise ValueError("must be true or false")
        return fold(text) == "true"
    return (
        parse_words(text) if any(isinstance(value, str) for value in like) else parse_number(text)
    )


def parse_words(text: str) -> str:
    if not text:
        raise ValueError("must not be empty")
    return text


def parse_template(text: str) -> object:
    return text or ABSENT


def parse_number(text: str) -> float:
    if (number := to_number(text)) is None:
        raise ValueError("must be a number, such as 1250.50")
    return number


def parse_open_bound(text: str) -> float | None:
    return parse_number(text) if text else None


def parse_bound(text: str) -> object:
    if to_number(text) is not None:
        return to_number(text)
    if (moment := text if to_rank(text) else to_date(text)) is None:
        raise ValueError("must be a number, or a date such as 2030-01-31")
    return moment


def parse_limit(text: str) -> float:
    """Return the stored `largest` that lets this very amount pass, whatever the rounding."""
    largest = parse_number(text) / HEADROOM
    return (
        largest if HEADROOM * largest >= parse_number(text) else math.nextafter(largest, math.inf)
    )
