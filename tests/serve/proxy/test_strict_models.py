"""Providers that refuse a call which their model did not make, each with its own error's words."""

import asyncio
import gzip
import json
import re

import pytest
from starlette.responses import Response

import etude
from benchmarks.sdk_agents import Chat, Messages, Responses
from etude.library.traffic import strict_models

RENAMED = {"model": "house-model"}


def calling(body):
    return [message for message in body["messages"] if message.get("tool_calls")]


def mimo(body):
    if not all(message.get("reasoning_content") for message in calling(body)):
        return "The reasoning_content in the thinking mode must be passed back to the API."
    return None


def deepseek_as_anthropic(body):
    replies = [message for message in body["messages"] if message["role"] == "assistant"]
    if any(reply["content"][0]["type"] != "thinking" for reply in replies):
        return "The `content[].thinking` in the thinking mode must be passed back to the API."
    return None


def gemini(body):
    if not all("extra_content" in message["tool_calls"][0] for message in calling(body)):
        return "Function call is missing a thought_signature in functionCall parts."
    return None


def mistral(body):
    for id in (call["id"] for message in calling(body) for call in message["tool_calls"]):
        if not re.fullmatch("[a-zA-Z0-9]{9}", id):
            return f"Tool call id was {id} but must be a-z, A-Z, 0-9, with a length of 9."
    return None


def claude_with_a_budget(body):
    calls = re.findall(r'"(etude|call)_[0-9a-f]+"', json.dumps(body))
    if calls[:1] == ["etude"] and body.get("thinking") != {"type": "disabled"}:
        return "Expected `thinking` or `redacted_thinking`, but found `tool_use`."
    return None


def enforce(provider, rule, status=400):
    async def strictly(request):
        if complaint := rule(await request.json()):
            body = gzip.compress(json.dumps({"error": {"message": complaint}}).encode())
            return Response(body, status, {"content-encoding": "gzip"}, "application/json")
        return await provider.respond(request)

    provider.instead = strictly


def by_etude(agent):
    return [name for id, name, _ in agent.calls if id.startswith("etude_")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "rule", "stream"),
    [
        (Chat, mimo, True),
        (Chat, gemini, False),
        (Chat, mistral, False),
        (Chat, claude_with_a_budget, False),
        (Responses, claude_with_a_budget, True),
        (Messages, deepseek_as_anthropic, True),
    ],
)
def test_a_refused_conversation_recovers_and_the_refusal_outlives_the_proxy(
    kind, rule, stream, proxy, skilled, provider, task, stored
):
    enforce(provider, rule)
    server, agent = proxy(skilled, "act"), kind(task.request, task.fresh_tools(), RENAMED, stream)
    assert agent.run(kind.client(server.url)).endswith("is cancelled.")
    assert (by_etude(agent), len(provider.seen)) == (["get_order", "cancel_order"], 2)
    server.stop()
    [episode] = stored(skilled)
    assert [turn.by_etude for turn in episode.turns] == [False, False, True, True, False]

    library = etude.Library("library", read_only=["get_*"], may_write=["*"])
    client = kind.client(proxy(library, "act").url)
    assert by_etude(kind(task.request, task.fresh_tools(), RENAMED).turn(client)) == []
    assert by_etude(kind(task.request, task.fresh_tools()).turn(client)) == ["get_order"]


@pytest.mark.parametrize(("is_async", "status"), [(False, 400), (True, 422), (False, 500)])
def test_a_wrapped_client_recovers_too(is_async, status, skilled, provider, task):
    enforce(provider, mimo, status)
    client = etude.wrap(Chat.client(provider.url, is_async), skilled, mode="act")
    agent = Chat(task.request, task.fresh_tools(), RENAMED)
    answer = asyncio.run(agent.arun(client)) if is_async else agent.run(client)
    assert answer.endswith("is cancelled.")
    assert len(provider.seen) == 2


