"""Requests as people and programs send them: freely worded, joined, or as JSON."""

import json
import random
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from runs import IDS, OK, learned, made, opening, run, writes

from etude.match.clauses import clauses_of

CANCELLED = [("cancel_order", {"order_id": 7777})]


def cancelling(wording):
    return [
        run(
            wording(number),
            ("get_order", {"order_id": number}, {"status": "open"}),
            ("cancel_order", {"order_id": number}, OK),
        )
        for number in IDS
    ]


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    closing = [run(f"Close ticket {n}", ("close_ticket", {"ticket": n}, OK)) for n in IDS]
    chinese = [run(f"退掉包裹{n}", ("return_parcel", {"parcel": n}, OK)) for n in IDS]
    runs = cancelling("Cancel order {}".format) + closing + chinese
    return learned(runs, folder=tmp_path_factory.mktemp("desk"))


@pytest.mark.parametrize(
    "text",
    [
        "Cancel order 7777. Regards, Ann",
        "Hello team,\n\nI'd like to cancel order 7777.\n\nMany thanks\nAnn Lee",
        "Dear Support, could you cancel my order #7777? Thanks in advance!",
        "I need to cancel order 7777. Can you do that for me please?",
    ],
)
def test_greetings_and_signatures_change_nothing(desk, text):
    assert writes(desk, text, get_order={"status": "open"}) == CANCELLED


def test_they_change_nothing_in_chinese(desk):
    assert writes(desk, "您好，请退掉包裹7777。谢谢，王芳") == [("return_parcel", {"parcel": 7777})]
    assert writes(desk, "退掉包裹7777。谢谢，先放着") == []


@pytest.mark.parametrize(
    "clause",
    ["Ask my wife about it", "Only the lamp", "Thanks. Scratch That", "All of them", "It is 8888"],
)
def test_a_leftover_clause_stops_the_write_and_not_the_read(desk, clause):
    text = f"Cancel order 7777. {clause}"
    found = made(desk, opening(text), get_order={"status": "open"})
    assert found == [("get_order", {"order_id": 7777})]
    assert clause.rpartition(". ")[2] in desk.solve(text, {}).reason


def test_a_request_that_joins_two_is_done_with_no_model(desk):
    text, both = "Cancel order 7777 and then close ticket 88", ("close_ticket", {"ticket": 88})
    assert writes(desk, text, get_order={"status": "open"}) == [*CANCELLED, both]
    tools = {
        "get_order": lambda order_id: {"status": "open"},
        "cancel_order": lambda order_id: OK,
        "close_ticket": lambda ticket: OK,
    }
    solution = desk.solve(text, tools)
    assert (solution.status, len(solution.episode.calls)) == ("done", 3)


def test_a_request_that_says_the_same_twice_writes_once(desk):
    assert writes(desk, "Close ticket 88 and then close ticket 88") == [
        ("close_ticket", {"ticket": 88})
    ]


@pytest.mark.slow
def test_small_talk_is_passed_over_if_it_is_like_the_examples_and_is_never_stored():
    rng = random.Random(0)

    def wording(number):
        who, did = rng.choice(["sister", "boss", "friend"]), rng.choice(["liked", "visited"])
        secret = " My asthma returned." * (number == IDS[0])
        what = rng.choice(["shop", "site", "stall", "advert"])
        return f"My {who} {did} your {what}. Cancel order {number}.{secret}"

    library = learned(cancelling(wording))
    order = {"get_order": {"status": "open"}}
    assert writes(library, "Your boss visited my shop. Cancel order 7777", **order) == CANCELLED
    assert writes(library, "Cancel order 7777", **order) == CANCELLED
    assert writes(library, "My boss disputes this. Cancel order 7777", **order) == []
    files = [path.read_text() for path in Path("library/skills").rglob("*.*")]
    assert "Cancel order {order_id}" in "".join(files)
    assert "asthma" not in "".join(files)


def event(kind, number, **more):
    customer = {"id": f"cus_{number}", "attempts": number % 2}
    return {"id": f"evt_{number * 7}", "type": kind, "data": {"customer": customer}, **more}


@pytest.mark.slow
def test_a_json_request_is_read_as_fields():
    tools = {"invoice.failed": "suspend", "invoice.paid": "thank"}
    library = learned(
        run(event(kind, n + at), (tool, {"customer": f"cus_{n + at}"}, OK))
        for n in IDS
        for at, (kind, tool) in enumerate(tools.items())
    )
    for kind, tool in tools.items():
        assert writes(library, event(kind, 7777)) == [(tool, {"customer": "cus_7777"})]
    pretty = json.dumps(dict(reversed(event("invoice.paid", 7777).items())), indent=2)
    assert writes(library, pretty) == [("thank", {"customer": "cus_7777"})]
    assert writes(library, event("invoice.voided", 7777)) == []
    assert writes(library, event("invoice.failed", 7777, test=True)) == []


@settings(max_examples=200)
@given(st.text(alphabet="ab 1.,;?\n。中-—", max_size=40))
def test_clauses_are_in_order_and_lose_no_word(text):
    places = clauses_of(text)
    assert [edge for place in places for edge in place] == sorted(sum(places, ()))
    kept = "".join(text[start:end] for start, end in places)
    assert [c for c in kept if c.isalnum()] == [c for c in text if c.isalnum()]


@pytest.mark.slow
def test_greetings_do_not_split_one_of_two_tasks():
    asks = {
        "refund": ["Refund order {}", "Order {} is damaged, I want my money back"],
        "resend": ["Resend order {}", "Order {} is damaged, please send a new one"],
    }
    rng, runs = random.Random(0), []
    for id in range(1000, 1060):
        tool = rng.choice(list(asks))
        request = rng.choice(["", "Hi, "]) + rng.choice(asks[tool]) + rng.choice(["", " Thanks"])
        runs.append(run(request.format(id), (tool, {"id": id}, OK)))
    library = learned(runs)
    for tool, wordings in asks.items():
        for wording in wordings:
            assert writes(library, f"Hi, {wording.format(3333)}") == [(tool, {"id": 3333})]
