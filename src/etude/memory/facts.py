"""What is known about a user or an environment: storing it, and finding it within a scope."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

from etude.episodes.episode import Scope
from etude.errors import EtudeError
from etude.memory.history import MessageHistory
from etude.memory.reconcile import fingerprint
from etude.store.database import Store
from etude.store.facts import EVERYONE, Fact, owner_in
from etude.store.transaction import Transaction
from etude.text.decoding import storable

if TYPE_CHECKING:
    from etude.recall.index import Index

MAX_FACT = 1000  # characters
PROMPT_TOKENS = 400
MAX_RECALLED = 20
MAX_NEWEST = 50
OPEN_INDEXES = 256


class Facts:
    """A library's facts. Threads may share one, and it asks no model."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.history = MessageHistory(store)
        self._cache_of = lru_cache(OPEN_INDEXES)(_new_cache)
        self._index_of = lru_cache(OPEN_INDEXES)(self._new_index)

    def search(
        self, text: str, k: int, scope: Scope, conversation: str | None = None
    ) -> list[Fact]:
        """Return the relevant facts that stand in a scope, best first."""
        owners = {EVERYONE, owner_in(scope, conversation) or EVERYONE}
        found = [match for owner in sorted(owners) for match in self.ranked(owner, text, k, scope)]
        return [fact for fact, _ in sorted(found, key=lambda match: -match[1])[:k]]

    def ranked(self, owner: str, text: str, k: int, scope: Scope) -> list[tuple[Fact, float]]:
        standing = {str(fact.id): fact for fact in self.standing(owner, scope)}
        if not standing:
            return []
        from etude.recall.facts import without_subject  # numpy is slow to import

        found = self._index_of(owner).search(without_subject(text), k, scope)
        return [(standing[hit.name], score) for hit, score in found if hit.name in standing]

    def standing(self, owner: str, scope: Scope) -> list[Fact]:
        """Return an owner's facts that apply in a scope and are not superseded, newest first."""
        cached = self._cache_of(owner)
        with self.store.reading() as db:
            revision = db.facts.revision(owner)
            if (owned := cached.get(revision)) is None:
                owned = db.facts.load(owner=owner, superseded_by=None)
                cached.clear()
                cached[revision] = owned
        labels = scope.items()  # As `applies` does, which is too slow for thousands at each turn
        return [fact for fact in reversed(owned) if fact.scope.items() <= labels]

    def repeated(self, new: Fact) -> Fact | None:
        """Return the standing fact, other than a guess, that has the same text, if any."""
        mark = fingerprint(self._clean(new).text)
        standing = (fact for fact in self.standing(new.owner, new.scope) if fact.author != "agent")
        return next((fact for fact in standing if fingerprint(fact.text) == mark), None)

    def for_prompt(self, text: str, scope: Scope, conversation: str | None = None) -> list[Fact]:
        """Return the relevant facts, and then the user's newest.

        A request for a recipe shares no word with an allergy, and yet it must be heeded.
        """
        owner = owner_in(scope, conversation)
        standing = self.standing(owner, scope) if owner else []
        own = [fact for fact in standing if fact.author != "agent"]
        return [*self.search(text, MAX_RECALLED, scope, conversation), *own[:MAX_NEWEST]]

    def conclude(
        self, question: str, answer: str, scope: Scope, conversation: str | None = None
    ) -> Fact | None:
        """Keep what the agent worked out, in place of its last answer to the same question.

        It never supersedes what a user said. With no user and no conversation, nothing is kept.
        """
        if not (answer.strip() and (owner := owner_in(scope, conversation))):
            return None
        new = self._clean(Fact(f"{question} {answer}"[:MAX_FACT], owner, scope, "agent", question))
        earlier = [
            fact.id
            for fact in self.standing(owner, scope)
            if (fact.author, fact.scope) == ("agent", scope)
            and fingerprint(fact.quote) == fingerprint(new.quote)
        ]
        return self.add(new, earlier)

    def add(self, fact: Fact, superseding: Iterable[int] = ()) -> Fact:
        return self.store.facts.add(self.checked(fact), superseding)

    def checked(self, fact: Fact) -> Fact:
        """Return the fact as it would be stored, or raise EtudeError."""
        if not fact.text.strip():
            raise EtudeError("The fact is empty. Give it as one sentence.")
        if len(fact.text) > MAX_FACT:
            raise EtudeError(
                f"A fact holds at most {MAX_FACT:,} characters, and this one has "
                f"{len(fact.text):,}. Split it, or add it as a guide."
            )
        return self._clean(fact)

    def drop_stale_vectors(self, db: Transaction, owner: str) -> None:
        from etude.recall.facts import OwnedFacts

        owned = OwnedFacts(owner)
        live = {document.digest for document in owned.documents(db)}
        if stale := db.vectors.stale(owned.kind, live):
            db.vectors.drop(owned.kind, stale)

    def _clean(self, fact: Fact) -> Fact:
        """Return the fact redacted and on one line, so that none can pass for two."""
        parts = self.store.redactor().together([fact.text, fact.quote, fact.source])
        text, quote, source = (" ".join(storable(part).split()) for part in parts)
        return replace(fact, text=text, quote=quote, source=source, scope=dict(fact.scope))

    def _new_index(self, owner: str) -> "Index":
        from etude.recall.facts import OwnedFacts, rank_own
        from etude.recall.index import Index
        from etude.recall.ranking import rank

        return Index(self.store, OwnedFacts(owner), rank if owner == EVERYONE else rank_own)


def _new_cache(owner: str) -> dict[tuple[object, ...], list[Fact]]:
    """Return a place for an owner's standing facts, under the revision that they were read at."""
    return {}
