import json
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from starlette.responses import JSONResponse

import etude
from benchmarks.sdk_agents import AGENTS, ChainedResponses, Chat, Messages, Responses
from etude.library.traffic import relay
from examples import teacher

each_agent = pytest.mark.parametrize("kind", AGENTS)
each_way = pytest.mark.parametrize("stream", [False, True])
SCHEMA = {"type": "json_schema", "name": "reply", "schema": {"type": "object"}}


def by_etude(agent):
    return [name for id, name, _ in agent.calls if id.startswith("etude_")]


@pytest.mark.slow
@each_way
@pytest.mark.parametrize("kind", [*AGENTS, ChainedResponses])
def test_only_the_final_reply_goes_upstream(kind, stream, proxy, skilled, provider, task, stored):
    server = proxy(skilled, "act")
    agent = kind(task.request, task.fresh_tools(), stream=stream)
    answer = agent.run(kind.client(server.url, _strict_response_validation=True))
    assert answer.endswith("is cancelled.")
    assert by_etude(agent) == ["get_order", "cancel_order"]
    assert len(provider.seen) == 1
    server.stop()
    [episode] = stored(skilled)
    assert [turn.by_etude for turn in episode.turns] == [False, False, True, True, False]
    assert episode.turns[-1].text == answer
    with skilled._store.reading() as db:
        assert (
            db.usage.tallies()["cancel-order"].uses,
            db.usage.tallies()["cancel-order"].turns,
        ) == (1, 2)


@pytest.mark.slow
def test_a_chain_goes_on_at_a_proxy_before_another_has_stored_it(proxy, skilled, provider, task):
    first, second = proxy(skilled, "act"), proxy(skilled, "act")
    agent = ChainedResponses(task.request, task.fresh_tools())
    with ThreadPoolExecutor(1) as thread:
        with skilled._store.writing():  # It holds the first one's recorder up
            agent.turn(agent.client(first.url))
            answer = thread.submit(agent.run, agent.client(second.url))
            while not (provider.seen or answer.done()):
                time.sleep(0.01)
        assert answer.result().endswith("is cancelled.")
    assert provider.seen[0].json["previous_response_id"].startswith("resp_etude_")


@pytest.mark.slow
@each_agent
def test_the_prefix_sent_upstream_is_stable(kind, proxy, skilled, provider, task):
    agent = kind(task.request, task.fresh_tools())
    agent.run(kind.client(proxy(skilled, "act").url))
    for mode, words in [("act", "Thanks"), ("record", "Goodbye")]:  # across restarts
        agent.history.append({"role": "user", "content": words})
        agent.run(kind.client(proxy(skilled, mode).url))
    sent = [seen.json for seen in provider.seen]
    histories = [body.pop("input" if kind is Responses else "messages") for body in sent]
    assert sent[0] == sent[1] == sent[2]
    assert histories[1][: len(histories[0])] == histories[0]
    assert histories[2][: len(histories[1])] == histories[1]
    if kind is not Responses:
        assert histories[2][-len(agent.history) + 1 :] == agent.history[:-1]


@pytest.mark.slow
@each_agent
def test_a_retry_gets_the_same_ids(kind, proxy, skilled, task):
    def first_ids(url, conversation):
        headers = {"extra_headers": {"X-Etude-Conversation": conversation}}
        agent = kind(task.request, task.fresh_tools(), headers)
        agent.take(reply := agent.ask(kind.client(url)))
        return reply.id, agent.calls[0][0]

    one, other = proxy(skilled, "act").url, proxy(skilled, "act").url
    assert first_ids(one, "a") == first_ids(other, "a")
    assert set(first_ids(one, "a")).isdisjoint(first_ids(one, "b"))
    assert len(first_ids(one, "a")[0]) <= 64


@pytest.mark.slow
@each_agent
def test_the_same_words_under_another_key_get_other_ids(kind, proxy, skilled, task):
    def first_id(key):
        agent = kind(task.request, task.fresh_tools())
        agent.take(agent.ask(kind.client(url).with_options(api_key=key)))
        return agent.calls[0][0]

    url = proxy(skilled, "act").url
    assert first_id("one") == first_id("one") != first_id("other")


@each_agent
def test_a_write_in_the_conversation_is_not_made_again(kind, proxy, skilled, provider, task):
    agent = kind(task.request, task.fresh_tools())
    direct = kind.client(provider.url)
    agent.turn(direct).turn(direct).run(kind.client(proxy(skilled, "act").url))
    assert [name for _, name, _ in agent.calls] == ["get_order", "cancel_order"]
    assert by_etude(agent) == []


