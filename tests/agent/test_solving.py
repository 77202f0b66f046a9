"""`solve`, `asolve`, `run` and `next_calls`, on the example shop and its real database."""

import asyncio
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import etude
from benchmarks.worlds import WORLDS
from benchmarks.worlds.harness import judge, learn, lessons
from examples import shop, teacher
from examples.recording import Task, draw, record, write_log
from examples.stock import stock, write_shop

ROWS = stock(0)
ITEM = next(item for item in ROWS.items if 20 < item["price"] < 60)
REFUND = f"Refund the {ITEM['product']} in order {ITEM['order_id']}"
KINDS = {name: teacher.KINDS[name] for name in ("cancel", "refund", "move", "buy")}


def pending_orders(customer):
    orders = [order for order in ROWS.orders if order["customer_id"] == customer["id"]]
    return [order["id"] for order in orders if order["status"] == "pending"]


MOVER = next(customer for customer in ROWS.customers if len(pending_orders(customer)) == 3)
HOME = "7 Quarry Road, Bath"
MOVE = f"Send all open orders for {MOVER['name']} to {HOME}"


@pytest.fixture(scope="module")
def learned(shop_library):
    return shop_library(KINDS)


@pytest.fixture
def library(learned, tmp_path):
    return etude.Library(shutil.copytree(learned, tmp_path / "library"))


@pytest.fixture
def tools(tmp_path, monkeypatch):
    write_shop(tmp_path / "shop.db", 0)
    monkeypatch.setenv("SHOP_DB", str(tmp_path / "shop.db"))
    return dict(teacher.TOOLS)


def column(query):
    with closing(sqlite3.connect(os.environ["SHOP_DB"])) as db:
        return [value for (value,) in db.execute(query)]


def refunds():
    return column("SELECT refunded FROM items WHERE refunded")


def names(calls):
    return [call.name for call in calls]


def asked(request):
    return [{"role": "user", "content": request}]


def answered(messages, call, result):
    function = {"name": call.name, "arguments": json.dumps(call.arguments)}
    made = {"id": call.id, "type": "function", "function": function}
    return [
        *messages,
        {"role": "assistant", "content": None, "tool_calls": [made]},
        {"role": "tool", "tool_call_id": call.id, "content": result},
    ]


def up_to_the_refund(library):
    [read] = library.next_calls(asked(REFUND))
    return answered(asked(REFUND), read, json.dumps(shop.get_order(**read.arguments)))


def test_a_new_request_is_done_with_no_model(library, tools):
    solution = library.solve("Cancel order 1042", list(tools.values()))
    assert (solution.status, solution.model_calls) == ("done", 0)
    assert names(solution.episode.calls) == ["get_order", "cancel_order"]
    assert column("SELECT id FROM orders WHERE status = 'cancelled'") == [1042]


def test_a_learned_error_branch_is_an_end(library, tools):
    solution = library.solve("Cancel order 7777", tools)
    assert solution.status == "done"
    assert [(call.name, call.failed) for call in solution.episode.calls] == [("get_order", True)]


def test_a_loop_writes_only_the_items_that_pass_its_filter(library, tools):
    assert library.solve(MOVE, tools).status == "done"
    assert column(f"SELECT id FROM orders WHERE address = '{HOME}'") == pending_orders(MOVER)


@pytest.mark.slow
@pytest.mark.parametrize("name", WORLDS)
def test_no_world_gets_a_wrong_or_missing_write(name, tmp_path):
    world = WORLDS[name]
    taught = lessons(world, 20, seed=1)
    library = learn(world, taught, tmp_path)
    tasks = [task for kind in world.kinds.values() for task in draw(kind, 8, "new", taught)]
    judgements = [judge(world, library, task) for task in tasks]
    assert [one for one in judgements if one.verdict not in ("done_right", "handed_back")] == []
    assert sum(one.verdict == "done_right" for one in judgements) >= len(tasks) / 2