@pytest.mark.slow
def test_a_refusal_inside_a_stream_is_remembered(proxy, skilled, provider, task):
    async def strictly(request):
        if complaint := mimo(await request.json()):
            event = json.dumps({"error": {"message": complaint}})
            return Response(f"data: {event}\n\n", media_type="text/event-stream")
        return await provider.respond(request)

    provider.instead = strictly
    server = proxy(skilled, "act")
    client = Chat.client(server.url)
    with pytest.raises(Exception, match="must be passed back"):
        Chat(task.request, task.fresh_tools(), RENAMED, stream=True).run(client)
    server.settle()
    assert by_etude(Chat(task.request, task.fresh_tools(), RENAMED).turn(client)) == []


def test_a_refusal_is_forgotten_in_time(skilled, provider, task, monkeypatch):
    enforce(provider, mimo)
    client = etude.wrap(Chat.client(provider.url), skilled, mode="act")
    Chat(task.request, task.fresh_tools(), RENAMED).run(client)
    monkeypatch.setattr(strict_models, "REMEMBERED_DAYS", 0)
    assert by_etude(Chat(task.request, task.fresh_tools(), RENAMED).turn(client))


@pytest.mark.slow
@pytest.mark.parametrize(
    "complaint",
    [
        "The prompt is too long.",
        "`thinking` blocks in the latest assistant message cannot be modified.",
        "property 'reasoning_content' is unsupported",
    ],
)
def test_another_refusal_reaches_the_client_and_changes_nothing(
    complaint, proxy, skilled, provider, task
):
    enforce(provider, lambda body: complaint)
    client = Chat.client(proxy(skilled, "act").url)
    with pytest.raises(Exception, match=re.escape(complaint)):
        Chat(task.request, task.fresh_tools()).run(client)
    assert len(provider.seen) == 1
    assert by_etude(Chat(task.request, task.fresh_tools()).turn(client))


def test_a_turn_that_the_model_made_is_not_repaired(skilled, provider, task):
    enforce(provider, mimo)
    with pytest.raises(Exception, match="must be passed back"):
        Chat(task.request, task.fresh_tools()).run(etude.wrap(Chat.client(provider.url), skilled))
    assert skilled._store.quirks.last_seen("scripted") == {}


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (Chat, {"model": "anthropic/claude-sonnet-4.5", "reasoning_effort": "high"}),
        (Chat, {"model": "claude-sonnet-4-5-thinking"}),
        (Chat, RENAMED | {"extra_body": {"reasoning": {"max_tokens": 2000}}}),
        (Responses, {"model": "claude-haiku-4-5", "reasoning": {"effort": "low"}}),
    ],
)
def test_claude_opens_its_turn_behind_a_gateway(kind, options, skilled, provider, task):
    enforce(provider, claude_with_a_budget)
    agent = kind(task.request, task.fresh_tools(), options)
    agent.run(etude.wrap(kind.client(provider.url), skilled, mode="act"))
    assert (by_etude(agent), len(provider.seen)) == (["cancel_order"], 2)


@pytest.mark.parametrize(
    ("kind", "options", "is_made"),
    [
        (Chat, {"model": "xiaomi/MiMo-V2.5-Pro"}, False),
        (Chat, {"model": "mimosa"}, True),
        (Chat, {"model": "claude-sonnet-4-5"}, True),
        (Chat, {"model": "claude-sonnet-4-5", "reasoning_effort": "none"}, True),
        (Chat, {"model": "gpt-5", "reasoning_effort": "high"}, True),
        (Messages, {"model": "claude-sonnet-5-5", "thinking": {"type": "between_tools"}}, True),
    ],
)
def test_who_makes_the_first_turn(kind, options, is_made, skilled, provider, task):
    client = etude.wrap(kind.client(provider.url), skilled, mode="act")
    assert bool(by_etude(kind(task.request, task.fresh_tools(), options).turn(client))) == is_made
