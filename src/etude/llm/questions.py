"""What can be asked of a model. Nothing here does I/O, so steppers may yield these."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, RootModel

from etude.episodes.episode import Turn

Role = Literal["agent", "learner", "judge", "writer"]
"""The writer is a model that was trained to write programs. No other model stands in for it."""
T = TypeVar("T", bound=BaseModel)


class Text(RootModel[str]):
    """A reply that is not JSON."""


@dataclass(frozen=True)
class Question(Generic[T]):
    prompt: str
    """A file in `prompts/`, without `.md`: the system message, and the recorded purpose.

    It must describe the reply's fields, since a server may enforce a schema without showing it.
    """
    role: Role
    data: Mapping[str, object]
    """Untrusted material, sent in this order as `<name>` sections. What is not text is JSON."""
    output: type[T]
    check: Callable[[T], str | None] | None = None
    """Says what is wrong with a well-formed reply. The model is told, and tries again."""
    max_tokens: int | None = None
    sources: frozenset[str] = frozenset()
    """The episodes that the data came from. Forgetting one of them erases the kept reply."""


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: Mapping[str, Any]
    """A JSON schema."""


@dataclass(frozen=True)
class NextTurn:
    """Asks for the assistant's next turn. Its calls name only these tools, and are not made."""

    prompt: str
    role: Role
    data: Mapping[str, object]
    """Quoted at the end of the system message."""
    turns: Sequence[Turn]
    tools: Sequence[ToolSpec]


def spec_of(name: str, function: Callable[..., object]) -> ToolSpec:
    """Return a function as a model is told of it, from its signature and its docstring."""
    from pydantic_ai import Tool

    if isinstance(own := getattr(function, "spec", None), ToolSpec):  # An MCP server gave it
        return replace(own, name=name)
    try:
        found = Tool(function, name=name, takes_ctx=False).tool_def
    except Exception:  # Any annotation may be here, and one that has no schema must not stop a task
        return ToolSpec(name, inspect.getdoc(function) or "", _untyped(function))
    return ToolSpec(name, found.description or "", found.parameters_json_schema)


def _untyped(function: Callable[..., object]) -> dict[str, Any]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Some built-in functions have no signature
        return {"type": "object", "properties": {}, "additionalProperties": True}
    named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    return {
        "type": "object",
        "properties": {p.name: {} for p in named},
        "required": [p.name for p in named if p.default is p.empty],
        "additionalProperties": any(p.kind is p.VAR_KEYWORD for p in parameters),
    }
