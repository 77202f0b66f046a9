import json
import os
import shutil
from pathlib import Path

import pytest
from skill_samples import (
    change,
    commit_all,
    current,
    draft,
    edit,
    git,
    learn,
    look,
    snapshot,
    synced,
    write_folder,
)
from sqlalchemy import delete

from etude.lifecycle.admission import learned_by, submit, withdraw
from etude.lifecycle.approval import approve, retire
from etude.store.database import Store
from etude.store.schema import skills, versions
from etude.workdir.working_copy import discard, sync


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "lib")
    learn(store, draft(scope={"project": "shop"}))
    return store


@pytest.fixture
def folder(store):
    return store.folder / "skills/refund"


def commit(store):
    commit_all(store.folder)


def clone(store, crlf="false"):
    commit(store)
    git(store.folder.parent, "clone", "-c", f"core.autocrlf={crlf}", "lib", "clone")
    cloned = Store(store.folder.parent / "clone")
    sync(cloned)
    return cloned


def authors(store):
    return [entry.author for entry in reversed(synced(store).versions.history("refund"))]


def test_a_folder_records_what_a_clone_needs(store, folder):
    assert json.loads((folder / ".etude.json").read_text()) == {
        "format": 2,
        "name": "refund",
        "author": "tutor",
        "state": "active",
        "state_set_by": "tutor",
        "learner": "tutor",
        "key": "key of refund",
        "scope": {"project": "shop"},
        "hash": current(store).digest,
        "evidence": {"support": 20, "summary": "right in 20 tasks"},
    }


@pytest.mark.parametrize("crlf", ["false", "true"])
def test_a_clone_works_and_stays_clean(store, crlf):
    cloned = clone(store, crlf)
    skill = current(cloned)
    assert (b"\r\n" in skill.files["SKILL.md"]) == (crlf == "true")
    assert (skill.author, skill.state, skill.scope) == ("tutor", "active", {"project": "shop"})
    assert [old.key for old in look(cloned, learned_by, "tutor")] == ["key of refund"]
    assert learn(cloned, draft(scope={"project": "shop"})) == ["unchanged"]
    assert git(cloned.folder, "status", "--porcelain") == ""


def test_a_clone_with_fewer_episodes_does_not_undo_a_teammate(store):
    cloned = clone(store)
    assert change(cloned, withdraw, ["refund"]) == []
    assert learn(cloned, draft("two", lacks="more tasks", support=2)) == ["unchanged"]
    assert learn(cloned, draft("two", support=40)) == ["revised"]


@pytest.mark.slow
def test_a_pull_brings_versions_evidence_edits_and_decisions(store):
    cloned = clone(store)

    def pulled():
        commit(store)
        git(cloned.folder, "pull")
        skill = current(cloned)
        assert git(cloned.folder, "status", "--porcelain") == ""
        return skill

    learn(store, draft("two"))
    assert pulled() == current(store)
    learn(store, draft("two", support=50))
    assert pulled().evidence.support == 50
    edit(store)
    sync(store)
    assert pulled().author == "person"
    assert learn(cloned, draft("three")) == ["proposed"]
    change(store, retire, "refund")
    assert pulled().state == "retired"


def test_changing_branches_adds_no_versions(store):
    commit(store)
    learn(store, draft("two"), draft(name="cancel"))
    commit(store)
    for target, version, state in [("HEAD~", 1, "retired"), ("-", 2, "active")] * 2:
        git(store.folder, "checkout", target)
        assert (current(store).version, current(store, "cancel").state) == (version, state)
    assert authors(store) == ["tutor", "tutor"]


def test_an_edit_becomes_a_version_even_of_the_same_size_and_time(store, folder):
    main, was = folder / "SKILL.md", (folder / "SKILL.md").stat()
    main.write_bytes(main.read_bytes().replace(b"one", b"two"))
    os.utime(main, ns=(was.st_atime_ns, was.st_mtime_ns))
    skill = current(store)
    assert (skill.version, skill.author, skill.evidence) == (2, "person", None)
    assert (skill.state, skill.scope) == ("active", {"project": "shop"})


def test_editing_or_copying_a_candidate_does_not_approve_it(store, folder):
    learn(store, draft("two", lacks="approval"))
    shutil.copytree(folder, folder.with_name("copy"))
    edit(store)
    assert [(s.state, s.author) for s in synced(store).skills.load()] == [
        ("candidate", "person")
    ] * 2
    assert [old.name for old in look(store, learned_by, "tutor")] == ["refund"]


def test_a_scope_can_be_edited_in_the_record(store, folder):
    record = folder / ".etude.json"
    record.write_text(record.read_text().replace("shop", "商店"), encoding="utf-8-sig")
    assert current(store).scope == {"project": "商店"}


def test_these_are_no_edits(store, folder):
    (folder / "SKILL.md").chmod(0o755)
    for litter in (".SKILL.md.swp", "SKILL.md~", ".DS_Store"):
        (folder / litter).write_bytes(b"x")
    (folder / ".etude.json").unlink()
    assert authors(store) == ["tutor"]
    assert (folder / ".etude.json").exists()


