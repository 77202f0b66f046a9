"""`solve` with a model, on the example shop. The model is a script: these test paths, not wits."""

import asyncio
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from scripted_model import call, calls, cut_off, outage, refusal

import etude
from examples import shop, teacher
from examples.stock import stock, write_shop

ROWS = stock(0)
NAME = ROWS.customers[0]["name"]
A, B, C = [order["id"] for order in ROWS.orders if order["status"] == "pending"][:3]
ITEM = next(item for item in ROWS.items if 20 < item["price"] < 60)
REFUND = f"Refund the {ITEM['product']} in order {ITEM['order_id']}"
NOVEL = "Which suppliers stock a kettle?"
NO_FIT = {"use": {"procedure": "none"}}
SAME = {"request": "scrap", "command": "cancel", "same": True}
REACHED = {"missed": []}
GIVE_UP = {"action": "give up", "goals": []}


@pytest.fixture(scope="module")
def learned(shop_library):
    return shop_library(teacher.KINDS)


@pytest.fixture
def written():
    return []


@pytest.fixture
def tools(tmp_path, monkeypatch, written):
    write_shop(tmp_path / "shop.db", 0)
    monkeypatch.setenv("SHOP_DB", str(tmp_path / "shop.db"))

    def watched(name, tool):
        def write(**arguments):
            written.append((name, *arguments.values()))
            return tool(**arguments)

        return tool if name.startswith(("get_", "find_", "list_")) else write

    return {name: watched(name, tool) for name, tool in teacher.TOOLS.items()}


@pytest.fixture
def library(learned, tmp_path, scripted):
    scripted.on("interpret", lambda request: NO_FIT)
    return etude.Library(shutil.copytree(learned, tmp_path / "library"), scripted.name)


@pytest.fixture
def novice(scripted):
    return etude.Library("novice", scripted.name, teacher.READ_ONLY, ["*"])


def change(statement, *values):
    with closing(sqlite3.connect("shop.db")) as db, db:
        db.execute(statement, values)


def use(procedure, **values):
    return {"use": {"procedure": procedure, **values}}


def goals(*texts):
    return [{"goal": text, "milestones": [f"{text}: shown"]} for text in texts]


def prompts(scripted):
    return [request.prompt for request in scripted.requests]


def statuses(goal):
    return [(child.text, child.status) for child in goal.children]


def test_a_known_request_costs_no_call(library, tools, scripted, written):
    solution = library.solve(f"Cancel order {A}", tools)
    assert (solution.status, solution.model_calls, scripted.requests) == ("done", 0, [])
    assert written == [("cancel_order", A)]
    assert solution.episode.goal.skill == "cancel-order"


def test_a_simple_new_task_pays_for_no_planning(novice, tools, scripted):
    scripted.on("act", call("list_offers", product="kettle"), "Three do.")
    solution = novice.solve(NOVEL, tools)
    assert (solution.status, solution.answer, solution.model_calls) == ("done", "Three do.", 2)
    assert solution.tokens == 220
    first, second = scripted.requests
    assert (first.text, set(first.tools)) == (NOVEL, set(tools))
    assert json.loads(second.results[0]) == shop.list_offers("kettle")
    assert second.messages[: len(first.messages)] == first.messages  # so a cache stays valid


def test_a_turn_is_limited_to_the_budgets_tokens(scripted, tools):
    Path("short").mkdir()
    Path("short/etude.toml").write_text("[budget]\nreply_tokens = 300")
    scripted.on("act", cut_off(""))
    scripted.on("repair", GIVE_UP)
    assert etude.Library("short", scripted.name).solve(NOVEL, tools).status == "failed"
    assert [request.body["max_tokens"] for request in scripted.asked("act")] == [300]


def test_asolve_takes_the_same_path(novice, scripted):
    async def get_time():
        return "noon"

    scripted.on("act", call("get_time"), "It is noon.")
    assert asyncio.run(novice.asolve("What time is it?", [get_time])).answer == "It is noon."
    assert scripted.requests[1].results == ["noon"]


