"""Langfuse traces and observations, as spans with GenAI attributes."""

from collections.abc import Iterator
from typing import Any

from etude.episodes.readers.format import EventFormat
from etude.episodes.readers.spans import TraceSpan, time_of
from etude.episodes.readers.traces import TraceReader
from etude.episodes.values import (
    Record,
    at,
    first,
    list_of,
    parse_if_json,
    record_of,
    text_of,
    usage_of,
)


def _is_observation(record: Record) -> bool:
    has_kind = isinstance(record.get("type"), str) and record["type"].isupper()
    return has_kind and bool(first(record, "traceId", "trace_id")) and "messages" not in record


def _recognises(record: Record) -> bool:
    listed = record.get("observations") or at(record, "trace", "observations")
    if isinstance(listed, list) and any(at(observation, "type") for observation in listed):
        return "trace" in record or "id" in record
    return _is_observation(record) or "htmlPath" in record


def _spans_in(record: Record) -> Iterator[TraceSpan]:
    if _is_observation(record):
        yield _span(record, str(first(record, "traceId", "trace_id")))
        return
    trace = record_of(record.get("trace") or record, "`trace`")
    if trace.get("id") is None:
        return
    id = str(trace["id"])
    attributes = _user_and_session(trace) | {"input.value": _unquoted(trace.get("input"))}
    yield TraceSpan(id, f"trace {id}", attributes=attributes)
    listed = list_of(record.get("observations") or trace.get("observations"), "`observations`")
    for observation in listed:
        if not isinstance(observation, str):  # the list endpoint gives only their ids
            yield _span(record_of(observation, "an observation"), id)


def _span(observation: Record, trace: str) -> TraceSpan:
    input_value, output_value = (
        _unquoted(observation.get("input")),
        _unquoted(observation.get("output")),
    )
    attributes = _user_and_session(observation)
    metadata = parse_if_json(_unquoted(observation.get("metadata")))
    # Before Langfuse had a type for tools, LangChain's were plain spans that return a tool message.
    if observation.get("type") == "TOOL" or at(parse_if_json(output_value), "tool_call_id"):
        original = at(metadata, "attributes")
        attributes |= original if isinstance(original, dict) else {}
        attributes |= {
            "openinference.span.kind": "TOOL",
            "gen_ai.tool.call.arguments": input_value,
            "gen_ai.tool.call.result": output_value,
        }
    elif observation.get("type") == "GENERATION":
        attributes |= {
            "gen_ai.operation.name": "chat",
            "gen_ai.input.messages": input_value,
            "gen_ai.output.messages": output_value,
            "gen_ai.system_instructions": at(parse_if_json(output_value), "instructions"),
            "gen_ai.tool.definitions": _tools(input_value, output_value, metadata),
            **_tokens(observation),
        }
    return TraceSpan(
        trace=trace,
        id=str(observation.get("id")),
        parent=str(first(observation, "parentObservationId", "parent_observation_id") or ""),
        name=text_of(observation.get("name")),
        start=time_of(first(observation, "startTime", "start_time")),
        failed=observation.get("level") == "ERROR",
        status=text_of(first(observation, "statusMessage", "status_message")),
        attributes=attributes,
    )


def _tokens(observation: Record) -> dict[str, int]:
    """Return an observation's token counts as GenAI attributes.

    Langfuse counts cached and reasoning tokens apart from `input` and `output`.
    """
    totals = {"input": observation.get("inputUsage"), "output": observation.get("outputUsage")}
    details = first(observation, "usageDetails", "usage_details")
    usage = (
        usage_of(totals)
        or usage_of(observation.get("usage"))
        or usage_of(details)
        or usage_of(observation)
    )
    counts = {f"gen_ai.usage.{name}": count for name, count in (usage or ())}
    # Each integration has its own names, such as `input_cache_read` and `input_cached_tokens`.
    for name, count in details.items() if isinstance(details, dict) else ():
        if "cache" in name:
            is_write = "creation" in name or "write" in name
            counts[f"gen_ai.usage.{'cache_write' if is_write else 'cached'}_tokens"] = count
    return counts


def _tools(*places: Any) -> Any:
    """Return the list of tools from the first place that has one."""
    return next(filter(None, (at(parse_if_json(place), "tools") for place in places)), None)


def _user_and_session(record: Record) -> dict[str, Any]:
    user, session = first(record, "userId", "user_id"), first(record, "sessionId", "session_id")
    return {"user.id": user, "session.id": session}


def _unquoted(value: Any) -> Any:
    """Return the text inside a JSON string, and any other value as it is.

    An export from the web page encodes its JSON text once more.
    """
    if isinstance(value, str) and value.startswith('"'):
        inner = parse_if_json(f"[{value}]")
        return inner[0] if isinstance(inner, list) and len(inner) == 1 else value
    return value


LANGFUSE = EventFormat("langfuse", _recognises, lambda log: TraceReader(log, _spans_in))
