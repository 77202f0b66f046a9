"""Facts in the database. None is ever changed: a newer one supersedes it."""

import hashlib
import json
import time
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from sqlalchemy import Column, Connection, delete, insert, select, update

from etude.episodes.episode import Scope
from etude.store.columns import batches
from etude.store.conversations import key_of
from etude.store.schema import facts, heard

EVERYONE = ""
NOBODY = ("", "None", "null")
"""What a program's missing user id looks like as a label. Such users are not one person."""


@dataclass(frozen=True)
class Fact:
    text: str
    owner: str
    """From `owner_in`, or EVERYONE."""
    scope: Scope
    author: Literal["user", "person", "agent"]
    """The user said it, a person who keeps the library typed it, or the agent worked it out."""
    quote: str = ""
    """The user's own words, or the question that the agent was answering."""
    source: str = ""
    """The episode or conversation, in words."""
    message: str = ""
    """From `message_digest`."""
    said_at: float = field(default_factory=time.time)
    superseded_by: int | None = None
    id: int = 0

    @property
    def is_of_one_conversation(self) -> bool:
        return self.owner != EVERYONE and user_in(self.scope) is None


def user_in(scope: Scope) -> str | None:
    user = scope.get("user", "")
    return None if user.strip() in NOBODY else user


def owner_in(scope: Scope, conversation: str | None = None) -> str | None:
    """Whose facts are at hand: the user's or, where none is named, this conversation's alone."""
    if user := user_in(scope):
        return _digest(user)
    return key_of(conversation, scope) if conversation else None


def message_digest(scope: Scope, thread: str, redacted: str) -> str:
    """The same live as in an episode, whose id changes as it grows or its project is renamed."""
    return _digest(user_in(scope), thread, redacted)


def heard_digest(scope: Scope, message: str) -> str:
    return _digest(json.dumps(sorted(scope.items())), message)


def add_fact(db: Connection, fact: Fact, superseding: Iterable[int] = ()) -> Fact:
    row = {name: value for name, value in asdict(fact).items() if name != "id"}
    id = db.scalars(insert(facts).returning(facts.c.id), row).one()
    standing = facts.c.id.in_(list(superseding)), facts.c.superseded_by.is_(None)
    db.execute(update(facts).where(*standing).values(superseded_by=id))
    return replace(fact, id=id)


def load_facts(db: Connection, **where: object) -> list[Fact]:
    """Oldest first. With `superseded_by=None`, only those that stand."""
    query = select(facts).filter_by(**where).order_by(facts.c.said_at, facts.c.id)
    return [Fact(**row._asdict()) for row in db.execute(query)]


def heard_among(db: Connection, digests: Collection[str]) -> set[str]:
    return _where_in(db, heard.c.digest, heard.c.digest, digests)


def mark_heard(db: Connection, digests: Collection[str]) -> None:
    if new := set(digests) - heard_among(db, digests):
        db.execute(insert(heard), [{"digest": digest} for digest in new])


def facts_from(db: Connection, messages: Collection[str], owners: Collection[str]) -> set[int]:
    c = facts.c
    return _where_in(db, c.id, c.message, messages) | _where_in(db, c.id, c.owner, owners)


def expired_facts(db: Connection, cutoff: float) -> set[int]:
    """What a person typed stays, as their skills do."""
    c = facts.c
    return set(db.scalars(select(c.id).where(c.said_at < cutoff, c.author != "person")))


def with_superseded(db: Connection, ids: Collection[int]) -> set[int]:
    found, newest = set(ids), set(ids)
    while newest := _where_in(db, facts.c.id, facts.c.superseded_by, newest) - found:
        found |= newest
    return found


def erase_facts(db: Connection, ids: Collection[int]) -> None:
    """With all that they superseded, which would otherwise be left with no way to find it."""
    for id in with_superseded(db, ids):
        db.execute(delete(facts).filter_by(id=id))


def _where_in(
    db: Connection, wanted: Column[Any], by: Column[Any], values: Collection[Any]
) -> set[Any]:
    parts = batches(list(values))
    return {found for part in parts for found in db.scalars(select(wanted).where(by.in_(part)))}


def _digest(*parts: str | None) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
