"""Having a model find the facts in a user's messages, and reconciling each with those stored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from pydantic import BaseModel

from etude.episodes.episode import Scope, Turn
from etude.llm.prompt_text import REPLY_TOKENS
from etude.llm.questions import Question, Role
from etude.llm.transcripts import shortened
from etude.llm.work import Asking
from etude.memory.evidence import UserStatement, is_news, statements
from etude.memory.facts import MAX_FACT, Facts
from etude.memory.reconcile import NEAREST, reconciling
from etude.store.facts import Fact, heard_digest, message_digest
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
    role: Role
    learned: list[Fact] = field(default_factory=list)
    ungrounded: int = 0
    """How many facts the model gave that the user's words do not bear out."""

    def statements(self, redacted: Sequence[Turn], start: int = 0) -> list[UserStatement]:
        stored = self.facts.store.facts.load(owner=self.owner)
        # One that is in the user's very words is no echo when they say it again.
        reworded = [fact.text for fact in stored if words(fact.text) != words(fact.quote)]
        return statements(redacted, reworded, start)

    def unheard(self, said: Sequence[UserStatement]) -> list[UserStatement]:
        marks = {self._mark(message): message for message in said}
        heard = self.facts.store.facts.heard_among(marks)
        return [message for mark, message in marks.items() if mark not in heard]

    def hear(self, said: Sequence[UserStatement]) -> Asking[None]:
        """Store the facts in messages. After a ModelError, those unfinished stay unheard."""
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

    def keep(self, quote: str, text: str, said: UserStatement) -> Asking[None]:
        """Store a fact. It supersedes only an earlier one of the same owner and scope."""
        message = message_digest(self.scope, self.thread, said.whole)
        new = Fact(text, self.owner, self.scope, "user", quote, self.source, message, self.said_at)
        ranked = self.facts.ranked(self.owner, text, 3 * NEAREST, self.scope)
        near = [old for old, _ in ranked if old.author != "agent"][:NEAREST]
        verdict = yield from reconciling(text, [old.text for old in near], self.role)
        old = None if verdict.target is None else near[verdict.target]
        if old and verdict.change == "agree" and not is_news(text, old.text):
            return
        if old is None or verdict.change == "agree" or old.scope != self.scope:
            self.learned.append(self.facts.add(new))
        elif old.said_at > new.said_at:
            self.facts.add(replace(new, superseded_by=old.id))
        else:
            self.learned.append(self.facts.add(new, [old.id]))

    def _mark(self, said: UserStatement) -> str:
        return heard_digest(self.scope, message_digest(self.scope, self.thread, said.whole))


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