@pytest.mark.slow
def test_a_paraphrase_runs_the_pipeline(library, tools, scripted, written):
    request = f"Order #{A} was a mistake, please scrap it"
    scripted.on("interpret", use("cancel-order", order_id=f"order #{A}"))
    scripted.on("compare", SAME)
    solution = library.solve(request, tools)
    assert (solution.status, solution.model_calls) == ("done", 2)
    assert written == [("cancel_order", A)]
    asked, compared = scripted.requests
    assert "cancel-order: " in asked.data["procedures"]
    assert asked.data["request"] == compared.data["request"] == request
    assert str(A) in compared.data["command"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("request_", "offered"),
    [
        (f"Could you get rid of {A} for me", "cancel-order"),
        (f"Scrap order no. {A}", "cancel-order"),
        (f"Have order {A} scrapped", "cancel-order"),
        (f"帮我取消订单{A}", "cancel-order"),
        (f"订单{A}到哪儿了？", "track-order"),
        (f"I don't need order {A} any more, so please scrap it.", "cancel-order"),
        (f"Cancel order {A}, I no longer need it", "cancel-order"),
        (f"Purchase the least expensive kettle for {NAME}", "place-order"),
        (f"{NAME} will take whichever kettle costs least", "place-order"),
        (f"给{NAME}买最便宜的kettle", "place-order"),
    ],
)
def test_a_request_that_shares_no_word_or_has_an_idiom_is_put_to_the_model(
    library, tools, scripted, request_, offered
):
    scripted.on("act", "I leave it.")
    library.solve(request_, tools)
    assert f"{offered}: " in scripted.asked("interpret")[0].data["procedures"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("request_", "values"),
    [
        (f"Do not scrap order {A}", {}),
        (f"I don't want order {A} cancelled", {}),
        (f"Hold off on cancelling order {A}", {}),
        (f"Scrap order {A} if it is late", {}),
        (f"Scrap order {A} as long as it is cheap", {}),
        (f"Cancel order {A}, keeping the lamp", {}),
        (f"Cancel order {A} in 3 days", {}),
        (f"Scrap order {A} with order {B}", {}),
        (f"Was order {A} cancelled?", {}),
        (f"what's the status of {A}", {}),
        (f"Hi, how far has order {A} got?", {}),
        (f"Could you tell me where order {A} is.", {}),
        (f"订单{A}到哪儿了？", {}),
        (f"你好！订单{A}取消了吗", {}),
        (f"先别取消 order {A}", {}),
        (f"I don't need order {A} cancelled, please drop that", {}),
        (f"I don't need cancellation {A} any more, please drop it", {}),
        (f"About cancelling order {A}. I don't need it any more.", {}),
        (f"I don't need order {A} any more, but please don't scrap it", {}),
        (f"Get {NAME} a nice kettle", {"procedure": "place-order", "product": "kettle"}),
        (f"Get {NAME} the lowest rated kettle", {"procedure": "place-order", "product": "kettle"}),
        (f"Get {NAME} the priciest kettle", {"procedure": "place-order", "product": "kettle"}),
        (f"Customer is asking for a refund on the kettle, order no. {A}", {}),
        (f"Refund order {A}", {}),
        (f"Scrap order {A}", {"order_id": str(B)}),
        (f"Scrap order {A}", {"order_id": str(A)[:3]}),
        (f"Get {NAME} the fastest kettle", {"procedure": "place-order", "product": "kettle"}),
        (
            f"Forward the orders of {NAME} to 7 Quarry Road, Bath",
            {"procedure": "change-address", "address": "7 Quarry Road"},
        ),
    ],
)
def test_a_model_that_agrees_to_anything_cannot_change_a_request(
    library, tools, scripted, written, request_, values
):
    def anything(request):
        given = {"procedure": "cancel-order", "order_id": str(A), "name": NAME} | values
        return {"use": given} if given["procedure"] in request.data["procedures"] else NO_FIT

    scripted.on("interpret", anything)
    scripted.on("compare", lambda request: SAME)
    scripted.on("act", "I leave it.")
    assert library.solve(request_, tools).episode.goal.skill is None
    assert written == []


