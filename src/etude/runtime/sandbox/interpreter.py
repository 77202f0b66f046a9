"""Programs in pydantic-monty, which stops at each call that leaves it, and has no other way out."""

import atexit
import os
import time
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from etude.runtime.causes import Cause
from etude.runtime.sandbox.loader import ENTERED, PRELUDE, TOO_DEEP, Loaded, loaded
from etude.settings import Limits
from etude.skills.program import Program

if TYPE_CHECKING:
    from pydantic_monty import ExternalResult, Monty, MontyError, MontySession, SyncSnapshot

MAX_WORKERS = 256
"""A worker is held while a tool runs, so there must be one for each run in progress."""

MAX_MESSAGE = 500  # characters
MEGABYTE = 2**20
BYTES_PER_ITEM = 64

_FORBIDDEN = {
    "import": "imports {}, which the sandbox does not have",
    "os.getenv": "reads the environment",
    "os.environ": "reads the environment",
    "os.urandom": "draws a random number",
}


class Stopped(Exception):
    """The run is over, and the program is not told, so it cannot go on. The message says why."""

    def __init__(self, message: str, cause: Cause = Cause.UNSURE) -> None:
        super().__init__(message)
        self.cause = cause


class Crashed(Stopped):
    """The program raised an error that it did not catch, or passed a limit."""

    def __init__(self, message: str, is_bug: bool = True) -> None:
        super().__init__(message, Cause.PROGRAM_FAILED)
        self.is_bug = is_bug


@dataclass(frozen=True)
class SandboxCall:
    """A call to a function that the sandbox does not have."""

    name: str
    positional: tuple[Any, ...]
    named: dict[str, Any]


@dataclass
class Stopwatch:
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
            raise Crashed(limit_message("seconds", self.limits))


def limit_message(limit: str, limits: Limits) -> str:
    """Return the reason for a run that passed a limit, naming the setting."""
    what = {
        "seconds": f"time limit of {limits.seconds:g} s",
        "megabytes": f"memory limit of {limits.megabytes} MB",
        "calls": f"limit of {limits.calls} calls",
        "depth": f"recursion depth limit of {limits.depth}",
    }
    return f"it passed the {what[limit]} (programs.{limit} in etude.toml)"


@cache
def pool(process: int) -> "Monty":
    """Return the pool of workers for a process id. A fork cannot share its parent's."""
    from pydantic_monty import Monty

    workers = Monty(max_processes=MAX_WORKERS).__enter__()
    atexit.register(workers.__exit__, None, None, None)
    return workers


def execute(
    main: str, arguments: Mapping[str, Any], programs: Mapping[str, Program], stopwatch: Stopwatch
) -> Generator[SandboxCall, Any, tuple[Any, list[str]]]:
    """Call one of the programs, for its result and the names of those that were entered.

    Each request is answered by a value, or by an error to raise.
    They share one worker, so that the limits hold for all of them together. Raises Stopped.
    """
    from pydantic_monty import MontyError

    limits = stopwatch.limits
    checkout = pool(os.getpid()).checkout(
        limits={
            "max_feed_duration_secs": limits.seconds,
            "max_memory": limits.megabytes * MEGABYTE,
            "max_recursion_depth": limits.depth,
            "max_suspensions": 2**31,
        },
        os_policy={"datetime": "call_host", "sleep": "call_host", "random_start": "call_host"},
        assert_message_annotations=False,
    )
    with checkout as session:
        worker = _Worker(session, stopwatch, [loaded(p, name) for name, p in programs.items()])
        try:
            yield from worker.feed(PRELUDE)
            for file in worker.files:
                yield from worker.feed(file.code)
            loads = "".join(f"{name} = _load_{name}()\n" for name in programs)
            call = f"{loads}{main}(**_given), list({ENTERED})"
            result, entered = yield from worker.feed(call, _given=dict(arguments))
            return result, entered
        except MontyError as error:
            raise worker.explain(error) from None


