"""Libraries that are shared through git. Reading one never changes what is committed."""

import json
from pathlib import Path

import pytest
from skill_samples import STEPS, commit_all, current, draft, git, learn, rewrite, write_folder

from etude import Library
from etude.workdir.folder_import import update_from_origins

pytestmark = pytest.mark.slow

SKILL = Path(".etude/skills/refund")


def read_cleanly(project, name="refund"):
    skill = current(Library(Path(project, ".etude"))._store, name)
    assert git(project, "status", "--porcelain") == ""
    return skill


def added(library):
    library.add(write_folder(Path("refund"), STEPS))


def learned(library):
    learn(library._store, draft(STEPS))


def dropped_in(library):
    write_folder("ann" / SKILL, STEPS)


def in_format_1(library):
    added(library)
    path = "ann" / SKILL / ".etude.json"
    old = {"format": 1, "hash": current(library._store).digest}
    path.write_text(json.dumps(json.loads(path.read_text()) | old))


def share(start):
    start(Library("ann/.etude"))
    commit_all("ann")
    git(".", "clone", "ann", "bob")


@pytest.mark.parametrize("start", [added, learned, dropped_in, in_format_1])
def test_edits_of_different_lines_merge(start):
    share(start)
    for who, line in (("ann", "Step 0."), ("bob", "Step 8.")):
        read_cleanly(who)
        rewrite(who / SKILL, line, f"By {who}.")
        commit_all(who)
        assert read_cleanly(who).author == "person"
    git("bob", "pull", "--no-rebase", "--no-edit")
    merged = read_cleanly("bob").files["SKILL.md"]
    assert b"By ann." in merged and b"By bob." in merged
    assert learn(Library("bob/.etude")._store, draft("new")) == ["proposed"]


def test_edits_of_an_adopted_folder_merge():
    adopted = Path(".claude/skills/refund")
    share(lambda library: library.add(write_folder("ann" / adopted, STEPS)))
    for who, line in (("ann", "Step 0."), ("bob", "Step 8.")):
        read_cleanly(who)
        rewrite(who / adopted, line, f"By {who}.")
        assert update_from_origins(Library(f"{who}/.etude")._store, []).revised == ["refund"]
        commit_all(who)
    git("bob", "pull", "--no-rebase", "--no-edit")
    read_cleanly("bob")
    rewrite("bob" / SKILL, "By ann.", "By both.")
    assert Library("bob/.etude").export("bob" / adopted.parent).written == ["refund"]


def test_going_back_before_an_edit_and_renaming_leave_the_tree_clean():
    share(learned)
    rewrite("ann" / SKILL, "Step 0.", "Mine.")
    commit_all("ann")
    for target, author, version in [
        ("HEAD", "person", 2),
        ("HEAD~", "tutor", 1),
        ("-", "person", 2),
    ]:
        git("ann", "checkout", target)
        skill = read_cleanly("ann")
        assert (skill.author, skill.version) == (author, version)
    git("bob", "mv", SKILL, SKILL.with_name("repay"))
    commit_all("bob")
    assert read_cleanly("bob", "repay").author == "person"


@pytest.mark.parametrize("origin", ["{outside}", "./../outside/refund"])
def test_a_record_cannot_name_a_folder_outside_the_project(tmp_path, origin):
    outside = write_folder(tmp_path / "outside/refund", "Private.")
    share(added)
    path = "bob" / SKILL / ".etude.json"
    record = json.loads(path.read_text()) | {"origin": origin.format(outside=outside)}
    path.write_text(json.dumps(record))
    store = Library("bob/.etude")._store
    assert update_from_origins(store, ["refund"], prefer="theirs").refused
    assert b"Private." not in current(store).files["SKILL.md"]
