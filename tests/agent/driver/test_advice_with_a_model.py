import json
from pathlib import Path

import pytest
from scripted_model import outage

import etude
from etude.settings import save_settings

REFUND = "When a customer asks for a refund, ask for the order number."
MEMBERS = "When a customer asks for a discount, if they are a member, give 10%."
THINKS = "When a customer hesitates, work out what they want."
ANGRY = "If the customer is angry, calm them first."
JUDGE = "When you judge a refund, check the amount."
DOUBTFUL = "Can I send this back?"


def said(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]


@pytest.fixture
def taught(scripted):
    def teach(*sentences):
        save_settings(Path("library"), learning={"facts": False})
        etude.Library("library").teach("\n".join(sentences))
        return etude.Library("library", scripted.name)

    return teach


def test_neither_an_irrelevant_nor_a_plain_turn_costs_a_call(taught, scripted):
    library = taught(REFUND)
    assert library.advise(said("What is the capital of Peru?"), conversation="c").text == ""
    assert REFUND in library.advise(said("I would like a refund."), conversation="c").text
    assert scripted.requests == []


def case_of(*situations):
    return lambda request: {"situations": situations}


@pytest.mark.slow
@pytest.mark.parametrize(("gist", "fires"), [("wants a refund", True), ("admires a view", False)])
def test_a_doubt_is_settled_by_what_the_model_takes_the_message_for(taught, scripted, gist, fires):
    scripted.on("restate", {"situation": gist})
    advice = taught(REFUND, "When a volcano erupts, run.").advise(said(DOUBTFUL))
    assert (REFUND in advice.text, advice.model_calls) == (fires, 1)
    assert scripted.requests[0].data == {"message": DOUBTFUL}


@pytest.mark.parametrize("fires", [True, False])
def test_the_model_settles_a_doubt_and_sees_only_what_recall_found(taught, scripted, fires):
    scripted.on("restate", {"situation": "wants to return a purchase"})
    scripted.on("trigger", case_of(*["a customer asks for a refund"] * fires))
    advice = taught(REFUND, "When a volcano erupts, run.").advise(said(DOUBTFUL))
    assert (REFUND in advice.text, advice.model_calls) == (fires, 2)
    assert "refund" in scripted.requests[1].text and "volcano" not in scripted.requests[1].text


def test_a_chinese_message_is_restated_with_a_gloss(taught, scripted):
    scripted.on("restate", {"situation": "wants a refund"})
    advice = taught(REFUND).advise(said("把钱还给我"))
    assert (REFUND in advice.text, advice.model_calls) == (True, 1)
    assert "return" in scripted.requests[0].data["word_by_word"]


def test_a_restatement_that_denies_is_no_match(taught, scripted):
    scripted.on("restate", {"situation": "does not want a refund"})
    scripted.on("trigger", case_of())
    assert taught(REFUND).advise(said(DOUBTFUL)).text == ""


@pytest.mark.slow
@pytest.mark.parametrize("reply", [lambda request: {"nonsense": 9}, outage()])
def test_recall_decides_when_the_model_fails(taught, scripted, reply):
    scripted.on("restate", reply)
    advice = taught(REFUND, THINKS).advise(said(f"{DOUBTFUL} I can't decide."))
    alone = etude.Library("library").advise(said(f"{DOUBTFUL} I can't decide."))
    assert advice.text == alone.text != ""
    assert advice.model_calls <= 3
    assert advice.why[-1].outcome == "note"


@pytest.mark.parametrize(("quote", "holds"), [("I joined your club", True), ("I belong", False)])
def test_the_models_word_on_a_condition_needs_a_true_quotation(taught, scripted, quote, holds):
    scripted.on("conditions", {"findings": [{"quote": quote, "holds": "yes"}]})
    advice = taught(MEMBERS).advise(said("I joined your club. I ask for a discount."))
    assert (MEMBERS in advice.text, bool(advice.questions)) == (holds, not holds)


