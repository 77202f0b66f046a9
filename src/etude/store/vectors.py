"""A cache of vectors. Each can be computed again, so the table may be emptied at any time.

A vector belongs to the `model` that made it and to the digest of its text. The digest starts with
the kind of text, such as `skill:`, so that each kind clears out only its own.
"""

from collections.abc import Container, Mapping, Sequence

from sqlalchemy import bindparam, delete, select

from etude.store.columns import batches, insert_new
from etude.store.repository import Repository, reads, writes
from etude.store.schema import vectors


class VectorRepository(Repository):
    """The cache of vectors."""

    @reads
    def load(self, model: str, kind: str, digests: Sequence[str]) -> dict[str, bytes]:
        """Return the vectors that are cached, by digest."""
        c = vectors.c
        found: dict[str, bytes] = {}
        for part in batches(digests):
            keys = [f"{kind}:{digest}" for digest in part]
            query = select(c.text_digest, c.vector, c.embedding)
            for key, terms, embedding in self._db.execute(
                query.where(c.model == model, c.text_digest.in_(keys))
            ):
                found[key.removeprefix(f"{kind}:")] = embedding or terms
        return found

    @writes
    def save(
        self, model: str, kind: str, made: Mapping[str, bytes], is_embedding: bool = False
    ) -> None:
        column = "embedding" if is_embedding else "vector"
        rows = [
            {"model": model, "text_digest": f"{kind}:{digest}", column: vector}
            for digest, vector in made.items()
        ]
        insert_new(self._db, vectors, rows)  # Another process may have been quicker.

    @reads
    def stale(self, kind: str, live: Container[str]) -> list[tuple[str, str]]:
        """Return the model and digest of this kind's vectors whose texts are no longer live."""
        c = vectors.c
        query = select(c.model, c.text_digest).where(c.text_digest.startswith(f"{kind}:"))
        found = ((model, key.removeprefix(f"{kind}:")) for model, key in self._db.execute(query))
        return [(model, digest) for model, digest in found if digest not in live]

    @writes
    def drop(self, kind: str, keys: Sequence[tuple[str, str]]) -> None:
        c = vectors.c
        statement = delete(vectors).where(
            c.model == bindparam("m"), c.text_digest == bindparam("key")
        )
        self._db.execute(
            statement, [{"m": model, "key": f"{kind}:{digest}"} for model, digest in keys]
        )
