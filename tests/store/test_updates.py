"""Adding a skill again: from a folder or a repository, over edits, and beside namesakes."""

import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skill_samples import (
    STEPS,
    change,
    commit_all,
    current,
    draft,
    files_of,
    git,
    learn,
    rewrite,
    write_folder,
)

from etude import EtudeError, Library
from etude.lifecycle.approval import retire, roll_back
from etude.skills.folder import Contents
from etude.workdir.folder_import import update_from_origins
from etude.workdir.git import GitSource, parse_source
from etude.workdir.three_way import merge_folders

MINE = Path("project/.etude/skills/refund")
HELM = {"SKILL.md": b"---\nname: refund\ndescription: Roll out charts.\n---\nRun helm.\n"}


@pytest.fixture
def library():
    return Library("project/.etude")


@pytest.fixture
def origin(library):
    folder = write_folder(Path("up/refund"), STEPS, {"notes.md": b"Notes.\n"})
    library.add(folder)
    return folder


@pytest.fixture
def url(tmp_path):
    write_folder(Path("remote/skills/refund"), STEPS)
    commit_all("remote")
    return (tmp_path / "remote").as_uri()


def text(library):
    return current(library._store).files["SKILL.md"].decode()


def test_an_unchanged_origin_leaves_an_edit(library, origin):
    rewrite(MINE, "Step 0.", "Mine.")
    assert library.add(origin).unchanged == ["refund"]
    assert "Mine." in text(library)


@pytest.mark.slow
def test_each_update_is_merged_with_the_edits(library, origin):
    rewrite(MINE, "Step 0.", "Mine.")
    (MINE / "notes.md").unlink()
    main = MINE / "SKILL.md"
    main.write_bytes(main.read_bytes().replace(b"\n", b"\r\n"))
    (origin / "go.sh").write_text("ls")
    (origin / "go.sh").chmod(0o755)
    for old, new in (("Step 8.", "Theirs."), ("Theirs.", "Theirs again.")):
        rewrite(origin, old, new)
        assert library.add(origin).notes == {"refund": ["merged with your edits"]}
        assert "Mine.\r\n" in text(library) and f"{new}\r\n" in text(library)
    skill = current(library._store)
    assert (sorted(skill.files), skill.executables) == (["SKILL.md", "go.sh"], {"go.sh"})
    change(library._store, roll_back, "refund")
    assert "Mine." in text(library) and "Theirs.\r" in text(library)


@pytest.mark.slow
@pytest.mark.parametrize(("side", "line"), [("mine", "Mine."), ("theirs", "Theirs.")])
def test_a_conflict_changes_nothing_until_it_is_settled(library, origin, side, line):
    for folder, own, other in ((MINE, "Mine.", "Step 0."), (origin, "Theirs.", "Step 8.")):
        rewrite(folder, "Step 4.", own)
        rewrite(folder, other, f"Also {other}")
    before = files_of(MINE)
    with pytest.raises(EtudeError, match=r"SKILL.md, where you have 'Mine.' and it has 'Theirs.'"):
        library.add(origin)
    assert files_of(MINE) == current(library._store).files == before
    assert update_from_origins(library._store, [], prefer=side).revised == ["refund"]
    assert all(part in text(library) for part in (line, "Also Step 0.", "Also Step 8."))
    assert library.add(origin).unchanged == ["refund"]


def test_a_file_that_was_edited_here_and_deleted_there_is_a_conflict(library, origin):
    (MINE / "notes.md").write_text("Mine.")
    (origin / "notes.md").unlink()
    with pytest.raises(EtudeError, match=r"notes\.md, which is deleted on one side"):
        library.add(origin)


@pytest.mark.slow
@settings(max_examples=15)
@given(st.lists(st.sampled_from(["base", "mine", "theirs", "both"]), min_size=1, max_size=6))
def test_edits_of_different_paragraphs_all_survive(editors):
    def side(*names):
        lines = (f"{at} {who if who in names else 'base'}\n\n" for at, who in enumerate(editors))
        return Contents({"a.md": "".join(lines).encode()})

    merged = merge_folders(side(), side("mine", "both"), side("theirs", "both"), "mine")
    assert (merged.contents, merged.conflicts) == (side("mine", "theirs", "both"), [])


@pytest.mark.parametrize("is_gone", [False, True])
def test_a_namesake_takes_the_place_only_if_preferred(library, origin, is_gone):
    if is_gone:
        shutil.rmtree(origin)
    other = write_folder(Path("other/refund"), files=HELM)
    with pytest.raises(EtudeError, match="another skill named refund"):
        library.add(other)
    assert "Step 0." in text(library)
    report = library.add(other, prefer="theirs")
    assert "still version 1" in report.notes["refund"][0]
    assert current(library._store).files == HELM


