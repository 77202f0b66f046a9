"""One turn of the driver: what its three steps share."""

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any

from etude.episodes.episode import Scope
from etude.llm.errors import ModelError
from etude.llm.questions import Question, T
from etude.memory.facts import Facts
from etude.store.conversations import key_of
from etude.strategies.index import IndexedStrategy, StrategyIndex
from etude.strategies.motivation import Motivation, motivation_for
from etude.strategies.state import ConversationState, Ruling, RulingOutcome, Suspended
from etude.strategies.working_memory import WorkingMemory


@dataclass
class AdvisorTurn:
    index: StrategyIndex
    facts: Facts
    recent: WorkingMemory
    scope: Scope
    conversation: str | None
    level: str
    has_model: bool
    mind: ConversationState
    waiting: list[Suspended]
    """What the turn before left open."""
    raised: set[str] = field(default_factory=set)
    """The strategies that this turn called to mind."""
    standing: list[IndexedStrategy] = field(default_factory=list)
    rulings: dict[str, Ruling] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    @property
    def labels(self) -> Scope:
        """The scope in which strategies are sought."""
        if self.conversation is None:
            return self.scope
        return {"conversation": key_of(self.conversation, self.scope), **self.scope}

    @property
    def asked(self) -> list[Suspended]:
        return [one for one in self.waiting if one.question]

    def motivation(self, entry: IndexedStrategy | None = None) -> Motivation:
        return motivation_for(self.level, entry.strategy.priority if entry else None)

    def rule(self, entry: IndexedStrategy, outcome: RulingOutcome, reason: str) -> None:
        self.rulings[entry.name] = Ruling(name=entry.name, outcome=outcome, reason=reason)

    def ask(self, question: Question[T]) -> Generator[Question[T], Any, T | None]:
        """None without a usable answer. After one failure, code decides the rest of the turn."""
        if not self.has_model:
            return None
        try:
            answer: T = yield question
        except ModelError as error:
            self.has_model = False
            self.problems.append(str(error))
            return None
        return answer
