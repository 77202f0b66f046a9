"""Telling a log's format from its records, and handing them to its reader."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby
from typing import Any

from etude.episodes.audit import called_tools
from etude.episodes.dialects import is_wrapped
from etude.episodes.episode import Episode
from etude.episodes.incremental import GrowingEpisodes
from etude.episodes.log import Log, describe_loss
from etude.episodes.metadata import TIME_KEYS
from etude.episodes.readers.atif import ATIF
from etude.episodes.readers.bedrock import BEDROCK
from etude.episodes.readers.chat import ANTHROPIC_MESSAGES, OPENAI_CHAT, response_of
from etude.episodes.readers.claude_code import CLAUDE_CODE
from etude.episodes.readers.codex import CODEX
from etude.episodes.readers.format import EventFormat, EventReader, Format, RunFormat
from etude.episodes.readers.frameworks import LANGCHAIN, PYDANTIC_AI, VERCEL_AI
from etude.episodes.readers.gemini import GEMINI
from etude.episodes.readers.hermes import HERMES
from etude.episodes.readers.inspect_ai import INSPECT
from etude.episodes.readers.langfuse import LANGFUSE
from etude.episodes.readers.langsmith import LANGSMITH
from etude.episodes.readers.openhands import OPENHANDS
from etude.episodes.readers.plans import PLANS
from etude.episodes.readers.responses import OPENAI_RESPONSES, is_item
from etude.episodes.readers.steps import STEPS
from etude.episodes.readers.swe_agent import SWE_AGENT
from etude.episodes.readers.tau_bench import TAU_BENCH
from etude.episodes.readers.traces import OPENINFERENCE, OTEL_GENAI, OTLP_JSON
from etude.episodes.records import MAX_RECORD, JsonEntry, check_size
from etude.episodes.results import MAX_DEPTH
from etude.episodes.values import Malformed, Record, at, first, record_of

# The more particular come first.
KNOWN: tuple[Format, ...] = (
    *(CLAUDE_CODE, CODEX, OPENHANDS, LANGFUSE, LANGSMITH, OTLP_JSON),
    *(
        ATIF,
        TAU_BENCH,
        SWE_AGENT,
        HERMES,
        INSPECT,
        BEDROCK,
        LANGCHAIN,
        PYDANTIC_AI,
        VERCEL_AI,
        GEMINI,
    ),
    *(OPENAI_RESPONSES, ANTHROPIC_MESSAGES, OPENAI_CHAT, STEPS),
    *(OPENINFERENCE, OTEL_GENAI),  # a run may carry the ids of a span too
    PLANS,
)
RUN_FORMATS = [format for format in KNOWN if isinstance(format, RunFormat)]

COLLECTIONS = (
    "data",
    "runs",
    "episodes",
    "simulations",
    "results",
    "traces",
    "trajectories",
    "conversations",
    "sessions",
    "items",
    "records",
    "rows",
    "logs",
    "samples",
    "events",
    "logEvents",
)
MAX_UNKNOWN = 1000  # records at the head of a file, none of a known format


class Recogniser:
    """Reads one log in the format given, or else in that of its first known record."""

    def __init__(self, log: Log, given: Format | None) -> None:
        self.format = given or next((known for known in KNOWN if known.name == log.format), None)
        self._log, self._given = log, given

    def episodes(self, entries: Iterator[JsonEntry]) -> Iterator[Episode]:
        entries = _unwrap_collections(entries)
        head = [] if self.format else self._recognise(entries)
        if isinstance(self.format, EventFormat):
            self._log.is_run_by_run = False
            yield from self._read_events(chain(head, entries), self.format.start(self._log))
        elif self.format:
            growing = GrowingEpisodes()
            runs = _group_messages(chain(head, entries), self._log)
            yield from self._read_each(runs, lambda run: self._read_run(run, growing))
            yield from growing.finish()

    def _recognise(self, entries: Iterator[JsonEntry]) -> list[JsonEntry]:
        """Set the format from the first known record, and return the entries read on the way."""
        head, size = [], 0
        for entry in entries:
            head.append(entry)
            size += entry.size
            self._log.entry = entry
            self.format = _format_of(_as_run(entry.value), KNOWN)
            if self.format or len(head) >= MAX_UNKNOWN or size > MAX_RECORD:
                break
        return head

    def _read_each(
        self, entries: Iterable[JsonEntry], read: Callable[[Record], list[Episode]]
    ) -> Iterator[Episode]:
        """Yield the episodes that `read` gives for each entry, and report the bad entries."""
        for entry in entries:
            self._log.entry = entry
            try:
                episodes = read(record_of(entry.value, "a record"))
            except (Malformed, RecursionError) as error:
                deep = f"nested more than {MAX_DEPTH} levels deep"
                cause = str(error) if isinstance(error, Malformed) else deep
                self._log.fault(entry.line, f"item {entry.item}: {cause}" if entry.item else cause)
            else:
                yield from episodes

    def _read_events(self, entries: Iterable[JsonEntry], reader: EventReader) -> Iterator[Episode]:
        """Yield the reader's episodes. It is a loss if the log has calls, and they have none."""
        call: tuple[str, str] | None = None

        def add(record: Record) -> list[Episode]:
            nonlocal call
            if call is None and (tool := next(called_tools(record), None)):
                call = self._log.source, tool
            return reader.add(record)

        def read_all() -> Iterator[Episode]:
            yield from self._read_each(entries, add)
            yield from reader.finish()

        has_calls = False
        for episode in read_all():
            has_calls = has_calls or bool(episode.calls)
            yield episode
        if call and not has_calls:
            self._lose_call(*call)

    def _lose_call(self, place: str, tool: str) -> None:
        cause = f"it has a call to {tool!r:.80} that is in none of its messages"
        self._log.lose(place, describe_loss(cause))

    def _read_run(self, run: Record, growing: GrowingEpisodes) -> list[Episode]:
        # A file of runs may mix formats, and a run without calls could be of several.
        format = self._given or _format_of(run, RUN_FORMATS) or self.format
        assert isinstance(format, RunFormat)
        if self.format is OPENAI_CHAT:
            self.format = format
        said = self._log.left_out.total(), len(self._log.problems)
        run = format.unwrap(run)
        episodes = format.read(run, self._log)
        is_silent = said == (self._log.left_out.total(), len(self._log.problems))
        may_lack_calls = is_silent and not any(episode.calls for episode in episodes)
        if may_lack_calls and (tool := next(called_tools(run), None)):
            self._lose_call(self._log.source, tool)
            episodes = [episode.model_copy(update={"incomplete": True}) for episode in episodes]
        if response_of(run) is None or any(e.success is not None for e in episodes):
            return episodes
        self._log.is_run_by_run = False
        return [closed for episode in episodes for closed in growing.add(episode)]


