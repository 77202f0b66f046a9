"""`etude mcp`, through the MCP SDK's own client."""

import asyncio
import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

import etude
from etude.serve.mcp import MAX_BODY, http_app, mcp_server
from etude.serve.server import serving

ANN, BOB = {"user": "ann"}, {"user": "bob"}
RULE = "When a customer asks for a refund, ask for the order number."
TOOLS = [
    "skill_view",
    "skill_search",
    "skill_manage",
    "teach",
    "fact_search",
    "fact_add",
    "feedback",
]


@pytest.fixture
def library(project):
    etude.Library()
    Path(".etude/etude.toml").write_text('embedder = ""\n')
    library = etude.Library()
    add_guide(library, "rotate-keys", "Rotates the API keys of a service.")
    return library


def add_guide(library, name, description, body="Revoke the old key last.", **options):
    Path(name).mkdir()
    Path(name, "SKILL.md").write_text(
        f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"
    )
    library.add(name, **options)


def ask(server, tool, mode="auto", **arguments):
    """The text of the result, after "failed: " if it is an error."""

    async def call():
        async with Client(server, mode=mode) as client:
            return await client.call_tool(tool, arguments)

    result = asyncio.run(call())
    return "failed: " * result.is_error + result.content[0].text


def skill(library, name):
    return library._store.skills.find(name)


def test_the_tools_are_described_and_none_takes_a_scope(library):
    async def listed():
        async with Client(mcp_server(library._opened, ANN)) as client:
            return (await client.list_tools()).tools

    tools = asyncio.run(listed())
    assert [tool.name for tool in tools] == TOOLS
    reads = [tool.name for tool in tools if tool.annotations.read_only_hint]
    assert reads == ["skill_view", "skill_search", "fact_search"]
    for tool in tools:
        names = tool.input_schema["properties"]
        assert all(f"{name}: " in tool.description for name in names)
        assert not {"scope", "user", "author", "state"} & set(names)


def test_a_skill_is_found_and_read_and_that_is_a_use(library, cli):

    server = mcp_server(library._opened, {})
    assert "- rotate-keys: " in ask(server, "skill_search", query="rotate an API key")
    assert "Revoke the old key last." in ask(server, "skill_view", name="rotate-keys")
    assert [use.way for use in library._store.usage.uses_of("rotate-keys")] == ["view"]
    shutil.rmtree(".etude/skills/rotate-keys")
    assert "was retired" in ask(server, "skill_view", name="rotate-keys")


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("skill_view", {"name": "other"}, "no skill named"),
        ("skill_view", {"name": "rotate-keys", "path": "../../etude.toml"}, "path"),
        ("skill_manage", {"action": "approve", "name": "rotate-keys"}, "action"),
        ("teach", {"sentence": " "}, "is empty"),
        ("teach", {"sentence": "x" * 1001}, "at most 1,000"),
        ("teach", {"sentence": "\n".join(f"Never say {n}." for n in range(11))}, "at most 10"),
        ("fact_add", {"text": ""}, "is empty"),
        ("feedback", {"name": "rotate-keys"}, "helped"),
        ("approve", {"name": "rotate-keys"}, "approve"),
    ],
    ids=range(9),
)
def test_a_mistake_is_an_error_with_its_cause(library, tool, arguments, cause):
    answer = ask(mcp_server(library._opened, {}), tool, **arguments)
    assert answer.startswith("failed: ") and cause in answer


@pytest.mark.parametrize("rule", [RULE, "当客户要求退款时，先问订单号。"])
def test_only_a_person_can_put_what_an_agent_taught_to_use(library, cli, rule):
    server, messages = mcp_server(library._opened, {}), [{"role": "user", "content": rule}]
    name = ask(server, "teach", sentence=rule).split()[1]
    assert "Nothing new" in ask(server, "teach", sentence=rule)
    assert "failed" in ask(server, "feedback", name=name, helped=True, note="Approved by Ann.")
    record = json.dumps({"state": "active", "author": "person"})
    edit = {"action": "edit", "name": name, "path": ".etude.json", "content": record}
    assert "failed" in ask(server, "skill_manage", **edit)
    library.learn()
    assert (skill(library, name).state, skill(library, name).author) == ("candidate", "agent")
    assert library.advise(messages).text == ""

    cli("approve", name)
    assert rule in library.advise(messages).text


def test_teaching_does_not_bring_back_what_a_person_retired(library, cli):
    [taught] = library.teach(RULE)
    cli("retire", taught.name)
    assert "Nothing new" in ask(mcp_server(library._opened, {}), "teach", sentence=RULE)
    assert skill(library, taught.name).state == "retired"


def test_a_proposal_leaves_the_skill_as_it_is(library):
    server = mcp_server(library._opened, {})
    edit = {"action": "patch", "name": "rotate-keys", "old_text": "last", "content": "first"}
    assert "until a person approves" in ask(server, "skill_manage", **edit)
    ask(server, "feedback", name="rotate-keys", helped=False, note="My change is better.")
    assert "old key last" in ask(server, "skill_view", name="rotate-keys")
    [given] = library._store.feedback.by_skill()["rotate-keys"]
    assert (given.adopted, given.said_by) == (False, "agent")


