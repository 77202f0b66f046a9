import json

import pytest
from typer.testing import CliRunner

import etude
from etude.cli import app
from etude.episodes.episode import Call, Episode, Goal, Turn
from etude.skills.workflow import Workflow, parse_workflow


def done(text, *children):
    steps = tuple(done(child) if isinstance(child, str) else child for child in children)
    return Goal(text=text, status="done", children=steps)


def failed(text, *children):
    return done(text, *children).model_copy(update={"status": "failed"})


def run(goal, *calls, **facts):
    turns = Turn(role="user", text=goal.text), Turn(role="assistant", text=repr(goal), calls=calls)
    return Episode(turns=turns, goal=goal, **{"success": goal.status == "done", **facts})


@pytest.fixture
def library(tmp_path):
    return etude.Library(tmp_path / "library")


def skills(library):
    return [s for s in library._store.skills.load(form="workflow") if s.state != "retired"]


def learned(library, *episodes):
    library.learn(episodes)
    workflows = [parse_workflow(s.files["workflow.json"], "") for s in skills(library)]
    return {workflow.goal: list(workflow.steps) for workflow in workflows}


def test_failed_branches_are_pruned_and_inner_goals_count(library):
    tea = done("make tea", failed("use the kettle", "fill it"), "use the pan", "steep")
    skipped = Goal(text="buy milk", status="skipped")
    assert learned(library, run(done("serve breakfast", tea, skipped, "lay the table"))) == {
        "serve breakfast": ["use the pan", "steep", "lay the table"],
        "make tea": ["use the pan", "steep"],
    }
    assert {skill.state for skill in skills(library)} == {"active"}


def test_a_failed_task_teaches_its_inner_goals_alone(library):
    believed = done("serve breakfast", done("make tea", "boil", "steep"), "lay the table")
    assert learned(library, run(believed, success=False)) == {"make tea": ["boil", "steep"]}
    assert "0 succeeded" in skills(library)[0].evidence.summary


@pytest.mark.slow
def test_one_run_leaves_none_of_its_values(library):
    goal = done(
        'Refund order #W881 for Ana Ruiz, noting "box was wet"',
        "Find Ana Ruiz in Stripe",
        'Refund 30 on W881 as store credit, noting "box was wet"',
        "Write to ana@example.com by 2026-03-01",
    )
    calls = [
        Call(name="get", arguments={"orderId": "W881"}, result='{"method": "store credit"}'),
        Call(name="refund", arguments={"amount": 30, "method": "store credit"}, result="ok"),
    ]
    assert learned(library, run(goal, *calls)) == {
        'Refund order {order_id} for {name}, noting "{text}"': [
            "Find {name} in Stripe",
            'Refund {amount} on {order_id} as {method}, noting "{text}"',
            "Write to {email} by {date}",
        ]
    }


def test_chinese_values_are_lifted(library):
    goal = done("给张三退订单A12。", "查询订单A12", "通知张三")
    found = learned(library, run(goal, Call(name="get", result='{"客户": "张三"}')))
    ((goal, steps),) = found.items()
    assert Workflow(goal=goal, steps=steps).instantiate("给李四退订单B7") == [
        "查询订单B7",
        "通知李四",
    ]


def test_words_that_differ_and_recur_become_variables(library):
    def washing(thing, place):
        return run(done(f"wash a {thing} for the {place}", f"find {thing}", f"go to the {place}"))

    assert learned(library, washing("mug", "desk")) == {
        "wash a mug for the desk": ["find mug", "go to the desk"]
    }
    assert learned(library, washing("soup bowl", "desk"), washing("pan", "top shelf")) == {
        "wash a {item} for the {item_2}": ["find {item}", "go to the {item_2}"]
    }
    assert skills(library)[0].evidence.support == 3


@pytest.mark.parametrize(
    "goals",
    [
        [done("open the gate", "walk", "open it"), done("close the gate", "walk", "close it")],
        [done("cancel the order", "look", "stop"), done("cancel the plan", "look", "stop")],
        [
            done("end a lease", "get lease", "tell tenant"),
            done("end a job", "get job", "tell boss"),
        ],
        [done("ship it now", "pack now", "send"), done("ship it later", "pack later", "send")],
    ],
)
def test_goals_that_only_look_alike_stay_apart(library, goals):
    assert set(learned(library, *map(run, goals))) == {goal.text for goal in goals}


def test_a_count_that_meets_the_goals_by_chance_is_not_tied_to_it(library):
    found = learned(library, run(done("return 1 chair", "collect 1 chair", "send 1 letter")))
    assert found == {"return {number} chair": ["collect {number} chair", "send {number_2} letter"]}


@pytest.mark.slow
def test_a_hundred_runs_give_one_workflow_that_keeps_its_constants(library):
    def ticket(n):
        last = f"Reply in other words, {'very ' * n}kindly" if n < 5 else "Set its priority to 3"
        return run(done(f"Escalate ticket T-{n}", f"Read T-{n}", last))

    assert learned(library, *map(ticket, range(100))) == {
        "Escalate ticket {id}": ["Read {id}", "Set its priority to 3"]
    }
    assert skills(library)[0].evidence.support == 95
    assert {one.change for one in library.learn().admissions} == {"unchanged"}


def test_attempts_at_one_task_are_one_piece_of_evidence(library):
    goal = done("make tea", "boil", "steep")
    learned(library, *(run(goal, Call(name="boil", result=r), task_id="tea") for r in "abc"))
    assert skills(library)[0].evidence.support == 1


def test_a_risky_step_that_the_goal_does_not_ask_for_waits(library):
    asked = done("delete the draft", "find the draft", "delete it")
    learned(library, run(asked), run(done("fix the build", "run sudo make", "skip the tests")))
    states = {skill.description: skill for skill in skills(library)}
    assert states["delete the draft"].state == "active"
    assert states["fix the build"].state == "candidate"
    assert "sudo" in states["fix the build"].evidence.lacks


@pytest.mark.slow
def test_it_is_recalled_shown_exported_and_forgotten(library, tmp_path):
    episode = run(done("Escalate ticket T-1", "Read T-1", "Page the manager"))
    library.learn([episode])
    (name,) = [match.name for match in library.recall("escalate ticket T-55")]

    def etude_says(*words):
        result = CliRunner().invoke(app, [*words, "--library", str(tmp_path / "library")])
        assert result.exit_code == 0, result.output
        return result.output

    assert "2. Page the manager" in etude_says("show", name)
    assert "└─ ✓ Page the manager" in etude_says("episodes", "show", episode.id)
    etude_says("lint")
    assert list(library.export(tmp_path / "out").private) == [name]  # One task had its words
    etude_says("approve", name)
    library.export(tmp_path / "out")
    assert json.loads((tmp_path / "out" / name / "workflow.json").read_text())["format"] == 1
    etude_says("forget", episode.id)
    assert not skills(library)
    library.add(tmp_path / "out")
    assert [skill.author for skill in skills(library)] == ["person"]
