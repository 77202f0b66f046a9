"""The operators that find what a text, such as the agent's statement, speaks of."""

import json
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from etude.dsl.functions import Missing, Value, as_list, as_text, show
from etude.text.lexicon import names_a_status, names_an_identity
from etude.text.quoting import is_number, place_of, terms_of
from etude.text.tokens import cache_by_length

MAX_MARK = 100  # characters
MIN_IDENTIFIER = 4  # characters

_names_an_identity = lru_cache(maxsize=4096)(names_an_identity)

_Rank = tuple[int, bool]
"""How weakly a value marks its item: its depth, and whether it is other than an id."""


def states(text: Value, value: Value) -> bool:
    """Return whether a text quotes a value, or each item of a list."""
    values = value if isinstance(value, list) else [value]
    return all(place_of(item, as_text(text)) is not None for item in values)


def named(items: Value, text: Value) -> list[Value]:
    """Return the items that a text singles out, in the order in which it speaks of them.

    A text names an item by quoting a value that no other item has. Only the strongest kind of such
    value counts, so an id outweighs a colour. An item that has no rival needs no naming.
    """
    if len(as_list(items)) == 1:
        return list(items)
    if not (indexes := _indexes_named(json.dumps([items, as_text(text)], ensure_ascii=False))):
        raise Missing(lambda: f"{show(text)} names none of {show(items)}")
    return [items[index] for index in indexes]


@cache_by_length(2048)
def _indexes_named(both: str) -> tuple[int, ...]:
    """Take the items and the text as JSON, to be cached: every check of a record asks again."""
    items, text = json.loads(both)
    marks = [list(_marks(item, "", 0)) for item in items]
    owners = Counter(value for own in marks for value in {value for _, value in own})
    quoted = sorted(
        (rank, place, index)
        for index, own in enumerate(marks)
        for rank, value in own
        if owners[value] == 1 and (place := place_of(value, text)) is not None
    )
    strongest = (index for rank, _, index in quoted if rank == quoted[0][0])
    return tuple(dict.fromkeys(strongest))


def is_identifier(field: str, value: Value) -> bool:
    """Return whether a value says who or which, by its field's name or by its own form."""
    if type(value) not in (str, int):
        return False
    is_a_code = isinstance(value, str) and " " not in value and len(value) >= MIN_IDENTIFIER
    return _names_an_identity(field) or (is_a_code and any(map(str.isdigit, value)))


def _marks(data: Value, field: str, depth: int) -> Iterator[tuple[_Rank, Value]]:
    """Yield the values by which a text might name an item. Of a long text, they are its numbers."""
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _marks(value, key, depth + 1)
    elif isinstance(data, list):
        for value in data:
            yield from _marks(value, field, depth + 1)
    elif isinstance(data, str) and (len(data) > MAX_MARK or field == "result"):
        yield from (((depth, True), term) for term in terms_of(data) if is_number(term))
    elif is_identifier(field, data):
        yield (depth, False), data
    elif not names_a_status(field) and not isinstance(data, bool):
        yield (depth, True), data
