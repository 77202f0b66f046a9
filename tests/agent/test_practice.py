"""`etude practise` and `etude learn --environment`, with a scripted model."""

import json
import re
import sys
from pathlib import Path

import lending
import pytest
from lending import ALWAYS_CHARGES, RIGHT, Desk, asking, binds, settling, writes
from scripted_model import call

import etude

BRANCH = '''
def branch_of(loan_id: str) -> str:
    """The branch that has a loan."""
    return get_loan(loan_id=loan_id)["city"]
'''


def acts(request):
    """An agent that knows the desk's rules."""
    task = request.messages[1]["content"]
    loan_id = re.search(r"L-\d+", task)[0]
    if not request.results:
        return call("get_loan", loan_id=loan_id)
    row = json.loads(request.results[0])
    if "branch" in task:
        return f"It is in {row['city']}."
    if row["days_late"] and len(request.results) == 1:
        return call("charge", member=row["member"], amount=row["days_late"] ** 2 + 7)
    return "Closed." if "closed" in request.results else call("close_loan", loan_id=loan_id)


@pytest.fixture
def practise(scripted, cli, monkeypatch):
    scripted.on("act", acts)
    scripted.on("bind", binds)

    def run(desk, *options, command=("practise",)):
        monkeypatch.setattr(lending, "desk", desk, raising=False)
        done = cli(*command, "lending:desk", "--model", scripted.name, *options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout) if "--json" in options else done.stdout

    return run


def skills():
    return {
        skill.name: skill for skill in etude.Library(".etude")._store.skills.load(form="program")
    }


def two_kinds():
    return Desk([*map(settling, range(100, 120)), *map(asking, range(200, 220))])


@pytest.mark.slow
def test_each_kind_is_practised_until_it_has_a_program(practise, scripted):
    scripted.on("curriculum", lambda asked: {"task": 1 + ("2. Which" in asked.data["tasks"])})
    scripted.on("induce", writes(BRANCH, "branch_of"), writes(ALWAYS_CHARGES))
    scripted.on("hone", {"code": RIGHT})
    told = practise(two_kinds())
    assert "Practised 2 tasks:\n  solved  Which branch" in told
    assert "settle-loan  new: precision 1.00 on 18 unseen tasks in the environment" in told
    assert "Nothing is left to practise." in told
    assert {(s.state, s.evidence.verified_by) for s in skills().values()} == {
        ("active", "environment")
    }
    assert "def branch_of(loan_id: str)" in scripted.asked("induce")[1].data["skills"]
    assert "the task's check failed" in scripted.asked("hone")[0].data["what_was_wrong"]
    paid = len(scripted.requests)
    assert practise(two_kinds(), "--json")["tasks"] == [] and len(scripted.requests) == paid


@pytest.mark.slow
def test_a_new_program_builds_on_an_old_one(practise, scripted):
    scripted.on("induce", writes(BRANCH, "branch_of"))
    practise(Desk([*map(asking, range(200, 220))]))
    built = RIGHT.replace('"closed"', 'f"It goes back to {branch_of(loan_id)}."')
    scripted.on("induce", writes(built))
    practise(two_kinds())
    library, desk = etude.Library(".etude", None, ["get_*"], ["*"]), Desk()
    assert lending.loan(500)["city"] in library.run("settle-loan", desk.tools(), loan_id="L-500")


@pytest.mark.slow
def test_failures_steer_the_choice_and_a_hopeless_kind_is_left(practise, scripted):
    scripted.on("act", lambda request: "FAILED: too hard.")
    scripted.on("reflect", lambda request: {"note": "Try harder."})
    scripted.on("curriculum", lambda request: {"task": 1})
    found = practise(two_kinds(), "--json")
    assert [one["solved"] for one in found["tasks"]] == [False] * 6 and found["next"] == []
    assert found["tasks"][0]["request"] in scripted.asked("curriculum")[1].data["failed"]
    assert not scripted.asked("induce")


@pytest.mark.slow
def test_the_budget_holds_and_a_task_that_it_cut_short_is_tried_again(practise, scripted):
    found = practise(Desk(), "--calls", 2, "--json")
    assert len(scripted.requests) == found["model"]["calls"] == 2
    assert "2 model calls, is used up" in found["model"]["stopped"]
    assert "Settle loan L-100" in practise(Desk(), "--dry-run")


