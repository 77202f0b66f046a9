"""Finding among texts that are held in memory, such as lessons that are not yet skills."""

import hashlib
from collections.abc import Sequence

from etude.recall.collection import Collection, Document
from etude.recall.index import Index
from etude.store.database import Store
from etude.store.transaction import Transaction


class _Texts(Collection):
    kind = "note"
    texts: tuple[str, ...] = ()

    def revision(self, db: Transaction) -> tuple[str, ...]:
        return self.texts

    def documents(self, db: Transaction) -> list[Document]:
        return [Document(text, "", text, {}, _digest(text)) for text in self.texts]


class TextIndex:
    """Only the texts that are new since the last search are indexed."""

    def __init__(self, store: Store) -> None:
        self._collection = _Texts()
        self._index = Index(store, self._collection)

    def nearest(self, text: str, among: Sequence[str], k: int) -> list[str]:
        if not among:
            return []
        self._collection.texts = tuple(dict.fromkeys(among))
        return [document.name for document, _ in self._index.search(text, k, {})]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]