@dataclass
class _Worker:
    session: "MontySession"
    stopwatch: Stopwatch
    files: list[Loaded] = field(default_factory=list)
    last_error: str | None = None
    """The message of the latest error that a request was answered with."""

    def feed(self, code: str, **inputs: Any) -> Generator[SandboxCall, Any, Any]:
        """Run code, yielding each call that leaves the sandbox, and return its value."""
        from pydantic_monty import FunctionSnapshot, MontyComplete, NameLookupSnapshot

        resume: Callable[[], SyncSnapshot]
        resume = partial(
            self.session.feed_start, code, inputs=inputs, print_callback=lambda *_: None
        )
        while not isinstance(paused := self.stopwatch.timed(resume), MontyComplete):
            self.stopwatch.check()
            if isinstance(paused, NameLookupSnapshot):
                resume = partial(paused.resume, value=_named(paused.variable_name))
                continue
            if not isinstance(paused, FunctionSnapshot):
                raise Crashed("it awaits something. Call tools as plain functions")
            if paused.is_os_function:
                raise Crashed(_forbidden(paused.function_name, paused.args))
            if paused.function_name == TOO_DEEP:
                raise Crashed(limit_message("depth", self.stopwatch.limits))
            positional, named = self._bounded((paused.args, paused.kwargs))
            answer = yield SandboxCall(paused.function_name, positional, named)
            result: ExternalResult
            if isinstance(answer, Exception):
                self.last_error = str(answer)
                result = {"exception": answer}
            else:
                result = {"return_value": answer}
            resume = partial(paused.resume, result)
        return self._bounded(paused.output)

    def _bounded(self, value: Any) -> Any:
        """Return the value, or raise `Crashed` if it would pass the memory limit as JSON.

        A list that holds another many times over is small in the sandbox, and not as JSON.
        """
        room, pending = self.stopwatch.limits.megabytes * MEGABYTE, [value]
        while pending:
            part = pending.pop()
            if isinstance(part, dict | list | tuple | set | frozenset):
                room -= BYTES_PER_ITEM * len(part)
                pending += [*part, *part.values()] if isinstance(part, dict) else part
            elif isinstance(part, str | bytes):
                room -= len(part)
            if room < 0:
                raise Crashed(limit_message("megabytes", self.stopwatch.limits))
        return value

    def explain(self, error: "MontyError") -> Stopped:
        """Return the sandbox's error as Etude's, with the line of the source that raised it."""
        from pydantic_monty import MontyCrashedError, MontyRuntimeError, MontySyntaxError

        raised, limits = error.exception(), self.stopwatch.limits
        timed_out = isinstance(error, MontyCrashedError) and error.timed_out
        if timed_out or (isinstance(raised, TimeoutError) and "time limit" in str(raised)):
            return Crashed(limit_message("seconds", limits))
        if isinstance(raised, MemoryError):
            return Crashed(limit_message("megabytes", limits))
        if isinstance(raised, RecursionError):
            return Crashed(limit_message("depth", limits))
        place, was_meant = "", False
        if isinstance(error, MontyRuntimeError | MontySyntaxError):
            feeds = {f"<python-input-{n}>": file for n, file in enumerate(self.files, 1)}
            for frame in error.traceback():
                if (file := feeds.get(frame.filename)) and frame.line in file.lines:
                    place = f" (line {file.lines[frame.line]} of {file.name})"
                    was_meant = frame.line in file.raises
        if str(raised) == self.last_error and not isinstance(raised, RuntimeError):
            return Stopped(f"{raised}{place}")  # a doubt, from the module `sandbox`
        is_bug = not (was_meant or str(raised) == self.last_error)
        return Crashed(f"{str(error)[:MAX_MESSAGE].rstrip('.')}{place}", is_bug)


def _named(name: str) -> Callable[..., None]:
    """Return what a program holds when it takes a tool as a value.

    Calling it is a request by name.
    """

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
