"""Facts in the database. None is ever reworded: a newer one supersedes it."""

import hashlib
import json
import time
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Literal

from sqlalchemy import Column, delete, func, insert, select, update

from etude.episodes.episode import Scope
from etude.store.columns import batches
from etude.store.conversations import key_of
from etude.store.repository import Repository, reads, writes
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
    def date(self) -> str:
        return day_of(self.said_at)

    @property
    def dated(self) -> str:
        """The text as a model must see it, or "next week" would be read as from today."""
        return f"{self.text} (as of {self.date})"

    @property
    def is_of_one_conversation(self) -> bool:
        return self.owner != EVERYONE and user_in(self.scope) is None


def day_of(moment: float) -> str:
    """Return the date in UTC, as 2021-05-06."""
    return datetime.fromtimestamp(moment, UTC).date().isoformat()


def user_in(scope: Scope) -> str | None:
    user = scope.get("user", "")
    return None if user.strip() in NOBODY else user


def owner_in(scope: Scope, conversation: str | None = None) -> str | None:
    """Return whose facts are at hand: the user's or, with none named, this conversation's."""
    if user := user_in(scope):
        return _digest(user)
    return key_of(conversation, scope) if conversation else None


def message_digest(scope: Scope, thread: str, redacted: str) -> str:
    """Return the key of a user's message.

    It is the same live as in an episode, whose id changes as it grows or its project is renamed.
    """
    return _digest(user_in(scope), thread, redacted)


def heard_digest(scope: Scope, message: str) -> str:
    return _digest(json.dumps(sorted(scope.items())), message)


class FactRepository(Repository):
    """Facts, and the messages that were searched for them."""

    @writes
    def add(self, fact: Fact, superseding: Iterable[int] = ()) -> Fact:
        row = {name: value for name, value in asdict(fact).items() if name != "id"}
        id = self._db.scalars(insert(facts).returning(facts.c.id), row).one()
        standing = facts.c.id.in_(list(superseding)), facts.c.superseded_by.is_(None)
        self._db.execute(update(facts).where(*standing).values(superseded_by=id))
        return replace(fact, id=id)

    @reads
    def load(self, **where: object) -> list[Fact]:
        """Return facts, oldest first. With `superseded_by=None`, only those that stand."""
        query = select(facts).filter_by(**where).order_by(facts.c.said_at, facts.c.id)
        return [Fact(**row._asdict()) for row in self._db.execute(query)]

    @reads
    def load_all_of(self, owner: str) -> list[Fact]:
        """Return an owner's facts, with those kept apart under "OWNER kind", oldest first."""
        theirs = (facts.c.owner == owner) | facts.c.owner.startswith(f"{owner} ")
        query = select(facts).where(theirs).order_by(facts.c.id)
        return [Fact(**row._asdict()) for row in self._db.execute(query)]

    @reads
    def heard_among(self, digests: Collection[str]) -> set[str]:
        return self._where_in(heard.c.digest, heard.c.digest, digests)

    @writes
    def mark_heard(self, digests: Collection[str]) -> None:
        if new := set(digests) - self.heard_among(digests):
            self._db.execute(insert(heard), [{"digest": digest} for digest in new])

    @reads
    def ids_from(self, messages: Collection[str], owners: Collection[str]) -> set[int]:
        c = facts.c
        return self._where_in(c.id, c.message, messages) | self._where_in(c.id, c.owner, owners)

    @reads
    def expired(self, cutoff: float) -> set[int]:
        """Return the ids of the facts that are too old. What a person typed stays, as skills do."""
        c = facts.c
        return set(self._db.scalars(select(c.id).where(c.said_at < cutoff, c.author != "person")))

    @reads
    def with_superseded(self, ids: Collection[int]) -> set[int]:
        found, newest = set(ids), set(ids)
        while newest := self._where_in(facts.c.id, facts.c.superseded_by, newest) - found:
            found |= newest
        return found

    @writes
    def erase(self, ids: Collection[int]) -> None:
        """Delete facts with all that they superseded, which could otherwise never be found."""
        for id in self.with_superseded(ids):
            self._db.execute(delete(facts).filter_by(id=id))

    @writes
    def erase_quotes(self, ids: Collection[int]) -> None:
        for part in batches(list(ids)):
            self._db.execute(update(facts).where(facts.c.id.in_(part)).values(quote=""))

    @reads
    def revision(self, owner: str) -> tuple[object, ...]:
        """Return a value that changes whenever this owner's facts do."""
        query = select(func.count(), func.max(facts.c.id)).where(facts.c.owner == owner)
        return tuple(self._db.execute(query).one())

    @reads
    def quotes(self, ids: Collection[int]) -> dict[int, str]:
        query = select(facts.c.id, facts.c.quote).where(facts.c.id.in_(ids))
        return {row.id: row.quote for row in self._db.execute(query)}

    def _where_in(self, wanted: Column[Any], by: Column[Any], values: Collection[Any]) -> set[Any]:
        parts = batches(list(values))
        return {
            found
            for part in parts
            for found in self._db.scalars(select(wanted).where(by.in_(part)))
        }


def _digest(*parts: str | None) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
