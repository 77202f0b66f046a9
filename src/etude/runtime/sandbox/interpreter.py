"""Programs in pydantic-monty, which stops at each call that leaves it, and has no other way out."""

import atexit
import os
import time
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from etude.runtime.sandbox.loader import ENTERED, PRELUDE, TOO_DEEP, Loaded, loaded
from etude.settings import Limits
from etude.skills.program import Program

if TYPE_CHECKING:
    from pydantic_monty import ExternalResult, Monty, MontyError, MontySession, SyncSnapshot

MAX_WORKERS = 256
"""A worker is held while a tool runs, so there must be one for each run in progress."""

BYTES_AN_ITEM = 64

_FORBIDDEN = {
    "import": "imports {}, which the sandbox does not have",
    "os.getenv": "reads the environment",
    "os.environ": "reads the environment",
    "os.urandom": "draws a random number",
}


class Stopped(Exception):
    """The run is over, and the program is not told, so it cannot go on. The message says why."""


class Crashed(Stopped):
    """The program raised an error that it did not catch, or passed a limit."""

    def __init__(self, message: str, is_bug: bool = True) -> None:
        super().__init__(message)
        self.is_bug = is_bug


@dataclass(frozen=True)
class SandboxCall:
    """A call to a function that the sandbox does not have."""

    name: str
    positional: tuple[Any, ...]
    named: dict[str, Any]


@dataclass
class Clock:
    """The time that one run has taken, apart from its tools'."""

    limits: Limits
    spent: float = 0

    def timed(self, work: Callable[[], Any]) -> Any:
        start = time.perf_counter()
        try:
            return work()
        finally:
            self.spent += time.perf_counter() - start

    def check(self) -> None:
        if self.spent > self.limits.seconds:
            raise Crashed(passed("seconds", self.limits))


def passed(limit: str, limits: Limits) -> str:
    what = {
        "seconds": f"time limit of {limits.seconds:g} s",
        "megabytes": f"memory limit of {limits.megabytes} MB",
        "calls": f"limit of {limits.calls} calls",
        "depth": f"recursion depth limit of {limits.depth}",
    }
    return f"it passed the {what[limit]} (programs.{limit} in etude.toml)"


@cache
def pool(process: int) -> "Monty":
    """By process id, since workers cannot be shared with a fork."""
    from pydantic_monty import Monty

    workers = Monty(max_processes=MAX_WORKERS).__enter__()
    atexit.register(workers.__exit__, None, None, None)
    return workers


def execute(
    main: str, arguments: Mapping[str, Any], programs: Mapping[str, Program], clock: Clock
) -> Generator[SandboxCall, Any, tuple[Any, list[str]]]:
    """Call one of the programs, for its result and the names of those that were entered.

    Each request is answered by a value, or by an error to raise.
    They share one worker, so that the limits hold for all of them together. Raises Stopped.
    """
    from pydantic_monty import MontyError

    limits = clock.limits
    checkout = pool(os.getpid()).checkout(
        limits={
            "max_feed_duration_secs": limits.seconds,
            "max_memory": limits.megabytes * 2**20,
            "max_recursion_depth": limits.depth,
            "max_suspensions": 2**31,
        },
        os_policy={"datetime": "call_host", "sleep": "call_host", "random_start": "call_host"},
        assert_message_annotations=False,
    )
    with checkout as session:
        worker = _Worker(session, clock, [loaded(p, name) for name, p in programs.items()])
        try:
            yield from worker.feed(PRELUDE)
            for one in worker.files:
                yield from worker.feed(one.code)
            loads = "".join(f"{name} = _load_{name}()\n" for name in programs)
            call = f"{loads}{main}(**_given), list({ENTERED})"
            result, entered = yield from worker.feed(call, _given=dict(arguments))
            return result, entered
        except MontyError as error:
            raise worker.explain(error) from None


