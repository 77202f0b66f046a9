"""The tools of a user's MCP servers, as the functions that `solve` and `run` take.

The connections live on an event loop of their own, so that one implementation serves sync and
async callers, and a server that dies cannot cancel the caller's work.
"""

import asyncio
import hashlib
import json
import keyword
import re
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from functools import partial
from inspect import Parameter, Signature
from typing import Any

import anyio
import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError

from etude.episodes.results import data_in
from etude.errors import EtudeError
from etude.llm.questions import ToolSpec
from etude.tools.mcp_servers import Server, ServerSource, servers_in
from etude.tools.toolbox import Tool

START_SECONDS = 60
MAX_PAGES = 100  # of one server's list of tools
MAX_NAME = 64  # what model APIs accept

Wrap = Callable[[Callable[..., Future[str]]], Tool]
"""Makes a tool of a function that starts a call."""


class McpTools(dict[str, Tool]):
    """Functions by name."""

    suggested_read_only: list[str]
    """Those that their servers say change nothing. Etude does not act on it."""


class Connections:
    """`with` gives plain functions, and `async with` gives async ones."""

    def __init__(self, servers: Sequence[Server], timeout: float, prefix: str) -> None:
        self._servers, self._timeout, self._prefix = servers, timeout, prefix
        self._stack = ExitStack()

    def __enter__(self) -> McpTools:
        return self._open(_as_sync_tool)

    def __exit__(self, *_: object) -> None:
        self._stack.close()  # The caller's exception is no business of the connections

    async def __aenter__(self) -> McpTools:
        return await asyncio.to_thread(self._open, _as_async_tool)

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self._stack.close)

    def _open(self, as_function: Wrap) -> McpTools:
        try:
            return self._connect(as_function)
        except BaseException:
            self._stack.close()
            raise

    def _connect(self, as_function: Wrap) -> McpTools:
        tools, server_of = McpTools(), dict[str, str]()
        tools.suggested_read_only = []
        portal = self._stack.enter_context(start_blocking_portal())
        for server in self._servers:
            connection = portal.wrap_async_context_manager(_connected(server))
            client, listed = self._stack.enter_context(connection)
            for tool in listed:
                name = _safe_name(self._prefix.replace("{server}", server.name) + tool.name)
                if name in tools:
                    raise EtudeError(
                        f"{server_of[name]} and {server.name} both have a tool named {name}. "
                        "Give them a prefix, such as '{server}_'."
                    )
                start = partial(portal.start_task_soon, _call, client, tool.name, self._timeout)
                tools[name], server_of[name] = (
                    _with_schema(as_function(start), name, tool),
                    server.name,
                )
                if tool.annotations and tool.annotations.read_only_hint:
                    tools.suggested_read_only.append(name)
        return tools


def mcp_tools(*servers: ServerSource, timeout: float = 60, prefix: str = "") -> Connections:
    """A context manager that connects to MCP servers, and gives their tools as functions by name.

    A server is a URL, a command line, a settings file such as `.mcp.json`, or such a file's
    content. A call fails after `timeout` seconds. `prefix` goes before each tool's name, with
    `{server}` standing for its server's.
    """
    if not timeout > 0:
        raise EtudeError(f"The timeout is {timeout}. Give a number of seconds above 0.")
    named = [server for source in servers or [""] for server in servers_in(source)]
    return Connections(named, timeout, prefix)


@asynccontextmanager
async def _connected(server: Server) -> AsyncIterator[tuple[Client, list[types.Tool]]]:
    is_open = False
    try:
        async with AsyncExitStack() as stack:
            # A write that was made must not look failed for the shape of its result.
            client = Client(
                await _transport(server, stack),
                read_timeout_seconds=START_SECONDS,
                validate_tool_results=False,
            )
            await stack.enter_async_context(client)
            tools = await _list_tools(client)
            is_open = True
            yield client, tools
    except Exception as error:  # Transports share no base class, and group their errors
        if not is_open:  # After that, each call has reported its own failure
            advice = "its address and headers" if server.url else "that its command runs by itself"
            raise EtudeError(
                f"The MCP server {server.name} gave no tools: {_cause(error)}. Check {advice}."
            ) from None


async def _transport(server: Server, stack: AsyncExitStack) -> Any:
    if server.command:
        given = server.model_dump(include={"command", "args", "env", "cwd"})
        return stdio_client(StdioServerParameters(**given), sys.__stderr__ or sys.stderr)
    if server.type == "sse":
        return sse_client(server.url, server.headers)
    http = httpx2.AsyncClient(
        headers=server.headers, timeout=httpx2.Timeout(START_SECONDS, read=None)
    )
    await stack.enter_async_context(http)
    return streamable_http_client(server.url, http_client=http, keep_open_on_network_error=True)


