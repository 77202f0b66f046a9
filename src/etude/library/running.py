"""Doing a task, or running a skill, with tools from a module or from MCP servers."""

import asyncio
import inspect
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from etude.agent.by_name import NamedRun, chosen, running
from etude.agent.solver import Solution, SolveJob
from etude.episodes.episode import Scope
from etude.errors import EtudeError
from etude.library.opened import OpenLibrary
from etude.runtime.arguments import typed_arguments
from etude.tools.effects import Confirm, aperform, perform
from etude.tools.imports import load_module
from etude.tools.toolbox import Toolbox

_Functions = dict[str, Callable[..., object]]


@dataclass(frozen=True)
class ToolSource:
    """Where the tools come from, and how to reach the person about them."""

    module: str | None
    servers: Sequence[str]
    timeout: float
    """Seconds for an MCP call."""
    prefix: str
    confirm: Confirm | None
    """Asked about each write that `may_write` does not name."""
    warn: Callable[[str], None]


def solve_task(
    opened: OpenLibrary, task: str, tools: ToolSource, scope: Scope, key: str | None, retries: int
) -> tuple[Solution, str | None]:
    """Do a task. Returns the solution, and the id of its episode if that was stored."""
    with _loaded(opened, tools) as functions:
        job = SolveJob(task, Toolbox(functions), key, scope, None, tools.confirm)
        if _any_async(functions):
            solution = asyncio.run(opened.solver.ado(job, retries))
        else:
            solution = opened.solver.do(job, retries)
    return solution, opened.store.episodes.stored_id(solution.episode)


def run_skill(
    opened: OpenLibrary,
    name: str,
    arguments: list[str],
    tools: ToolSource,
    scope: Scope,
    key: str | None,
) -> NamedRun:
    """Run a skill with arguments written as NAME=VALUE, which are checked before any tool loads."""
    solver = opened.solver
    skill = chosen(opened.store, solver.indexes.catalogue(opened.policy), name, scope)
    given = typed_arguments(skill, arguments)
    with _loaded(opened, tools) as functions:
        work = running(solver, name, Toolbox(functions), given, scope, tools.confirm, key)
        if _any_async(functions):
            return asyncio.run(aperform(work, solver.models))
        return perform(work, solver.models)


def _any_async(functions: _Functions) -> bool:
    return any(map(inspect.iscoroutinefunction, functions.values()))


@contextmanager
def _loaded(opened: OpenLibrary, tools: ToolSource) -> Iterator[_Functions]:
    own = _functions_in(tools.module) if tools.module else {}
    if not tools.servers:
        yield own
        return
    from etude.tools.mcp_client import mcp_tools  # The SDK is slow to import

    with mcp_tools(*tools.servers, timeout=tools.timeout, prefix=tools.prefix) as served:
        if shared := sorted(own.keys() & served.keys()):
            raise EtudeError(
                f"{tools.module} and a server both have {shared[0]}. Use --mcp-prefix."
            )
        hinted = served.suggested_read_only
        if hinted and all(map(opened.policy.is_write, hinted)):
            tools.warn(
                "Every tool counts as a write until read_only names it. Their servers say that "
                "these only read. If you trust that, add:\n"
                f"  --read-only {shlex.quote(','.join(hinted))}"
            )
        yield own | served


def _functions_in(name: str) -> _Functions:
    """Return a module's public functions. An imported one counts only if `__all__` lists it."""
    module = load_module(name)
    listed = getattr(module, "__all__", ())
    functions = {}
    for key, value in vars(module).items():
        if key.startswith("_") or not callable(value) or inspect.isclass(value):
            continue
        is_own = inspect.ismethod(value) or getattr(value, "__module__", None) == module.__name__
        if is_own or key in listed:
            functions[key] = value
    if not functions:
        raise EtudeError(f"{name} defines no function. Each tool is a function of the tool's name.")
    return functions
