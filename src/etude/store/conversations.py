"""What each part of Etude keeps between the turns of a conversation.

A conversation is known by its id and its scope together, so two users may use the same id.
"""

import hashlib
import json
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from pydantic import BaseModel, JsonValue
from sqlalchemy import Column, ColumnElement, Text, cast, delete, func, insert, or_, select, update

from etude.episodes.episode import Scope
from etude.episodes.redaction import Redactor
from etude.serialisation import digest
from etude.store.columns import batches
from etude.store.repository import Repository, reads, writes, writes_alongside
from etude.store.schema import conversations, episodes

State = TypeVar("State", bound=BaseModel)

EXCHANGE, MESSAGE = "turns ", "message "
"""They start the names of the parts that hold what was said: by a dialogue, or one at a time."""


@dataclass(frozen=True)
class StoredConversation:
    """A conversation's parts, or else its episodes. Two are equal until it gains or loses any."""

    key: str
    scope: Scope = field(compare=False)
    parts: int
    episodes: tuple[tuple[str, float], ...]
    """Each id, with its moment."""
    latest: float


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

    @reads
    def load_timed(
        self, key: str, prefixes: Sequence[str], kind: type[State]
    ) -> list[tuple[float, State]]:
        """Return the parts whose names start in one of these ways, each with when it was stored."""
        c = conversations.c
        query = select(c.stored_at, c.state).where(c.id == key, _starts_with(prefixes))
        return [(at, kind.model_validate(state)) for at, state in self._db.execute(query)]

    @reads
    def load_for_user(self, user: str, part: str, kind: type[State]) -> list[State]:
        """Return the part of this name from each of a user's conversations, oldest first."""
        c = conversations.c
        query = select(c.scope, c.state).where(c.part == part, _may_name(c.scope, user))
        rows = self._db.execute(query.order_by(c.stored_at))
        return [kind.model_validate(state) for scope, state in rows if scope.get("user") == user]

    @reads
    def parts(self, conversation: str, scope: Scope) -> set[str]:
        query = select(conversations.c.part).filter_by(id=key_of(conversation, scope))
        return set(self._db.scalars(query))

    @reads
    def scopes_of(self, user: str) -> dict[str, Scope]:
        """Return the scope of each of a user's conversations that has any state, by its key."""
        c = conversations.c
        rows = self._db.execute(select(c.id, c.scope).where(_may_name(c.scope, user)).distinct())
        return {key: scope for key, scope in rows if scope.get("user") == user}

    @reads
    def of_user(self, user: str) -> list[StoredConversation]:
        """Return what holds a user's messages, here or among the episodes, newest first."""
        c, e = conversations.c, episodes.c
        query = select(c.id, c.scope, func.count(), func.max(c.stored_at)).group_by(c.id, c.scope)
        query = query.where(_may_name(c.scope, user), _starts_with((EXCHANGE, MESSAGE)))
        found = {
            key: StoredConversation(key, scope, parts, (), latest)
            for key, scope, parts, latest in self._db.execute(query)
        }
        runs: defaultdict[str, list[tuple[str, float]]] = defaultdict(list)
        listed = select(e.id, e.scope, e.conversation, e.moment).where(_may_name(e.scope, user))
        for id, scope, conversation, moment in self._db.execute(listed.order_by(e.moment, e.id)):
            key = digest(conversation or id, sorted(scope.items()))
            runs[key].append((id, moment))
            found[key] = StoredConversation(key, scope, 0, (), moment)
        theirs = [
            replace(stored, episodes=tuple(runs[key]))
            for key, stored in found.items()
            if stored.scope.get("user") == user
        ]
        return sorted(theirs, key=lambda stored: (-stored.latest, stored.key))

    @writes
    def rewrite(self, keys: Collection[str], change: Callable[[JsonValue], JsonValue]) -> int:
        """Change each part of these conversations in place, and return how many now differ."""
        c, changed = conversations.c, 0
        for key in keys:
            for part, state in self._db.execute(select(c.part, c.state).filter_by(id=key)).all():
                if (new := change(state)) != state:
                    self._db.execute(
                        update(conversations).filter_by(id=key, part=part).values(state=new)
                    )
                    changed += 1
        return changed

    @writes
    def erase_parts(self, key: str, parts: Collection[str]) -> None:
        c = conversations.c
        self._db.execute(delete(conversations).where(c.id == key, c.part.in_(list(parts))))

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


def _may_name(scope: Column[Any], user: str) -> ColumnElement[bool]:
    """Return a test that only narrows the rows down, since SQLite's LIKE ignores case."""
    return cast(scope, Text).contains(f'"user": {json.dumps(user)}', autoescape=True)


def _starts_with(prefixes: Sequence[str]) -> ColumnElement[bool]:
    return or_(*map(conversations.c.part.startswith, prefixes))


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
