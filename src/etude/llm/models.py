"""Asking the model of a role: within a budget, with bounded retries, and on the record."""

import asyncio
import hashlib
import os
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar, get_args

from pydantic import ValidationError

from etude.episodes.episode import Turn, Usage
from etude.llm import local
from etude.llm.budget import Meter, Spent
from etude.llm.errors import BadReply, ModelError, ModelUnavailable, NotAsked, OutOfBudget
from etude.llm.prompt_text import ModelRequest, Reply, as_json, request_for
from etude.llm.questions import NextTurn, Question, Role, T, Text
from etude.llm.quirks import Quirk
from etude.store.database import Store
from etude.store.model_calls import CachedReply, ModelCall

__all__ = ["BadReply", "ModelError", "ModelUnavailable", "Models", "NotAsked", "OutOfBudget"]

TRIES = 3
NO_MODEL = "none"
TYPICAL_REPLY_TOKENS = 400

R = TypeVar("R")
Steering = Callable[[Question[Any] | NextTurn], Sequence[str]]
"""Gives the strategies that a model is to follow in answering."""


class _Unusable(BadReply):
    """It was paid for, and asking again would cost the same and give the same."""


@dataclass
class _Traits:
    """What a model's replies and refusals have shown about it."""

    thinks: bool = False
    quirks: set[Quirk] = field(default_factory=set)


@dataclass
class _LearningRun:
    """How the questions of a learning run have fared."""

    stop: ModelError | None = None
    has_answer: bool = False
    bad_reply: BadReply | None = None


