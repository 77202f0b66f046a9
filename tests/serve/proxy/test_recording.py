import asyncio
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest
from starlette.responses import JSONResponse
from workers import until_said, working

import etude.library.opened
from benchmarks.provider import INPUT_TOKENS, OUTPUT_TOKENS
from benchmarks.sdk_agents import AGENTS, INSTRUCTIONS, ChainedResponses, Chat, Responses
from etude.episodes.episode import Usage
from etude.library import scheduler
from etude.library.traffic import backlog
from etude.settings import changed_settings
from etude.store.database import Store
from examples import teacher
from examples.recording import draw


def saying(**labels):
    return {"extra_headers": {f"X-Etude-{name}": value for name, value in labels.items()}}


@pytest.mark.slow
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", [*AGENTS, ChainedResponses])
def test_a_conversation_is_one_episode(kind, stream, proxy, empty, task, stored):
    server = proxy(empty)
    labels = saying(scope="shop=%E4%B8%AD%2C, user = 42", conversation="t-1", outcome="success")
    agent, client = kind(task.request, task.fresh_tools(), labels, stream), kind.client(server.url)
    agent.turn(client)
    server.settle()
    assert [one.success for one in stored(empty)] == [None]  # Half of a task is no success
    agent.run(client)
    server.stop()
    [episode] = stored(empty)
    assert [turn.text for turn in episode.turns] == [
        INSTRUCTIONS,
        task.request,
        "",
        "",
        agent.answer,
    ]
    assert [(call.id, call.name, call.arguments) for call in episode.calls] == agent.calls
    assert all(call.result for call in episode.calls)
    cached = 0 if "Responses" in type(agent).__name__ else None  # Only that reply gives a count
    usage = Usage(input_tokens=INPUT_TOKENS, output_tokens=OUTPUT_TOKENS, cached_tokens=cached)
    assert [turn.usage for turn in episode.turns[2:]] == [usage] * 3
    assert (episode.scope, episode.conversation) == ({"shop": "中,", "user": "42"}, "t-1")
    assert episode.success is True


def test_a_reply_that_was_cut_short_is_no_success(proxy, empty, provider, stored):
    async def cut(request):
        message = {"role": "assistant", "content": "First I will"}
        return JSONResponse({"choices": [{"message": message, "finish_reason": "length"}]})

    server, provider.instead = proxy(empty), cut
    Chat("Hello", teacher.TOOLS, saying(outcome="success")).run(Chat.client(server.url))
    server.stop()
    assert [one.success for one in stored(empty)] == [None]


def test_a_bad_scope_is_not_widened(proxy, skilled, provider, task, stored, caplog):
    server = proxy(skilled, "act")
    Chat(task.request, task.fresh_tools(), saying(scope="user=")).run(Chat.client(server.url))
    server.stop()
    assert (len(provider.seen), stored(skilled)) == (3, [])
    assert "X-Etude-Scope is not a list such as" in caplog.text


def test_the_end_of_an_unseen_chain_is_not_recorded(proxy, empty, provider, task, stored):
    server, agent = proxy(empty), ChainedResponses(task.request, task.fresh_tools())
    agent.turn(agent.client(provider.url)).run(agent.client(server.url))
    server.stop()
    assert (stored(empty), server.count("troubles", kind="unreadable")) == ([], 2)


def test_a_conversation_that_the_provider_holds_is_recorded_whole(proxy, empty, stored):
    server = proxy(empty)
    for words in ("One", "Two"):
        Responses(words, teacher.TOOLS, {"conversation": "conv_1"}).run(
            Responses.client(server.url)
        )
    server.stop()
    [episode] = stored(empty)
    assert [turn.text for turn in episode.turns[1:]] == [
        "One",
        "You said: One",
        "Two",
        "You said: Two",
    ]


@pytest.mark.slow
def test_a_route_gives_the_outcome_even_after_a_restart(proxy, empty, stored):
    def tell(server, **said):
        return server.http.post("/etude/outcome", json=said)

    server = proxy(empty)
    for user in "12":
        labels = saying(conversation="77", scope=f"user={user}")
        Chat("Hello", teacher.TOOLS, labels, stream=True).run(Chat.client(server.url))
    assert tell(server, conversation=77, scope={"user": 1}, success=True).status_code == 200
    assert [one.success for one in stored(empty)] == [True, None]
    Chat("Hello", teacher.TOOLS, saying(conversation="twin", scope="user=1")).run(
        Chat.client(server.url)
    )
    assert tell(server, conversation="twin", success=True).json()["episode"] == stored(empty)[0].id
    server.stop()
    server = proxy(empty)
    assert tell(server, conversation="77", success=False).status_code == 200
    assert [one.success for one in stored(empty)] == [True, False]
    assert tell(server, conversation="78", success=True).status_code == 404
    refusal = tell(server, conversation="77", success="perhaps")
    assert (refusal.status_code, refusal.json()["error"]["message"][:8]) == (400, "success:")


