"""An episode: one attempt at one task."""

import hashlib
import json
from collections.abc import Mapping
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, JsonValue, model_validator

from etude.errors import EtudeError

Scope = Mapping[str, str]

PART_NOTE = "Now do only this part of the task:"
HAND_BACK_NOTE = "A learned procedure for this stopped,"
OWN_CALL_PREFIX = "etude_"
"""Starts the id of each call that Etude proposes, so that it never learns from itself."""

MAX_GOAL_DEPTH = 20

_canonical_json = json.JSONEncoder(sort_keys=True).encode

Judge = Literal["model", "log", "check", "person"]
"""Who said how an episode ended, from the least trusted to the most."""


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Call(Frozen):
    """A tool call. `result` is the text that came back, or None if none did."""

    name: str
    arguments: dict[str, JsonValue] = {}
    result: str | None = None
    failed: bool = False
    id: str = ""

    @property
    def key(self) -> str:
        """Equal for two calls exactly when they ask for the same thing."""
        return call_key(self.name, self.arguments)


class Usage(Frozen):
    """The tokens of one model call. Input includes cached tokens."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int | None = None
    """How many of the input tokens were read from the provider's cache, if the log says."""
    cache_write_tokens: int = 0
    """How many of the input tokens were written to that cache, where the provider charges more."""


class ToolDefinition(Frozen):
    """A tool as it was offered to the model."""

    name: str
    description: str = ""
    parameters: dict[str, JsonValue] = {}
    """The JSON Schema of its arguments."""


class Turn(Frozen):
    """One message. Only `user` turns are a person's words; a harness's text is `system`."""

    role: Literal["system", "user", "assistant"]
    text: str = ""
    calls: tuple[Call, ...] = ()
    usage: Usage | None = None

    @property
    def is_instruction(self) -> bool:
        """Whether it is a system or developer message, and not a note of Etude's own agent."""
        return self.role == "system" and not self.text.startswith((PART_NOTE, HAND_BACK_NOTE))

    @property
    def by_etude(self) -> bool:
        return bool(self.calls) and all(c.id.startswith(OWN_CALL_PREFIX) for c in self.calls)


class Goal(Frozen):
    """One goal of a plan. It may have both a failed direct try and children from its repair."""

    text: str
    milestones: tuple[str, ...] = ()
    status: Literal["done", "failed", "skipped"]
    """A skipped goal was planned and never tried."""
    children: tuple["Goal", ...] = ()
    turns: tuple[int, int] | None = None
    """The half-open range of the episode's turns in which it was tried directly."""
    note: str = ""
    """Why it failed, or its result."""
    skill: str | None = None
    """The pipeline that ran it, or the workflow that it was planned from."""
    paraphrased: bool = False
    """Whether it took a model to rule that the text asks for that pipeline."""

    @property
    def depth(self) -> int:
        return 1 + max((child.depth for child in self.children), default=0)

    @model_validator(mode="after")
    def _is_within_limits(self) -> "Goal":
        if self.turns and not 0 <= self.turns[0] <= self.turns[1]:
            raise ValueError(f"{self.turns} is not a range of turns")
        if self.depth > MAX_GOAL_DEPTH:
            raise ValueError(f"goals are nested more than {MAX_GOAL_DEPTH} levels deep")
        return self


class Episode(Frozen):
    turns: tuple[Turn, ...]
    success: bool | None = None
    judged_by: Judge | None = None
    goal: Goal | None = None
    """The root of its tree of goals, if the agent planned."""
    scope: dict[str, str] = {}
    task_id: str | None = None
    """The log's own name for the task. Attempts that share one count as one piece of evidence."""
    conversation: str | None = None
    """Shared by the episodes that were cut from one conversation."""
    in_session: bool = False
    """Whether `conversation` names a coding session, which makes it part of the episode's id."""
    source: str = ""
    """Where it was read, as `file:line`."""
    started_at: datetime | None = None
    tools: tuple[ToolDefinition, ...] = ()
    """The tools that were offered, if the log says."""
    incomplete: bool = False
    """Whether its log is known to have lost some of it. Such a run teaches no write."""

    @property
    def task(self) -> str:
        return next((turn.text for turn in self.turns if turn.role == "user"), "")

    @property
    def calls(self) -> list[Call]:
        return [call for turn in self.turns for call in turn.calls]

    @property
    def day(self) -> str | None:
        """The date on which it began, where it took place, if the log says."""
        return self.started_at.date().isoformat() if self.started_at else None

    @property
    def id(self) -> str:
        return self.prefix_ids()[-1]

    def prefix_ids(self) -> list[str]:
        """Return the id that this episode had at each earlier moment, ending with its own.

        Only scope and content count: call ids, token counts and outcomes vary between exports.
        So do most names of conversations, but a coding session keeps its own in every copy.
        """
        digest = hashlib.sha256(json.dumps(self.scope, sort_keys=True).encode())
        if self.in_session and self.conversation:
            digest.update(json.dumps(self.conversation).encode())
        ids = [] if self.turns else [digest.hexdigest()[:16]]
        for turn in self.turns:
            asked = [turn.role, turn.text, [call.key for call in turn.calls]]
            results = [call.result for call in turn.calls if call.result is not None]
            for part in [asked, *results]:
                digest.update(json.dumps(part).encode())
                ids.append(digest.hexdigest()[:16])
        return ids


def call_key(name: str, arguments: Mapping[str, JsonValue]) -> str:
    """Return a call as canonical JSON, which is equal for calls that ask for the same thing."""
    return _canonical_json([name, _normalise_numbers(dict(arguments))])


def _normalise_numbers(value: JsonValue) -> JsonValue:
    """Return the value with each whole float as an integer.

    JSON has one kind of number, so a refund of 20.0 repeats a refund of 20.
    """
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, list):
        return [_normalise_numbers(item) for item in value]
    if isinstance(value, dict):
        return {key: _normalise_numbers(item) for key, item in value.items()}
    return value


def checked_scope(scope: Mapping[str, object] | None) -> dict[str, str]:
    """Return a caller's scope as text, so that the user 42 and the user "42" are the same."""
    if scope is not None and not isinstance(scope, Mapping):
        raise EtudeError(f'A scope is a dict of labels, such as {{"user": "42"}}, not {scope!r}.')
    return {str(label): str(value) for label, value in (scope or {}).items()}


def applies(labels: Scope, scope: Scope) -> bool:
    """Return whether something with these labels applies in a scope: all of them must hold."""
    return all(scope.get(label) == value for label, value in labels.items())


def scope_key(scope: Scope) -> str:
    """Return a key that is equal for scopes that are learned from together.

    It leaves out the user, since one user's runs teach about all users.
    """
    return repr(sorted(pair for pair in scope.items() if pair[0] != "user"))