def test_a_dry_run_asks_and_stores_nothing(practise, scripted):
    desk = two_kinds()
    assert len(practise(desk, "--dry-run", "--json")["next"]) == 2
    assert not scripted.requests and not desk.resets and not Path(".etude").exists()


def test_practice_needs_a_model(cli):
    done = cli("practise", "lending:Desk")
    assert done.returncode == 1 and "Practice needs a model" in done.stderr


@pytest.mark.slow
def test_too_few_tasks_to_test_on_are_named_and_not_paid_for(practise, scripted):
    told = practise(Desk([*map(settling, range(100, 110))]), "--tasks", 1)
    assert "takes 15 other tasks of its kind" in told and not scripted.asked("induce")


@pytest.mark.slow
def test_a_check_that_anything_passes_admits_nothing(practise, scripted):
    class Lax(Desk):
        def check(self, errand, answer):
            return True

    scripted.on("induce", writes(RIGHT))
    assert "doing nothing would have passed" in practise(Lax(), "--tasks", 1)
    assert skills()["settle-loan"].state == "candidate"


@pytest.mark.slow
def test_a_write_that_no_test_reaches_is_not_admitted(practise, scripted):
    code = RIGHT.replace('loan["days_late"] > 0', 'loan["days_late"] > 99')
    scripted.on("induce", writes(code))
    scripted.on("hone", *({"code": code.replace("99", str(n))} for n in (96, 97, 98)))
    told = practise(Desk([*map(settling, range(102, 162, 3))]), "--tasks", 1)
    assert "it may call charge, a write that no passing test made" in told


@pytest.mark.slow
def test_a_program_that_the_environment_now_fails_is_repaired(practise, scripted):
    class Renamed(Desk):
        def get_loan(self, loan_id: str) -> dict:
            row = super().get_loan(loan_id)
            return {"reader" if key == "member" else key: value for key, value in row.items()}

    scripted.on("induce", writes(RIGHT))
    practise(Desk())
    scripted.on("hone", {"code": RIGHT.replace('["member"]', '["reader"]')})
    assert "settle-loan  revised" in practise(Renamed())
    assert '"reader"' in scripted.asked("hone")[0].data["what_the_code_did"]
    assert (skills()["settle-loan"].version, skills()["settle-loan"].state) == (2, "active")


@pytest.mark.slow
def test_one_logged_run_is_enough_where_there_is_an_environment(practise, scripted):
    scripted.on("induce", writes(RIGHT))
    log = lending.log(Path("runs.jsonl"), [settling(700)])
    Path(".etude").mkdir()
    Path(".etude/etude.toml").write_text("[learning]\nforms = []\nfacts = false\n")
    command = ("learn", log, "--read-only", "get_*", "--environment")
    assert "on 20 unseen tasks in the environment" in practise(Desk(), command=command)
    told = practise(Desk(), "--scope", "site=other", command=("learn", "--environment"))
    assert "The environment was not used" in told


@pytest.mark.slow
def test_a_write_that_only_the_tool_stopped_is_a_wrong_write(practise, scripted):
    class Strict(Desk):
        def charge(self, member: str, amount: int) -> str:
            if amount == 7:
                raise ValueError("nothing is owed")
            return super().charge(member, amount)

    scripted.on("induce", writes(ALWAYS_CHARGES))
    scripted.on("hone", {"code": RIGHT})
    practise(Strict(), "--tasks", 1)
    assert "nothing is owed" in scripted.asked("hone")[0].data["what_was_wrong"]


@pytest.mark.slow
def test_tests_from_an_environment_still_pass_where_the_library_names_no_reads(practise, scripted):
    scripted.on(
        "induce", writes(RIGHT.replace("    if loan", "    get_loan(loan_id)\n    if loan"))
    )
    practise(Desk())
    etude.Library(".etude").learn()
    skill = skills()["settle-loan"]
    assert (skill.state, skill.evidence.verified_by) == ("active", "environment")


@pytest.mark.slow
def test_what_a_pipeline_does_is_not_practised(demo_shop, cli):
    cli("retire", "track-order")
    Path("few.py").write_text(
        "from examples.environment import *\nshop = Shop(taught_errands(2))\n"
        "tracked = [one.request for one in shop.tasks() if 'track' in one.kind]"
    )
    [left] = json.loads(cli("practise", "few.py:shop", "--dry-run", "--json").stdout)["next"]
    assert left in sys.modules["few"].tracked
