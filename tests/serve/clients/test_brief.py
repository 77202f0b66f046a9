"""The brief, the cues at tool calls, and the one project that all checkouts share."""

import subprocess
from pathlib import Path

import pytest
from learn.lessons.coding_logs import EDIT, bad, claude_code, ok, tool
from serve.clients.acting_client import FIXED, transcript

import etude
from etude.episodes.discovery import find_transcripts
from etude.library.coding.brief import MAX_TOKENS
from etude.library.coding.cues import FinishedCall, meets
from etude.library.coding.prompt import text_for
from etude.library.coding.section import END, START, export_brief
from etude.library.coding.spool import Spool
from etude.library.opened import OpenLibrary
from etude.skills.cue import Cue
from etude.text.tokens import estimate_tokens

FIX = "Run `uv run pytest` instead of `pytest`"


@pytest.fixture
def library():
    etude.Library()
    Path(".etude/etude.toml").write_text('embedder = ""')
    return etude.Library()


def brief(folder="."):
    return text_for(Spool(Path(".etude")), None, "", [Path(folder)])


def git(*words):
    person = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    subprocess.run(["git", *person, *map(str, words)], check=True, capture_output=True)


@pytest.mark.slow
def test_the_brief_keeps_to_its_budget_and_a_fix_outranks_a_habit(library):
    habits = [ok(f"just test-{letter}{n}") for letter in "abc" for n in range(9)]
    logs = [
        transcript(steps=[s for habit in part for s in (habit, EDIT)])
        for part in [habits[:14], habits[14:]] * 3
    ]
    library.learn([*logs, transcript(), transcript()])
    lines = brief().splitlines()[2:-1]
    assert len(lines) < len(habits) and sum(map(estimate_tokens, lines)) <= MAX_TOKENS
    assert any(FIX in line for line in lines)


@pytest.mark.slow
def test_an_approved_lesson_is_not_shown_beside_its_opposite(library, cli):
    library.learn([transcript(), transcript()])
    cli("approve", "test-with-uv-run-pytest")
    moved = [bad("uv run pytest", "bash: uv: command not found"), ok("poetry run pytest")]
    library.learn([claude_code(Path.home(), moved, str(Path.cwd()), day=9) for _ in range(2)])
    assert "use `uv run pytest`" not in brief() and FIX not in brief()
    assert "Run `poetry run pytest` instead of `uv run pytest`" in brief()


@pytest.mark.slow
def test_a_rule_reaches_the_brief_once_it_is_approved(library, cli):
    library.learn(transcript(steps=[ok("npm i x"), "Never use npm here.", ok("ls")]))
    assert brief() == ""
    cli("approve", "rule-never-use-npm-here")
    assert brief().count("- Never use npm here.") == 1


@pytest.mark.parametrize(
    ("cue", "command", "is_met"),
    [
        (Cue(command=("pytest",)), "cd a && A=1 pytest -x", True),
        (Cue(command=("pytest",)), "uv run pytest", False),
        (Cue(command=("go", "test"), path="a/db", without=("-tags=db",)), "go test ./a/db/", True),
        (Cue(command=("go", "test"), without=("-tags=db",)), "go test -tags db ./a/db", False),
        (Cue(path="a/db"), "ls a/db_old a/db.go", False),
        (Cue(path=".*"), "ls a", False),
        (Cue(tool="Edit"), "ls", False),
    ],
)
def test_a_call_meets_a_cue(cue, command, is_met):
    assert meets(FinishedCall("Bash", command, command, ""), cue.model_dump()) == is_met


@pytest.mark.slow
def test_worktrees_and_clones_are_one_project(library, project):
    worktree, clone, other = (project.parent / name for name in ("feature", "copy", "other"))
    git("init")
    git("commit", "--allow-empty", "-m", "Start")
    git("remote", "add", "origin", "git@example.com:ann/shop.git")
    git("worktree", "add", worktree)
    for folder, name in ((clone, "shop"), (other, "blog")):
        git("init", folder)
        git("-C", folder, "remote", "add", "origin", f"https://example.com/ann/{name}")
    for folder in (worktree, clone, other):
        wrong = tool("Read", "File does not exist.", file_path=f"{folder}/a.yml")
        steps = [*FIXED, wrong, tool("Read", file_path=f"{folder}/a.yaml")]
        claude_code(Path.home() / ".claude/projects" / folder.name, steps, str(folder))
    logs = find_transcripts("claude-code", project)
    assert [log.parent.name for log in logs] == ["copy", "feature"]
    assert library.learn(logs).episodes == {"new": 2}
    for folder in (project, worktree, clone):
        assert FIX in brief(folder) and "`a.yml` does not exist" in brief(folder)
    assert brief(other) == ""


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_the_marked_section_is_kept_and_the_rest_of_the_file_is_left(library, cli, encoding):
    library.learn([transcript() for _ in range(3)])
    opened, path, own = OpenLibrary(".etude", "none"), Path("AGENTS.md"), "# 商店\r\nMine.\r\n"
    path.write_bytes(own.encode(encoding))
    assert export_brief(opened, path, is_dry=True).changed
    assert path.read_bytes() == own.encode(encoding)
    export_brief(opened, path)
    text = path.read_bytes().decode(encoding)
    assert text.startswith(f"{own}\r\n{START}") and FIX in text

    path.write_bytes(f"{text}After.".encode(encoding))
    assert not export_brief(opened, path).changed
    cli("retire", "use-uv-run-pytest")
    assert export_brief(opened, path).lessons == ["test-with-uv-run-pytest"]
    text = path.read_bytes().decode(encoding)
    assert FIX not in text and text.startswith(own) and text.endswith(f"{END}\r\nAfter.")


def test_a_section_with_a_lost_mark_is_refused(library):
    Path("CLAUDE.md").write_text(f"{START}\nMine.\n")
    with pytest.raises(etude.EtudeError, match="Correct its marks"):
        export_brief(OpenLibrary(".etude", "none"), Path("CLAUDE.md"))
