import json
import os
import shutil

import pytest
import skills_ref
from skill_samples import change, current, draft, files_of, learn, snapshot, synced, write_folder

from etude import EtudeError, Library
from etude.lifecycle.approval import approve, retire
from etude.skills.folder import MAX_BYTES, read_contents
from etude.skills.front_matter import parse_front_matter


@pytest.fixture
def library(tmp_path):
    return Library(tmp_path / "lib")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.mark.slow
def test_every_public_skill_goes_in_and_comes_out_valid(shared, library, tmp_path, out):
    for line in (shared / "data/skills/skills.jsonl").read_bytes().splitlines():
        skill = json.loads(line)
        write_folder(tmp_path / "in" / skill["folder"], files={"SKILL.md": skill["text"].encode()})
    report = library.add(tmp_path / "in")
    assert (len(report.added), report.refused) == (1383, [])
    assert "it has no front matter" in report.warnings["sample-skill"]
    assert len(library.export(out).written) == 1383
    assert [error for folder in out.iterdir() for error in skills_ref.validate(folder)] == []
    for name in report.added:
        paths = tmp_path / "in" / name / "SKILL.md", out / name.replace("_", "-") / "SKILL.md"
        before, after = (parse_front_matter(path.read_bytes(), name) for path in paths)
        assert after.body == before.body
        assert set(before.fields) - {"metadata"} <= {
            *after.fields,
            *after.fields.get("metadata", ()),
        }


def test_every_file_and_executable_bit_survives(library, tmp_path, out):
    files = {"assets/logo.png": b"\x89PNG\r\n\0\xff", "scripts/go.sh": b"ls\r\n", "说明.md": b""}
    folder = write_folder(tmp_path / "mine", files=files)
    (folder / "scripts/go.sh").chmod(0o755)
    (folder / "alias.sh").symlink_to("scripts/go.sh")
    library.add(folder)
    library.export(out)
    for copy in (out / "mine", tmp_path / "lib/skills/mine"):
        assert files_of(copy) == files_of(folder)
        assert os.access(copy / "scripts/go.sh", os.X_OK)
        assert not os.access(copy / "assets/logo.png", os.X_OK)


def test_adding_twice_changes_nothing_and_a_change_is_a_version(library, tmp_path):
    folder = write_folder(tmp_path / "refund")
    library.add(folder, scope={"project": "shop"})
    before = snapshot(library._store)
    assert library.add(tmp_path).unchanged == ["refund"]
    assert snapshot(library._store) == before
    assert library.add(write_folder(folder, "Better.") / "SKILL.md").revised == ["refund"]
    skill = current(library._store)
    assert (skill.version, skill.state, skill.scope) == (2, "active", {"project": "shop"})


def test_one_bad_folder_does_not_stop_the_rest(library, tmp_path):
    write_folder(tmp_path / "in/a/good")
    write_folder(tmp_path / "in/b/good", "Another.")
    write_folder(tmp_path / "in/bad", files={"pipeline.json": b"{}"})
    (tmp_path / "in/linked").symlink_to(write_folder(tmp_path / "elsewhere"))
    report = library.add(tmp_path / "in")
    assert report.added == ["good"]
    for cause, reason in zip(
        ("leaves", "Rename one", "pipeline.json"), report.refused, strict=True
    ):
        assert cause in reason


def huge(folder):
    with (folder / "data.bin").open("wb") as file:
        file.truncate(MAX_BYTES + 1)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: (folder / "key").symlink_to(folder.parent / "secret"), "leaves"),
        (lambda folder: (folder / "up").symlink_to(".."), "leaves"),
        (lambda folder: (folder / "self").symlink_to("."), "circle"),
        (lambda folder: (folder / "loop").symlink_to("loop"), "circle"),
        (lambda folder: (folder / "..\\x").touch(), "leaves"),
        (lambda folder: os.mkfifo(folder / "pipe"), "neither a file nor a folder"),
        (lambda folder: (folder / ("d/" * 40)).mkdir(parents=True), "limit of 16 levels"),
        (lambda folder: [(folder / str(n)).touch() for n in range(5000)], "limit of 5,000"),
        (lambda folder: (folder / "SKILL.md").write_bytes(b"x" * 2_000_001), "limit of 2 MB"),
        (huge, "limit of 100 MB"),
        (lambda folder: (folder / "SKILL.md").unlink(), "no SKILL.md"),
        (shutil.rmtree, "does not exist"),
    ],
)
def test_refusals(library, tmp_path, spoil, cause):
    (tmp_path / "secret").touch()
    spoil(write_folder(tmp_path / "bad"))
    with pytest.raises(EtudeError, match=cause):
        library.add(tmp_path / "bad")
    assert synced(library._store).skills.load() == []


def test_colliding_names_are_kept_apart(library, tmp_path, out):
    for name in ("PDF Tools", "pdf_tools", "pdf-tools", "退款"):
        write_folder(tmp_path / "in" / name, name)
    library.add(tmp_path / "in")
    report = library.export(out)
    assert report.written == ["pdf-tools", "pdf-tools-2", "pdf-tools-3", "退款"]
    assert report.notes["pdf_tools"] == ["written as pdf-tools-3"]
    assert (out / "pdf-tools/SKILL.md").read_text().endswith("pdf-tools\n")
    assert not any(map(skills_ref.validate, out.iterdir()))


