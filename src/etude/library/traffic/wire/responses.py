"""The OpenAI Responses API."""

import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from etude.episodes.episode import OWN_CALL_PREFIX, Call
from etude.episodes.tool_definitions import offered_functions
from etude.episodes.values import Record, at, list_of, text_of
from etude.library.traffic.wire.protocol import (
    Forbidden,
    Offer,
    Wire,
    arguments_text,
    forbid_fields,
    forbid_probes,
    last_spoken,
    named_frame,
    openai_offer,
)

OWN_RESPONSE = f"resp_{OWN_CALL_PREFIX}"
OWN_ITEM = f"fc_{OWN_CALL_PREFIX}"

# These stand for turns that the request does not show, and one of those may have been a write.
HIDDEN_TURNS = ("item_reference", "compaction", "compaction_summary", "mcp_approval_response")
ECHOED = ("instructions", "metadata", "max_output_tokens", "previous_response_id", "reasoning")
ECHOED_IF_GIVEN = ("store", "temperature", "text", "top_p", "truncation", "user")


def items_of(request: Record) -> list[Any]:
    given = request.get("input")
    if isinstance(given, str):
        return [{"role": "user", "content": given}]
    return list_of(given, "`input`")


def _messages(request: Record) -> list[Any]:
    instructions = text_of(request.get("instructions"))
    opening = [{"role": "system", "content": instructions}] if instructions else []
    return opening + items_of(request)


def _offer(request: Record) -> Offer:
    # With the first three, the provider holds a part of the conversation.
    forbid_fields(request, "previous_response_id", "conversation", "prompt")
    forbid_fields(request, "background", "moderation", "top_logprobs")
    forbid_probes(request)
    if at(request, "prompt_cache_options", "prewarm"):
        raise Forbidden("prewarm")
    items = items_of(request)
    updates = [item for item in items if _is_update(item)]
    formats = [kind for part in (request, *updates) if (kind := at(part, "text", "format", "type"))]
    if formats and formats[-1] != "text":
        raise Forbidden("output_format")
    if any(at(item, "type") in HIDDEN_TURNS for item in items):
        raise Forbidden("hidden_turns")
    last = last_spoken([item for item in items if not _is_update(item)])
    if at(last, "role") != "user" and not str(at(last, "type")).endswith("_call_output"):
        raise Forbidden("prefill")
    return openai_offer(request)


def _is_update(item: Any) -> bool:
    return bool(at(item, "type") == "configuration_update")


def address_of(call: Call, functions: Mapping[str, Record]) -> Record:
    """Return the `name` of a call's function, and its `namespace` if it was offered in one."""
    function = functions.get(call.name, {"name": call.name})
    return {key: function[key] for key in ("name", "namespace") if key in function}


def _reply(request: Record, calls: Sequence[Call], tag: str) -> Record:
    functions = offered_functions(request)
    output = [
        {
            "type": "function_call",
            "id": f"fc_{call.id}",
            "call_id": call.id,
            **address_of(call, functions),
            "arguments": arguments_text(call),
            "status": "completed",
        }
        for call in calls
    ]
    return {
        **{name: request.get(name) for name in ECHOED},
        **{name: request[name] for name in ECHOED_IF_GIVEN if name in request},
        "id": f"resp_{tag}",
        "object": "response",
        "created_at": int(time.time()),
        "status": "completed",
        "error": None,
        "incomplete_details": None,
        "model": request.get("model", ""),
        "output": output,
        "parallel_tool_calls": request.get("parallel_tool_calls") is not False,
        "tool_choice": request.get("tool_choice") or "auto",
        "tools": request.get("tools") or [],
        "usage": {
            "input_tokens": 0,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": 0,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": 0,
        },
    }


def _stream(request: Record, reply: Record) -> Iterator[str]:
    for number, (kind, fields) in enumerate(_events(reply)):
        yield named_frame({"type": f"response.{kind}", "sequence_number": number, **fields})


def _events(reply: Record) -> Iterator[tuple[str, Record]]:
    begun: Record = {"response": {**reply, "status": "in_progress", "output": [], "usage": None}}
    yield "created", begun
    yield "in_progress", begun
    for index, item in enumerate(reply["output"]):
        empty = {**item, "arguments": "", "status": "in_progress"}
        place, arguments = {"output_index": index, "item_id": item["id"]}, item["arguments"]
        yield "output_item.added", {"output_index": index, "item": empty}
        yield "function_call_arguments.delta", {**place, "delta": arguments}
        yield (
            "function_call_arguments.done",
            {**place, "name": item["name"], "arguments": arguments},
        )
        yield "output_item.done", {"output_index": index, "item": item}
    yield "completed", {"response": reply}


def _assembled(events: Iterable[Record]) -> Record | None:
    items = []
    for event in events:
        if event.get("type") == "response.output_item.done":
            items.append(event["item"])
        elif event.get("type") in ("response.completed", "response.incomplete"):
            # Some servers do not repeat the items at the end.
            return {**event["response"], "output": event["response"].get("output") or items}
    return None


def _was_cut(reply: Record) -> bool:
    return reply.get("status") not in (None, "completed")


ROUTE = re.compile(r"/responses/?$")
RESPONSES = Wire("responses", ROUTE, _messages, _offer, _reply, _stream, _assembled, _was_cut)
