"""Trimming and harm. The uses and outcomes here are made up by the tests."""

import time
from dataclasses import replace

import pytest
from skill_samples import learn
from sqlalchemy import update

from etude.episodes.episode import Turn
from etude.lifecycle.occasions import at_turn
from etude.lifecycle.uses import record_uses
from etude.skills.skill import Draft, Evidence, Skill, skill_markdown
from etude.store.evaluations import StoredEvaluation
from etude.store.schema import uses, versions
from etude.store.uses import Use

DAY = 86_400
TOPICS = {"busy": "Track a parcel.", "idle": "Tune a violin.", "rare": "Renew a passport."}


def guide(name, description, scope=None):
    files = {"SKILL.md": skill_markdown(name, description, description)}
    skill = Skill(name, description, "guide", files, "tutor", scope or {}, evidence=Evidence())
    return Draft(skill, name, frozenset())


def use(curate, name, times, scope=None, way="view"):
    for _ in range(times):
        occasion = at_turn(way, [], scope or {}, f"{time.time_ns()}")
        record_uses(curate.store, occasion, [Use(name, 1)])


def wait(curate, days):
    with curate.store.writing() as db:
        db._connection.execute(
            update(versions).values(created_at=versions.c.created_at - days * DAY)
        )
        db._connection.execute(update(uses).values(at=uses.c.at - days * DAY))


def tested(curate, name, better, worse):
    verdict = "helps" if better > worse else "undecided"
    curate.store.evaluations.add(
        name, 1, StoredEvaluation(time.time(), verdict, 0, 0, 0, 100, better, worse)
    )


tested.__test__ = StoredEvaluation.__test__ = False


@pytest.fixture
def stocked(curate):
    learn(curate.store, *(guide(name, text) for name, text in TOPICS.items()))
    return curate


@pytest.fixture
def aged(stocked):
    use(stocked, "busy", 100)
    use(stocked, "rare", 2)
    wait(stocked, 31)
    return stocked


@pytest.mark.slow
def test_the_unused_is_trimmed_and_learning_leaves_it(aged):
    before = aged.everything()
    (step,) = aged()["steps"]
    assert (step["retired"], step["reason"]) == (["idle"], "0 uses in 31 days and 102 tasks")
    aged("apply")
    learn(aged.store, guide("idle", TOPICS["idle"]))
    assert aged.active().keys() == {"busy", "rare"}
    aged("undo")
    assert aged.everything() == before and aged.steps() == []


@pytest.mark.parametrize(("tasks", "days"), [(99, 400), (150, 29), (0, 400)])
def test_the_grace_period_needs_both_tasks_and_time(stocked, tasks, days):
    use(stocked, "busy", tasks)
    wait(stocked, days)
    plan = stocked()
    assert plan["steps"] == [] and bool(plan["notes"]) == (tasks == 0)


def test_only_tasks_that_could_have_used_it_count(aged):
    learn(aged.store, guide("late", "Bake bread."), guide("theirs", "Mend a net.", {"user": "7"}))
    use(aged, "busy", 99, {"user": "7"})
    use(aged, "rare", 5, way="run")
    wait(aged, 31)
    assert aged.steps() == [("trim", None, ["idle"])]


def test_uses_of_guides_say_nothing_of_strategies(stocked):
    stocked.library.teach("When a buyer shouts, apologise.")
    use(stocked, "busy", 100)
    wait(stocked, 31)
    assert stocked.steps() == [("trim", None, ["idle"]), ("trim", None, ["rare"])]


@pytest.mark.parametrize(
    ("protect", "why"),
    [
        (lambda curate: curate.library.export("out"), "exported"),
        (lambda curate: tested(curate, "idle", 30, 2), "helps"),
        (lambda curate: curate.add("music", "Play.", "See ../idle/SKILL.md"), "music calls"),
    ],
)
def test_what_is_needed_in_ways_that_leave_no_record_stays(aged, protect, why):
    protect(aged)
    plan = aged()
    assert plan["steps"] == [] and why in plan["left"][0]["why"]


def test_a_use_after_the_plan_saves_the_skill(aged):
    aged()
    use(aged, "idle", 1)
    assert "has been used since" in aged("apply", code=1)["refused"][0]
    assert aged.steps() == []


def test_a_persons_unused_skill_is_only_proposed(aged):
    aged.cli("approve", "idle")
    aged()
    assert aged("apply")["waiting"] and "idle" in aged.active()


@pytest.mark.slow
def test_harm_is_judged_against_the_number_tested(stocked):
    tested(stocked, "idle", 1, 13)
    assert stocked.steps() == [("retire", None, ["idle"])]
    others = [guide(f"other-{n}", f"Topic{n} of word{n}.") for n in range(40)]
    learn(stocked.store, *others)
    for other in others:
        tested(stocked, other.skill.name, 5, 5)
    plan = stocked()
    assert plan["steps"] == [] and "chance among the 41 skills" in plan["left"][0]["why"]
    tested(stocked, "rare", 1, 25)
    assert ("retire", None, ["rare"]) in stocked.tidy() and "rare" not in stocked.active()


@pytest.mark.slow
def test_the_holdout_shows_harm(stocked):
    for number in range(60):
        turns, withheld = [Turn(role="user", text=f"Task {number}")], bool(number % 2)
        made = replace(Use("busy", 1), withheld=withheld, holdout=0.5)
        record_uses(stocked.store, at_turn("advise", turns, {}, str(number)), [made])
        messages = [{"role": "user", "content": turns[0].text}]
        stocked.library.record(messages, success=withheld, conversation=str(number))
    (step,) = stocked()["steps"]
    assert step["retired"] == ["busy"] and "0 of 30 conversations" in step["reason"]
