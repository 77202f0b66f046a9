"""One owner's standing facts, and how they and that user's messages are ranked.

An index never holds two users', so it cannot mix them up.
"""

import re
from collections.abc import Sequence

import numpy as np

from etude.recall.collection import Collection, Document
from etude.recall.keywords import Mask, Scores
from etude.recall.ranking import Signals, rank
from etude.store.transaction import Transaction
from etude.text import lexicon

ALIKE = 0.24
"""In meaning, as "lives in Bath" is to "has moved to Rome"."""

_SUBJECT = re.compile(rf"^(?:{lexicon.pattern('facts.subject')})", re.IGNORECASE)


def without_subject(text: str) -> str:
    """Return a fact without "the user", which would make nearly all of them look alike."""
    return _SUBJECT.sub("", text)


def rank_own(signals: Signals, among: Mask, k: int) -> list[tuple[int, float]]:
    """Rank as usual, then add any alike in meaning: a user's few facts share few words."""
    found, alike = dict(rank(signals, among, k)), np.flatnonzero(among & (signals.meaning >= ALIKE))
    for row, meaning in signals.best(alike, signals.meaning[alike], k):
        found.setdefault(row, meaning / 2)
    return list(found.items())[:k]


def rank_messages(signals: Signals, among: Mask, k: int) -> list[tuple[int, float]]:
    """Rank by BM25 plus cosine. One shared word will do, since the user says that it is there."""
    keywords = signals.summary.bm25 + signals.whole.bm25
    rows = np.flatnonzero(among & ((keywords > 0) | (signals.meaning >= ALIKE)))
    if not len(rows):
        return []
    merit = _scaled(keywords[rows]) + signals.legibility * _scaled(signals.meaning[rows])
    return signals.best(rows, _scaled(merit), k)


class OwnedFacts(Collection):
    def __init__(self, owner: str) -> None:
        self.kind = f"fact-{owner}"
        self._owner = owner

    def revision(self, db: Transaction) -> tuple[object, ...]:
        return db.facts.revision(self._owner)

    def documents(self, db: Transaction) -> list[Document]:
        standing = db.facts.load(owner=self._owner, superseded_by=None)
        return [
            Document(str(f.id), "", without_subject(f.text), f.scope, f"{f.id}.{len(f.quote)}")
            for f in standing
        ]

    def bodies(self, db: Transaction, names: Sequence[str]) -> dict[str, str]:
        return {str(id): quote for id, quote in db.facts.quotes(list(map(int, names))).items()}


def _scaled(scores: Scores) -> Scores:
    return scores / max(float(scores.max()), 1e-9)
