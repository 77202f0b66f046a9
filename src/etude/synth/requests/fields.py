"""Slots and wordings for JSON requests: each field is a slot, or has one of a few values."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from etude.dsl.functions import Value
from etude.match.fields import Path, fields_of
from etude.runtime.checks import leaves
from etude.skills.request import FixedField, escape
from etude.synth.costs import MIN_TASKS_SHARING
from etude.synth.examples import Example
from etude.synth.values.column import MAX_CATEGORIES
from etude.text.tokens import name_words


def with_fields(examples: Sequence[Example]) -> list[Example]:
    """Return the examples with a slot for each field."""
    names = names_of_fields(examples)
    return [
        replace(example, slots={names[path]: value for path, value in _fields(example).items()})
        for example in examples
    ]


def names_of_fields(examples: Sequence[Example]) -> dict[Path, str]:
    """Return for each field the shortest end of its path that tells it from the others."""
    paths = list(dict.fromkeys(path for example in examples for path in _fields(example)))
    ends = Counter(path[-size:] for path in paths for size in range(1, len(path) + 1))
    names: dict[Path, str] = {}
    for path in paths:
        end = next((path[-n:] for n in range(1, len(path)) if ends[path[-n:]] == 1), path)
        name = re.sub(r"\W", "_", "_".join(end)) or "value"
        names[path] = f"{name}_{len(names)}" if name in names.values() else name
    return names


def closed_fields(examples: Sequence[Example]) -> dict[Path, FixedField]:
    """Return the fields that only ever had a few values, each of them in several tasks."""
    tasks: defaultdict[Path, defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for example in examples:
        for path, value in _fields(example).items():
            tasks[path][json.dumps(value)].add(example.task)
    fewest, found = min(MIN_TASKS_SHARING, len({example.task for example in examples})), {}
    for path, values in tasks.items():
        shared = sorted(value for value in values if len(values[value]) >= fewest)
        if shared and len(values) <= MAX_CATEGORIES and len(values) - len(shared) <= 1:
            required = all(path in _fields(example) for example in examples)
            found[path] = FixedField(
                field=path, values=tuple(map(json.loads, shared)), required=required
            )
    return found


def labels_of(example: Example) -> tuple[tuple[Path, str], ...]:
    """Return its fields, each with its value if that is a word which no call is given."""
    passed = [value for move in example.moves for _, value in leaves(move.call.arguments)]
    return tuple(
        (path, value if _is_label(value) and value not in passed else "")
        for path, value in sorted(_fields(example).items())
    )


def wording_of_fields(fixed: Sequence[FixedField], slots: dict[Path, str]) -> str:
    """Return the request as a person may read it, such as `type: paid, customer: {customer}`."""
    shown = {entry.field: " or ".join(map(str, entry.values)) for entry in fixed}
    parts = [escape(f"{'.'.join(path)}: {text}") for path, text in shown.items()]
    parts += [f"{escape('.'.join(path))}: {{{name}}}" for path, name in slots.items()]
    return "JSON with " + ", ".join(parts)


def _is_label(value: Value) -> bool:
    is_one_word = isinstance(value, str) and value.split() == [value] and "@" not in value
    return is_one_word and all(word.isalpha() for word in name_words(value))


def _fields(example: Example) -> dict[Path, Value]:
    return fields_of(example.request) or {}
