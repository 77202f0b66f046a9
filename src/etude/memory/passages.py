"""One user's stored messages, as a collection of passages that recall can search."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pydantic import BaseModel

from etude.episodes.episode import Episode, Scope, Turn, applies
from etude.memory.archive import passages
from etude.memory.topics import FORGOTTEN, Topic, forget_requests, struck, without_forgotten
from etude.recall.collection import Collection, Document
from etude.serialisation import digest
from etude.store.conversations import EXCHANGE, MESSAGE, StoredConversation, key_of
from etude.store.facts import day_of, owner_in, user_in
from etude.store.transaction import Repositories, Transaction

MAX_CONVERSATIONS = 200
MAX_MESSAGE = 4000  # characters
TOMBSTONE = "forgotten"

_Spoken = tuple[Literal["system", "user", "assistant"], str]


@dataclass(frozen=True)
class EarlierMessage:
    role: str
    text: str
    excerpt: str
    """The passage of it that was found."""
    said_at: float
    conversation: str
    """A digest, which is equal for the messages of one conversation."""

    @property
    def date(self) -> str:
        return day_of(self.said_at)


class Said(BaseModel):
    turns: tuple[Turn, ...]
    said_at: float | None = None


class Tombstone(BaseModel):
    """What was forgotten, and when. It withholds from episodes, which are never rewritten."""

    topics: list[Topic]
    scope: dict[str, str]
    at: float


class _Passage(NamedTuple):
    document: Document
    message: EarlierMessage
    context: str
    """The start of the message before, which a short answer needs."""


class Passages(Collection):
    """One user's messages, in passages. An index never holds two users', so it cannot mix them."""

    def __init__(self, user: str) -> None:
        self.kind = f"message-{owner_in({'user': user})}"
        self._user = user
        self._tombstones: list[Tombstone] = []
        self._read: dict[StoredConversation, list[_Passage]] = {}
        self._by_name: dict[str, _Passage] = {}

    def revision(self, db: Transaction) -> tuple[object, ...]:
        return (*self._listed(db), *(tombstone.at for tombstone in tombstones_of(db, self._user)))

    def documents(self, db: Transaction) -> list[Document]:
        """Return every passage. Only the conversations that have changed are read."""
        tombstones = tombstones_of(db, self._user)
        known = self._read if tombstones == self._tombstones else {}
        self._read = {
            stored: known.get(stored) or list(_passages_of(db, stored, tombstones))
            for stored in self._listed(db)
        }
        self._tombstones = tombstones
        self._by_name = {p.document.name: p for found in self._read.values() for p in found}
        return [passage.document for passage in self._by_name.values()]

    def bodies(self, db: Transaction, names: Sequence[str]) -> dict[str, str]:
        return {name: self._by_name[name].context for name in names}

    def message(self, name: str) -> EarlierMessage | None:
        passage = self._by_name.get(name)
        return passage.message if passage else None

    def latest(self, scope: Scope, skipped: str | None) -> list[EarlierMessage]:
        """Return the messages of the newest conversation that applies in a scope, in order."""
        newest: list[_Passage] = max(
            (
                found
                for stored, found in self._read.items()
                if found
                and found[0].message.conversation != skipped
                and applies(stored.scope, scope)
            ),
            key=lambda found: found[-1].message.said_at,
            default=[],
        )
        messages: dict[str, EarlierMessage] = {}
        for passage in newest:
            messages.setdefault(passage.message.text, passage.message)
        return list(messages.values())

    def _listed(self, db: Transaction) -> list[StoredConversation]:
        return db.conversations.of_user(self._user)[:MAX_CONVERSATIONS]


def _passages_of(
    db: Transaction, stored: StoredConversation, tombstones: Sequence[Tombstone]
) -> Iterator[_Passage]:
    key, said = _messages_of(db, stored)
    turns = without_forgotten([Turn(role=role, text=text) for role, text in said])
    context = ""
    for turn, said_at in zip(turns, said.values(), strict=True):
        text = struck(turn.text, withheld_topics(tombstones, stored.scope, said_at))
        text = text.replace(FORGOTTEN, "").strip()
        excerpts = passages(text)
        for excerpt in excerpts:
            features = digest(excerpt, context)
            name = digest(key, turn.role, features)
            message = EarlierMessage(turn.role, text, excerpt, said_at, key)
            yield _Passage(Document(name, "", excerpt, stored.scope, features), message, context)
        context = excerpts[0] if excerpts else ""


def _messages_of(db: Transaction, stored: StoredConversation) -> tuple[str, dict[_Spoken, float]]:
    """Return the conversation's key, and each role and text with its time, oldest first."""
    key, moments, runs = stored.key, dict(stored.episodes), []
    for id, episode in db.episodes.load_with_ids(list(moments)):
        key = key_of(episode.conversation or id, stored.scope)
        runs.append((moments[id], episode.turns))
    for stored_at, said in db.conversations.load_timed(stored.key, (EXCHANGE, MESSAGE), Said):
        runs.append((said.said_at or stored_at, said.turns))
    messages: dict[_Spoken, float] = {}
    for said_at, turns in sorted(runs, key=lambda run: run[0]):
        for turn in filter(is_spoken, turns):
            messages.setdefault((turn.role, turn.text[:MAX_MESSAGE]), said_at)
    return key, messages


def is_spoken(turn: Turn) -> bool:
    return turn.role != "system" and bool(turn.text.strip())


def tombstones_of(db: Repositories, user: str) -> list[Tombstone]:
    return db.conversations.load_for_user(user, TOMBSTONE, Tombstone)


def holds_forgotten(db: Repositories, episode: Episode) -> bool:
    """Return whether an episode tells of something that its user has asked to have forgotten."""
    if any(forget_requests(turn.text) for turn in episode.turns if turn.role == "user"):
        return True
    user = user_in(episode.scope)
    topics = withheld_topics(tombstones_of(db, user), episode.scope, 0) if user else []
    texts = [turn.text for turn in episode.turns]
    texts += [f"{call.arguments} {call.result}" for call in episode.calls]
    return any(struck(text, topics) != text for text in texts)


def withheld_topics(tombstones: Sequence[Tombstone], scope: Scope, said_at: float) -> list[Topic]:
    since = (t for t in tombstones if said_at <= t.at and applies(scope, t.scope))
    return [topic for tombstone in since for topic in tombstone.topics]
