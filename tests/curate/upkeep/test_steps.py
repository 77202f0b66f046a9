"""Planning, applying and undoing, and what learning and forgetting then do."""

from dataclasses import replace
from pathlib import Path

import pytest
from program_samples import program, write_program
from skill_samples import change, edit, learn

from etude.lifecycle.admission import withdraw
from etude.skills.pipeline import Pipeline, dump_pipeline
from etude.skills.skill import Draft, Evidence, Skill, skill_markdown
from etude.skills.strategy import Strategy
from etude.skills.workflow import Workflow
from etude.store.schema import curations

ABOUT = "Refund a customer's order after checking it."
STEPS = "1. Look up the order.\n2. Check the parcel.\n3. Pay the card.\n4. Send a receipt.\n\n"
NOTES = {"refund": "Gift cards go back as credit.", "refund-2": "Banks rest."}
MERGE = [("merge", "refund", ["refund-2"])]


def drafted(name, form, files, description=ABOUT, body="Do it.", sources=(), support=20):
    files = {"SKILL.md": skill_markdown(name, description, body)} | files
    skill = Skill(name, description, form, files, "tutor", evidence=Evidence(support=support))
    return Draft(skill, name, frozenset(sources))


def guides(sources=((), ())):
    pairs = zip(NOTES.items(), sources, strict=True)
    return [drafted(name, "guide", {}, body=STEPS + note, sources=s) for (name, note), s in pairs]


def strategy(name, when, do, **more):
    one = Strategy(when=when, do=do, words=f"When {when}, {do}.", **more)
    return drafted(name, "strategy", {"strategy.json": one.to_bytes()}, one.words)


def workflow(name, goal, *steps):
    one = Workflow(goal=goal, steps=steps)
    return drafted(name, "workflow", {"workflow.json": one.to_bytes()}, goal, one.explain())


def pipeline(name, *wordings, tool="cancel_order"):
    request = {"wordings": wordings, "slots": {"id": {"kinds": ["number"]}}}
    steps = [{"name": "write", "tool": tool, "arguments": {"id": {"slot": ["id"]}}}]
    one = Pipeline.model_validate({"request": request, "steps": steps})
    return drafted(name, "pipeline", {"pipeline.json": dump_pipeline(one)})


@pytest.fixture
def mine(curate):
    for name, note in NOTES.items():
        curate.add(name, ABOUT, STEPS + note)
    return curate


def test_a_plan_changes_nothing_in_use_and_keeps_its_numbers(mine):
    before = mine.everything()
    assert mine()["steps"][0]["step"] == mine()["steps"][0]["step"] == 1
    assert mine.everything() == before
    assert "+Banks rest." in mine.cli("curate", "show", 1).stdout
    assert "etude curate apply --mine" in mine.cli("curate").stdout


def test_a_persons_skills_change_only_when_the_person_says_so(mine):
    learn(mine.store, strategy("calm", "a buyer shouts", "apologise"))
    learn(mine.store, strategy("calm-2", "the buyer shouts", "always apologise"))
    mine()
    outcome = mine("apply")
    assert [len(outcome[part]) for part in ("done", "waiting")] == [1, 1]
    assert mine.active().keys() == {"calm", "refund", "refund-2"}
    mine("apply", outcome["waiting"][0]["step"])
    assert mine.active().keys() == {"calm", "refund"}


@pytest.mark.slow
def test_approving_or_rejecting_the_text_decides_the_step(mine):
    mine()
    assert mine.cli("reject", "refund").returncode == 0
    assert mine.steps() == [] and mine.steps("--again") == MERGE
    assert [step["status"] for step in mine("log")] == ["rejected", "planned"]
    assert mine.cli("approve", "refund").returncode == 0
    assert mine.active().keys() == {"refund"} and "Banks rest." in mine.text("refund")
    assert mine("undo")["done"] and mine.active().keys() == NOTES.keys()


@pytest.mark.slow
def test_a_step_is_not_applied_to_a_skill_that_changed_since_it_was_shown(mine):
    mine()
    edit(mine.store, b"Ask first.\n", "refund-2")
    assert "refund-2 has changed" in mine("apply", "--mine", code=1)["refused"][0]
    assert mine.cli("approve", "refund").returncode == 1
    ((_, keeper, _),) = mine.tidy()
    assert "Ask first." in mine.text(keeper)
    assert not mine.store.skills.pending_proposals()


@pytest.mark.slow
def test_undo_restores_exactly_and_is_not_planned_again(mine):
    before = mine.everything()
    mine.tidy()
    assert mine.everything() != before
    mine("undo")
    assert mine.everything() == before
    assert mine.steps() == [] and mine.steps("--again") == MERGE
    assert "nothing to undo" in mine.cli("curate", "undo").stderr


def test_undo_refuses_to_lose_an_edit(mine):
    mine.tidy()
    edit(mine.store)
    assert "refund has changed since" in mine("undo", code=1)["refused"][0]
    assert mine.active().keys() == {"refund"} and "Ask first." in mine.text("refund")


