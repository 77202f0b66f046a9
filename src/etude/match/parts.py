"""Cutting a request into the user's own parts, a plan that needs no planner and drops no word."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import combinations, product
from typing import NamedTuple

from etude.dsl.functions import Value
from etude.match.parser import MAX_CHARACTERS
from etude.skills.pipeline import Pipeline
from etude.text.requests import asks_in_turn, first_request_at, joints, values_in
from etude.text.values import is_distinctive

MAX_JOINTS = 12

_SENTENCE_END = " .。"

PartTest = Callable[[str], bool]


class Part(NamedTuple):
    """A part of a request, with the pipeline that answers it and the values of its slots."""

    text: str
    pipeline: Pipeline
    values: Mapping[str, Value]


class _Cutting(NamedTuple):
    understood: int
    """In characters."""
    parts: tuple[str, ...]


def parts_of(
    request: str, understands: PartTest, may_fit: PartTest = lambda part: False
) -> list[str]:
    """Return two or more parts that make up the whole request, or else none.

    A pipeline understands each, or may fit it. Dynamic programming over the joints finds the cut
    that has the most understood, in the fewest parts.
    """
    if len(request) > MAX_CHARACTERS:
        return []
    cuts = [*joints(request), (len(request), len(request))]

    @cache
    def best_from(start: int) -> _Cutting | None:
        if start == len(request):
            return _Cutting(0, ())
        ways = []
        for end, onward in cuts:
            if end > start and (rest := best_from(onward)):
                is_understood = understands(part := request[start:end])
                if is_understood or (not asks_in_turn(part) and may_fit(part)):
                    understood = rest.understood + (len(part) if is_understood else 0)
                    ways.append(_Cutting(understood, (part, *rest.parts)))
        return max(ways, key=lambda way: (way.understood, -len(way.parts)), default=None)

    best = best_from(first_request_at(request)) if 1 < len(cuts) <= MAX_JOINTS + 1 else None
    return list(best.parts) if best and len(best.parts) > 1 else []


def are_separate_tasks(parts: Sequence[Part], is_write: Callable[[str], bool]) -> bool:
    """Return whether each part may be done in turn, however it was matched to its pipeline.

    What follows free text could as well be more of it. And one task said twice about one record, as
    in a subject line and a body, is not two tasks.
    """
    if any(map(_ends_in_free_text, parts[:-1])):
        return False
    distinct = {(id(part.pipeline), repr(part.values)): part for part in parts}
    writes = [
        set(product(filter(is_write, part.pipeline.tools), _subjects(part)))
        for part in distinct.values()
    ]
    return not any(first & second for first, second in combinations(writes, 2))


def _ends_in_free_text(part: Part) -> bool:
    slots = part.pipeline.request.slots if part.pipeline.request else {}
    text = part.text.rstrip(_SENTENCE_END)
    return any(
        slots[name].is_prose and text.endswith(value.rstrip(_SENTENCE_END))
        for name, given in part.values.items()
        for value in _as_texts(given)
    )


def _subjects(part: Part) -> list[str]:
    """Return the ids and names that a part gives or, if it has none, all its values as one."""
    values = [value for given in part.values.values() for value in _as_texts(given)]
    return list(filter(is_distinctive, values)) or [repr(values)]


def _as_texts(given: Value) -> list[str]:
    """Return a slot's value, or each of them if it lists several."""
    return [str(value) for value in (given if isinstance(given, list) else [given])]


def needs_a_plan(request: str, understands: PartTest) -> bool:
    """Return whether a request lists things to do, or has a known task beside another value."""
    halves = [(request[:end], request[start:]) for end, start in joints(request)[:MAX_JOINTS]]
    return asks_in_turn(request) or any(
        understands(known) and values_in(other)
        for first, second in halves
        for known, other in ((first, second), (second, first))
    )
