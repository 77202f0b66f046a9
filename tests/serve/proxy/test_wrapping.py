import asyncio
import gc
import gzip
import os
import subprocess
import sys
from pathlib import Path

import httpx2
import openai
import pytest
from starlette.responses import Response

import etude
from benchmarks.sdk_agents import AGENTS, ChainedResponses, Chat
from examples import teacher


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", [*AGENTS, ChainedResponses])
def test_a_wrapped_client_acts_and_records(kind, stream, is_async, skilled, provider, task, stored):
    async def run_async():
        async with original, client:
            return await agent.arun(client)

    original = kind.client(provider.url, is_async, default_headers={"X-Etude-Conversation": "c"})
    client = etude.wrap(original, skilled, mode="act", scope={"user": 42})
    agent = kind(task.request, task.fresh_tools(), stream=stream)
    if is_async:
        answer = asyncio.run(run_async())
    else:
        with client:
            answer = agent.run(client)
    [seen], [episode] = provider.seen, stored(skilled)
    assert type(client) is type(original)
    assert "x-etude-conversation" not in seen.headers
    assert [turn.by_etude for turn in episode.turns] == [False, False, True, True, False]
    assert (episode.turns[-1].text, episode.scope) == (answer, {"user": "42"})


@pytest.mark.slow
@pytest.mark.parametrize("kind", AGENTS)
def test_the_original_client_is_left_alone(kind, skilled, provider, task, stored):
    original = kind.client(provider.url)
    with etude.wrap(etude.wrap(original, skilled), skilled, mode="shadow") as client:
        kind("Hello", teacher.TOOLS).run(client.with_options(max_retries=0))
    del client
    gc.collect()
    kind("Hello", teacher.TOOLS).run(original)
    assert provider.seen[0] == provider.seen[1]
    kind(task.request, task.fresh_tools()).run(original)
    etude.wrap(original, skilled).close()
    assert [episode.task for episode in stored(skilled)] == ["Hello"]


def test_the_users_own_http_client_still_sends(empty, provider, stored):
    async def compressed(request):
        said = (await provider.respond(request)).body
        headers = {"content-encoding": "gzip", "content-type": "application/json"}
        return Response(gzip.compress(said), headers=headers)

    provider.instead = compressed
    for words, hooks in [("Plain", []), ("Hooked", [httpx2.Response.read])]:
        own = httpx2.Client(headers={"x-own": "1"}, event_hooks={"response": hooks})
        with etude.wrap(Chat.client(provider.url, http_client=own), "library") as client:
            asked = Chat(words, teacher.TOOLS).arguments()
            assert client.chat.completions.with_raw_response.create(**asked).elapsed
    assert [seen.headers["x-own"] for seen in provider.seen] == ["1", "1"]
    assert [one.turns[-1].text for one in stored(empty)] == ["You said: Plain", "You said: Hooked"]


def test_errors_and_other_routes_are_untouched(empty, provider):
    async def refusing(request):
        return Response(b'{"error": {"message": "Slow down"}}', 429)

    client, provider.instead = etude.wrap(Chat.client(provider.url), empty, mode="act"), refusing
    with pytest.raises(openai.RateLimitError, match="Slow down"):
        Chat("Hello", teacher.TOOLS).run(client)
    with pytest.raises(openai.RateLimitError):
        labels = {"X-Etude-Scope": "a=1"}
        client.files.create(file=("a.txt", b"upload"), purpose="batch", extra_headers=labels)
    assert b"upload" in provider.seen[-1].body
    assert "x-etude-scope" not in provider.seen[-1].headers


def test_record_gives_a_wrapped_conversation_its_outcome(empty, provider, task, stored):
    agent = Chat(task.request, task.fresh_tools())
    with etude.wrap(Chat.client(provider.url), empty) as client:
        agent.run(client)
    empty.record(agent.arguments()["messages"], success=True)
    assert [episode.success for episode in stored(empty)] == [True]


def test_what_cannot_be_wrapped_is_refused(provider):
    with pytest.raises(etude.EtudeError, match="was given a dict"):
        etude.wrap({})
    with pytest.raises(etude.EtudeError, match="record, shadow or act"):
        etude.wrap(Chat.client(provider.url), mode="fast")
    assert not Path(".etude").exists()


@pytest.mark.slow
def test_a_script_that_just_ends_loses_nothing(empty, provider, stored):
    script = f"""
import etude, openai
client = openai.OpenAI(base_url="{provider.url}/v1", api_key="none")
client = etude.wrap(client, "library", mode="shadow")
client.responses.create(model="scripted", input="Hello")
"""
    environment = os.environ | {"PYTHONPATH": str(Path(etude.__file__).parents[1])}
    ran = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert ran.stderr.decode().strip() == "Etude would have made 0 of 1 turn."
    assert [episode.task for episode in stored(empty)] == ["Hello"]
