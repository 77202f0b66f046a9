"""The operators that find values in text, or put them into it."""

import re

from etude.dsl.functions import Unsure, Value, as_number, as_text, show
from etude.text.extraction import find, gist
from etude.text.values import CAPITALISED

_NAMES = re.compile(rf"(?<=[a-z,] ){CAPITALISED}")


def one_value(value: Value, marks: str) -> str:
    """Return a value that is safe inside a text, which may be a command, a query or a page.

    Only the punctuation that the examples put there is known to leave it one value.
    """
    text = as_text(value)
    strange = {c for c in text if not c.isalnum() and c not in marks and c not in "._-@"}
    if strange or not text or ".." in text or "--" in text or text.startswith("-"):
        raise Unsure(f"{show(text)} might not stay one value inside a longer text")
    return text


def without_names(text: Value) -> str:
    """Return the gist of a message, without the names in it."""
    return gist(_NAMES.sub("", as_text(text)))


def find_in(text: Value, form: str, before: str, after: str, prefix: str, length: Value) -> Value:
    """Return the values of a form in a text or, of several texts, in the latest that has any."""
    texts = [item for item in text if isinstance(item, str)] if isinstance(text, list) else [text]
    size = int(as_number(length))
    found = (find(as_text(item), form, before, after, prefix, size) for item in reversed(texts))
    return next(filter(None, found), [])


def lines(text: Value) -> list[str]:
    return [line.strip() for line in as_text(text).splitlines() if line.strip()]
