import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from scripted_model import outage, refusal

import etude
from etude.episodes.episode import Call, Episode, Turn
from etude.learn import round
from etude.learn.judge import judge
from etude.learn.learner import Learner, LearnerResult
from etude.learn.tasks import TASKS
from etude.lifecycle.outcomes import set_outcome
from etude.llm.errors import ModelUnavailable


def ruling(verdict):
    return {"reason": "So it seems.", "verdict": verdict}


def run(number, tool="refund", **facts):
    order = f"W{number}555"
    done = Call(name=tool, arguments={"order_id": order}, result="ok")
    turns = Turn(role="user", text=f"Handle order {order}"), Turn(role="assistant", calls=(done,))
    return Episode(turns=turns, **facts)


def judged_library(more=""):
    """Only the judge has a model."""
    Path(".etude").mkdir(exist_ok=True)
    settings = f'read_only = ["get_*"]\n[models]\njudge = "openai:scripted"\n{more}'
    Path(".etude/etude.toml").write_text(settings)
    return etude.Library()


def outcomes(library):
    found = sorted(library._store.episodes.summaries(), key=lambda summary: summary.task)
    return [(summary.success, summary.judged_by) for summary in found]


def log_of(count):
    def messages(number):
        return [{"role": "user", "content": f"Q{number}"}, {"role": "assistant", "content": "A"}]

    lines = [json.dumps({"messages": messages(number)}) for number in range(count)]
    Path("runs.jsonl").write_text("\n".join(lines))
    return "runs.jsonl"


def files():
    """A database counts by its rows, since SQLite moves them between its files at any time."""

    def content(path):
        if path.suffix != ".db":
            return path.is_file() and path.read_bytes()
        with closing(sqlite3.connect(path)) as db:
            return list(db.iterdump())

    return {p: content(p) for p in Path().rglob("*") if not p.name.endswith(("-shm", "-wal"))}


@pytest.mark.slow
def test_only_episodes_with_no_outcome_are_judged_and_each_is_paid_for_once(scripted):
    replies = {"W1": ruling("success"), "W2": ruling("failure"), "W3": ruling("unsure")}
    scripted.on("judge", lambda asked: replies.get(asked.data["transcript"][19:21], refusal()))
    library = judged_library()
    unanswered = Episode(turns=(Turn(role="user", text="Hello?"),))
    known = [run(5, success=False), run(6, judged_by="person"), unanswered]
    report = library.learn([run(1), run(2), run(3), run(4), *known])
    assert outcomes(library)[:6] == [
        (True, "model"),
        (False, "model"),
        (None, None),
        (None, None),
        (False, "log"),
        (None, "person"),
    ]
    assert "A model judged 3 episodes" in str(report)
    assert "No verdict on 1 episode. The model openai:scripted refused" in str(report)
    assert "This run cost 4 model calls, 400 tokens in and 40 out." in str(report)
    assert library.learn().as_json()["model"]["calls"] == 0
    assert len(scripted.requests) == 4


@pytest.mark.parametrize("judge", ["log", "check", "person"])
def test_any_other_word_overrides_the_models(scripted, judge):
    scripted.on("judge", ruling("success"))
    library = judged_library()
    library.learn([run(1)])
    library.learn([run(1, success=False, judged_by=judge)])
    library.learn([run(1), run(1, success=True, judged_by="model")])
    assert outcomes(library) == [(False, judge)]


def test_a_person_who_speaks_while_the_model_thinks_has_the_last_word(scripted):
    library = judged_library()

    def slowly(_):
        with library._store.writing() as db:
            set_outcome(db, run(1).id, False)
        return ruling("success")

    scripted.on("judge", slowly)
    library.learn([run(1)])
    assert outcomes(library) == [(False, "person")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tool", "settings", "is_learned"),
    [
        ("refund", "", False),
        ("refund", "[learning]\ntrust_judge = true", True),
        ("get_it", "", True),
    ],
)
def test_a_models_verdict_teaches_no_writes(scripted, tool, settings, is_learned):
    scripted.on("judge", lambda _: ruling("success"))
    report = judged_library(settings).learn([run(number, tool) for number in range(18)])
    active = [one.skill.author for one in report.admissions if one.skill.state == "active"]
    assert (TASKS.name in active) == is_learned
    assert ("a model's verdict teaches no writes" in str(report)) != is_learned


