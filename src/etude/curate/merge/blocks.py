"""A guide's Markdown as blocks. Each line of the text is in exactly one."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from markdown_it import MarkdownIt

from etude.text import lexicon
from etude.text.tokens import fold

_MARKDOWN = MarkdownIt().disable("inline")
_MARKER = re.compile(r"^[\s>]*(?:#+\s+)?(?:[-*+]\s+|(?P<number>\d+[.)](?:\s+|(?!\d))|\d+、))?")
_STEP = re.compile(
    rf"(?i)^\W*(?:{lexicon.pattern('guides.step')})\s*\d+[a-z]?\s*"
    rf"(?:{lexicon.pattern('guides.step_suffix')})?\s*[:：.、)–—-]*\s*"
)
_ENDS_A_SENTENCE = re.compile(r"[.!?。！？]\s*$")

LineKind = Literal["heading", "stage", "step", "bullet", "prose", "code"]
"""A stage is a numbered heading, and a step is a numbered item."""


@dataclass(frozen=True, slots=True)
class MarkdownLine:
    text: str
    """Without its list marker or its step's number."""
    kind: LineKind

    @property
    def is_heading(self) -> bool:
        return self.kind in ("heading", "stage")


@dataclass(frozen=True)
class MarkdownBlock:
    """A heading, a sentence's lines, an item of a list, or a piece of code."""

    text: str
    section: str
    """The heading above it, folded. The title does not count, since copies are retitled."""
    lines: tuple[MarkdownLine, ...]
    is_title: bool = False

    @property
    def is_heading(self) -> bool:
        return bool(self.lines) and self.lines[0].is_heading

    @property
    def key(self) -> tuple[str, ...]:
        """Equal for blocks that differ only in numbering, and in spacing outside code."""
        return self.section, *(line.text for line in self.lines)


def blocks_of(body: str) -> list[MarkdownBlock]:
    lines = body.split("\n")
    starts, code, fences, headings = {0}, set[int](), set[int](), {}
    for token in _MARKDOWN.parse(body):
        if not token.map:
            continue
        first, end = token.map
        if token.level == 0 or (token.level == 1 and token.type == "list_item_open"):
            starts.add(first)
        if token.type == "paragraph_open" and token.level == 0:
            starts |= {at + 1 for at in range(first, end - 1) if _ENDS_A_SENTENCE.search(lines[at])}
        elif token.type == "heading_open" and token.level == 0:
            headings[first] = token.tag
        elif token.type in ("fence", "code_block"):
            code.update(range(first, end))
            fences |= {at for at in (first, end - 1) if token.markup and token.markup in lines[at]}
    found: list[MarkdownBlock] = []
    section = ""
    for first, end in pairwise([*sorted(starts), len(lines)]):
        own = tuple(
            MarkdownLine(lines[at].rstrip(), "code")
            if at in code
            else _line(lines[at], at in headings)
            for at in range(first, end)
            if lines[at].strip() and at not in fences
        )
        if not (text := "\n".join(lines[first:end])).strip():
            continue
        is_title = headings.get(first) == "h1" and not found
        section = fold(own[0].text) if first in headings and not is_title else section
        found.append(MarkdownBlock(f"{text}\n", section, own, is_title))
    return found


def closed(text: str) -> str:
    """Return the text with any open fence closed, or it would take in what is written next."""
    text = text.rstrip()
    last = _MARKDOWN.parse(f"{text}\n\nend")[-1]
    return f"{text}\n{last.markup}" if last.type == "fence" else text


def _line(text: str, is_heading: bool) -> MarkdownLine:
    marker = _MARKER.match(text)
    assert marker
    rest, is_named = _STEP.subn("", text[marker.end() :])
    rest, is_numbered = " ".join(rest.split()), is_named or marker["number"]
    if is_heading:
        return MarkdownLine(rest, "stage" if is_numbered else "heading")
    return MarkdownLine(rest, "step" if is_numbered else "bullet" if marker[0].strip() else "prose")
