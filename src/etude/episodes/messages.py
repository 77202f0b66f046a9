"""One message into a transcript, whichever model API or framework spelled it.

The dialects differ in names only, and frameworks mix them within one list, so one parser reads all.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from etude.episodes.audit import called_tools
from etude.episodes.dialects import STANDING, plain_messages, typed_part
from etude.episodes.tool_definitions import TOOL_CHANGES, definitions_in, qualified_name
from etude.episodes.transcript import OpenCall, OpenTurn, SpeakerRole, Transcript
from etude.episodes.values import (
    MEDIA_PARTS,
    Malformed,
    Record,
    at,
    first,
    list_of,
    media_mark,
    parse_if_json,
    part_text,
    record_of,
    text_of,
    usage_of,
)

ROLES: dict[str, SpeakerRole] = {
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys(["assistant", "ai", "model", "agent", "aimessagechunk"], "assistant"),
}
CALL_PARTS = {"tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "server_tool_call"}
CALL_PARTS |= {"tool-call"}
RESULT_PARTS = ("tool_result", "tool-result", "tool_call_response")
RUN_BY_PROVIDER = ("web_search_call", "image_generation_call")
SILENT_KINDS = (
    *("reasoning", "thinking", "redacted", "encrypted", "compaction", "ghost_snapshot", "fallback"),
    *("cache-point", "step-start", "source", "data-", "citation"),
    *("tool_addition", "tool_removal", "tool_reference", "toolAddition", "toolRemoval"),
    *("tool-approval", "mcp_approval", "mcp_list_tools"),
)
"""How the types start of the parts and items that nobody says or does."""
MEDIA_LINKS = ("url", "uri", "file_id", "file_url", "base64")
CONTENT_FIELDS = ("content", "parts", "refusal", "text")
PLAIN_FIELDS = {*CONTENT_FIELDS, "role", "type", "id", "name", "usage", "finish_reason"}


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
    for fields in plain_messages(message):
        _add_plain_message(transcript, fields)


def _add_plain_message(transcript: Transcript, fields: Record) -> None:
    kind = str(fields.get("role") or fields.get("type") or "").lower()
    content = first(fields, *CONTENT_FIELDS)
    if fields.get("type") in TOOL_CHANGES:
        transcript.offer(definitions_in({"input": [fields]}))
        if not kind.endswith("_output"):
            return
    if kind in ("tool", "function"):
        _add_tool_message(transcript, fields, content)
    elif kind not in ROLES:
        _add_item(transcript, fields, kind)
    elif fields.get(STANDING):
        transcript.instruct(text_of(content))
    elif ROLES[kind] != "assistant":
        # In Anthropic's API a user message also carries results, and may hold nothing else.
        if texts := read_content(transcript, content):
            transcript.say(ROLES[kind], *texts)
        _check_nothing_is_missed(transcript, fields, ())
    else:
        # In the Responses API, a reply's text and each of its calls are separate items.
        is_item = fields.get("type") == "message" and "stop_reason" not in fields
        turn = transcript.reply() if is_item else transcript.add("assistant")
        add_reply(transcript, turn, fields)


def add_reply(transcript: Transcript, turn: OpenTurn, fields: Record) -> None:
    """Add the text, calls and token counts of an assistant's message to its turn."""
    known = len(turn.calls)
    turn.add_text("\n".join(read_content(transcript, first(fields, *CONTENT_FIELDS), turn)))
    in_content = {call.id for call in turn.calls[known:]}
    for call in _listed_calls(fields):
        call = record_of(call, "a tool call")
        if not (in_content and str(call.get("id")) in in_content):
            _add_call(transcript, turn, call)
    usage = first(fields, "usage", "usage_metadata") or at(fields, "extra", "response", "usage")
    turn.usage = usage_of(usage) or turn.usage
    _check_nothing_is_missed(transcript, fields, turn.calls)


