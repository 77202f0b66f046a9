"""What providers' refusals have shown about their models, shared by all proxies of a library."""

import hashlib
import json

from sqlalchemy import bindparam, delete, insert, select

from etude.store.repository import Repository, reads, writes
from etude.store.schema import keys

_VALUE = select(keys.c.value).where(keys.c.name == bindparam("key"))  # It runs for each request


class QuirkRepository(Repository):
    """For each model's name, the quirks that it has shown."""

    @reads
    def last_seen(self, model: str) -> dict[str, float]:
        """Return each quirk of a model, with the time at which it last showed."""
        stored = self._db.scalar(_VALUE, {"key": _key(model)})
        return dict(json.loads(stored)) if stored else {}

    @writes
    def add(self, model: str, quirk: str, seen_at: float) -> None:
        value = json.dumps(self.last_seen(model) | {quirk: seen_at}).encode()
        self._db.execute(delete(keys).filter_by(name=_key(model)))
        self._db.execute(insert(keys).values(name=_key(model), value=value))


def _key(model: str) -> str:
    """Return a key of fixed length, since a client may name its model anything."""
    return f"quirks:{hashlib.sha256(ascii(model).encode()).hexdigest()}"
