"""Keyword search: an inverted index in numpy arrays, scored with BM25."""

import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from etude.recall.terms import is_pair, terms, words_in

Scores = NDArray[np.floating]
Mask = NDArray[np.bool_]
Whole = NDArray[np.integer]

K1, B = 1.2, 0.75  # BM25's usual constants

UNSEEN_DOCUMENTS = 20
"""Added to a collection's size, so that a word in one of three documents still counts as rare."""

SEGMENT = 2**15  # documents at most, so that the number of a row takes two bytes

_COUNT = np.dtype([("term", "<u4"), ("count", "u1")])


def pack_terms(text: str) -> bytes:
    """Return a text's terms as a sparse vector: the hash of each, and how often it occurs."""
    counts: Counter[int] = Counter()
    for term, count in terms(text).items():
        counts[_hash(term)] += count
    return np.array([(term, min(n, 255)) for term, n in counts.items()], _COUNT).tobytes()


class Postings:
    """Which documents hold each term. Documents are known by their row, counted from 0."""

    def __init__(self) -> None:
        self.segments: list[_Segment] = []
        self.lengths = np.empty(0, np.float32)
        self.norms = np.empty(0, np.float32)

    def add(self, documents: Sequence[bytes]) -> None:
        """Append documents. As in an LSM tree, only like-sized segments merge, for speed."""
        for start in range(0, len(documents), SEGMENT):
            self.segments.append(self._segment(documents[start : start + SEGMENT]))
            while len(self.segments) > 1:
                older, newer = self.segments[-2:]
                if older.size > min(2 * newer.size, SEGMENT - newer.size):
                    break
                self.segments[-2:] = [older.followed_by(newer)]

    def overlap(self, query: Counter[str], among: Mask) -> "Overlap":
        """Score a query `among` some documents only, so no scope's ranking sways another's."""
        return Overlap(self, query, among)

    def holders(self, phrase: str, among: Mask) -> int:
        """Return how many of these documents hold every term of a phrase."""
        hashes = np.array([_hash(term) for term in terms(phrase)], np.uint32)
        found = 0
        for segment in self.segments if len(hashes) else ():
            held = np.bincount(segment.hits(hashes).rows, minlength=segment.size)
            found += int(np.count_nonzero((held == len(hashes)) & among[segment.span]))
        return found

    def _segment(self, documents: Sequence[bytes]) -> "_Segment":
        first, size = len(self.lengths), len(documents)
        new = np.frombuffer(b"".join(documents), _COUNT)
        rows = np.repeat(np.arange(size), [len(packed) // _COUNT.itemsize for packed in documents])
        lengths = np.bincount(rows, new["count"], size)
        norms = np.sqrt(np.bincount(rows, _damped(new["count"]) ** 2, size))
        self.lengths = np.append(self.lengths, lengths.astype(np.float32))
        self.norms = np.append(self.norms, norms.astype(np.float32))
        return _Segment(first, size, new["term"], rows, new["count"])


class Overlap:
    """What each document shares with a query."""

    def __init__(self, postings: Postings, query: Counter[str], among: Mask) -> None:
        self._postings, self._query = postings, query
        hashes, size = np.array([_hash(term) for term in query], np.uint32), int(among.sum())
        self._hits = [s.hits(hashes) for s in postings.segments if among[s.span].any()]
        holders = sum((hits.holders(among) for hits in self._hits), np.zeros(len(query), np.intp))
        weights = _damped(list(query.values())) * _rarities(holders, size)
        # A pair that no document holds is likely the end of one word and the start of another.
        weights[(holders == 0) & np.array([is_pair(term) for term in query], np.bool_)] = 0
        self._weights = weights.astype(np.float32)
        # A query of common words says little, so it counts as no less than one rare word.
        self._least = rarity(0, size)
        usual = max(float(postings.lengths[among].sum(dtype=np.float64)) / max(size, 1), 1)
        softening = K1 * (1 - B) + K1 * B / usual * postings.lengths
        self.bm25 = self._summed(
            self._weights, lambda h: h.counts / (h.counts + softening[h.span][h.rows])
        )

    @cached_property
    def coverage(self) -> Scores:
        """BM25 as a share of the most that this query could score."""
        return self.bm25 / max(float(self._weights.sum()), self._least)

    @cached_property
    def cosine(self) -> Scores:
        """Of the two weighted term vectors (lnc.ltc, in SMART notation)."""
        length = max(float(np.linalg.norm(self._weights)), self._least)
        dot = self._summed(self._weights, lambda hits: _damped(hits.counts))
        return dot / np.maximum(self._postings.norms, 1) / length

    @cached_property
    def shared(self) -> Scores:
        """How many words."""
        return self._summed(np.array([words_in(term) for term in self._query]), lambda _: 1)

    def _summed(self, weights: Scores, share: "Callable[[_Hits], Scores | int]") -> Scores:
        """Return each document's sum over its terms of the weight, times the share of it earned."""
        sums = np.zeros(len(self._postings.lengths), np.float32)
        for hits in self._hits:
            earned = np.repeat(weights, hits.sizes) * share(hits)
            sums[hits.span] = np.bincount(hits.rows, earned, hits.span.stop - hits.span.start)
        return sums


@dataclass(frozen=True)
class _Hits:
    """A segment's entries for the terms of a query, term after term."""

    span: slice
    sizes: NDArray[np.intp]
    """How many entries each term has."""
    rows: NDArray[np.intp]
    counts: NDArray[np.float32]

    def holders(self, among: Mask) -> NDArray[np.intp]:
        if among[self.span].all():
            return self.sizes
        counted, ends = among[self.span][self.rows], np.cumsum(self.sizes).tolist()
        return np.array([np.count_nonzero(counted[a:b]) for a, b in pairwise([0, *ends])], np.intp)


class _Segment:
    """A span of rows. It has an entry for each term of each document, in order of term."""

    def __init__(self, first: int, size: int, terms: Whole, rows: Whole, counts: Whole) -> None:
        self.span, self.size = slice(first, first + size), size
        # Sorting one number for each entry is several times quicker than sorting by a key.
        entries = terms.astype(np.uint64) << 32 | rows.astype(np.uint64) << 8 | counts
        entries.sort()
        terms = (entries >> 32).astype(np.uint32)
        starts = np.flatnonzero(np.diff(terms, prepend=~terms[:1]))
        self._terms, self._starts = terms[starts], np.append(starts, len(terms))
        self._rows, self._counts = (entries >> 8).astype(np.uint16), entries.astype(np.uint8)

    def followed_by(self, other: "_Segment") -> "_Segment":
        terms = np.concatenate([np.repeat(s._terms, np.diff(s._starts)) for s in (self, other)])
        rows = np.append(self._rows, other._rows + self.size)
        counts = np.append(self._counts, other._counts)
        return _Segment(self.span.start, self.size + other.size, terms, rows, counts)

    def hits(self, hashes: NDArray[np.uint32]) -> _Hits:
        starts = self._starts[self._terms.searchsorted(hashes, "left")]
        ends = self._starts[self._terms.searchsorted(hashes, "right")]
        parts = [slice(0), *map(slice, starts.tolist(), ends.tolist())]
        rows = np.concatenate([self._rows[part] for part in parts], dtype=np.intp)
        counts = np.concatenate([self._counts[part] for part in parts], dtype=np.float32)
        return _Hits(self.span, ends - starts, rows, counts)


def _hash(term: str) -> int:
    return zlib.crc32(term.encode())


def _damped(count: ArrayLike) -> Scores:
    """Return BM25's saturated term frequency: each repeat adds less than the one before."""
    times = np.asarray(count, np.float32)
    return times * np.float32(K1 + 1) / (times + np.float32(K1))


def rarity(holders: int, size: int) -> float:
    return float(_rarities(holders, size))


def _rarities(holders: int | Whole, size: int) -> Scores:
    return np.log((size + UNSEEN_DOCUMENTS) / (holders + 0.5))
