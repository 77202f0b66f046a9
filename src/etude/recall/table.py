"""An index's documents in memory, one to a row. A change costs the same however many there are."""

from collections.abc import Sequence

import numpy as np

from etude.episodes.episode import Scope
from etude.recall.collection import Document
from etude.recall.embedder import Vectors
from etude.recall.features import Features
from etude.recall.keywords import Mask, Postings

ROOM = 1.25  # for vectors, so that they are seldom copied
SPARE_ROWS = 200
_EMPTY = 0  # the partition of a row whose document has gone


class DocumentTable:
    """Rows are only added. One whose document goes stays empty, and no search looks at it."""

    def __init__(self, expected: int = 0) -> None:
        self.names: list[str] = []
        self.summaries, self.wholes = Postings(), Postings()
        self._expected = expected
        self._rows: dict[str, int] = {}
        self._digests: list[str] = []
        self._vectors = np.empty((0, 0), np.float32)
        # A partition holds the documents of one scope and form.
        self._partitions: dict[tuple[frozenset[tuple[str, str]], str], int] = {}
        self._partition_of = np.empty(0, np.intp)

    @property
    def vectors(self) -> Vectors:
        return self._vectors[: len(self.names)]

    @property
    def is_mostly_empty(self) -> bool:
        return len(self.names) > 2 * len(self._rows) + SPARE_ROWS

    def within(self, scope: Scope, form: str) -> Mask:
        """Return the rows whose documents apply in a scope. An empty `form` stands for any."""
        holding = set(scope.items())
        wanted = [labels <= holding and form in ("", own) for labels, own in self._partitions]
        return np.array([False, *wanted])[self._partition_of]

    def add(self, documents: Sequence[Document], features: Sequence[Features]) -> None:
        first = len(self.names)
        self.summaries.add([feature.summary_terms for feature in features])
        self.wholes.add([feature.whole_terms for feature in features])
        vectors = np.frombuffer(b"".join(feature.vector for feature in features), "<f2")
        self._add_vectors(vectors.reshape(len(features), len(vectors) // len(features)))
        partitions = ((frozenset(document.scope.items()), document.form) for document in documents)
        numbers = [
            self._partitions.setdefault(partition, len(self._partitions) + 1)
            for partition in partitions
        ]
        self._partition_of = np.append(self._partition_of, numbers)
        self._rows |= {document.name: row for row, document in enumerate(documents, first)}
        self._digests += [document.digest for document in documents]
        self.names += [document.name for document in documents]

    def remove(self, name: str) -> str | None:
        """Empty a document's row, and return its digest if it was here."""
        if (row := self._rows.pop(name, None)) is None:
            return None
        self._partition_of[row], self.names[row] = _EMPTY, ""
        return self._digests[row]

    def _add_vectors(self, new: Vectors) -> None:
        first, end = len(self.names), len(self.names) + len(new)
        if end > len(self._vectors):
            larger = np.empty((int(max(end, self._expected) * ROOM), new.shape[1]), np.float32)
            if first:
                larger[:first] = self.vectors
            self._vectors = larger
        self._vectors[first:end] = new
