"""What a span records, a model call or a tool's run, in GenAI or OpenInference attributes."""

import re
from dataclasses import dataclass
from typing import Any

from etude.episodes.dialects import is_wrapped, plain_messages
from etude.episodes.episode import ToolDefinition, Usage
from etude.episodes.messages import ROLES
from etude.episodes.readers.chat import replies_in
from etude.episodes.readers.responses import is_item
from etude.episodes.readers.spans import TraceSpan
from etude.episodes.tool_definitions import tools_in
from etude.episodes.values import (
    Malformed,
    Record,
    at,
    first,
    parse_if_json,
    positional,
    text_of,
    usage_of,
)

MODEL_OPERATIONS = ("chat", "text_completion", "generate_content", "call_llm")
INPUTS = ("gen_ai.input.messages", "ai.prompt.messages", "gen_ai.prompt")
OUTPUTS = ("gen_ai.output.messages", "gen_ai.output", "gen_ai.completion")
TOOL_NAMES = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
TOOL_IDS = ("gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id")
TOOL_INPUTS = (
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.args",
    "gcp.vertex.agent.tool_call_args",
    "ai.toolCall.args",
    "tool_arguments",
    "traceloop.entity.input",
    "input.value",
)
TOOL_OUTPUTS = (
    "gen_ai.tool.call.result",
    "gcp.vertex.agent.tool_response",
    "ai.toolCall.result",
    "tool_response",
    "traceloop.entity.output",
    "output.value",
    "gen_ai.output",
)
CACHE_READS = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.cached_tokens",
    "llm.token_count.prompt_details.cache_read",
    "ai.usage.cachedInputTokens",
)
CACHE_WRITES = (
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_write_tokens",
    "llm.token_count.prompt_details.cache_write",
)
MCP_RESULT = {"content", "isError", "is_error", "structuredContent", "_meta"}
WRAPPERS = re.compile(r"(?<=\d\.)(?:message|message_content|tool_call)\.")
OPENS_MESSAGES = re.compile(r"\s*(?:\[\s*\{\W*(?:role|parts|content)\b|\{\s*\"messages\":\s*\[)")
MAX_KEY_PARTS = 8

OPAQUE = "opaque"
"""Marks data that stands in for a prompt: it may be a task, but is no sign of a new one."""


@dataclass
class ModelSpan:
    history: list[Record]
    replies: list[Record]
    usage: Usage | None
    tools: tuple[ToolDefinition, ...] = ()


@dataclass
class ToolRun:
    name: str
    id: str
    arguments: Any
    result: Any
    failed: bool


def step_of(span: TraceSpan) -> ModelSpan | ToolRun | None:
    """Return the model call or the tool's run that a span records, or None if it is neither."""
    fields = span.attributes
    for _, event in span.events:
        fields = {key: value for key, value in event.items() if key.startswith("gen_ai.")} | fields
    kind = first(fields, "openinference.span.kind", "gen_ai.operation.name", "traceloop.span.kind")
    kind = str(kind or "").lower()
    if kind in ("tool", "execute_tool") or "ai.toolCall.name" in fields:
        return _tool_run(span, fields)
    names_model = first(fields, "gen_ai.request.model", "ai.prompt.messages", "llm.request.type")
    if kind in ("llm", *MODEL_OPERATIONS) or (not kind and names_model):
        history, replies = _history(span, fields), _replies(span, fields)
        return ModelSpan(history, replies, _usage(fields), _tools(fields))
    return None


def conversation_in(span: TraceSpan) -> ModelSpan | None:
    """Return the conversation, if an agent's own span has it as its output, as in LangGraph."""
    output = parse_if_json(span.attributes.get("output.value"))
    if not isinstance(at(output, "messages"), list):
        return None
    messages = messages_in(output, "assistant")
    if not any(ROLES.get(str(message.get("role"))) == "user" for message in messages):
        messages = messages_in(span.attributes.get("input.value"), "user") + messages
    return ModelSpan(messages, [], None)