class Models:
    """Threads may share one. `metered`, `dry` and `steered` give views of the same models."""

    def __init__(
        self, store: Store, model: str | None = None, roles: Mapping[Role, str] | None = None
    ) -> None:
        settings = store.settings
        general = os.environ.get("ETUDE_MODEL") or settings.model
        self._store = store
        self._names: dict[Role, str] = {}
        for role in get_args(Role):
            own = getattr(settings.models, role)
            needs_its_own = role == "writer" and model != NO_MODEL
            usual = own if needs_its_own else (model or own or general)
            name = (roles or {}).get(role) or usual
            if name and name.strip().lower() not in ("", NO_MODEL):
                self._names[role] = name.strip()
        self._traits: dict[str, _Traits] = {}
        self._meter = Meter()
        self._steering: Steering | None = None
        self._counted: set[str] | None = None  # the questions of a dry run
        self._run: _LearningRun | None = None

    def has(self, role: Role) -> bool:
        return role in self._names

    @property
    def prompt_tokens(self) -> int:
        """How many tokens of episodes one question may hold."""
        return self._store.settings.budget.prompt_tokens

    @property
    def spent(self) -> Spent:
        """Every reply counts, usable or not. In a dry view, this is what would be spent."""
        return self._meter.spent

    @property
    def spent_by_purpose(self) -> dict[str, Spent]:
        return self._meter.by_purpose

    @property
    def is_dry(self) -> bool:
        return self._counted is not None

    def metered(self, calls: int | None = None, tokens: int | None = None) -> "Models":
        """Return a view with a fresh tally, by default of a task's budget, within this one's."""
        budget, view = self._store.settings.budget, copy(self)
        view._meter = Meter(
            budget.task_calls if calls is None else calls,
            budget.task_tokens if tokens is None else tokens,
            self._meter,
        )
        return view

    def steered(self, steering: Steering | None) -> "Models":
        view = copy(self)
        view._steering = steering
        return view

    def with_writer(self, name: str | None) -> "Models":
        view = copy(self)
        view._names = {**self._names, "writer": name} if name else self._names
        return view

    def for_learning(self) -> "Models":
        """Return a view with a learning run's budget, which sends no more once a model is down."""
        budget = self._store.settings.budget
        view = self.metered(budget.learning_calls, budget.learning_tokens)
        view._run = _LearningRun()
        return view

    def halved(self, name: str) -> "Models":
        view = copy(self)
        view._meter = self._meter.half(name)
        return view

    @property
    def stopped_by(self) -> ModelError | None:
        """Why a learning run left questions unasked, if it did."""
        return self._run.stop if self._run else None

    @property
    def failure(self) -> ModelError | None:
        """Why a learning run got no answer at all, if it asked and every reply was bad."""
        if not self._run or self._run.has_answer or not self._run.bad_reply or self.is_dry:
            return None
        return BadReply(f"No question to a model got a usable answer. {self._run.bad_reply}")

    def dry(self) -> "Models":
        """Return a view that answers from kept replies. Others are counted, and raise NotAsked."""
        view = copy(self)
        view._meter, view._counted = Meter(), set()
        return view

    def ask(self, question: Question[T]) -> T:
        return _wait(self.aask(question))

    def next_turn(self, asked: NextTurn) -> Turn:
        return _wait(self.anext_turn(asked))

    async def aask(self, question: Question[T]) -> T:
        run = self._run or _LearningRun()
        try:
            answer = await self._recall_or_ask(question)
        except BadReply as error:
            run.bad_reply = error
            raise
        run.has_answer = True
        return answer

    async def _recall_or_ask(self, question: Question[T]) -> T:
        request, read = self._request(question), partial(_answer, question)
        if question.role == "agent":
            return (await self._converse(question, request, read))[0]
        key = self._key(question.role, request)
        if kept := self._store.model_calls.kept_reply(key):
            if kept.failed:
                raise BadReply(kept.text)
            answer = read(Turn(role="assistant", text=kept.text))
            if not isinstance(answer, str):
                return answer
        keep = partial(self._store.model_calls.keep_reply, key, question.sources)
        try:
            if isinstance(self.stopped_by, ModelUnavailable):
                raise self.stopped_by.with_traceback(None)
            answer, turn = await self._converse(question, request, read)
        except (ModelUnavailable, OutOfBudget) as error:
            if self._run:
                self._run.stop = error
            raise
        except _Unusable as error:
            await asyncio.to_thread(keep, CachedReply(str(error), failed=True))
            raise
        await asyncio.to_thread(keep, CachedReply(turn.text))
        return answer

    async def anext_turn(self, asked: NextTurn) -> Turn:
        """Return the model's turn, with the usage of any replies that had to be repeated."""
        return (await self._converse(asked, self._request(asked), partial(_turn, asked)))[1]

    def _request(self, asked: Question[Any] | NextTurn) -> ModelRequest:
        request = request_for(asked, self._steering(asked) if self._steering else ())
        if isinstance(asked, NextTurn):
            return replace(request, max_tokens=self._store.settings.budget.reply_tokens)
        return request

    def _name(self, role: Role) -> str:
        if role not in self._names:
            raise ModelUnavailable(
                f"No model is set for the {role}. Name one as provider:name, "
                "with --model, ETUDE_MODEL, or `model` in etude.toml."
            )
        return self._names[role]

    def _key(self, role: Role, request: ModelRequest) -> str:
        asked = f"{local.identity(self._name(role))}\n{request.max_tokens}\n{request.text}"
        return hashlib.sha256(asked.encode(errors="replace")).hexdigest()

    async def _converse(
        self,
        asked: Question[Any] | NextTurn,
        request: ModelRequest,
        read: Callable[[Turn], R | str],
    ) -> tuple[R, Turn]:
        """Ask until `read` gives an answer. What it gives as text is sent back as a complaint."""
        name, usages = self._name(asked.role), []
        traits = self._traits.setdefault(name, _Traits())
        timeout = self._store.settings.budget.timeout_seconds
        self._count_if_dry(asked, request)
        for _ in range(TRIES):
            started, usage = time.time(), Usage()
            with self._meter.reserving(request.tokens):
                try:
                    reply = await _send(name, request, timeout, traits)
                    self._meter.charge(asked.prompt, usage := reply.usage)
                    answer = reply.failure or reply.flaw or read(reply.turn)
                finally:
                    call = ModelCall(asked.prompt, asked.role, name, usage, started)
                    await asyncio.to_thread(self._store.model_calls.add, call)
            usages.append(usage)
            if not isinstance(answer, str):
                return answer, reply.turn.model_copy(update={"usage": _total(usages)})
            complaint = answer
            if reply.needs_room:
                traits.thinks = True
            elif reply.failure:
                raise _Unusable(f"The model {name} {reply.failure}. Another model may do better.")
            else:
                request = request.corrected(reply.turn, complaint)
        raise _Unusable(
            f"The model {name} gave no usable reply in {TRIES} tries: {complaint.rstrip('.')}. "
            "A stronger model may do better."
        )

    def _count_if_dry(self, asked: Question[Any] | NextTurn, request: ModelRequest) -> None:
        if self._counted is None:
            return
        if (key := self._key(asked.role, request)) not in self._counted:
            reply = min(request.max_tokens // 2, TYPICAL_REPLY_TOKENS)
            usage = Usage(input_tokens=request.tokens, output_tokens=reply)
            with self._meter.reserving(usage.input_tokens):
                self._meter.charge(asked.prompt, usage)
            self._counted.add(key)
        raise NotAsked("A dry run asks no model.")


async def _send(name: str, request: ModelRequest, timeout: float, traits: _Traits) -> Reply:
    if name.startswith(local.PREFIX):
        return await asyncio.to_thread(local.send, name, request)
    from etude.llm.wire import send

    return await send(name, request, timeout, traits.thinks, traits.quirks)


def _total(usages: Sequence[Usage]) -> Usage:
    return Usage(
        input_tokens=sum(usage.input_tokens for usage in usages),
        output_tokens=sum(usage.output_tokens for usage in usages),
        cached_tokens=sum(usage.cached_tokens or 0 for usage in usages) or None,
        cache_write_tokens=sum(usage.cache_write_tokens for usage in usages),
    )


def _answer(question: Question[T], reply: Turn) -> T | str:
    """Return the parsed reply, or what is wrong with it. Words or a fence may surround the JSON."""
    start, end = reply.text.find("{"), reply.text.rfind("}")
    if start < 0 and question.output is not Text:
        return "it holds no JSON object"
    said = as_json(reply.text) if question.output is Text else reply.text[start : end + 1]
    try:
        answer = question.output.model_validate_json(said)
    except ValidationError as error:
        flaws = [(".".join(map(str, flaw["loc"])), flaw["msg"]) for flaw in error.errors()[:5]]
        return "; ".join(f"{place}: {cause}" if place else cause for place, cause in flaws)
    return (question.check(answer) if question.check else None) or answer


def _turn(asked: NextTurn, reply: Turn) -> Turn | str:
    offered = {tool.name for tool in asked.tools}
    if unknown := [call.name for call in reply.calls if call.name not in offered]:
        return f"there is no tool named {unknown[0]}"
    return reply if reply.text or reply.calls else "it is empty"


def _wait(work: Coroutine[Any, Any, R]) -> R:
    """Run on a new event loop: in another thread, if this one has a loop, as in a notebook."""

    def run() -> R:
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(work)

    if not _in_a_loop():
        return run()
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(run).result()


def _in_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
