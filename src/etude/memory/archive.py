"""Searching, in pages, the part of a conversation that the model no longer sees."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING

from etude.episodes.episode import Turn
from etude.llm.prompt_text import text_of
from etude.text.tokens import estimate_tokens

if TYPE_CHECKING:
    from etude.recall.keywords import Postings

PASSAGE_BYTES = 400
SHARE_OF_BEST = 0.6


class Archive:
    """Old turns, ranked by BM25 alone: it is searched for names, and grows too fast to embed."""

    def __init__(self) -> None:
        self._numbers: set[int] = set()
        self._passages: list[tuple[int, str]] = []
        self._postings: Postings | None = None
        self._indexed = 0

    def add(self, turns: Mapping[int, Turn]) -> None:
        for number in turns.keys() - self._numbers:
            turn = turns[number]
            label = f"[message {number + 1}, {turn.role}]"
            self._passages += [(number, f"{label} {text}") for text in passages(text_of(turn))]
        self._numbers.update(turns)

    def page(self, query: str, number: int, tokens: int) -> str:
        """Return a page of the best matches or, for an empty query, of all from the start."""
        if query.strip():
            found = [passage for _, passage, _ in self._ranked(query)]
        else:
            found = [passage for _, passage in sorted(self._passages, key=lambda pair: pair[0])]
        if not found:
            return "Nothing matches. Try other words, or an empty query to read from the start."
        page, *later = list(islice(_pages(found, tokens), number - 1, number + 1)) or [[]]
        if not page:
            return f"There is no page {number}."
        return "\n".join([*page, f"Page {number + 1} has more." if later else "That is all."])

    def best(self, query: str, before: int, tokens: int) -> str:
        """Return what is worth showing unasked: a model seldom knows that it has forgotten."""
        ranked = [(text, score) for number, text, score in self._ranked(query) if number < before]
        close = (passage for passage, score in ranked if score >= SHARE_OF_BEST * ranked[0][1])
        return "\n".join(next(_pages(close, tokens), []))

    def _ranked(self, query: str) -> list[tuple[int, str, float]]:
        if not self._passages:
            return []
        import numpy as np  # It is slow to import, and most conversations are short

        from etude.recall.keywords import Postings, pack_terms
        from etude.recall.terms import terms

        self._postings = self._postings or Postings()
        new = [pack_terms(text.partition("]")[2]) for _, text in self._passages[self._indexed :]]
        self._postings.add(new)
        self._indexed = len(self._passages)
        scores = self._postings.overlap(terms(query), np.ones(self._indexed, np.bool_)).bm25
        rows = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)]
        return [(*self._passages[row], float(scores[row])) for row in map(int, rows)]


def passages(text: str) -> list[str]:
    """Split a text at its best breaks, into single lines, so none can pass for another message."""
    line = " ".join(text.split())
    most = PASSAGE_BYTES * len(line) // max(len(line.encode(errors="replace")), 1)
    some = f".{{{most // 2},{most}}}"
    pattern = rf".{{1,{most}}}$|{some}(?:[.!?] |[。！？])|{some}[ ，]|.{{{most}}}"
    return [passage.strip() for passage in re.findall(pattern, line)] if line else []


def _pages(found: Iterable[str], tokens: int) -> Iterator[list[str]]:
    page: list[str] = []
    room = tokens
    for passage in found:
        size = estimate_tokens(passage) + 1
        if page and size > room:
            yield page
            page, room = [], tokens
        page.append(passage)
        room -= size
    if page:
        yield page
