import json
import sqlite3
from contextlib import closing

import pytest
from skill_samples import write_folder

from etude import Library


@pytest.mark.slow
def test_add_says_what_it_read_and_what_it_did_not(cli, tmp_path):
    write_folder(tmp_path / "in/good")
    write_folder(tmp_path / "in/Odd_Name")
    write_folder(tmp_path / "in/bad", files={"SKILL.md": b"---\n"})
    result = cli("add", "in")
    assert "Added 2 skills: Odd_Name, good." in result.stdout
    assert "such as odd-name" in result.stdout
    assert (result.returncode, "never ends" in result.stderr) == (1, True)
    assert json.loads(cli("add", "in/good", "--json").stdout)["unchanged"] == ["good"]


def test_the_command_indexes_what_it_adds_and_the_method_does_not(cli, tmp_path):
    def indexed():
        with closing(sqlite3.connect(".etude/etude.db")) as db:
            return db.execute("SELECT count(DISTINCT text_digest) FROM vectors").fetchone()[0]

    Library().add(write_folder(tmp_path / "one"))
    assert indexed() == 0
    cli("add", write_folder(tmp_path / "two"))
    assert indexed() == 2


def test_a_mistyped_path_makes_no_library(cli, tmp_path):
    assert "does not exist" in cli("add", "typo").stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "place"),
    [
        (["claude-code"], ".claude/skills"),
        (["Claude Code", "--user"], "home/.claude/skills"),
        *(([client], ".agents/skills") for client in ("codex", "openhands", "cursor", "gemini")),
        (["hermes"], "home/.hermes/skills"),
    ],
)
def test_export_to_a_client(cli, tmp_path, monkeypatch, options, place):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    monkeypatch.delenv("HERMES_HOME", raising=False)
    cli("add", write_folder(tmp_path / "mine"))
    assert cli("export", "--to", *options).returncode == 0
    assert (tmp_path / place / "mine/SKILL.md").exists()


@pytest.mark.slow
def test_export_within_a_scope(cli, tmp_path):
    for user in ("ann", "bo"):
        cli("add", write_folder(tmp_path / user), "--scope", f"user={user}")
    assert "do not check the scope of 2 skills" in cli("export", "all").stdout
    result = cli("export", "one", "--scope", "user=bo", "--json")
    assert json.loads(result.stdout)["written"] == ["bo"]


@pytest.mark.slow
def test_skills_within_a_scope(cli, tmp_path):
    library = Library()
    for name, scope in {"ann": {"user": "ann"}, "bo": {"user": "bo"}, "all": {}}.items():
        library.add(write_folder(tmp_path / name), scope=scope)
    listed = json.loads(cli("skills", "--scope", "user=bo", "--json").stdout)
    assert [(s["name"], s["origin"]) for s in listed] == [("all", "./all"), ("bo", "./bo")]


@pytest.mark.slow
def test_a_namesake_under_another_name_follows_its_own_origin(cli, tmp_path):
    cli("add", write_folder(tmp_path / "a/forms"))
    main = b"---\nname: forms\ndescription: Build React forms.\n---\nBind the inputs.\n"
    other = write_folder(tmp_path / "b/forms", files={"SKILL.md": main})
    assert "--as NEW-NAME" in cli("add", other).stderr
    assert cli("add", other, "--as", "react-forms").stdout == "Added 1 skill: react-forms.\n"
    (other / "notes.md").write_text("New.")
    assert cli("update").stdout == "Revised 1 skill: react-forms.\nAlready had 1 skill: forms.\n"
    assert "Already had 1 skill: react-forms." in cli("add", other).stdout
    assert "Would write 2 skills" in cli("export", "out", "--dry-run").stdout
    assert not (tmp_path / "out").exists()


def test_export_needs_one_known_destination(cli):
    assert "Name a folder or a client" in cli("export").stderr
    assert "Choose from claude-code" in cli("export", "--to", "vim").stderr
