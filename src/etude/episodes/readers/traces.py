"""OpenTelemetry traces, with GenAI or OpenInference attributes. Spans come in any order."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from etude.episodes.episode import Episode
from etude.episodes.incremental import GrowingEpisodes
from etude.episodes.log import Log
from etude.episodes.metadata import name_of, scope_of
from etude.episodes.readers.conventions import (
    ModelSpan,
    ToolRun,
    conversation_in,
    messages_in,
    step_of,
)
from etude.episodes.readers.format import EventFormat
from etude.episodes.readers.spans import ENVELOPES, TraceSpan, is_span, spans_in
from etude.episodes.readers.threads import Thread, Threads, request_in
from etude.episodes.values import Malformed, Record, at, first, parse_if_json, text_of

MAX_HELD = 48_000_000  # of the file, for traces that may still get spans
MAX_ANCESTORS = 20
SPAN_OVERHEAD = 500  # what a span takes in memory besides its share of the file

NO_CONTENT = (
    "its traces were recorded without content: they hold no prompts, arguments or results. Set "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true (SPAN_ONLY in newer instrumentations; "
    "for OpenInference, unset OPENINFERENCE_HIDE_INPUTS and OPENINFERENCE_HIDE_OUTPUTS; for "
    "Langfuse, capture and export input and output), and record again"
)
NO_MODEL = (
    "its traces hold no model call or tool call. Export their observations or child runs too, or "
    "instrument the agent with OpenTelemetry GenAI or OpenInference, and record again"
)
STOPS_SHORT = (
    "it stops at a call, and the span around it is not in this file. Export the whole trace"
)
USERS = ("user.id", "gen_ai.user.id", "enduser.id", "langfuse.user.id")
CONVERSATIONS = ("gen_ai.conversation.id", "session.id", "langfuse.session.id")

TraceSteps = dict[str, ModelSpan | ToolRun]


@dataclass
class _Trace:
    source: str
    size: float = 0
    spans: dict[str, TraceSpan] = field(default_factory=dict)
    logs: list[TraceSpan] = field(default_factory=list)


class TraceReader:
    """Groups spans by trace, and reads each trace when the log ends or memory runs short."""

    def __init__(
        self, log: Log, spans_in: Callable[[Record], Iterable[TraceSpan]] = spans_in
    ) -> None:
        self._log, self._spans_in = log, spans_in
        self._open: dict[str, _Trace] = {}
        self._held = 0.0
        self._growing = GrowingEpisodes()

    def add(self, record: Record) -> list[Episode]:
        spans = list(self._spans_in(record))
        if not spans:
            self._log.left_out["records that hold no span"] += 1
        for span in spans:
            trace = self._open.pop(span.trace, None) or _Trace(self._log.source)
            self._open[span.trace] = trace
            if span.is_log:
                trace.logs.append(span)
            else:
                trace.spans[span.id] = span
            share = self._log.entry.size / len(spans) + SPAN_OVERHEAD
            trace.size, self._held = trace.size + share, self._held + share
        episodes = []
        while self._held > MAX_HELD and len(self._open) > 1:
            episodes += self._close(next(iter(self._open)))
        return episodes

    def finish(self) -> list[Episode]:
        # A conversation's later traces repeat its earlier ones, so order matters.
        starts = {
            id: min((s.start for s in t.spans.values()), default=0) for id, t in self._open.items()
        }
        episodes = [e for id in sorted(starts, key=starts.__getitem__) for e in self._close(id)]
        return episodes + self._growing.finish()

    def _close(self, id: str) -> list[Episode]:
        """Return the episodes that reading this trace completes, and forget its spans."""
        trace = self._open.pop(id)
        self._held -= trace.size
        for record in trace.logs:
            if record.id in trace.spans:
                trace.spans[record.id].events += record.events
        try:
            steps = _steps(trace.spans)
            threads = _threads(trace.spans, steps)
        except Malformed as cause:
            self._log.lose(trace.source, f"trace {id}: {cause}")
            return []
        loss = next((span.loss for span in trace.spans.values() if span.loss), "")
        if loss and not threads:
            self._log.lose(trace.source, f"trace {id}: {loss}")
        elif not threads:
            off = "traces without content (see OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT)"
            reason = off if steps else "traces with no model call"
            self._log.left_out[reason] += 1
            self._log.hint = NO_CONTENT if steps else self._log.hint or NO_MODEL
        facts = {
            "scope": scope_of(_first_attribute(trace, USERS)),
            "conversation": name_of(_first_attribute(trace, CONVERSATIONS)) or name_of(id),
            "source": trace.source,
        }
        episodes = []
        for thread in threads:
            if loss:
                thread.transcript.losses.insert(0, loss)  # It explains any others
            elif _stops_short(thread, trace.spans, steps):
                thread.transcript.lose(STOPS_SHORT)
            start = {"started_at": thread.start or None}
            episodes += self._log.episodes(thread.transcript, facts | start)
        return [closed for episode in episodes for closed in self._growing.add(episode)]


def _steps(spans: dict[str, TraceSpan]) -> TraceSteps:
    """Return the model calls and tool runs or, with no model call, the root's own conversation."""
    steps = {span.id: step for span in spans.values() if (step := step_of(span))}
    if not any(isinstance(step, ModelSpan) for step in steps.values()):
        for span in spans.values():
            if span.parent not in spans and (conversation := conversation_in(span)):
                return {span.id: conversation}
    return steps