def test_after_a_person_refuses_a_write_the_rest_is_the_models(proxy, skilled, provider, new_task):
    names = "find_customer", "list_orders", "change_address", "change_address"
    task, server = new_task(*names, kind=teacher.move), proxy(skilled, "act")
    agent, client = Chat(task.request, task.fresh_tools()), Chat.client(server.url)
    agent.turn(client).turn(client).turn(client)
    assert by_etude(agent) == list(names[:3])
    agent.history[-1]["content"] = "Tool execution was not approved."
    provider.tasks.clear()
    assert by_etude(agent.turn(client)) == list(names[:3])


def test_a_write_needs_permission(proxy, skilled, task):
    library = etude.Library("library", read_only=teacher.READ_ONLY)
    agent = Chat(task.request, task.fresh_tools())
    assert agent.run(Chat.client(proxy(library, "act").url)).endswith("is cancelled.")
    assert by_etude(agent) == ["get_order"]


@each_agent
def test_only_offered_tools_are_called(kind, proxy, skilled, task):
    tools = {"list_offers": teacher.TOOLS["list_offers"]}
    assert by_etude(kind(task.request, tools).turn(kind.client(proxy(skilled, "act").url))) == []


def function(name):
    return {"type": "function", "function": {"name": name}}


FORBIDDEN = [
    (Chat, {"tool_choice": "none"}, "tool_choice"),
    (Chat, {"tool_choice": function("list_offers")}, "tool_choice"),
    (Chat, {"n": 2}, "n"),
    (Chat, {"logprobs": True}, "logprobs"),
    (Chat, {"max_tokens": 1}, "max_tokens"),
    (Chat, {"response_format": {"type": "json_object"}}, "output_format"),
    (Chat, {"moderation": {"model": "omni-moderation-latest"}}, "moderation"),
    (Chat, {"model": "google/gemini-3-pro"}, "reasoning"),
    (Chat, {"model": "deepseek-reasoner"}, "reasoning"),
    (Chat, {"model": "devstral-small"}, "call_ids"),
    (Chat, {"thinking": {"type": "enabled"}}, "reasoning"),
    (Responses, {"tool_choice": "none"}, "tool_choice"),
    (Responses, {"tool_choice": {"type": "web_search"}}, "tool_choice"),
    (Responses, {"tool_choice": {"type": "allowed_tools", "tools": []}}, "tool_choice"),
    (Responses, {"conversation": "conv_1"}, "conversation"),
    (Responses, {"previous_response_id": "resp_1"}, "previous_response_id"),
    (Responses, {"background": True}, "background"),
    (Responses, {"prompt": {"id": "pmpt_1"}}, "prompt"),
    (Responses, {"text": {"format": SCHEMA}}, "output_format"),
    (Messages, {"tool_choice": {"type": "none"}}, "tool_choice"),
    (Messages, {"tool_choice": {"type": "tool", "name": "list_offers"}}, "tool_choice"),
    (Messages, {"thinking": {"type": "enabled", "budget_tokens": 1024}}, "reasoning"),
    (Messages, {"output_config": {"format": SCHEMA}}, "output_format"),
    (Messages, {"thread": {"type": "create"}}, "thread"),
]
ALLOWED = [
    (Chat, {"tool_choice": "required", "n": 1, "response_format": {"type": "text"}}),
    (Chat, {"tool_choice": function("get_order"), "model": "gemini-2.5-flash"}),
    (
        Chat,
        {
            "tool_choice": {
                "type": "allowed_tools",
                "allowed_tools": {"tools": [function("get_order")]},
            }
        },
    ),
    (Chat, {"model": "deepseek-v4", "thinking": {"type": "disabled"}}),
    (Responses, {"tool_choice": {"type": "function", "name": "get_order"}, "store": False}),
    (Responses, {"reasoning": {"effort": "high"}, "include": ["reasoning.encrypted_content"]}),
    (Messages, {"tool_choice": {"type": "any"}, "thinking": {"type": "adaptive"}}),
    (Messages, {"cache_control": {"type": "ephemeral"}}),
]
ROUTES = {Chat: "/v1/chat/completions", Responses: "/v1/responses", Messages: "/v1/messages"}


