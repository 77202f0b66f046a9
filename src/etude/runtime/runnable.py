"""A pipeline that is ready to run, what it read from a request, and its move in one turn."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from etude.dsl.functions import Value
from etude.dsl.phrases import listed
from etude.dsl.terms import Expr
from etude.episodes.episode import Call, Scope
from etude.match.cues import Cue
from etude.match.templates import Templates
from etude.runtime.causes import Cause
from etude.runtime.read_ahead import cues_of
from etude.runtime.stepper import Done, HandBack
from etude.skills.pipeline import Pipeline


@dataclass(frozen=True, eq=False)
class Runnable:
    """A pipeline that is ready to run, with what is needed to choose among several."""

    name: str
    pipeline: Pipeline
    scope: Scope
    version: int = 0
    is_learned: bool = True
    odds: float = 1
    """The share of its calls that the agent made too, when it was tested."""

    @cached_property
    def templates(self) -> Templates | None:
        """Return its request's templates, or None if it starts in the middle of a conversation."""
        return Templates(self.pipeline.request) if self.pipeline.request else None

    @cached_property
    def cues(self) -> Collection[Cue]:
        return self.templates.cues() if self.templates else cues_of(self.pipeline)

    @cached_property
    def specificity(self) -> tuple[int, bool]:
        """Return its rank among those that fit a request equally: the narrower place wins."""
        return len(self.scope), any(self.pipeline.preconditions.instructions or ())

    @cached_property
    def tools(self) -> list[str]:
        return self.pipeline.tools


@dataclass(frozen=True)
class PipelineMove:
    """What one pipeline does in one turn: calls, or an end."""

    skill: Runnable
    calls: Sequence[Call] = ()
    end: Done | HandBack | None = None
    chance: float = 1
    """That the agent would have made the call too, where odds say."""


@dataclass(frozen=True)
class PipelineMatch:
    """A pipeline that fits a request, and what it read from it."""

    skill: Runnable
    known: dict[Expr, Value]
    doubt: str | None = None
    """Why it may only read."""


def check_tools_offered(skill: Runnable, offered: Collection[str] | None) -> HandBack | None:
    """Return a hand-back if a pipeline needs a tool that is not offered. None offers them all."""
    lacking = [tool for tool in skill.tools if offered is not None and tool not in offered]
    if not lacking:
        return None
    reason = f"{skill.name} needs {listed(lacking)}, which was not given"
    return HandBack(reason, cause=Cause.TOOL_MISSING)
