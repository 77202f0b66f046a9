"""Tools from a user's MCP servers, given to `solve` and `run`."""

import asyncio
import inspect
import json
import shlex
import sys
from pathlib import Path

import pytest
from mcp import types
from mcp.server import Server
from program_samples import write_program
from runtime import orders_server as orders
from scripted_model import call

import etude
from etude.serve.guard import MEGABYTE, Guard
from etude.serve.server import serving
from etude.tools.mcp_servers import servers_in

COMMAND = [sys.executable, orders.__file__]
ID = {"order_id": {"slot": ["id"]}}
PIPELINE = {
    "format": 1,
    "request": {"wordings": ["Cancel order {id}"], "slots": {"id": {"kinds": ["number"]}}},
    "steps": [
        {"name": "order", "tool": "get_order", "arguments": ID},
        {"name": "cancel", "tool": "cancel_order", "arguments": ID},
    ],
}
OBJECT = {"type": "object"}
POLICY = {"read_only": ["get_*", "orders_*"], "may_write": ["cancel_order"]}


@pytest.fixture(autouse=True)
def library(tmp_path, monkeypatch):
    monkeypatch.setenv("WRITES", str(tmp_path / "writes"))
    Path("writes").touch()
    Path("cancel").mkdir()
    Path("cancel/SKILL.md").write_text("---\nname: cancel\ndescription: Cancels an order.\n---\n")
    Path("cancel/pipeline.json").write_text(json.dumps(PIPELINE))
    etude.Library().add("cancel")
    Path(".etude/etude.toml").write_text('embedder = ""\n')
    return etude.Library(**POLICY)


@pytest.fixture(scope="module")
def url():
    with serving(orders.orders_server().streamable_http_app()) as address:
        yield f"{address}/mcp"


def writes():
    return Path("writes").read_text().split()


def test_a_pipeline_runs_on_a_servers_tools(library, url):
    with etude.mcp_tools(url) as tools:
        assert list(tools) == ["get_order", "orders_list", "cancel_order"]
        solution = library.solve("Cancel order 7", tools)
    assert (solution.status, writes()) == ("done", ["7"])
    assert json.loads(solution.episode.calls[0].result) == {"status": "pending", "note": "加急"}


def test_async_code_gets_async_tools(library, url):
    async def solve():
        async with etude.mcp_tools(url) as tools:
            assert await tools["cancel_order"](order_id="6") == "cancelled"
            return await library.asolve("Cancel order 7", tools)

    assert (asyncio.run(solve()).status, writes()) == ("done", ["6", "7"])


def test_a_program_gives_arguments_by_position_and_a_list_of_one_is_a_list(library, url):
    source = 'def newest() -> list:\n    """Lists orders."""\n    return orders_list("open", 1)\n'
    library.add(write_program(Path(), "newest", source))
    with etude.mcp_tools(url) as tools:
        assert library.run("newest", tools) == [{"status": "open"}]


@pytest.mark.parametrize(
    ("names", "required", "signature"),
    [
        ("a b", "a", "(a, b=None)"),
        ("a b c", "a c", "(a, b=None, *, c)"),
        ("a from x-y b", "a from", "(a, *, b=None, **_others)"),
        ("", "", "(**_others)"),
    ],
)
def test_any_schema_gives_a_true_signature(names, required, signature):
    async def list_tools(*_):
        schema = {"properties": {name: {} for name in names.split()}, "required": required.split()}
        return types.ListToolsResult(tools=[types.Tool(name="t", input_schema=OBJECT | schema)])

    app = Server("odd", on_list_tools=list_tools).streamable_http_app()
    with serving(app) as address, etude.mcp_tools(f"{address}/mcp") as tools:
        assert str(inspect.signature(tools["t"])) == signature


def test_hints_only_suggest(url):
    with etude.mcp_tools(url) as tools:
        assert "cancel_order" in tools.suggested_read_only
        solution = etude.Library(read_only=["get_*"]).solve("Cancel order 7", tools)
    assert (solution.status, writes()) == ("handed_back", [])


def test_an_error_result_is_a_failed_call(library, url):
    with etude.mcp_tools(url) as tools:
        solution = library.solve(f"Cancel order {orders.REFUSED}", tools)
    assert solution.status == "handed_back" and "no such order" in solution.reason
    assert solution.episode.calls[-1].failed


@pytest.mark.slow
def test_a_write_that_times_out_is_never_repeated(url, scripted):
    task, library = f"Cancel order {orders.SLOW}", etude.Library(model=scripted.name, **POLICY)
    again = call("cancel_order", order_id=orders.SLOW, reason="once more")
    scripted.on("act", again, "I cannot tell whether it was cancelled.")
    with etude.mcp_tools(url) as patient, etude.mcp_tools(url, timeout=2) as hasty:
        tools = patient | {"cancel_order": hasty["cancel_order"]}
        first = etude.Library(**POLICY).solve(task, tools, key="ticket")
        assert first.status == "handed_back" and "may have taken effect" in first.reason
        resumed = library.solve(task, tools, key="ticket")
    assert "a write is never repeated" in resumed.episode.calls[-1].result
    assert writes() == [orders.SLOW]
    offered = {
        tool["function"]["name"]: tool["function"] for tool in scripted.requests[0].body["tools"]
    }
    assert offered["get_order"]["description"] == "Look an order up."
    assert offered["orders_list"]["parameters"]["properties"]["most"]["type"] == "integer"


