"""OpenAI Chat Completions, and the many servers that copy it."""

import json
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from etude.episodes.episode import Call
from etude.episodes.values import Record, at, list_of, parse_if_json, text_of
from etude.library.traffic.wire.protocol import (
    Forbidden,
    Offer,
    Wire,
    arguments_text,
    forbid_fields,
    forbid_probes,
    last_spoken,
    openai_offer,
)


def _messages(request: Record) -> list[Any]:
    return list_of(request.get("messages"), "`messages`")


def _offer(request: Record) -> Offer:
    forbid_fields(request, "audio", "logprobs", "moderation", "functions")
    forbid_probes(request)
    if request.get("n") not in (None, 1):
        raise Forbidden("n")
    if at(request, "response_format", "type") not in (None, "text"):
        raise Forbidden("output_format")
    messages = _messages(request)
    if at(last_spoken(messages), "role") not in ("user", "tool"):
        raise Forbidden("prefill")
    if _thinks_aloud(request) or any(map(_has_reasoning, messages)):
        raise Forbidden("reasoning")
    return openai_offer(request)


def _thinks_aloud(request: Record) -> bool:
    """Return whether the server will want the model's reasoning back with each of its calls."""
    thinking = at(request, "thinking", "type") in ("enabled", "auto")
    return thinking or bool(request.get("enable_thinking"))


def _has_reasoning(message: Any) -> bool:
    if not (calls := at(message, "tool_calls")):
        return False
    is_signed = any(at(call, "extra_content") for call in list_of(calls, "`tool_calls`"))
    return is_signed or bool(message.get("reasoning_content") or message.get("reasoning_details"))


def _reply(request: Record, calls: Sequence[Call], tag: str) -> Record:
    asked = [
        {
            "id": c.id,
            "type": "function",
            "function": {"name": c.name, "arguments": arguments_text(c)},
        }
        for c in calls
    ]
    message = {"role": "assistant", "content": None, "refusal": None, "tool_calls": asked}
    return {
        "id": f"chatcmpl-{tag}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request.get("model", ""),
        "choices": [
            {"index": 0, "message": message, "logprobs": None, "finish_reason": "tool_calls"}
        ],
        "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
    }


def _stream(request: Record, reply: Record) -> Iterator[str]:
    def frame(**fields: object) -> str:
        shared = {name: reply[name] for name in ("id", "created", "model")}
        return f"data: {json.dumps({**shared, 'object': 'chat.completion.chunk', **fields})}\n\n"

    def delta(ending: str | None = None, **fields: object) -> str:
        return frame(choices=[{"index": 0, "delta": fields, "finish_reason": ending}])

    # An SDK joins whatever is repeated, so the role, each id and each name are sent once.
    opening: dict[str, Any] = {"role": "assistant", "content": None}
    for index, call in enumerate(reply["choices"][0]["message"]["tool_calls"]):
        named = {**call, "index": index, "function": {**call["function"], "arguments": ""}}
        yield delta(**opening, tool_calls=[named])
        arguments = {"arguments": call["function"]["arguments"]}
        yield delta(tool_calls=[{"index": index, "function": arguments}])
        opening = {}
    yield delta("tool_calls")
    if at(request, "stream_options", "include_usage"):
        yield frame(choices=[], usage=reply["usage"])
    yield "data: [DONE]\n\n"


@dataclass
class _StreamedCall:
    id: str | None
    name: str | None
    pieces: list[str] = field(default_factory=list)

    def ends_before(self, id: str | None, name: str | None, piece: str) -> bool:
        """Return whether a fragment at this call's index starts another call.

        Some servers give every call the same index, or none. Some of those give no ids, or the
        same id to each call, and others give a new id to each fragment.
        """
        if self.id and not (id and name):
            return False
        if name and self.name and name != self.name:
            return True
        if name and id and id != self.id:
            return not self._is_unfinished() if self.pieces else not piece
        return piece.lstrip().startswith("{") and self._has_whole_arguments()

    def _is_unfinished(self) -> bool:
        return self.pieces[0].lstrip().startswith("{") and not self._has_whole_arguments()

    def _has_whole_arguments(self) -> bool:
        is_closed = bool(self.pieces) and self.pieces[-1].rstrip().endswith("}")
        return is_closed and isinstance(parse_if_json("".join(self.pieces)), dict)


def _joined(fragments: Iterable[Record]) -> list[Record]:
    """Return the calls that a stream gave in fragments."""
    calls: list[_StreamedCall] = []
    by_index: dict[object, _StreamedCall] = {}
    for fragment in fragments:
        index, id = fragment.get("index"), fragment.get("id")
        name = at(fragment, "function", "name") or at(fragment, "custom", "name")
        piece = text_of(at(fragment, "function", "arguments") or at(fragment, "custom", "input"))
        call = by_index.get(index)
        if call is None or call.ends_before(id, name, piece):
            # A second call to the same tool may have been named before its arguments began.
            call = by_index[index] = _StreamedCall(id, call.name if call and not name else name)
            calls.append(call)
        call.name = call.name or name
        if piece:
            call.pieces.append(piece)
    return [{"id": c.id, "name": c.name, "arguments": "".join(c.pieces)} for c in calls]


def _assembled(events: Iterable[Record]) -> Record | None:
    text: list[str] = []
    fragments: list[Record] = []
    usage = ending = None
    for event in events:
        usage = event.get("usage") or usage
        for choice in event.get("choices") or ():
            if choice.get("index"):
                continue
            usage = choice.get("usage") or usage  # Kimi counts tokens here
            ending = choice.get("finish_reason") or ending
            text.append(text_of(at(choice, "delta", "content") or at(choice, "delta", "refusal")))
            fragments += at(choice, "delta", "tool_calls") or ()
    if not ending:
        return None
    message = {"role": "assistant", "content": "".join(text), "tool_calls": _joined(fragments)}
    return {"choices": [{"message": message, "finish_reason": ending}], "usage": usage}


def _was_cut(reply: Record) -> bool:
    return at(reply["choices"][0], "finish_reason") in ("length", "content_filter")


ROUTE = re.compile(r"/chat/completions/?$")
CHAT = Wire("chat", ROUTE, _messages, _offer, _reply, _stream, _assembled, _was_cut)
