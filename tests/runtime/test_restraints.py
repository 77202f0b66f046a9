"""What a model would have been told, outside the request and the results, restrains a write."""

import pytest
from runs import IDS, OK, learned, opening, run, writes

import etude

pytestmark = pytest.mark.slow

ASKED = "Refund order 3333"
REFUND = [("refund", {"id": 3333})]


def refund(id):
    return run(f"Refund order {id}", ("refund", {"id": id}, OK))


def tool(name, description, unit="The order's number."):
    parameters = {"type": "object", "properties": {"id": {"type": "integer", "description": unit}}}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


TOOLS = [tool("refund", "Refund an order."), tool("get_weather", "Today's weather.")]
CHANGES = {
    "its description": [tool("refund", "Refund an order, once the user has confirmed.")],
    "an argument's": [tool("refund", "Refund an order.", "The invoice's number.")],
    "a tool that speaks of it": [*TOOLS, tool("get_risk", "Call this before any refund.")],
    "the same in Chinese": [*TOOLS, tool("get_risk", "退款之前必须先调用。")],
}


@pytest.fixture
def library():
    return learned(map(refund, IDS))


@pytest.fixture
def described():
    library = etude.Library("library", "none", ["get_*"], ["*"])
    for id in IDS:
        library.record(refund(id), success=True, tools=TOOLS)
    library.learn()
    return library


def solve(library, request, **options):
    made = []
    tools = {"refund": lambda id: made.append(("refund", {"id": id})) or OK}
    return library.solve(request, tools, **options), made


@pytest.mark.parametrize("change", CHANGES)
def test_a_tool_that_is_described_otherwise_is_not_written_with(described, change):
    assert writes(described, ASKED, tools=CHANGES[change]) == []


def test_other_tools_may_come_and_go(described):
    for tools in (None, TOOLS, TOOLS[:1], [*TOOLS, tool("get_time", "The time.")], ["refund"]):
        assert writes(described, ASKED, tools=tools) == REFUND


def test_runs_under_a_new_description_teach_the_next_version(described):
    new = CHANGES["an argument's"]
    for id in IDS:
        steps = ("refund", {"id": id + 5000, "kind": "invoice"}, OK)
        described.record(run(f"Refund order {id + 5000}", steps), success=True, tools=new)
    assert "has moved" in str(described.learn())
    new[0]["function"]["parameters"]["additionalProperties"] = True
    assert writes(described, ASKED, tools=new) == [("refund", {"id": 3333, "kind": "invoice"})]
    assert writes(described, ASKED, tools=TOOLS) == []


@pytest.mark.parametrize(
    "rule",
    ["When a customer asks for a refund, escalate to a manager.", "如果客户要退款，先请示经理。"],
)
def test_a_taught_rule_stops_the_write_until_the_pipeline_is_approved(library, rule, cli):
    library.teach("When a customer is angry, apologise first.")
    assert writes(library, ASKED) == REFUND
    assert "stops the writes of refund-order" in cli("teach", rule, "--library", "library").stdout
    solution, made = solve(library, ASKED)
    assert (made, writes(library, ASKED)) == ([], [])
    assert "etude approve refund-order" in solution.reason
    assert cli("approve", "refund-order", "--library", "library").returncode == 0
    assert writes(library, ASKED) == solve(library, ASKED)[1] == REFUND


def test_a_rule_of_one_scope_leaves_the_others_alone(library):
    library.teach("Never refund anything.", scope={"tenant": "globex"})
    assert solve(library, ASKED, scope={"tenant": "globex"})[1] == []
    assert solve(library, ASKED, scope={"tenant": "acme"})[1] == REFUND


def test_a_write_is_not_repeated_by_a_later_task_of_its_conversation(library):
    assert solve(library, ASKED, conversation="c")[1] == REFUND
    assert solve(library, ASKED, conversation="c")[1] == []
    assert library.next_calls(opening(ASKED), conversation="c") == []
    assert library.next_calls(opening(ASKED), conversation="another")
    assert solve(library, "Refund order 4444", conversation="c")[1]


def test_an_earlier_request_that_denied_something_stops_the_writes(library):
    solve(library, "What a fine day", conversation="c")
    assert solve(library, ASKED, conversation="c")[1] == REFUND
    solve(library, "Just tell me what you would do next. Change nothing.", conversation="c")
    assert solve(library, "Refund order 4444", conversation="c")[1] == []


def test_an_edit_of_a_learned_pipeline_does_not_exempt_it_from_later_rules(library):
    notes = library._store.folder / "skills/refund-order/SKILL.md"
    notes.write_text(notes.read_text() + "\nAnn looks after this.\n")
    library = etude.Library("library", "none", ["get_*"], ["*"])
    assert solve(library, ASKED)[1] == REFUND
    library.teach("Ask a manager before any refund.")
    assert solve(library, "Refund order 3334")[1] == []