def messages_in(value: Any, role: str) -> list[Record]:
    """Return the messages in whatever a framework gave as a model's input or output."""
    data = parse_if_json(value)
    if isinstance(data, str) and OPENS_MESSAGES.match(data):
        raise Malformed(
            "a span's messages are not valid JSON. If they were cut short, raise "
            "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and record again"
        )
    if isinstance(data, dict) and not _is_message(data):
        system = at(data, "system") or at(data, "config", "system_instruction")
        inner = first(data, "messages", "contents", "prompt", "input") or replies_in(data)
        inner = inner or (data["content"] if at(data, "content", "role") else None)
        if inner:
            opening = [{"role": "system", "content": system}] if system else []
            return opening + _as_messages(inner, inner, role)
    return _as_messages(data, value, role)


def _as_messages(data: Any, raw: Any, role: str) -> list[Record]:
    """Return data as messages. What holds neither messages nor calls becomes one, in `role`."""
    items = data if isinstance(data, list) else [data]
    if data in (None, "", [], {}):
        return []
    if len(items) == 1 and isinstance(items[0], list) and all(map(_is_message, items[0])):
        items = items[0]  # LangChain's batch of one
    if all(map(_is_message, items)):
        return [message for item in items for message in plain_messages(item)]
    if calls := [call for item in items if (call := _bare_call(item))]:
        return [{"role": "assistant", "tool_calls": calls}]
    return [{"role": role, "content": text_of(raw), OPAQUE: isinstance(data, dict)}]


def _is_message(value: Any) -> bool:
    is_pair = isinstance(value, list) and len(value) == 2 and str(value[0]) in ROLES
    return bool(at(value, "role")) or is_wrapped(value) or is_item(value) or is_pair


def _bare_call(item: Any) -> Record | None:
    if at(item, "tool.name"):
        return {"name": item["tool.name"], "arguments": item.get("tool.args")}
    return item if at(item, "toolName") else None


def _history(span: TraceSpan, fields: Record) -> list[Record]:
    """Return the messages that the model was given, from the first convention that has them."""
    events: list[Record] = [
        {"role": name.split(".")[1], **_event_message(event)}
        for name, event in span.events
        if re.fullmatch(r"gen_ai\.\w+\.message", name)
    ]
    history = (
        _unflatten_messages(fields, "llm.input_messages.", "user")
        or _unflatten_messages(fields, "gen_ai.prompt.", "user")
        or messages_in(first(fields, *INPUTS), "user")
        or events
        or messages_in(first(fields, "gcp.vertex.agent.llm_request", "input.value"), "user")
    )
    system = parse_if_json(fields.get("gen_ai.system_instructions"))
    if history and system and history[0].get("role") != "system":
        return [{"role": "system", "content": text_of(system)}, *history]
    return history


def _replies(span: TraceSpan, fields: Record) -> list[Record]:
    """Return the messages that the model wrote, from the first convention that has them."""
    choices = [event for name, event in span.events if name == "gen_ai.choice"]
    text, calls = fields.get("ai.response.text"), parse_if_json(fields.get("ai.response.toolCalls"))
    vercel_reply = {"role": "assistant", "content": text, "tool_calls": calls}
    return (
        _unflatten_messages(fields, "llm.output_messages.", "assistant")
        or _unflatten_messages(fields, "gen_ai.completion.", "assistant")
        or messages_in(first(fields, *OUTPUTS), "assistant")
        or [{"role": "assistant", **_event_message(choice)} for choice in choices[:1]]
        or ([vercel_reply] if text or calls else [])
        or messages_in(first(fields, "gcp.vertex.agent.llm_response", "output.value"), "assistant")
    )


def _event_message(event: Record) -> Record:
    message = parse_if_json(event.get("message"))
    if isinstance(message, dict):
        return message
    content = _parts_or_text(first(event, "content", "message"))
    return {
        "content": content,
        "tool_calls": event.get("tool_calls"),
        "tool_call_id": event.get("id"),
    }


def _parts_or_text(content: Any) -> Any:
    parts = parse_if_json(content)
    keys = ("type", "text", "toolUse", "toolResult")
    is_parts = isinstance(parts, list) and all(any(at(p, key) for key in keys) for p in parts)
    return parts if is_parts and parts else content


