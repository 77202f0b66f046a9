"""Finding the values of one occasion in a text, and putting named variables in their place.

Learners and curation all find values here. Each then decides which of them should vary.
"""

import re
from collections.abc import Container, Iterator, Mapping
from itertools import count, pairwise
from typing import Literal, NamedTuple

from etude.text.templates import is_code, pieces
from etude.text.values import DATE, EMAIL, to_number

NAME = re.compile(r"(?<![\w'’-])[A-ZÀ-ÖØ-Þ][^\W\d]*(?:[ '’-][A-ZÀ-ÖØ-Þ][^\W\d]*)*(?!\w)")
MAX_AMBIGUOUS = 3
"""Without its `#`, an id of so few characters could be any number."""

_TELLING = re.compile(r"\d\D*\d\D*\d|\w@\w")


class FoundValue(NamedTuple):
    text: str
    kind: Literal["date", "number", "email", "id"]
    start: int

    @property
    def bare(self) -> str:
        return self.text.lstrip("#$€£¥")

    @property
    def is_telling(self) -> bool:
        """Whether it is an address or has three digits, and so is unlikely to recur by chance."""
        return bool(_TELLING.search(self.text))


def dates_in(text: str) -> Iterator[FoundValue]:
    return (FoundValue(found[0], "date", found.start()) for found in re.finditer(DATE, text))


def codes_in(text: str) -> Iterator[FoundValue]:
    """Yield each number, address, id and path."""
    for piece in pieces(text):
        if not is_code(code := text[piece.start : piece.end]):
            continue
        if to_number(code) is not None and not code.startswith("#"):
            yield FoundValue(code, "number", piece.start)
        else:
            yield FoundValue(code, "email" if re.match(EMAIL, code) else "id", piece.start)


def full_names(text: str) -> Iterator[str]:
    """Yield each two capitalised words in a row."""
    for found in NAME.finditer(text):
        yield from map(" ".join, pairwise(found[0].split()))


def stands_in(value: str, text: str) -> bool:
    """Return whether a text holds a value whole: 42 is not in 142."""
    return value in text and bool(re.search(rf"(?<!\w){re.escape(value)}(?!\w)", text, re.ASCII))


def variable_name(label: str) -> str:
    return re.sub(r"\W+", "_", label.lower()).strip("_")


def free_name(wish: str, taken: Container[str], separator: str = "_") -> str:
    """Return the name or, if it is taken, the first of `name_2`, `name_3` and so on that is not."""
    if wish not in taken:
        return wish
    numbered = (f"{wish}{separator}{number}" for number in count(2))
    return next(name for name in numbered if name not in taken)


def with_variables(text: str, values: Mapping[str, str]) -> str:
    """Return the text with `{name}` wherever that name's value stands, the longest value first."""
    for name, value in sorted(values.items(), key=lambda pair: -len(pair[1])):
        bare, sign = value.removeprefix("#"), ""
        if bare != value:  # `#1234` in a request is `1234` in a call.
            sign = "#?" if len(bare) > MAX_AMBIGUOUS else "#"
        whole = rf"(?<![A-Za-z0-9$€£¥]){sign}{re.escape(bare)}(?![A-Za-z0-9]|[.,]\d)"
        text = re.sub(whole, f"{{{name}}}", text, flags=re.IGNORECASE)
    return text
