"""Audits, shadow reports and the controls, as a proxy's client meets them."""

import json
from dataclasses import replace

import openai
import pytest
from refunds import answered, asking, before_the_write, configure, copy_of_taught, order, refund_of
from starlette.responses import JSONResponse

import etude
from benchmarks.sdk_agents import AGENTS, ChainedResponses
from etude.episodes.episode import Call, Turn
from etude.library.operations import health_of
from etude.lifecycle.audit import is_audited
from etude.store.audits import AuditCounts
from etude.tools.policy import Policy
from examples import teacher

pytestmark = pytest.mark.slow

CHAT = "/v1/chat/completions"
NAMES = ("get_order", "get_policy", "refund", "flag")
TOOLS = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in NAMES]
STRAY = "get_policy", {}


def read_of(number):
    return "get_order", {"order_id": number}


def agreeing(number):
    return [read_of(number), STRAY, refund_of(number)]


def halving(number):
    return [read_of(number), refund_of(number, 25)]


@pytest.fixture
def library(made_once):
    return copy_of_taught(made_once, "library")


@pytest.fixture
def model(provider):
    """Make the upstream follow a plan: the calls for an order's number, and then a reply."""

    def follow(plan):
        async def respond(request):
            messages = (await request.json())["messages"]
            done = calls_in(messages)
            due = [
                call for call in plan(int(messages[0]["content"].split()[-1])) if call not in done
            ]
            message = asking(due[0]) if due else {"role": "assistant", "content": "Done."}
            ending = "tool_calls" if due else "stop"
            return JSONResponse({"choices": [{"message": message, "finish_reason": ending}]})

        provider.instead = respond

    follow(agreeing)
    return follow


def calls_in(messages, prefix=""):
    made = (call for message in messages for call in message.get("tool_calls") or ())
    functions = (call["function"] for call in made if call["id"].startswith(prefix))
    return [(function["name"], json.loads(function["arguments"])) for function in functions]


def ask(server, messages, headers=None):
    body = {"model": "gpt-4o", "messages": messages, "tools": TOOLS}
    return server.http.post(CHAT, json=body, headers=headers)


