"""Anthropic Messages."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from etude.episodes.episode import OWN_CALL_PREFIX, Call
from etude.episodes.values import Record, at, list_of, text_of
from etude.library.traffic.wire.protocol import (
    Forbidden,
    Offer,
    Wire,
    forbid_fields,
    forbid_probes,
    last_spoken,
    named_frame,
)

CACHE_LOOKBACK = 20  # blocks before a breakpoint in which the provider looks for a cached prefix
THINKING_WITHOUT_BUDGET = (None, "disabled", "adaptive", "between_tools")
"""Under these, a turn need not open with a thinking block."""


def _messages(request: Record) -> list[Any]:
    system = text_of(request.get("system") or None)
    opening = [{"role": "system", "content": system}] if system else []
    return opening + list_of(request.get("messages"), "`messages`")


def _offer(request: Record) -> Offer:
    # Each of these ties the turn to state that the provider holds.
    forbid_fields(request, "thread", "container", "compaction", "resumption", "diagnostics")
    forbid_fields(request, "fallback_credit_token")
    forbid_probes(request)
    if request.get("output_format") or at(request, "output_config", "format"):
        raise Forbidden("output_format")
    messages = list_of(request.get("messages"), "`messages`")
    if at(last_spoken(messages), "role") != "user":
        raise Forbidden("prefill")
    if any("compaction" in _kinds(message) for message in messages):
        raise Forbidden("hidden_turns")
    has_budget = at(request, "thinking", "type") not in THINKING_WITHOUT_BUDGET
    if has_budget and not _opened_with_thinking(messages):
        raise Forbidden("reasoning")
    choice = request.get("tool_choice") or {"type": "auto"}
    if at(choice, "type") not in ("auto", "any", "tool"):
        raise Forbidden("tool_choice")
    is_forced = choice["type"] == "tool"
    most = _room_in_cache(request, messages)
    if most is not None and most < 1:
        raise Forbidden("cache")
    return Offer(
        allowed=[str(choice.get("name"))] if is_forced else None,
        most=1 if is_forced or choice.get("disable_parallel_tool_use") else most,
    )


def _blocks(message: Any) -> list[Any]:
    content = at(message, "content")
    return content if isinstance(content, list) else [{"type": "text"}]


def _kinds(message: Any) -> list[Any]:
    return [at(block, "type") for block in _blocks(message)]


def _opened_with_thinking(messages: Sequence[Any]) -> bool:
    """Return whether the tool loop began with a signed block, as a thinking budget demands."""
    opening = None
    for message in reversed(messages):
        if at(message, "role") == "assistant":
            opening = message
        elif at(message, "role") == "user" and "tool_result" not in _kinds(message):
            break
    return _kinds(opening)[:1] in (["thinking"], ["redacted_thinking"])


def _room_in_cache(request: Record, messages: Sequence[Any]) -> int | None:
    """Return how many more calls and results keep the last request within the cache's reach.

    A miss costs the whole conversation at full price, which is more than a turn saves.
    """
    blocks = [block for message in messages for block in _blocks(message)]
    if not any(at(part, "cache_control") for part in (request, *blocks)):
        return None
    since = 0
    for message in reversed(messages):
        since += len(_blocks(message))
        ids = [str(at(block, "id")) for block in _blocks(message)]
        if at(message, "role") == "assistant" and not any(
            id.startswith(OWN_CALL_PREFIX) for id in ids
        ):
            return (CACHE_LOOKBACK - 1 - since) // 2
    return None


def _reply(request: Record, calls: Sequence[Call], tag: str) -> Record:
    counts = "input", "output", "cache_creation_input", "cache_read_input"
    return {
        "id": f"msg_{tag}",
        "type": "message",
        "role": "assistant",
        "model": request.get("model", ""),
        "content": [
            {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
            for call in calls
        ],
        "stop_reason": "tool_use",
        "stop_sequence": None,
        "usage": {f"{count}_tokens": 0 for count in counts},
    }


def _stream(request: Record, reply: Record) -> Iterator[str]:
    def frame(kind: str, **fields: object) -> str:
        return named_frame({"type": kind, **fields})

    yield frame("message_start", message={**reply, "content": [], "stop_reason": None})
    for index, block in enumerate(reply["content"]):
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield frame("content_block_start", index=index, content_block={**block, "input": {}})
        yield frame("content_block_delta", index=index, delta=delta)
        yield frame("content_block_stop", index=index)
    ending = {"stop_reason": "tool_use", "stop_sequence": None}
    yield frame("message_delta", delta=ending, usage={"output_tokens": 0})
    yield frame("message_stop")


def _assembled(events: Iterable[Record]) -> Record | None:
    blocks: dict[int, dict[str, Any]] = {}
    pieces: defaultdict[int, list[str]] = defaultdict(list)
    usage: dict[str, Any] = {}
    ending = None
    for event in events:
        counts = at(event, "message", "usage") or event.get("usage") or {}
        usage |= {name: count for name, count in counts.items() if count is not None}
        ending = at(event, "delta", "stop_reason") or ending
        if event.get("type") == "content_block_start":
            blocks[event["index"]] = dict(event["content_block"])
        elif piece := at(event, "delta", "text") or at(event, "delta", "partial_json"):
            pieces[event["index"]].append(piece)
    if not ending:
        return None
    for index, block in blocks.items():
        if block.get("type") == "text":
            block["text"] = "".join([block.get("text") or "", *pieces[index]])
        elif pieces[index]:
            block["input"] = "".join(pieces[index])
    content = list(blocks.values())
    return {"role": "assistant", "content": content, "stop_reason": ending, "usage": usage}


def _was_cut(reply: Record) -> bool:
    return reply.get("stop_reason") not in (None, "end_turn", "stop_sequence", "tool_use")


ROUTE = re.compile(r"(^|/v1)/messages/?$")
MESSAGES = Wire("messages", ROUTE, _messages, _offer, _reply, _stream, _assembled, _was_cut)
