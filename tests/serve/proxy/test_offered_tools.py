"""Which tools a request offers, once its messages have added and withdrawn some."""

import json

import pytest
from starlette.responses import JSONResponse, Response

import etude
from benchmarks.sdk_agents import AGENTS, ChainedResponses, Chat, Messages, Responses, schemas
from etude.episodes.episode import ToolDefinition, Usage
from examples import teacher

[SCHEMA] = schemas({"get_order": teacher.TOOLS["get_order"]})
FUNCTION = {"type": "function", **SCHEMA}
REFERENCE = {"type": "function", "name": "get_order"}
TOOL = {"name": "get_order", "input_schema": SCHEMA["parameters"]}
TOOL_REFERENCE = {"type": "tool_reference", "name": "get_order"}


def namespace(name, *tools):
    return {"type": "namespace", "name": name, "description": name, "tools": list(tools)}


def update(**tools):
    return {"type": "configuration_update", "tools": tools}


def additional(*tools):
    return {"type": "additional_tools", "role": "developer", "tools": list(tools)}


def change(kind, tool):
    return {"role": "system", "content": [{"type": kind, "tool": tool}]}


REMOVAL = change("tool_removal", TOOL_REFERENCE)
ADDITION = change("tool_addition", TOOL_REFERENCE)
INLINE = change("tool_addition", {"type": "tool_definition", "definition": TOOL})
DEFAULT_NAMESPACE = namespace("functions", FUNCTION)
AS_JSON = {"type": "configuration_update", "text": {"format": {"type": "json_schema"}}}

CALLED = [
    (Messages, [TOOL], [REMOVAL, ADDITION]),
    (Messages, [TOOL], [change("tool_removal", {"type": "tool_reference", "name": "other"})]),
    (Messages, [TOOL | {"defer_loading": True}], [ADDITION]),
    (Messages, [], [INLINE]),
    (Responses, [FUNCTION], [update(remove=[REFERENCE]), update(add=[{"reference": REFERENCE}])]),
    (Responses, [FUNCTION], [update(replace=[{"reference": REFERENCE}])]),
    (Responses, [FUNCTION], [update(remove=[REFERENCE | {"namespace": "crm"}])]),
    (Responses, [FUNCTION], [{"type": "configuration_update", "reasoning": {"effort": "low"}}]),
    (Responses, [], [update(add=[{"definition": FUNCTION}])]),
    (Responses, [], [additional(FUNCTION)]),
    (Responses, [], [additional(DEFAULT_NAMESPACE)]),
]
NOT_CALLED = [
    (Messages, [TOOL], [REMOVAL]),
    (Messages, [], [INLINE, REMOVAL]),
    (Messages, [TOOL | {"defer_loading": True}], []),
    (Messages, [TOOL | {"allowed_callers": ["code_execution_20260120"]}], []),
    (Responses, [FUNCTION], [update(remove=[REFERENCE])]),
    (Responses, [FUNCTION], [update(replace=[])]),
    (
        Responses,
        [FUNCTION],
        [update(add=[{"definition": REFERENCE | {"type": "custom"}}])],
    ),
    (Responses, [DEFAULT_NAMESPACE], [update(remove=[{"type": "namespace", "name": "functions"}])]),
    (Responses, [namespace("crm", FUNCTION)], []),
    (Responses, [FUNCTION], [AS_JSON]),
]


@pytest.mark.slow
@pytest.mark.parametrize("position", [0, 1])
def test_a_tool_is_called_only_while_it_is_offered(position, skilled, provider, task):
    clients = {kind: etude.wrap(kind.client(provider.url), skilled, mode="act") for kind in AGENTS}

    async def silence(request):
        return JSONResponse({"id": "upstream"})

    provider.instead = silence
    for case in CALLED + NOT_CALLED:
        kind, tools, changes = case
        agent = kind(task.request, teacher.TOOLS, {"tools": tools})
        agent.history[position:position] = changes
        assert ("etude_" in agent.ask(clients[kind]).id) == (case in CALLED), case


