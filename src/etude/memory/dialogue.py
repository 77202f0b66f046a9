"""A live conversation: its window, the facts that it is given, and those that it gives."""

import time
import uuid
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from pydantic import BaseModel

from etude.episodes.episode import Episode, Scope, Turn
from etude.errors import EtudeError
from etude.llm.errors import ModelError
from etude.llm.questions import NextTurn, Role
from etude.llm.transcripts import transcript
from etude.llm.work import Asking
from etude.memory.extraction import live_hearing
from etude.memory.facts import PROMPT_TOKENS, Facts
from etude.memory.paging import Paging, Window, is_paging
from etude.memory.recollection import ERASED, NOT_STORED, recollect
from etude.memory.topics import forget_requests, without_forgotten
from etude.store.conversations import EXCHANGE
from etude.store.facts import Fact

CONTEXT_TURNS = 20  # that a message may be echoing or referring to
STOPPED = (
    "[Your work on that request stopped: {}. Someone else may have finished it, "
    "so do not go on with it unless you are asked to again.]"
)


class _Exchange(BaseModel):
    """Each is a row of its own, so that two requests at once lose none of each other's turns."""

    turns: tuple[Turn, ...]


class Dialogue:
    """Without a conversation's id, it pages and recalls, and keeps nothing."""

    def __init__(self, facts: Facts, scope: Scope, conversation: str | None) -> None:
        self._facts, self._store = facts, facts.store
        self._scope, self._id = scope, conversation
        self._followed = self._saved = 0
        self._latest: Sequence[Turn] = ()
        self._notice: dict[str, str] = {}
        self.learned: list[Fact] = []
        """From the latest message."""

    @property
    def earlier(self) -> list[Turn]:
        """What was said and done before the present message."""
        return [turn for turn in self._window.turns[: self._saved] if not is_paging(turn)]

    @property
    def turns(self) -> list[Turn]:
        """Those that are still in the window."""
        window = self._window
        return [turn for turn in window.turns[window.state.evicted :] if not is_paging(turn)]

    def reply(self, message: str, prompt: str, data: Mapping[str, object]) -> Asking[str]:
        """Return the reply of an agent with no tools of its own. A failure keeps nothing."""
        turns = [Turn(role="user", text=message)]
        try:
            yield from self.heed(message, "agent")
            answer = yield from self.next_turn(NextTurn(prompt, "agent", data, turns, ()))
            self._save([*turns, answer])
        finally:  # The next exchange starts from the store, which may have been told to forget
            self._followed = 0
            vars(self).pop("_window", None)
        yield from self.learn()
        return answer.text

    def heed(self, message: str, role: Role | None) -> Asking[None]:
        """Erase what the user's message asks to have forgotten, before anything is recalled."""
        self._notice = {}
        hearing = live_hearing(self._facts, self._scope, self._id, role)
        if not (hearing and forget_requests(message)):
            return
        if (yield from hearing.forget(self._store.redactor().text(message))):
            self._notice = {"forgetting": ERASED if hearing.forgotten else NOT_STORED}
            vars(self).pop("_window", None)

    def next_turn(self, asked: NextTurn) -> Asking[Turn]:
        """Return the model's turn. `asked.turns` start with the present message, and only grow."""
        self._follow(asked.turns)
        data = {**asked.data, **self._recalled(asked.turns[0].text)}
        return (yield from self._window.next_turn(replace(asked, data=data)))

    def background(self, text: str) -> dict[str, str]:
        """Return facts and earlier messages, for a question that is not given the window."""
        tokens = self._store.settings.budget.prompt_tokens // 2
        told = transcript(Episode(turns=tuple(self.earlier[-CONTEXT_TURNS:])), tokens)
        return self._recalled(text) | ({"earlier_messages": told} if told else {})

    def end_task(self, turns: Sequence[Turn], answer: str | None, unfinished: str | None) -> None:
        """Save a task's turns and why it is `unfinished`, or it might be taken up again."""
        if unfinished is not None:
            turns = [*turns, Turn(role="system", text=STOPPED.format(unfinished))]
        elif answer and (turns[-1].role != "assistant" or turns[-1].calls):
            turns = [*turns, Turn(role="assistant", text=answer)]
        try:
            self._save(turns)
        except EtudeError as error:  # The writes are made, so the caller must hear of them
            warnings.warn(f"The conversation was not stored: {error}", stacklevel=2)

    def learn(self) -> Asking[None]:
        """Keep the facts in the message that was last saved. A model's failure costs only those."""
        hearing = live_hearing(self._facts, self._scope, self._id, "agent")
        if not (hearing and self._id and self._latest and self._store.settings.learning.facts):
            return
        self.learned, turns = hearing.learned, self._redacted(self._latest)
        try:
            with suppress(ModelError):
                yield from hearing.hear(hearing.statements(turns, start=len(turns) - 1))
        except EtudeError as error:  # The caller is still owed its answer
            warnings.warn(f"The facts were not stored: {error}", stacklevel=2)

    @cached_property
    def _window(self) -> Window:
        size = self._store.settings.budget.window_tokens
        if not self._id:
            return Window(size)
        state = self._store.conversations.load_state(self._id, self._scope, "window", Paging)
        exchanges = self._store.conversations.load_series(
            self._id, self._scope, EXCHANGE, _Exchange
        )
        window = Window(size, [turn for exchange in exchanges for turn in exchange.turns], state)
        self._saved = len(window.turns)
        return window

    def _save(self, turns: Sequence[Turn]) -> None:
        if not self._id:
            return
        self._follow(turns)
        window = self._window
        new = self._redacted(window.turns[self._saved :])
        name = f"{EXCHANGE}{time.time_ns()} {uuid.uuid4().hex[:8]}"
        parts = {name: _Exchange(turns=tuple(without_forgotten(new))), "window": window.state}
        self._store.conversations.save_states(self._id, self._scope, parts, self._store.redactor())
        self._latest = [*window.turns[max(self._saved - CONTEXT_TURNS, 0) : self._saved], new[0]]

    def _recalled(self, text: str) -> dict[str, str]:
        tokens = min(PROMPT_TOKENS, self._store.settings.budget.window_tokens // 12)
        return recollect(self._facts, text, self._scope, self._id, tokens).sections | self._notice

    def _follow(self, turns: Sequence[Turn]) -> None:
        self._window.turns += turns[self._followed :]
        self._followed = len(turns)

    def _redacted(self, turns: Sequence[Turn]) -> tuple[Turn, ...]:
        return self._store.redactor().episode(Episode(turns=tuple(turns))).turns
