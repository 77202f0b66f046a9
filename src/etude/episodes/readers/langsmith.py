"""LangSmith runs, flat or with their `child_runs`, as spans with GenAI attributes."""

from collections.abc import Iterator
from typing import Any

from etude.episodes.readers.format import EventFormat
from etude.episodes.readers.spans import TraceSpan, loss_if_unknown, time_of
from etude.episodes.readers.traces import TraceReader
from etude.episodes.values import (
    Malformed,
    Record,
    arguments_of,
    at,
    first,
    list_of,
    parse_if_json,
    record_of,
    text_of,
    usage_of,
)
from etude.serialisation import digest

RUN_TYPES = ("llm", "tool", "chain", "retriever", "embedding", "prompt", "parser")


def _recognises(run: Record) -> bool:
    if isinstance(run.get("run_type"), str):
        return "inputs" in run or "outputs" in run
    # A row of an experiment's results has only what the whole run was given, and what it gave.
    return "inputs" in run and bool(at(parse_if_json(run.get("outputs")), "messages"))


def _spans_in(root: Record) -> Iterator[TraceSpan]:
    if not _recognises(root):
        raise Malformed("it has no `run_type`, `inputs` or `outputs`")
    # Repeated runs of an experiment share their example's id.
    trace = root.get("run_type") and first(root, "trace_id", "parent_run_id", "id")
    trace = str(trace or digest(text_of(dict(root))))
    waiting = [(root, "")]
    while waiting:
        run, parent = waiting.pop()
        span = _span(run, trace, parent)
        yield span
        children = list_of(run.get("child_runs"), "`child_runs`")
        waiting += [(record_of(child, "a child run"), span.id) for child in children]


def _span(run: Record, trace: str, parent: str) -> TraceSpan:
    inputs, outputs, extra = (parse_if_json(run.get(key)) for key in ("inputs", "outputs", "extra"))
    metadata = record_of(at(extra, "metadata") or {}, "`metadata`")
    attributes = {
        "user.id": first(metadata, "user_id", "userId"),
        # The run's own `session_id` is its project.
        "session.id": first(metadata, "thread_id", "session_id", "conversation_id"),
        "input.value": inputs,
        "output.value": outputs,
    }
    kind = str(run.get("run_type") or "chain").lower()
    if kind == "llm":
        usage = usage_of(metadata.get("usage_metadata") or at(outputs, "usage_metadata"))
        usage = usage or usage_of(at(outputs, "usage")) or usage_of(run)
        attributes |= {f"gen_ai.usage.{name}": count for name, count in usage or ()}
        attributes["gen_ai.operation.name"] = "chat"
        attributes["llm.invocation_parameters"] = at(extra, "invocation_params")
    elif kind == "tool":
        attributes["gen_ai.operation.name"] = "execute_tool"
        attributes["gen_ai.tool.call.id"] = at(extra, "tool_call_id")
        attributes["input.value"] = arguments_of(_sole(inputs, "input"))
        attributes["output.value"] = _sole(outputs, "output")
    return TraceSpan(
        trace=trace,
        id=str(run.get("id") or digest(text_of(dict(run)))),
        parent=str(run.get("parent_run_id") or parent),
        name=text_of(run.get("name")),
        start=time_of(run.get("start_time")),
        failed=bool(run.get("error")),
        status=text_of(run.get("error")),
        attributes=attributes,
        loss=loss_if_unknown(kind, RUN_TYPES),
    )


def _sole(fields: Any, key: str) -> Any:
    """Return the value that LangSmith has wrapped in an object of one key, or else the object."""
    return fields[key] if isinstance(fields, dict) and fields.keys() == {key} else fields


LANGSMITH = EventFormat(
    "langsmith",
    _recognises,
    lambda log: TraceReader(log, _spans_in),
    is_paged=lambda run: "run_type" in run and not run.get("child_runs"),
)