@pytest.mark.slow
def test_requests_that_forbid_a_made_up_turn_go_upstream(proxy, skilled, provider, task):
    server = proxy(skilled, "act")
    for kind, fields, reason in FORBIDDEN:
        body = json.dumps(kind(task.request, teacher.TOOLS, fields).arguments(), indent=1).encode()
        before = server.count("passed", reason=reason)
        server.http.post(ROUTES[kind], content=body)
        assert provider.seen.pop().body == body, fields
        assert server.count("passed", reason=reason) == before + 1, fields
    for kind, fields in ALLOWED:
        body = kind(task.request, teacher.TOOLS, fields).arguments()
        assert '"etude_' in server.http.post(ROUTES[kind], json=body).text, fields
    assert provider.seen == []


def test_histories_that_forbid_a_made_up_turn_go_upstream(proxy, skilled, provider, task):
    async def anything(request):
        return JSONResponse({})

    server, provider.instead = proxy(skilled, "act"), anything
    ask = {"role": "user", "content": task.request}
    found = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
    search = [{"type": "server_tool_use", "id": "s", "name": "get_web", "input": {}}, found]
    signed = {"id": "c", **function("list_offers"), "extra_content": {"google": {}}}
    result = {"role": "tool", "tool_call_id": "c", "content": "[]"}
    for kind, history, reason in [
        (Responses, [{"type": "compaction", "encrypted_content": "x"}, ask], "hidden_turns"),
        (Responses, [ask, {"type": "item_reference", "id": "fc_1"}], "hidden_turns"),
        (Messages, [ask, {"role": "assistant", "content": search}], "prefill"),
        (Chat, [ask, {"role": "assistant", "tool_calls": [signed]}, result], "reasoning"),
    ]:
        agent, before = kind(task.request, teacher.TOOLS), server.count("passed", reason=reason)
        agent.history = history
        assert server.http.post(ROUTES[kind], json=agent.arguments()).json() == {}
        assert server.count("passed", reason=reason) == before + 1


@each_way
def test_with_a_thinking_budget_the_model_opens_the_turn(stream, proxy, skilled, provider, task):
    thinking = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
    agent = Messages(task.request, task.fresh_tools(), thinking, stream)
    agent.run(Messages.client(proxy(skilled, "act").url))
    assert by_etude(agent) == ["cancel_order"]
    assert provider.seen[-1].json["messages"][1]["content"][0]["signature"] == "signed-1"


@pytest.fixture
def three_reads(empty):
    """A person's pipeline, whose first turn makes three calls."""
    steps = [
        {"name": f"read_{n}", "tool": "get_order", "arguments": {"order_id": n}} for n in (1, 2, 3)
    ]
    folder = empty._store.folder.parent / "three"
    folder.mkdir()
    (folder / "SKILL.md").write_text("---\nname: three\ndescription: Reads three orders.\n---\n")
    (folder / "pipeline.json").write_text(json.dumps({"format": 1, "steps": steps}))
    empty.add(folder)
    return empty


@each_way
@each_agent
def test_parallel_calls_are_made_only_where_allowed(kind, stream, proxy, three_reads):
    client, tools = kind.client(proxy(three_reads, "act").url), teacher.fresh_shop(1)
    together = kind("Hello", tools, stream=stream).turn(client)
    assert [arguments for *_, arguments in together.calls] == [{"order_id": n} for n in (1, 2, 3)]
    single = {"parallel_tool_calls": False}
    if kind is Messages:
        single = {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}
    assert len(kind("Hello", tools, single, stream).turn(client).calls) == 1


@pytest.mark.parametrize(("blocks", "calls"), [(1, 3), (14, 2), (17, 0)])
def test_made_up_turns_stay_within_the_reach_of_the_cache(blocks, calls, proxy, three_reads):
    agent = Messages("Hello", teacher.fresh_shop(1), {"cache_control": {"type": "ephemeral"}})
    agent.history += [
        {"role": "assistant", "content": "Hello. What can I do?"},
        {"role": "user", "content": [{"type": "text", "text": "More"}] * blocks},
    ]
    assert len(agent.turn(Messages.client(proxy(three_reads, "act").url)).calls) == calls


def test_a_model_whose_provider_refused_a_turn_gets_no_more(proxy, skilled, provider, task):
    async def unsigned(request):
        return JSONResponse({"error": {"message": "Call is missing a thought_signature."}}, 400)

    server, provider.instead = proxy(skilled, "act"), unsigned
    client = Chat.client(server.url)
    with pytest.raises(Exception, match="thought_signature"):
        Chat(task.request, task.fresh_tools()).run(client)
    server.settle()
    provider.instead = None
    assert by_etude(Chat(task.request, task.fresh_tools()).turn(client)) == []
    assert by_etude(Chat(task.request, task.fresh_tools(), {"model": "other"}).turn(client))