@pytest.mark.slow
def test_a_server_that_dies_in_a_write_leaves_its_outcome_unknown(library):
    entry = {"command": COMMAND[0], "args": COMMAND[1:], "env": {"WRITES": "${WRITES}"}}
    with etude.mcp_tools({"mcpServers": {"orders": entry}}) as tools:
        solution = library.solve(f"Cancel order {orders.FATAL}", tools)
        assert library.solve("Cancel order 7", tools).status == "handed_back"
    assert "may have taken effect" in solution.reason
    assert writes() == [orders.FATAL]


def test_the_callers_own_error_passes_unchanged(url):
    with pytest.raises(KeyError), etude.mcp_tools(url) as tools:
        tools["other"]


def test_a_prefix_tells_servers_apart(url):
    both = {"mcpServers": {"north": {"url": url}, "south": {"type": "http", "url": url}}}
    with pytest.raises(etude.EtudeError, match="north and south both have"), etude.mcp_tools(both):
        pass
    with etude.mcp_tools(both, prefix="mcp__{server}__") as tools:
        assert {"mcp__north__get_order", "mcp__south__get_order"} < tools.keys()
    with etude.mcp_tools(url, prefix="x" * 60) as tools:
        assert [len(name) for name in tools] == [64] * 3


@pytest.mark.parametrize("kind", ["http", "sse"])
def test_headers_come_from_the_settings(kind, monkeypatch):
    server, path = orders.orders_server(), {"http": "mcp", "sse": "sse"}[kind]
    app = server.sse_app() if kind == "sse" else server.streamable_http_app()
    monkeypatch.setenv("KEY", "sesame")
    with serving(Guard(app, host="127.0.0.1", max_body=MEGABYTE, token="sesame")) as address:
        entry = {"type": kind, "url": f"{address}/{path}?key=hunter2222"}
        with pytest.raises(etude.EtudeError, match="orders gave no tools") as refused:
            etude.mcp_tools({"mcpServers": {"orders": entry}}).__enter__()
        assert "hunter2222" not in str(refused.value)
        entry["headers"] = {"Authorization": "Bearer ${KEY}"}
        with etude.mcp_tools({"mcpServers": {"orders": entry}}) as tools:
            assert "pending" in tools["get_order"](order_id="1")


@pytest.mark.slow
def test_the_commands_take_a_command_line_or_a_file(cli, url):
    done = cli("solve", "Cancel order 7", "--mcp", shlex.join(COMMAND))
    assert done.returncode == 3
    assert "--read-only get_order,orders_list,cancel_order" in done.stderr
    Path("my servers.json").write_text("\ufeff" + json.dumps({"mcpServers": {"a": {"url": url}}}))
    policy = ["--read-only", "get_*", "--may-write", "cancel_order"]
    done = cli("run", "cancel", "id=8", "--mcp", "my servers.json", *policy)
    assert (done.returncode, done.stderr, writes()) == (0, "", ["8"])
    assert "--mcp" in cli("solve", "Cancel order 7").stderr


def test_a_clients_settings_are_read_as_it_would(monkeypatch):
    monkeypatch.setenv("KEY", "sesame")
    Path("config.toml").write_text(
        '[mcp_servers.off]\ncommand = "a"\nenabled = false\n'
        '[mcp_servers.etude]\ncommand = "python"\nargs = ["-P", "-m", "etude", "mcp"]\n'
        '[mcp_servers.local]\ncommand = "a"\nargs = ["${UNSET_HERE:-b}", 1]\nenv_vars = ["KEY"]\n'
        '[mcp_servers.far]\nurl = "http://localhost"\nbearer_token_env_var = "KEY"\n'
    )
    local, far = servers_in(Path("config.toml"))
    assert (local.args, local.env) == (["b", "1"], {"KEY": "sesame"})
    assert far.headers == {"Authorization": "Bearer sesame"}


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("", "Name an MCP server"),
        ("missing.json", "No such file"),
        ("cancel/pipeline.json", "names no MCP server"),
        ("./no-such-server --flag", "./no-such-server gave no tools: No such file"),
        (f"{shlex.quote(sys.executable)} -c pass", "gave no tools: it stopped"),
        ("server 'open", "No closing quotation"),
        ({"mcpServers": {"a": {}}}, 'a has no "command"'),
        ({"mcpServers": {"a": {"command": "b", "args": "c"}}}, "a: args: "),
        ({"mcpServers": {"a": {"command": "${UNSET_HERE}"}}}, "variable UNSET_HERE"),
    ],
    ids=range(9),
)
def test_a_server_that_cannot_be_used_is_named_with_the_cause(source, cause):
    with pytest.raises(etude.EtudeError, match=cause), etude.mcp_tools(source):
        pass
