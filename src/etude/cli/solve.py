"""`etude solve` and `etude run`."""

import json
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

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
from etude.cli.output import say, say_json, warn
from etude.errors import EtudeError
from etude.text.tokens import counted

if TYPE_CHECKING:
    from etude.episodes.episode import Call
    from etude.library.running import ToolSource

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
    from etude.library.running import solve_task
    from etude.runtime.causes import Cause

    if not (tools or mcp):
        raise EtudeError("Name the tools: a Python file with --tools, or a server with --mcp.")
    opened = open_library(library, read_only, may_write, model)
    source = _tool_source(tools, mcp, mcp_timeout, mcp_prefix)
    solution, episode = solve_task(opened, task, source, parse_scope(scope), key, retries)
    heading, status = ENDINGS[solution.status]
    if as_json:
        facts = ("status", "reason", "answer", "model_calls", "tokens", "messages")
        say_json({name: getattr(solution, name) for name in facts} | {"episode": episode})
        raise typer.Exit(status)
    _say_calls(solution.episode.calls, opened.policy.is_write)
    say(f"{heading}: {solution.reason}.")
    if solution.model_calls:
        say(
            f"It took {counted(solution.model_calls, 'model call')} and {solution.tokens:,} tokens."
        )
    if solution.answer:
        say(solution.answer)
    if solution.cause is Cause.WRITE_NOT_ALLOWED:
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
    from etude.library.running import run_skill
    from etude.tools.toolbox import as_result

    opened = open_library(library, read_only, may_write)
    source = _tool_source(tools, mcp, mcp_timeout, mcp_prefix)
    done = run_skill(opened, name, arguments or [], source, parse_scope(scope), key)
    if as_json:
        [result] = json.loads(as_result([done.result]))
        say_json({"result": result, "calls": [call.model_dump() for call in done.calls]})
    else:
        _say_calls(done.calls, opened.policy.is_write)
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


def _tool_source(
    module: str | None, servers: list[str] | None, timeout: float, prefix: str
) -> "ToolSource":
    from etude.library.running import ToolSource

    confirm = _confirm if sys.stdin.isatty() and sys.stderr.isatty() else None
    return ToolSource(module, servers or [], timeout, prefix, confirm, warn)