@pytest.mark.slow
def test_a_chain_of_responses_outlives_the_proxy(proxy, skilled, provider, task):
    agent = ChainedResponses(task.request, task.fresh_tools())
    while agent.answer is None:
        server = proxy(skilled, "act")
        agent.turn(agent.client(server.url))
        server.stop()
    [sent] = [seen.json for seen in provider.seen]
    assert by_etude(agent) == ["get_order", "cancel_order"]
    assert sent["input"][0] == {"role": "user", "content": task.request}
    assert len(sent["input"]) == 5


def test_chains_with_different_pictures_are_kept_apart(proxy, three_reads, provider):
    client, tools = Responses.client(proxy(three_reads, "act").url), teacher.fresh_shop(1)
    agents = {url: ChainedResponses("", tools) for url in ("data:,one", "data:,two")}
    for url, agent in agents.items():
        agent.history[0]["content"] = [{"type": "input_image", "image_url": url}]
        agent.turn(client)
    for url, agent in agents.items():
        agent.run(client)
        assert provider.seen[-1].json["input"][0]["content"][0]["image_url"] == url


def test_a_reference_to_a_made_up_item_is_spelled_out(proxy, skilled, provider, task):
    class Referring(Responses):
        def keep(self, reply):
            self.history += [{"type": "item_reference", "id": item.id} for item in reply.output]

    agent = Referring(task.request, task.fresh_tools())
    assert agent.run(agent.client(proxy(skilled, "act").url)).endswith("is cancelled.")
    assert len(provider.seen) == 1


def test_when_etude_fails_the_request_goes_upstream(proxy, skilled, task, monkeypatch, caplog):
    def broken(*args, **options):
        raise KeyError(task.request)

    server = proxy(skilled, "act")
    monkeypatch.setattr(skilled._solver.pipelines, "propose", broken)
    agent = Chat(task.request, task.fresh_tools())
    assert agent.run(Chat.client(server.url)).endswith("is cancelled.")
    assert server.count("troubles", kind="failed") == 3
    assert caplog.text.count("KeyError") == 1
    assert task.request not in caplog.text


def test_when_etude_is_slow_requests_do_not_wait(proxy, skilled, task, monkeypatch):
    server, pipelines = proxy(skilled, "act"), skilled._solver.pipelines
    released, asked, propose = threading.Event(), [], pipelines.propose

    def stuck(*args, **options):
        asked.append(released.wait(60))
        return propose(*args, **options)

    monkeypatch.setattr(pipelines, "propose", stuck)
    monkeypatch.setattr(relay, "DEADLINE", 0.2)
    agent = Chat(task.request, task.fresh_tools())
    agent.run(Chat.client(server.url))
    assert (by_etude(agent), asked) == ([], [])
    assert server.count("passed", reason="slow") == 3
    released.set()
    server.stop()
    assert skilled._store.usage.tallies() == {}


def test_a_locked_library_holds_up_no_request_and_loses_none(proxy, skilled, task, stored):
    server = proxy(skilled, "act")
    with closing(sqlite3.connect("library/etude.db", isolation_level=None)) as db:
        db.execute("BEGIN EXCLUSIVE")
        agent = Chat(task.request, task.fresh_tools())
        assert agent.run(Chat.client(server.url)).endswith("is cancelled.")
        assert Chat("Hello", teacher.TOOLS).run(Chat.client(server.url)) == "You said: Hello"
        assert stored(skilled) == []
    server.stop()
    assert len(stored(skilled)) == 2


@each_agent
def test_shadow_reports_and_changes_nothing(kind, proxy, skilled, provider, task):
    server = proxy(skilled, "shadow")
    client, agent = kind.client(server.url), kind(task.request, task.fresh_tools(), stream=True)
    agent.run(client)
    provider.tasks.clear()  # The model now only talks
    kind(task.request, task.fresh_tools()).run(client)
    report = server.http.get("/etude/shadow").json()
    assert (by_etude(agent), len(provider.seen)) == ([], 4)
    assert (report["turns"], report["would_make"]) == (4, 3)
    assert report["reads"] == {"same": 1, "partly": 0, "different": 1}
    assert report["writes"] == {"same": 1, "partly": 0, "different": 0}
    call = f"get_order(order_id={agent.calls[0][2]['order_id']})"
    assert (report["latest"][-1]["etude"], report["latest"][-1]["model"]) == ([call], [])
    assert str(server.relay.shadow) == (
        "Etude would have made 3 of 4 turns. The model did the same in 2 (67%), "
        "and in 1 of the 1 with a write."
    )
    assert skilled._store.usage.tallies() == {}
