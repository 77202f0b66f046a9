"""Counting what is spent, and refusing what would be too much."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from etude.episodes.episode import Usage
from etude.llm.errors import OutOfBudget
from etude.text.tokens import counted


@dataclass(frozen=True)
class Spent:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
        )


class Meter:
    """What is spent on a meter is also spent on its parent. Threads may share one."""

    def __init__(
        self, calls: int | None = None, tokens: int | None = None, parent: "Meter | None" = None
    ) -> None:
        self._calls, self._tokens, self._parent = calls, tokens, parent
        self._name = "The budget"
        self._spent: defaultdict[str, Spent] = defaultdict(Spent)
        self._in_flight: list[int] = []
        self._lock = threading.RLock()

    @property
    def by_purpose(self) -> dict[str, Spent]:
        with self._lock:
            return dict(self._spent)

    @property
    def spent(self) -> Spent:
        return sum(self.by_purpose.values(), Spent())

    def half(self, name: str) -> "Meter":
        calls, tokens = (limit and -(-limit // 2) for limit in (self._calls, self._tokens))
        half = Meter(calls, tokens, self)
        half._name = name
        return half

    def charge(self, purpose: str, usage: Usage) -> None:
        with self._lock:
            self._spent[purpose] += Spent(1, usage.input_tokens, usage.output_tokens)
        if self._parent:
            self._parent.charge(purpose, usage)

    @contextmanager
    def reserving(self, tokens: int) -> Iterator[None]:
        """Hold room for one call with a prompt of this size, or raise OutOfBudget."""
        with self._lock:
            spent = self.spent + Spent(len(self._in_flight), sum(self._in_flight))
            if self._calls is not None and spent.calls >= self._calls:
                raise self._used_up(counted(self._calls, "model call"))
            if self._tokens is not None and spent.tokens + tokens > self._tokens:
                raise self._used_up(counted(self._tokens, "token"))
            self._in_flight.append(tokens)
        try:
            with self._parent.reserving(tokens) if self._parent else nullcontext():
                yield
        finally:
            with self._lock:
                self._in_flight.remove(tokens)

    def _used_up(self, limit: str) -> OutOfBudget:
        return OutOfBudget(f"{self._name}, {limit}, is used up. [budget] in etude.toml sets it.")