def test_a_learned_skill_and_another_projects_are_namesakes_too(library):
    learn(library._store, draft())
    with pytest.raises(EtudeError, match="another skill"):
        library.add(write_folder(Path("refund"), files=HELM))
    library.add(write_folder(Path("a/deploy"), "To a."), scope={"project": "a"})
    with pytest.raises(EtudeError, match="another skill"):
        library.add(write_folder(Path("b/deploy"), "To b."), scope={"project": "b"})


@pytest.mark.slow
@pytest.mark.parametrize("is_remembered", [True, False], ids=["moved", "added in format 1"])
def test_an_origin_is_known_again_by_its_text(library, origin, is_remembered):
    if not is_remembered:
        library._store.versions.set_origin("refund", None)
    moved = Path("up").rename("moved") / "refund"
    rewrite(MINE, "Step 0.", "Mine.")
    rewrite(moved, "Refund an order.", "Pay back.")
    assert library.add(moved).revised == ["refund"]
    assert "Mine." in text(library) and "Pay back." in text(library)


def test_an_origin_that_is_gone_fails_only_if_its_skill_is_named(library, origin):
    shutil.rmtree(origin)
    report = update_from_origins(library._store, [])
    assert (list(report.notes), report.refused) == (["refund"], [])
    assert "is gone" in update_from_origins(library._store, ["refund"]).refused[0]


def test_an_update_revives_nothing(library, origin):
    change(library._store, retire, "refund")
    rewrite(origin, "Step 0.", "New.")
    assert update_from_origins(library._store, []).revised == []
    assert update_from_origins(library._store, ["refund"]).revised == ["refund"]
    assert current(library._store).state == "retired"


@pytest.mark.slow
def test_a_teammate_updates_from_a_repository_and_keeps_committed_edits(library, url):
    assert library.add(url).added == ["refund"]
    rewrite(MINE, "Step 0.", "Mine.")
    commit_all("project")
    git(".", "clone", "project", "mate")
    mate = Library("mate/.etude")
    Path("remote/README.md").write_text("Another commit.")
    commit_all("remote")
    assert update_from_origins(library._store, []).unchanged == ["refund"]
    assert git("project", "status", "--porcelain") == ""
    rewrite(Path("remote/skills/refund"), "Step 8.", "Run !`date`.")
    commit_all("remote")
    assert "read it before use" in update_from_origins(mate._store, []).notes["refund"][1]
    assert "Mine." in text(mate) and "date" in text(mate)


@pytest.mark.slow
def test_a_url_names_a_ref_and_a_folder(library, url):
    git("remote", "tag", "v1")
    rewrite(Path("remote/skills/refund"), "Step 0.", "New.")
    write_folder(Path("remote"))
    commit_all("remote")
    assert library.add(f"{url}#v1:skills/refund").added == ["refund"]
    assert "Step 0." in text(library)
    assert library.add(url).added == ["remote"]
    for tail, cause in (("#v2", "cannot be fetched"), ("#:nothing", "no such folder")):
        with pytest.raises(EtudeError, match=cause):
            library.add(url + tail)


@pytest.mark.slow
def test_a_repositorys_links_bring_nothing_from_outside(library, url, tmp_path):
    private = write_folder(tmp_path / "private")
    Path("remote/skills/linked").symlink_to(private)
    (write_folder(Path("remote/skills/leaky")) / "key").symlink_to(private / "SKILL.md")
    commit_all("remote")
    report = library.add(url)
    assert report.added == ["refund"]
    assert [reason.startswith(url) and "leaves" in reason for reason in report.refused] == [
        True
    ] * 2
    with pytest.raises(EtudeError, match="no such folder"):
        library.add(f"{url}#:skills/linked")


@pytest.mark.parametrize(
    "source",
    [
        "ext://sh",
        "ssh://-oProxyCommand=id/x",
        "-u@host:x",
        "file:///x#--upload-pack=id",
        "file:///x#:../y",
    ],
)
def test_a_url_is_never_an_option_or_a_command(source):
    with pytest.raises(EtudeError, match=r"no git URL|leaves"):
        parse_source(source)


def test_a_url_is_read_as_people_paste_it_and_kept_without_its_token():
    page = parse_source("https://ann:secret@example.com/team/repo/tree/main/skills/my%20pdf/")
    assert page.location == "https://example.com/team/repo#main:skills/my pdf"
    assert parse_source("ssh://git:secret@example.com/r").location == "ssh://git@example.com/r"
    assert parse_source("git@example.com:r.git#:a") == GitSource("git@example.com:r.git", "", "a")
