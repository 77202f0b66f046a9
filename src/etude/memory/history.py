"""A user's earlier conversations: keeping their messages, and searching them.

They come from the user's episodes, from the dialogues of `solve` and `etude chat`, and from the
messages that `advise` and `remember` were given.
"""

import uuid
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING

from pydantic import BaseModel

from etude.episodes.episode import Scope, Turn
from etude.memory.passages import (
    MAX_MESSAGE,
    TOMBSTONE,
    EarlierMessage,
    Passages,
    Said,
    Tombstone,
    is_spoken,
    tombstones_of,
    withheld_topics,
)
from etude.memory.topics import Topic, without_forgotten
from etude.recall.terms import terms
from etude.serialisation import digest
from etude.store.conversations import MESSAGE, key_of
from etude.store.database import Store
from etude.store.facts import user_in
from etude.text import lexicon
from etude.text.decoding import storable
from etude.text.tokens import fold

if TYPE_CHECKING:
    from etude.recall.index import Index

OPEN_INDEXES = 32
SHARE_OF_BEST = 0.4
OTHER_SPEAKER = 0.7  # the weight of a user's message for "what did you say", and the reverse
SPARE_PASSAGES = 100  # since some are of one message, or of the current conversation


class MessageHistory:
    """The earlier conversations of a library's users. Threads may share one."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._index_of = lru_cache(OPEN_INDEXES)(self._new_index)

    def keep(
        self, turns: Sequence[Turn], redacted: Sequence[Turn], scope: Scope, id: str, at: float
    ) -> None:
        """Store the messages that follow the last one that is known.

        A later turn can show that an earlier one held a secret, so that one is stored again.
        """
        key, known = key_of(id, scope), self._store.conversations.parts(id, scope)
        spoken = [number for number, turn in enumerate(turns) if is_spoken(turn)]
        raw_names = _part_names([turns[number] for number in spoken])
        names = _part_names([redacted[number] for number in spoken])
        exposed = known.intersection(raw_names).difference(names)
        start = max((n + 1 for n, name in enumerate(names) if name in known), default=0)
        new = [n for n in range(len(spoken)) if n >= start or raw_names[n] in exposed]
        if not new:
            return
        # A reply is struck by the request before it, which may be stored already.
        first = max((n for n in range(new[0] + 1) if turns[spoken[n]].role == "user"), default=0)
        kept = without_forgotten([redacted[number] for number in spoken[first:]])
        parts: dict[str, BaseModel] = {}
        for number in new:
            turn = kept[number - first]
            brief = Turn(role=turn.role, text=storable(turn.text[:MAX_MESSAGE]))
            # Rows have no order of their own, so a millisecond parts each from the last.
            parts[names[number]] = Said(turns=(brief,), said_at=at + (number - len(spoken)) / 1000)
        self._store.conversations.save_states(id, scope, parts, self._store.redactor())
        if exposed:
            self._store.conversations.erase_parts(key, exposed)

    def search(
        self, text: str, k: int, scope: Scope, current: str | None = None
    ) -> list[EarlierMessage]:
        """Return the user's messages and the replies that bear on a text, best first.

        For a text with no subject, such as "What did we talk about?", they are the start and the
        end of the latest conversation. The `current` conversation is left out.
        """
        if not (user := user_in(scope)) or not k:
            return []
        collection, index = self._index_of(user)
        skipped = key_of(current, scope) if current else None
        subject = lexicon.regex("facts.speech").sub(" ", fold(text))
        if not terms(subject):
            index.documents()
            return _both_ends(collection.latest(scope, skipped), k)
        speaker, scored = _speaker_in(fold(text)), []
        for document, score in index.search(subject, SPARE_PASSAGES + k, scope):
            message = collection.message(document.name)
            if message and message.conversation != skipped:
                is_other = speaker not in (None, message.role)
                scored.append((score * OTHER_SPEAKER if is_other else score, message))
        scored.sort(key=lambda pair: (-pair[0], -pair[1].said_at))
        found: dict[tuple[str, str], EarlierMessage] = {}
        for score, message in scored:
            if score >= SHARE_OF_BEST * scored[0][0]:
                found.setdefault((message.role, message.text), message)
        return list(found.values())[:k]

    def withhold(self, topics: Sequence[Topic], scope: Scope, at: float) -> None:
        """Keep what was said on these topics until then out of every search, and of learning."""
        tombstone = Tombstone(topics=list(topics), scope=dict(scope), at=at)
        self._store.conversations.save_states(
            uuid.uuid4().hex, scope, {TOMBSTONE: tombstone}, self._store.redactor()
        )

    def withheld(self, scope: Scope, said_at: float) -> list[Topic]:
        """Return the topics that the user has had forgotten since a conversation took place."""
        user = user_in(scope)
        return withheld_topics(tombstones_of(self._store, user), scope, said_at) if user else []

    def drop_stale_vectors(self, user: str) -> None:
        collection, index = self._index_of(user)
        live = {document.digest for document in index.documents()}
        if stale := self._store.vectors.stale(collection.kind, live):
            self._store.vectors.drop(collection.kind, stale)

    def _new_index(self, user: str) -> tuple["Passages", "Index"]:
        from etude.recall.facts import rank_messages  # numpy is slow to import
        from etude.recall.index import Index

        collection = Passages(user)
        return collection, Index(self._store, collection, rank_messages)


def _speaker_in(question: str) -> str | None:
    """Return the role whose words a question asks for, if it says."""
    if lexicon.regex("facts.user_spoke").search(question):
        return "user"
    return "assistant" if lexicon.regex("facts.agent_spoke").search(question) else None


def _part_names(turns: Sequence[Turn]) -> list[str]:
    """Return a name for each message. With the one before it, a second "yes" gets its own."""
    texts = ["", *(turn.text for turn in turns)]
    return [f"{MESSAGE}{digest(before, text)}" for before, text in pairwise(texts)]


def _both_ends(messages: list[EarlierMessage], k: int) -> list[EarlierMessage]:
    if len(messages) <= k:
        return messages
    return messages[: k - k // 2] + messages[len(messages) - k // 2 :]