def converse(number, *servers, headers=None):
    """Have an order refunded, through each proxy in turn. Return the tools that Etude called."""
    messages = before_the_write(number)[:1]
    while True:
        server = servers[len(messages) // 2 % len(servers)]
        message = ask(server, messages, headers).json()["choices"][0]["message"]
        server.settle()
        if not message.get("tool_calls"):
            return [name for name, _ in calls_in(messages, "etude_")]
        is_read = calls_in([message]) == [read_of(number)]
        messages += answered(message, order(number) if is_read else {"ok": True})


def audits(library, name="refund-order"):
    return health_of(library._store, name).audits


def test_one_conversation_in_twenty_is_drawn_even_if_all_have_the_same_words():
    turns = [Turn(role="user", text="Hi"), Turn(role="assistant"), Turn(role="user", text="Yes")]
    writes = [Call(name="refund", arguments={"order": number}) for number in range(2000)]
    by_write = sum(is_audited(write, turns, {}, None, Policy(), 0.05) for write in writes)
    by_id = sum(is_audited(writes[0], turns, {}, str(n), Policy(), 0.05) for n in range(2000))
    assert 70 < by_write < 130 and 70 < by_id < 130


def test_by_default_retries_and_replicas_audit_the_same_few(library, proxy, model):
    servers = [proxy(library, "act"), proxy(etude.Library("library"), "act")]

    def left_to_the_model(server):
        replies = {n: ask(server, before_the_write(n)) for n in range(2000, 2060)}
        return {n for n, reply in replies.items() if "x-etude-skill" not in reply.headers}

    audited = left_to_the_model(servers[0])
    assert 0 < len(audited) < 10 and left_to_the_model(servers[1]) == audited
    assert all(library.next_calls(before_the_write(number)) for number in audited)


def test_a_stray_read_is_no_disagreement_across_replicas(library, proxy, model):
    configure(library, "audit = 1")
    servers = [proxy(library, "act"), proxy(etude.Library("library"), "act")]
    assert [converse(number, *servers) for number in range(2000, 2006)] == [["get_order"]] * 6
    assert audits(library) == AuditCounts(same=6)
    assert health_of(library._store, "refund-order").suspension is None
    labels = {"skill": "refund-order", "tool": "refund", "model": "same"}
    assert sum(server.count("audits", **labels) for server in servers) == 6


@pytest.mark.parametrize(
    ("plan", "agreement"),
    [
        (halving, "different"),
        (lambda number: [], "different"),
        (lambda number: [("flag", {}), refund_of(number)], "partly"),
    ],
    ids=["another amount", "no write", "a write more"],
)
def test_disagreement_suspends_with_no_outcome(plan, agreement, library, proxy, model, cli):
    configure(library, "audit = 1")
    server = proxy(library, "act")
    model(plan)
    for number in range(2000, 2005):
        assert health_of(library._store, "refund-order").suspension is None
        converse(number, server)
    counts = audits(library)
    assert (counts.total, counts.same) == (5, 0) and getattr(counts, agreement) >= 4
    assert server.count("audits", skill="refund-order", tool="refund", model=agreement) >= 4
    assert "5 of its last 5 audits" in cli("status", "--library", "library").stdout
    configure(library, "audit = 0")
    assert "refund" not in converse(2005, server)
    # Once a person resumes it, only later audits count.
    assert cli("approve", "refund-order", "--library", "library").returncode == 0
    configure(library, "audit = 1")
    converse(2006, server)
    assert health_of(library._store, "refund-order").suspension is None


def test_a_retried_audit_is_one_audit(library, proxy, model):
    configure(library, "audit = 1")
    server = proxy(library, "act")
    model(halving)
    for _ in range(6):
        ask(server, before_the_write(2000))
    server.settle()
    assert audits(library) == AuditCounts(different=1)


@pytest.mark.parametrize("kind", [*AGENTS, ChainedResponses])
def test_a_task_of_many_writes_is_one_audit(kind, skilled, proxy, new_task):
    configure(skilled, text="audit = 1")
    calls = ("find_customer", "list_orders", "change_address", "change_address")
    task, server = new_task(*calls, kind=teacher.move), proxy(skilled, "act")
    agent = kind(task.request, task.fresh_tools(), stream=True)
    agent.run(kind.client(server.url))
    server.settle()
    assert [name for id, name, _ in agent.calls if id.startswith("etude_")] == list(calls[:2])
    assert list(skilled._store.audits.counts().values()) == [AuditCounts(same=1)]


def test_the_order_of_a_tasks_writes_is_no_disagreement(skilled, proxy, new_task, provider):
    configure(skilled, text="audit = 1")
    calls = ("find_customer", "list_orders", "change_address", "change_address")
    task, server = new_task(*calls, kind=teacher.move), proxy(skilled, "act")

    def backwards(tools, script=task.script):
        class Postponing:
            def __getattr__(self, name):
                return getattr(tools, name)

            def change_address(self, **arguments):
                due.append(arguments)

        due = []
        answer = script(Postponing())
        for arguments in reversed(due):
            tools.change_address(**arguments)
        return answer

    provider.tasks[task.request] = replace(task, script=backwards)
    AGENTS[0](task.request, task.fresh_tools()).run(AGENTS[0].client(server.url))
    server.settle()
    assert list(skilled._store.audits.counts().values()) == [AuditCounts(same=1)]


def test_a_write_of_etudes_is_no_evidence_but_an_audited_one_is(library, proxy, model, cli):
    def support():
        library.learn()
        return json.loads(cli("show", "refund-order", "--library", "library", "--json").stdout)[
            "support"
        ]

    server, vouched = proxy(library, "act"), {"X-Etude-Outcome": "success"}
    configure(library, "audit = 0")
    for number in range(2000, 2005):  # The model adds a read, so not every call is Etude's
        assert converse(number, server, headers=vouched) == ["get_order", "refund"]
    assert (support(), audits(library).total) == (20, 0)
    configure(library, "audit = 1")
    model(lambda number: [refund_of(number)])
    converse(2005, server, headers=vouched)
    assert support() == 21


def test_shadow_compares_a_tasks_writes(library, proxy, model):
    server = proxy(library, "shadow")
    model(lambda number: [("get_policy", {"first": True}), *agreeing(number)])
    assert converse(2000, server) == []
    model(halving)
    converse(2001, server)
    report = server.http.get("/etude/shadow").json()
    assert report["reads"] == {"same": 2, "partly": 0, "different": 0}
    assert report["writes"] == {"same": 1, "partly": 0, "different": 1}
    assert "amount=25" in report["latest"][-1]["model"][0]
    labels = {"skill": "refund-order", "tool": "refund", "kind": "write"}
    assert server.count("shadowed", **labels, model="different") == 1
    assert audits(library).total == 0


def test_a_retried_turn_is_one_shadow_report(library, proxy, model):
    server = proxy(library, "shadow")
    model(halving)
    for _ in range(2):
        ask(server, before_the_write(2000))
        server.settle()
    report = server.http.get("/etude/shadow").json()
    assert report["writes"] == {"same": 0, "partly": 0, "different": 1}


def test_etudes_turns_stay_its_own_if_the_client_renames_their_calls(library, proxy, model, stored):
    configure(library, "audit = 0")
    server, messages = proxy(library, "act"), before_the_write(2000)
    refund = ask(server, messages).json()["choices"][0]["message"]
    refund["tool_calls"][0]["id"] = "renamed"
    ask(server, messages + answered(refund, {"ok": True}))
    server.stop()
    episodes = [episode for episode in stored(library) if "2000" in episode.task]
    assert [[t.calls[0].name for t in e.turns if t.by_etude] for e in episodes] == [["refund"]]


def test_the_controls_reach_a_running_proxy_and_show_in_its_metrics(library, proxy, model, cli):
    configure(library, "audit = 0\n[limits.refund]\nper_hour = 1")
    server = proxy(library, "act")
    assert converse(2000, server) == ["get_order", "refund"]
    assert converse(2001, server) == ["get_order"]
    cli("pause", "--library", "library")
    assert "etude_stopped 1.0" in server.http.get("/etude/metrics").text
    assert converse(2002, server) == []
    write = {"skill": "refund-order", "tool": "refund", "kind": "write"}
    assert server.count("calls", **write) == 1
    assert server.count("calls", **write | {"tool": "get_order", "kind": "read"}) == 2
    assert server.count("held", **write, reason="past_a_limit") > 0
    assert server.count("passed", reason="paused") > 0
    assert health_of(library._store, "refund-order").hand_backs == {"past a limit": 1}


def test_each_cause_of_a_held_write_is_logged_once(library, proxy, model, caplog):
    server = proxy(library, "act")
    for limit in ("[limits.refund]\nmax.amount = 1", "[limits.refnud]\nper_hour = 9"):
        configure(library, f"audit = 0\n{limit}")
        assert converse(2000, server) == converse(2001, server) == ["get_order"]
    assert caplog.text.count("is past limits.refund") == caplog.text.count("[limits.refnud]") == 1
    assert server.relay.standing().endswith("[limits.refnud] fits no tool in may_write.")


def test_a_wrapped_client_names_the_skill_and_is_paused_too(library, provider, model, cli):
    configure(library, "audit = 0")
    client = openai.OpenAI(base_url=f"{provider.url}/v1", api_key="key")
    create = etude.wrap(client, library, mode="act").chat.completions.with_raw_response.create

    def skill():
        reply = create(model="gpt-4o", messages=before_the_write(2000), tools=TOOLS)
        return reply.headers.get("X-Etude-Skill")

    assert skill() == "refund-order"
    cli("pause", "--library", "library")
    assert skill() is None


def test_after_a_disagreement_every_write_is_audited_until_one_agrees(library, proxy, model):
    server = proxy(library, "act")
    model(halving)
    numbers = iter(range(2000, 2200))
    next(number for number in numbers if "refund" not in converse(number, server))
    assert ["refund" in converse(next(numbers), server) for _ in range(2)] == [False, False]
    model(agreeing)
    assert "refund" not in converse(next(numbers), server)
    assert any("refund" in converse(next(numbers), server) for _ in range(3))
