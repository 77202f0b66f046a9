"""Turns under construction: every reader builds them here, so calls pair with results one way."""

import json
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import JsonValue

from etude.episodes.episode import Call, ToolDefinition, Turn, Usage
from etude.episodes.harness import exit_code_in, is_aside, split_injected
from etude.episodes.results import reports_error
from etude.episodes.values import Malformed, arguments_of, parse_if_json, text_of
from etude.text.decoding import storable

SpeakerRole = Literal["system", "user", "assistant"]

MAX_JUDGED = 6000


@dataclass(slots=True)
class OpenCall:
    name: str
    arguments: dict[str, JsonValue]
    id: str
    result: str | None = None
    failed: bool = False

    def settle(self, result: Any, failed: bool | None = None) -> None:
        """Record the result. Where the log does not say whether the call failed, the text does."""
        self.result = text_of(result)
        if failed is None:
            code = exit_code_in(self.result)
            failed = reports_error(_abridge(self.result)) if code is None else code != 0
        self.failed = failed


@dataclass(slots=True)
class OpenTurn:
    role: SpeakerRole
    text: str = ""
    calls: list[OpenCall] = field(default_factory=list)
    usage: Usage | None = None

    def add_text(self, text: str) -> None:
        self.text = f"{self.text}\n{text}" if self.text and text else self.text or text

    def close(self) -> Turn:
        calls = [
            Call(name=c.name, arguments=c.arguments, result=c.result, failed=c.failed, id=c.id)
            for c in self.calls
        ]
        return Turn(role=self.role, text=self.text, calls=tuple(calls), usage=self.usage)


NO_CALLS: tuple[None, deque[OpenCall]] = None, deque(maxlen=0)


class Transcript:
    def __init__(self, ids_may_differ: bool = False) -> None:
        """Some tracers give a call one id and its result another. Those pair in order."""
        self.turns: list[OpenTurn] = []
        self.strays = 0
        """How many results answered no call."""
        self.last_reply: OpenTurn | None = None
        self.losses: list[str] = []
        """Why some of the run is missing, if it is."""
        self.tools: dict[str, ToolDefinition] = {}
        self._ids_may_differ = ids_may_differ
        self._by_id: dict[str, tuple[OpenTurn | None, deque[OpenCall]]] = {}
        self._by_name: dict[str, deque[OpenCall]] = {}
        self._latest: deque[OpenCall] = deque()
        self._calling: OpenTurn | None = None
        self._replying: OpenTurn | None = None
        self._instructions = ""
        self._asides: list[OpenTurn] = []
        """The user's turns since the last reply that may yet prove to be a harness's."""
        self._words: str | None = None
        """The person's latest words, until the agent replies."""

    def add(self, role: SpeakerRole, text: str = "", usage: Usage | None = None) -> OpenTurn:
        """Start a turn with exactly this text."""
        turn = OpenTurn(role, text, [], usage)
        self.turns.append(turn)
        self._replying = turn if role == "assistant" else None
        self.last_reply = self._replying or self.last_reply
        if role == "assistant":
            self._asides, self._words = [], None
        return turn

    def say(self, role: SpeakerRole, *parts: str) -> None:
        """Add a message, parting a person's words from what the harness put around them."""
        injected, words = split_injected(parts) if role == "user" else ("", "\n".join(parts))
        if injected:
            self.add("system", injected)
        if role == "user" and words:
            self._hear(words)
        elif words or not injected:
            self.add(role, words)

    def instruct(self, text: str) -> None:
        """Add instructions that a log repeats with each request, if they have changed."""
        if text != self._instructions:
            self._instructions = text
            self.add("system", text)

    def lose(self, cause: str) -> None:
        """Note that some of the run is missing. It is reported, and the run teaches no write."""
        self.losses.append(storable(cause))

    def _hear(self, words: str) -> None:
        """Add a user's turn. A block that stands alone is the request only if there is no other."""
        if not is_aside(words, ""):
            for turn in self._asides:
                if is_aside(turn.text, words):
                    turn.role = "system"
            self._asides, self._words = [], words
            self.add("user", words)
        elif self._words is None and not (self.last_reply and self.last_reply.calls):
            self._asides.append(self.add("user", words))
        else:
            self.add("system" if is_aside(words, self._words or "") else "user", words)

    def charge(self, usage: Usage | None) -> None:
        """Add tokens to the latest reply, for logs that count them apart from it."""
        if usage and (turn := self.last_reply):
            before = turn.usage or Usage()
            cached = [u.cached_tokens for u in (before, usage) if u.cached_tokens is not None]
            turn.usage = Usage(
                input_tokens=before.input_tokens + usage.input_tokens,
                output_tokens=before.output_tokens + usage.output_tokens,
                cached_tokens=sum(cached) if cached else None,
                cache_write_tokens=before.cache_write_tokens + usage.cache_write_tokens,
            )

    def offer(self, tools: Iterable[ToolDefinition]) -> None:
        """Note tools that the model was offered. A later definition replaces an earlier one."""
        self.tools |= {tool.name: tool for tool in tools}

    def reply(self) -> OpenTurn:
        """Return the reply being written, for logs that give each piece a record of its own."""
        return self._replying or self.add("assistant")

    def call(self, turn: OpenTurn, name: Any, arguments: Any, id: Any = None) -> OpenCall:
        """Add a call to a turn, and return it. It waits there for `answer`."""
        if not name or not isinstance(name, str):
            raise Malformed("a tool call has no name")
        call = OpenCall(storable(name), arguments_of(arguments), _id_text(id))
        if turn is not self._calling:
            self._calling, self._latest, self._by_name = turn, deque(), {}
        # A reused id belongs to the newest turn that used it.
        owner, same_id = self._by_id.get(call.id, NO_CALLS)
        if owner is not turn:
            same_id = deque()
            self._by_id[call.id] = turn, same_id
        for waiting in (same_id, self._latest, self._by_name.setdefault(call.name, deque())):
            waiting.append(call)
        turn.calls.append(call)
        return call

    def answer(
        self, id: Any, result: Any, failed: bool | None = None, name: Any = None
    ) -> OpenCall | None:
        """Give a result to the call that waits for it: by id, else by name, else in order."""
        self._replying = None
        id = _id_text(id)
        if id and (id in self._by_id or not self._ids_may_differ):
            _, waiting = self._by_id.get(id) or self._by_id.get("", NO_CALLS)
            call = _next_unanswered(waiting)
        else:
            call = _next_unanswered(self._by_name.get(str(name))) or _next_unanswered(self._latest)
        if call:
            call.settle(result, failed)
        else:
            self.strays += 1
        return call

    def close(self) -> tuple[Turn, ...]:
        return tuple([turn.close() for turn in self.turns])


def _abridge(result: str) -> str:
    """Return as much of a result as tells whether it is an error.

    Whatever is judged stays in a cache, so it must be short.
    """
    if len(result) <= MAX_JUDGED:
        return result
    data = parse_if_json(result) if result.lstrip().startswith("{") else None
    if not isinstance(data, dict):
        return result[:200]
    abridged = dict(data)
    for key, value in data.items():
        if value and isinstance(value, str | list | dict):
            abridged[key] = str(value)[:20]
    return json.dumps(abridged)


def _next_unanswered(calls: deque[OpenCall] | None) -> OpenCall | None:
    while calls and calls[0].result is not None:
        calls.popleft()
    return calls[0] if calls else None


def _id_text(id: Any) -> str:
    return "" if id is None else storable(str(id))
