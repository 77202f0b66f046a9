"""Every run in the scope may count against a pipeline, and repeats of a task count once."""

import json
import random
from pathlib import Path

import pytest
from runs import IDS, OK, calls, learned, opening, run, said, states, writes

import etude

REFUNDED = [("refund", {"order": 7777})]


def order(number, days):
    return ("get_order", {"order": number}, {"days": days})


def refunding(number, days):
    return run(f"Refund order {number}", order(number, days), ("refund", {"order": number}, OK))


def asking_first(number, days):
    asked = [*said("assistant", "It is late. Shall I go on?"), *said("user", "Yes")]
    rest = [*calls(("refund", {"order": number}, OK)), *said("assistant", "Done.")]
    return [*opening(f"Refund order {number}"), *calls(order(number, days)), *asked, *rest]


RECENT = [refunding(number, number % 29 + 1) for number in IDS]


@pytest.mark.slow
@pytest.mark.parametrize("how", ["failed", "asked first"])
def test_runs_that_teach_no_write_still_restrain_one(how):
    late = [(6000 + n, 32 + n) for n in range(8)]
    if how == "failed":
        library = learned(RECENT, failed=[refunding(*one) for one in late])
    else:
        library = learned(RECENT + [asking_first(*one) for one in late])
    assert writes(library, "Refund order 7777", get_order={"days": 10}) == REFUNDED
    assert writes(library, "Refund order 7777", get_order={"days": 33}) == []


@pytest.mark.slow
def test_counter_examples_that_nothing_sets_apart_keep_it_a_candidate():
    library = learned(RECENT + [asking_first(6000 + n, 3 * n + 1) for n in range(8)])
    assert "does not make the same writes" in states(library)["refund-order"]["lacks"]
    assert writes(library, "Refund order 7777", get_order={"days": 10}) == []


def test_repeats_of_one_task_are_one_task():
    def attempt(receipt):
        return run("Refund order 4471", ("refund", {"order": 4471}, {"receipt": f"R{receipt}"}))

    assert states(learned(map(attempt, IDS))) == {}


def test_one_run_without_the_write_makes_no_rule():
    forgot = run("Refund order 6000", order(6000, 60))
    tools = {"get_order": lambda order: {"days": 65}, "refund": lambda order: OK}
    assert learned([*RECENT, forgot]).solve("Refund order 7777", tools).status == "handed_back"


@pytest.mark.slow
def test_a_threshold_stands_once_and_editing_it_moves_every_branch():
    def deciding(number):
        days = random.Random(number).choice([*range(1, 20), *range(40, 60)])
        write = ("refund" if days < 30 else "escalate", {"order": number}, OK)
        return run(f"Refund order {number}", order(number, days), write)

    learned(map(deciding, IDS))
    path = Path("library/skills/refund-order/pipeline.json")
    pipeline = json.loads(path.read_text())
    [(name, bounds)] = pipeline["thresholds"].items()
    assert name == "days"
    assert str(bounds["at_least"]) not in json.dumps(pipeline["steps"])

    pipeline["thresholds"]["days"] = {"at_most": 45, "at_least": 46}
    path.write_text(json.dumps(pipeline))
    assert writes(learned([]), "Refund order 7777", get_order={"days": 45}) == REFUNDED


def test_bounds_that_are_out_of_order_are_refused():
    above = {"above": [1, {"threshold": ["price"]}]}
    pipeline = {
        "format": 2,
        "thresholds": {"price": {"at_most": 150, "at_least": 111.6}},
        "steps": [{"name": "a", "tool": "get_a", "when": above}],
    }
    from etude.skills.pipeline import parse_pipeline

    with pytest.raises(etude.EtudeError, match=r"price: the bounds are out of order"):
        parse_pipeline(json.dumps(pipeline).encode(), "pipeline.json")


@pytest.mark.slow
def test_a_kind_that_cannot_be_compiled_does_not_end_the_round(monkeypatch):
    from etude.learn import tasks

    def failing(examples, *rest, compile_kind=tasks.compile_kind):
        if "refund" in examples[0].writes:
            raise KeyError("odd")
        return compile_kind(examples, *rest)

    monkeypatch.setattr(tasks, "compile_kind", failing)
    library = learned(RECENT + [run(f"Close case {n}", ("close", {"case": n}, OK)) for n in IDS])
    assert "could not compile runs like" in str(library.report)
    assert writes(library, "Close case 7777") == [("close", {"case": 7777})]
