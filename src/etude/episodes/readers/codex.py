"""Codex rollouts. Content comes from the response items, since the events repeat it."""

from typing import Any

from etude.episodes.episode import Episode
from etude.episodes.log import Log
from etude.episodes.messages import add_message, read_content
from etude.episodes.metadata import name_of, scope_of
from etude.episodes.readers.format import EventFormat
from etude.episodes.readers.responses import is_item
from etude.episodes.segmentation import TaskSplitter
from etude.episodes.transcript import OpenCall
from etude.episodes.values import Record, at, first, parse_if_json, record_of, usage_of

KINDS = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")


def _recognises(row: Record) -> bool:
    is_early_header = {"id", "timestamp", "instructions"} <= row.keys() and len(row) <= 4
    return is_early_header or (row.get("type") in KINDS and "payload" in row)


class _Reader:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._tasks = TaskSplitter(log)
        self._session: Any = None
        self._total: Any = None
        self._answered: dict[str, OpenCall] = {}
        self._exit_codes: dict[str, int] = {}

    def add(self, row: Record) -> list[Episode]:
        kind = row.get("type")
        if kind in KINDS:
            payload = record_of(row.get("payload"), "`payload`")
            if kind == "session_meta":
                self._open_session(payload)
            elif kind == "turn_context" and not self._tasks.facts.get("scope"):
                self._tasks.facts["scope"] = scope_of(cwd=payload.get("cwd"))
            elif kind == "response_item":
                self._add_item(payload, row.get("timestamp"))
            elif kind == "event_msg":
                self._add_event(payload)
        elif is_item(row):  # early versions wrote a header, then the items with no envelope
            self._add_item(row, None)
        elif _recognises(row):
            self._open_session(row)
        return self._tasks.take()

    def finish(self) -> list[Episode]:
        return self._tasks.finish()

    def _open_session(self, meta: Record) -> None:
        if meta.get("id") == self._session:
            return
        self._tasks.cut()
        self._session, self._answered, self._exit_codes = meta.get("id"), {}, {}
        # A subagent or a fork is no second witness to what happened in its parent.
        parent = at(meta, "source", "subagent", "thread_spawn", "parent_thread_id")
        conversation = parent or first(meta, "parent_thread_id", "forked_from_id", "id")
        scope = scope_of(cwd=meta.get("cwd"))
        self._tasks.facts = {"conversation": name_of(conversation), "scope": scope}

    def _add_item(self, item: Record, time: Any) -> None:
        transcript = self._tasks.transcript
        self._tasks.note(time)
        if item.get("role") == "user":
            if parts := read_content(transcript, item.get("content")):
                self._tasks.hear(parts, time)
        elif item.get("type") in ("function_call_output", "custom_tool_call_output"):
            output, id = item.get("output"), str(item.get("call_id"))
            wrapped = parse_if_json(output)
            if isinstance(code := at(wrapped, "metadata", "exit_code"), int):
                output, self._exit_codes[id] = wrapped.get("output"), code
            if call := transcript.answer(item.get("call_id"), output):
                self._answered[id] = call
                self._apply_exit_code(id)
        else:
            add_message(transcript, item)

    def _add_event(self, event: Record) -> None:
        if event.get("type") == "token_count":
            # The count is sent again whenever the rate limits change.
            total = at(event, "info", "total_token_usage")
            if total is None or total != self._total:
                self._tasks.transcript.charge(usage_of(at(event, "info", "last_token_usage")))
            self._total = total or self._total
            return
        ended = event.get("item") if event.get("type") == "item_completed" else event
        id, code = str(at(ended, "call_id") or at(ended, "id")), at(ended, "exit_code")
        if at(ended, "success") is False or at(ended, "status") in ("failed", "declined"):
            code = code or 1
        if isinstance(code, int):
            self._exit_codes[id] = code
            self._apply_exit_code(id)

    def _apply_exit_code(self, id: str) -> None:
        """Mark a call by its exit code, once both are known.

        The event that holds it may come before the call's output or after.
        """
        if id in self._answered and id in self._exit_codes:
            self._answered.pop(id).failed = self._exit_codes.pop(id) != 0


CODEX = EventFormat("codex", _recognises, _Reader)
