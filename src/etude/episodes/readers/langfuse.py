"""Langfuse traces and observations, as spans with GenAI attributes."""

from collections.abc import Iterator
from typing import Any

from etude.episodes.readers.format import EventFormat
from etude.episodes.readers.spans import TraceSpan, is_span, loss_if_unknown, time_of
from etude.episodes.readers.traces import TraceReader
from etude.episodes.values import (
    Malformed,
    Record,
    at,
    first,
    list_of,
    parse_if_json,
    record_of,
    text_of,
    unquoted,
    usage_of,
)

TYPES = (
    *("GENERATION", "TOOL", "SPAN", "EVENT", "AGENT"),
    *("CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL"),
)
TRACE_FIELDS = {"htmlPath", "html_path", "bookmarked"}


def _type_of(record: Record) -> str:
    """Return an observation's type. An export of generations alone has no such column."""
    is_generation = {"model", "input", "output"} <= record.keys() and _start_of(record)
    return str(record.get("type", "GENERATION" if is_generation else "")).upper()


def _start_of(record: Record) -> Any:
    return first(record, "startTime", "start_time")


def _is_observation(record: Record) -> bool:
    if not first(record, "traceId", "trace_id") or "messages" in record or is_span(record):
        return False
    return _type_of(record) in TYPES or str(record.get("type")).isupper()


def _holds_observations(record: Record) -> bool:
    listed = record.get("observations") or at(record, "trace", "observations")
    return isinstance(listed, list) and any(at(observation, "type") for observation in listed)


def _recognises(record: Record) -> bool:
    if _holds_observations(record):
        return "trace" in record or "id" in record
    is_trace = not TRACE_FIELDS.isdisjoint(record) and "messages" not in record
    is_last_page = record.get("data") == [] and "meta" in record
    return _is_observation(record) or is_trace or is_last_page


def _spans_in(record: Record) -> Iterator[TraceSpan]:
    if _is_observation(record):
        yield _span(record, str(first(record, "traceId", "trace_id")))
        return
    trace = record_of(record.get("trace") or record, "`trace`")
    if trace.get("id") is None:
        return
    if not _recognises(record) and "timestamp" not in trace:
        raise Malformed("it is neither a trace nor an observation with a `traceId` and a `type`")
    id = str(trace["id"])
    attributes = _user_and_session(trace)
    attributes |= {f"{key}.value": unquoted(trace.get(key)) for key in ("input", "output")}
    yield TraceSpan(id, f"trace {id}", start=time_of(trace.get("timestamp")), attributes=attributes)
    listed = list_of(record.get("observations") or trace.get("observations"), "`observations`")
    for observation in listed:
        if not isinstance(observation, str):  # the list endpoint gives only their ids
            yield _span(record_of(observation, "an observation"), id)


def _span(observation: Record, trace: str) -> TraceSpan:
    input_value, output_value = (
        unquoted(observation.get("input")),
        unquoted(observation.get("output")),
    )
    attributes = _user_and_session(observation)
    metadata = parse_if_json(unquoted(observation.get("metadata")))
    # Before Langfuse had a type for tools, LangChain's were plain spans that return a tool message.
    if _type_of(observation) == "TOOL" or at(parse_if_json(output_value), "tool_call_id"):
        original = at(metadata, "attributes")
        attributes |= original if isinstance(original, dict) else {}
        attributes |= {
            "openinference.span.kind": "TOOL",
            "gen_ai.tool.call.arguments": input_value,
            "gen_ai.tool.call.result": output_value,
        }
    elif _type_of(observation) == "GENERATION":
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
        start=time_of(_start_of(observation)),
        failed=observation.get("level") == "ERROR",
        status=text_of(first(observation, "statusMessage", "status_message")),
        attributes=attributes,
        loss=loss_if_unknown(_type_of(observation), TYPES),
    )


def _tokens(observation: Record) -> dict[str, int]:
    """Return an observation's token counts as GenAI attributes.

    Its details count cached and reasoning tokens apart, under names such as `input_cache_read`.
    """
    details = first(observation, "usageDetails", "usage_details")
    details = details if isinstance(details, dict) else {}
    counts = {name: count for name, count in details.items() if type(count) is int}
    sums = {
        side: sum(count for name, count in counts.items() if side in name)
        for side in ("input", "output")
    }
    totals = {side: first(observation, f"{side}Usage", f"{side}_usage") for side in sums}
    usage = (
        usage_of(totals)
        or usage_of(sums)
        or usage_of(observation.get("usage"))
        or usage_of(details)
        or usage_of(observation)
    )
    attributes = {f"gen_ai.usage.{name}": count for name, count in (usage or ())}
    for name, count in counts.items():
        if "cache" in name:
            is_write = "creation" in name or "write" in name
            attributes[f"gen_ai.usage.{'cache_write' if is_write else 'cached'}_tokens"] = count
    return attributes


def _tools(*places: Any) -> Any:
    """Return the list of tools from the first place that has one."""
    return next(filter(None, (at(parse_if_json(place), "tools") for place in places)), None)


def _user_and_session(record: Record) -> dict[str, Any]:
    user, session = first(record, "userId", "user_id"), first(record, "sessionId", "session_id")
    return {"user.id": user, "session.id": session}


LANGFUSE = EventFormat(
    "langfuse",
    _recognises,
    lambda log: TraceReader(log, _spans_in),
    is_paged=lambda record: not _holds_observations(record),
)