@pytest.mark.slow
def test_one_customers_refunds_teach_nothing_of_their_data(tmp_path):
    accounts = {"Ada Ito": "C-100", "Kofi Park": "C-257"}
    refunded = []

    def find_account(name):
        return {"account": accounts[name], "card": f"card-{accounts[name][2:]}9"}

    def refund(account, card, order_id):
        refunded.append((account, card, order_id))
        return "ok"

    tools = {"find_account": find_account, "refund": refund}
    library = etude.Library(tmp_path / "library", read_only=["find_*"], may_write=["refund"])
    for number in range(3001, 3021):

        def script(agent, number=number):
            agent.refund(**agent.find_account(name="Ada Ito"), order_id=number)
            return "Refunded."

        task = Task(f"I am Ada Ito. Refund order {number}.", lambda: tools, script)
        library.record(record(task)["messages"], success=True)
    library.learn()
    refunded.clear()

    solution = library.solve("I am Kofi Park. Refund order 4100.", tools)
    assert (solution.status, refunded) == ("handed_back", [])  # the name never varied
    accounts["Ada Ito"] = "C-300"
    library.solve("I am Ada Ito. Refund order 4100.", tools)
    assert refunded in ([], [("C-300", "card-3009", 4100)])


def test_the_same_key_does_not_write_again(library, tools):
    first = library.solve(REFUND, tools, key="ticket-1")
    again = etude.Library("library").solve(REFUND, tools, key="ticket-1")
    assert (first.status, again.status, again.answer) == ("done", "done", first.answer)
    assert refunds() == [ITEM["price"]]


def test_a_key_cannot_serve_two_tasks(library, tools):
    library.solve(REFUND, tools, key="ticket-1")
    with pytest.raises(etude.EtudeError, match="another task"):
        library.solve("Cancel order 1042", tools, key="ticket-1")
    assert shop.get_order(1042)["status"] == "pending"


def test_a_write_that_times_out_is_not_made_again(library, tools):
    def slow_refund(**arguments):
        shop.refund_item(**arguments)
        raise TimeoutError("timed out")

    first = library.solve(REFUND, tools | {"refund_item": slow_refund}, key="ticket-1")
    again = library.solve(REFUND, tools, key="ticket-1")
    assert (first.status, again.status) == ("handed_back", "handed_back")
    assert "timed out" in again.reason
    assert "refund_item" not in names(library.next_calls(again.messages))
    assert refunds() == [ITEM["price"]]


DIES_AFTER_ITS_WRITE = """
import os, signal, sys
import etude
from examples import shop, teacher

def refund_item(**arguments):
    shop.refund_item(**arguments)
    os.kill(os.getpid(), signal.SIGKILL)

tools = teacher.TOOLS | {"refund_item": refund_item}
etude.Library("library").solve(sys.argv[1], tools, key="ticket-1")
"""


@pytest.mark.slow
def test_a_process_killed_after_its_write_does_not_write_again(library, tools, pytestconfig):
    command = [sys.executable, "-c", DIES_AFTER_ITS_WRITE, REFUND]
    child = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(pytestconfig.rootpath)})
    assert (child.returncode, refunds()) == (-signal.SIGKILL, [ITEM["price"]])

    solution = library.solve(REFUND, tools, key="ticket-1")
    assert solution.status == "handed_back"
    assert solution.messages[-2]["tool_calls"][0]["function"]["name"] == "refund_item"
    assert "may have taken effect" in solution.messages[-1]["content"]
    assert refunds() == [ITEM["price"]]


@pytest.mark.slow
def test_an_interrupted_task_resumes_after_its_last_write(tmp_path, tools):
    def script(agent):
        agent.refund_item(item_id=item["id"], amount=1)
        agent.escalate(order_id=agent.get_order(order_id=item["order_id"])["order_id"], team="qa")
        return "Done."

    def interrupted(order_id):
        raise KeyboardInterrupt

    library = etude.Library("library", read_only=teacher.READ_ONLY, may_write=["*"])
    for item in ROWS.items[100:120]:
        task = Task(f"Recall {item['id']} of order {item['order_id']}", lambda: tools, script)
        library.record(record(task)["messages"], success=True)
    library.learn()
    write_shop(tmp_path / "shop.db", 0)

    request = f"Recall {ITEM['id']} of order {ITEM['order_id']}"
    with pytest.raises(KeyboardInterrupt):
        library.solve(request, tools | {"get_order": interrupted}, key="k")
    resumed = library.solve(request, tools, key="k")
    assert resumed.status == "done", resumed.reason
    assert (refunds(), column("SELECT order_id FROM tickets")) == ([1], [ITEM["order_id"]])


def test_two_threads_with_one_key_write_once(library, tools):
    both_have_read = threading.Barrier(2, timeout=20)

    def get_order(order_id):
        both_have_read.wait()
        return shop.get_order(order_id)

    with ThreadPoolExecutor(2) as threads:
        racing = tools | {"get_order": get_order}
        runs = [threads.submit(library.solve, REFUND, racing, "ticket-1") for _ in range(2)]
    assert "done" in [run.result().status for run in runs]
    assert refunds() == [ITEM["price"]]