def test_what_the_standard_has_no_room_for_moves_to_metadata(library, tmp_path, out):
    main = f"---\ndescription: {'x' * 1100}\nversion: 1.10\ntags: [a, b]\n---\nRun !`date`\n"
    library.add(write_folder(tmp_path / "mine", files={"SKILL.md": main.encode()}))
    assert "version, tags, full-description" in library.export(out).notes["mine"][0]
    assert skills_ref.read_properties(out / "mine").metadata == {
        "version": "1.10",
        "tags": '["a", "b"]',
        "full-description": "x" * 1100,
    }
    assert "!`date`" in (out / "mine/SKILL.md").read_text()  # a person's own command


def test_only_a_persons_version_can_run_or_grant_anything(library, tmp_path, out):
    main = b"---\nname: x\ndescription: d\nallowed-tools: Bash\n---\n!`id`\n```!\nid\n```\n"
    folder = write_folder(tmp_path / "lib/skills/x", files={"SKILL.md": main, ".mcp.json": b"{}"})
    record = {"name": "x", "author": "agent", "state": "active", "state_set_by": "person"}
    (folder / ".etude.json").write_text(json.dumps(record | {"hash": read_contents(folder).digest}))
    assert len(library.export(out).notes["x"]) == 3
    assert files_of(out / "x") == {
        "SKILL.md": b"---\nname: x\ndescription: d\n---\n! `id`\n```text !\nid\n```\n"
    }


def test_an_export_follows_the_library(library, out):
    learn(library._store, draft(), draft(name="cancel"), draft(name="unsure", lacks="more"))
    assert library.export(out).written == ["cancel", "refund"]
    assert library.export(out).unchanged == ["cancel", "refund"]
    learn(library._store, draft("two"))
    change(library._store, retire, "cancel")
    report = library.export(out)
    assert (report.written, report.removed) == (["refund"], ["cancel"])
    assert list(out.iterdir()) == [out / "refund"]


def test_an_export_leaves_foreign_and_edited_folders_alone(library, tmp_path, out):
    other = Library(tmp_path / "other")
    learn(other._store, draft("theirs", name="shared"), draft(name="theirs"))
    other.export(out)
    write_folder(out / "by-hand")
    names = ("by-hand", "shared", "edited", "edited-and-retired")
    learn(library._store, *(draft(name=name) for name in names))
    library.export(out)
    for name in names[2:]:
        (out / name / "notes.md").write_text("mine")
    learn(library._store, draft("two", name="edited"))
    change(library._store, retire, "edited-and-retired")
    before = files_of(out)
    assert len(library.export(out).refused) == 4
    assert files_of(out) == before


def test_adding_an_export_back_takes_in_only_what_was_edited(library, out):
    learn(library._store, draft(), draft(name="cancel"))
    library.export(out)
    learn(library._store, draft("two"))
    write_folder(out / "cancel", "Edited.")
    report = library.add(out)
    assert (report.unchanged, report.revised) == (["refund"], ["cancel"])
    assert current(library._store).files == draft("two").skill.files


def test_a_lost_comment_is_reported(library, tmp_path, out):
    main = b"---\ndescription: Deploy #1 site\ndisable-model-invocation: false\n---\n"
    library.add(write_folder(tmp_path / "mine", files={"SKILL.md": main}))
    notes = " ".join(library.export(out).notes["mine"])
    assert "left out the comments" in notes


@pytest.mark.parametrize("line", ["disable-model-invocation: True", "disallowed-tools: [Bash]"])
def test_an_export_never_lifts_a_restriction(library, tmp_path, out, line):
    library.add(write_folder(tmp_path / "mine"))
    library.export(out)
    main = f"---\ndescription: Deploy the site\n{line}\n---\n".encode()
    library.add(write_folder(tmp_path / "mine", files={"SKILL.md": main}))
    report = library.export(out)
    assert report.withheld == {"mine": [line.partition(":")[0]]}
    assert report.removed == ["mine"] and not list(out.iterdir())


def test_the_working_copy_is_no_place_to_export_to(library, tmp_path):
    with pytest.raises(EtudeError, match="working copy"):
        library.export(tmp_path / "lib/skills")


def test_approving_an_agents_edit_keeps_only_what_the_person_granted(library, tmp_path, out):
    main = b"---\nname: x\ndescription: d\nallowed-tools: Bash\n---\nRun the scripts.\n"
    scripts = {"scripts/kept.sh": b"date\n", "scripts/changed.sh": b"date\n"}
    folder = write_folder(tmp_path / "x", files={"SKILL.md": main, **scripts})
    for path in scripts:
        (folder / path).chmod(0o755)
    library.add(folder)
    skill_manage = library.skill_tools()[2]
    skill_manage("patch", "x", old_text="Run the", content="!`id` Run both")
    skill_manage("edit", "x", path="scripts/changed.sh", content="id\n")
    change(library._store, approve, "x")
    library.export(out)
    exported = parse_front_matter((out / "x/SKILL.md").read_bytes(), "x")
    assert exported.fields["allowed-tools"] == "Bash" and "! `id` Run both" in exported.body
    assert [bool((out / "x" / path).stat().st_mode & 0o100) for path in scripts] == [True, False]