@pytest.mark.slow
@pytest.mark.parametrize("stream", [False, True])
def test_tools_of_one_name_in_two_namespaces_stay_apart(stream, proxy, provider, stored):
    library = etude.Library("library", read_only=["*.get_*"])
    steps = [{"name": "bill", "tool": "billing.get_order", "arguments": {"order_id": 7}}]
    folder = library._store.folder.parent / "bill"
    folder.mkdir()
    (folder / "SKILL.md").write_text("---\nname: bill\ndescription: Reads a bill.\n---\n")
    (folder / "pipeline.json").write_text(json.dumps({"format": 1, "steps": steps}))
    library.add(folder)
    tools = [namespace("billing", FUNCTION), namespace("crm", FUNCTION)]
    agent = ChainedResponses("Hello", teacher.fresh_shop(1), {"tools": tools}, stream)

    server = proxy(library, "act")
    agent.take(reply := agent.ask(agent.client(server.url)))
    server.stop()
    assert [(item.namespace, item.name) for item in reply.output] == [("billing", "get_order")]
    [episode] = stored(library)
    assert [call.name for call in episode.calls] == ["billing.get_order"]
    assert [tool.name for tool in episode.tools] == ["billing.get_order", "crm.get_order"]

    agent.run(agent.client(proxy(library, "act").url))  # It is rebuilt from the episode
    rebuilt = provider.seen[-1].json["input"][1]
    assert (rebuilt["namespace"], rebuilt["name"]) == ("billing", "get_order")


@pytest.mark.slow
def test_a_restart_does_not_bring_back_a_withdrawn_tool(proxy, skilled, provider, task):
    agent = ChainedResponses(task.request, task.fresh_tools())
    agent.history.append(update(remove=[{"type": "function", "name": "cancel_order"}]))
    server = proxy(skilled, "act")
    agent.turn(agent.client(server.url))
    server.stop()
    with pytest.raises(Exception, match="not found"):
        agent.turn(agent.client(proxy(skilled, "act").url))
    assert [name for _, name, _ in agent.calls] == ["get_order"]


CACHED = {
    Chat: {"prompt_tokens_details": {"cached_tokens": 70, "cache_write_tokens": 20}},
    Responses: {"input_tokens_details": {"cached_tokens": 70, "cache_write_tokens": 20}},
    Messages: {
        "input_tokens": 10,
        "cache_read_input_tokens": 70,
        "cache_creation_input_tokens": 20,
    },
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", AGENTS)
def test_an_episode_keeps_its_tools_and_cached_tokens(kind, stream, empty, provider, task, stored):
    def with_cache(record):
        counts_input = record.keys() & {"prompt_tokens", "input_tokens"}
        return record | CACHED[kind] if counts_input else record

    def rewritten(line):
        head, brace, rest = line.partition("{")
        return head + json.dumps(json.loads(brace + rest, object_hook=with_cache)) if rest else line

    async def caching(request):
        reply = await provider.respond(request)
        text = "".join([f async for f in reply.body_iterator]) if stream else reply.body.decode()
        return Response("\n".join(map(rewritten, text.split("\n"))), media_type=reply.media_type)

    provider.instead = caching
    tools = task.fresh_tools()
    offered = [tool | {"description": f"查询 {tool['name']}"} for tool in schemas(tools)]
    options = {}
    if kind is Messages:
        options["tools"] = [tool | {"input_schema": tool["parameters"]} for tool in offered]
    with etude.wrap(kind.client(provider.url), empty) as client:
        kind(task.request, tools, options, stream, offered).run(client)
    [episode] = stored(empty)
    assert episode.tools == tuple(ToolDefinition(**tool) for tool in offered)
    usage = Usage(input_tokens=100, output_tokens=10, cached_tokens=70, cache_write_tokens=20)
    assert [turn.usage for turn in episode.turns if turn.role == "assistant"] == [usage] * 3
