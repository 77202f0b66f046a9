"""Each small kind of task is learned from 40 runs, and then done as its teacher does it."""

import random
from collections import Counter

import pytest
from learn.small_tasks import KINDS

import etude
from examples.recording import Recorder, Task, record, write_log


def drawn(name, seed, number):
    rng = random.Random(f"{name} {seed} {number}")
    rng.is_new = seed == "new"
    return KINDS[name](rng)


def lessons(name, seed=0, count=40):
    for number in range(count):
        request, tools, script = drawn(name, seed, number)
        yield record(Task(request, lambda t=tools: t, lambda a, s=script: s(a) or "Done."))


def learned(folder, runs):
    library = etude.Library(folder / "library", read_only=["get_*"], may_write=["*"])
    library.learn(write_log(folder / "runs.jsonl", runs))
    return library


def writes_in(messages):
    calls = [call["function"] for one in messages for call in one.get("tool_calls") or ()]
    return [call for call in calls if not call["name"].startswith("get_")]


def outcomes(library, name, count=20):
    """Each new task must end in the teacher's writes, in order, or in a hand-back before any."""
    reasons = Counter()
    for number in range(count):
        request, tools, script = drawn(name, "new", number)
        script(teacher := Recorder(request, tools))
        solution = library.solve(request, drawn(name, "new", number)[1])
        expected = writes_in(teacher.messages) if solution.status == "done" else []
        assert writes_in(solution.messages) == expected, request
        reasons["done" if solution.status == "done" else solution.reason] += 1
    return reasons


@pytest.mark.slow
@pytest.mark.parametrize("name", KINDS)
def test_it_is_done_as_it_was_taught(tmp_path, name):
    reasons = outcomes(learned(tmp_path, lessons(name)), name)
    assert reasons["done"] >= 16, reasons


@pytest.mark.slow
def test_kinds_that_share_tools_and_words_are_told_apart_in_one_log(tmp_path):
    library = learned(tmp_path, [run for name in KINDS for run in lessons(name, "mixed")])
    done = {name: outcomes(library, name, 5)["done"] for name in KINDS}
    assert sum(done.values()) >= 0.85 * 5 * len(KINDS), done


@pytest.mark.slow
@pytest.mark.parametrize("wordings", [["{} is best."], ["It is {}.", "I would say {}", "{}!"]])
def test_a_question_is_answered_with_the_item_that_the_replies_chose(tmp_path, wordings):
    def question(rng):
        marks = zip(["Art", "Maths", "Latin", "Drama"], rng.sample(range(100), 4), strict=True)
        grades = [{"course": course, "score": score} for course, score in marks]
        best, pupil = max(grades, key=lambda one: one["score"])["course"], rng.randrange(9999)

        def script(agent):
            agent.get_grades(pupil=pupil)
            return rng.choice(wordings).format(best)

        tools = {"get_grades": lambda pupil: grades}
        return Task(f"What is pupil {pupil} best at?", lambda: tools, script, best)

    library = learned(tmp_path, [record(question(random.Random(seed))) for seed in range(30)])
    for task in (question(random.Random(seed)) for seed in range(100, 105)):
        answer = library.solve(task.request, task.fresh_tools()).answer
        assert [one for one in ("Art", "Maths", "Latin", "Drama") if one in answer] == [task.fact]


@pytest.mark.slow
def test_a_pipelines_own_runs_do_not_crowd_out_those_that_taught_it(tmp_path, monkeypatch):
    monkeypatch.setattr("etude.learn.sample.MAX_ALIKE", 20)
    library = learned(tmp_path, lessons("percent", count=20))
    for number in range(25):
        request, tools, _ = drawn("percent", "new", number)
        messages = library.solve(request, tools).messages
        library.record([*messages, {"role": "assistant", "content": "Done."}], success=True)
    assert {one.change for one in library.learn().admissions} == {"unchanged"}


@pytest.mark.slow
def test_a_common_job_does_not_crowd_out_a_rare_one_with_the_same_tool(tmp_path, monkeypatch):
    monkeypatch.setattr("etude.learn.sample.MAX_ALIKE", 40)
    monkeypatch.setattr("etude.learn.sample.A_WORDINGS_SHARE", 20)
    tools = {"shell": lambda command: "ok"}

    def runs(wording, command, count):
        for number in range(100, 100 + count):
            agent = Recorder(wording.format(number), tools)
            agent.shell(command=command.format(number))
            yield {"success": True, "messages": agent.messages}

    learned(tmp_path, runs("Restart the worker {}", "systemctl restart worker@{}", 20))
    library = learned(tmp_path, runs("Purge the queue {}", "mq purge {}", 60))
    assert library.solve("Restart the worker 7", tools).status == "done"
