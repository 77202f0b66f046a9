"""Reading a JSON request, such as a webhook or a queue's message, field by field."""

from collections.abc import Iterator
from functools import lru_cache

from etude.dsl.functions import Value, same, show
from etude.episodes.results import data_in
from etude.match.slots import slot_value
from etude.skills.request import Request, Slot

Path = tuple[str, ...]


@lru_cache(maxsize=1024)
def fields_of(text: str) -> dict[Path, Value] | None:
    """Return a JSON object's values by path, with each list as one value; None for other text."""
    data = data_in(text) if text.lstrip().startswith("{") else None
    return dict(_flattened(data, ())) if data and isinstance(data, dict) else None


def read_fields(request: Request, fields: dict[Path, Value]) -> tuple[dict[str, Value], list[str]]:
    """Return the slots' values, and whatever is unlike the examples."""
    values, unlike, left = {}, [], dict(fields)
    for fixed in request.fixed:
        if fixed.field not in left:
            if fixed.required:
                unlike.append(f"has no {_named(fixed.field)}")
        elif not any(same(fields[fixed.field], seen) for seen in fixed.values):
            unlike.append(f"has {show(fields[fixed.field])} as its {_named(fixed.field)}")
        left.pop(fixed.field, None)
    for name, slot in request.slots.items():
        if slot.field not in left:
            if slot.required:
                unlike.append(f"has no {_named(slot.field)}")
        elif _fits(slot, value := left.pop(slot.field)):
            values[name] = value
        else:
            unlike.append(f"has {show(value)} as its {_named(slot.field)}")
    return values, unlike + [f"has a field {_named(path)}" for path in left]


def text_of(value: Value) -> str:
    """Return a plain value as a slot's shape sees it."""
    return value if isinstance(value, str) and value.strip() else show(value)


def _fits(slot: Slot, value: Value) -> bool:
    if slot.many or isinstance(value, list):
        return slot.many and isinstance(value, list)
    text = text_of(value)
    return slot_value(slot, text, 0, len(text)) is not None


def _flattened(data: dict[str, Value], path: Path) -> Iterator[tuple[Path, Value]]:
    for key, value in data.items():
        if value and isinstance(value, dict):
            yield from _flattened(value, (*path, key))
        else:
            yield (*path, key), value


def _named(path: Path) -> str:
    return f"`{'.'.join(path)}`"
