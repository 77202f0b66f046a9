"""The agent performs no I/O. It yields what it needs, and one of these two drivers supplies it."""

import inspect
from collections.abc import Awaitable, Callable, Generator
from dataclasses import dataclass
from typing import Any, TypeVar

from etude.episodes.episode import Call
from etude.errors import EtudeError
from etude.llm.errors import ModelError
from etude.llm.models import Models
from etude.llm.questions import NextTurn, Question
from etude.tools.toolbox import Toolbox

Confirm = Callable[[Call], bool | Awaitable[bool]]


@dataclass(frozen=True)
class ToolUse:
    """Answered by the call with its result."""

    toolbox: Toolbox
    call: Call


@dataclass(frozen=True)
class Permission:
    """Answered by whether the person allows the call."""

    confirm: Confirm
    call: Call


T = TypeVar("T")
Effect = ToolUse | Permission | Question[Any] | NextTurn
Work = Generator[Effect, Any, T]


def perform(work: Work[T], models: Models) -> T:
    """Run a generator of effects to its end, and return its result.

    Each effect's outcome is sent back in, and a ModelError is thrown in.
    """

    def supply(effect: Effect) -> object:
        if isinstance(effect, ToolUse):
            return effect.toolbox.call(effect.call)
        if isinstance(effect, Permission):
            if inspect.isawaitable(allowed := effect.confirm(effect.call)):
                raise EtudeError("`confirm` is an async function. Use `await library.asolve(...)`.")
            return allowed
        return models.ask(effect) if isinstance(effect, Question) else models.next_turn(effect)

    outcome: object = None
    while True:
        try:
            effect = work.throw(outcome) if isinstance(outcome, ModelError) else work.send(outcome)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        try:
            outcome = supply(effect)
        except ModelError as error:
            outcome = error


async def aperform(work: Work[T], models: Models) -> T:
    """Return the same as `perform`, awaiting each effect."""

    async def supply(effect: Effect) -> object:
        if isinstance(effect, ToolUse):
            return await effect.toolbox.acall(effect.call)
        if isinstance(effect, Permission):
            allowed = effect.confirm(effect.call)
            return await allowed if inspect.isawaitable(allowed) else allowed
        if isinstance(effect, Question):
            return await models.aask(effect)
        return await models.anext_turn(effect)

    outcome: object = None
    while True:
        try:
            effect = work.throw(outcome) if isinstance(outcome, ModelError) else work.send(outcome)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        try:
            outcome = await supply(effect)
        except ModelError as error:
            outcome = error
