"""One conversation, as each framework and provider logs it."""

import json
import shutil
from itertools import pairwise
from pathlib import Path

import pytest
from episodes.scripted_logs import (
    ask,
    assistant,
    calls_of,
    read,
    read_clean,
    run,
    tokens,
    user,
    write,
)
from hypothesis import given
from hypothesis import strategies as st

import etude
from etude.episodes.atif_export import atif_from
from etude.episodes.episode import ToolDefinition, Usage

LOGS = Path(__file__).with_name("sdk_logs")
SAID = [
    ("system", "You track orders."),
    ("user", "Track order 1042"),
    ("assistant", ""),
    ("assistant", "Shipped."),
]
CALL = ("get_order", {"order_id": 1042}, '{"status": "shipped"}', False)
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "integer"}}}


def said(episode):
    return [(turn.role, turn.text) for turn in episode.turns]


def cached(episode):
    return sum(turn.usage.cached_tokens for turn in episode.turns if turn.usage)


@pytest.mark.parametrize(
    ("files", "format", "holds"),
    [
        ("langchain_to_dict.json", "langchain", "tokens"),
        ("langchain_dumpd.json", "langchain", "tokens"),
        ("langsmith.jsonl", "langsmith", "tokens tools"),
        ("langsmith.csv", "langsmith", "tokens tools"),
        ("gemini_rest.json", "gemini", "tokens tools"),
        ("gemini_sdk.json", "gemini", "tokens tools"),
        ("bedrock_converse.json", "bedrock", "tokens tools"),
        ("inspect.json", "inspect", "tokens tools outcome"),
        ("inspect.eval", "inspect", "tokens tools outcome"),
        ("vercel_ui.json", "vercel-ai", ""),
        ("vercel_model.json", "openai-chat", ""),
        ("langfuse_page_*.json", "langfuse", "tokens tools"),
    ],
)
def test_what_an_sdk_wrote_is_read_whole(files, format, holds):
    [episode], report = read(LOGS / files)
    assert (list(report.files), report.problems, report.left_out) == ([format], [], {})
    assert (said(episode), calls_of(episode), episode.incomplete) == (SAID, [CALL], False)
    assert (*tokens(episode), cached(episode)) == (
        (200, 10, 120) if "tokens" in holds else (0, 0, 0)
    )
    offered = [(t.name, t.description, t.parameters["type"]) for t in episode.tools]
    assert offered == ([("get_order", "Look up an order.", "object")] if "tools" in holds else [])
    assert episode.success is (True if "outcome" in holds else None)
    [again] = etude.read_episodes(write([atif_from(episode)]))
    assert (again.turns, again.tools) == (episode.turns, episode.tools)


@pytest.mark.slow
def test_pydantic_ai():
    from pydantic_ai import Agent, ModelRetry
    from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    replies = [
        [ThinkingPart("Hm"), ToolCallPart("get_order", '{"order_id": 1}')],
        [ToolCallPart("get_order", {"order_id": 1042})],
        [TextPart("Shipped.")],
    ]
    model = FunctionModel(lambda *_: ModelResponse(replies.pop(0)))
    agent = Agent(model, instructions="You track orders.")

    @agent.tool_plain
    def get_order(order_id: int):
        if order_id == 1:
            raise ModelRetry("No such order")
        return {"status": "shipped"}

    Path("run.json").write_bytes(agent.run_sync("Track order 1042").all_messages_json())
    [episode], report = read("run.json")
    assert (report.files, report.problems) == ({"pydantic-ai": 1}, [])
    assert said(episode) == [*SAID[:3], *SAID[2:]]
    assert calls_of(episode) == [("get_order", {"order_id": 1}, "No such order", True), CALL]
    assert episode.started_at and tokens(episode)[0]


def test_a_langsmith_trace_as_a_tree_and_as_its_root_alone():
    root, *children = map(json.loads, (LOGS / "langsmith.jsonl").read_text().splitlines())
    experiment_row = {key: root[key] for key in ("inputs", "outputs")}
    for record in ({**root, "child_runs": children}, {"runs": [root]}, experiment_row):
        [episode] = read_clean([record], "langsmith")
        assert (said(episode), calls_of(episode)) == (SAID, [CALL])
    [episode] = read_clean([root | {"session_id": "the project"}], "langsmith")
    assert (episode.scope, episode.conversation) == ({"user": "42"}, "th1")


def invocation(request, response):
    bodies = {"input": {"inputBodyJson": request}, "output": {"outputBodyJson": response}}
    return {"schemaType": "ModelInvocationLog", "timestamp": "2026-01-02T03:04:05Z", **bodies}


def test_a_bedrock_invocation_log_gives_one_episode_a_conversation():
    last = json.loads((LOGS / "bedrock_converse.json").read_text())
    request, asks, _ = last["request"]["messages"]
    entries = [
        invocation(last["request"] | {"messages": [request]}, {"output": {"message": asks}}),
        invocation(last["request"], last["response"]),
    ]
    from_cloudwatch = {"events": [{"message": json.dumps(entry)} for entry in entries]}
    for log in (entries, [from_cloudwatch]):
        [episode] = read_clean(log, "bedrock")
        assert (said(episode), calls_of(episode), episode.day) == (SAID, [CALL], "2026-01-02")


