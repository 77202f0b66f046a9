"""`etude solve` and `etude run`."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from etude.cli.options import (
    DEFAULT_LIBRARY,
    JsonOption,
    LibraryOption,
    MayWriteOption,
    ModelOption,
    ReadOnlyOption,
    ScopeOption,
    open_library,
    parse_scope,
)
from etude.cli.output import say, say_json
from etude.errors import EtudeError
from etude.text.tokens import counted

if TYPE_CHECKING:
    from etude.episodes.episode import Call
    from etude.tools.policy import Policy

commands = typer.Typer()

ToolsOption = Annotated[
    str | None,
    typer.Option(metavar="MODULE", help="A Python file or module. Its functions are the tools."),
]
McpOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="SERVER",
        help="Take tools from MCP: a URL, a command line or a file like .mcp.json. Repeatable.",
    ),
]
McpTimeoutOption = Annotated[
    float, typer.Option(metavar="SECONDS", help="How long an MCP call may take.")
]
McpPrefixOption = Annotated[
    str,
    typer.Option(metavar="TEXT", help="Goes before each MCP tool's name, as in 'mcp__{server}__'."),
]

ENDINGS = {"done": ("Done", 0), "handed_back": ("Handed back", 3), "failed": ("Failed", 4)}


@commands.command()
def solve(
    task: Annotated[str, typer.Argument(help="The request, in words.")],
    tools: ToolsOption = None,
    mcp: McpOption = None,
    mcp_timeout: McpTimeoutOption = 60,
    mcp_prefix: McpPrefixOption = "",
    key: Annotated[
        str | None, typer.Option(help="Names the task, so that a retry resumes it.")
    ] = None,
    model: ModelOption = None,
    retries: Annotated[
        int, typer.Option(min=0, help="How often to try again after a failure with no write.")
    ] = 0,
    read_only: ReadOnlyOption = None,
    may_write: MayWriteOption = None,
    scope: ScopeOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Do a task, by a pipeline or with a model.

    It exits with 3 if the task is handed back, and with 4 if it fails.
    """
    import asyncio
    import inspect

    if not (tools or mcp):
        raise EtudeError("Name the tools: a Python file with --tools, or a server with --mcp.")
    opened = open_library(library, read_only, may_write, model)
    confirm = _confirm if sys.stdin.isatty() and sys.stderr.isatty() else None
    options: dict[str, Any] = {"scope": parse_scope(scope), "confirm": confirm, "retries": retries}
    with _tools(tools, mcp, mcp_timeout, mcp_prefix, opened._policy) as functions:
        if any(map(inspect.iscoroutinefunction, functions.values())):
            solution = asyncio.run(opened.asolve(task, functions, key, **options))
        else:
            solution = opened.solve(task, functions, key, **options)
    heading, status = ENDINGS[solution.status]
    if as_json:
        facts = ("status", "reason", "answer", "model_calls", "tokens", "messages")
        episode = opened._store.episodes.stored_id(solution.episode)
        say_json({name: getattr(solution, name) for name in facts} | {"episode": episode})
        raise typer.Exit(status)
    _say_calls(solution.episode.calls, opened._policy.is_write)
    say(f"{heading}: {solution.reason}.")
    if solution.model_calls:
        say(
            f"It took {counted(solution.model_calls, 'model call')} and {solution.tokens:,} tokens."
        )
    if solution.answer:
        say(solution.answer)
    if "may_write does not name" in solution.reason:
        say("To allow it, pass --may-write, or set may_write in etude.toml.")
    raise typer.Exit(status)


@commands.command()
def run(
    name: Annotated[str, typer.Argument(help="An active program or pipeline.")],
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME=VALUE", help="JSON, unless the skill takes text there."),
    ] = None,
    tools: ToolsOption = None,
    mcp: McpOption = None,
    mcp_timeout: McpTimeoutOption = 60,
    mcp_prefix: McpPrefixOption = "",
    key: Annotated[
        str | None, typer.Option(help="Names the run, so that a retry resumes it.")
    ] = None,
    read_only: ReadOnlyOption = None,
    may_write: MayWriteOption = None,
    scope: ScopeOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Run a program or a pipeline by name."""
    import asyncio
    import inspect

    from etude.agent.by_name import chosen, running
    from etude.runtime.arguments import typed_arguments
    from etude.tools.effects import aperform, perform
    from etude.tools.toolbox import Toolbox, as_result

    opened, labels = open_library(library, read_only, may_write), parse_scope(scope)
    solver = opened._solver
    skill = chosen(solver.store, solver.shelves.catalogue(solver.policy), name, labels)
    given = typed_arguments(skill, arguments or [])
    confirm = _confirm if sys.stdin.isatty() and sys.stderr.isatty() else None
    with _tools(tools, mcp, mcp_timeout, mcp_prefix, solver.policy) as functions:
        work = running(solver, name, Toolbox(functions), given, labels, confirm, key)
        if any(map(inspect.iscoroutinefunction, functions.values())):
            done = asyncio.run(aperform(work, solver.models))
        else:
            done = perform(work, solver.models)
    if as_json:
        [result] = json.loads(as_result([done.result]))
        say_json({"result": result, "calls": [call.model_dump() for call in done.calls]})
    else:
        _say_calls(done.calls, solver.policy.is_write)
        say(as_result(done.result))


def _say_calls(calls: list["Call"], is_write: Callable[[str], bool]) -> None:
    from etude.tools.toolbox import format_call

    for call in calls:
        kind = "write" if is_write(call.name) else "read "
        say(f"{kind} {format_call(call)}{' failed' if call.failed else ''}")


def _confirm(call: "Call") -> bool:
    from etude.tools.toolbox import format_call

    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in format_call(call))
    return typer.confirm(f"Make this write? {shown}", err=True)


@contextmanager
def _tools(
    module: str | None, servers: list[str] | None, timeout: float, prefix: str, policy: "Policy"
) -> Iterator[dict[str, Callable[..., object]]]:
    own = _functions_in(module) if module else {}
    if not servers:
        yield own
        return
    import shlex

    from etude.tools.mcp_client import mcp_tools

    with mcp_tools(*servers, timeout=timeout, prefix=prefix) as served:
        if shared := sorted(own.keys() & served.keys()):
            raise EtudeError(f"{module} and a server both have {shared[0]}. Use --mcp-prefix.")
        hinted = served.suggested_read_only
        if hinted and all(map(policy.is_write, hinted)):
            print(
                "Every tool counts as a write until read_only names it. Their servers say that "
                "these only read. If you trust that, add:\n"
                f"  --read-only {shlex.quote(','.join(hinted))}",
                file=sys.stderr,
            )
        yield own | served


def _functions_in(name: str) -> dict[str, Callable[..., object]]:
    """The module's public functions. Those that it only imports count if `__all__` lists them."""
    import inspect

    from etude.tools.imports import load_module

    module = load_module(name)
    listed = getattr(module, "__all__", ())
    functions = {
        key: value
        for key, value in vars(module).items()
        if callable(value) and not inspect.isclass(value) and not key.startswith("_")
        if key in listed
        or inspect.ismethod(value)
        or getattr(value, "__module__", None) == module.__name__
    }
    if not functions:
        raise EtudeError(f"{name} defines no function. Each tool is a function of the tool's name.")
    return functions
