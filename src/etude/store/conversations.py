"""What each part of Etude keeps between the turns of a conversation.

A conversation is known by its id and its scope together, so two users may use the same id.
"""

import hashlib
import json
import time
from collections.abc import Collection, Iterator, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, JsonValue
from sqlalchemy import delete, insert, select

from etude.episodes.episode import Scope
from etude.episodes.redaction import Redactor
from etude.store.columns import batches
from etude.store.repository import Repository, reads, writes, writes_alongside
from etude.store.schema import conversations

State = TypeVar("State", bound=BaseModel)


def key_of(conversation: str, scope: Scope) -> str:
    """Return a conversation's key: a digest, since an id may name a customer."""
    named = json.dumps([str(conversation), sorted(scope.items())])
    return hashlib.sha256(named.encode()).hexdigest()[:32]


class ConversationRepository(Repository):
    """The state of each conversation, in named parts."""

    @reads
    def load_state(
        self, conversation: str, scope: Scope, part: str, kind: type[State]
    ) -> State | None:
        query = select(conversations.c.state).filter_by(id=key_of(conversation, scope), part=part)
        state = self._db.scalar(query)
        return None if state is None else kind.model_validate(state)

    @reads
    def load_series(
        self, conversation: str, scope: Scope, prefix: str, kind: type[State]
    ) -> list[State]:
        """Return the parts whose names start so, in the order of their names."""
        c = conversations.c
        query = select(c.state).where(
            c.id == key_of(conversation, scope), c.part.startswith(prefix)
        )
        return list(map(kind.model_validate, self._db.scalars(query.order_by(c.part))))

    @writes_alongside
    def save_states(
        self, conversation: str, scope: Scope, parts: Mapping[str, BaseModel], redactor: Redactor
    ) -> None:
        """Store all of the parts or none. Secrets are replaced with markers."""
        key = key_of(conversation, scope)
        rows = [
            {
                "id": key,
                "part": part,
                "stored_at": time.time(),
                "scope": dict(scope),
                "state": _redacted(state.model_dump(mode="json"), redactor),
            }
            for part, state in parts.items()
        ]
        c = conversations.c
        self._db.execute(delete(conversations).where(c.id == key, c.part.in_(list(parts))))
        self._db.execute(insert(conversations), rows)

    @reads
    def every_state(self) -> Iterator[tuple[str, Scope, JsonValue]]:
        c = conversations.c
        return (
            (key, scope, state)
            for key, scope, state in self._db.execute(select(c.id, c.scope, c.state))
        )

    @reads
    def stored_among(self, keys: Collection[str]) -> set[str]:
        c = conversations.c
        queries = (select(c.id).where(c.id.in_(part)) for part in batches(sorted(keys)))
        return {key for query in queries for key in self._db.scalars(query)}

    @reads
    def expired(self, cutoff: float) -> set[str]:
        """Return those with any part that is too old, since the others may have come from it."""
        return set(
            self._db.scalars(select(conversations.c.id).where(conversations.c.stored_at < cutoff))
        )

    @writes
    def erase(self, keys: Collection[str]) -> None:
        for part in batches(sorted(keys)):
            self._db.execute(delete(conversations).where(conversations.c.id.in_(part)))


def _redacted(state: JsonValue, redactor: Redactor) -> JsonValue:
    """Return the state with the secrets in its texts replaced.

    Numbers stay: a person's pattern may match a count, and the state would no longer load.
    """

    def restored(old: Any, new: Any) -> Any:
        if isinstance(old, dict):
            return dict(zip(new, map(restored, old.values(), new.values()), strict=True))
        if isinstance(old, list):
            return list(map(restored, old, new))
        return new if isinstance(old, str) else old

    return restored(state, json.loads(redactor.text(json.dumps(state))))  # type: ignore[no-any-return]
