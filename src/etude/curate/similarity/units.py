"""A skill's text as it is compared: its sentences, its lines of code, and what they name."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from etude.curate.merge.blocks import LineKind, MarkdownBlock, blocks_of
from etude.curate.similarity.statements import GuideStatement, pieces_in, statement, tools_in
from etude.text import lexicon
from etude.text.clauses import clauses, sentences

_DENIAL = lexicon.regex("negation.heading")
_ASIDE = re.compile(r"[(（](?![)）])|(?<![(（])[)）]|\||\s[-–—]+\s")


class Unit(NamedTuple):
    """A sentence, or a line of code."""

    text: str
    kind: LineKind
    section: str
    is_denied: bool
    """Whether its heading denies it, as "When not to use" does."""

    @property
    def said(self) -> GuideStatement:
        return statement(self.text)

    @property
    def is_negative(self) -> bool:
        return self.said.is_negative or self.is_denied

    @property
    def key(self) -> tuple[object, bool]:
        return self.text if self.kind == "code" else self.said.gist, self.is_denied


class ComparedText:
    def __init__(self, description: str, blocks: Sequence[MarkdownBlock]) -> None:
        self.description = Unit(" ".join(description.split()), "prose", "", False)
        self._blocks = [block for block in blocks if not block.is_title]
        self._whole = [*blocks_of(description), *blocks]

    @cached_property
    def sequence(self) -> list[tuple[object, Unit]]:
        """Those of its body, each with its key."""
        units = []
        for block in self._blocks:
            is_denied = bool(_DENIAL.search(block.section)) and not block.is_heading
            for line in block.lines:
                texts = [line.text.strip()] if line.kind == "code" else sentences(line.text)
                telling = (text for text in texts if any(map(str.isalnum, text)))
                units += [Unit(text, line.kind, block.section, is_denied) for text in telling]
        return [(unit.key, unit) for unit in units]

    @cached_property
    def units(self) -> dict[object, Unit]:
        return dict(self.sequence)

    @cached_property
    def single(self) -> dict[object, Unit]:
        """Those that stand only once, and so have a place in its order."""
        counts = Counter(key for key, _ in self.sequence)
        return {key: unit for key, unit in self.sequence if counts[key] == 1}

    @cached_property
    def sections(self) -> set[str]:
        return {block.section for block in self._blocks}

    @cached_property
    def clauses(self) -> list[Unit]:
        return clauses_of([self.description, *self.units.values()])

    @cached_property
    def words(self) -> frozenset[str]:
        prose = (unit for unit in self.units.values() if unit.kind != "code")
        return self.description.said.words.union(*(unit.said.words for unit in prose))

    @cached_property
    def tools(self) -> Counter[str]:
        return tools_in(line for block in self._whole for line in block.lines)

    @cached_property
    def pieces(self) -> set[str]:
        return pieces_in("".join(block.text for block in self._whole))

    @cached_property
    def amounts(self) -> dict[str, dict[str, str]]:
        """By their unit of measure, the numbers in its prose, each with its sentence."""
        found: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for unit in (self.description, *self.units.values()):
            if unit.kind != "code":
                for measure, number in unit.said.amounts:
                    found[measure].setdefault(number, unit.text)
        return dict(found)


def clauses_of(units: Iterable[Unit]) -> list[Unit]:
    """Return the clauses, since a denial holds for its own and not for all of a long sentence."""
    return [
        unit._replace(text=clause)
        for unit in units
        if unit.kind not in ("code", "heading")
        for part in _ASIDE.split(unit.text)
        for clause in clauses(part)
    ]
