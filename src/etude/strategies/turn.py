"""One turn of `advise`: its working memory of the conversation, and what its steps share."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from etude.episodes.episode import Scope, Turn
from etude.llm.errors import ModelError
from etude.llm.questions import Question, T
from etude.memory.facts import Facts
from etude.memory.reconcile import fingerprint
from etude.store.conversations import key_of
from etude.strategies.index import IndexedStrategy, StrategyHit, StrategyIndex
from etude.strategies.motivation import Motivation, motivation_for
from etude.strategies.selector import Selector, both_ends
from etude.strategies.state import ConversationState, Ruling, RulingOutcome, Suspended
from etude.text.choices import options_in
from etude.text.clauses import is_question, sentences
from etude.text.decoding import storable
from etude.text.moods import PARTING, shows
from etude.text.tokens import words

MAX_MESSAGE = 4000  # characters, half from each end
MAX_DRAFT = 200_000
REMEMBERED = 6  # messages
SHORT_REPLY = 15  # words


@dataclass(frozen=True)
class WorkingMemory:
    said: tuple[str, ...]
    """The user's last messages, newest first."""
    prompts: tuple[str, ...]
    """What the agent said just before each of those."""
    draft: str
    """The agent's last text, which is what it is building."""
    results: tuple[str, ...]
    """Of the calls since the newest message."""
    error: str
    """Of the last of those calls, if it failed."""
    briefing: str
    """The system messages."""
    mark: str
    """Equal until the user speaks again."""

    @property
    def message(self) -> str:
        return self.said[0] if self.said else ""

    @property
    def asked(self) -> str:
        return self.prompts[0] if self.prompts else ""

    @property
    def questions(self) -> list[str]:
        """Those that the newest message may answer."""
        return list(filter(is_question, sentences(self.asked)))

    def is_a_reply(self, back: int = 0) -> bool:
        """Return whether a message only answers the agent, so that it sets no topic of its own."""
        if back >= len(self.said):
            return False
        message, asked = self.said[back], self.prompts[back]
        is_invited = any(map(is_question, sentences(asked))) or len(options_in(asked)) > 1
        moves_on = is_question(message) or shows(message, PARTING)
        return is_invited and len(words(message)) <= SHORT_REPLY and not moves_on


def recent_in(turns: Sequence[Turn]) -> WorkingMemory:
    spoken = [turn for turn in turns if turn.role != "system"]
    runs = [list(run) for _, run in groupby(spoken, lambda turn: turn.role)]
    theirs = [at for at, run in enumerate(runs) if run[0].role == "user"]
    said = tuple(_text(runs[at]) for at in reversed(theirs[-REMEMBERED:]))
    last = theirs[-1] if theirs else -1
    calls = [call for run in runs[last + 1 :] for turn in run for call in turn.calls]
    drafts = [turn.text for turn in spoken if turn.role == "assistant" and turn.text]
    prompts = tuple(_text(runs[at - 1]) if at else "" for at in reversed(theirs[-REMEMBERED:]))
    asked = prompts[0] if prompts else ""
    return WorkingMemory(
        said,
        prompts,
        draft=drafts[-1][:MAX_DRAFT] if drafts else "",
        results=tuple(_ends(call.result) for call in calls[-3:] if call.result),
        error=_ends(calls[-1].result or "") if calls and calls[-1].failed else "",
        briefing=_text([turn for turn in turns if turn.role == "system"]),
        mark=fingerprint(repr([len(theirs), said[:2], asked])),
    )


def _text(turns: Sequence[Turn]) -> str:
    return _ends("\n".join(turn.text for turn in turns if turn.text))


def _ends(text: str) -> str:
    return storable(both_ends(text, MAX_MESSAGE // 2))


@dataclass
class AdvisorTurn:
    index: StrategyIndex
    facts: Facts
    recent: WorkingMemory
    scope: Scope
    conversation: str | None
    level: str
    has_model: bool
    state: ConversationState
    waiting: list[Suspended]
    """What the turn before left open."""
    is_followed: bool = False
    """Whether an earlier turn was advised, so that the state has the open goals."""
    topical: int = 1
    """How many of the last messages are about the matter in hand."""
    carried: set[str] = field(default_factory=set)
    """The open goals, whose conditions were met in an earlier turn."""
    raised: set[str] = field(default_factory=set)
    """The strategies that this turn called to mind."""
    standing: list[IndexedStrategy] = field(default_factory=list)
    rulings: dict[str, Ruling] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    _searched: dict[tuple[str, int], list[StrategyHit]] = field(default_factory=dict)

    @property
    def labels(self) -> Scope:
        """The scope in which strategies are sought."""
        if self.conversation is None:
            return self.scope
        return {"conversation": key_of(self.conversation, self.scope), **self.scope}

    @property
    def selector(self) -> Selector:
        return Selector(self.index, self.labels, prefers_specific=True)

    @property
    def asked(self) -> list[Suspended]:
        return [suspended for suspended in self.waiting if suspended.question]

    def search(self, text: str, k: int) -> list[StrategyHit]:
        """Return the strategies nearest to the user's words. Each text is embedded once a turn."""
        if (text, k) not in self._searched:
            self._searched[text, k] = self.index.search(text, k, self.labels)
        return self._searched[text, k]

    def motivation(self, entry: IndexedStrategy | None = None) -> Motivation:
        return motivation_for(self.level, entry.strategy.priority if entry else None)

    def rule(self, entry: IndexedStrategy, outcome: RulingOutcome, reason: str) -> None:
        self.rulings[entry.name] = Ruling(name=entry.name, outcome=outcome, reason=reason)

    def ask(self, question: Question[T]) -> Generator[Question[T], Any, T | None]:
        """Return the model's answer, or None. After a failure, code decides the rest."""
        if not self.has_model:
            return None
        try:
            answer: T = yield question
        except ModelError as error:
            self.has_model = False
            self.problems.append(str(error))
            return None
        return answer