def read_content(transcript: Transcript, content: Any, turn: OpenTurn | None = None) -> list[str]:
    """Record the calls and results in a message's content, and return its texts.

    A part of an unknown type is a loss. It leaves a mark, so that no request seems to lack it.
    """
    if not isinstance(content, list | tuple):
        return [text_of(content)]
    texts = []
    for fields in map(typed_part, content):
        kind = str(fields["type"])
        if kind in CALL_PARTS and turn:
            _add_call(transcript, turn, fields)
        elif kind.endswith(RESULT_PARTS):
            _add_result(transcript, fields)
        elif (text := part_text(fields)) is not None:
            texts += [text] if text else []
        elif kind in MEDIA_PARTS:
            texts += [media_mark(kind)] if first(fields, *MEDIA_LINKS) else []
        elif not _says_nothing(kind, fields):
            transcript.lose(f"a message has a part of the unknown type {kind!r:.60}")
            texts.append(text_of(f"[{kind:.60}]"))
    return texts


def _says_nothing(kind: str, fields: Record) -> bool:
    """Return whether a part or an item is reasoning, bookkeeping, or empty."""
    is_empty = not any(value for key, value in fields.items() if key != "type")
    return is_empty or kind.startswith(SILENT_KINDS)


def _listed_calls(fields: Record) -> list[Any]:
    """Return the calls that a reply lists beside its content."""
    for place in (fields, fields.get("additional_kwargs")):
        if not isinstance(place, dict):
            continue
        calls = list_of(
            parse_if_json(place.get("tool_calls") or place.get("toolCalls") or None), "tool_calls"
        )
        # LangChain sets apart those whose arguments it could not parse.
        invalid = list_of(place.get("invalid_tool_calls"), "invalid_tool_calls")
        if calls := calls + [call for call in invalid if at(call, "name")]:
            return calls
        if place.get("function_call"):
            return [place["function_call"]]
    return []


def _check_nothing_is_missed(
    transcript: Transcript, fields: Record, calls: Sequence[OpenCall]
) -> None:
    """Note a loss if a message keeps its words or a call in a field that was not read."""
    unread = {key: value for key, value in fields.items() if value and key not in PLAIN_FIELDS}
    if calls:
        unread.pop("tool_calls", None)
    if not unread:
        return
    for tool in called_tools(unread):
        if not any(call.name.endswith(tool) for call in calls):
            transcript.lose(f"a call to {tool!r:.80} stands in a field that Etude does not know")
    if not calls and fields.keys().isdisjoint(CONTENT_FIELDS):
        transcript.lose(f"a message has no `content`, but has `{next(iter(unread))!s:.40}`")


def _add_call(transcript: Transcript, turn: OpenTurn, call: Record) -> None:
    function = call.get("function") or call.get("custom") or call
    if isinstance(function, str):  # Inspect gives only the name there
        function = {**call, "name": function}
    function = record_of(function, "a call's function")
    added = transcript.call(
        turn,
        first(function, "name", "toolName"),
        first(function, "arguments", "input", "args"),
        first(call, "call_id", "id", "toolCallId", "toolUseId"),
    )
    if call.get("result") is not None:  # The provider ran it
        added.settle(call["result"], bool(call.get("error")) or None)


def _add_tool_message(transcript: Transcript, fields: Record, content: Any) -> None:
    parts = content if isinstance(content, list) else ()
    kinds = [str(typed_part(part)["type"]) for part in parts if isinstance(part, dict)]
    if any(kind.endswith((*RESULT_PARTS, "tool-approval-response")) for kind in kinds):
        read_content(transcript, content)
    else:
        if not content and (error := at(fields, "error", "message")):
            content = error
        # Here `id` names the message, not its call.
        _add_result(transcript, {**fields, "content": content, "id": None})


def _add_result(transcript: Transcript, fields: Record) -> None:
    result = first(fields, "content", "output", "response", "result", "error")
    failed = first(fields, "is_error", "isError", "error") or fields.get("status") == "error"
    if fields.get("type") == "tool-result" and at(result, "type") == "execution-denied":
        result, failed = result.get("reason") or result["type"], True
    elif fields.get("type") == "tool-result" and at(result, "value") is not None:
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
    elif kind == "agent_message":  # One agent writes to another
        transcript.add("system", "\n".join(read_content(transcript, item.get("content"))))
    elif not _says_nothing(kind, item):
        transcript.lose(f"it has an item of the unknown type {kind!r:.60}")