@pytest.mark.slow
def test_streams_at_once_are_neither_mixed_nor_lost(proxy, empty, provider, stored):
    async def together(url):
        clients = {kind: kind.client(url, is_async=True) for kind in AGENTS}
        runs = (agent.arun(clients[type(agent)]) for agent in agents)
        answers = await asyncio.gather(*runs)
        await asyncio.gather(*(client.close() for client in clients.values()))
        return answers

    server, provider.pause = proxy(empty, "act"), 0.01
    agents = [AGENTS[n % 3](f"Request {n}", teacher.TOOLS, stream=True) for n in range(30)]
    expected = {agent.request: f"You said: {agent.request}" for agent in agents}
    assert asyncio.run(together(server.url)) == list(expected.values())
    server.stop()
    assert {one.task: one.turns[-1].text for one in stored(empty)} == expected


@pytest.mark.slow
def test_what_waits_for_a_locked_library_is_bounded(proxy, empty, stored, monkeypatch, caplog):
    monkeypatch.setattr(backlog, "MAX_WAITING", 100_000)
    server = proxy(empty)
    with closing(sqlite3.connect("library/etude.db", isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        for n in range(5):
            Chat(f"{n} " * 10_000, teacher.TOOLS).run(Chat.client(server.url))
    server.stop()
    assert len(stored(empty)) + server.count("troubles", kind="dropped") == 5
    assert len(stored(empty)) < 5
    assert "too much is waiting" in caplog.text


@pytest.mark.slow
def test_it_learns_in_the_background_and_asks_no_model(
    proxy, empty, provider, scripted, new_task, until, monkeypatch
):
    monkeypatch.setenv("ETUDE_MODEL", scripted.name)
    monkeypatch.setenv("PYTHONPATH", str(Path(etude.__file__).parents[1]))
    server = proxy(empty, "act")
    client = Chat.client(server.url)
    for task in draw(teacher.cancel, 25, 0):
        provider.tasks[task.request] = task
        Chat(task.request, task.fresh_tools(), saying(outcome="success")).run(client)
    server.stop()  # before any round, so the next proxy must make up for it
    monkeypatch.setattr(scheduler, "MIN_PAUSE", 0.5)
    server = proxy(empty, "act")
    until(lambda: server.count("learning_rounds") or server.count("troubles", kind="learning"))
    task, provider.seen = new_task("get_order", "cancel_order"), []
    assert (
        Chat(task.request, task.fresh_tools()).run(Chat.client(server.url)).endswith("cancelled.")
    )
    assert (len(provider.seen), scripted.requests) == (1, [])
    assert Store("library").settings.may_write == ()


def test_recording_outlasts_a_lock_that_is_held_for_long(proxy, stored, until, monkeypatch):
    monkeypatch.setattr(etude.library.opened, "Store", partial(Store, lock_wait=0.05))
    library = etude.Library("library")
    server = proxy(library)
    with closing(sqlite3.connect("library/etude.db", isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        Chat("Hello", teacher.TOOLS).run(Chat.client(server.url))
        until(lambda: server.count("troubles", kind="locked"))
    server.stop()
    assert [episode.task for episode in stored(library)] == ["Hello"]


def test_a_damaged_library_holds_up_neither_requests_nor_the_shutdown(proxy, skilled, task):
    server = proxy(skilled, "act")
    with closing(sqlite3.connect("library/etude.db", isolation_level=None)) as db:
        for table in ("episode_prefixes", "versions"):
            db.execute(f"ALTER TABLE {table} RENAME TO damaged_{table}")
    assert (
        Chat(task.request, task.fresh_tools()).run(Chat.client(server.url)).endswith("cancelled.")
    )
    server.stop()
    assert server.count("troubles", kind="store") > server.count("troubles", kind="lost") == 0


@pytest.mark.slow
def test_a_running_proxy_uses_what_a_worker_learns_from_its_episodes(
    location, proxy, provider, new_task, until, monkeypatch
):
    pytest.importorskip("dbos", reason="needs the worker extra")
    monkeypatch.setattr(scheduler, "MIN_PAUSE", 0.5)
    lists = {"read_only": teacher.READ_ONLY, "may_write": ["*"]}
    Store(location).change_settings(lambda text: changed_settings(text, lists))
    with working(location) as worker:
        until(lambda: Store(location).is_locked(scheduler.WORKERS))
        server = proxy(etude.Library(location), "act")
        client = Chat.client(server.url)
        for task in draw(teacher.cancel, 25, 0):
            provider.tasks[task.request] = task
            Chat(task.request, task.fresh_tools(), saying(outcome="success")).run(client)
        until_said(worker, "cancel-order is active")
    task, provider.seen = new_task("get_order", "cancel_order"), []
    assert Chat(task.request, task.fresh_tools()).run(client).endswith("cancelled.")
    assert (len(provider.seen), server.count("learning_rounds")) == (1, 0)
