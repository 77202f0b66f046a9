"""The feedback loop, with a scripted model."""

import json
from pathlib import Path

import pytest
from scripted_model import outage
from skill_samples import write_folder
from tickets import NAME, TOOLS, converse, desk, opened, tally

import etude
from etude.lifecycle.feedback import give_feedback

RULE = "Leave out ticket numbers."
FINDING = {"summary": "They name tickets.", "edits": [{"old": "", "new": RULE}]}


def chat(number):
    return [
        {"role": "user", "content": f"Write the notes for release {number}."},
        {"role": "assistant", "content": f"Fixed TICKET-{number}."},
    ]


def rejected(library, name, count):
    for number in range(100, 100 + count):
        library.feedback(chat(number), False, "It names a ticket.", skill=name)
    return library


def notes(count):
    library = opened('embedder = ""')
    library.add(write_folder(Path("notes"), "List each change."))
    return rejected(library, "notes", count)


def text_of(library, name="notes"):
    return library._store.skills.find(name).files["SKILL.md"].decode()


@pytest.fixture
def revise(cli, scripted):
    def redo(request):
        return {"reply": "Fixed a crash." if RULE in request.data["skill"] else "Fixed TICKET-1."}

    scripted.on("redo", redo)
    scripted.on(
        "acceptable", lambda r: {"reason": "", "adopted": "TICKET" not in r.data["new_reply"]}
    )
    return lambda *options: cli("revise", *options, "--model", scripted.name)


@pytest.mark.slow
def test_rejections_become_a_proposal_that_is_tested_on_unseen_tasks(cli, scripted, revise):
    library = notes(16)
    before = text_of(library)
    scripted.on("revise", FINDING)
    assert "Helps: +100 points" in revise().stdout
    [shown] = (request.data["rejections"] for request in scripted.asked("revise"))
    tried = {n for n in range(100, 116) for r in scripted.asked("redo") if f"release {n}" in r.text}
    assert len(tried) == 6
    assert {n for n in range(100, 116) if f"release {n}" not in shown} == tried
    assert all("ticket" not in r.data["conversation"].lower() for r in scripted.asked("redo"))
    assert text_of(library) == before
    difference = cli("diff", "notes").stdout
    assert "They name tickets. Tested: helps: +100 points against version 1" in difference
    assert "already waits" in revise().stdout
    cli("approve", "notes")
    assert text_of(library) == f"{before}\n{RULE}\n"
    assert "No active skill has 5 rejections" in revise().stdout
    cli("forget", *(one.episode for one in library._store.feedback.by_skill()["notes"]))
    assert (text_of(library), library._store.skills.find("notes").state) == (before, "active")


@pytest.mark.slow
def test_a_strategy_is_edited_where_advice_reads_it(cli, scripted, revise):
    library = opened('embedder = ""')
    [told] = library.teach("Always list each change.")
    rejected(library, told.name, 5)
    edits = [
        [{"old": old, "new": "each visible change"}] for old in ("every change", "each change")
    ]
    scripted.on("revise", *({"summary": "Too much.", "edits": one} for one in edits))
    assert json.loads(revise("--json").stdout)["skills"][0]["version"] == 2
    assert "occurs 0 times" in scripted.asked("revise")[1].text
    cli("approve", told.name)
    assert "Always list each visible change." in library.advise(chat(1)[:1]).text


@pytest.mark.slow
def test_an_edit_can_be_tested_in_an_environment(scripted, revise):
    notes(5)
    Path("releases.py").write_text(
        "class Releases:\n"
        "    read_only, may_write = ['*'], []\n"
        "    def tasks(self): return [f'Write the notes for release {n}.' for n in (100, 7)]\n"
        "    def reset(self, task): pass\n"
        "    def tools(self): return {'changes': lambda: []}\n"
        "    def check(self, task, answer): return True\n"
    )
    scripted.on("revise", FINDING)
    scripted.on("act", lambda request: "Fixed a crash.")
    scripted.on("facts", lambda request: {"facts": []})
    said = revise("--environment", "releases.py:Releases").stdout
    assert "Run on unseen tasks" in said and "Of 1 task," in said
    assert all("release 7" in request.text for request in scripted.asked("act"))


@pytest.mark.slow
def test_an_edit_that_could_not_be_tested_says_so_and_is_tested_later(cli, scripted, revise):
    notes(5)
    scripted.on("revise", FINDING)
    scripted.on("redo", outage())
    assert "Not tested" in revise().stdout and "Not tested" in cli("diff", "notes").stdout
    scripted.on("redo", lambda request: {"reply": "Fixed."})
    assert "Undecided" in revise().stdout and "Not tested" not in cli("diff", "notes").stdout
    cli("reject", "notes")
    assert "turned down before" in revise().stdout


@pytest.mark.slow
def test_a_few_rejections_or_a_pipelines_lead_to_no_edit(scripted, revise):
    library = rejected(notes(4), "notes", 4)
    assert "5 different tasks" in revise("notes").stdout
    rejected(desk(), NAME, 5)
    scripted.on("revise", FINDING)
    assert "They name tickets.\nA pipeline is not changed by words" in revise(NAME).stdout
    assert library._store.skills.find(NAME).version == 1


@pytest.mark.slow
def test_a_judge_labels_only_the_unclear_cases_and_only_once(scripted, revise):
    library = desk()
    library.feedback(library.solve("Close ticket 1", TOOLS), adopted=True)
    library.feedback(converse(library, 2), note="They reopened it.")
    library.feedback(converse(library, 3))
    scripted.on(
        "adopted", lambda r: {"reason": "", "verdict": "rejected" if "note" in r.data else "unsure"}
    )
    assert "labelled 2 unclear cases" in revise().stdout
    assert "labelled" not in revise().stdout
    given = [(one.adopted, one.said_by) for one in library._store.feedback.by_skill()[NAME]]
    assert given == [(True, "person"), (False, "judge"), (None, "judge")]
    assert (tally(library).successes, tally(library).failures) == (1, 1)


def test_a_persons_latest_word_stands():
    library = desk()
    messages = converse(library, 1)
    library.feedback(messages, False)
    library.feedback(messages, True)
    with pytest.raises(etude.EtudeError, match="it stands"):
        give_feedback(library._store, messages, False, "", None, {}, said_by="agent")
    assert [one.adopted for one in library._store.feedback.by_skill()[NAME]] == [True]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((chat(1), "no"), "True, False or None"),
        ((chat(1), False, "x" * 10_001), "at most 10,000"),
        ((None, False), "an output or a skill"),
        (("abcdef", False), "no episode"),
    ],
)
def test_mistakes_are_named(arguments, cause):
    with pytest.raises(etude.EtudeError, match=cause):
        opened().feedback(*arguments)


@pytest.mark.slow
def test_feedback_takes_the_id_that_solve_gives_and_needs_something_to_say(demo_shop, cli):
    solved = cli("solve", "Track order 1002", "--tools", "examples/shop.py", "--json")
    episode = json.loads(solved.stdout)["episode"]
    assert cli("feedback", episode, "--rejected").stdout.endswith("for track-order.\n")
    assert "--adopted or --rejected" in cli("feedback", episode).stderr
    [kept] = json.loads(cli("feedback", "--json").stdout)["track-order"]
    assert kept["adopted"] is False