def test_asolve_awaits_async_tools_and_shares_the_journal(library, tools):
    async def refund_item(**arguments):
        await asyncio.sleep(0)
        return shop.refund_item(**arguments)

    mixed = tools | {"refund_item": refund_item}
    with pytest.raises(etude.EtudeError, match="asolve"):
        library.solve(REFUND, mixed)
    assert asyncio.run(library.asolve(REFUND, mixed, key="ticket-1")).status == "done"
    assert library.solve(REFUND, tools, key="ticket-1").status == "done"
    assert refunds() == [ITEM["price"]]


def test_run_takes_a_skills_slots_as_arguments(library, tools):
    result = library.run("cancel-order", tools, order_id=1042)
    assert result == {"order_id": 1042, "status": "cancelled"}


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("cancel-order", {}, "takes order_id"),
        ("cancel-order", {"order": 1042}, "takes order_id"),
        ("close-shop", {}, "close-shop"),
        ("refund-item", {"order_id": 1042, "product": "piano"}, "Writes already made: none"),
    ],
)
def test_run_raises_when_it_cannot_finish(library, tools, name, arguments, message):
    with pytest.raises(etude.EtudeError, match=message):
        library.run(name, tools, **arguments)


def test_next_calls_proposes_a_write_once(library, tools):
    messages = up_to_the_refund(library)
    [write] = library.next_calls(messages)
    assert write.name == "refund_item"
    assert write.arguments == {"item_id": ITEM["id"], "amount": ITEM["price"]}
    for result in ['{"refunded": true}', "Error: timed out", ""]:
        assert "refund_item" not in names(library.next_calls(answered(messages, write, result)))
    assert library.next_calls(answered(messages, write, "")[:-1]) == []


def test_next_calls_gives_a_retried_request_the_same_ids(library, tools):
    messages = up_to_the_refund(library)
    [first] = library.next_calls(messages, conversation="a")
    [retried] = etude.Library("library").next_calls(messages, conversation="a")
    [other] = library.next_calls(messages, conversation="b")
    assert first.id == retried.id != other.id


def test_next_calls_proposes_only_the_tools_on_offer(library, tools):
    def schemas(*offered):
        return [{"type": "function", "function": {"name": name}} for name in offered]

    messages = up_to_the_refund(library)
    assert names(library.next_calls(messages, schemas(*tools))) == ["refund_item"]
    assert library.next_calls(messages, schemas("get_order")) == []
    assert library.next_calls(asked(REFUND), schemas("find_customer")) == []


def test_a_second_message_leaves_the_write_to_the_model(library, tools):
    messages = [*up_to_the_refund(library), *asked("Wait, I will keep it")]
    assert "refund_item" not in names(library.next_calls(messages))


@pytest.mark.slow
def test_a_skill_serves_only_its_scope(tmp_path, tools):
    log = write_log(tmp_path / "runs.jsonl", map(record, draw(teacher.cancel, 30, seed=0)))
    library = etude.Library("library", read_only=teacher.READ_ONLY, may_write=["*"])
    library.learn(log, scope={"project": "shop"})
    teacher.fresh_shop(0)
    for scope in (None, {"project": "bank"}):
        assert library.solve("Cancel order 1042", tools, scope=scope).status == "handed_back"
        assert library.next_calls(asked("Cancel order 1042"), scope=scope) == []
    assert shop.get_order(1042)["status"] == "pending"
    within = {"project": "shop", "user": "42"}
    assert library.solve("Cancel order 1042", tools, scope=within).status == "done"


def test_next_calls_goes_by_the_later_of_two_equal_reads(library):
    def read(id, status):
        function = {"name": "get_order", "arguments": '{"order_id": 7}'}
        order = {"order_id": 7, "customer_id": "C1", "status": status, "parcel": None}
        order["address"] = "180 Old Market Square, Glasgow"
        order["items"] = [{"item_id": "IT-99195", "product": "backpack", "price": 37.98}]
        return [
            {"role": "assistant", "tool_calls": [{"id": id, "function": function}]},
            {"role": "tool", "tool_call_id": id, "content": json.dumps(order)},
        ]

    messages = [{"role": "user", "content": "Cancel order 7"}, *read("a", "pending")]
    assert [call.name for call in library.next_calls(messages)] == ["cancel_order"]
    assert library.next_calls([*messages, *read("b", "shipped")]) == []
