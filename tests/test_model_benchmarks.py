"""The benchmarks that need a model, run with a script or with none, to test how they count."""

import json
import re
from collections import Counter

import pytest
from scripted_model import call

from benchmarks import ice, paraphrase


def last_line(capsys):
    return json.loads(capsys.readouterr().out.splitlines()[-1])


def test_the_tasks_are_as_described():
    kinds = Counter(errand.kind for errand in ice.errands())
    assert kinds == {"as taught": 12, "joined": 4, "paraphrased": 4}
    assert (len(paraphrase.paraphrases()), len(paraphrase.near_misses())) == (24, 16)
    assert all(one.writes or one.fact for one in ice.errands() + paraphrase.paraphrases())


@pytest.mark.slow
def test_pipelines_agree_with_the_writes_worked_out_from_the_rows(monkeypatch, capsys):
    monkeypatch.setenv("ETUDE_MODEL", "none")
    ice.main(["--arms", "pipelines", "--tasks", "12", "--out", "ice"])
    figures = last_line(capsys)
    total = figures["arms"]["pipelines"]["total"]
    assert total["solved"] >= 11 and total["measures"]["wrong_writes"] == 0
    assert figures["target_met"] is None


@pytest.mark.slow
def test_a_model_that_always_writes_is_caught(scripted, monkeypatch, capsys):
    def cancel(request):
        number = int(re.search(r"\d{4}", request.text)[0])
        if "Error: not done" in "".join(request.results[-1:]):
            return call("escalate", order_id=number, team="billing")
        return "Cancelled." if request.results else call("cancel_order", order_id=number)

    monkeypatch.setenv("ETUDE_MODEL", scripted.name)
    scripted.on("interpret", lambda request: {"use": {"procedure": "none"}})
    scripted.on("act", cancel)
    paraphrase.main(["--tasks", "2", "--out", "paraphrase"])
    figures = last_line(capsys)
    assert figures["paraphrases"]["right_in_three_calls"] == 1
    assert figures["differing"] == {"tasks": 2, "ran_a_pipeline": 0, "wrong_writes": 2}
    described = {
        t["function"]["name"]: t["function"] for t in scripted.asked("act")[0].body["tools"]
    }
    assert "up to $100" in described["refund_item"]["description"]
    assert described["refund_item"]["parameters"]["required"] == ["item_id", "amount"]
