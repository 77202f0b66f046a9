"""Messages and content parts as frameworks wrap them, turned into plain chat messages."""

from collections.abc import Iterator
from typing import Any

from etude.episodes.values import Record, at, first, list_of, record_of, text_of

LANGCHAIN_TYPES = ("human", "ai", "system", "tool", "function", "chat")
STANDING = "standing"
"""Marks instructions that a framework repeats with each request."""

# Bedrock and Gemini name a part by its one key, where others give it a type.
KEYED_PARTS = {
    **dict.fromkeys(["inlineData", "inline_data", "fileData", "file_data"], "blob"),
    **{kind: kind for kind in ("image", "document", "video", "audio")},
    **dict.fromkeys(["thought", "reasoningContent"], "reasoning"),
    "searchResult": "search_result",
    "cachePoint": "cache-point",
}


def is_wrapped(value: Any) -> bool:
    """Return whether a value is a message of LangChain's or pydantic-ai's. Those have no role."""
    return is_langchain(value) or is_pydantic_ai(value)


def is_langchain(value: Any) -> bool:
    if at(value, "lc"):
        return _class_of(value).endswith(("Message", "MessageChunk"))
    fields = at(value, "data") or value
    return at(value, "type") in LANGCHAIN_TYPES and isinstance(fields, dict) and "content" in fields


def is_pydantic_ai(value: Any) -> bool:
    return at(value, "kind") in ("request", "response") and isinstance(at(value, "parts"), list)


def plain_messages(message: Any) -> list[Record]:
    """Return a message as one or more with a role each, and with results apart from their calls."""
    if isinstance(message, list | tuple) and len(message) == 2 and isinstance(message[0], str):
        return [{"role": message[0], "content": message[1]}]  # LangChain's shorthand
    fields = record_of(message, "a message")
    if role := fields.get("role"):
        has_ui_tools = role == "assistant" and any(map(_ui_invocation, _ui_parts(fields)))
        return list(_from_vercel(fields)) if has_ui_tools else [fields]
    if is_pydantic_ai(fields):
        return list(_from_pydantic_ai(fields))
    if is_langchain(fields):
        return [_from_langchain(fields)]
    if "parts" in fields and "type" not in fields:  # Gemini's role is optional
        return [{**fields, "role": "user"}]
    return [fields]


def typed_part(part: Any) -> Record:
    """Return a content part with a `type`."""
    fields = record_of({"text": part} if isinstance(part, str) else part, "a part")
    if "type" in fields:
        return fields
    if isinstance(call := first(fields, "toolUse", "functionCall", "function_call"), dict):
        return {**call, "type": "tool_use"}
    result = first(fields, "toolResult", "functionResponse", "function_response")
    if isinstance(result, dict):
        content = result.get("content")
        if isinstance(content, list) and all(isinstance(item, dict) for item in content):
            content = "\n".join(map(_result_text, content))
        return {**result, "content": content, "type": "tool_result"}
    if guarded := at(fields, "guardContent", "text", "text"):
        return {"type": "text", "text": guarded}
    if cited := at(fields, "citationsContent", "content"):
        return {"type": "text", "text": "".join(map(_result_text, list_of(cited, "a citation")))}
    for key, kind in KEYED_PARTS.items():
        if fields.get(key):
            return {"type": kind, "data": fields[key]}
    # An SDK's dump has every field, and a signature is only the state of reasoning.
    given = {key: value for key, value in fields.items() if value is not None}
    if "text" in given or "content" in given:
        return {**given, "type": "text"}
    return {**given, "type": next((key for key in given if "ignature" not in key), "reasoning")}


def _result_text(part: Any) -> str:
    """Return one part of a result of Bedrock's as text."""
    content = first(record_of(part, "a part"), "text", "json")
    return text_of(typed_part(part) if content is None else content)


def _class_of(serialised: Any) -> str:
    path = at(serialised, "id")
    return str(path[-1]) if isinstance(path, list) and path else ""


def _from_langchain(fields: Record) -> Record:
    """Return the message inside what `dumpd` or `messages_to_dict` wrote."""
    if fields.get("lc"):
        kind = _class_of(fields).partition("Message")[0].lower()
        return {"role": kind, **record_of(fields.get("kwargs"), "`kwargs`")}
    return {"role": fields["type"], **record_of(fields.get("data") or fields, "`data`")}