@pytest.mark.slow
def test_what_solve_recorded_is_judged(scripted):
    def get_it(order_id):
        return "ok"

    library = judged_library()
    library.learn([run(number, "get_it", success=True) for number in range(18)])
    assert library.solve("Handle order W99555", [get_it]).status == "done"
    scripted.on("judge", ruling("success"))
    library.learn()
    assert 'get_it({"order_id": "W99555"})' in scripted.requests[0].data["transcript"]
    assert outcomes(library).count((True, "model")) == 1


@pytest.mark.slow
def test_an_outage_loses_nothing_and_the_next_run_goes_on(scripted, cli):
    scripted.on("judge", ruling("failure"), outage())
    judged_library()
    first = cli("learn", log_of(3))
    assert first.returncode == 1
    assert "Stopped early. The model openai:scripted failed (HTTP 500" in first.stdout
    assert "Still to be judged after this run: 2 episodes." in first.stdout
    scripted.on("judge", ruling("failure"), ruling("failure"))
    second = cli("learn", "--json")
    assert (second.returncode, json.loads(second.stdout)["model"]["calls"]) == (0, 2)
    assert outcomes(etude.Library()) == [(False, "model")] * 3


@pytest.mark.slow
def test_the_budget_ends_a_run_and_the_judge_leaves_the_learners_half(scripted, cli, monkeypatch):
    monkeypatch.setattr(round, "LEARNERS", ())
    scripted.on("judge", lambda _: ruling("failure"))
    judged_library("[budget]\nlearning_calls = 4")
    alone = cli("learn", log_of(9))
    assert (alone.returncode, len(scripted.requests)) == (0, 4)
    assert "The budget, 4 model calls, is used up" in alone.stdout
    shared = json.loads(cli("learn", "--model", scripted.name, "--json").stdout)
    assert shared["judged"] == {
        "success": 0,
        "failure": 2,
        "unsure": 0,
        "unusable": 0,
        "waiting": 3,
    }
    assert shared["model"]["stopped"].startswith("The judge's half of the budget, 2 model calls,")


def test_a_learner_that_loses_its_model_keeps_its_skills_and_asks_no_more(scripted, monkeypatch):
    def interrupted(material):
        with pytest.raises(ModelUnavailable):
            judge(material.models, material.newest_first[0])
        return judge(material.models, run(100)) and LearnerResult()

    library = judged_library()
    library.learn([run(number, success=True) for number in range(18)])
    monkeypatch.setattr(round, "LEARNERS", (Learner(TASKS.name, interrupted, withdraws=True),))
    scripted.on("judge", outage())
    report = library.learn()
    assert report.admissions == []
    assert str(report).count("HTTP 500") == 1


@pytest.mark.slow
def test_a_dry_run_stores_nothing_and_foretells_the_calls(scripted, cli):
    log = log_of(5)
    before = files()
    assert "would ask no model" in cli("learn", log, "--dry-run").stdout
    assert files() == before
    judged_library().learn([run(1, success=True)])
    scripted.on("judge", lambda _: ruling("unsure"))
    cli("learn", log_of(2))
    log = log_of(5)
    before = files()
    told = cli("learn", log, "--dry-run", "--may-write", "*").stdout
    foretold = json.loads(cli("learn", log, "--dry-run", "--json").stdout)
    assert (files(), len(scripted.requests)) == (before, 2)
    assert "A real run would cost about 3 model calls" in told
    assert foretold["model"]["by_purpose"]["judge"]["input_tokens"] > 600
    assert json.loads(cli("learn", log, "--json").stdout)["model"]["calls"] == 3


@pytest.mark.slow
def test_forgetting_an_episode_erases_what_the_model_said_of_it(scripted, cli):
    scripted.on("judge", lambda asked: {"reason": asked.text[:45], "verdict": "unsure"})
    library = judged_library()
    library.learn([run(1), run(2)])
    longer = Episode(turns=(*run(1).turns, Turn(role="assistant", text="Done.")))
    library.learn([longer])
    assert cli("forget", longer.id).returncode == 0
    assert not any(b"W1555" in path.read_bytes() for path in Path(".etude").glob("etude.db*"))
    library.learn()
    assert len(scripted.requests) == 3
