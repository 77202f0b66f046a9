"""What each model API must tell the proxy, and the rules that they share."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from etude.episodes.episode import Call, Turn
from etude.episodes.openai_chat import turns_from
from etude.episodes.tool_definitions import offered_functions, qualified_name
from etude.episodes.values import Malformed, Record, at, first, list_of
from etude.errors import EtudeError

SYSTEM_ROLES = ("system", "developer")


class Forbidden(Exception):
    """Only the model may make this turn. The message is one of a few names, for a metric."""


@dataclass(frozen=True)
class Offer:
    """Which of the offered functions a made-up turn may call, and how many."""

    allowed: Collection[str] | None = None
    """Those that `tool_choice` narrows this turn to."""
    most: int | None = None

    def among(self, calls: Iterable[Call]) -> list[Call]:
        return [c for c in calls if self.allowed is None or c.name in self.allowed][: self.most]


@dataclass(frozen=True)
class Wire:
    name: str
    route: re.Pattern[str]
    messages: Callable[[Record], list[Any]]
    """A request's conversation, instructions first."""
    offer: Callable[[Record], Offer]
    """Raises Forbidden."""
    reply: Callable[[Record, Sequence[Call], str], Record]
    """The answer to a request that makes these calls, with a tag for its id."""
    stream: Callable[[Record, Record], Iterator[str]]
    """From a request and that answer, the same as a stream's frames."""
    assembled: Callable[[Iterable[Record]], Record | None]
    """A stream's events as one answer, or None if it broke off."""
    was_cut: Callable[[Record], bool]
    """Whether an answer stopped before the model had finished."""

    def turns(self, request: Record) -> tuple[Turn, ...]:
        """Return a request's conversation. Raises Malformed."""
        try:
            return turns_from(self.messages(request))
        except EtudeError as error:
            raise Malformed(str(error)) from None


def forbid_fields(request: Record, *names: str) -> None:
    for name in names:
        if request.get(name):
            raise Forbidden(name)


def forbid_probes(request: Record) -> None:
    """Refuse a request for one token or none, which only tests a key or warms a cache."""
    if first(request, "max_completion_tokens", "max_output_tokens", "max_tokens") in (0, 1):
        raise Forbidden("max_tokens")


def openai_offer(request: Record) -> Offer:
    """Return what `tool_choice` and `parallel_tool_calls` allow, in either OpenAI API."""
    choice = request.get("tool_choice") or "auto"
    most = 1 if request.get("parallel_tool_calls") is False else None
    if choice in ("auto", "required"):
        return Offer(most=most)
    if at(choice, "type") == "function":
        return Offer([_function_name(choice)], most=1)
    if at(choice, "type") == "allowed_tools":
        listed = at(choice, "allowed_tools", "tools") or at(choice, "tools")
        listed = list_of(listed, "`tool_choice.tools`")
        names = [_function_name(tool) for tool in listed if at(tool, "type") == "function"]
        return Offer(names, most)
    raise Forbidden("tool_choice")


def callable_functions(request: Record) -> dict[str, Record]:
    """Return the offered functions by name, but for those that only the model's code may call."""
    return {
        name: tool
        for name, tool in offered_functions(request).items()
        if "direct" in (list_of(tool.get("allowed_callers"), "`allowed_callers`") or ["direct"])
    }


def last_spoken(messages: Sequence[Any]) -> Any:
    return next((m for m in reversed(messages) if at(m, "role") not in SYSTEM_ROLES), None)


def arguments_text(call: Call) -> str:
    return json.dumps(call.arguments, ensure_ascii=False)


def named_frame(event: Record) -> str:
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"


def _function_name(tool: Any) -> str:
    return str(at(tool, "function", "name") or qualified_name(tool))
