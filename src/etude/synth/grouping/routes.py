"""The routes by which runs reach their writes.

Two models, or one model twice, read different things on the way to the same writes. One route that
works is enough, so a procedure that does not fit all the runs is learned from those of one route.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from etude.episodes.results import data_in
from etude.runtime.checks import leaves
from etude.synth.examples import Example, Move
from etude.text.tokens import fold
from etude.text.values import is_distinctive

MAX_ROUTES = 3

Signature = tuple[str, ...]
"""A tool, and the names of its arguments, each with whether it stands in the request."""


def routes_among(examples: Sequence[Example]) -> Iterator[list[Example]]:
    """Yield the runs that took each route, without their other reads, the commonest first."""
    routes = dict.fromkeys(_route(example) for example in examples if example.writes)
    if len(routes) < 2 and all(_is_direct(example) for example in examples):
        return
    takers = {
        route: [example for example in examples if _takes(example, route)] for route in routes
    }
    tasks = {route: len({example.task for example in takers[route]}) for route in routes}
    ranked = sorted(routes, key=lambda route: (-tasks[route], -sum(map(len, route)), sorted(route)))
    for route in ranked[:MAX_ROUTES]:
        yield [_along(example, route) for example in takers[route]]


def _route(example: Example) -> frozenset[Signature]:
    return frozenset(_signature(move, example) for move in _needed_reads(example))


def _is_direct(example: Example) -> bool:
    return not example.writes or len(_along(example, _route(example)).moves) == len(example.moves)


def _takes(example: Example, route: frozenset[Signature]) -> bool:
    """Return whether a run took a route.

    A run with no write may have stopped on the way, and then shows when not to write.
    """
    if example.writes:
        return _route(example) == route
    return not route or any(_signature(move, example) in route for move in example.moves)


def _along(example: Example, route: frozenset[Signature]) -> Example:
    """Return the run without the reads that went to the route's tools and led nowhere."""
    tools = {tool for tool, *_ in route}
    needed = (
        _needed_reads(example) or [m for m in example.moves if _signature(m, example) in route][-1:]
    )
    kept = [m for m in example.moves if m.is_write or m in needed or m.call.name not in tools]
    moves = tuple(replace(move, position=at) for at, move in enumerate(kept))
    return replace(example, moves=moves)


def _needed_reads(example: Example) -> list[Move]:
    """Return the reads that gave the writes their values, by a backward slice."""
    wanted: set[str] = set()
    needed = []
    for move in reversed(example.moves):
        held = {str(value) for _, value in leaves(data_in(move.call.result or ""))}
        if move.is_write or wanted & held:
            if not move.is_write:
                needed.append(move)
            given = (str(v) for _, v in leaves(move.call.arguments) if is_distinctive(v))
            wanted = (wanted - held) | {value for value in given if value not in example.request}
    return needed[::-1]


def _signature(move: Move, example: Example) -> Signature:
    asked, given = fold(example.request), sorted(move.call.arguments.items())
    return move.call.name, *(f"{name} {fold(str(value)) in asked}" for name, value in given)
