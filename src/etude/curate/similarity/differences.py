"""Whether two texts that look alike differ in something that matters.

In a copy, or in a short text, each changed word was chosen, so any change counts. Long guides that
were written apart differ in every sentence, so only a clash between them does.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from etude.curate.merge.blocks import LineKind
from etude.curate.similarity.neighbours import jaccard
from etude.curate.similarity.statements import GuideStatement, is_denial
from etude.curate.similarity.units import ComparedText, Unit, clauses_of

SHORT = 25  # sentences and lines of code
COPIED = 0.5  # the share of the shorter text that stands in the other
MAX_UNITS = 2_000
"""Two longer guides are merged only if one holds all of the other."""
MAIN_TOOL = 0.2  # the share of a text's names
TWIN, CLOSE_TWIN = 1 / 3, 0.6  # the share of two sentences' words
SHOWN = 70  # characters

REPLACED = "another step"
COMMENTS = ("# ", "// ")


@dataclass(frozen=True)
class Difference:
    kind: str
    ours: str = ""
    theirs: str = ""
    is_doubt: bool = False
    """Whether it may be only another way to say the same, which a model may rule on."""

    def __str__(self) -> str:
        """Show two long sentences from just before the place where they part."""
        same = sum(takewhile(bool, map(str.__eq__, self.ours, self.theirs)))
        start = max(same - SHOWN // 2, 0) if max(len(self.ours), len(self.theirs)) > SHOWN else 0
        sides = []
        for side in filter(None, (self.ours, self.theirs)):
            before, after = "…" if start else "", "…" if len(side) > start + SHOWN else ""
            sides.append(f'"{before}{side[start : start + SHOWN]}{after}"')
        return f"{self.kind}: {' and '.join(sides)}" if sides else self.kind


def gravest(differences: Iterable[Difference]) -> Difference | None:
    """Return a difference that certainly matters, if there is any, and otherwise a doubt."""
    doubt = None
    for found in differences:
        if not found.is_doubt:
            return found
        doubt = doubt or found
    return doubt


def differences(left: ComparedText, right: ComparedText) -> Iterator[Difference]:
    ours, theirs = _own(left, right), _own(right, left)
    is_short = min(len(left.units), len(right.units)) <= SHORT
    is_close = is_short or is_copy(left, right)
    if is_short or (is_close and _is_close_twin(left.description, right.description)):
        yield from _descriptions(left, right)
    else:
        yield from _clashes([left.description], [right.description], left, right)
    yield from _order(left, right, is_close)
    yield from _tools(left, right)
    for measure in sorted(left.amounts.keys() & right.amounts.keys()):
        a, b = left.amounts[measure], right.amounts[measure]
        if (measure or is_short) and a.keys() - b.keys() and b.keys() - a.keys():
            yield Difference("another amount", a[min(a.keys() - b)], b[min(b.keys() - a)])
    if not (ours and theirs):
        return
    if max(len(ours), len(theirs)) > MAX_UNITS:
        yield Difference("too long to compare")
    elif is_close:
        for mine, twin in _twins(ours, theirs, TWIN):
            is_loose = not (is_short or _is_close_twin(mine, twin))
            yield from (replace(d, is_doubt=d.is_doubt or is_loose) for d in _changes(mine, twin))
        yield from _replaced(left, right)
    else:
        yield from _clashes(ours, theirs, left, right)
        yield from _arguments(ours, theirs)


def is_copy(left: ComparedText, right: ComparedText) -> bool:
    shared = len(left.units.keys() & right.units.keys())
    return shared >= COPIED * max(min(len(left.units), len(right.units)), 1)


def _own(left: ComparedText, right: ComparedText) -> list[Unit]:
    return [unit for key, unit in left.units.items() if key not in right.units]


def _descriptions(left: ComparedText, right: ComparedText) -> Iterator[Difference]:
    """Yield how descriptions differ. One may be reworded in words that the other skill has."""
    a, b = left.description, right.description
    if not (a.text and b.text):
        return
    has_news = a.said.words - right.words and b.said.words - left.words
    is_all_it_says = len(left.units.keys() & right.units.keys()) < 3
    is_strict = has_news or is_all_it_says or a.said.words == b.said.words or _swap(a.said, b.said)
    yield from (found for found in _changes(a, b) if is_strict or not found.is_doubt)


def _order(left: ComparedText, right: ComparedText, is_close: bool) -> Iterator[Difference]:
    """Yield the shared steps that are out of order. In a copy, all but the bullets count."""
    ordered = ("stage", "step", "prose", "code") if is_close else ("stage", "step")
    places = {key: at for at, key in enumerate(right.single)}
    last: dict[tuple[str, LineKind], tuple[int, str]] = {}
    sections = left.sections & right.sections
    for key, unit in left.single.items():
        if key not in places:
            continue
        if (there := right.single[key].section) != unit.section:
            if is_close and {there, unit.section} <= sections:
                yield Difference("under another heading", unit.text)
        elif unit.kind in ordered:
            run = "" if unit.kind == "stage" else unit.section, unit.kind
            at, text = last.get(run, (-1, ""))
            if places[key] < at:
                yield Difference("another order", text, unit.text)
            last[run] = places[key], unit.text


def _tools(left: ComparedText, right: ComparedText) -> Iterator[Difference]:
    def own(a: ComparedText, b: ComparedText) -> list[str]:
        least = min(MAIN_TOOL * a.tools.total(), max(a.tools.values(), default=0))
        return [tool for tool, n in a.tools.most_common() if n >= least and tool not in b.pieces]

    if (ours := own(left, right)) and (theirs := own(right, left)):
        yield Difference("another tool or name", ours[0], theirs[0])


def _twins(
    ours: Sequence[Unit], theirs: Sequence[Unit], least: float
) -> Iterator[tuple[Unit, Unit]]:
    """Yield each of our sentences with those of theirs that share most of its words."""
    holders: defaultdict[str, list[Unit]] = defaultdict(list)
    for unit in theirs:
        for word in unit.said.words:
            holders[word].append(unit)
    for unit in ours:
        met = {twin: None for word in sorted(unit.said.words) for twin in holders.get(word, ())}
        shares = {twin: _share(unit.said, twin.said) for twin in met}
        if (best := max(shares.values(), default=0)) >= least:
            yield from ((unit, twin) for twin, share in shares.items() if share == best)


def _changes(left: Unit, right: Unit) -> Iterator[Difference]:
    """Yield the differences between a sentence and its copy."""
    a, b, texts = left.said, right.said, (left.text, right.text)
    if left.kind == right.kind == "code":
        yield Difference("another command", *texts, left.text.startswith(COMMENTS))
        return
    if left.is_negative != right.is_negative:
        yield Difference("a negation", *texts)
    if a.amounts != b.amounts:
        yield Difference("another amount", *texts)
    if a.names - b.names and b.names - a.names and left.kind not in ("heading", "stage"):
        yield Difference("another tool or name", *texts)
    if any(name.startswith("-") for name in a.names ^ b.names):
        yield Difference("another command", *texts)
    if a.limits != b.limits:
        yield Difference("another condition", *texts)
    shorter, longer = sorted((a.gist, b.gist), key=len)
    rest = iter(longer)
    if not all(word in rest for word in shorter):  # Words that were only added are kept
        yield Difference("other words", *texts, is_doubt=True)


def _clashes(
    ours: Sequence[Unit], theirs: Sequence[Unit], left: ComparedText, right: ComparedText
) -> Iterator[Difference]:
    """Yield the contradictions between clauses that were written apart."""
    for mine, twin in _twins(clauses_of(ours), clauses_of(theirs), CLOSE_TWIN):
        a, b, texts = mine.said, twin.said, (mine.text, twin.text)
        if len(a.words & b.words) < 2:
            continue
        if _denies(mine, twin, left) or _denies(twin, mine, right):
            yield Difference("a negation", *texts)
        if a.amounts - b.amounts and b.amounts - a.amounts:
            yield Difference("another amount", *texts)
        if a.names - right.pieces and b.names - left.pieces and a.words != b.words:
            yield Difference("another tool or name", *texts, is_doubt=True)
        if swap := _swap(a, b):
            if a.limits - b.limits and b.limits - a.limits:
                yield Difference("another condition", *texts)
            elif swap[0] in a.words - right.words and swap[1] in b.words - left.words:
                yield Difference("other words", *texts, is_doubt=True)


def _denies(unit: Unit, twin: Unit, own: ComparedText) -> bool:
    """Return whether it denies its twin, not in an aside nor in a guide that says it both ways."""
    if not unit.is_negative or twin.is_negative:
        return False
    is_flat = unit.said.words == twin.said.words and len(unit.said.words) > 2
    if not (is_flat or is_denial(unit.text)):
        return False
    return not any(
        _is_close_twin(twin, clause) and not clause.is_negative for clause in own.clauses
    )


def _arguments(ours: Sequence[Unit], theirs: Sequence[Unit]) -> Iterator[Difference]:
    """Yield commands that are the same but for a number."""

    def shapes(units: Sequence[Unit]) -> dict[str, str]:
        code = (unit.text for unit in units if unit.kind == "code" and len(unit.said.words) > 2)
        return {re.sub(r"\d+", "0", text): text for text in code if not text.startswith(COMMENTS)}

    a, b = shapes(ours), shapes(theirs)
    yield from (Difference("another amount", a[shape], b[shape]) for shape in a if shape in b)


def _replaced(left: ComparedText, right: ComparedText) -> Iterator[Difference]:
    """Yield steps that stand in the same place, and may have no word in common."""
    ours, theirs = _gaps(left, right), _gaps(right, left)
    shared = len(left.units.keys() & right.units.keys())
    is_procedure = shared > max(2, len(left.units) - shared, len(right.units) - shared)
    for (before, after), unit in ours.items():
        if twin := theirs.get((before, after)):
            kinds = {unit.kind, twin.kind}
            is_last = after is None or left.units[after].kind in ("heading", "stage")
            # What each adds after a procedure that they share is a remark, and both are kept.
            is_added = is_procedure or (shared > 2 and "heading" in kinds and len(kinds) > 1)
            is_remark = is_last and is_added and kinds <= {"prose", "bullet", "heading"}
            if kinds == {"code"}:
                yield Difference("another command", unit.text, twin.text)
            elif not is_remark and _share(unit.said, twin.said) < TWIN:
                yield Difference(REPLACED, unit.text, twin.text, is_doubt=True)


def _gaps(left: ComparedText, right: ComparedText) -> dict[tuple[object, object], Unit]:
    """Return the first unit of each stretch that the other lacks, by the shared units around it."""
    found: dict[tuple[object, object], Unit] = {}
    before, first = None, None
    for key, unit in left.sequence:
        if key in right.units:
            if first:
                found[before, key] = first
            before, first = key, None
        else:
            first = first or unit
    if first:
        found[before, None] = first
    return found


def _is_close_twin(left: Unit, right: Unit) -> bool:
    return _share(left.said, right.said) >= CLOSE_TWIN


def _share(left: GuideStatement, right: GuideStatement) -> float:
    return jaccard(left.words, right.words)


def _swap(left: GuideStatement, right: GuideStatement) -> tuple[str, str] | None:
    """Return the two words, if the sentences are the same but for one."""
    pairs = [(a, b) for a, b in zip(left.gist, right.gist, strict=False) if a != b]
    return pairs[0] if len(pairs) == 1 and len(left.gist) == len(right.gist) else None
