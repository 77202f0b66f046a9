"""Pipelines from the agent's own leaves: by a model from one, and by the compiler from many."""

import json
from pathlib import Path

import pytest
from scripted_model import call

import etude

LOAN = {"name": "loan", "value": "L-1001"}
RULE = {"tool": "renew", "only_if": "nobody has reserved the book"}


@pytest.fixture
def renewed():
    return []


@pytest.fixture
def tools(renewed):
    return {
        "get_loan": lambda loan: {"copy": f"B{int(loan[2:]) * 7}", "reserved": False},
        "renew": lambda copy: renewed.append(copy) or "renewed",
    }


@pytest.fixture
def library(scripted):
    Path("library").mkdir()
    settings = 'read_only = "get_*"\nmay_write = "*"\n[learning]\nforms = ["pipeline"]\n'
    Path("library/etude.toml").write_text(settings)
    scripted.on("judge", lambda request: {"reason": "It is renewed.", "verdict": "success"})
    return etude.Library("library", scripted.name)


def renewing(number):
    return call("get_loan", loan=f"L-{number}"), call("renew", copy=f"B{number * 7}"), "Renewed."


def skills(cli):
    listed = json.loads(cli("skills", "--library", "library", "--json").stdout)
    return {skill["name"]: skill for skill in listed if "ahead" not in skill["name"]}


@pytest.mark.slow
def test_one_leaf_becomes_a_candidate_that_a_person_may_approve(
    library, tools, scripted, renewed, cli
):
    scripted.on("act", *renewing(1001))
    scripted.on("sketch", {"variables": [LOAN], "rules": [RULE]})
    library.solve("Renew loan L-1001", tools)
    library.learn()
    library.learn()
    [asked] = scripted.asked("sketch")
    assert (asked.data["request"], asked.data["writes"]) == ("Renew loan L-1001", "renew")
    [(name, skill)] = skills(cli).items()
    assert skill["state"] == "candidate"
    assert b"1001" not in library._store.skills.find(name).files["pipeline.json"]
    cli("approve", name, "--library", "library")
    scripted.on("choose", {"edge": "A"})
    assert library.solve("Renew loan L-2002", tools).model_calls == 1
    assert renewed == ["B7007", "B14014"]
    assert RULE["only_if"] in scripted.asked("choose")[0].data["edges"]


@pytest.mark.slow
def test_a_sketch_that_would_replay_a_recorded_value_is_refused(library, tools, scripted, cli):
    scripted.on("act", *renewing(1001))
    scripted.on("sketch", {"variables": [], "rules": []})
    library.solve("Renew loan L-1001", tools)
    assert any("refused" in reason for reason in library.learn().no_task)
    assert skills(cli) == {}


@pytest.mark.slow
def test_the_leaves_of_many_plans_are_compiled(library, tools, scripted, renewed, cli):
    for first in range(1001, 1017, 2):
        loans = (first, first + 1)
        plan = [{"goal": f"Renew loan L-{number}", "milestones": []} for number in loans]
        scripted.on("plan", {"goals": plan})
        scripted.on("act", *renewing(first), *renewing(first + 1))
        id = library.solve(f"Extend L-{first}, then L-{first + 1}", tools).episode.id
        cli("episodes", "outcome", id, "success", "--library", "library")
    library.learn()
    assert [skill["state"] for skill in skills(cli).values()] == ["active"]
    assert library.solve("Renew loan L-3000", tools).model_calls == 0
    assert renewed[-1] == "B21000"
