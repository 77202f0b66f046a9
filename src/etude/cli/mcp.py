"""`etude mcp`."""

from typing import Annotated

import typer

from etude.cli.options import DEFAULT_LIBRARY, LibraryOption, ScopeOption, open_library, parse_scope

commands = typer.Typer()

DEFAULT_PORT = 8766


@commands.command()
def mcp(
    http: Annotated[bool, typer.Option("--http", help="Serve HTTP, in place of stdio.")] = False,
    port: Annotated[
        int | None,
        typer.Option(metavar="N", help=f"Implies --http. {DEFAULT_PORT} by default; 0 for any."),
    ] = None,
    host: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="Implies --http. Any but loopback needs a token in ETUDE_TOKEN."
        ),
    ] = None,
    scope: ScopeOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
) -> None:
    """Serve skills, facts, teaching and feedback over MCP."""
    import os
    import sys

    from etude.library.opened import NO_MODEL
    from etude.library.skills import agent_scope
    from etude.serve.mcp import http_app, mcp_server
    from etude.serve.server import LOOPBACK, bind, serve

    labels, opened = parse_scope(scope), open_library(library, model=NO_MODEL)
    server = mcp_server(opened, agent_scope(opened, labels))
    if http or port is not None or host is not None:
        host = host or LOOPBACK
        app = http_app(server, host, os.environ.get("ETUDE_TOKEN", "").strip() or None)
        serve(app, bind(host, DEFAULT_PORT if port is None else port), "MCP is at {address}/mcp")
        return
    if sys.stdin.isatty():
        print("Waiting for an MCP client on standard input. Ctrl-D ends it.", file=sys.stderr)
    server.run()
