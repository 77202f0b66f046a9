"""The one retrieval path: an index in memory that follows a collection in the store."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from etude.episodes.episode import Scope
from etude.errors import EtudeError
from etude.progress import Progress, silently
from etude.recall.collection import Collection, Document
from etude.recall.embedder import TRUST_IN_GLOSS
from etude.recall.features import FeatureCache, Features
from etude.recall.keywords import Mask, Scores
from etude.recall.ranking import Signals, rank
from etude.recall.table import DocumentTable
from etude.recall.terms import is_identifier, terms, words_in
from etude.store.database import Store
from etude.store.transaction import Transaction
from etude.text.glossary import translated

MAX_QUERY = 50_000  # characters
BATCH = 200  # documents between saves, so that an interrupted first run loses little
LOAD = 20_000  # documents added at once, which bounds the memory of a first load
MANY = 20_000  # documents, from which a second thread repays its start

Ranking = Callable[[Signals, Mask, int], list[tuple[int, float]]]


class Index:
    def __init__(self, store: Store, collection: Collection, rank: Ranking = rank) -> None:
        self._rank = rank
        self._store = store
        self._collection = collection
        self._features = FeatureCache(store, collection)
        self._lock = threading.RLock()
        self._revision: Hashable = None
        self._listed: dict[str, Document] = {}
        self._in_order: list[Document] | None = None
        self._behind: set[str] = set()  # the names of which the table is out of date
        self._table: DocumentTable | None = None

    def search(
        self, text: str, k: int, scope: Scope, progress: Progress = silently, form: str = ""
    ) -> list[tuple[Document, float]]:
        """Return the relevant documents that apply in a scope, best first, with scores up to 1."""
        if k < 0:
            raise EtudeError(f"k is {k}. Ask for 0 or more matches.")
        text = text[:MAX_QUERY]
        if not (k and (query := terms(text))):
            return []
        with self._lock:
            table = self._caught_up(progress)
            among = table.within(scope, form)
            if not among.any():
                return []
            found = self._rank(self._signals(table, text, query, among), among, k)
            if self._collection.translates_queries:
                found = max(found, self._in_english(table, text, among, k), key=_top_score)
            return [(self._listed[table.names[row]], round(score, 3)) for row, score in found]

    def documents(self) -> list[Document]:
        """Return the documents of every scope, by name. This needs no index and no embedder."""
        with self._lock, self._store.reading() as db:
            self._list(db)
            if self._in_order is None:
                self._in_order = [self._listed[name] for name in sorted(self._listed)]
            return self._in_order

    def refresh(self, progress: Progress = silently) -> None:
        """Catch up with the store. Only documents that no one has indexed before are read."""
        with self._lock:
            self._caught_up(progress)

    def _in_english(
        self, table: DocumentTable, text: str, among: Mask, k: int
    ) -> list[tuple[int, float]]:
        """Return the ranking for a Chinese text's translation, whose words documents may hold."""
        english = translated(text, lambda sense: table.summaries.holders(sense, among))
        if not (english and (query := terms(english))):
            return []
        found = self._rank(self._signals(table, english, query, among), among, k)
        return [(row, TRUST_IN_GLOSS * score) for row, score in found]

    def _signals(
        self, table: DocumentTable, text: str, query: Counter[str], among: Mask
    ) -> Signals:
        embedder = self._features.embedder
        legibility = embedder.legibility(text) if embedder else 0.0

        def meaning() -> Scores:
            if embedder and legibility:
                return embedder.similarity(table.vectors, text)
            return np.zeros(len(among), np.float32)

        with ThreadPoolExecutor(1) as beside:
            finish = beside.submit(meaning).result if len(among) >= MANY else meaning
            summary, whole = (p.overlap(query, among) for p in (table.summaries, table.wholes))
            words = sum(map(words_in, query))
            is_code = is_identifier(text)
            return Signals(summary, whole, finish(), legibility, words, is_code, table.names)

    def _list(self, db: Transaction) -> None:
        if (revision := self._collection.revision(db)) == self._revision:
            return
        changes = None if self._revision is None else self._collection.changes(db, self._revision)
        if changes is None:
            changes = dict.fromkeys(self._listed) | {
                document.name: document for document in self._collection.documents(db)
            }
        for name, document in changes.items():
            if document != self._listed.get(name):
                self._behind.add(name)
                self._in_order = None
                if document:
                    self._listed[name] = document
                else:
                    del self._listed[name]
        self._revision = revision

    def _caught_up(self, progress: Progress) -> DocumentTable:
        with self._store.reading() as db:
            self._list(db)
            # Interrupted work leaves no table, and the next search makes one from the cache.
            table, self._table = self._table, None
            if table is None or table.is_mostly_empty:
                table, self._behind = DocumentTable(len(self._listed)), set(self._listed)
                self._features.keep_only(db, {d.digest for d in self._listed.values()})
            if self._behind:
                self._follow(db, table, progress)
            self._table, self._behind = table, set()
            return table

    def _follow(self, db: Transaction, table: DocumentTable, progress: Progress) -> None:
        gone = set(filter(None, map(table.remove, self._behind)))
        new = [self._listed[name] for name in self._behind if name in self._listed]
        new.sort(key=lambda document: document.digest)  # as the cache has them
        for start in range(0, len(new), LOAD):
            added, features = new[start : start + LOAD], list[Features]()
            for at in range(0, len(added), BATCH):
                progress(f"Indexing {self._collection.kind}s", start + at, len(new))
                features += self._features.of(db, added[at : at + BATCH])
            table.add(added, features)
        self._features.drop(gone.difference(document.digest for document in new))


def _top_score(found: list[tuple[int, float]]) -> float:
    return found[0][1] if found else 0
