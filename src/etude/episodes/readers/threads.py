"""The conversations in one trace, rebuilt from its model calls and tool runs in order of time.

Each model call repeats the history so far, so only what follows the last reply in it is new.
"""

from collections import deque
from dataclasses import dataclass, field

from etude.episodes.episode import call_key
from etude.episodes.messages import ROLES, add_message, add_reply, read_content
from etude.episodes.readers.conventions import OPAQUE, ModelSpan, ToolRun
from etude.episodes.tool_definitions import tools_in
from etude.episodes.transcript import OpenCall, Transcript
from etude.episodes.values import Record, arguments_of, at, first
from etude.episodes.written_calls import RESULT_LABEL


@dataclass
class Thread:
    """One agent's conversation. A subagent has its own."""

    start: float
    transcript: Transcript = field(default_factory=lambda: Transcript(ids_may_differ=True))
    asked: list[OpenCall] = field(default_factory=list)
    """The calls of the latest reply."""
    history: list[Record] = field(default_factory=list)
    """What the model was last given."""


class Threads:
    def __init__(self) -> None:
        self._all: list[Thread] = []
        self._by_opening: dict[tuple[str | None, str], Thread] = {}
        self._by_parent: dict[str, Thread] = {}
        self._latest: Thread | None = None
        self._unclaimed: dict[tuple[str, str], deque[OpenCall]] = {}
        self._runs: dict[int, tuple[OpenCall, ToolRun]] = {}

    def add_model_call(self, step: ModelSpan, parent: str, start: float) -> None:
        """Add what is new in a model call to the thread that it continues, or start a thread."""
        history = [message for message in step.history if not _is_tool_definition(message)]
        replied = max((n for n, m in enumerate(history, 1) if _role(m) == "assistant"), default=0)
        system, request = (_first_text(history, role) for role in ("system", "user"))
        is_opaque = len(history) == 1 and history[0].get(OPAQUE)
        if is_opaque and parent in self._by_parent:
            history, request = [], None
        if request is None:  # some tracers record only what is new
            thread = self._by_parent.get(parent, self._latest)
        elif replied:
            known = self._by_opening  # a hand-over to another agent changes the system prompt
            thread = known.get((system, request), known.get((None, request)))
        else:
            thread = None
        if thread is None:
            thread = Thread(start)
            self._all.append(thread)
            _add_history(thread, history)
        else:
            _add_history(thread, [m for m in history[replied:] if _role(m) != "system"])
            _recover_results(thread, history[:replied])
        if request is not None:
            self._by_opening[system, request] = self._by_opening[None, request] = thread
        self._by_parent[parent] = self._latest = thread
        thread.history = history
        schemas = [message["content"] for message in step.history if _is_tool_definition(message)]
        thread.transcript.offer(step.tools or tools_in({"tools": schemas}))
        self._add_replies(thread, step)

    def add_tool_run(self, run: ToolRun, parent: str, start: float, request: str) -> None:
        """Match a run with the call that asked for it. Code that a model wrote asks for none."""
        signature = call_key(run.name, arguments_of(run.arguments))
        keys: list[tuple[str, str]] = [("id", run.id), ("call", signature), ("name", run.name)]
        for key in keys:
            waiting = self._unclaimed.get(key, deque())
            while waiting:
                # Where times are rounded, a run may sort after the model call that saw its result.
                call = waiting.popleft()
                if id(call) not in self._runs and (call.result is None or key[0] != "name"):
                    self._runs[id(call)] = call, run
                    return
        if run.arguments is None and run.result is None:
            return
        thread = self._by_parent.get(parent, self._latest)
        if thread is None:
            thread = Thread(start)
            self._all.append(thread)
            self._latest = thread
            if request:
                thread.transcript.say("user", request)
        transcript = thread.transcript
        turn = transcript.last_reply if self._by_parent else None
        call = transcript.call(turn or transcript.add("assistant"), run.name, run.arguments, run.id)
        if run.result is not None:
            call.settle(run.result, run.failed or None)

    def finish(self) -> list[Thread]:
        """Return the threads, giving each call that still has no result that of its run.

        A result as the model saw it is preferred to the one that the tool's span holds.
        """
        for call, run in self._runs.values():
            if call.result is None and run.result is not None:
                call.settle(run.result)
            call.failed = call.failed or run.failed
        for thread in self._all:
            past = Thread(0)
            _add_history(past, thread.history)
            if _count_calls(past) > _count_calls(thread):
                thread.transcript.lose("a model call is not among its spans. Export them all")
        return self._all

    def _add_replies(self, thread: Thread, step: ModelSpan) -> None:
        transcript = thread.transcript
        before = len(transcript.turns)
        # A tracer may split one reply into several messages.
        if step.replies:
            transcript.add("assistant")
        for reply in step.replies:
            is_reply = ROLES.get(str(reply.get("role") or reply.get("type"))) == "assistant"
            if is_reply:
                add_reply(transcript, transcript.reply(), reply)
            else:
                add_message(transcript, reply)
        if step.usage:
            for turn in transcript.turns[before:]:
                turn.usage = None
        transcript.charge(step.usage)
        thread.asked = [call for turn in transcript.turns[before:] for call in turn.calls]
        for call in thread.asked:
            signature = call_key(call.name, call.arguments)
            for key in (("id", call.id), ("call", signature), ("name", call.name)):
                if key[1]:
                    self._unclaimed.setdefault(key, deque()).append(call)


def request_in(history: list[Record]) -> str:
    return _first_text(history, "user") or ""


def _add_history(thread: Thread, messages: list[Record]) -> None:
    """Add the messages that a model was given to a thread.

    Some frameworks hand results back as text, under the user's role or one of their own.
    """
    transcript = thread.transcript
    for message in messages:
        role = _role(message)
        text = _text(message) if role in ("user", "tool-response") else ""
        label = RESULT_LABEL.match(text) if transcript.last_reply else None
        if role == "tool-response" or label:
            if any(call.result is None for call in thread.asked):
                transcript.answer(None, text[label.end() :] if label else text)
            else:
                transcript.add("system", text)
        elif message.get("role") != "tool-call":
            add_message(transcript, message)


def _recover_results(thread: Thread, history: list[Record]) -> None:
    """Give the latest reply's calls the results that stand earlier in a history.

    Parallel calls may be listed each with its result, so that only the last result looks new.
    """
    if waiting := {call.id: call for call in thread.asked if call.id and call.result is None}:
        past = Thread(0)
        _add_history(past, history)
        for seen in (call for turn in past.transcript.turns for call in turn.calls):
            if seen.id in waiting and seen.result is not None:
                waiting[seen.id].settle(seen.result, seen.failed)


def _count_calls(thread: Thread) -> int:
    return sum(len(turn.calls) for turn in thread.transcript.turns)


def _role(message: Record) -> str:
    kind = str(message.get("role") or message.get("type")).lower()
    is_models = kind in ("tool-call", "reasoning") or kind.endswith("_call")
    return "assistant" if is_models else ROLES.get(kind, kind)


def _text(message: Record) -> str:
    return "\n".join(read_content(Transcript(), first(message, "content", "parts")))


def _first_text(history: list[Record], role: str) -> str | None:
    return next(filter(None, (_text(m) for m in history if _role(m) == role)), None)


def _is_tool_definition(message: Record) -> bool:
    """Return whether a message is a tool's schema. LangChain's callback lists them as messages."""
    content = message.get("content")
    is_schema = at(content, "function", "name") or at(content, "input_schema")
    return message.get("role") == "tool" and bool(is_schema) and not message.get("tool_call_id")