def _stops_short(thread: Thread, spans: dict[str, TraceSpan], steps: TraceSteps) -> bool:
    """Return whether a thread seems to go on in another file. A parent is written when it ends."""
    is_waiting = any(call.result is None for call in thread.transcript.turns[-1].calls)
    parents = {spans[id].parent for id in steps}
    return is_waiting and any(p.strip("0") and p not in spans for p in parents)


def _threads(spans: dict[str, TraceSpan], steps: TraceSteps) -> list[Thread]:
    """Return a trace's conversations, from its model calls and tool runs in order of time."""
    order = sorted(steps, key=lambda id: (spans[id].start, _rank(steps[id])))
    answered = [id for id in order if isinstance(s := steps[id], ModelSpan) and s.replies]
    # A call with no reply failed and was made again, unless no reply was recorded at all.
    asked = [id for id in order if isinstance(s := steps[id], ModelSpan) and s.history]
    tools = [id for id in order if isinstance(steps[id], ToolRun)]
    used = {*(answered or asked[-1:]), *tools}
    used -= _duplicate_spans(spans, {id: steps[id] for id in used})
    threads, request = Threads(), _request(spans)
    for id in filter(used.__contains__, order):
        span, step = spans[id], steps[id]
        if isinstance(step, ModelSpan):
            threads.add_model_call(step, span.parent, span.start)
        elif answered or not asked or span.start >= spans[asked[-1]].start:
            threads.add_tool_run(step, span.parent, span.start, request)
    return [thread for thread in threads.finish() if _has_content(thread)]


def _rank(step: ModelSpan | ToolRun) -> float:
    """Return a step's place among those of one moment: a longer history comes later."""
    return len(step.history) if isinstance(step, ModelSpan) else math.inf


def _duplicate_spans(spans: dict[str, TraceSpan], steps: TraceSteps) -> set[str]:
    """Return the ids of the spans that repeat another.

    A framework and its client may each record one call, one span inside the other.
    """
    duplicates = set()
    for id, step in steps.items():
        ancestor = spans[id].parent
        for _ in range(MAX_ANCESTORS):
            if ancestor in steps or ancestor not in spans:
                break
            ancestor = spans[ancestor].parent
        outer = steps.get(ancestor) if ancestor != id else None
        if isinstance(step, ModelSpan) and isinstance(outer, ModelSpan):
            step.usage, step.tools = step.usage or outer.usage, step.tools or outer.tools
            duplicates.add(ancestor)
        elif isinstance(step, ToolRun) and isinstance(outer, ToolRun) and step.name == outer.name:
            duplicates.add(id)
    return duplicates


def _request(spans: dict[str, TraceSpan]) -> str:
    """Return the task, for a trace with an agent's span and its tools' but none of the model's."""
    for span in sorted(spans.values(), key=lambda span: span.start):
        if span.parent not in spans and span.attributes.get("openinference.span.kind") != "TOOL":
            given = parse_if_json(span.attributes.get("input.value"))
            if at(given, "messages"):
                return request_in(messages_in(given, "user"))
            return text_of(at(given, "task") or at(given, "input") or at(given, "prompt") or given)
    return ""


def _has_content(thread: Thread) -> bool:
    """Return whether a thread has any text or arguments.

    With content off, some tracers still record each message's role and each call's name.
    """
    turns = thread.transcript.turns
    calls = [call for turn in turns for call in turn.calls]
    return any(turn.text for turn in turns) or any(call.arguments for call in calls)


def _first_attribute(trace: _Trace, keys: tuple[str, ...]) -> Any:
    for span in trace.spans.values():
        if value := first(span.attributes, *keys):
            return value
    return None


def _spans_of(record: Record) -> list[Any]:
    spans = record.get("spans")
    return list(filter(is_span, spans if isinstance(spans, list) else [record]))


def _is_openinference(record: Record) -> bool:
    return any(at(span, "attributes", "openinference.span.kind") for span in _spans_of(record))


OTLP_JSON = EventFormat(
    "otlp-json", lambda record: any(isinstance(record.get(k), list) for k in ENVELOPES), TraceReader
)
OPENINFERENCE = EventFormat("openinference", _is_openinference, TraceReader)
OTEL_GENAI = EventFormat("otel-genai", lambda record: bool(_spans_of(record)), TraceReader)
