"""Cutting a request into the user's own parts, a plan that needs no planner and drops no word."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from etude.text.requests import asks_in_turn, first_request_at, joints, values_in

MAX_JOINTS = 12

PartTest = Callable[[str], bool]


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


def needs_a_plan(request: str, understands: PartTest) -> bool:
    """Return whether a request lists things to do, or has a known task beside another value."""
    halves = [(request[:end], request[start:]) for end, start in joints(request)[:MAX_JOINTS]]
    return asks_in_turn(request) or any(
        understands(known) and values_in(other)
        for first, second in halves
        for known, other in ((first, second), (second, first))
    )