def paged_format_of(entries: Iterable[JsonEntry]) -> str | None:
    """Return the name of a file's format, if its first record shows that it is a page."""
    for entry in _unwrap_collections(entries):
        format = _format_of(entry.value, KNOWN)
        is_page = isinstance(format, EventFormat) and format.is_paged(entry.value)
        return format.name if format and is_page else None
    return None


def _format_of(value: Any, formats: Iterable[Format]) -> Format | None:
    """Return the first of the formats that recognises a record, if any does."""
    if not isinstance(value, dict):
        return None
    try:
        return next((format for format in formats if format.recognises(value)), None)
    except (Malformed, RecursionError):
        return None


def _is_message(value: Any) -> bool:
    has_speaker = isinstance(at(value, "role"), str) or is_item(value) or is_wrapped(value)
    return has_speaker and "messages" not in value


def _as_run(value: Any) -> Any:
    if at(value, "type") == "system" and "role" not in value:  # LangChain's, or Claude Code's
        return value
    messages = value if isinstance(value, list) else [value]
    return {"messages": messages} if any(map(_is_message, messages)) else value


def _collection_in(value: Any) -> list[Any] | None:
    """Return the list of known records that an export holds, if it holds one."""
    for key in COLLECTIONS:
        items = at(value, key)
        if isinstance(items, list) and any(_format_of(item, KNOWN) for item in items[:10]):
            return items
    return None


def _tasks_by_id(export: Any) -> dict[str, Any]:
    """Return the tasks that an export lists apart from their runs, as τ²-bench's does."""
    tasks = at(export, "tasks")
    if not isinstance(tasks, list):
        return {}
    return {str(task["id"]): task for task in tasks if at(task, "id") is not None}


def _unwrap_collections(entries: Iterable[JsonEntry]) -> Iterator[JsonEntry]:
    """Yield the entries, with the records of an export such as `{"data": [...]}` in its place."""
    for entry in entries:
        items = _collection_in(entry.value)
        if items is None or _format_of(entry.value, KNOWN):
            yield entry
            continue
        tasks = _tasks_by_id(entry.value)
        for number, item in enumerate(items, 1):
            if task := tasks.get(str(at(item, "task_id"))):
                item = {"task": task, **item}
            yield JsonEntry(item, entry.line, entry.size // len(items), entry.array, number)


def _group_messages(entries: Iterable[JsonEntry], log: Log) -> Iterator[JsonEntry]:
    """Yield the entries, with bare messages gathered into a run for each conversation."""

    latest: tuple[int, Any] | None = None

    def conversation(entry: JsonEntry) -> tuple[int, Any] | None:
        nonlocal latest
        is_message = _is_message(entry.value)
        if is_message or entry.array:
            log.is_run_by_run = False
        # An item of an unknown type must not cut the conversation in which it stands in two.
        is_within = latest and latest[0] == entry.array and at(entry.value, "type")
        if is_message:
            id = at(entry.value, "conversation_id") or at(entry.value, "session_id")
            latest = entry.array, id
        elif not is_within or _format_of(entry.value, RUN_FORMATS):
            latest = None
        return latest

    for key, group in groupby(entries, conversation):
        if key is None:
            yield from (entry._replace(value=_as_run(entry.value)) for entry in group)
            continue
        messages, size, line, faults = [], 0, 0, log.faults
        for entry in group:
            messages.append(entry.value)
            size, line = size + entry.size, line or entry.line
            check_size(size, line)
        run = {
            "messages": messages,
            "conversation_id": key[1],
            "timestamp": next(filter(None, (first(m, *TIME_KEYS) for m in messages)), None),
            "incomplete": log.faults > faults,  # A bad line may have held one of its messages
        }
        yield JsonEntry(run, line, size)
