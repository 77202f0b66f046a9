"""One message into a transcript, whichever model API or framework spelled it.

The dialects differ in names only, and frameworks mix them within one list, so one parser reads all.
"""

from collections.abc import Iterable
from typing import Any

from etude.episodes.tool_definitions import TOOL_CHANGES, qualified_name, tools_in
from etude.episodes.transcript import OpenTurn, SpeakerRole, Transcript
from etude.episodes.values import (
    Malformed,
    Record,
    at,
    first,
    list_of,
    parse_if_json,
    part_text,
    record_of,
    text_of,
    usage_of,
)

ROLES: dict[str, SpeakerRole] = {
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys(["assistant", "ai", "model", "agent"], "assistant"),
}
CALL_PARTS = {"tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "server_tool_call"}
CALL_PARTS |= {"tool-call"}
RESULT_PARTS = ("tool_result", "tool-result", "tool_call_response")
RUN_BY_PROVIDER = ("web_search_call", "image_generation_call")


def add_messages(transcript: Transcript, messages: Iterable[Any], strict: bool = False) -> None:
    """Add each message to the transcript. Raises Malformed, with the message's position.

    With `strict`, a result that answers no call is an error, as it is to a model API.
    """
    for position, message in enumerate(messages, 1):
        try:
            add_message(transcript, message)
            if strict and transcript.strays:
                raise Malformed("it is a tool result, but no earlier call is waiting for it")
        except Malformed as cause:
            raise Malformed(f"message {position}: {cause}") from None


def add_message(transcript: Transcript, message: Any) -> None:
    """Add one message, or one item of the Responses API, to the transcript."""
    fields = record_of(message, "a message")
    kind = str(fields.get("role") or fields.get("type") or "").lower()
    content = first(fields, "content", "parts", "refusal")
    if fields.get("type") in TOOL_CHANGES:
        transcript.offer(tools_in({"input": [fields]}))
        if not kind.endswith("_output"):
            return
    if kind in ("tool", "function"):
        _add_tool_message(transcript, fields, content)
    elif kind not in ROLES:
        _add_item(transcript, fields, kind)
    elif ROLES[kind] != "assistant":
        # In Anthropic's API a user message also carries results, and may hold nothing else.
        if texts := read_content(transcript, content):
            transcript.say(ROLES[kind], *texts)
    else:
        # In the Responses API, a reply's text and each of its calls are separate items.
        is_item = fields.get("type") == "message" and "stop_reason" not in fields
        turn = transcript.reply() if is_item else transcript.add("assistant")
        add_reply(transcript, turn, fields)


def add_reply(transcript: Transcript, turn: OpenTurn, fields: Record) -> None:
    """Add the text, calls and token counts of an assistant's message to its turn."""
    known = len(turn.calls)
    content = first(fields, "content", "parts", "refusal")
    turn.add_text("\n".join(read_content(transcript, content, turn)))
    in_content = {call.id for call in turn.calls[known:]}
    calls = fields.get("tool_calls") or at(fields.get("additional_kwargs"), "tool_calls")
    if not calls and fields.get("function_call"):
        calls = [fields["function_call"]]
    for call in list_of(parse_if_json(calls), "tool_calls"):
        call = record_of(call, "a tool call")
        if not (in_content and str(call.get("id")) in in_content):
            _add_call(transcript, turn, call)
    usage = first(fields, "usage", "usage_metadata") or at(fields, "extra", "response", "usage")
    turn.usage = usage_of(usage) or turn.usage


def read_content(transcript: Transcript, content: Any, turn: OpenTurn | None = None) -> list[str]:
    """Record the calls and results in a message's content, and return its texts."""
    if not isinstance(content, list | tuple):
        return [text_of(content)]
    texts = []
    for part in content:
        fields = _with_type(record_of({"text": part} if isinstance(part, str) else part, "a part"))
        kind = str(fields["type"])
        if kind in CALL_PARTS and turn:
            _add_call(transcript, turn, fields)
        elif kind.endswith(RESULT_PARTS):
            _add_result(transcript, fields)
        elif text := part_text(fields):
            texts.append(text)
    return texts


def _with_type(part: Record) -> Record:
    """Return a content part with a `type`.

    Bedrock and Gemini name a part by its one key, where others give it a type.
    """
    if "type" in part:
        return part
    if isinstance(call := first(part, "toolUse", "functionCall", "function_call"), dict):
        return {**call, "type": "tool_use"}
    result = first(part, "toolResult", "functionResponse", "function_response")
    if isinstance(result, dict):
        content = result.get("content")
        if isinstance(content, list) and all(isinstance(part, dict) for part in content):
            content = "\n".join(text_of(first(part, "text", "json")) for part in content)
        return {**result, "content": content, "type": "tool_result"}
    return {**part, "type": "reasoning" if part.get("thought") else "text"}


def _add_call(transcript: Transcript, turn: OpenTurn, call: Record) -> None:
    function = record_of(call.get("function") or call.get("custom") or call, "a call's function")
    transcript.call(
        turn,
        first(function, "name", "toolName"),
        first(function, "arguments", "input", "args"),
        first(call, "call_id", "id", "toolCallId", "toolUseId"),
    )


def _add_tool_message(transcript: Transcript, fields: Record, content: Any) -> None:
    parts = content if isinstance(content, list) else ()
    kinds = [str(_with_type(part)["type"]) for part in parts if isinstance(part, dict)]
    if any(kind.endswith(RESULT_PARTS) for kind in kinds):
        read_content(transcript, content)
    else:
        # Here `id` names the message, not its call.
        _add_result(transcript, {**fields, "content": content, "id": None})


def _add_result(transcript: Transcript, fields: Record) -> None:
    result = first(fields, "content", "output", "response", "result", "error")
    failed = first(fields, "is_error", "isError", "error") or fields.get("status") == "error"
    if fields.get("type") == "tool-result" and at(result, "value") is not None:
        result, failed = result["value"], failed or str(result.get("type")).startswith("error")
    id = first(fields, "tool_call_id", "tool_use_id", "call_id", "toolCallId", "toolUseId", "id")
    # Many clients never set the flag, so `false` does not outweigh a result that reports an error.
    transcript.answer(id, result, True if failed else None, first(fields, "name", "tool_name"))


def _add_item(transcript: Transcript, item: Record, kind: str) -> None:
    """Add an item of the Responses API that is not a message."""
    if item.get("role") or kind in ("", "message"):
        raise Malformed(
            f"its role is {item.get('role')!r:.80}, not system, user, assistant or tool"
        )
    if kind.endswith("_output"):
        _add_result(transcript, {**item, "output": first(item, "output", "tools")})
    elif kind.endswith("_call"):
        name = qualified_name(item) or (kind != "function_call" and kind.removesuffix("_call"))
        arguments = first(item, "arguments", "input", "action", "operation", "queries", "code")
        call = transcript.call(transcript.reply(), name, arguments, first(item, "call_id", "id"))
        result = first(item, "output", "results", "outputs", "error")
        if result is not None or kind in RUN_BY_PROVIDER:
            call.settle(result, bool(item.get("error")) or item.get("status") == "failed" or None)
