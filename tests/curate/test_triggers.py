"""`etude triggers`, with keywords alone. The requests here are written by the tests."""

import json
from pathlib import Path

import pytest
from recall.shelf import CHINESE, ENGLISH, library_of, names, write_skill

from etude.episodes.episode import Turn
from etude.lifecycle.occasions import at_turn
from etude.lifecycle.uses import record_uses
from etude.store.uses import Use

THINGS = ["kettle", "lamp", "scarf", "tent", "radio", "mug", "sofa", "kite"]
MONEY = [f"I want my money back for the {thing}" for thing in THINGS]
PDFS = ["Combine these PDF files", "Split a PDF document by page"]


def records(skill, requests, **more):
    return [{"skill": skill, "request": request, **more} for request in requests]


@pytest.fixture
def triggers(cli):
    def run(listed, *words):
        if listed:
            Path("requests.jsonl").write_text("\n".join(map(json.dumps, listed)))
            words += ("--requests", "requests.jsonl")
        done = cli("triggers", *words, "--json")
        assert done.returncode == 0, done.stderr
        return {finding["name"]: finding for finding in json.loads(done.stdout)}

    return run


@pytest.mark.slow
def test_a_missed_skill_gets_a_description_that_waits_for_a_person(triggers, cli):
    library = library_of(ENGLISH)
    listed = records("refund-order", MONEY) + records("merge-pdfs", PDFS)
    found = triggers(listed)
    refund, pdfs = found["refund-order"], found["merge-pdfs"]
    assert (pdfs["recalled"], pdfs["false_alarms"], pdfs["proposal"]) == (2, 0, None)
    assert (refund["fitting"], refund["recalled"], refund["unfitting"]) == (8, 0, 2)
    assert [refund["held_out"][side]["recalled"] for side in ("before", "after")] == [0, 4]
    assert not any(thing in refund["description"] for thing in THINGS)
    assert library.recall("I want my money back for the drum") == []
    assert cli("approve", "refund-order", refund["proposal"]).returncode == 0
    assert names(library.recall("I want my money back for the drum")) == ["refund-order"]
    assert triggers(listed)["refund-order"]["missed"] == []


@pytest.mark.slow
def test_a_dry_run_stores_nothing_and_a_rejected_description_stays_so(triggers, cli):
    library_of(ENGLISH)
    listed = records("refund-order", MONEY)
    assert triggers(listed, "--dry-run")["refund-order"]["proposal"] is None
    assert triggers(listed)["refund-order"]["proposal"] == 2
    cli("reject", "refund-order")
    assert "not proposed again" in triggers(listed)["refund-order"]["note"]


@pytest.mark.slow
def test_a_description_that_only_fits_the_seen_requests_is_dropped(triggers, scripted):
    library_of(ENGLISH)
    scripted.on("describe", lambda request: {"description": request.data["missed"]})
    found = triggers(records("refund-order", THINGS), "--model", scripted.name)["refund-order"]
    assert found["description"] is None and "no better on unseen" in found["note"]
    assert sum(thing in scripted.requests[0].text for thing in THINGS) == 4


@pytest.mark.slow
def test_a_description_that_draws_other_requests_is_dropped(triggers, scripted):
    library_of(ENGLISH)
    scripted.on("describe", {"description": "Money back. Combine or split PDF files by page."})
    listed = records("refund-order", MONEY) + records("merge-pdfs", PDFS)
    found = triggers(listed, "refund-order", "--model", scripted.name)["refund-order"]
    assert "PDF" not in found["description"] and found["held_out"]["after"]["false_alarms"] == 0


@pytest.mark.slow
def test_a_model_mends_a_description_that_is_too_wide(triggers, scripted):
    library_of(ENGLISH | {"bake": "Bake bread, or repair a bicycle wheel."})
    listed = records("bake", [f"Bake bread with a {thing}" for thing in THINGS])
    listed += records("bake", [f"Repair a bicycle {t}" for t in THINGS], should_trigger=False)
    assert triggers(listed)["bake"]["false_alarms"] == 8
    scripted.on("describe", {"description": "Bake bread in an oven."})
    found = triggers(listed, "--model", scripted.name)["bake"]
    assert found["proposal"] and found["held_out"]["after"]["false_alarms"] == 0


@pytest.mark.slow
def test_a_model_writes_requests_without_seeing_the_description(triggers, scripted):
    library_of(ENGLISH)
    scripted.on("requests", {"fitting": MONEY, "unfitting": ["Rotate my keys"]})
    scripted.on("describe", {"description": "Give a buyer their money back."})
    found = triggers([], "refund-order", "--model", scripted.name)["refund-order"]
    assert found["origins"] == {"model": 9} and found["proposal"]
    assert ENGLISH["refund-order"] not in scripted.asked("requests")[0].text


def test_requests_come_from_successful_uses_and_names_stay_out(triggers):
    library = library_of(ENGLISH)
    for number, text in enumerate(f"{request} says Ann Lee" for request in MONEY):
        occasion = at_turn("advise", [Turn(role="user", text=text)], {}, str(number))
        record_uses(library._store, occasion, [Use("refund-order", 1)])
        messages = [{"role": "user", "content": text}]
        library.record(messages, success=number > 0, conversation=str(number))
    found = triggers([])["refund-order"]
    assert found["origins"] == {"episodes": 7}
    assert "money back" in found["description"] and "lee" not in found["description"].lower()


def test_chinese(triggers):
    library_of(CHINESE)
    things = ["水壶", "台灯", "围巾", "帐篷", "耳机", "杯子", "沙发", "风筝"]
    found = triggers(records("退款", [f"{thing}坏了，还钱给我" for thing in things]))["退款"]
    assert "也适用于" in found["description"] and found["held_out"]["after"]["recalled"] == 4


def test_a_proposed_description_keeps_the_authors_permissions_and_commands(triggers):
    library = library_of({})
    main = write_skill("refund-order", ENGLISH["refund-order"]) / "SKILL.md"
    main.write_text(
        main.read_text().replace("---\n", "---\nallowed-tools: Bash\n", 1) + "!`date`\n"
    )
    library.add(main)
    found = triggers(records("refund-order", MONEY))["refund-order"]
    text = (
        library._store.skills.find_version("refund-order", found["proposal"])
        .files["SKILL.md"]
        .decode()
    )
    assert "allowed-tools: Bash" in text and "!`date`" in text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_list_of_queries_for_one_skill(cli, encoding):
    library_of(ENGLISH)
    listed = [{"query": text, "should_trigger": True} for text in PDFS]
    Path("queries.json").write_text(json.dumps(listed, indent=2), encoding)
    done = cli("triggers", "merge-pdfs", "--requests", "queries.json")
    assert "merge-pdfs: recalled for 2 of 2 requests" in done.stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no request"),
        ('{"skill": "merge-pdfs", "request": "a"}\n{"request": "b"}', "line 2: it names no skill"),
        ('{"skill": "merge-pdfs"}', "request: Field required"),
        ("skill,request\n", "r.json: line 1"),
        ('{"skill": "merge-pdf", "request": "a"}', "Did you mean merge-pdfs"),
    ],
)
def test_a_faulty_file_is_explained(cli, text, message):
    library_of(ENGLISH)
    Path("r.json").write_text(text)
    assert message in cli("triggers", "--requests", "r.json").stderr
