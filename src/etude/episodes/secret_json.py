"""The literals of a JSON text, each with what its place says that it is.

A telling name covers all that is under it, the value beside it in a pair, and its column.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from etude.episodes.secret_names import SecretKind, kind_beside, kind_named, kind_under

JSON_START = re.compile(r'\s*[\[{"]')
JSON_LITERAL = re.compile(r'"(?:[^"\\]++|\\.)*+"|-?\d[\d.eE+-]*')

_NAMING = re.compile(r"(?i:name|key|field|label)$")
_VALUE = re.compile(r"(?i:values?)$")
_HEADERS = re.compile(r"(?i:columns?|cols|headers?|fields|keys|names)$")


class Label(NamedTuple):
    """What a value is called where it stands."""

    name: str = ""
    kind: SecretKind | None = None
    columns: tuple[str, ...] = ()
    """The headings of its cells, if it is a row or holds rows."""


UNLABELLED = Label()

_Labelled = tuple[Any, Label]


class _Object(list[tuple[str, Any]]):
    """An object's members in order, with any that repeat a key."""


_decode = json.JSONDecoder(
    object_pairs_hook=_Object, parse_int=str, parse_float=str, strict=False
).decode


def literals_in(text: str, label: Label = UNLABELLED) -> list[tuple[str, Label]] | None:
    """Return the keys, strings and numbers in the order of `JSON_LITERAL`. None if not JSON."""
    if not JSON_START.match(text):
        return None
    try:
        stack = [(_decode(text), label)]
    except (ValueError, RecursionError):
        return None
    found = []
    while stack:
        data, label = stack.pop()
        if isinstance(data, str):
            found.append((data, label))
        elif isinstance(data, list):
            inner = _members(data, label) if isinstance(data, _Object) else _items(data, label)
            stack += reversed(list(inner))
    return found


def _members(members: _Object, outer: Label) -> Iterator[_Labelled]:
    """Yield each key and each value. `{"name": "DB_PASSWORD", "value": …}` names its value."""
    is_manifest = ("kind", "Secret") in members  # of Kubernetes
    has_value = any(_VALUE.search(key) for key, _ in members)
    name = _telling_name(members) if has_value else ""
    headings = _headings(members)
    for key, value in members:
        yield key, UNLABELLED
        label = Label(key, kind_under(outer.name, outer.kind, key))
        if is_manifest and key in ("data", "stringData"):
            label = Label(key, "key")
        elif name and _VALUE.search(key):
            label = Label(name, kind_named(name))
        elif headings and not _HEADERS.search(key):
            label = label._replace(columns=headings)
        yield value, label


def _telling_name(members: _Object) -> str:
    names = (value for key, value in members if isinstance(value, str) and _NAMING.search(key))
    return next(filter(kind_named, names), "")


def _headings(members: _Object) -> tuple[str, ...]:
    """Return the names of the columns that an object lists, as texts or as records with a name."""
    for key, value in members:
        if isinstance(value, list) and _HEADERS.search(key):
            names = [
                dict(item).get("name") if isinstance(item, _Object) else item for item in value
            ]
            if _is_a_header(names):
                return tuple(map(str, names))
    return ()


def _is_a_header(row: Sequence[Any]) -> bool:
    return all(isinstance(cell, str) for cell in row) and any(map(kind_named, row))


def _items(items: list[Any], outer: Label) -> Iterator[_Labelled]:
    """Yield each item: as a row, a cell under a heading, or the value after a name or an option."""
    own = Label(outer.name, kind_under(outer.name, outer.kind))
    if items and all(type(item) is list for item in items):
        has_header = not outer.columns and _is_a_header(items[0])
        # Of two columns, a telling first one is more likely a name beside its value.
        if has_header and (len(items[0]) != 2 or not kind_named(items[0][0])):
            yield items[0], UNLABELLED
            own, items = own._replace(columns=tuple(items[0])), items[1:]
        else:
            own = own._replace(columns=outer.columns)
        yield from ((row, own._replace(columns=own.columns or _as_pair(row))) for row in items)
    elif len(items) == len(outer.columns) and not any(isinstance(item, list) for item in items):
        for item, heading in zip(items, outer.columns, strict=True):
            yield item, Label(heading, kind_named(heading) or own.kind)
    else:
        for before, item in zip([None, *items], items, strict=False):
            yield item, _after(before, item, len(items)) or own


def _as_pair(row: list[Any]) -> tuple[str, ...]:
    """Return the headings of a row such as `["password", …]`, in a list of pairs."""
    is_pair = len(row) == 2 and isinstance(row[0], str) and kind_named(row[0])
    return ("", row[0]) if is_pair else ()


def _after(before: Any, item: Any, length: int) -> Label | None:
    """Return the label of the value after an option, or after the name in a pair."""
    if not (isinstance(before, str) and isinstance(item, str)) or item.startswith("-"):
        return None
    if before.startswith("--"):
        return Label(before, kind_named(before))
    return Label(before, kind) if length == 2 and (kind := kind_beside(before)) else None
