"""From keyword and vector evidence to an order, and to the decision that nothing is relevant.

The order compares documents with each other, so some document always comes first. Whether it is
worth showing is decided apart, on measures that mean the same in any collection.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from etude.recall.keywords import Mask, Overlap, Scores, Whole

SHORT_QUERY = 8
"""In words. A longer query has words enough to meet a summary, and meets any body by chance."""

CHANCE = NormalDist(mu=0.04, sigma=0.08)
"""The relevance of a document to a query that has nothing to do with it."""
FALSE_ALARMS = 0.01
SHARE_OF_BEST = 0.5


@dataclass(frozen=True)
class Signals:
    """What is known of each document's likeness to one query."""

    summary: Overlap
    whole: Overlap
    meaning: Scores
    legibility: float
    """The share of the query that `meaning` speaks for: 0 without an embedder."""
    words: float
    """The distinct words of the query."""
    is_identifier: bool
    names: Sequence[str]

    def best(self, rows: Whole, scores: Scores, k: int) -> list[tuple[int, float]]:
        """Return the top k. Ties go by name, as the rows' order depends on the index's past."""
        leading = scores >= (np.partition(scores, -k)[-k] if len(rows) > k else -np.inf)
        pairs = zip(rows[leading].tolist(), scores[leading].tolist(), strict=True)
        return sorted(pairs, key=lambda pair: (-pair[1], self.names[pair[0]]))[:k]


def rank(signals: Signals, among: Mask, k: int) -> list[tuple[int, float]]:
    """Return the rows and scores of the best relevant documents, by BM25 plus cosine."""
    relevance = _relevance(signals) * among
    if relevance.max() < _beyond_chance(int(among.sum())):
        return []
    rows = np.flatnonzero(relevance >= _beyond_chance(1))
    body_weight = min(1, SHORT_QUERY / max(signals.words, 1)) ** 2
    keywords = signals.summary.bm25[rows] + body_weight * signals.whole.bm25[rows]
    merit = _scaled(keywords) + signals.legibility * _scaled(signals.meaning[rows])
    best, top = signals.best(rows, _scaled(merit), k), min(float(relevance.max()), 1)
    return [(row, top * share) for row, share in best if share >= SHARE_OF_BEST]


def _relevance(signals: Signals) -> Scores:
    # One shared word is often a coincidence, unless it is the whole query. Many seldom are.
    corroboration = np.sqrt(signals.summary.shared.clip(1, 8) / min(max(signals.words, 1), 2))
    keywords: Scores = corroboration * (signals.summary.cosine + signals.whole.coverage) / 2
    blend = signals.legibility * signals.meaning + (2 - signals.legibility) * keywords
    if not signals.is_identifier:
        return blend
    # An id or an error code means nothing to an embedder, so holding it is enough. Not so for
    # plain words: among thousands of bodies, some hold "sounds good".
    complete = np.isclose(signals.whole.shared, signals.words)
    return np.maximum(blend, 2 * signals.whole.coverage * complete)


def _beyond_chance(documents: int) -> float:
    """Return the relevance that the luckiest unrelated document seldom has (a Bonferroni bound)."""
    return CHANCE.inv_cdf(1 - FALSE_ALARMS / documents)


def _scaled(scores: Scores) -> Scores:
    return scores / max(float(scores.max()), 1e-9)
