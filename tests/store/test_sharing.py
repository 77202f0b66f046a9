"""One library, and a working copy on each of several machines."""

import json
import shutil
from pathlib import Path

import pytest
from engines import execute
from skill_samples import change, current, draft, edit, files_of, learn, synced, write_folder
from sqlalchemy import delete

from etude import EtudeError, Library
from etude.lifecycle.approval import approve, retire, roll_back
from etude.store.database import Store
from etude.store.schema import skills
from etude.workdir.working_copy import discard, sync

REFUND = Path("skills/refund")


@pytest.fixture
def ann(postgres):
    store = Store(postgres, workdir="ann")
    learn(store, draft())
    return store


@pytest.fixture
def bob(ann, postgres):
    store = Store(postgres, workdir="bob")
    sync(store)
    return store


def agree(*stores):
    for store in stores:
        skill = current(store)
        assert files_of(store.folder / REFUND) == skill.files
        assert (
            json.loads((store.folder / REFUND / ".etude.json").read_text())["state"] == skill.state
        )


def restore(store, backup):
    shutil.rmtree(store.folder / REFUND)
    shutil.copytree(backup, store.folder / REFUND)


def test_an_edit_a_new_folder_and_a_decision_reach_everyone(ann, bob):
    edit(ann)
    write_folder(ann.folder / "skills/greet")
    change(ann, retire, "refund")
    agree(ann, bob)
    assert (current(bob).version, current(bob).author) == (2, "person")
    assert (bob.folder / "skills/greet/SKILL.md").exists()
    assert learn(bob, draft("two")) == ["unchanged"]


def test_a_machine_needs_no_working_copy(ann, postgres):
    library = Library(postgres)
    library.add(write_folder(Path("greet")))
    library.teach("When the user is angry, apologise first.")
    assert len(library.export("out").written) == 3
    assert not list(library._store.folder.rglob("SKILL.md"))
    sync(ann)
    assert len(list(ann.working_copy.iterdir())) == 3


@pytest.mark.slow
def test_a_working_copy_names_its_library(ann, bob, cli, postgres, monkeypatch):
    monkeypatch.setenv("ETUDE_WORKDIR", "cat")
    assert cli("skills", "--library", postgres).returncode == 0
    assert ("cat" / REFUND).is_dir()
    assert cli("retire", "refund", "--library", "bob").returncode == 0
    assert current(ann).state == "retired"
    assert not Path("bob/etude.db").exists()


def test_a_missing_folder_retires_nothing(ann, bob, caplog):
    shutil.rmtree(bob.folder / REFUND)
    agree(bob, ann)
    assert current(ann).state == "active"
    assert "`etude retire` ends its use" in caplog.text


@pytest.mark.parametrize("with_record", [True, False])
def test_an_old_folder_undoes_nothing(ann, bob, postgres, caplog, with_record):
    if not with_record:
        (bob.folder / REFUND / ".etude.json").unlink()
    shutil.copytree(bob.folder / REFUND, "old")
    shutil.copytree("bob", "restored")
    learn(ann, draft("two", support=30))
    change(ann, retire, "refund")
    before = synced(bob).versions.history("refund")
    restore(bob, "old")
    agree(bob, Store("restored"), ann)
    assert (current(ann).version, current(ann).state) == (2, "retired")
    assert synced(ann).versions.history("refund") == before
    assert "`etude rollback refund 1` goes back" in caplog.text


def test_an_old_record_undoes_no_decision(ann, bob):
    shutil.copytree(bob.folder / REFUND, "old")
    change(bob, retire, "refund")
    restore(bob, "old")
    agree(bob)
    assert current(ann).state == "retired"


def test_an_edited_record_is_written_again_with_a_word_on_scopes(bob, caplog):
    path = bob.folder / REFUND / ".etude.json"
    before = path.read_text()
    path.write_text(json.dumps(json.loads(before) | {"scope": {"user": "7"}}))
    assert (current(bob).scope, path.read_text()) == ({}, before)
    assert "keeps the team's scope" in caplog.text


def test_an_edit_that_was_rolled_back_stays_so(ann, bob):
    edit(bob)
    shutil.copytree(bob.folder / REFUND, "edited")
    change(bob, roll_back, "refund")
    restore(bob, "edited")
    agree(bob)
    assert current(ann).version == 1


def test_the_second_of_two_edits_is_proposed(ann, bob, caplog):
    edit(ann, b"Ann's.\n")
    edit(bob, b"Bob's.\n")
    agree(ann, bob)
    assert current(bob).files["SKILL.md"].endswith(b"Ann's.\n")
    assert "`etude approve refund 3`" in caplog.text
    change(bob, approve, "refund")
    agree(ann)
    assert current(ann).files["SKILL.md"].endswith(b"Bob's.\n")


def test_a_folder_from_another_library_is_only_proposed(ann, postgres):
    learn(Store("own"), draft("mine"), draft(name="other"))
    shutil.copytree("own/skills", "joined/skills")
    agree(Store(postgres, workdir="joined"))
    assert (current(ann).version, synced(ann).skills.pending_proposals()) == (1, {"refund"})
    assert current(ann, "other").author == "tutor"


def test_a_broken_folder_troubles_only_its_own_machine(ann, bob):
    edit(bob, b"<<<<<<< HEAD\n")
    assert (list(synced(bob).checkouts.problems()), synced(ann).checkouts.problems()) == (
        ["refund"],
        {},
    )
    learn(ann, draft("two"))
    sync(bob)
    assert b"<<<<<<<" in files_of(bob.folder / REFUND)["SKILL.md"]


def test_an_erased_skill_leaves_every_working_copy(ann, bob, postgres):
    with ann.writing() as db:
        db._connection.execute(delete(skills))
    discard(ann, ["refund"])
    assert execute(postgres, "SELECT * FROM checkouts") == []
    assert synced(bob).skills.load() == []
    assert not (bob.folder / REFUND).exists()


def test_every_machine_has_the_teams_settings(postgres, cli, caplog):
    for name, may_write in (("ann", "close_*"), ("bob", "*")):
        Path(name).mkdir()
        Path(name, "etude.toml").write_text(f"# Ours\nmay_write = '{may_write}'")
        assert Library(postgres, workdir=name)._policy.may_write == ("close_*",)
    assert "bob/etude.toml differs from the team's settings" in caplog.text
    assert cli("settings", "--library", postgres).stdout == "# Ours\nmay_write = 'close_*'\n"
    assert "Changed may_write." in cli("settings", "bob/etude.toml", "--library", "ann").stdout
    assert Library(postgres)._policy.may_write == ("*",)


@pytest.mark.parametrize("text", ["", "holdout = 2", "redact = ["])
def test_mistaken_settings_change_nothing(location, cli, text):
    Path("new.toml").write_text("retention_days = 9")
    assert cli("settings", "new.toml", "--library", location).returncode == 0
    Path("new.toml").write_text(text)
    assert cli("settings", "new.toml", "--library", location).stderr.startswith("etude: new.toml")
    assert Store(location).settings.retention_days == 9


def test_a_library_is_no_working_copy(postgres):
    Store("own")
    with pytest.raises(EtudeError, match="is a library of its own"):
        Library(postgres, workdir="own")
    with pytest.raises(EtudeError, match="its own working copy"):
        Library("own", workdir="other")