@pytest.mark.slow
def test_a_thought_is_solved_once_and_then_looked_up(taught, scripted):
    scripted.on("think", {"answer": "They want proof."})
    library, scope = taught(THINKS), {"user": "1"}
    for conversation, calls in (("c", 1), ("d", 0)):
        advice = library.advise(said("I can't decide."), scope=scope, conversation=conversation)
        assert ("They want proof." in advice.text, advice.model_calls) == (True, calls)
    assert library._driver.facts.search("what they want", 3, {"user": "2"}) == []


def test_a_turn_makes_at_most_three_calls(taught, scripted):
    scripted.on("think", lambda request: {"answer": "Hm."})
    library = taught(
        *(f"When a customer hesitates, think about {t}." for t in ("cats", "oars", "jam", "fog"))
    )
    advice = library.advise(said("I can't decide."))
    assert (len(advice.strategies), advice.model_calls, len(scripted.requests)) == (4, 3, 3)


@pytest.mark.parametrize("reached", ["no", "yes"])
def test_a_change_of_goal_is_reviewed_and_a_failure_gives_a_candidate(
    taught, scripted, cli, reached
):
    scripted.on("review", {"reason": "Still cross.", "reached": reached, "better": "Apologise."})
    library, options = taught(ANGRY, REFUND), {"scope": {"user": "1"}, "conversation": "c"}
    texts = ["Hello", "Hi", "Outrageous!", "Calm down.", "I would like a refund."]
    library.advise(said(*texts[:3]), **options)
    advice = library.advise(said(*texts), **options)
    library.advise(said(*texts), **options)
    (request,) = scripted.asked("review")
    assert request.data["goal"] == "calm them first" and "Hello" not in request.text
    new = [ruling.name for ruling in advice.why if ruling.outcome == "noticed"]
    assert len(new) == (reached == "no")
    for name in new:
        assert "Apologise" not in library.advise(said("Outrageous!"), scope={"user": "1"}).text
        cli("approve", name, "--library", "library")
        assert "apologise" in library.advise(said("Outrageous!"), scope={"user": "1"}).text
        assert "apologise" in library.advise(said("Outrageous!"), scope={"user": "2"}).text


@pytest.mark.slow
def test_a_strategy_changes_the_judge_where_it_applies(taught, scripted):
    scripted.on("judge", lambda request: {"reason": "Unclear.", "verdict": "unsure"})
    library = taught(JUDGE, REFUND, "When you plan a refund, be quick.")
    etude.Library("library").teach("When you judge, be harsh.", scope={"project": "other"})
    for task in ("Refund my order.", "Book a table."):
        library.record(said(task, "Done."))
    library.learn()
    systems = {"Refund" in request.text: request.system for request in scripted.asked("judge")}
    assert f"- {JUDGE}" in systems[True]
    assert "When " not in systems[True].replace(JUDGE, "") + systems[False]


def test_the_drivers_own_calls_are_not_steered(taught, scripted):
    scripted.on("think", {"answer": "Proof."})
    scripted.on("restate", lambda request: {"situation": "hesitates"})
    taught(THINKS, "When you think, use Latin.").advise(said("I can't decide."))
    assert "Latin" not in scripted.asked("think")[0].system


def tactics(when, do, approach="listen"):
    return {"approach": approach, "tactics": [{"when": when, "do": do}]}


