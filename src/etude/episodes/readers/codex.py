"""Codex rollouts. Content comes from the response items, since the events repeat it."""

import json
import re
from contextlib import suppress
from itertools import islice
from typing import Any
from urllib.parse import unquote

from etude.episodes.episode import Episode
from etude.episodes.harness import exit_code_in
from etude.episodes.log import Log
from etude.episodes.messages import add_message, read_content
from etude.episodes.metadata import name_of, scope_of
from etude.episodes.readers.format import EventFormat
from etude.episodes.readers.responses import is_item
from etude.episodes.segmentation import TaskSplitter
from etude.episodes.tool_definitions import tools_in
from etude.episodes.transcript import OpenCall, OpenTurn
from etude.episodes.values import (
    Record,
    arguments_of,
    at,
    first,
    parse_if_json,
    record_of,
    text_of,
    usage_of,
)
from etude.text.decoding import storable

KINDS = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")
SHELL_TOOL, SCRIPT_TOOL, POLL_TOOL = "exec_command", "exec", "write_stdin"
MAX_RESULTS = 100  # that are looked for in one script's output

RUNNING = re.compile(r"^Process running with session ID (\d+)", re.MULTILINE)
LITERAL_COMMAND = re.compile(r"""\b(?:cmd|command)["']?\s*:\s*("(?:[^"\\\n]|\\.)*")\s*[,}]""")
LITERAL_FOLDER = re.compile(r"""\bworkdir["']?\s*:\s*("(?:[^"\\\n]|\\.)*")""")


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
        self._commands = _Commands()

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
        self._commands = _Commands()
        self._tasks.transcript.offer(tools_in({"tools": meta.get("dynamic_tools")}))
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
                self._commands.answered(call)
        else:
            add_message(transcript, item)
            if item.get("call_id") and (turn := transcript.last_reply) and turn.calls:
                self._commands.called(turn, turn.calls[-1])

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
            self._commands.ended(record_of(ended, "`item`"), id, code)

    def _apply_exit_code(self, id: str) -> None:
        """Mark a call by its exit code, once both are known.

        The event that holds it may come before the call's output or after.
        """
        if id in self._answered and id in self._exit_codes:
            self._answered.pop(id).failed = self._exit_codes.pop(id) != 0


class _Commands:
    """Gives a command that a script ran, or that was polled to its end, a plain call."""

    def __init__(self) -> None:
        self._script: tuple[OpenTurn, OpenCall] | None = None
        self._has_events = False
        self._guessed: list[OpenCall] = []
        self._own_ids: set[str] = set()
        self._running: dict[str, tuple[OpenCall, list[str]]] = {}

    def called(self, turn: OpenTurn, call: OpenCall) -> None:
        self._own_ids.add(call.id)
        if call.name == SCRIPT_TOOL:
            self._script, self._guessed = (turn, call), []

    def answered(self, call: OpenCall) -> None:
        header, _, output = (call.result or "").partition("Output:\n")
        if call.name == SCRIPT_TOOL and not self._has_events:
            self._guess(call, output)
        elif call.name == POLL_TOOL:
            self._polled(str(call.arguments.get("session_id")), header, output)
        elif running := RUNNING.search(header):
            self._running[running[1]] = call, [output]

    def ended(self, item: Record, id: str, code: int) -> None:
        """Take in the event of a command's end. One that is no call's was run by a script."""
        command = item.get("command")
        if id in self._own_ids or not command or not self._script:
            return
        self._has_events = True
        for call in self._guessed:  # The events know better
            self._script[0].calls.remove(call)
        self._guessed = []
        is_wrapped = isinstance(command, list) and command[1:-1] in (["-lc"], ["-c"], ["-Command"])
        line = text_of(command[-1]) if is_wrapped else command
        self._add(line, item.get("cwd"), code, text_of(item.get("aggregated_output")), id)

    def _guess(self, script: OpenCall, output: str) -> None:
        """Pair the commands that a script spells out with the results that it printed.

        Some versions write no event for them.
        """
        source, results = str(script.arguments.get("input")), _results_in(output)
        commands, folders = LITERAL_COMMAND.findall(source), set(LITERAL_FOLDER.findall(source))
        if not self._script or len(commands) != len(results) or len(folders) > 1:
            return
        with suppress(ValueError):  # JavaScript has escapes that JSON lacks
            folder = json.loads(folders.pop()) if folders else None
            for number, (command, result) in enumerate(zip(commands, results, strict=True)):
                code, text = result["exit_code"], text_of(result.get("output"))
                call = self._add(json.loads(command), folder, code, text, f"{script.id}-{number}")
                self._guessed.append(call)

    def _add(self, command: Any, folder: Any, code: int, output: str, id: str) -> OpenCall:
        assert self._script
        call = OpenCall(SHELL_TOOL, arguments_of({"cmd": command}), storable(id))
        if isinstance(folder, str):
            call.arguments["workdir"] = storable(unquote(folder.removeprefix("file://")))
        call.settle(_finished(code, output))
        self._script[0].calls.append(call)
        return call

    def _polled(self, session: str, header: str, output: str) -> None:
        if session not in self._running:
            return
        call, outputs = self._running[session]
        outputs.append(output)
        if (code := exit_code_in(header)) is not None:
            del self._running[session]
            call.settle(_finished(code, "".join(outputs)))


def _finished(code: int, output: str) -> str:
    return f"Process exited with code {code}\nOutput:\n{output}"


def _results_in(output: str) -> list[Record]:
    results, decoder = [], json.JSONDecoder()
    for start in islice(re.finditer(r"^\{", output, re.MULTILINE), MAX_RESULTS):
        with suppress(ValueError, RecursionError):
            result, _ = decoder.raw_decode(output, start.start())
            if isinstance(result.get("exit_code"), int):
                results.append(result)
    return results


CODEX = EventFormat("codex", _recognises, _Reader)
