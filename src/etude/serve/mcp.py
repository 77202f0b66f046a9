"""Etude as an MCP server. Its caller is an agent, so nothing here counts as a person's word.

The scope is set when the server starts, and no tool takes one.
"""

import functools
import inspect
from collections.abc import Callable
from importlib.metadata import version

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.transport_security import TransportSecuritySettings
from mcp.types import ToolAnnotations
from starlette.types import ASGIApp

from etude.episodes.episode import Scope
from etude.errors import EtudeError
from etude.library.opened import OpenLibrary
from etude.library.skills import agent_tools
from etude.serve.guard import MEGABYTE, Guard

MAX_BODY = 4 * MEGABYTE
READS = ("skill_search", "skill_view", "fact_search")

INSTRUCTIONS = (
    "Etude keeps skills and lessons from earlier work. Before an unfamiliar task, or after an "
    "error, call skill_search, and read what fits with skill_view. What you propose or teach is "
    "used only once a person has approved it, and that is for them to do."
)


def mcp_server(opened: OpenLibrary, scope: Scope) -> MCPServer[None]:
    server: MCPServer[None] = MCPServer(
        "etude", instructions=INSTRUCTIONS, version=version("etude"), log_level="WARNING"
    )
    for tool in map(inspect.unwrap, agent_tools(opened, scope, with_contributions=True)):
        hints = ToolAnnotations(
            read_only_hint=tool.__name__ in READS, destructive_hint=False, open_world_hint=False
        )
        server.add_tool(
            _served(tool, opened),
            description=inspect.getdoc(tool),
            annotations=hints,
            structured_output=False,
        )
    return server


def http_app(server: MCPServer[None], host: str, token: str | None) -> ASGIApp:
    app = server.streamable_http_app(
        json_response=True,
        stateless_http=True,
        max_request_body_size=MAX_BODY,
        # The guard checks hosts and origins, as it does for every server of Etude's.
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )
    return Guard(app, host=host, max_body=MAX_BODY, token=token)


def _served(tool: Callable[..., str], opened: OpenLibrary) -> Callable[..., str]:
    @functools.wraps(tool)
    def serve(**arguments: object) -> str:
        try:
            opened.sync()  # A server runs for days, while people edit, pull and delete skills
            return tool(**arguments)
        except EtudeError as error:
            raise ToolError(str(error)) from None

    return serve
