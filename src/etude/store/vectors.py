"""A cache of vectors. Each can be computed again, so the table may be emptied at any time.

A vector belongs to the `model` that made it and to the digest of its text. The digest starts with
the kind of text, such as `skill:`, so that each kind clears out only its own.
"""

from collections.abc import Container, Mapping, Sequence

from sqlalchemy import Connection, bindparam, delete, select

from etude.store.columns import batches, insert_new
from etude.store.schema import vectors


def load_vectors(db: Connection, model: str, kind: str, digests: Sequence[str]) -> dict[str, bytes]:
    """Those that are cached, by digest."""
    c = vectors.c
    found: dict[str, bytes] = {}
    for part in batches(digests):
        keys = [f"{kind}:{digest}" for digest in part]
        query = select(c.text_digest, c.vector, c.embedding)
        for key, terms, embedding in db.execute(
            query.where(c.model == model, c.text_digest.in_(keys))
        ):
            found[key.removeprefix(f"{kind}:")] = embedding or terms
    return found


def save_vectors(
    db: Connection, model: str, kind: str, made: Mapping[str, bytes], is_embedding: bool = False
) -> None:
    column = "embedding" if is_embedding else "vector"
    rows = [
        {"model": model, "text_digest": f"{kind}:{digest}", column: vector}
        for digest, vector in made.items()
    ]
    insert_new(db, vectors, rows)  # Another process may have been quicker.


def stale_vectors(db: Connection, kind: str, live: Container[str]) -> list[tuple[str, str]]:
    """The model and digest of this kind's vectors whose texts are not among the live ones."""
    c = vectors.c
    query = select(c.model, c.text_digest).where(c.text_digest.startswith(f"{kind}:"))
    found = ((model, key.removeprefix(f"{kind}:")) for model, key in db.execute(query))
    return [(model, digest) for model, digest in found if digest not in live]


def drop_vectors(db: Connection, kind: str, keys: Sequence[tuple[str, str]]) -> None:
    c = vectors.c
    one = delete(vectors).where(c.model == bindparam("m"), c.text_digest == bindparam("key"))
    db.execute(one, [{"m": model, "key": f"{kind}:{digest}"} for model, digest in keys])
