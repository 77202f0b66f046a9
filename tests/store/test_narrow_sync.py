"""A sync that looks at few folders loses no edit, and ends where a full one does."""

import shutil
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skill_samples import current, draft, edit, files_of, learn, look, synced, write_folder
from sqlalchemy import delete, select

from etude.lifecycle.admission import submit
from etude.lifecycle.approval import approve, retire
from etude.lifecycle.edits import StaleEdit, as_seen, view_of
from etude.store.database import Store
from etude.store.schema import checkouts, skills
from etude.workdir import working_copy
from etude.workdir.records import current_records, read_record
from etude.workdir.working_copy import discard, sync

NAMES = ["refund", "cancel", "track"]


def store_in(location, **options):
    store = Store(location, **options)
    learn(store, *(draft(name=name) for name in NAMES))
    return store


@pytest.fixture
def store(tmp_path):
    return store_in(tmp_path / "lib")


def test_a_decision_looks_at_its_own_folder_alone(store, monkeypatch):
    view, stamped, stamp = look(store, view_of, "refund", 1), set(), working_copy.stamp
    monkeypatch.setattr(working_copy, "stamp", lambda f: stamped.add(f.name) or stamp(f))
    edit(store, name="cancel")
    with as_seen(store, "refund", 1, view) as db:
        retire(db, "refund")
    sync(store, only=())
    assert stamped == {"refund"}
    assert read_record(store.working_copy / "refund").state == "retired"
    assert current(store, "cancel").author == "person"


def test_a_decision_still_sees_an_edit_of_its_own_folder(store):
    view = look(store, view_of, "refund", 1)
    edit(store)
    with pytest.raises(StaleEdit), as_seen(store, "refund", 1, view):
        pass


def test_without_the_working_copy_every_folder_is_written_again(store):
    shutil.rmtree(store.working_copy)
    sync(store, only=["refund"])
    assert [skill.state for skill in synced(store).skills.load()] == ["active"] * len(NAMES)


def test_a_name_that_is_no_skill_is_not_looked_for(store):
    write_folder(store.folder / "outside")
    sync(store, only=["../outside", str(store.folder / "outside")])
    assert {skill.name for skill in synced(store).skills.load()} == set(NAMES)


@pytest.mark.slow
def test_no_edit_is_lost_and_in_the_end_the_folders_agree(tmp_path, monkeypatch):
    monkeypatch.setattr(working_copy, "CLOCK_TICK", 0)  # Each edit here changes a file's size.
    numbers = count()
    actions = st.sampled_from(["edit", "relearn", "retire", "approve", "sync"])

    @settings(max_examples=25)
    @given(st.lists(st.tuples(actions, st.sampled_from(NAMES)), min_size=4, max_size=12))
    def check(script):
        store, lines = store_in(tmp_path / str(next(numbers))), []
        for at, (action, name) in enumerate(script):
            if action == "edit":
                lines.append((name, f"Edit {at}.\n".encode()))
                edit(store, lines[-1][1], name)
            elif action != "sync":
                with store.writing() as db:
                    if action == "relearn":
                        submit(db, [draft(f"body {at}", name)])
                    elif action == "retire" or not any(e.mark for e in db.versions.history(name)):
                        (retire if action == "retire" else approve)(db, name)
            sync(store, only=[name] if action == "sync" else ())
        for name, record in look(store, current_records).items():
            folder = store.working_copy / name
            meant = read_record(folder).describing(name, record.hash)
            assert (meant, files_of(folder)) == (record, current(store, name).files)
        assert all(line in current(store, name).files["SKILL.md"] for name, line in lines)

    check()


@pytest.mark.slow
@pytest.mark.parametrize("names", [["refund"], []], ids=["named", "cut short"])
def test_an_erasure_leaves_a_teammates_other_folders_unread(postgres, names):
    ann, bob = store_in(postgres, workdir="ann"), Store(postgres, workdir="bob")
    sync(bob)
    with ann.writing() as db:
        db._connection.execute(delete(skills).filter_by(name="refund"))
    discard(ann, names)
    with ann.reading() as db:
        assert sorted(db._connection.scalars(select(checkouts.c.name))) == sorted(NAMES[1:] * 2)
    sync(bob)
    assert {folder.name for folder in bob.working_copy.iterdir()} == set(NAMES[1:])