def _ui_parts(fields: Record) -> list[Any]:
    """Return the parts of a `UIMessage`. Before it had any, its calls were listed apart."""
    if isinstance(parts := fields.get("parts"), list):
        return parts
    if not isinstance(invocations := fields.get("toolInvocations"), list):
        return []
    calls = [{"toolInvocation": invocation} for invocation in invocations]
    return [*calls, fields["content"]] if fields.get("content") else calls


def _ui_invocation(part: Any) -> Record | None:
    """Return a call together with its result, if that is what a part of a `UIMessage` holds."""
    fields = at(part, "toolInvocation") or part
    return fields if at(fields, "toolCallId") and at(fields, "state") else None


def _from_vercel(fields: Record) -> Iterator[Record]:
    """Yield each step of a `UIMessage` as a reply, followed by its results."""
    content: list[Any] = []
    results: list[Record] = []
    for part in _ui_parts(fields):
        invocation = _ui_invocation(part)
        if content and (at(part, "type") == "step-start" or (results and not invocation)):
            yield from [{"role": "assistant", "content": content}, *results]
            content, results = [], []
        if invocation:
            name = invocation.get("toolName") or str(invocation.get("type")).removeprefix("tool-")
            arguments, id = first(invocation, "input", "args", "rawInput"), invocation["toolCallId"]
            content.append({"type": "tool_call", "name": name, "arguments": arguments, "id": id})
            results += _ui_results(invocation)
        elif at(part, "type") != "step-start":
            content.append(part)
    if content:
        yield from [{"role": "assistant", "content": content}, *results]


def _ui_results(invocation: Record) -> list[Record]:
    """Return the result of a call in a `UIMessage`, or nothing if it still waits for one."""
    state = invocation["state"]
    result = {"role": "tool", "tool_call_id": invocation["toolCallId"]}
    if state in ("output-available", "result"):
        return [result | {"content": text_of(first(invocation, "output", "result"))}]
    if state in ("output-error", "output-denied"):
        reason = invocation.get("errorText") or at(invocation, "approval", "reason")
        return [result | {"content": reason or state, "is_error": True}]
    return []


def _from_pydantic_ai(fields: Record) -> Iterator[Record]:
    """Yield a `ModelResponse` as one reply, and each part of a `ModelRequest` as a message."""
    parts = [record_of(part, "a part") for part in fields["parts"]]
    if fields["kind"] == "response":
        content = [_pydantic_ai_part(part) for part in parts]
        yield {"role": "assistant", "content": content, "usage": fields.get("usage")}
        return
    if instructions := fields.get("instructions"):
        yield {"role": "system", "content": instructions, STANDING: True}
    for part in parts:
        said = part.get("content")
        if part.get("part_kind") == "user-prompt":
            items = said if isinstance(said, list) else [said]
            yield {"role": "user", "content": [_pydantic_ai_input(item) for item in items]}
        elif part.get("tool_name"):
            yield {"role": "tool", "content": [_pydantic_ai_part(part)]}
        elif said:  # A system prompt, or the framework's own feedback
            yield {"role": "system", "content": text_of(said)}


def _pydantic_ai_part(part: Record) -> Record:
    kind, id = str(part.get("part_kind")), part.get("tool_call_id")
    if kind.endswith("tool-call"):
        name, arguments = part.get("tool_name"), part.get("args")
        return {"type": "tool_call", "id": id, "name": name, "arguments": arguments}
    if part.get("tool_name"):
        failed = kind == "retry-prompt" or part.get("outcome") not in (None, "success")
        result = text_of(part.get("content"))
        return {"type": "tool_result", "id": id, "content": result, "is_error": failed}
    return {"type": "blob" if kind == "file" else kind, "content": part.get("content")}


def _pydantic_ai_input(item: Any) -> Any:
    """Return an item of a user's prompt as a content part."""
    kind = at(item, "kind")
    if kind is None:
        return item
    if kind == "cache-point":
        return {"type": kind}
    return text_of(item["content"]) if "content" in item else {"type": "blob"}
