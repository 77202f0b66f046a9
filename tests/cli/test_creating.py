import io
import json
import sys

import pytest

import etude
from etude.episodes.episode import Call, Episode, Turn

GUIDE = {"title": "Late parcels", "description": "Trace a late parcel.", "body": "1. Call track."}
INTENT = "How to handle a late delivery"


def run(parcel, success):
    call = Call(name="track", arguments={"parcel_id": parcel}, result="In Leeds")
    turns = Turn(role="user", text=f"Where is {parcel}?"), Turn(role="assistant", calls=(call,))
    return Episode(turns=turns, success=success)


EPISODES = [run("P1234", True), run("P5678", False)]


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def create(cli, scripted, monkeypatch):
    etude.Library().learn(EPISODES)

    def run_it(*options, typed=None):
        monkeypatch.setattr(sys, "stdin", io.StringIO() if typed is None else Terminal(typed))
        ids = [episode.id[:6] for episode in EPISODES]
        return cli("create", INTENT, *ids, "--model", scripted.name, *options)

    return run_it


def guides():
    return etude.Library()._store.skills.load(form="guide")


@pytest.mark.slow
def test_with_no_terminal_the_draft_is_a_candidate(create, scripted, cli):
    scripted.on("guide", GUIDE | {"body": "Track P1234."}, GUIDE)
    assert "etude approve late-parcels" in create().stdout
    first, second = scripted.requests
    assert list(first.data) == ["episode_1", "episode_2", "intent"]
    assert first.data["episode_2"].startswith("(failed)") and first.data["intent"] == INTENT
    assert "P1234" in second.messages[-1]["content"]
    assert [skill.state for skill in guides()] == ["candidate"]
    cli("approve", "late-parcels")
    cli("learn")
    assert [skill.state for skill in guides()] == ["active"]
    assert json.loads(create("--json").stdout)["name"] == "late-parcels-2"
    cli("forget", EPISODES[0].id)
    assert not guides()


def test_a_remark_revises_the_draft(create, scripted):
    scripted.on("guide", GUIDE, GUIDE | {"title": "Other", "body": "1. Apologise."})
    result = create("--scope", "project=post", typed="what\nr\nBe kinder\na\n")
    assert "late-parcels is active" in result.stdout
    revision = scripted.requests[1].data
    assert "1. Call track." in revision["draft"] and revision["remarks"] == "Be kinder"
    (skill,) = guides()
    assert b"Apologise" in skill.files["SKILL.md"]
    assert (skill.state, skill.scope, skill.evidence.lacks) == ("active", {"project": "post"}, None)


def test_an_edit_is_the_persons_own(create, scripted, monkeypatch, tmp_path):
    editor = tmp_path / "editor.py"
    editor.write_text("import sys\nwith open(sys.argv[1], 'a') as f: f.write('2. Smile.')")
    monkeypatch.setenv("VISUAL", f"{sys.executable} {editor}")
    scripted.on("guide", GUIDE)
    create("--name", "late", typed="e\na\n")
    (skill,) = guides()
    assert (skill.name, skill.author, skill.state, skill.version) == ("late", "person", "active", 2)
    assert "2. Smile." in (tmp_path / ".etude/skills/late/SKILL.md").read_text()


def test_a_failed_edit_keeps_the_draft_and_a_discarded_one_is_not_stored(
    create, scripted, monkeypatch
):
    monkeypatch.setenv("VISUAL", "no-such-editor")
    scripted.on("guide", GUIDE)
    output = create(typed="e\nd\n").stdout
    assert "Set EDITOR" in output and "Discarded" in output
    assert not guides()


@pytest.mark.slow
def test_it_says_what_is_missing(create, cli, scripted):
    assert "No model is set" in cli("create", INTENT, EPISODES[0].id).stderr
    assert "what the skill is for" in cli("create", " ", EPISODES[0].id).stderr
    scripted.on("guide", GUIDE)
    create()
    assert "Choose another --name" in create("--name", "late-parcels").stderr