def _unflatten(fields: Record, prefix: str) -> list[Record]:
    """Return a list of objects from keys such as `PREFIX.0.message.tool_calls.1.tool_call.id`."""
    tree: dict[str, Any] = {}
    for key, value in fields.items():
        if key.startswith(prefix):
            *path, last = WRAPPERS.sub("", key[len(prefix) :]).split(".", MAX_KEY_PARTS)
            branch = tree
            for name in path:
                if not isinstance(branch.get(name), dict):
                    branch[name] = {}
                branch = branch[name]
            branch[last] = value
    return _numbered_children(tree)


def _unflatten_messages(fields: Record, prefix: str, role: str) -> list[Record]:
    messages: list[Record] = []
    for message in _unflatten(fields, prefix):
        calls, content = _numbered_children(message.get("tool_calls")), message.get("content")
        if legacy := message.get("function_call_name"):
            calls = [{"name": legacy, "arguments": message.get("function_call_arguments_json")}]
        parts = [
            part for part in _numbered_children(message.get("contents")) if "function" not in part
        ]
        calls = calls or [
            part for part in _numbered_children(message.get("contents")) if "function" in part
        ]
        if not content:
            content = parts or None
        elif message.get("role") != "tool":
            content = _parts_or_text(content)
        messages.append({"role": role, **message, "content": content, "tool_calls": calls})
    return messages


def _numbered_children(tree: Any) -> list[Record]:
    if not isinstance(tree, dict):
        return []
    keys = sorted((key for key in tree if key.isdecimal()), key=lambda key: (len(key), key))
    return [tree[key] for key in keys if isinstance(tree[key], dict)]


def _usage(fields: Record) -> Usage | None:
    def count(new: str, old: str) -> Any:
        keys = (
            f"gen_ai.usage.{new}_tokens",
            f"gen_ai.usage.{old}_tokens",
            f"llm.token_count.{old}",
        )
        return first(fields, *keys)

    return usage_of(
        {
            "input": count("input", "prompt"),
            "output": count("output", "completion"),
            "cached_tokens": first(fields, *CACHE_READS),
            "cache_write_tokens": first(fields, *CACHE_WRITES),
        }
    )


def _tools(fields: Record) -> tuple[ToolDefinition, ...]:
    """Return the tools that the model was offered, from the first convention that has them."""
    listed = (
        first(fields, "gen_ai.tool.definitions", "ai.prompt.tools")
        or [at(tool, "tool", "json_schema") for tool in _unflatten(fields, "llm.tools.")]
        or _unflatten(fields, "llm.request.functions.")
    )
    if listed:
        return tools_in({"tools": listed})
    bodies = ("gcp.vertex.agent.llm_request", "llm.invocation_parameters", "input.value")
    return tools_in(*(parse_if_json(fields.get(key)) for key in bodies))


def _tool_run(span: TraceSpan, fields: Record) -> ToolRun:
    events = dict(span.events)
    arguments = parse_if_json(
        first(fields, *TOOL_INPUTS) or at(events, "gen_ai.tool.message", "content")
    )
    if isinstance(at(arguments, "kwargs"), dict) and isinstance(arguments.get("args"), list):
        arguments = positional(arguments["args"]) | arguments["kwargs"]
    result, id, failed = first(fields, *TOOL_OUTPUTS), first(fields, *TOOL_IDS), span.failed
    if result is None:
        result = at(events, "gen_ai.choice", "message")
    # LangChain records the tool's message, and MCP its envelope, around the result itself.
    body = parse_if_json(result)
    body = body["data"] if at(body, "data", "tool_call_id") else body
    is_mcp = isinstance(at(body, "content"), list) and body.keys() <= MCP_RESULT
    if is_mcp or at(body, "tool_call_id"):
        failed = failed or bool(first(body, "isError", "is_error")) or body.get("status") == "error"
        result, id = body.get("content"), id or body.get("tool_call_id")
    if result is None and failed:
        result = span.status or at(events, "exception", "exception.message") or ""
    name = first(fields, *TOOL_NAMES) or span.name.removeprefix("execute_tool ")
    return ToolRun(text_of(name), text_of(id), arguments, result, failed)
