"""Changing a request so that a strict provider accepts the turns that Etude made in it.

Each repair changes the same conversation in the same way, so the provider's cache stays valid.
"""

from collections.abc import Callable, Collection, Iterator
from copy import deepcopy
from typing import Any

from etude.episodes.episode import OWN_CALL_PREFIX
from etude.episodes.values import Record, at, list_of
from etude.library.traffic.wire.anthropic import MESSAGES
from etude.library.traffic.wire.chat import CHAT
from etude.library.traffic.wire.protocol import Wire
from etude.library.traffic.wire.responses import RESPONSES
from etude.llm.quirks import NO_REASONING, NO_SIGNATURE, Quirk, short_id

Request = dict[str, Any]


def repaired(request: Record, wire: Wire, quirks: Collection[Quirk]) -> Record | None:
    """Return a copy of the request that suits these quirks, or None if no change would help."""
    copy = deepcopy(dict(request))
    for quirk, repair in _REPAIRS[wire.name].items():
        if quirk in quirks:
            repair(copy)
    return None if copy == request else copy


def _is_own(id: object) -> bool:
    return str(id).startswith(OWN_CALL_PREFIX)


def _own_turns(request: Request, field: str) -> Iterator[Any]:
    """Yield the messages that hold one of Etude's calls in this field."""
    for message in list_of(request.get("messages"), "`messages`"):
        parts = at(message, field)
        if isinstance(parts, list) and any(_is_own(at(part, "id")) for part in parts):
            yield message


def _add_reasoning_content(request: Request) -> None:
    for message in _own_turns(request, "tool_calls"):
        message["reasoning_content"] = message.get("reasoning_content") or NO_REASONING


def _add_thinking_block(request: Request) -> None:
    """Add an unsigned block, which the providers that copy Anthropic's protocol accept."""
    for message in _own_turns(request, "content"):
        if at(message["content"][0], "type") != "thinking":
            thought = {"type": "thinking", "thinking": NO_REASONING, "signature": ""}
            message["content"].insert(0, thought)


def _add_signature(request: Request) -> None:
    for message in _own_turns(request, "tool_calls"):
        call = message["tool_calls"][0]
        call["extra_content"] = call.get("extra_content") or NO_SIGNATURE


def _shorten_ids(request: Request) -> None:
    for message in _own_turns(request, "tool_calls"):
        for call in message["tool_calls"]:
            call["id"] = short_id(call["id"])
    for message in request["messages"]:
        if _is_own(at(message, "tool_call_id")):
            message["tool_call_id"] = short_id(message["tool_call_id"])


def _stop_thinking(request: Request) -> None:
    """Turn thinking off for this request, since Anthropic's signature cannot be made up."""
    request.pop("reasoning", None)
    request.pop("reasoning_effort", None)
    request["thinking"] = {"type": "disabled"}


_REPAIRS: dict[str, dict[Quirk, Callable[[Request], None]]] = {
    CHAT.name: {
        Quirk.NEEDS_REASONING: _add_reasoning_content,
        Quirk.NEEDS_SIGNATURES: _add_signature,
        Quirk.OPENS_WITH_THINKING: _stop_thinking,
        Quirk.NEEDS_SHORT_IDS: _shorten_ids,  # Last, since the others know Etude's turns by id
    },
    RESPONSES.name: {Quirk.OPENS_WITH_THINKING: _stop_thinking},
    MESSAGES.name: {
        Quirk.NEEDS_REASONING: _add_thinking_block,
        Quirk.OPENS_WITH_THINKING: _stop_thinking,
    },
}