@pytest.mark.slow
def test_undo_names_the_later_step_that_is_in_its_way(mine):
    mine.tidy()
    mine.add("refund-3", ABOUT, STEPS + "Coupons are not restored.")
    assert mine.tidy() == [("merge", "refund", ["refund-3"])]
    assert mine.text("refund").count("## Merged variants") == 1
    assert "step 2 changed refund" in mine("undo", 1, code=1)["refused"][0]
    mine("undo", 1, 2)
    assert len(mine.active()) == 3


@pytest.mark.slow
def test_rolling_a_merge_back_brings_the_others_back(mine):
    mine.tidy()
    mine.cli("rollback", "refund")
    assert mine.tidy() == [("restore", None, [])]
    assert mine.active().keys() == NOTES.keys() and mine.steps() == []


def test_mistakes_are_explained(mine):
    assert "No step is planned" in mine.cli("curate", "apply").stderr
    mine()
    assert "no step 9" in mine.cli("curate", "apply", 1, 9).stderr
    assert "planned, not applied" in mine.cli("curate", "undo", 1).stderr
    assert "after `apply`" in mine.cli("curate", "--library", "other", "apply").stderr
    assert mine.active().keys() == NOTES.keys()


@pytest.mark.slow
def test_learning_again_neither_revives_nor_overwrites(curate):
    learn(curate.store, *guides())
    curate()
    curate("apply")
    merged = curate.everything()
    assert learn(curate.store, *guides()) == ["unchanged", "unchanged"]
    assert curate.everything() == merged and curate.steps() == []
    news = [drafted(name, "guide", {}, body="Something new.") for name in NOTES]
    assert learn(curate.store, *news) == ["proposed", "unchanged"]
    assert curate.everything() == merged


@pytest.mark.slow
def test_forgetting_takes_the_merged_text_and_the_rest_comes_back(curate):
    for task in ("Refund the gift", "Refund on Sunday"):
        curate.library.record([{"role": "user", "content": task}], success=True)
    ids = {summary.task: summary.id for summary in curate.store.episodes.summaries()}
    learn(curate.store, *guides([[ids["Refund the gift"]], [ids["Refund on Sunday"]]]))
    assert curate.tidy() == MERGE
    assert curate.cli("forget", ids["Refund on Sunday"]).returncode == 0
    files = [path for path in Path(".etude").rglob("*") if path.is_file()]
    assert not any(b"Banks rest" in path.read_bytes() for path in files)
    assert curate.tidy() == [("restore", None, [])]
    assert "Gift cards" in curate.text("refund")


def test_the_log_holds_no_text_of_a_skill(mine):
    mine.tidy()
    with mine.store.reading() as db:
        log = str([row.step for row in db._connection.execute(curations.select())])
    assert "refund-2" in log and not any(word in log for word in ("Banks", "Gift", "customer"))


@pytest.mark.parametrize(
    "other",
    [
        strategy("b", "a buyer shouts", "do not offer 10 dollars"),
        strategy("b", "a buyer shouts", "offer 20 dollars"),
        strategy("b", "a buyer shouts", "charge 10 dollars"),
        strategy("b", "a seller shouts", "offer 10 dollars"),
        strategy("b", "a buyer shouts", "offer 10 dollars", priority=5),
        strategy("b", "a buyer shouts", "offer 10 dollars", conditions=("they are new",)),
    ],
)
def test_strategies_that_differ_stay(curate, other):
    learn(curate.store, strategy("a", "a buyer shouts", "offer 10 dollars"), other)
    assert curate.steps() == []


def test_a_learned_strategy_gives_way_to_a_taught_one(curate):
    (taught,) = curate.library.teach("When a buyer shouts, apologise.")
    terms = {"kind": taught.kind, "channel": taught.channel}
    learn(curate.store, strategy("a", "the buyers shout", "apologise", **terms))
    (step,) = curate()["steps"]
    assert (step["keeper"], step["retired"], step["needs_person"]) == (taught.name, ["a"], False)


def test_a_model_finds_a_strategy_in_other_words(curate, scripted):
    learn(
        curate.store,
        strategy("a", "a buyer shouts about a late parcel", "apologise for the delay warmly"),
        strategy("b", "a buyer yells about a late parcel", "apologise for the delay"),
        strategy("c", "a buyer shouts about a late parcel", "never apologise for the delay"),
    )
    assert curate.steps() == []
    scripted.on("reconcile", {"reason": "Alike.", "closest": 1, "relation": "same"})
    ((_, keeper, retired),) = curate.steps("--model", scripted.name)
    assert {keeper, *retired} == {"a", "b"}


