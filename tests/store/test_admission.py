import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skill_samples import (
    change,
    current,
    draft,
    edit,
    files_of,
    learn,
    look,
    markdown,
    snapshot,
    synced,
)

from etude import EtudeError
from etude.lifecycle.admission import learned_by, propose, withdraw
from etude.lifecycle.approval import approve, reject, retire, roll_back
from etude.skills.skill import Skill
from etude.store.database import Store


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "lib")


def by_agent(main, name="refund", **files):
    return Skill(name, "Refund an order.", "guide", {"SKILL.md": main, **files}, "agent")


def test_the_gate_decides_the_state(store):
    assert learn(store, draft(lacks="more tasks")) == ["new"]
    assert current(store).state == "candidate"
    assert learn(store, draft()) == ["revised"]
    assert (current(store).state, current(store).version) == ("active", 1)
    assert synced(store).skills.sources_of(current(store)) == {"episode-1", "episode-2"}


def test_the_same_drafts_change_nothing(store):
    drafts = draft(), draft(name="cancel", lacks="more tasks")
    learn(store, *drafts)
    before = snapshot(store)
    assert learn(store, *drafts) == ["unchanged", "unchanged"]
    assert snapshot(store) == before


def test_new_evidence_raises_the_revision_but_a_new_scope_makes_a_version(store):
    learn(store, draft())
    before = synced(store).skills.revision()
    learn(store, draft(support=30))
    assert synced(store).skills.revision() > before
    assert (current(store).version, current(store).evidence.support) == (1, 30)
    learn(store, draft(scope={"project": "shop"}))
    assert synced(store).skills.find_version("refund", 1).scope == {}
    assert (current(store).version, current(store).scope) == (2, {"project": "shop"})


def test_a_withdrawn_skill_comes_back(store):
    learn(store, draft())
    assert [a.change for a in change(store, withdraw, ["refund"])] == ["withdrawn"]
    assert change(store, withdraw, ["refund"]) == []
    assert learn(store, draft()) == ["revised"]
    assert current(store).state == "active"


@pytest.mark.parametrize("decide", [retire, reject])
def test_what_a_person_turned_down_stays_down(store, decide):
    learn(store, draft(lacks="more tasks"))
    change(store, decide, "refund")
    assert learn(store, draft(), draft("two")) == ["unchanged", "unchanged"]
    assert current(store).state == "retired"


def test_an_approval_lasts_as_long_as_the_content(store):
    learn(store, draft(lacks="approval"))
    change(store, approve, "refund")
    learn(store, draft(lacks="approval", support=25))
    assert change(store, withdraw, ["refund"]) == []
    assert current(store).state == "active"
    learn(store, draft("two", lacks="approval"))
    assert current(store).state == "candidate"


def test_a_rolled_back_version_is_not_learned_again(store):
    learn(store, draft("one"), draft("two"))
    change(store, roll_back, "refund")
    assert learn(store, draft("two"), draft("three")) == ["unchanged", "proposed"]
    assert current(store).version == 1


def test_rolling_back_does_not_approve(store):
    learn(store, draft("one", lacks="more tasks"), draft("two"))
    assert change(store, roll_back, "refund").skill.state == "candidate"
    assert change(store, roll_back, "refund", 2).skill.state == "active"


def test_after_an_edit_learners_only_propose(store):
    learn(store, draft())
    edit(store)
    assert learn(store, draft(), draft("two"), draft("two")) == [
        "unchanged",
        "proposed",
        "unchanged",
    ]
    assert change(store, withdraw, ["refund"]) == []
    assert (current(store).author, current(store).state) == ("person", "active")
    assert look(store, learned_by, "tutor")[0].sources == {"episode-1", "episode-2"}
    change(store, approve, "refund")
    assert current(store).files == draft("two").skill.files
    assert learn(store, draft("three")) == ["proposed"]


def test_a_rejected_proposal_is_not_made_again_but_a_superseded_one_is(store):
    learn(store, draft())
    edit(store)
    assert learn(store, draft("two"), draft("three"), draft("two")) == ["proposed"] * 3
    assert change(store, reject, "refund").proposal == 3
    assert learn(store, draft("two")) == ["unchanged"]
    assert synced(store).skills.pending_proposals() == set()


def test_an_agent_makes_candidates_and_proposals(store):
    learn(store, draft())
    assert change(store, propose, by_agent(markdown("new"), "new")).skill.state == "candidate"
    assert change(store, propose, by_agent(markdown("refund"))).change == "proposed"
    assert (current(store).version, synced(store).skills.pending_proposals()) == (1, {"refund"})
    change(store, approve, "refund")
    assert learn(store, draft("two")) == ["proposed"]
    assert current(store).author == "agent"


def test_what_an_agent_writes_is_stored_disarmed(store):
    main = b"---\nname: refund\ndescription: d\nallowed-tools: Bash\nhooks: x\n---\n!`id`\n"
    change(store, propose, by_agent(main))
    assert current(store).files == {"SKILL.md": b"---\nname: refund\ndescription: d\n---\n! `id`\n"}


@pytest.mark.parametrize(
    "path",
    ["../x", "/x", "a\\b", ".mcp.json", ".etude.json", "a/SKILL.md", "SKILL.md/x", "pipeline.json"],
)
def test_an_agent_cannot_write_these_files(store, path):
    with pytest.raises(EtudeError):
        change(store, propose, by_agent(markdown("refund"), **{path: b"{}"}))
    assert synced(store).skills.load() == []


STEPS = st.one_of(
    st.builds(draft, st.sampled_from("abc"), lacks=st.sampled_from([None, "more"])),
    st.sampled_from([approve, reject, retire, roll_back, withdraw, propose, edit]),
)


@pytest.mark.slow
@settings(max_examples=15)
@given(st.lists(STEPS, min_size=4, max_size=10))
def test_any_story_keeps_its_versions_and_can_be_cloned(steps):
    with tempfile.TemporaryDirectory() as scratch:
        store, written = Store(Path(scratch)), {}
        learn(store, draft())
        for step in steps:
            take(store, step)
            for entry in synced(store).versions.history("refund"):
                files = synced(store).skills.find_version("refund", entry.version).files
                assert written.setdefault(entry.version, files) == files
            assert files_of(store.folder / "skills/refund") == current(store).files
        original = current(store)
        for path in store.folder.glob("etude.db*"):
            path.unlink()
        assert current(Store(store.folder)) == replace(original, version=1)


def take(store, step):
    arguments = {withdraw: ["refund"], propose: by_agent(markdown("refund"))}
    if step is edit:
        edit(store)
    elif callable(step):
        before = snapshot(store)
        try:
            change(store, step, arguments.get(step, "refund"))
        except EtudeError:
            assert snapshot(store) == before
    else:
        learn(store, step)
        before = snapshot(store)
        assert learn(store, step) == ["unchanged"]
        assert snapshot(store) == before
