"""Spans from the envelopes that exporters write: OTLP, Tempo, Jaeger, and the SDKs' own dumps."""

import base64
import binascii
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from etude.episodes.results import MAX_DEPTH
from etude.episodes.times import parse_time
from etude.episodes.values import Malformed, Record, at, first, list_of, parse_if_json, record_of

ENVELOPES = ("resourceSpans", "resource_spans", "batches", "resourceLogs")
CONTAINERS = (*ENVELOPES, "scopeSpans", "scope_spans", "instrumentationLibrarySpans", "scopeLogs")
SCALARS = ("stringValue", "intValue", "doubleValue", "boolValue", "bytesValue")
DROPPED = (
    *("droppedAttributesCount", "dropped_attributes_count", "otel.dropped_attributes_count"),
    *("droppedEventsCount", "dropped_events_count", "otel.dropped_events_count"),
)
SDK_ATTRIBUTE_LIMIT = 128
CUT = (
    "the tracer dropped attributes of a span. Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT, which is 128 "
    "by default, and record again"
)
HIDDEN = "__REDACTED__"  # what OpenInference writes in place of content that is turned off

SpanEvent = tuple[str, dict[str, Any]]


@dataclass
class TraceSpan:
    trace: str
    id: str
    parent: str = ""
    name: str = ""
    start: float = 0
    failed: bool = False
    status: str = ""
    attributes: dict[str, Any] = field(default_factory=dict)
    events: list[SpanEvent] = field(default_factory=list)
    loss: str = ""
    """Why some of what it recorded cannot be read, if that is so."""
    is_log: bool = False
    """A log record, which only lends its event to the span that it names."""


def is_span(record: Any) -> bool:
    return isinstance(record, dict) and bool(_id(record, "trace") and _id(record, "span"))


def spans_in(record: Record) -> Iterator[TraceSpan]:
    """Yield the spans and log records in an envelope, depth first."""
    waiting: list[Any] = [record]
    while waiting:
        item = record_of(waiting.pop(), "a span")
        if is_span(item):
            yield _span(item)
            continue
        for key in (*CONTAINERS, "spans"):
            waiting += reversed(list_of(item.get(key), f"`{key}`"))
        for entry in filter(is_span, list_of(item.get("logRecords"), "`logRecords`")):
            yield TraceSpan(
                _id(entry, "trace"), _id(entry, "span"), events=[_event(entry)], is_log=True
            )


def time_of(value: Any) -> float:
    """Return when a span began, or 0 if it does not say. Only this puts a trace in order."""
    if moment := parse_time(value):
        return moment.timestamp()
    if value:
        raise Malformed(
            f"the time {value!r:.60} is no clear date. Write it as 2026-01-31T09:30:00Z"
        )
    return 0


def loss_if_unknown(kind: str, known: Collection[str]) -> str:
    """Return a span's loss if its type is unknown, since it may then be a call of any kind."""
    return "" if kind in known else f"a span has the unknown type {kind!r:.60}"


def _span(item: Record) -> TraceSpan:
    attributes = _attributes(first(item, "attributes", "tags"))
    status = item.get("status")
    code = at(status, "code") or at(status, "status_code") or item.get("status_code") or status
    references = list_of(item.get("references"), "`references`")
    parent = first(item, "parentSpanId", "parent_span_id", "parent_id", "parentId")
    parent_reference = item.get("parent") or (references[0] if references else None)
    events = list_of(first(item, "events", "span_events", "logs"), "`events`")
    return TraceSpan(
        trace=_id(item, "trace"),
        id=_id(item, "span"),
        parent=_normalise_id(parent)
        or (_id(parent_reference, "span") if isinstance(parent_reference, dict) else ""),
        name=str(first(item, "name", "operationName") or ""),
        start=time_of(first(item, "startTimeUnixNano", "start_time", "startTime")),
        failed=str(code).upper().endswith(("2", "ERROR"))
        or bool(first(attributes, "error.type", "error")),
        status=str(at(status, "message") or at(status, "description") or ""),
        attributes=attributes,
        events=[_event(record_of(event, "an event")) for event in events],
        loss=CUT if _is_cut(item, attributes) else "",
    )


def _is_cut(item: Record, attributes: Record) -> bool:
    """Return whether a span lost attributes or events. An SDK's dump is then just full."""
    counts = [place[key] for place in (item, attributes) for key in DROPPED if key in place]
    if counts:
        return any(str(count) not in ("0", "None") for count in counts)
    return len(attributes) == SDK_ATTRIBUTE_LIMIT and "context" in item


def _event(event: Record) -> SpanEvent:
    fields = _attributes(first(event, "attributes", "fields"))
    body = parse_if_json(_any_value(event.get("body"), 0))
    name = first(event, "name", "eventName", "event_name") or first(fields, "event.name", "event")
    return str(name), fields | (body if isinstance(body, dict) else {})


def _id(item: Record, kind: str) -> str:
    keys = (f"{kind}Id", f"{kind}_id", f"{kind}ID", f"context.{kind}_id")
    context = first(item, "context", "spanContext")
    return _normalise_id(
        first(item, *keys) or (isinstance(context, dict) and first(context, *keys))
    )


def _normalise_id(id: Any) -> str:
    """Return an id in lowercase hex.

    Ids are hex in either case, or base64 where a stock protobuf writer made the file.
    """
    text = str(id or "")
    if len(text) in (12, 24) and text.endswith("="):
        try:
            return base64.b64decode(text).hex()
        except (binascii.Error, ValueError):
            return text
    return text.lower().removeprefix("0x")


def _attributes(attributes: Any, depth: int = 0) -> dict[str, Any]:
    attributes = parse_if_json(attributes)
    if not isinstance(attributes, dict):
        pairs = list_of(attributes, "`attributes`")
        attributes = {str(at(pair, "key")): _any_value(at(pair, "value"), depth) for pair in pairs}
    return {key: value for key, value in attributes.items() if value != HIDDEN}


def _any_value(value: Any, depth: int) -> Any:
    """Return an OTLP `AnyValue` as plain data."""
    if not isinstance(value, dict):
        return value
    if depth > MAX_DEPTH:
        raise Malformed(f"an attribute is nested more than {MAX_DEPTH} levels deep")
    if "arrayValue" in value:
        items = list_of(at(value, "arrayValue", "values"), "`arrayValue`")
        return [_any_value(item, depth + 1) for item in items]
    if "kvlistValue" in value:
        return _attributes(at(value, "kvlistValue", "values"), depth + 1)
    digits = str(value.get("intValue"))
    if len(digits) <= 20 and digits.removeprefix("-").isdecimal():
        return int(digits)
    return first(value, *SCALARS) if value.keys() <= set(SCALARS) else value
