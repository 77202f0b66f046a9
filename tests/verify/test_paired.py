import json
from pathlib import Path

import pytest
from scripted_model import outage
from tickets import NAME, TOOLS, desk, learn, tally, why_suspended

import etude

DESK = """
from tickets import get_ticket

class Desk:
    read_only, may_write = ["get_*"], ["*"]
    def tasks(self): return [f"Close ticket {number}" for number in range(8)]
    def reset(self, task): self.closed = []
    def tools(self):
        return {"get_ticket": get_ticket, "close_ticket": lambda id: self.closed.append(id)}
    def check(self, task, answer): return self.closed == [task.split()[-1]]

def trial(task, with_skill):
    print("noise")
    return with_skill or task in ("简单", {"n": 1})

TASKS = range(7)
"""


def test_each_task_runs_both_ways_in_a_random_order(cli):
    order = []

    def trial(task, with_skill, /):
        order.append((task["n"], with_skill))
        return (task["n"] != 0 if with_skill else task["n"] < 20), 100 + 30 * with_skill

    result = desk().evaluate(NAME, trial, ({"n": n} for n in range(40)))
    assert sorted(order) == [(n, side) for n in range(40) for side in (False, True)]
    assert {side for _, side in order[::2]} == {True, False}
    assert [n for n, _ in order[::2]] != list(range(40))
    assert (result.verdict, result.effect, result.worse) == ("helps", 19 / 40, [{"n": 0}])
    assert 0 < result.interval[0] < result.effect < result.interval[1]
    assert (result.cost_change, result.more_tasks) == (30, 0)
    assert "Paired test: helps: +48 points against no skill" in cli("show", NAME).stdout


@pytest.mark.parametrize(("tasks", "verdict"), [(5, "undecided"), (6, "harms")])
def test_a_small_sample_is_not_overread(tasks, verdict):
    result = desk().evaluate(NAME, lambda task, with_skill: not with_skill, range(tasks))
    assert (result.verdict, result.effect, result.cost_change) == (verdict, -1, None)
    assert ("1 more task" in str(result)) == (verdict == "undecided")


@pytest.mark.parametrize("flaw", [lambda: 1 / 0, lambda: None, lambda: 0.5, lambda: (True, "2")])
def test_a_trial_that_raises_or_gives_no_verdict_is_left_out(flaw):
    def trial(task, with_skill):
        return flaw() if with_skill and task < 10 else True

    result = desk().evaluate(NAME, trial, range(14))
    assert (result.verdict, result.effect, result.tasks, result.worse) == ("undecided", 0, 4, [])
    assert [(one.task, one.with_skill) for one in result.errors] == [(n, True) for n in range(10)]
    assert "10 trials raised an error (10 with the skill, 0 without it)" in str(result)


def test_a_tests_runs_are_not_uses():
    library = desk("holdout = 0.5")

    def trial(task, with_skill):
        tools = TOOLS if with_skill else TOOLS | {"close_ticket": lambda: "changed"}
        return library.solve(f"Close ticket {task}", tools).status == "done"

    assert library.evaluate(NAME, trial, range(8)).effect == 1
    assert (tally(library).uses, why_suspended(library)) == (0, None)


def test_mistakes_are_named_before_any_trial():
    async def later(task, with_skill): ...

    library = desk()
    for arguments, cause in [
        (("close-tickets", max, [1]), f"Did you mean {NAME}"),
        ((NAME, lambda task: True, [1]), "with_skill"),
        ((NAME, later, [1]), "async"),
        ((NAME, max, "tasks.txt"), "are a str"),
        ((NAME, max, []), "no tasks"),
    ]:
        with pytest.raises(etude.EtudeError, match=cause):
            library.evaluate(*arguments)


@pytest.mark.slow
def test_the_command_runs_in_an_environment_and_leaves_the_library_as_it_was(cli):
    library = desk()
    Path("help_desk.py").write_text(DESK, encoding="utf-8")
    cli("retire", NAME)
    said = cli("evaluate", NAME, "help_desk.py:Desk").stdout
    assert said.startswith("Helps: +100 points") and "with no model" in said
    assert (
        tally(library).uses,
        library.next_calls([{"role": "user", "content": "Close ticket 1"}]),
    ) == (0, [])
    assert [path.name for path in Path().glob(".etude*")] == [".etude"]
    learn(library, "notes", "guide", "Notes.", {})
    assert "Only a model can use a guide" in cli("evaluate", "notes", "help_desk.py:Desk").stderr


@pytest.mark.slow
def test_the_command_stops_when_the_model_cannot_be_reached(cli, scripted):
    desk('embedder = ""')
    Path("help_desk.py").write_text(DESK, encoding="utf-8")
    scripted.on("act", lambda request: outage())
    ended = cli("evaluate", NAME, "help_desk.py:Desk", "--model", scripted.name)
    assert ended.returncode == 1
    assert len(scripted.requests) <= 3 * outage().times


@pytest.mark.parametrize(
    ("name", "content", "counts"),
    [
        ("tasks.txt", "\ufeff简单\r\n\r\nhard \r\n", (2, 1)),
        ("tasks.JSONL", '{"n": 1}\n\n{"n": 2}', (2, 1)),
        ("tasks.json", '[{"n": 1},\n{"n": 2}]', (2, 1)),
        ("help_desk.py:TASKS", None, (7, 0)),
    ],
)
def test_the_command_takes_a_trial_and_its_tasks(cli, name, content, counts):
    desk()
    Path("help_desk.py").write_text(DESK, encoding="utf-8")
    if content:
        Path(name).write_bytes(content.encode())
    said = cli("evaluate", NAME, "--trial", "help_desk.py:trial", "--tasks", name, "--json")
    assert tuple(json.loads(said.stdout)["successes"]) == counts


@pytest.mark.slow
def test_a_broken_file_of_tasks_is_named_with_its_line(cli):
    desk()
    Path("help_desk.py").write_text(DESK, encoding="utf-8")
    Path("t.jsonl").write_text('{"n": 1}\n{"n": }\n')
    said = cli("evaluate", NAME, "--trial", "help_desk.py:trial", "--tasks", "t.jsonl")
    assert "t.jsonl:2: not valid JSON" in said.stderr
    assert "either an environment" in cli("evaluate", NAME).stderr