def test_a_streamed_reply_in_a_bedrock_invocation_log():
    block = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
    events = [
        {"type": "message_start", "message": {"usage": {"input_tokens": 9, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": {"partial_json": '{"n"'}},
        {"type": "content_block_delta", "index": 0, "delta": {"partial_json": ": 1}"}},
        {"type": "message_delta", "usage": {"output_tokens": 4}},
    ]
    [episode] = read_clean([invocation({"messages": [user("Go")]}, events)], "bedrock")
    assert (calls_of(episode), tokens(episode)) == ([("f", {"n": 1}, None, False)], (9, 4))


def test_a_body_that_bedrock_put_in_s3_is_named():
    entry = invocation(None, None) | {"input": {"inputBodyS3Path": "s3://logs/1.json.gz"}}
    with pytest.raises(etude.EtudeError, match="put its body in S3"):
        read(write([entry]))


@pytest.mark.parametrize(
    ("part", "result", "failed"),
    [
        (
            {"type": "dynamic-tool", "toolName": "f", "state": "output-available", "output": 0},
            "0",
            False,
        ),
        ({"type": "tool-f", "state": "output-error", "errorText": "Down"}, "Down", True),
        ({"type": "tool-f", "state": "output-denied", "approval": {"reason": "No"}}, "No", True),
        ({"type": "tool-f", "state": "approval-requested"}, None, False),
    ],
)
def test_each_state_of_a_call_in_a_ui_message(part, result, failed):
    reply = {"role": "assistant", "parts": [{"toolCallId": "c", "input": {"n": 1}, **part}]}
    [episode] = read_clean([[user("Go"), reply]], "openai-chat")
    assert calls_of(episode) == [("f", {"n": 1}, result, failed)]


def test_a_call_that_was_denied_has_failed():
    output = {"type": "execution-denied", "reason": "No"}
    denied = {
        "role": "tool",
        "content": [{"type": "tool-result", "toolCallId": "c", "output": output}],
    }
    [episode] = read_clean([[user("Go"), ask(("c", "f", "")), denied]], "openai-chat")
    assert calls_of(episode) == [("f", {}, "No", True)]


@pytest.mark.parametrize(
    ("values", "success"),
    [(["C", 1.0], True), (["C", "I"], False), (["P"], False), (["C", {"a": 1}], None), ([], None)],
)
def test_an_inspect_sample_succeeds_if_every_scorer_says_so(values, success):
    scores = {str(number): {"value": value} for number, value in enumerate(values)}
    sample = run(id=1, epoch=1, input="Go", scores=scores, metadata={"success": True})
    assert read_clean([sample], "inspect")[0].success is success


def test_a_damaged_inspect_archive_is_refused():
    Path("cut.eval").write_bytes((LOGS / "inspect.eval").read_bytes()[:3000])
    with pytest.raises(etude.EtudeError, match="not a whole log of Inspect's"):
        read("cut.eval")


def test_the_ticket_is_the_request_only_where_there_is_no_user():
    solo, together = run()["messages"][1:], run()["messages"]
    runs = [{"task_id": "7", "reward_info": {}, "messages": m} for m in (solo, together)]
    tasks = [{"id": "6", "ticket": "Other"}, {"id": "7", "ticket": "No signal"}]
    episodes = read_clean([{"tasks": tasks, "simulations": runs}], "tau-bench")
    assert [episode.task for episode in episodes] == ["No signal", "订单 1 is where?"]


def test_tools_of_one_name_in_two_namespaces_stay_apart():
    calls = [{"type": "function_call", "namespace": n, "name": "get", "call_id": n} for n in "ab"]
    tools = [{"type": "namespace", "name": n, "tools": [{"name": "get"}]} for n in "ab"]
    [episode] = read_clean([{"input": [user("Go"), *calls], "tools": tools}], "openai-responses")
    assert [c.name for c in episode.calls] == [t.name for t in episode.tools] == ["a.get", "b.get"]


def test_recorded_messages_keep_their_tools(cli):
    function = {"name": "get_order", "description": "Look.", "parameters": SCHEMA}
    library = etude.Library("library")
    library.record(run()["messages"], tools=[{"type": "function", "function": function}])
    assert cli("episodes", "export", "--to", "out", "--library", "library").returncode == 0
    assert etude.read_episodes("out")[0].tools == (ToolDefinition(**function),)
    with pytest.raises(etude.EtudeError, match="list of schemas"):
        library.record(run()["messages"], tools=["get_order"])


@pytest.mark.parametrize(
    "counts",
    [
        {
            "prompt_tokens": 100,
            "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
        },
        {"input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30},
        {"prompt_tokens": 100, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30},
        {"inputTokens": 10, "cacheReadInputTokens": 60, "cacheWriteInputTokens": 30},
        {"input_tokens": 100, "input_token_details": {"cache_read": 60, "cache_creation": 30}},
        {"input_tokens": 10, "cache_read_tokens": 60, "cache_write_tokens": 30},
    ],
)
def test_the_input_includes_cached_tokens_however_they_are_counted(counts):
    [episode] = read_clean([run(usage=counts)], "openai-chat")
    expected = Usage(input_tokens=100, cached_tokens=60, cache_write_tokens=30)
    assert episode.turns[-1].usage == expected


def test_a_log_that_says_nothing_of_the_cache():
    [episode] = read_clean([run(usage={"prompt_tokens": 9})], "openai-chat")
    assert episode.turns[-1].usage.cached_tokens is None


def test_pages_are_read_together_again_when_one_is_added():
    Path("pages").mkdir()
    library = etude.Library("library")
    shutil.copy(LOGS / "langfuse_page_2.json", "pages")
    assert library.learn("pages").episodes == {"new": 1}
    shutil.copy(LOGS / "langfuse_page_1.json", "pages")
    write([{"data": [], "meta": {}}], "pages/last.json")
    report = library.learn("pages")
    assert (report.episodes, report.read.files) == ({"extended": 1}, {"langfuse": 3})
    assert library.learn("pages").read.unchanged == 3


@pytest.mark.slow
@given(st.permutations(range(4)), st.sets(st.integers(1, 3)))
def test_a_trace_is_one_episode_however_it_is_paged(order, cuts):
    pages = sorted(LOGS.glob("langfuse_page_*"))
    found = [item for page in pages for item in json.loads(page.read_text())["data"]]
    bounds = [0, *sorted(cuts), 4]
    paths = [
        write([{"data": [found[at] for at in order[start:end]]}], f"{start}.json")
        for start, end in pairwise(bounds)
    ]
    [episode], report = read(*paths)
    assert (said(episode), calls_of(episode), report.problems) == (SAID, [CALL], [])


def as_chat(request, steps):
    yield user(request)
    for id, (name, arguments, result) in enumerate(steps):
        yield ask((f"c{id}", name, json.dumps(arguments)))
        yield {"role": "tool", "tool_call_id": f"c{id}", "content": json.dumps(result)}
    yield assistant("Done")


def as_langchain(request, steps):
    yield {"type": "human", "data": {"content": request}}
    for id, (name, arguments, result) in enumerate(steps):
        calls = [{"id": f"c{id}", "name": name, "args": arguments}]
        yield {"type": "ai", "data": {"content": "", "tool_calls": calls}}
        yield {"type": "tool", "data": {"content": json.dumps(result), "tool_call_id": f"c{id}"}}
    yield {"type": "ai", "data": {"content": "Done"}}


def as_vercel(request, steps):
    parts = []
    for id, (name, arguments, result) in enumerate(steps):
        call = {"type": f"tool-{name}", "toolCallId": f"c{id}", "state": "output-available"}
        parts += [{"type": "step-start"}, call | {"input": arguments, "output": result}]
    yield {"id": "1", "role": "user", "parts": [{"type": "text", "text": request}]}
    yield {"id": "2", "role": "assistant", "parts": [*parts, {"type": "text", "text": "Done"}]}


def as_pydantic_ai(request, steps):
    yield {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": request}]}
    for id, (name, arguments, result) in enumerate(steps):
        call = {"tool_name": name, "tool_call_id": f"c{id}"}
        yield {"kind": "response", "parts": [call | {"part_kind": "tool-call", "args": arguments}]}
        yield {"kind": "request", "parts": [call | {"part_kind": "tool-return", "content": result}]}
    yield {"kind": "response", "parts": [{"part_kind": "text", "content": "Done"}]}


def as_gemini(request, steps):
    yield {"role": "user", "parts": [{"text": request}]}
    for name, arguments, result in steps:
        yield {"role": "model", "parts": [{"functionCall": {"name": name, "args": arguments}}]}
        yield {"role": "user", "parts": [{"functionResponse": {"name": name, "response": result}}]}
    yield {"role": "model", "parts": [{"text": "Done"}]}


NAMES = st.sampled_from(["f", "call", "result", "invocation", "get-order"])
DATA = st.dictionaries(NAMES, st.integers() | st.lists(NAMES, max_size=2) | st.none(), max_size=2)


@pytest.mark.slow
@given(st.text(min_size=1), st.lists(st.tuples(NAMES, DATA, DATA), max_size=4))
def test_every_dialect_gives_the_same_episode(request_text, steps):
    dialects = [as_chat, as_langchain, as_vercel, as_pydantic_ai, as_gemini]
    episodes, report = read(write([list(dialect(request_text, steps)) for dialect in dialects]))
    assert ([episode.id for episode in episodes], report.problems) == ([episodes[0].id] * 5, [])
    assert len(episodes[0].calls) == len(steps)