@pytest.mark.slow
def test_the_second_opinion_can_stop_a_write(library, tools, scripted, written):
    scripted.on("interpret", use("cancel-order", order_id=str(A)), NO_FIT)
    scripted.on("compare", {"request": "reinstate", "command": "cancel", "same": False})
    scripted.on("act", "I cannot reinstate orders.")
    library.solve(f"Reinstate my cancelled order {A}", tools)
    assert (prompts(scripted), written) == (["interpret", "compare", "interpret", "act"], [])
    assert "cancel-order" not in scripted.asked("interpret")[1].data["procedures"]


@pytest.mark.slow
@pytest.mark.parametrize("is_same", [True, False])
def test_a_second_pick_is_the_last_and_is_confirmed_even_if_it_reads(
    library, tools, scripted, written, is_same
):
    scripted.on("interpret", *(use(f"{job}-order", order_id=str(A)) for job in ("cancel", "track")))
    scripted.on("compare", SAME | {"same": False}, SAME | {"same": is_same})
    scripted.on("act", "I cannot tell.")
    goal = library.solve(f"Chase up order {A}", tools).episode.goal
    assert prompts(scripted)[:4] == ["interpret", "compare"] * 2
    assert (goal.skill, written) == ("track-order" if is_same else None, [])
    assert scripted.asked("compare")[0].data["command"] == f"Cancel order {A}"


@pytest.mark.parametrize(
    "joined",
    [
        *(f"{{}}{joint}{{}}" for joint in (" and ", ", then ", ". Also, ", "; ", "，然后")),
        "Hi, two things: {}, and while you're at it, {}",
        "First, {}. Second, {}.",
        "{}. Oh and one more thing: {}",
        "A couple of requests:\n1. {}.\n2. {}.",
        "- {}\n- {}",
        "有两件事：\n1、{}\n2、{}",
    ],
)
def test_two_known_requests_in_one_need_no_model(library, tools, scripted, written, joined):
    solution = library.solve(joined.format(f"Cancel order {A}", REFUND), tools)
    assert (solution.status, solution.model_calls) == ("done", 0)
    assert written == [("cancel_order", A), ("refund_item", ITEM["id"], ITEM["price"])]
    assert [goal.skill for goal in solution.episode.goal.children] == [
        "cancel-order",
        "refund-item",
    ]


def test_a_paraphrase_about_the_same_record_is_no_second_task(library, tools, scripted, written):
    order, product = str(ITEM["order_id"]), ITEM["product"].upper()
    scripted.on("interpret", use("refund-item", order_id=order, product=product), NO_FIT)
    scripted.on("compare", SAME)
    scripted.on("plan", lambda request: {"goals": goals(task)})
    scripted.on("act", "I leave it.")
    task = f"{REFUND}. That {product} from order {order} is junk, so give me a refund"
    assert (library.solve(task, tools).episode.goal.children, written) == ((), [])


def test_only_the_part_that_is_a_paraphrase_is_put_to_the_model(library, tools, scripted, written):
    scripted.on("interpret", use("cancel-order", order_id=str(A)))
    scripted.on("compare", SAME)
    part = f"Order {A} was a mistake. Scrap it"
    solution = library.solve(f"{REFUND}. {part}", tools)
    assert (solution.status, prompts(scripted)) == ("done", ["interpret", "compare"])
    assert scripted.requests[0].data["request"] == part
    assert written == [("refund_item", ITEM["id"], ITEM["price"]), ("cancel_order", A)]
    assert [goal.paraphrased for goal in solution.episode.goal.children] == [False, True]


