"""Finding the facts in a user's messages, reconciling them, and heeding requests to forget."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from pydantic import BaseModel

from etude.episodes.episode import Scope, Turn
from etude.episodes.redaction import is_redacted
from etude.llm.prompt_text import REPLY_TOKENS
from etude.llm.questions import Question, Role
from etude.llm.transcripts import shortened
from etude.llm.work import Asking
from etude.memory.erasure import choosing, erasable, erase
from etude.memory.evidence import UserStatement, is_news, statements
from etude.memory.facts import MAX_FACT, Facts
from etude.memory.reconcile import NEAREST, ReconcileChange, reconciling
from etude.memory.topics import Topic, forget_requests
from etude.memory.wording import share_a_subject
from etude.store.facts import Fact, heard_digest, message_digest, owner_in
from etude.text.tokens import estimate_tokens, words


class FoundFact(BaseModel):
    quote: str
    fact: str


class Extraction(BaseModel):
    facts: list[FoundFact]


@dataclass
class Hearing:
    """Extracts the facts from one conversation of one owner's."""

    facts: Facts
    owner: str
    scope: Scope
    thread: str
    """The conversation's id or, if it has none, its first message."""
    source: str
    said_at: float
    role: Role | None
    """Of the model that is asked. With none, the user's words are stored as they stand."""
    withheld: Sequence[Topic] = ()
    """What the user has had forgotten since."""
    learned: list[Fact] = field(default_factory=list)
    forgotten: list[Fact] = field(default_factory=list)
    ungrounded: int = 0
    """How many facts the model gave that the user's words do not bear out."""

    def statements(self, redacted: Sequence[Turn], start: int = 0) -> list[UserStatement]:
        stored = self.facts.store.facts.load(owner=self.owner)
        # One that is in the user's very words is no echo when they say it again.
        changed = (fact for fact in stored if fact.text != fact.quote)
        reworded = [fact.text for fact in changed if words(fact.text) != words(fact.quote)]
        return statements(redacted, reworded, start, self.withheld)

    def forget(self, message: str) -> Asking[bool]:
        """Erase what a redacted message asks to have forgotten. Returns whether it asks that."""
        if not (requests := forget_requests(message)):
            return False
        among, chosen = erasable(self.facts, self.owner, self.scope, self.said_at), []
        for request in requests:
            chosen += yield from choosing(self.facts, request, among, self.scope, self.role)
        topics = [request.topic for request in requests]
        self.forgotten += erase(self.facts, chosen, topics, self.scope, self.thread, self.said_at)
        self.facts.store.facts.mark_heard([self._request_mark(message)])
        return True

    def forget_once(self, redacted: Sequence[Turn]) -> Asking[None]:
        """Carry out each request that was not yet, since the user may have told the fact again."""
        marks = {self._request_mark(t.text): t.text for t in redacted if t.role == "user"}
        heard = self.facts.store.facts.heard_among(marks)
        for mark, message in marks.items():
            if mark not in heard:
                yield from self.forget(message)

    def unheard(self, said: Sequence[UserStatement]) -> list[UserStatement]:
        marks = {self._mark(message): message for message in said}
        heard = self.facts.store.facts.heard_among(marks)
        return [message for mark, message in marks.items() if mark not in heard]

    def hear(self, said: Sequence[UserStatement]) -> Asking[None]:
        """Store the facts in messages. After a ModelError, those unfinished stay unheard."""
        if self.role is None:
            yield from self.copy(said, UserStatement.as_they_stand)
            return
        for batch in _batches(said, self.facts.store.settings.budget.prompt_tokens):
            messages = "\n".join(batch.values())
            most = min(200 + 4 * estimate_tokens(messages), REPLY_TOKENS)
            reply: Extraction = yield Question(
                "facts", self.role, {"messages": messages}, Extraction, max_tokens=most
            )
            for text, quote in {found.fact.strip(): found.quote for found in reply.facts}.items():
                kept = [
                    (*pair, message) for message in batch if (pair := message.grounded(quote, text))
                ]
                if kept and len(kept[-1][1]) <= MAX_FACT:
                    yield from self.keep(*kept[-1])
                else:
                    self.ungrounded += 1
            self.facts.store.facts.mark_heard(list(map(self._mark, batch)))

    def copy(
        self, said: Sequence[UserStatement], choose: Callable[[UserStatement], list[str]]
    ) -> Asking[None]:
        """Store the chosen parts of messages as they stand, but none that held a secret."""
        for message in said:
            chosen = [t for t in choose(message) if len(t) <= MAX_FACT and not is_redacted(t)]
            for text in chosen:
                yield from self.keep(text, text, message)
            if chosen:
                self.facts.store.facts.mark_heard([self._mark(message)])

    def keep(self, quote: str, text: str, said: UserStatement) -> Asking[None]:
        """Store a fact. It supersedes only an earlier one of the same owner and scope."""
        message = message_digest(self.scope, self.thread, said.whole)
        new = Fact(text, self.owner, self.scope, "user", quote, self.source, message, self.said_at)
        if old := self.facts.repeated(new):
            # Said again on a later day, it is true as of that day.
            if old.date < new.date and (old.scope, old.author) == (new.scope, "user"):
                self.learned.append(self.facts.add(new, [old.id]))
            return
        change, old = yield from self._compare(text)
        if old and change == "agree" and not is_news(text, old.text):
            return
        if old is None or change == "agree" or old.scope != self.scope:
            self.learned.append(self.facts.add(new))
        elif old.said_at > new.said_at:
            self.facts.add(replace(new, superseded_by=old.id))
        else:
            self.learned.append(self.facts.add(new, [old.id]))

    def _compare(self, text: str) -> Asking[tuple[ReconcileChange, Fact | None]]:
        if self.role is None:
            return "add", None
        ranked = self.facts.ranked(self.owner, text, 3 * NEAREST, self.scope)
        # Weak models let "the user's husband works at X" supersede "the user works at Y".
        alike = (old for old, _ in ranked if share_a_subject(old.text, text))
        near = [old for old in alike if old.author != "agent"][:NEAREST]
        verdict = yield from reconciling(text, [old.text for old in near], self.role)
        return verdict.change, None if verdict.target is None else near[verdict.target]

    def _request_mark(self, message: str) -> str:
        return heard_digest(
            self.scope, f"forget {message_digest(self.scope, self.thread, message)}"
        )

    def _mark(self, said: UserStatement) -> str:
        return heard_digest(self.scope, message_digest(self.scope, self.thread, said.whole))


def live_hearing(
    facts: Facts, scope: Scope, conversation: str | None, role: Role | None
) -> Hearing | None:
    """Return a hearing of what is said now, or None if there is nobody to keep facts for."""
    if not (owner := owner_in(scope, conversation)):
        return None
    source = f"conversation {conversation}" if conversation else ""
    return Hearing(facts, owner, scope, conversation or "", source, time.time(), role)


def _batches(said: Sequence[UserStatement], tokens: int) -> Iterator[dict[UserStatement, str]]:
    """Yield as many messages to a question as fit, each with the text that the model is shown."""
    batch: dict[UserStatement, str] = {}
    room = tokens
    for message in said:
        asked = f"Agent: {message.answering}\n" if message.answering else ""
        text = f"{asked}User: {shortened(message.text, tokens)}"
        size = estimate_tokens(text) + 1
        if batch and size > room:
            yield batch
            batch, room = {}, tokens
        batch[message] = text
        room -= size
    if batch:
        yield batch
