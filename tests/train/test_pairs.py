"""The warm start's examples, and a writer in `etude learn`. None of this needs PyTorch."""

import json
import sys
from pathlib import Path

import pytest

import etude
from benchmarks.train.__main__ import runs_of
from benchmarks.train.offices import NAMES, READ_ONLY, TRAINED, errands
from benchmarks.worlds.harness import World, learn, lessons
from etude.settings import save_settings
from examples import teacher

pytestmark = pytest.mark.slow


def exported(cli, *more):
    done = cli("train", "--export", "pairs.jsonl", "--json", *more)
    assert done.returncode == 0, done.stderr
    lines = Path("pairs.jsonl").read_text("utf-8").splitlines()
    return json.loads(done.stdout), [json.loads(line) for line in lines]


def test_each_run_gives_a_program_and_a_call_in_trls_format(offices, cli):
    report, pairs = exported(cli)
    assert (report["pairs"], len(pairs), report["left_out"]) == (64, 64, [])
    writing, calling = pairs[:2]
    assert [turn["role"] for turn in writing["prompt"]] == ["system", "user"]
    [program], [call] = writing["completion"], calling["completion"]
    assert program["role"] == "assistant" and program["content"].startswith("def ")
    assert program["content"].splitlines()[-1] == call["content"]
    assert "# Result: " in writing["prompt"][1]["content"]
    assert "<skills>" in calling["prompt"][1]["content"]
    assert "# Result: " not in calling["prompt"][1]["content"]


def test_branches_are_shown_beside_a_run_and_what_is_left_out_is_said(tmp_path, cli):
    world = World(teacher.READ_ONLY, teacher.KINDS)
    learn(world, lessons(world, 30, seed=0), tmp_path)
    report, pairs = exported(cli, "--library", "library")
    refunds = [p for p in pairs if "refund_item(" in p["completion"][0]["content"]]
    assert refunds and all("escalate(" in p["prompt"][1]["content"] for p in refunds)
    lost = sum(int(note.split()[1]) for note in report["left_out"])
    assert len(pairs) == 2 * (20 * len(teacher.KINDS) - lost) > 100


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["world.py:lonely", "--base", "m"], "has no 2 similar tasks"),
        (["world.py:offices"], "--base"),
        (["--base", "m"], "Rewards come from an environment"),
        (["--base", "m", "--steps", 0, "--warm-steps", 0], "nothing to train"),
        (["world.py:offices", "--base", "m", "--outcome", 0, "--reuse", 0], "Every term"),
        (["world.py:offices", "--base", "m"], "needs the `train` extra"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(
    offices, cli, monkeypatch, arguments, cause
):
    monkeypatch.setitem(sys.modules, "etude.labs.train.trainers", None)
    monkeypatch.delattr("etude.labs.train.trainers", raising=False)
    done = cli("train", *arguments)
    assert (done.returncode, cause in done.stderr) == (1, True), done.stderr
    assert not Path("writer").exists()


def test_too_few_examples_are_refused(cli):
    etude.Library()
    assert "gives 0 examples, and a warm start takes 20" in cli("train", "--export", "p").stderr


@pytest.mark.parametrize(("is_right", "state"), [(True, "active"), (False, "candidate")])
def test_what_a_writer_writes_meets_the_gate(scripted, cli, is_right, state):
    tasks = list(errands(TRAINED, 2, 20, "tests"))[20:]
    office, (first, write) = tasks[0].office, tasks[0].task.fresh_tools()
    fields = [office.id_of(office.thing), f"{office.other}_id"]
    field = fields[(office.style > 1) == is_right]
    key = office.id_of(office.other if office.style > 1 else office.thing)

    def writer(request):
        name = next(name for name in NAMES if name in request.data["task"])
        code = f'def job(name: str):\n    "Do it."\n    {write}({key}={first}(name)[{field!r}])\n'
        return code * ("skills" not in request.data) + f"job(name={name!r})"

    scripted.on("write", writer)
    save_settings(Path(".etude"), read_only=READ_ONLY, learning={"forms": []})
    etude.Library(model="none").learn(runs_of(tasks))
    assert not scripted.requests
    assert cli("learn", "--writer", scripted.name).returncode == 0
    shown = json.loads(cli("show", "job", "--json").stdout)
    assert shown["state"] == state
    assert {request.prompt for request in scripted.requests} == {"write"}
    if is_right:
        assert len(exported(cli)[1]) == 40


def test_a_writer_with_too_few_tasks_to_test_on_is_not_asked_and_says_why(scripted, cli):
    save_settings(Path(".etude"), read_only=READ_ONLY, learning={"forms": []})
    etude.Library(model="none").learn(runs_of(list(errands(TRAINED, 2, 12, "tests"))))
    printed = " ".join(cli("learn", "--writer", scripted.name).stdout.split())
    assert printed.count("testing one takes 15 other tasks") == 1
    assert not scripted.requests