def test_a_dropped_folder_is_a_persons_skill_and_keeps_its_repository(store):
    mine = write_folder(store.folder / "skills/mine", files={".git/HEAD": b"ref"})
    assert (current(store, "mine").author, current(store, "mine").state) == ("person", "active")
    assert learn(store, draft(name="mine")) == ["proposed"]
    change(store, approve, "mine")
    assert (mine / "SKILL.md").read_bytes().endswith(b"one\n")
    assert (mine / ".git/HEAD").read_bytes() == b"ref"


@pytest.mark.parametrize(
    ("path", "content", "cause"),
    [
        ("SKILL.md", b"---\nname: refund\n", "never ends"),
        ("SKILL.md", b"", "is empty"),
        ("SKILL.md", b"<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n", "merge conflict"),
        ("pipeline.json", b"{", "pipeline.json"),
        ("strategy.json", b"[]", "strategy.json"),
        (".etude.json", b"<<<<<<< ours\n", "merge conflict"),
        (".etude.json", b'{"format": 9}', "Upgrade Etude"),
    ],
)
def test_a_broken_edit_is_reported_and_kept(store, folder, caplog, path, content, cause):
    (folder / path).write_bytes(content)
    learn(store, draft("two"))
    assert (folder / path).read_bytes() == content
    assert cause in synced(store).checkouts.problems()["refund"]
    sync(Store(store.folder))
    assert [cause in message for message in caplog.messages] == [True, True]
    assert authors(store) == ["tutor", "tutor"]


def test_a_mended_edit_wins_and_what_was_learned_meanwhile_is_proposed(store, folder):
    (folder / "SKILL.md").write_bytes(b"---\n")
    learn(store, draft("two"))
    write_folder(folder, "Mended.")
    assert current(store).files["SKILL.md"].endswith(b"Mended.\n")
    assert (synced(store).skills.pending_proposals(), synced(store).checkouts.problems()) == (
        {"refund"},
        {},
    )


def test_deleting_a_folder_retires_its_skill(store, folder):
    shutil.rmtree(folder)
    assert learn(store, draft()) == ["unchanged"]
    assert (current(store).state, folder.exists()) == ("retired", False)
    change(store, approve, "refund")
    assert (folder / "SKILL.md").exists()


def test_deleting_the_whole_working_copy_retires_nothing(store, folder):
    shutil.rmtree(folder.parent)
    assert current(store).state == "active"
    assert (folder / "SKILL.md").exists()


def test_a_file_in_the_place_of_a_folder_is_kept(store):
    (store.folder / "skills/notes").write_text("mine")
    learn(store, draft(name="notes"))
    assert "is a file" in synced(store).checkouts.problems()["notes"]
    (store.folder / "skills/notes").unlink()
    assert current(store, "notes").state == "active"
    assert (store.folder / "skills/notes/SKILL.md").exists()


@pytest.mark.parametrize("renames", range(3))
@pytest.mark.parametrize("learns_again", [False, True])
def test_a_crash_is_never_taken_for_an_edit(store, folder, monkeypatch, renames, learns_again):
    class Crash(BaseException):
        pass

    def rename(path, target, done=[]):  # noqa: B006
        if len(done) < renames:
            done.append(path.replace(target))
        if len(done) == renames:
            raise Crash

    with monkeypatch.context() as patched, pytest.raises(Crash):
        patched.setattr(Path, "rename", rename)
        learn(store, draft("two"))
    last = draft("three" if learns_again else "two")
    with store.writing() as db:
        submit(db, [last])
    assert set(authors(store)) == {"tutor"}
    assert (current(store).state, current(store).files) == ("active", last.skill.files)
    assert (folder / "SKILL.md").read_bytes() == last.skill.files["SKILL.md"]
    assert list(folder.parent.iterdir()) == [folder]


def test_an_erased_skill_does_not_come_back(store, folder):
    commit(store)
    with store.writing() as db:
        db._connection.execute(delete(skills))
    (folder / "SKILL.md").touch()
    assert discard(store, ["refund"]) == []
    assert not folder.exists()
    git(store.folder, "checkout", ".")
    assert synced(store).skills.load() == []
    assert not folder.exists()


def test_an_erased_version_does_not_come_back(store, folder):
    commit(store)
    learn(store, draft("two"))
    with store.writing() as db:
        db._connection.execute(delete(versions).where(versions.c.version == 1))
    discard(store, ["refund"])
    git(store.folder, "checkout", ".")
    assert authors(store) == ["tutor"]
    assert (folder / "SKILL.md").read_bytes().endswith(b"two\n")


def test_an_unchanged_folder_is_not_read(store, monkeypatch):
    before = snapshot(store)
    monkeypatch.setattr(Path, "open", lambda path, *_, **__: pytest.fail(f"opened {path}"))
    assert snapshot(store) == before
