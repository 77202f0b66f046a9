"""Every call that a source could have proposed, and the conditions that held at the time.

Rows are grouped by episode and call, in order of time, and a set of rows is the bits of an
integer. A guard proposes each call at the first row of its group where it holds.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from etude.dsl.evaluate import Bindings, evaluate
from etude.dsl.functions import Unsure, Value, as_list
from etude.dsl.terms import (
    Term,
    constant,
    expr,
    field_name,
    free_items,
    is_op,
    negation,
    walk,
)
from etude.episodes.episode import call_key
from etude.language.lexicon import names_a_status
from etude.language.values import is_plain
from etude.learn.reads.moments import Moment
from etude.learn.reads.sources import Loops, Path, Source, is_keyed_by_data

MAX_ITEMS = 100
MAX_ROWS = 20_000
MAX_FIELDS = 8

SAID = expr("said")
LAST_SAID = expr("get", SAID, -1)
_FACTS = ("called", "just_after", "has_written")

Scopes = tuple[Bindings, ...]


@dataclass(frozen=True)
class Row:
    moment: Moment
    key: str
    scopes: Scopes
    """What is known at each depth of the loops."""
    path: Path
    """Which item it is at each depth. Results are only ever added, so this holds all episode."""


@dataclass(frozen=True)
class Condition:
    term: Term
    rows: int
    cost: float


class Chances:
    def __init__(self, source: Source, moments: Sequence[Moment], intents: Sequence[str]) -> None:
        self.source = source
        groups = defaultdict(list)
        for row in islice((r for moment in moments for r in _rows(source, moment)), MAX_ROWS):
            groups[row.moment.episode, row.key].append(row)
        # A spare bit ends each group, so that a borrow never runs into the next.
        self.rows: list[Row | None] = [row for group in groups.values() for row in (*group, None)]
        self.every = self.where(row is not None for row in self.rows)
        self._ends = self.where(row is None for row in self.rows)
        self._starts = (self._ends << 1 | 1) & self.every
        self.used = self.where(bool(row and row.key in row.moment.coming) for row in self.rows)
        self._partitions: dict[tuple[int, bool], list[tuple[Bindings, int]]] = {}
        self.conditions = [
            c for term, cost in self._terms(moments, intents) for c in self._both(term, cost)
        ]

    @staticmethod
    def where(flags: Iterable[bool]) -> int:
        return int("".join("1" if flag else "0" for flag in flags)[::-1] or "0", 2)

    def firsts(self, rows: int) -> int:
        padded = rows | self._ends
        return padded & ~(padded - self._starts) & self.every

    def listed(self, rows: int) -> list[Row]:
        bits = bin(rows)[:1:-1]
        return [row for row, bit in zip(self.rows, bits, strict=False) if row and bit == "1"]

    def _both(self, term: Term, cost: float) -> Iterator[Condition]:
        items = [expr("item", name) for name, _ in self.source.loops]
        depth = max((items.index(item) + 1 for item in free_items(term)), default=0)
        of_the_moment = any(part.op in _FACTS for part in walk(term))
        holds = {True: 0, False: 0}
        for scope, rows in self._alike(depth, of_the_moment):
            try:
                holds[bool(evaluate(term, scope))] |= rows
            except Unsure:  # `suppress` is slow enough to show here
                continue
        for rows, test in ((holds[True], term), (holds[False], negation(term))):
            if rows and rows != self.every:
                yield Condition(test, rows, cost)

    def _alike(self, depth: int, of_the_moment: bool) -> list[tuple[Bindings, int]]:
        """Rows that a condition cannot tell apart, so that it is evaluated once for them all."""
        if (depth, of_the_moment) not in self._partitions:
            scopes: dict[object, Bindings] = {}
            members: defaultdict[object, int] = defaultdict(int)
            for index, row in enumerate(self.rows):
                if row:
                    said = row.moment.episode, len(row.scopes[0][SAID])
                    key = row.moment if of_the_moment else said, row.path[:depth]
                    scopes.setdefault(key, row.scopes[depth])
                    members[key] |= 1 << index
            self._partitions[depth, of_the_moment] = [(scopes[k], members[k]) for k in scopes]
        return self._partitions[depth, of_the_moment]

    def _terms(
        self, moments: Sequence[Moment], intents: Sequence[str]
    ) -> Iterator[tuple[Term, float]]:
        facts = Counter(ref for moment in moments for ref in moment.conversation.known)
        for ref, _ in facts.most_common(40):
            if ref.op in _FACTS:
                yield ref, 1
        for word in intents:
            yield expr("mentioned", word, SAID, 1), 1
        sample = list(filter(None, self.rows))[:: len(self.rows) // 300 + 1]
        for depth, (name, collection) in enumerate(self.source.loops, 1):
            item = expr("item", name)
            fields = _fields(item, [row.scopes[depth][item] for row in sample])
            for field, values in fields.items():
                yield from _about_field(field, values, collection, name)
            if collection.op not in ("earlier", "find"):
                for size in (1, 2, 3, 4, 6):
                    yield expr("above", expr("count", collection), size, size + 1), 1.2
                yield expr("equal", item, expr("get", collection, 0)), 1.2


def _about_field(
    field: Term, values: list[str], collection: Term, name: str
) -> Iterator[tuple[Term, float]]:
    counts = Counter(values)
    is_label = len(counts) <= 5 and len(values) >= 10 and all(map(is_plain, counts))
    if is_label or (names_a_status(field_name(field)) and len(counts) <= 8):
        for value in sorted(counts):
            yield expr("equal", field, constant(value)), 1.2
        return
    shares = (1,) if any(c.isdigit() for value in values[:20] for c in value) else (1, 0.5, 0.1)
    for share in shares:
        mention = expr("mentioned", field, SAID, share)
        yield mention, 1
        yield expr("mentioned", field, LAST_SAID, share), 1.1
        if not is_op(collection, "earlier", "find"):
            mentioned = expr("each", collection, name, mention, expr("item", name))
            yield expr("present", mentioned), 1.2
            yield expr("above", expr("count", mentioned), 2, 3), 1.2
    if shares != (1,) and not is_op(collection, "earlier", "find"):
        siblings = expr("each", collection, name, True, field)
        yield expr("mentioned_within", field, siblings, SAID), 1.2


def _rows(source: Source, moment: Moment) -> Iterator[Row]:
    for scopes, path in islice(_scopes(source.loops, (moment.conversation.known,), ()), MAX_ITEMS):
        with suppress(Unsure):
            values = {name: evaluate(term, scopes[-1]) for name, term in source.arguments.items()}
            if (key := call_key(source.tool, values)) not in moment.conversation.made:
                yield Row(moment, key, scopes, path)


def _scopes(loops: Loops, outer: Scopes, path: Path) -> Iterator[tuple[Scopes, Path]]:
    if not loops:
        yield outer, path
        return
    name, collection = loops[0]
    with suppress(Unsure):
        for index, item in enumerate(as_list(evaluate(collection, outer[-1]))):
            scopes = (*outer, {**outer[-1], expr("item", name): item})
            yield from _scopes(
                loops[1:], scopes, (*path, item if collection.op == "find" else index)
            )


def _fields(item: Term, values: list[Value]) -> dict[Term, list[str]]:
    """The short texts in an item, by where they are."""
    found: defaultdict[Term, list[str]] = defaultdict(list)
    for value in values:
        parts: list[tuple[Term, Value]] = [(item, value)]
        if isinstance(value, dict) and not is_keyed_by_data(value):
            parts = [(expr("get", item, key), part) for key, part in value.items()]
        elif isinstance(value, list) and item != expr("item", "result"):
            parts = [(expr("get", item, index), part) for index, part in enumerate(value[:3])]
        for term, part in parts:
            if isinstance(part, str) and 0 < len(part) <= 100:
                found[term].append(part)
    common = [term for term in found if len(found[term]) >= len(values) / 2]
    return {term: found[term] for term in common[:MAX_FIELDS]}
