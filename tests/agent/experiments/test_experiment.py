"""`etude experiment`. The model is a script, so these test the bookkeeping, not any arm's worth."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from filelock import FileLock
from scripted_model import call, outage

import etude
from etude.store.database import Store
from examples import teacher
from examples.recording import write_log

ROOT = Path(__file__).resolve().parents[3]
LAMPS = """
import os, signal

class Lamps:
    read_only = []
    may_write = ["switch_on"]

    def tasks(self):
        print("Counting the rooms")
        for room in range(101, 141):
            kind = "odd" if room % 2 else "even"
            yield {"request": f"Light room {room}", "kind": kind, "room": room}

    def reset(self, task):
        self.lit = []

    def tools(self):
        return [self.switch_on]

    def check(self, task, answer):
        return self.lit == [task["room"]]

    def measure(self, task):
        if os.environ.get("DIE_AT") == str(task["room"]):
            os.kill(os.getpid(), signal.SIGKILL)
        return {"lamps_lit": len(self.lit)}

    def switch_on(self, room: int):
        self.lit.append(room)
        return "On."
"""


def room_in(request):
    return int(re.search(r"Light room (\d+)", request.text)[1])


def able(request):
    return "It is lit." if request.results else call("switch_on", room=room_in(request))


def lazy_in_odd_rooms(request):
    return "It is probably lit." if room_in(request) % 2 else able(request)


@pytest.fixture
def run(cli, scripted):
    """Runs the lamps in the named arms, or in one arm, `own`, that has these settings."""
    Path("lamps.py").write_text(LAMPS)
    scripted.on("act", able)

    def run(*options, arms="react", own=None, tasks=6):
        if own is not None:
            Path("arms.toml").write_text(f"format = 1\n[arms.own]\n{own}\n", encoding="utf-8")
        chosen = ("--arms", arms if own is None else "arms.toml", "--tasks", tasks)
        return cli("experiment", "lamps.py:Lamps", "--model", scripted.name, *chosen, *options)

    return run


def figures(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["arms"]


def outcomes(arm):
    return sorted(
        (one.task, one.success, one.judged_by)
        for one in Store(Path("experiment/arms", arm, "library")).episodes.summaries()
    )


def steps(arm):
    lines = Path("experiment/arms", arm, "steps.jsonl").read_text("utf-8").splitlines()
    return list(map(json.loads, lines))


@pytest.mark.slow
def test_an_arm_that_learns_stops_paying(run):
    found = figures(run("--json", "--every", 20, arms="react,pipelines", tasks=30))
    react, pipelines = found["react"], found["pipelines"]
    assert (react["total"]["solved"], pipelines["total"]["solved"]) == (30, 30)
    assert (react["total"]["calls"], pipelines["total"]["calls"]) == (60, 40)
    assert (react["total"]["reused"], pipelines["total"]["reused"]) == (0, 10)
    assert react["tokens_net"]["value"] == 220
    saved = pipelines["comparison"]["calls_saved"]
    assert saved["interval"][0] < saved["value"] == pytest.approx(1 / 3)
    assert [step["after"] for step in steps("pipelines") if step["step"] == "study"] == [20]
    assert not list(Path("experiment/arms/react/library/skills").iterdir())
    assert json.loads(Path("experiment/report.json").read_text())["arms"] == found
    plot = ElementTree.parse("experiment/curves.svg").getroot()
    assert {"react", "pipelines"} <= set(plot.itertext())
    assert len(plot.findall(".//{*}g/{*}polyline")) == 6


@pytest.mark.slow
def test_the_calls_of_failed_runs_are_counted_apart(run, scripted):
    scripted.on("act", lazy_in_odd_rooms)
    printed = " ".join(run().stdout.split())
    assert "Success 50% [19, 81]" in printed
    assert "when solved 2.0 when not 1.0" in printed
    assert "Total lamps lit 3" in printed
    assert "even 3 of 3, 6 calls odd 0 of 3, 3 calls" in printed


@pytest.mark.slow
def test_running_out_of_calls_is_a_failure_even_where_the_check_passes(run):
    total = figures(run("--json", "--calls", 1))["react"]["total"]
    assert (total["solved"], total["calls_in_failures"]) == (0, 6)
    assert total["measures"] == {"lamps_lit": 6}


@pytest.mark.slow
def test_only_the_environment_allows_writes(run):
    etude.Library("mine")
    Path("mine/etude.toml").write_text('may_write = ["*"]\n')
    Path("lamps.py").write_text(LAMPS.replace('["switch_on"]', "[]"))
    total = figures(run("--json", "--library", "mine"))["react"]["total"]
    assert total["measures"] == {"lamps_lit": 0}


@pytest.mark.slow
def test_a_poor_judge_misleads_the_arm_and_not_the_report(run):
    found = figures(run("--json", own='like = "react"\naccuracy = 0.7', tasks=30))
    assert found["own"]["total"]["solved"] == 30
    labels = outcomes("own")
    assert {judged_by for *_, judged_by in labels} == {"model"}
    assert 4 <= sum(not success for _, success, _ in labels) <= 14


@pytest.mark.slow
def test_a_retry_starts_from_a_reset_and_is_paid_for(run, scripted):
    scripted.on("act", call("switch_on", room=7), "Done.", able)
    scripted.on("reflect", {"note": "Use the room in the request."})
    total = figures(run("--json", own='like = "react"\nretries = 1', tasks=1))["own"]["total"]
    assert (total["solved"], total["calls"], total["measures"]) == (1, 5, {"lamps_lit": 1})


@pytest.mark.slow
def test_a_goal_that_is_split_counts_as_a_repair(run, scripted):
    scripted.on("act", "FAILED: too dark", able)
    scripted.on("repair", {"action": "split", "goals": [{"goal": "Switch on", "milestones": []}]})
    found = figures(run("--json", own="pipelines = false\nmemory = []", tasks=2))["own"]
    assert (found["total"]["solved"], found["repairs"]["value"]) == (2, 0.5)


JUDGED = 'like = "pipelines"\noutcomes = "judge"\njudge = "openai:strict"\nlearner = "none"'
PASSED = {"reason": "The lamp is on.", "verdict": "success"}


@pytest.mark.slow
def test_an_outage_in_learning_loses_neither_replies_nor_their_cost(run, scripted):
    scripted.on("judge", PASSED, outage(), lambda request: PASSED)
    stopped = run("--every", 3, own=JUDGED)
    assert stopped.returncode == 1 and "goes on from here" in stopped.stderr
    found = figures(run("--json", "--every", 3, own=JUDGED))["own"]
    assert (found["learning_calls"], found["learning_tokens"]) == (3, 330)
    assert found["tokens_net"]["value"] == 220 + 330 / 6
    assert [judged_by for *_, judged_by in outcomes("own")] == ["model"] * 3 + [None] * 3
    assert {request.body["model"] for request in scripted.asked("judge")} == {"strict"}
    assert {request.body["model"] for request in scripted.asked("act")} == {"scripted"}


@pytest.mark.slow
def test_an_outage_stops_the_experiment_and_fails_no_task(run, scripted):
    scripted.on("act", able, able, able, outage(), able)
    assert "goes on from here" in run().stderr
    total = figures(run("--json"))["react"]["total"]
    assert (total["solved"], total["calls"]) == (6, 12)
    assert [success for _, success, _ in outcomes("react")] == [True] * 6


@pytest.mark.slow
def test_a_killed_experiment_counts_each_task_once(run, scripted):
    scripted.on("act", lambda request: "No." if room_in(request) == 103 else able(request))
    command = [sys.executable, "-m", "etude", "experiment", "lamps.py:Lamps", "--arms", "react"]
    setting = {"DIE_AT": "103", "PYTHONPATH": str(ROOT / "src")}
    killed = subprocess.run([*command, "--model", scripted.name], env=os.environ | setting)
    assert killed.returncode == -9 and len(outcomes("react")) == 3
    with Path("experiment/arms/react/steps.jsonl").open("a") as ledger:
        ledger.write('{"step": "trial", "requ')
    scripted.on("act", able)
    total = figures(run("--json"))["react"]["total"]
    assert (total["solved"], total["calls"]) == (6, 12)
    assert outcomes("react") == [(f"Light room {n}", True, "check") for n in range(101, 107)]
    assert len(steps("react")) == 7


@pytest.mark.slow
def test_arms_and_tasks_can_be_added_later(run, scripted):
    run(tasks=4)
    assert figures(run("--json", tasks=2))["react"]["total"]["tasks"] == 2
    assert len(scripted.requests) == 8
    assert figures(run("--json", arms="react,pipelines", tasks=5))["react"]["total"]["tasks"] == 5
    assert len(scripted.requests) == 8 + 2 + 10


@pytest.mark.slow
def test_it_refuses_to_resume_as_something_else(run, scripted):
    run(own='like = "react"', tasks=2)
    assert "items was 1 and is now 3" in run(own='like = "react"\nitems = 3').stderr
    assert "every was 10 and is now 5" in run("--every", 5, own='like = "react"').stderr
    Path("lamps.py").write_text(LAMPS.replace("range(101", "range(99"))
    assert "task 1 was 'Light room 101'" in run(own='like = "react"').stderr
    assert len(scripted.requests) == 4


def test_two_experiments_cannot_share_a_folder(run):
    with FileLock("experiment/.lock"):
        assert "is running in experiment" in run().stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [(('"format": 1', '"format": 2'), "newer Etude"), (('"trial"', "trial"), "jsonl:2 is damaged")],
)
def test_steps_that_cannot_be_read_are_refused(run, change, message):
    run(tasks=1)
    path = Path("experiment/arms/react/steps.jsonl")
    path.write_text(path.read_text().replace(*change))
    assert message in run().stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it has no arms"),
        ("format = 2\n[arms.a]", "reads format 1"),
        ("[a]\nitems = 2", "a is outside any arm"),
        ("[arms]\nitems = 2", "arms.items is not an arm"),
        ("[arms.a]\nitems = ", "not valid TOML"),
        ("[arms.a]\nitem = 2", "arms.a.item: no such setting"),
        ("[arms.a]\nmemory = ['lessons']", "'strategy'"),
        ("[arms.a]\naccuracy = 70", "arms.a.accuracy"),
        ("[arms.a]\naccuracy = 0.7\noutcomes = 'judge'", 'needs outcomes="check"'),
        ("[arms.a]\nlike = 'ICE'", "not one of react, pipelines, ice"),
        ("[arms.'../a']", "name an arm with"),
        ("[arms.React]", "Two arms are named React"),
    ],
)
def test_a_mistake_in_a_file_of_arms_is_named(run, text, message):
    Path("arms.toml").write_text(text)
    assert message in run(arms="react,arms.toml").stderr
    assert not Path("experiment").exists()


def test_a_file_of_arms_may_be_saved_on_windows_and_in_chinese(run):
    Path("arms.toml").write_bytes('\ufeff[arms."基线"]\r\nlike = "react"\r\n'.encode())
    assert list(figures(run("--json", arms="arms.toml", tasks=1))) == ["基线"]


@pytest.mark.slow
def test_the_default_arms_say_that_they_need_a_model(cli):
    result = cli("experiment", "examples.environment:Shop")
    assert "react can do nothing without a model" in result.stderr


@pytest.mark.slow
def test_logs_and_a_copied_library_teach_the_same_without_a_model(cli):
    write_log(Path("runs.jsonl"), teacher.runs(25))
    cli("learn", "runs.jsonl", "--read-only", ",".join(teacher.READ_ONLY))
    before = {path: path.read_bytes() for path in Path(".etude/skills").rglob("*.*")}
    shop = ("experiment", "examples.environment:Shop", "--arms", "pipelines", "--tasks", 10)
    taught = figures(cli(*shop, "--json", "--logs", "runs.jsonl", "--out", "a"))["pipelines"]
    copied = figures(cli(*shop, "--json", "--library", ".etude", "--out", "b"))["pipelines"]
    assert taught == copied and taught["total"]["solved"] >= 8
    assert taught["total"]["measures"]["wrong_writes"] == 0
    assert {path: path.read_bytes() for path in Path(".etude/skills").rglob("*.*")} == before
    assert len(Store(Path(".etude")).episodes.summaries()) == 125
    assert f"no library at {Path.cwd() / 'gone'}." in cli(*shop, "--library", "gone").stderr


@pytest.mark.slow
def test_the_examples_in_the_docs_work(cli, scripted):
    page = (ROOT / "docs" / "experiments.md").read_text("utf-8")
    for language, name in [("python", "rooms.py"), ("toml", "arms.toml")]:
        Path(name).write_text(re.search(rf"(?s)```{language} file=\S+\n(.*?)```", page)[1])
    scripted.on(
        "act", lambda request: "Lit." if request.results else call("switch_on", room="hall")
    )
    options = ("--arms", "arms.toml", "--model", scripted.name, "--tasks", 2, "--json")
    found = figures(cli("experiment", "rooms.py:Lamps", *options))
    assert [arm["total"]["solved"] for arm in found.values()] == [1, 1, 1]