async def _list_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise EtudeError(f"its list runs past the limit of {MAX_PAGES} pages")


async def _call(client: Client, name: str, timeout: float, arguments: dict[str, Any]) -> str:
    """Return the result of a tool's call, which is sent only once.

    These errors' words mark an outcome as unknown: see MAY_HAVE_WORKED.
    """
    try:
        with anyio.fail_after(timeout):
            result = await client.call_tool(name, arguments, read_timeout_seconds=timeout)
    except (TimeoutError, RequestTimeoutError):
        raise TimeoutError(
            f"{name} timed out after {timeout:g} seconds, and may have taken effect"
        ) from None
    except Exception as error:
        if _was_refused(error):
            raise RuntimeError(_cause(error)) from None
        raise ConnectionError(
            f"the connection gave no result of {name} ({_cause(error)}). It may have taken effect"
        ) from None
    if result.is_error:
        raise RuntimeError(re.sub(r"^Error: ", "", _text(result)) or f"{name} reported an error")
    return _content(result)


def _was_refused(error: Exception) -> bool:
    """Return whether the server turned the call down before it ran."""
    refusals = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)
    return isinstance(error, MCPError) and error.code in refusals


def _content(result: types.CallToolResult) -> str:
    """Return a result's structured data as JSON, or else its text.

    Data comes first, since as text a list of one item may look like the item itself.
    """
    text, data = _text(result), result.structured_content
    if data is None:
        return text
    # Servers wrap what is not an object, and give its text unwrapped.
    if isinstance(data, dict) and list(data) == ["result"] and data_in(text) != data:
        data = data["result"]
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def _text(result: types.CallToolResult) -> str:
    def text_of(block: types.ContentBlock) -> str:
        inner = getattr(block, "resource", block)
        return str(getattr(inner, "text", f"[{getattr(inner, 'uri', block.type)}]"))

    return "\n".join(map(text_of, result.content))


def _cause(error: BaseException) -> str:
    """Return the first line of an error's root cause, without any URL, which may hold a key."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ConnectionClosedError):
        return "it stopped, or could not be reached"
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return re.sub(r"https?://\S+", "its URL", text.partition("\n")[0]).rstrip(".")


def _as_sync_tool(start: Callable[..., Future[str]]) -> Tool:
    return lambda **arguments: start(arguments).result()


def _as_async_tool(start: Callable[..., Future[str]]) -> Tool:
    async def tool(**arguments: object) -> str:
        return await asyncio.wrap_future(start(arguments))

    return tool


def _with_schema(function: Tool, name: str, tool: types.Tool) -> Tool:
    """Return the function with a schema for a model, and a signature.

    Programs and the check of pipelines need the signature.
    """
    schema = {"properties": {}, **tool.input_schema}
    function.__name__, function.__doc__ = name, tool.description
    vars(function).update(
        __signature__=_signature(schema), spec=ToolSpec(name, tool.description or "", schema)
    )
    return function


def _signature(schema: dict[str, Any]) -> Signature:
    """Return a Python signature for a tool's JSON schema.

    Arguments go by position only as far as Python could have declared them so.
    """
    names, required = list(schema["properties"] or ()), schema.get("required") or ()
    parameters: list[Parameter] = []
    by_position, has_defaults = True, False
    for name in names:
        can_be_named = name.isidentifier() and not keyword.iskeyword(name)
        by_position &= can_be_named and not (has_defaults and name in required)
        has_defaults |= name not in required
        if can_be_named:
            kind = Parameter.POSITIONAL_OR_KEYWORD if by_position else Parameter.KEYWORD_ONLY
            default = Parameter.empty if name in required else None
            parameters.append(Parameter(name, kind, default=default))
    if len(parameters) < len(names) or schema.get("additionalProperties", not names):
        parameters.append(Parameter("_others", Parameter.VAR_KEYWORD))
    return Signature(parameters)


def _safe_name(original: str) -> str:
    """Return a tool's name as model APIs accept it, with a hash where it had to lose meaning.

    MCP allows dots and 128 characters, which model APIs refuse.
    """
    name = re.sub(r"[^A-Za-z0-9_-]", "_", original)
    if len(name) <= MAX_NAME and original.isascii():
        return name
    return f"{name[: MAX_NAME - 9]}_{hashlib.sha256(original.encode()).hexdigest()[:8]}"
