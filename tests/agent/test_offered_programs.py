"""The agent is offered a few programs as tools. The model here is scripted."""

from pathlib import Path

import pytest
from program_samples import write_program
from scripted_model import call

import etude

PAY_BACK = '''
def pay_back(order_id: str, tags: list[str] | None = None):
    """Refund an order in full."""
    return refund(order_id, get_order(order_id)["total"])
'''
TASK = "Refund order A-1042"


@pytest.fixture
def refunds():
    return []


@pytest.fixture
def tools(refunds):
    def get_order(order_id: str):
        return {"total": 20, "notes": "a long record"}

    def refund(order_id: str, amount: float):
        refunds.append((order_id, amount))
        return {"refunded": amount}

    return [get_order, refund]


def library_with(scripted, may_write=("refund",), **programs):
    library = etude.Library("lib", scripted.name, read_only=["get_*"], may_write=may_write)
    for name, source in {"pay_back": PAY_BACK, **programs}.items():
        about = "Water the plants." if name == "water" else "Refund an order."
        write_program(Path("own"), name.replace("_", "-"), source, description=about)
    library.add("own")
    return library


def acts(scripted):
    return [request for request in scripted.requests if request.prompt == "act"]


def test_one_call_of_a_program_stands_for_its_own_calls(scripted, tools, refunds):
    scripted.on("act", call("pay_back", order_id="A-1042"), "Refunded.")
    solution = library_with(scripted).solve(TASK, tools)
    assert (solution.status, refunds) == ("done", [("A-1042", 20)])
    assert [c.name for c in solution.episode.calls] == ["get_order", "refund", "pay_back"]
    assert "a long record" in solution.episode.calls[0].result
    first, second = acts(scripted)
    [spec] = [t["function"] for t in first.body["tools"] if t["function"]["name"] == "pay_back"]
    assert spec["description"] == "Refund an order in full."
    assert spec["parameters"]["properties"]["order_id"] == {"type": "string"}
    assert "a long record" not in second.text and '"refunded": 20' in second.text


def test_only_a_few_that_bear_on_the_task_and_can_run_are_offered(scripted, tools):
    others = {f"refund_{n}": f"def refund_{n}():\n    return get_order('A')" for n in "abcd"}
    others |= {"water": "def water():\n    return 1", "refund_it": "def refund_it():\n    post()"}
    scripted.on("act", "Nothing to do.")
    library_with(scripted, **others).solve(TASK, tools)
    offered = set(acts(scripted)[0].tools) & {"pay_back", *others}
    assert len(offered) == 3 and offered.isdisjoint({"water", "refund_it"})


@pytest.mark.slow
@pytest.mark.parametrize(
    "order",
    [("pay_back", "pay_back"), ("pay_back", "refund"), ("refund", "pay_back")],
    ids="-".join,
)
def test_no_write_is_repeated_between_a_program_and_the_model(scripted, tools, refunds, order):
    replies = {
        "pay_back": call("pay_back", order_id="A-1042"),
        "refund": call("refund", order_id="A-1042", amount=20),
    }
    scripted.on("act", *map(replies.get, order), "Refunded.")
    solution = library_with(scripted).solve(TASK, tools)
    assert refunds == [("A-1042", 20)]
    assert "never repeated" in solution.episode.calls[-1].result


def test_a_made_up_id_does_not_reach_a_program_that_writes(scripted, tools, refunds):
    scripted.on("act", call("pay_back", order_id="Z-9999"), "I could not.")
    solution = library_with(scripted).solve(TASK, tools)
    assert refunds == [] and "not in the task or a result" in solution.episode.calls[0].result


@pytest.mark.slow
def test_a_write_that_is_not_allowed_is_handed_back_unless_it_is_confirmed(
    scripted, tools, refunds
):
    reply = call("pay_back", order_id="A-1042")
    scripted.on("act", reply, reply, "Refunded.")
    library = library_with(scripted, may_write=())
    assert (library.solve(TASK, tools).status, refunds) == ("handed_back", [])
    assert library.solve(TASK, tools, confirm=lambda call: True).status == "done"
    assert refunds == [("A-1042", 20)]


@pytest.mark.slow
def test_a_key_resumes_without_repeating_a_programs_write(scripted, tools, refunds):
    scripted.on("act", *[call("pay_back", order_id="A-1042"), "Refunded."] * 2)
    library = library_with(scripted)
    assert [library.solve(TASK, tools, key="k").status for _ in range(2)] == ["done", "done"]
    assert refunds == [("A-1042", 20)]