@pytest.mark.slow
def test_planning_asks_for_background_and_draws_on_the_parents(taught, scripted, cli, monkeypatch):
    taught("To persuade someone, think what they want.")
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("builtins.input", lambda prompt: "50,000" if "How much" in prompt else "")
    scripted.on("background", {"questions": ["How much?", "By when?"], "parents": []})
    scripted.on("reconcile", lambda request: {"reason": "", "closest": 1, "relation": "different"})
    scripted.on(
        "strategise",
        tactics("a person fears a loss", "Name the worst case", "go slowly"),
        tactics("When the investor doubts the profit", "Show the accounts"),
    )
    parents = ["--parent", "persuade someone", "--parent", "reassure the timid", "--parents-first"]
    done = cli("plan", "win funding", *parents, "--model", scripted.name, "--library", "library")
    assert "By when?" in done.stdout and "show the accounts" in done.stdout.lower()
    general, concrete = (request.data for request in scripted.asked("strategise"))
    assert (general["goal"], concrete["background"]) == ("reassure the timid", "How much? 50,000")
    assert "think what they want" in concrete["known_strategies"]
    assert "go slowly" in concrete["known_strategies"]
    text = etude.Library("library").advise(said("Help me win funding.")).text
    assert "To win funding, listen." in text and "go slowly" in text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("relation", "states"),
    [("same", ["active"]), ("improves", ["active"]), ("contradicts", ["active", "retired"])],
)
def test_a_learner_updates_or_supersedes_its_own_strategies(scripted, cli, relation, states):
    scripted.on("background", lambda request: {"questions": [], "parents": []})
    scripted.on("reconcile", {"reason": "", "closest": 1, "relation": relation})
    options = ["--model", scripted.name, "--motivation", "low", "--json"]
    for do in ("show a chart", "show the ledger"):
        scripted.on("strategise", tactics("they doubt the profit", do))
        assert cli("plan", "win funding", "--background", do, *options).returncode == 0
    records = Path(".etude", "skills").glob("doubt*/.etude.json")
    assert sorted(json.loads(one.read_text())["state"] for one in records) == states
    text = etude.Library().advise(said("I doubt the profit.")).text
    assert ("chart" in text, "ledger" in text) == (relation == "same", relation != "same")


@pytest.mark.slow
def test_watching_generalises_what_worked_more_than_once(scripted, cli):
    moves = {
        "Ann": ("the buyer doubts that the kettle lasts", "offered a trial of the kettle", True),
        "Bob": ("the buyer doubts that the drill lasts", "offered a trial of the drill", True),
        "Cy": ("the buyer doubts that the lamp lasts", "shouted", False),
        "Di": ("a parrot escaped", "whistled", True),
    }

    def watched(request):
        situation, action, got_it = next(moves[n] for n in moves if f"I am {n}" in request.text)
        return {
            "wanted": "a sale",
            "moves": [{"situation": situation, "action": action}],
            "got_it": got_it,
        }

    scripted.on("watch", watched)
    scripted.on("generalise", {"when": "a buyer doubts the quality", "do": "Offer a trial"})
    lines = [json.dumps({"messages": said(f"I am {name}", "Welcome")}) for name in moves]
    Path("calls.jsonl").write_text("\n".join(lines))
    done = cli("teach", "--watch", "calls.jsonl", "--model", scripted.name)
    assert "Watched 4 dialogues, of which 3" in done.stdout and "1 move" in done.stdout
    cases = scripted.asked("generalise")[0].text
    assert "kettle" in cases and "drill" in cases and "shouted" not in cases
    assert "offer a trial" in etude.Library().advise(said("Is the quality any good?")).text
    ids = [one["id"] for one in json.loads(cli("episodes", "--json").stdout)]
    assert cli("forget", *ids).returncode == 0
    assert etude.Library().advise(said("Is the quality any good?")).text == ""


@pytest.mark.slow
def test_near_copies_about_other_cases_stay_out_of_the_prompt():
    library = etude.Library("library")
    branches = [f"When a customer asks for a refund at branch {n}, call {n}." for n in range(7, 30)]
    library.teach("\n".join([REFUND, *branches]))
    plain = library.advise(said("I want to ask for a refund."))
    assert [one.words for one in plain.strategies] == [REFUND]
    local = library.advise(said("I want to ask for a refund at branch 12."))
    assert {one.words for one in local.strategies} - {REFUND} == {branches[5]}
