"""Turns as pydantic-ai's messages, with the reasoning that a provider wants back.

A `Turn` holds no reasoning, since turns are stored and shown. So each response that has some is
kept in memory, under the ids of its calls, for as long as there is room.
"""

import json
import threading
import uuid
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from cachetools import LRUCache
from pydantic_ai import messages
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIChatModel

from etude.episodes.episode import Turn
from etude.llm.prompt_text import as_json, sendable
from etude.llm.quirks import NO_REASONING, NO_SIGNATURE, Quirk, short_id

MAX_KEPT_CALLS = 5000

_Kept = tuple[messages.ModelResponse, messages.ToolCallPart]
_kept = LRUCache[str, _Kept](MAX_KEPT_CALLS)
_lock = threading.Lock()


def has_reasoning(response: messages.ModelResponse) -> bool:
    thinks = any(isinstance(part, messages.ThinkingPart) for part in response.parts)
    return thinks or any(call.provider_details for call in response.tool_calls)


def new_call_id() -> str:
    return f"call_{uuid.uuid4().hex[:16]}"


def keep_reasoning(response: messages.ModelResponse, call: messages.ToolCallPart) -> str:
    """Keep a call with its response, and return the id by which a turn is to name it.

    The id is new, since some servers give the same ids in every conversation.
    """
    id = new_call_id()
    with _lock:
        _kept[id] = response, call
    return id


def history_of(
    system: str, turns: Sequence[Turn], model: Model, quirks: Collection[Quirk]
) -> Iterator[messages.ModelMessage]:
    """Yield the messages, a harness's as the user's: many servers take one system message."""
    waiting: list[messages.ModelRequestPart] = [messages.SystemPromptPart(system)]
    taken = {""}  # A request that is made twice in a conversation gives its calls the same ids
    for position, turn in enumerate(turns):
        text = sendable(turn.text)
        if turn.role != "assistant":
            if text:
                waiting.append(messages.UserPromptPart(text))
        elif text or turn.calls:
            if waiting:
                yield messages.ModelRequest(waiting)
            response, waiting = _response(turn, model, quirks), []
            pairs = zip(response.tool_calls, turn.calls, strict=True)
            for number, (part, call) in enumerate(pairs):
                if part.tool_call_id in taken:
                    part.tool_call_id = f"call_at_{position}_{number}"
                taken.add(part.tool_call_id)
                if Quirk.NEEDS_SHORT_IDS in quirks:
                    part.tool_call_id = short_id(part.tool_call_id)
                result = "(no result)" if call.result is None else sendable(call.result)
                waiting.append(messages.ToolReturnPart(call.name, result, part.tool_call_id))
            yield response
    yield messages.ModelRequest(waiting or [messages.UserPromptPart("Go on.")])


def _response(turn: Turn, model: Model, quirks: Collection[Quirk]) -> messages.ModelResponse:
    """Return an assistant's turn, with its own reasoning or else with what may stand for it."""
    said = [messages.TextPart(sendable(turn.text))] if turn.text else []
    response, calls = messages.ModelResponse([], provider_name=model.system), []
    sends_reasoning = Quirk.REFUSES_REASONING not in quirks
    for call in turn.calls:
        with _lock:
            kept = _kept.get(call.id)
        part = messages.ToolCallPart(call.name, tool_call_id=call.id)
        if kept and sends_reasoning and kept[0].provider_name == model.system:
            response, part = kept
        arguments = json.loads(sendable(as_json(call.arguments)), parse_constant=str)
        calls.append(replace(part, args=arguments))
    thoughts = [part for part in response.parts if isinstance(part, messages.ThinkingPart)]

    if calls and sends_reasoning:  # A pipeline may have made this turn, or an earlier process
        if Quirk.NEEDS_REASONING in quirks and not thoughts:
            thoughts = _blank_reasoning(model)
        if Quirk.NEEDS_SIGNATURES in quirks and not calls[0].provider_details:
            details = {"extra_content": NO_SIGNATURE}
            calls[0] = replace(calls[0], provider_name=model.system, provider_details=details)
    return replace(response, parts=[*thoughts, *said, *calls])


def _blank_reasoning(model: Model) -> list[messages.ThinkingPart]:
    """Return a placeholder in the protocols that have a field for one. Others would get text."""
    blank = messages.ThinkingPart(NO_REASONING, provider_name=model.system)
    if isinstance(model, OpenAIChatModel):
        return [replace(blank, id="reasoning_content")]
    if model.system == "anthropic":  # pydantic-ai sends a thinking block only with a signature
        return [replace(blank, signature=NO_REASONING)]
    return []