@pytest.mark.slow
@pytest.mark.parametrize(
    "task",
    [
        f"Cancel order {A}. Actually, make that {B}",
        f"Cancel order {A}, and then scrap {B} if that worked",
        f"Cancel order {A}. I really want {A} gone",
        f"Things to leave alone:\n1. Cancel order {A}\n2. Cancel order {B}",
        f"Cancel order {A}, second item",
    ],
)
def test_no_part_runs_until_every_part_is_accounted_for(library, tools, scripted, written, task):
    def only_what_it_says(request):
        is_about_a = str(A) in request.data["request"]
        is_offered = "cancel-order" in request.data["procedures"]
        return use("cancel-order", order_id=str(A)) if is_about_a and is_offered else NO_FIT

    scripted.on("interpret", only_what_it_says)
    scripted.on("compare", lambda request: SAME | {"same": request.data["request"][0] == "I"})
    scripted.on("plan", {"goals": goals(task)})
    scripted.on("act", "I leave it.")
    assert (library.solve(task, tools).episode.goal.children, written) == ((), [])


@pytest.mark.slow
@pytest.mark.parametrize(("is_vouched_for", "calls_then"), [(True, 0), (False, 2)])
def test_a_paraphrase_that_someone_vouches_for_becomes_a_wording(
    library, tools, scripted, written, cli, is_vouched_for, calls_then
):
    change("UPDATE orders SET status = 'pending', parcel = NULL")
    orders = (1001, 1002, 1003, 1004)
    scripted.on("interpret", *(use("cancel-order", order_id=str(order)) for order in orders))
    scripted.on("compare", lambda request: SAME)
    for order in orders[:3]:  # Words that fewer tasks had may be someone's own
        id = library.solve(f"Order {order} was a mistake, please scrap it", tools).episode.id
        if is_vouched_for:
            assert cli("episodes", "outcome", id, "success", "--library", "library").returncode == 0
    etude.Library("library", "none").learn()
    assert (
        library.solve("Order 1004 was a mistake, please scrap it", tools).model_calls == calls_then
    )
    assert written == [("cancel_order", order) for order in orders]


@pytest.mark.slow
def test_one_request_said_twice_writes_once(library, tools, scripted, written):
    scripted.on("act", "It was refunded already.")
    library.solve(f"{REFUND}, and {REFUND}", tools)
    assert len(written) == 1


@pytest.mark.slow
def test_a_plan_mixes_pipelines_and_the_model(library, tools, scripted, written, cli):
    scripted.on("plan", {"goals": goals(f"Cancel order {A}", NOVEL)})
    scripted.on("act", call("list_offers", product="kettle"), "Three do.")
    scripted.on("milestones", REACHED)
    solution = library.solve(f"Scrap order {A}, and then see who stocks kettles", tools)
    assert (solution.status, written) == ("done", [("cancel_order", A)])
    assert solution.answer == f"Order {A} is cancelled.\nThree do."
    assert "Cancel order {order_id}" in scripted.asked("plan")[0].data["known_goals"]
    assert f"only this part of the task: {NOVEL}" in scripted.asked("act")[0].text
    assert "list_offers" in scripted.asked("milestones")[0].data["work"]
    shown = cli("episodes", "show", solution.episode.id, "--library", "library").stdout
    assert f"├─ ✓ Cancel order {A}  [cancel-order]" in shown


@pytest.mark.slow
@pytest.mark.parametrize(
    "task", [f"See if order {A} is late, and then scrap it if so", "Look at my cart, then tidy up"]
)
def test_a_plan_cannot_drop_a_condition_or_bring_a_value(library, tools, scripted, written, task):
    scripted.on("plan", {"goals": goals(f"Cancel order {A}", NOVEL)})
    scripted.on("act", lambda request: "Nothing to do.")
    scripted.on("milestones", lambda request: REACHED)
    library.solve(task, tools)
    assert written == []
    assert task in scripted.asked("act")[0].text


@pytest.mark.slow
def test_a_goal_that_misses_its_milestone_is_split(novice, tools, scripted):
    scripted.on("plan", {"goals": goals("Find kettles", "Report")})
    scripted.on("act", "Found.", call("list_offers", product="kettle"), "Listed.", "Read.", "Sent.")
    scripted.on("milestones", {"missed": ["no offer is shown"]}, lambda request: REACHED)
    scripted.on("repair", {"action": "split", "goals": goals("List offers", "Read them")})
    solution = novice.solve("Find kettles, then report", tools)
    root = solution.episode.goal
    assert statuses(root) == [("Find kettles", "done"), ("Report", "done")]
    assert statuses(root.children[0]) == [("List offers", "done"), ("Read them", "done")]
    assert "no offer is shown" in scripted.asked("repair")[0].data["plan"]