@dataclass
class _Worker:
    session: "MontySession"
    clock: Clock
    files: list[Loaded] = field(default_factory=list)
    last_error: str | None = None
    """The message of the latest error that a request was answered with."""

    def feed(self, code: str, **inputs: Any) -> Generator[SandboxCall, Any, Any]:
        from pydantic_monty import FunctionSnapshot, MontyComplete, NameLookupSnapshot

        go: Callable[[], SyncSnapshot]
        go = partial(self.session.feed_start, code, inputs=inputs, print_callback=lambda *_: None)
        while not isinstance(paused := self.clock.timed(go), MontyComplete):
            self.clock.check()
            if isinstance(paused, NameLookupSnapshot):
                go = partial(paused.resume, value=_named(paused.variable_name))
                continue
            if not isinstance(paused, FunctionSnapshot):
                raise Crashed("it awaits something. Call tools as plain functions")
            if paused.is_os_function:
                raise Crashed(_forbidden(paused.function_name, paused.args))
            if paused.function_name == TOO_DEEP:
                raise Crashed(passed("depth", self.clock.limits))
            positional, named = self._bounded((paused.args, paused.kwargs))
            answer = yield SandboxCall(paused.function_name, positional, named)
            is_error = isinstance(answer, Exception)
            self.last_error = str(answer) if is_error else self.last_error
            result: ExternalResult = {"exception": answer} if is_error else {"return_value": answer}
            go = partial(paused.resume, result)
        return self._bounded(paused.output)

    def _bounded(self, value: Any) -> Any:
        """A list that holds another many times over is small in the sandbox, and not as JSON."""
        room, pending = self.clock.limits.megabytes * 2**20, [value]
        while pending:
            one = pending.pop()
            if isinstance(one, dict | list | tuple | set | frozenset):
                room -= BYTES_AN_ITEM * len(one)
                pending += [*one, *one.values()] if isinstance(one, dict) else one
            elif isinstance(one, str | bytes):
                room -= len(one)
            if room < 0:
                raise Crashed(passed("megabytes", self.clock.limits))
        return value

    def explain(self, error: "MontyError") -> Stopped:
        from pydantic_monty import MontyCrashedError, MontyRuntimeError, MontySyntaxError

        cause, limits = error.exception(), self.clock.limits
        timed_out = isinstance(error, MontyCrashedError) and error.timed_out
        if timed_out or (isinstance(cause, TimeoutError) and "time limit" in str(cause)):
            return Crashed(passed("seconds", limits))
        if isinstance(cause, MemoryError | RecursionError):
            return Crashed(
                passed("megabytes" if isinstance(cause, MemoryError) else "depth", limits)
            )
        place, was_meant = "", False
        if isinstance(error, MontyRuntimeError | MontySyntaxError):
            feeds = {f"<python-input-{n}>": one for n, one in enumerate(self.files, 1)}
            for frame in error.traceback():
                if (one := feeds.get(frame.filename)) and frame.line in one.lines:
                    place = f" (line {one.lines[frame.line]} of {one.name})"
                    was_meant = frame.line in one.raises
        if str(cause) == self.last_error and not isinstance(cause, RuntimeError):
            return Stopped(f"{cause}{place}")  # a doubt, from the module `sandbox`
        is_bug = not (was_meant or str(cause) == self.last_error)
        return Crashed(f"{str(error)[:500].rstrip('.')}{place}", is_bug)


def _named(name: str) -> Callable[..., None]:
    """What a program holds when it takes a tool as a value. Calling it is a request by name."""

    def function() -> None: ...

    function.__name__ = name
    return function


def _forbidden(function: str, arguments: tuple[Any, ...]) -> str:
    if function in _FORBIDDEN:
        did = _FORBIDDEN[function].format(*arguments[:1])
    elif any(word in function for word in ("time", "date", "sleep")):
        did = f"uses the clock ({function})"
    else:
        did = f"uses a file ({function})"
    return f"it {did}. A program has only its arguments, and the tools and skills that it is given"
