"""The operators on lists and objects."""

import re
from collections.abc import Iterator

from etude.dsl.functions import (
    OMITTED,
    Missing,
    Unsure,
    Value,
    as_list,
    as_text,
    meaning,
    occurs,
    show,
)
from etude.episodes.results import data_in, yaml_in


def get(data: Value, key: Value) -> Value:
    """Return an object's field or a list's item."""
    if isinstance(data, dict) and (name := as_text(key)) in data:
        return data[name]
    if isinstance(data, list) and isinstance(key, int) and -len(data) <= key < len(data):
        return data[key]
    raise Missing(lambda: f"{show(data)} has no {show(key)}")


def nth(items: Value, place: Value) -> Value:
    """Return the item at a place that is counted from 1, as people count."""
    if type(place) is not int or not 1 <= place <= len(as_list(items)):
        raise Missing(lambda: f"{show(items)} has nothing at place {show(place)}")
    return items[place - 1]


def entries(data: Value) -> list[Value]:
    """Return an object as a list of `{"key": …, "value": …}`."""
    if not isinstance(data, dict):
        raise Missing(lambda: f"{show(data)} has no entries")
    return [{"key": key, "value": value} for key, value in data.items()]


def tree(items: Value, key: str) -> list[Value]:
    """Return each item followed by all that are under it, in preorder."""
    found = []
    for item in as_list(items):
        below = item.get(key) if isinstance(item, dict) else None
        found += [item, *tree(below or [], key)]
    return found


def object_of(*parts: Value) -> dict[str, Value]:
    """Return an object from alternating keys and values, without those that are left out."""
    pairs = zip(parts[::2], parts[1::2], strict=False)
    return {as_text(key): value for key, value in pairs if value is not OMITTED}


def from_yaml(text: Value) -> Value:
    data = text if isinstance(text, list) and not text else yaml_in(as_text(text))
    if data is None:
        raise Missing(lambda: f"{show(text)} is not YAML")
    return data


def lookup(key: Value, table: Value) -> Value:
    """Return the table's value for a key. A key that it lacks is a doubt."""
    for entry in entries(table):
        if meaning(entry["key"]) == meaning(key):
            return entry["value"]
    raise Unsure(f"is {show(key)}, which the examples never showed")


def record_in(data: Value, key: Value) -> Value:
    """Return the one record that names a key: an item, an entry, or a block or line of a text."""
    records = list(_records_naming(data, as_text(key)))
    if len(records) != 1:
        raise Unsure(lambda: f"{len(records)} records name {show(key)}, where the examples had one")
    return records[0]


def _records_naming(data: Value, key: str) -> Iterator[Value]:
    data = _parsed(data)
    if isinstance(data, str):
        blocks = re.split(r"\n\s*\n", data)
        parts = blocks if len(blocks) > 1 else data.splitlines()
        yield from (part for part in parts if len(parts) > 1 and occurs(key, part))
    elif isinstance(data, dict):
        for name, value in data.items():
            yield from [value] if name == key else _records_naming(value, key)
    elif isinstance(data, list):
        for item in (item for item in data if occurs(key, item)):
            fields = item.values() if isinstance(item, dict) else ()
            is_about_it = any(_is_one_value(field) and occurs(key, field) for field in fields)
            inner = [] if is_about_it else list(_records_naming(item, key))
            yield from inner or [item]


def _parsed(value: Value) -> Value:
    return data_in(value) if isinstance(value, str) else value


def _is_one_value(field: Value) -> bool:
    return not isinstance(_parsed(field), dict | list) and "\n" not in str(field)


def flat(lists: Value) -> list[Value]:
    return [item for inner in as_list(lists) for item in as_list(inner)]
