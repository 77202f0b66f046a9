"""Work that yields its questions, so that it serves a learner, the agent and async code alike."""

from collections.abc import Generator
from typing import Any, TypeVar

from etude.llm.errors import ModelError
from etude.llm.models import Models
from etude.llm.questions import NextTurn, Question

T = TypeVar("T")
Asking = Generator[Question[Any] | NextTurn, Any, T]
"""It is sent each answer, or thrown the ModelError."""


def answered(work: Asking[T], models: Models) -> T:
    outcome: object = None
    while True:
        try:
            asked = work.throw(outcome) if isinstance(outcome, ModelError) else work.send(outcome)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        try:
            outcome = models.ask(asked) if isinstance(asked, Question) else models.next_turn(asked)
        except ModelError as error:
            outcome = error