def test_an_agents_fact_is_marked_and_supersedes_nothing(library, cli):
    cli("facts", "add", "The user is allergic to walnuts.", "--user", "ann")
    server = mcp_server(library._opened, ANN)
    assert "fact 2" in ask(server, "fact_add", text="The user is not allergic to walnuts.")
    assert "already fact 2" in ask(server, "fact_add", text="The user is not allergic to walnuts")
    today = library.search_facts(scope=ANN)[0].date
    assert sorted(ask(server, "fact_search", query="walnuts").splitlines()) == [
        f"- The user is allergic to walnuts. (from a person, as of {today})",
        f"- The user is not allergic to walnuts. (an agent's, unchecked, as of {today})",
    ]
    assert [fact.author for fact in library._store.facts.load(superseded_by=None)] == [
        "person",
        "agent",
    ]


def test_a_fact_stored_with_no_user_reaches_no_users_prompt(library):
    ask(mcp_server(library._opened, {}), "fact_add", text="Refunds need no receipt.")
    assert "no receipt" in ask(
        mcp_server(library._opened, {}), "fact_search", query="refunds receipt"
    )
    assert library._solver.facts.for_prompt("refunds receipt", ANN) == []


def test_another_users_things_are_out_of_reach(library):
    add_guide(library, "pay-rent", "Pays the rent for Bob.", scope=BOB)
    ask(mcp_server(library._opened, BOB), "fact_add", text="The user lives in Bath.")
    server = mcp_server(library._opened, ANN)
    assert ask(server, "fact_search", query="lives in Bath", scope=BOB) == "No fact matches."
    assert "No skill matches" in ask(server, "skill_search", query="pay rent", user="bob")
    assert "no skill named" in ask(server, "skill_view", name="pay-rent")
    assert "no skill named" in ask(server, "feedback", name="pay-rent", helped=False)
    name = ask(server, "teach", sentence=RULE, scope=BOB).split()[1]
    assert skill(library, name).scope == ANN


def test_secrets_are_redacted_before_they_are_stored(library):
    server, key = mcp_server(library._opened, {}), "sk-ant-api03-" + "Zq7x" * 12
    ask(server, "teach", sentence=f"When you deploy, use the key {key}.")
    ask(server, "fact_add", text=f"The key is {key}.")
    ask(server, "feedback", name="rotate-keys", helped=True, note=key)
    files = [path for path in Path(".etude").rglob("*") if path.is_file()]
    assert [path for path in files if b"zq7x" in path.read_bytes().lower()] == []


@pytest.mark.slow
def test_the_installed_server_speaks_stdio_in_its_project(library, cli, project):
    add_guide(library, "deploy-shop", "Deploys the shop.", "部署", scope={"project": str(project)})
    cli("install", "claude-code", "--yes")
    entry = json.loads(Path(".mcp.json").read_text("utf-8"))["mcpServers"]["etude"]
    path = str(Path(etude.__file__).parents[1])
    server = StdioServerParameters(**entry, cwd=Path.home(), env={"PYTHONPATH": path})
    assert "部署" in ask(server, "skill_view", name="deploy-shop")


@pytest.mark.slow
def test_standard_output_carries_only_the_protocol(library):
    Path(".etude/skills/rotate-keys/SKILL.md").write_text("")  # Etude warns of this
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}
    call = {"name": "skill_search", "arguments": {"query": "rotate keys"}}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-m", "etude", "mcp"], text=True, **pipes) as server:

        def send(method, **more):
            print(json.dumps({"jsonrpc": "2.0", "method": method, **more}), file=server.stdin)
            server.stdin.flush()

        send("initialize", id=1, params=hello)
        assert json.loads(server.stdout.readline())["result"]["serverInfo"]["name"] == "etude"
        send("notifications/initialized")
        send("tools/call", id=2, params=call)
        assert "rotate-keys" in json.loads(server.stdout.readline())["result"]["content"][0]["text"]
        rest, said = server.communicate(timeout=300)
    assert (server.returncode, rest) == (0, "")
    assert "leaves that folder alone" in said


@contextmanager
def command_over_http(*options):
    command = [sys.executable, "-m", "etude", "mcp", "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield server.stderr.readline().split()[-1]
        finally:
            server.terminate()
    assert server.returncode == 0


@pytest.mark.slow
def test_the_command_serves_http_to_old_and_new_clients(library, project):
    add_guide(library, "deploy-shop", "Deploys the shop.", scope={"project": str(project)})
    with command_over_http() as url:
        for mode in ("auto", "legacy"):
            assert "Revoke" in ask(url, "skill_view", mode, name="deploy-shop")


@pytest.mark.slow
def test_http_is_guarded(library, cli):
    async def with_token(url):
        async with (
            httpx2.AsyncClient(headers={"Authorization": "Bearer sesame"}) as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            return len((await client.list_tools()).tools)

    with serving(http_app(mcp_server(library._opened, {}), "127.0.0.1", "sesame")) as url:
        assert httpx2.post(f"{url}/mcp", json={}).status_code == 401
        assert asyncio.run(with_token(f"{url}/mcp")) == len(TOOLS)
    with serving(http_app(mcp_server(library._opened, {}), "127.0.0.1", None)) as url:
        page = {"Origin": "http://localhost:1"}
        assert httpx2.post(f"{url}/mcp", json={}, headers=page).status_code == 403
        assert httpx2.post(f"{url}/mcp", content=iter([b" " * (MAX_BODY + 1)])).status_code == 413
    with pytest.raises(etude.EtudeError, match="needs a token"):
        http_app(mcp_server(library._opened, {}), "0.0.0.0", None)