@pytest.mark.slow
def test_a_goal_that_fails_is_gone_round_with_two_workflows_recalled(novice, tools, scripted):
    for name, goal in [("phone", "Phone the warehouse"), ("check", "Check stock, then report")]:
        folder = Path("mine", name)
        folder.mkdir(parents=True)
        (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: {goal}\n---\n{goal}\n")
        steps = {"format": 1, "goal": f"{goal} for {{who}}", "steps": [f"how to {name}"]}
        (folder / "workflow.json").write_text(json.dumps(steps))
    novice.add("mine")
    scripted.on("plan", {"goals": goals("Phone the warehouse", "Report")})
    scripted.on("act", "FAILED: there is no phone.", "Mailed.", "Reported.")
    scripted.on("milestones", lambda request: REACHED)
    scripted.on("repair", {"action": "add", "goals": goals("Mail them")})
    solution = novice.solve("Check stock, then report", tools)
    assert (solution.status, solution.episode.goal.skill) == ("done", "check")
    assert statuses(solution.episode.goal) == [
        ("Phone the warehouse", "failed"),
        ("Mail them", "done"),
        ("Report", "done"),
    ]
    assert "how to check" in scripted.asked("plan")[0].data["workflow"]
    [repair] = scripted.asked("repair")
    assert "how to phone" in repair.data["workflow_for_the_goal"]
    assert "how to check" in repair.data["workflow_for_its_parent"]


@pytest.mark.slow
def test_repairs_are_bounded(novice, tools, scripted):
    scripted.on("act", lambda request: "FAILED: no way.")
    scripted.on("repair", lambda request: {"action": "split", "goals": goals("Try harder")})
    solution = novice.solve(NOVEL, tools)
    assert (solution.status, len(scripted.asked("repair"))) == ("failed", 3)
    assert "no way" in solution.reason


@pytest.mark.slow
def test_a_plan_that_worked_is_used_again_with_no_model(library, tools, scripted, written):
    scripted.on("plan", {"goals": goals(f"Cancel order {A}", f"Track order #{B}")})
    library.solve(f"Scrap {A}, then chase {B}", tools)
    assert prompts(scripted) == ["interpret", "plan"]
    etude.Library("library", "none").learn()
    solution = library.solve(f"Scrap {B}, then chase {C}", tools)
    assert (solution.status, solution.model_calls) == ("done", 0)
    assert written == [("cancel_order", A), ("cancel_order", B)]


@pytest.mark.slow
def test_after_a_hand_back_the_model_goes_on_from_the_same_place(library, tools, scripted, written):
    change("UPDATE orders SET status = 'disputed'")
    scripted.on("act", call("escalate", order_id=A, team="billing"), "I passed it on.")
    solution = library.solve(f"Cancel order {A}", tools)
    assert (solution.status, written) == ("done", [("escalate", A, "billing")])
    first = scripted.requests[0]
    assert "disputed" in first.results[0]
    assert "A learned procedure for this stopped, since the status" in first.text


@pytest.mark.slow
def test_recoveries_become_a_branch_once_there_are_three(library, tools, scripted, written, cli):
    def recover(order):
        scripted.on("act", call("escalate", order_id=order, team="billing"), "I passed it on.")
        id = library.solve(f"Cancel order {order}", tools).episode.id
        assert cli("episodes", "outcome", id, "success", "--library", "library").returncode == 0
        (plain := etude.Library("library", "none")).learn()
        return plain.solve("Cancel order 1300", tools)

    change("UPDATE orders SET status = 'disputed', parcel = NULL")
    assert '"disputed", which the examples never showed' in recover(1001).reason
    assert [recover(order).status for order in (1002, 1003)] == ["handed_back", "done"]
    assert written[-1] == ("escalate", 1300, "billing")


@pytest.mark.slow
@pytest.mark.parametrize("amount", [ITEM["price"], str(ITEM["price"]), 1])
def test_a_write_that_timed_out_is_not_repeated_by_the_model(
    library, tools, scripted, written, amount
):
    def refund_item(item_id, amount):
        written.append(item_id)
        raise TimeoutError("timed out")

    scripted.on("act", call("refund_item", item_id=ITEM["id"], amount=amount), "Please check.")
    library.solve(REFUND, tools | {"refund_item": refund_item})
    assert written == [ITEM["id"]]
    assert "never repeated" in scripted.requests[-1].results[-1]


def test_a_model_may_correct_a_write_that_was_plainly_refused(novice, scripted):
    def set_size(box_id, size):
        return "ok" if size == "large" else "Error: the size must be large"

    tries = [call("set_size", box_id=7, size=size) for size in ("big", "large")]
    scripted.on("act", *tries, "Done.")
    novice.solve("Make box 7 big", [set_size])
    assert scripted.requests[-1].results == ["Error: the size must be large", "ok"]


def test_a_dead_server_loses_no_write(novice, tools, scripted, written):
    cancel = call("cancel_order", order_id=A)
    scripted.on("act", cancel, outage(), cancel, "It is cancelled.")
    first = novice.solve(f"Scrap {A}", tools, key="k")
    assert (first.status, first.messages[-1]["role"]) == ("handed_back", "tool")
    assert novice.solve(f"Scrap {A}", tools, key="k").status == "done"
    assert written == [("cancel_order", A)]


@pytest.mark.parametrize(
    ("request_", "is_made"),
    [
        (f"Do not cancel order {A}", False),
        (f"I no longer want to cancel my order {A}.", False),
        (f"Hold off on cancelling order #{A}, please", False),
        (f"Don't forget to cancel order {A}", True),
        (f"Don't cancel order {A} unless it is pending", True),
        (f"Don't cancel order {B}, I meant {A}", True),
    ],
)
def test_the_model_cannot_make_a_write_that_the_user_forbade(
    novice, tools, scripted, written, request_, is_made
):
    cancel = call("cancel_order", order_id=A)
    scripted.on("act", cancel, cancel, "So be it.")
    novice.solve(request_, tools)
    assert written == [("cancel_order", A)] * is_made
    assert ("the user said" in scripted.requests[1].results[0]) != is_made


def test_a_made_up_id_is_never_written(novice, tools, scripted, written):
    guess = call("cancel_order", order_id=A)
    scripted.on("act", guess, guess, "Which order?")
    novice.solve("Scrap my last order", tools)
    assert written == []
    assert "not in the task or a result" in scripted.requests[-1].results[-1]


@pytest.mark.slow
def test_a_stored_refusal_does_not_vouch_for_the_id_that_it_quotes(
    novice, tools, scripted, written
):
    guess = call("cancel_order", order_id=A)
    scripted.on("act", guess, "Which order?", guess, "I still need its number.")
    scripted.on("facts", lambda request: {"facts": []})
    novice.solve("Scrap my last order", tools, conversation="c1")
    again = novice.solve("Just scrap it", tools, conversation="c1")
    assert written == []
    assert "not in the task or a result" in again.episode.calls[0].result


@pytest.mark.slow
@pytest.mark.parametrize("answer", [None, False, True])
def test_a_write_needs_may_write_or_a_person(learned, tools, scripted, written, answer):
    asked = []
    confirm = None if answer is None else lambda one: asked.append(one.name) or answer
    wary = etude.Library(shutil.copytree(learned, "wary"), scripted.name, may_write=[])
    scripted.on("interpret", lambda request: NO_FIT)
    scripted.on("act", calls(call("get_order", order_id=B), call("escalate", order_id=B, team="x")))
    scripted.on("act", *["Done."] * bool(answer))
    for task in (f"Cancel order {A}", f"Complain about {B}"):
        solution = wary.solve(task, tools, confirm=confirm)
        assert solution.status == ("done" if answer else "handed_back")
        assert solution.episode.calls[0].name == "get_order"
    assert len(written) == 2 * bool(answer)
    assert asked == ([] if answer is None else ["cancel_order", "escalate"])


def test_the_budget_hands_back(tools, scripted):
    Path("small").mkdir()
    Path("small/etude.toml").write_text('read_only = "get_*"\n[budget]\ntask_calls = 2\n')
    scripted.on("act", call("get_order", order_id=A), call("get_order", order_id=B))
    solution = etude.Library("small", scripted.name).solve(NOVEL, tools)
    assert (solution.status, solution.model_calls) == ("handed_back", 2)
    assert [message["role"] for message in solution.messages].count("tool") == 2


@pytest.mark.parametrize("reply", [lambda request: call("get_order", order_id=A), refusal()])
def test_a_model_that_is_stuck_or_refuses_fails_early(novice, tools, scripted, reply):
    scripted.on("act", reply)
    scripted.on("repair", GIVE_UP)
    solution = novice.solve(NOVEL, tools)
    assert solution.status == "failed"
    assert solution.model_calls <= 4


@pytest.mark.slow
def test_a_failed_task_is_tried_again_with_a_note(novice, tools, scripted):
    scripted.on("act", call("list_offers", product="kettles"), "FAILED: none.", "Three do.")
    scripted.on("repair", GIVE_UP)
    scripted.on("reflect", {"note": "Ask for kettle, in the singular."})
    solution = novice.solve(NOVEL, tools, retries=2)
    assert (solution.status, solution.model_calls) == ("done", 5)
    assert "kettles" in scripted.asked("reflect")[0].data["attempt"]
    assert scripted.requests[-1].data["earlier_tries"] == "Ask for kettle, in the singular."
    assert scripted.requests[-1].results == []


def test_a_task_that_wrote_is_not_tried_again(novice, tools, scripted):
    scripted.on("act", call("cancel_order", order_id=A), "FAILED: oops.")
    scripted.on("repair", GIVE_UP)
    assert novice.solve(f"Scrap {A}", tools, retries=2).status == "failed"
    assert "reflect" not in prompts(scripted)


def test_a_success_that_holds_what_its_user_had_forgotten_is_not_shown(novice, tools, scripted):
    scope, fact = {"user": "1"}, "I am allergic to walnuts."
    said = [
        {"role": "user", "content": f"{NOVEL} {fact}"},
        {"role": "assistant", "content": "Acme"},
    ]
    novice.record(said, True, scope=scope)
    keeper = etude.Library(novice._store.folder, "none")
    keeper.remember(fact, scope=scope)
    scripted.on("act", "Acme.", "Acme.")
    novice.solve("Which suppliers stock a steel kettle?", tools, scope=scope)
    assert "walnuts" in scripted.requests[-1].data["similar_task"]
    assert keeper.forget_facts("walnuts", scope=scope)
    novice.solve("Which suppliers stock a copper kettle?", tools, scope=scope)
    assert "walnuts" not in str(scripted.requests[-1].data)


def test_a_similar_success_is_shown_and_stays_in_its_scope(novice, tools, scripted):
    for user, word, success in [("1", "Acme", True), ("1", "Bogus", False), ("2", "Hush", True)]:
        said = [{"role": "user", "content": NOVEL}, {"role": "assistant", "content": word}]
        novice.record(said, success, scope={"user": user})
    scripted.on("act", "Acme.", "Hello.")
    novice.solve("Which suppliers stock a steel kettle?", tools, scope={"user": "1"})
    novice.solve("Sing a sea shanty", tools, scope={"user": "1"})
    similar, unrelated = (request.data for request in scripted.requests)
    assert similar == {"similar_task": f"User: {NOVEL}\nAssistant: Acme"}
    assert unrelated == {}


def test_a_request_past_the_limit_is_not_cut_into_parts(learned, monkeypatch):
    monkeypatch.setattr("etude.match.parts.joints", lambda request: pytest.fail("it was cut"))
    assert "20,000 characters" in etude.Library(learned, "none").solve("x " * 20_000, []).reason
