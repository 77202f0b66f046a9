"""Finding where the arguments of reads come from: earlier results, or what the user said."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, product

from etude.dsl.functions import Value
from etude.dsl.phrases import noun_for
from etude.dsl.terms import Expr, Term, constant, expr, substitute
from etude.episodes.episode import Call
from etude.episodes.redaction import is_redacted
from etude.language.values import is_distinctive
from etude.learn.reads.extractors import FOUND, learn_extractor
from etude.learn.reads.moments import Moment

FEWEST_TASKS = 3
MAX_SOURCES = 5
MAX_LEAVES = 3000

EVERY, ENTRY = "[*]", "{*}"
TEXT, FIXED = "(text)", "(fixed)"

Path = tuple[str | int, ...]
Origin = tuple[str, Path]
"""A tool and a path in its results; or `TEXT` and a tool, or none for the user; or `FIXED`."""
Loops = tuple[tuple[str, Expr], ...]
"""Item names and their lists, from the outside in."""


@dataclass(frozen=True, eq=False)
class Source:
    """A way to propose calls of one tool, before any guard."""

    tool: str
    loops: Loops
    arguments: dict[str, Term]


def sources_for(tool: str, moments: Sequence[Moment]) -> list[Source]:
    uses: defaultdict[tuple[tuple[str, Origin], ...], list[tuple[Moment, Call]]] = defaultdict(list)
    for moment in moments:
        for call in (call for call in moment.reads if call.name == tool):
            choices = [
                [(name, origin) for origin in _origins(value, moment)]
                for name, value in sorted(call.arguments.items())
            ]
            for origins in islice(product(*choices), 64):
                uses[origins].append((moment, call))
    support = {origins: len({moment.task for moment, _ in uses[origins]}) for origins in uses}
    ranked = sorted(uses, key=lambda origins: (-support[origins], repr(origins)))
    sources = (
        _source(tool, dict(origins), uses[origins], moments)
        for origins in ranked
        if support[origins] >= FEWEST_TASKS
    )
    return list(islice(filter(None, sources), MAX_SOURCES))


def _origins(value: Value, moment: Moment) -> list[Origin]:
    found: list[Origin] = []
    for ref, results in moment.conversation.known.items():
        if ref.op not in ("earlier", "said"):
            continue
        tool = ref.name if ref.args else ""
        for result in results if tool else ():
            found += [(tool, path) for path in _index(_Same(result)).get(json.dumps(value), ())]
        texts = [result for result in results if isinstance(result, str) and result != value]
        is_findable = isinstance(value, str | int | float) and len(str(value)) > 1
        if is_findable and any(str(value) in text for text in texts):
            found.append((TEXT, (tool,)))
    borrowed = found and (isinstance(value, str) or is_distinctive(value))
    if not borrowed and not is_redacted(json.dumps(value)):
        found.append((FIXED, (json.dumps(value),)))
    return list(dict.fromkeys(found))


class _Same:
    """Makes data that is shared, and never changed, a cache key."""

    def __init__(self, data: Value) -> None:
        self.data = data

    def __hash__(self) -> int:
        return id(self.data)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.data is self.data


@lru_cache(maxsize=64)
def _index(result: _Same) -> dict[str, list[Path]]:
    paths = defaultdict(list)
    for path, leaf in islice(_leaves(result.data, ()), MAX_LEAVES):
        paths[json.dumps(leaf)].append(path)
    return paths


def _leaves(data: Value, path: Path) -> Iterator[tuple[Path, Value]]:
    if isinstance(data, dict) and is_keyed_by_data(data):
        for key, value in data.items():
            yield (*path, ENTRY, "key"), key
            yield from _leaves(value, (*path, ENTRY, "value"))
    elif isinstance(data, dict):
        for key, value in data.items():
            yield from _leaves(value, (*path, key))
    elif isinstance(data, list):
        is_row = path[-1:] == (EVERY,)
        for index, value in enumerate(data):
            yield from _leaves(value, (*path, index if is_row else EVERY))
    elif data is not None and not isinstance(data, bool):
        yield path, data


def is_keyed_by_data(data: dict[str, Value]) -> bool:
    alike = len(data) > 12 and len({type(value) for value in data.values()}) == 1
    return alike or any(re.search(r"\d\d|@", key) for key in data)


def _source(
    tool: str,
    origins: dict[str, Origin],
    uses: list[tuple[Moment, Call]],
    moments: Sequence[Moment],
) -> Source | None:
    loops: Loops = ()
    arguments: dict[str, Term] = {}
    varying = [name for name, (kind, _) in origins.items() if kind != FIXED]
    for name, (kind, path) in sorted(origins.items(), key=lambda pair: -len(pair[1][1])):
        if kind == FIXED:
            arguments[name] = constant(json.loads(str(path[0])))
        elif kind == TEXT:
            texts = expr("earlier", path[0]) if path[0] else expr("said")
            if not (
                extractor := _extractor(texts, name, uses, moments if len(varying) == 1 else ())
            ):
                return None
            found, value = extractor
            if len(varying) == 1:
                loops, arguments[name] = ((FOUND.name, found),), value
            else:
                arguments[name] = _with(value, expr("first", found, FOUND.name, True))
        else:
            own, arguments[name] = _follow(kind, path)
            if loops and loops[: len(own)] != own:
                if len(own) > 1:
                    return None
                latest = expr("get", expr("earlier", kind), -1)
                arguments[name] = substitute(arguments[name], expr("item", own[0][0]), latest)
            loops = loops or own
    return Source(tool, loops, {name: arguments[name] for name in uses[0][1].arguments})


def _extractor(
    texts: Expr, name: str, uses: list[tuple[Moment, Call]], moments: Sequence[Moment]
) -> tuple[Expr, Term] | None:
    samples = [(moment.conversation.known[texts], call.arguments[name]) for moment, call in uses]
    latest = {moment.episode: moment.conversation.known.get(texts, []) for moment in moments}
    # As large a share of all texts as of the samples, so that noise and hits can be weighed.
    share = max(len(samples) // 60, 1)
    every = [t for some in list(latest.values())[::share] for t in some if isinstance(t, str)]
    return learn_extractor(texts, samples, every if moments else None)


def _with(value: Term, found: Expr) -> Term:
    return (
        found
        if value == FOUND or not isinstance(value, Expr)
        else Expr(value.op, (found, *value.args[1:]))
    )


def _follow(tool: str, path: Path) -> tuple[Loops, Expr]:
    """The loops that reach every value at a path, and the value inside them."""
    loops: list[tuple[str, Expr]] = []

    def enter(collection: Expr, noun: str) -> Expr:
        name = noun if noun not in dict(loops) else f"{noun}_{len(loops)}"
        loops.append((name, collection))
        return expr("item", name)

    value = enter(expr("earlier", tool), "result")
    for part in path:
        if part in (EVERY, ENTRY):
            noun = noun_for(value if value != expr("item", "result") else loops[0][1])
            value = enter(
                value if part == EVERY else expr("entries", value), re.sub(r"\W", "_", noun)
            )
        else:
            value = expr("get", value, part)
    return tuple(loops), value
