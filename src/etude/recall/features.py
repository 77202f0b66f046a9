"""The terms and vectors of documents. They are costly to make, so the store keeps them."""

from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from etude.errors import EtudeError
from etude.recall.collection import MAX_BODY, Collection, Document
from etude.recall.embedder import Embedder, load_embedder
from etude.recall.keywords import pack_terms
from etude.recall.terms import SCHEME
from etude.store.database import Store
from etude.store.transaction import Transaction

SUMMARY, WHOLE = f"summary-{SCHEME}", f"whole-{SCHEME}"


class Features(NamedTuple):
    summary_terms: bytes
    whole_terms: bytes
    vector: bytes = b""
    """In half precision, and empty without an embedder."""


class FeatureCache:
    def __init__(self, store: Store, collection: Collection) -> None:
        self._store = store
        self._collection = collection

    @property
    def embedder(self) -> Embedder | None:
        return load_embedder(self._store.settings.embedder, self._store.folder)

    def of(self, db: Transaction, batch: list[Document]) -> Iterator[Features]:
        def summary_terms(documents: list[Document]) -> list[bytes]:
            return [pack_terms(d.summary) for d in documents]

        def whole_terms(documents: list[Document]) -> list[bytes]:
            bodies = self._collection.bodies(db, [d.name for d in documents])
            texts = (f"{d.summary}\n{bodies.get(d.name, '')[:MAX_BODY]}" for d in documents)
            return list(map(pack_terms, texts))

        makers = {SUMMARY: summary_terms, WHOLE: whole_terms}
        if embedder := self.embedder:
            makers[embedder.identity] = lambda documents: [
                vector.astype("<f2").tobytes()
                for vector in embedder.embed([d.summary for d in documents])
            ]
        return map(Features, *(self._cached(db, *maker, batch) for maker in makers.items()))

    def drop(self, digests: Iterable[str]) -> None:
        models = [SUMMARY, WHOLE, *([self.embedder.identity] if self.embedder else [])]
        self._drop([(model, digest) for digest in digests for model in models])

    def keep_only(self, db: Transaction, digests: Container[str]) -> None:
        self._drop(db.vectors.stale(self._collection.kind, digests))

    def _drop(self, keys: list[tuple[str, str]]) -> None:
        if keys:
            self._write(lambda db: db.vectors.drop(self._collection.kind, keys))

    def _cached(
        self,
        db: Transaction,
        model: str,
        make: Callable[[list[Document]], list[bytes]],
        batch: list[Document],
    ) -> list[bytes]:
        kind = self._collection.kind
        found = db.vectors.load(model, kind, [d.digest for d in batch])
        if missing := [d for d in batch if d.digest not in found]:
            made = dict(zip((d.digest for d in missing), make(missing), strict=True))
            is_embedding = model not in (SUMMARY, WHOLE)
            self._write(lambda db: db.vectors.save(model, kind, made, is_embedding))
            found |= made
        return [found[d.digest] for d in batch]

    def _write(self, change: Callable[[Transaction], None]) -> None:
        # It is only a cache: a full disk or a busy writer should not cost the caller an answer.
        with suppress(EtudeError):
            self._store.alongside(change)
