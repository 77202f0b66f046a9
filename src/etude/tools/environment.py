"""A world in which tasks can be tried, checked and tried again, at no cost to anything real."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from math import isfinite
from numbers import Real
from typing import Any, Protocol

from etude.errors import EtudeError
from etude.settings import split_globs
from etude.tools.imports import load_member
from etude.tools.policy import Policy
from etude.tools.toolbox import Tool, Toolbox, Tools

MAX_TASKS = 100_000


class Environment(Protocol):
    """What a user writes. Any object with these members will do.

    It may also have `measure(task)`, which gives further numbers by name after a check.
    """

    @property
    def read_only(self) -> Iterable[str]:
        """Globs of the tools that change nothing."""

    @property
    def may_write(self) -> Iterable[str]:
        """Globs of the writes that Etude may make here. No library's settings add to them."""

    def tasks(self) -> Iterable[Any]:
        """The same ones each time: texts, or objects or dicts with `request` and maybe `kind`."""

    def reset(self, task: Any) -> None:
        """Put the world as it is before this task, whatever happened earlier."""

    def tools(self) -> Tools:
        """The functions that act on the world. Called after each reset."""

    def check(self, task: Any, answer: str) -> bool:
        """Whether the world as it is now, and this answer, are what the task asked for."""


_MEMBERS = {
    "read_only": "read_only, a list such as ['get_*']",
    "may_write": "may_write, a list such as ['*']",
    "tasks": "tasks()",
    "reset": "reset(task)",
    "tools": "tools()",
    "check": "check(task, answer)",
}
_ARGUMENTS = {"tasks": 0, "reset": 1, "tools": 0, "check": 2}


@dataclass(frozen=True)
class Task:
    request: str
    kind: str
    """Shared by tasks that one skill should serve. Empty if the environment does not say."""
    original: object = field(repr=False)
    """As the environment gave it, and as it gets it back."""


class World:
    """How Etude uses an Environment. Every mistake in one becomes an EtudeError that names it."""

    def __init__(self, environment: Environment, name: str = "The environment") -> None:
        self._environment, self.name = environment, name
        if missing := [shape for key, shape in _MEMBERS.items() if not hasattr(environment, key)]:
            raise EtudeError(f"{name} is not an environment. Give it {'; '.join(missing)}.")
        for method, count in _ARGUMENTS.items():
            if not _is_plain_function(getattr(environment, method), count):
                raise EtudeError(
                    f"{name}: Etude cannot call {method}. Define it as {_MEMBERS[method]}, "
                    "without async."
                )
        with self._reporting_errors("read_only or may_write"):
            self.policy = Policy(
                split_globs(environment.read_only), split_globs(environment.may_write)
            )

    def tasks(self, limit: int | None = None) -> list[Task]:
        with self._reporting_errors("tasks()"):
            given = list(islice(self._environment.tasks(), limit or MAX_TASKS + 1))
        if not given:
            raise EtudeError(f"{self.name}: tasks() gave no task. Return a list of them.")
        if len(given) > MAX_TASKS:
            raise EtudeError(f"{self.name} has over {MAX_TASKS:,} tasks. Ask for fewer of them.")
        return [self._task(number, original) for number, original in enumerate(given, 1)]

    def start(self, task: Task) -> dict[str, Tool]:
        """Reset the world, and return its tools by name."""
        with self._reporting_errors("reset", task):
            self._environment.reset(task.original)
        with self._reporting_errors("tools()", task):
            tools = Toolbox(self._environment.tools()).functions
        if not tools or any(map(inspect.iscoroutinefunction, tools.values())):
            raise EtudeError(f"{self.name}: tools() must give some functions, none of them async.")
        return tools

    def check(self, task: Task, answer: str | None) -> bool:
        with self._reporting_errors("check", task):
            verdict: object = self._environment.check(task.original, answer or "")
        # A score of 0.5, a tuple or a forgotten `return` would otherwise pass for a verdict.
        if verdict not in (True, False):
            raise EtudeError(f"{self.name}: check gave {verdict!r}. Return True or False.")
        return bool(verdict)

    def measure(self, task: Task) -> dict[str, float]:
        with self._reporting_errors("measure", task):
            found: object = getattr(self._environment, "measure", lambda _: {})(task.original)
        if not isinstance(found, Mapping) or not all(
            isinstance(value, Real) and isfinite(value) for value in found.values()
        ):
            raise EtudeError(f"{self.name}: measure gave {found!r}. Return a dict of numbers.")
        return {str(name): float(value) for name, value in found.items()}

    def _task(self, number: int, original: object) -> Task:
        def part(name: str) -> object:
            if isinstance(original, Mapping):
                return original.get(name)
            return getattr(original, name, None)

        request = original if isinstance(original, str) else part("request")
        kind = part("kind")
        if not isinstance(request, str) or not request.strip():
            raise EtudeError(
                f"{self.name}: task {number} has no request. "
                "A task is a text, or an object or dict whose `request` is one."
            )
        return Task(request, "" if kind is None else str(kind), original)

    @contextmanager
    def _reporting_errors(self, member: str, task: Task | None = None) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            place = f" on the task {task.request[:80]!r}" if task else ""
            raise EtudeError(
                f"{self.name}: {member} failed{place}: {type(error).__name__}: "
                f"{str(error).rstrip('.')}. Correct it, and run again."
            ) from error


def load_environment(name: str) -> World:
    """Return the environment at `module:object` or `file.py:object`.

    A class or a function is called to make it.
    """
    found = load_member(name, "environment", lambda value: hasattr(value, "reset"))
    if inspect.isclass(found) or inspect.isfunction(found):
        try:
            found = found()
        except Exception as error:
            raise EtudeError(
                f"{name}() failed: {type(error).__name__}: {error}. "
                "Correct it, or name an object that is already made."
            ) from error
    return World(found, name)


def _is_plain_function(function: Any, arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * arguments)
    except TypeError:
        return False
    return not inspect.iscoroutinefunction(function)
