"""A client's folder of skills, added where it is and exported back."""

import shutil
from pathlib import Path

import pytest
from skill_samples import STEPS, change, current, draft, files_of, learn, rewrite, write_folder

from etude import EtudeError, Library
from etude.lifecycle.approval import retire
from etude.workdir.export import export_skills, exports_in

CLIENT, MINE = Path("project/.claude/skills"), Path("project/.etude/skills/refund")
FIELDS = b"""---
description: Release it.
disable-model-invocation: true
hooks:
  Stop: [{hooks: [{type: command, command: make, timeout: 30}]}]  # seconds
---
Tag $ARGUMENTS.
"""


@pytest.fixture
def library():
    return Library("project/.etude")


def linked(target, folder=CLIENT):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / target.name).symlink_to(target.absolute())
    return target


@pytest.mark.slow
@pytest.mark.parametrize("is_linked", [False, True])
def test_edits_go_both_ways_and_the_folder_stays_the_persons(library, is_linked):
    place = Path("project/.agents/skills") if is_linked else CLIENT
    folder = write_folder(place / "refund", STEPS, {"a.md": b"a", "old/b.md": b"b"})
    (folder / "alias.md").symlink_to("a.md")
    if is_linked:
        linked(folder)
    library.add(CLIENT)
    assert library.export(CLIENT).unchanged == ["refund"]
    rewrite(MINE, "Step 0.", "Library.")
    shutil.rmtree(MINE / "old")
    assert library.export(CLIENT).written == ["refund"]
    assert files_of(folder) == current(library._store).files
    rewrite(folder, "Library.", "Client.")
    rewrite(MINE, "Step 8.", "Last.")
    assert "`etude update refund`" in library.export(CLIENT).refused[0]
    assert library.add(CLIENT).revised == library.export(CLIENT).written == ["refund"]
    assert all(line in (folder / "SKILL.md").read_text() for line in ("Client.", "Last."))
    assert (folder / "alias.md").is_symlink() and (CLIENT / "refund").is_symlink() == is_linked
    change(library._store, retire, "refund")
    assert library.export(CLIENT).staying == ["refund"]
    assert folder.exists() and exports_in(CLIENT, library._store.folder) == {}


def test_a_name_outside_the_standard_gets_no_second_folder(library):
    write_folder(CLIENT / "team/PDF Tools")
    library.add(CLIENT)
    assert library.export(CLIENT).unchanged == ["PDF Tools"]
    assert [path.name for path in CLIENT.iterdir()] == ["team"]


def test_a_skill_that_was_added_under_another_name_keeps_its_own_there(library):
    folder = write_folder(CLIENT / "repay", STEPS)
    library.add(folder, name="refund")
    assert b"name: refund" in files_of(MINE)["SKILL.md"]
    rewrite(MINE, "Step 0.", "Mine.")
    assert library.export(CLIENT).written == ["repay"]
    assert files_of(folder)["SKILL.md"] == files_of(MINE)["SKILL.md"].replace(b"refund", b"repay")
    assert library.add(CLIENT).unchanged == ["refund"]


def test_links_are_followed_within_the_project_or_from_the_users_own_folder(library, monkeypatch):
    private = linked(write_folder(Path("elsewhere/private")))
    (CLIENT / "broken").symlink_to("nowhere")
    (CLIENT / "circle").symlink_to("..")
    with pytest.raises(
        EtudeError, match=r"broken is a link that leads nowhere.*\n.*private is a link that leaves"
    ):
        library.add(CLIENT)
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(Path("config").absolute()))
    linked(private, Path("config/skills"))
    assert library.add("config/skills").added == ["private"]


def test_a_link_brings_nothing_of_gits(library):
    folder = write_folder(Path("clone"), files={".git/config": b"token"})
    (folder / "notes.md").symlink_to(".git/config")
    with pytest.raises(EtudeError, match="leaves"):
        library.add(folder)


def test_claude_code_gets_its_own_fields_from_a_person_alone(library):
    library.add(write_folder(Path("release"), files={"SKILL.md": FIELDS}))
    learn(library._store, draft(files={"SKILL.md": FIELDS}))
    assert library.export(CLIENT).written == ["refund", "release"]
    assert files_of(CLIENT / "release") == {"SKILL.md": FIELDS}
    assert b"hooks" not in files_of(CLIENT / "refund")["SKILL.md"]
    assert list(library.export("out").withheld) == ["release"]


@pytest.mark.slow
def test_an_edited_export_is_merged_and_then_exported_over(library):
    main = f"---\nname: refund\ndescription: Refund.\nversion: 2\n---\n{STEPS}\n".encode()
    library.add(write_folder(Path("refund"), files={"SKILL.md": main}))
    library.export("out")
    rewrite(MINE, "Step 2.", "Library.")
    for old, new in (("Step 8.", "Export."), ("Export.", "Again.")):
        rewrite(Path("out/refund"), old, new)
        assert library.add("out").revised == ["refund"]
    wanted = main.replace(b"Step 2.", b"Library.").replace(b"Step 8.", b"Again.")
    assert current(library._store).files == {"SKILL.md": wanted}
    assert library.export("out").written == ["refund"]


@pytest.mark.slow
def test_a_dry_run_says_what_the_export_then_does(library):
    library.add(write_folder(CLIENT / "refund", STEPS))
    learn(library._store, draft(name="old"))
    library.export(CLIENT)
    learn(library._store, draft(name="new"))
    change(library._store, retire, "old")
    rewrite(MINE, "Step 0.", "Mine.")
    before = files_of(CLIENT)
    dry = export_skills(library._store, CLIENT, dry_run=True)
    assert (files_of(CLIENT), dry.written, dry.removed) == (before, ["refund", "new"], ["old"])
    assert "new" not in library._store.versions.exported()
    assert vars(library.export(CLIENT)) == vars(dry) | {"dry_run": False}