@pytest.mark.slow
def test_a_pipeline_goes_only_if_another_makes_its_calls_for_its_wordings(curate):
    learn(
        curate.store,
        pipeline("narrow", "Cancel order {id}"),
        pipeline("wide", "Cancel order {id}", "Call off order {id}"),
        pipeline("other-words", "Drop order {id}"),
        pipeline("other-tool", "Cancel order {id}", tool="delete_order"),
    )
    before = curate.active()["wide"]
    assert curate.tidy() == [("merge", "wide", ["narrow"])]
    assert curate.active()["wide"] == before
    change(curate.store, withdraw, ["wide"])
    assert curate.tidy() == [("restore", None, [])] and "narrow" not in curate.active()
    learn(curate.store, pipeline("narrow", "Cancel order {id}"))
    assert "narrow" in curate.active()


@pytest.mark.slow
def test_a_pipeline_whose_evidence_falls_short_takes_no_others_place(curate):
    wide = pipeline("wide", "Cancel order {id}", "Call off order {id}")
    wide = replace(wide, skill=replace(wide.skill, evidence=Evidence(lacks="it was wrong twice")))
    learn(curate.store, wide, pipeline("narrow", "Cancel order {id}"))
    curate.cli("approve", "wide")
    plan = curate()
    assert plan["steps"] == [] and "wrong twice" in plan["left"][0]["why"]


@pytest.mark.slow
def test_programs_merge_if_their_code_is_the_same_and_callees_stay(curate):
    source = 'def {}(id: int):\n    """{}"""\n    return pay(id=id, amount={})\n'
    learned = {"author": "tutor", "evidence": Evidence()}
    drafts = [
        Draft(program(n, source.format(n, n, amount), **learned), n, frozenset())
        for n, amount in [("a", 5), ("b", 5), ("c", 5), ("d", 6)]
    ]
    learn(curate.store, *drafts)
    caller = 'def both(id: int):\n    """Both."""\n    return [b(id=id), c(id=id)]\n'
    curate.library.add(write_program(Path("folders"), "both", caller))
    assert curate.tidy() == [("merge", "b", ["a"])]


@pytest.mark.slow
def test_workflows_for_single_orders_become_one(curate):
    def plan(id):
        steps = f"Look up order {id}", f"Pay back order {id} in 3 days"
        return workflow(f"refund-order-{id.lower()}", f"Refund order #{id}", *steps)

    learn(curate.store, plan("W1001"), plan("W2002"))
    before = curate.everything()
    assert curate.steps() == curate.tidy()
    assert "Pay back order {order_id} in 3 days" in curate.text("refund-order")
    assert curate.active().keys() == {"refund-order"}
    assert set(learn(curate.store, plan("W1001"), plan("W2002"))) == {"unchanged"}
    curate("undo")
    assert curate.everything() == before


def test_a_workflow_that_a_general_one_gives_goes(curate):
    learn(
        curate.store,
        workflow("any", "Refund order {id}", "Look up order {id}", "Pay it back"),
        workflow("one", "Refund order 77", "Look up order 77", "Pay it back"),
        workflow("odd", "Refund order 88", "Look up order 88", "Escalate it"),
    )
    assert curate.steps() == [("generalise", "any", ["one"])]


@pytest.mark.parametrize(
    ("about", "values", "general"),
    [
        ("Reset the password of {}.", ["ann@shop.com", "bo@shop.com"], "of {email}."),
        ("处理订单号{}的退款。", ["10023", "20045"], "订单号{id}的"),
        ("Refund up to {} at once.", ["$1000", "$5000"], None),
        ("Refund up to {} at once.", ["10000", "50000"], None),
        ("Deploy the site to {}.", ["staging", "production"], None),
    ],
)
def test_ids_become_variables_and_amounts_never(curate, about, values, general):
    for name, value in zip("ab", values, strict=True):
        curate.add(name, about.format(value), f"{STEPS}Write down {value}.")
    if not general:
        assert curate.steps() == []
        return
    assert curate.tidy() == [("generalise", "a", ["b"])]
    assert general in curate.active()["a"].description
    assert all(f"| {value} |" in curate.text("a") for value in values)


def test_guides_that_differ_beyond_their_ids_stay(curate):
    curate.add("a", "Pay invoice INV-1001.", f"{STEPS}Pay into account AC-5555.")
    curate.add("b", "Pay invoice INV-2002.", f"{STEPS}Pay into account AC-6666.")
    assert curate.steps() == []


@pytest.mark.slow
def test_a_model_points_at_the_values_of_one_guide_and_code_replaces_them(curate, scripted):
    curate.add("a", "Refund 20 dollars of order #W1001 to Ann Lee.", f"{STEPS}Tell Ann Lee.")
    assert curate.steps() == []
    values = [{"value": "#W1001", "name": "order_id"}, {"value": "Ann Lee", "name": "customer"}]
    scripted.on("occasion", {"values": [{"value": "20", "name": "amount"}]}, {"values": values})
    assert curate.tidy("--model", scripted.name) == [("generalise", "a", [])]
    assert "20 dollars of order {order_id} to {customer}." in curate.active()["a"].description
    assert f"{STEPS}Tell {{customer}}." in curate.text("a")
