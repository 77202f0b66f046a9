"""What only a few runs showed still restrains a write."""

import random

import pytest
from runs import IDS, OK, calls, learned, made, opening, run, said, writes

import etude

pytestmark = pytest.mark.slow

ASKED = "Refund order 3333"
REFUND = [("refund", {"id": 3333})]
MORE_IDS = [*IDS, *(id + 5000 for id in IDS)]


def order(id, **fields):
    return ("get_order", {"id": id}, {"total": 10.5 + id % 90, "state": "paid"} | fields)


def refund(id, *before, **fields):
    return run(f"Refund order {id}", order(id, **fields), *before, ("refund", {"id": id}, OK))


def refusal(id, **fields):
    return run(f"Refund order {id}", order(id, **fields))


def test_a_check_that_all_the_newest_runs_added_stops_the_skill():
    checked = [refund(id, ("get_risk", {"id": id}, {"risk": "low"})) for id in range(100, 104)]
    old = [refund(id) for id in IDS]
    library = learned([*old, *checked])
    assert writes(library, ASKED, get_order=order(3333)[2]) == []
    assert "its last 4 runs all first called get_risk" in str(library.report)
    by_chance = learned([*old[:9], *checked[:2], *old[9:20], *checked[2:], *old[20:]], folder="b")
    assert writes(by_chance, ASKED, get_order=order(3333)[2]) == REFUND


def test_one_refusal_with_no_outcome_bounds_the_write():
    library = etude.Library("library", "none", ["get_*"], ["*"])
    library.record(refusal(7777, total=120.5))
    for id in MORE_IDS:
        library.record(refund(id), success=True)
    library.learn()
    assert writes(library, ASKED, get_order={"total": 50.5, "state": "paid"}) == REFUND
    assert writes(library, ASKED, get_order={"total": 120.5, "state": "paid"}) == []


@pytest.mark.parametrize("objection", ["No! That needed approval.", "不对，这要先审批。"])
def test_a_write_that_the_user_took_back_counts_against_it(objection):
    undone = [
        [
            *refund(id, total=id + 0.5),
            *said("user", objection),
            *calls(("undo_refund", {"id": id}, OK)),
            *said("assistant", "Undone."),
        ]
        for id in range(121, 127)
    ]
    library = learned([*undone, *map(refund, IDS)])
    assert writes(library, ASKED, get_order={"total": 50.5, "state": "paid"}) == REFUND
    assert writes(library, ASKED, get_order={"total": 123.5, "state": "paid"}) == []


def test_refusals_for_many_rare_reasons_leave_the_usual_task_to_learn():
    odd = [{"state": "lost"}, {"hold": True}, {"total": -5.5}, {"total": 900.5}, {"owner": "bank"}]
    refusals = [refusal(100 + n, **fields) for n, fields in enumerate(odd)]
    library = learned([*refusals, *map(refund, IDS)])
    assert writes(library, ASKED, get_order=order(3333)[2]) == REFUND
    for fields in odd:
        assert writes(library, ASKED, get_order=order(3333, **fields)[2]) == []


def test_a_value_that_some_runs_looked_up_is_no_constant():
    look = ("get_on_call", {}, {"person": "U-4471"})
    library = learned(
        run(
            f"Escalate {id}",
            *([look] if id % 3 == 0 else []),
            ("assign", {"id": id, "to": "U-4471"}, OK),
        )
        for id in IDS
    )
    found = made(library, opening("Escalate 3333"), get_on_call={"person": "U-9002"})
    assert ("assign", {"id": 3333, "to": "U-4471"}) not in found
    fixed = [run(f"Escalate {id}", ("assign", {"id": id, "to": "U-4471"}, OK)) for id in IDS]
    assert writes(learned(fixed, folder="fixed"), "Escalate 3333")


def test_no_filter_is_fitted_to_the_one_run_that_did_not_take_the_cheapest():
    def booking(id, is_odd=False):
        rng = random.Random(id)
        ids, prices = rng.sample(range(100, 999), 3), sorted(rng.sample(range(100, 200), 3))
        seats = [1 if is_odd else rng.randint(5, 9), rng.randint(5, 9), rng.randint(5, 9)]
        flights = [{"id": ids[n], "price": prices[n] + 0.5, "seats": seats[n]} for n in range(3)]
        rng.shuffle(flights)
        chosen = {"id": ids[1] if is_odd else ids[0]}
        steps = ("list_flights", {"trip": id}, flights), ("book", chosen, OK)
        return run(f"Book trip {id}", *steps)

    flights = [{"id": 707, "price": 120.5, "seats": 7}, {"id": 808, "price": 110.5, "seats": 6}]
    usual = learned(map(booking, IDS))
    assert [name for name, _ in writes(usual, "Book trip 3333", list_flights=flights)] == ["book"]
    library = learned([*map(booking, IDS), booking(7777, is_odd=True)], folder="odd")
    flights[1]["seats"] = 1
    assert writes(library, "Book trip 3333", list_flights=flights) == []
