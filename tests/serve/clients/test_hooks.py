"""The hooks as whole processes, started by the commands that `etude install` wrote."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from filelock import FileLock
from learn.lessons.coding_logs import bad, ok
from serve.clients.acting_client import (
    HOOKS,
    command_for,
    fire,
    transcript,
    wait_for_learner,
    wait_until,
)

import etude
from etude.library.coding.learner import is_learning
from etude.library.coding.spool import Spool

FIX = "Run `uv run pytest` instead of `pytest`"
PROMPT = "UserPromptSubmit"
WORKED = {"tool_name": "Bash", "tool_input": {"command": "uv run pytest"}, "tool_response": "ok"}
FAILED = {"tool_name": "Bash", "tool_input": {"command": "cd src && pytest -x"}}
NOT_FOUND = "zsh: command not found: pytest"


@pytest.fixture
def desk(cli, project):
    """Of an installation for Claude Code, which ranks by keywords so as to be quick."""
    etude.Library()
    Path(".etude/etude.toml").write_text('embedder = ""\n')
    assert cli("install", "claude-code", "--yes").returncode == 0
    return Spool(project / ".etude")


@pytest.fixture
def learned(desk):
    etude.Library().learn([transcript(), transcript()])
    return desk


def status(cli):
    return json.loads(cli("status", "--json").stdout)


@pytest.mark.slow
@pytest.mark.parametrize("client", HOOKS)
def test_a_fix_from_two_conversations_reaches_the_next_prompt(cli, client, embedder):
    settings = HOOKS[client]
    assert cli("install", client, "--yes").returncode == 0
    assert fire("Stop", settings, transcript_path=transcript(client)) == ""
    wait_for_learner()
    assert fire(PROMPT, settings, prompt="run the tests") == ""

    fire("Stop", settings, transcript_path=transcript(client))
    wait_for_learner()
    assert FIX in fire("SessionStart", settings, source="startup")
    assert fire(PROMPT, settings, prompt="Rename the variable total to amount") == ""
    assert fire(PROMPT, settings, prompt="run the tests") == ""
    assert fire("PostToolUse", settings, **WORKED) == ""

    found = status(cli)
    assert found["episodes"] == 2
    assert "use-uv-run-pytest" in {one["name"] for one in found["lessons"]}
    assert [one["name"] for one in found["added"]].count("use-uv-run-pytest") == 1
    assert all(step["ran"] and not step["failed"] for step in found["steps"].values())
    shown = cli("status").stdout
    assert FIX in shown and "Added to prompts" in shown


@pytest.mark.slow
def test_an_installation_for_all_projects_keeps_each_project_to_itself(cli, project, embedder):
    assert cli("install", "claude-code", "--user", "--yes").returncode == 0
    settings, other = Path.home() / ".claude/settings.json", project.parent / "other"
    for _ in range(2):
        fire("Stop", settings, transcript_path=transcript())
    wait_for_learner(Path.home() / ".etude")
    assert fire(PROMPT, settings, prompt="run the tests", cwd=other) == ""
    assert FIX in fire(PROMPT, settings, prompt="run the tests", cwd=project / "src")
    assert not Path(".etude").exists()
    assert (status(cli)["episodes"], status(cli)["problems"]) == (2, [])


@pytest.mark.slow
def test_a_lesson_comes_again_in_a_new_conversation_or_after_compaction(learned):
    assert FIX in fire(PROMPT, prompt="run the tests")
    assert FIX in fire(PROMPT, prompt="run the tests", session_id="tomorrow")
    assert fire("SessionStart", source="resume") == ""
    assert FIX in fire("SessionStart", source="compact")
    assert fire(PROMPT, prompt="run the tests") == ""


@pytest.mark.slow
def test_a_lesson_comes_once_at_its_failure_and_counts_as_a_use(learned):
    assert FIX in fire(PROMPT, prompt="Add a discount field")
    assert fire("PostToolUseFailure", **FAILED, error="Exit code 1\n2 failed") == ""
    assert FIX in fire("PostToolUseFailure", **FAILED, error=f"Exit code 127\n{NOT_FOUND}")
    assert fire("PostToolUse", **FAILED, tool_response={"stdout": NOT_FOUND}) == ""
    assert FIX in fire("PostToolUse", **FAILED, tool_response=NOT_FOUND, agent_id="a subagent")
    assert fire(PROMPT, prompt="thanks") == ""
    uses = [use.skill for use in etude.Library()._store.usage.recent("hook")]
    assert uses.count("use-uv-run-pytest") == 2


@pytest.mark.slow
def test_hooks_that_ran_only_at_prompts_give_the_brief_and_are_upgraded(cli, learned):
    path = Path(HOOKS["claude-code"])
    hooks = json.loads(path.read_text("utf-8"))["hooks"]
    del hooks["PostToolUse"], hooks["PostToolUseFailure"]
    [group] = hooks["SessionStart"]
    ours, theirs = group["hooks"][0], {"type": "command", "command": "say again"}
    ours["command"] = ours["command"].replace("hook start", "hook compact")
    group |= {"matcher": "compact", "hooks": [ours, theirs]}
    path.write_text(json.dumps({"hooks": hooks}, indent=2), "utf-8")
    assert FIX in fire(PROMPT, prompt="Add a discount field")
    assert FIX in fire("SessionStart", source="compact")
    assert "lacks the PostToolUse hook" in status(cli)["problems"][0]

    assert cli("install", "claude-code", "--yes").returncode == 0
    kept, moved = json.loads(path.read_text("utf-8"))["hooks"]["SessionStart"]
    assert kept == {"matcher": "compact", "hooks": [theirs]}
    assert list(moved) == ["hooks"] and "hook start" in moved["hooks"][0]["command"]
    assert status(cli)["problems"] == []


def test_the_tool_hook_imports_only_the_standard_library(desk):
    check = (
        "import os, runpy, sys\n"
        "out, before, end = os.dup(1), set(sys.modules), os._exit\n"
        "new = lambda: ' '.join(set(sys.modules) - before).encode()\n"
        "os._exit = lambda status: (os.write(out, new()), end(status))\n"
        "sys.argv = ['etude', 'hook', 'tool']\n"
        "runpy.run_module('etude', run_name='__main__')"
    )
    given = json.dumps(WORKED)
    done = subprocess.run(
        [sys.executable, "-Pc", check], input=given, capture_output=True, text=True
    )
    packages = {name.partition(".")[0] for name in done.stdout.split()}
    assert packages - sys.stdlib_module_names == {"etude"}
    assert desk.read("tool.ran") and not desk.read("tool.problem")


def test_the_stop_hook_imports_nothing_heavy(desk, monkeypatch):
    Path("json.py").write_text("raise SystemExit(2)")  # The project's own files are not imported
    event = json.dumps({"transcript_path": str(transcript())})
    check = (
        "import sys, runpy, subprocess, os\n"
        "out = os.dup(1)\n"
        "subprocess.Popen = lambda *a, **k: os.write(out, ' '.join(sys.modules).encode())\n"
        "sys.argv = ['etude', 'hook', 'stop']\n"
        "runpy.run_module('etude', run_name='__main__')"
    )
    done = subprocess.run(
        [sys.executable, "-Pc", check], input=event, capture_output=True, text=True
    )
    loaded = set(done.stdout.split())
    assert "etude.library.coding.spool" in loaded
    assert not loaded & {"pydantic", "sqlalchemy", "numpy", "typer"}
    assert fire(PROMPT, prompt="hello") == ""


@pytest.mark.slow
def test_transcripts_wait_for_the_learner_at_work_and_none_is_lost(cli, desk):
    first, second = transcript(), transcript()
    with FileLock(desk.learner_lock):
        for path in (first, second, first):
            fire("Stop", transcript_path=path)
        command = [sys.executable, "-m", "etude", "hook", "learn"]
        assert subprocess.run(command, timeout=300).returncode == 0
        assert len(desk.queued()) == 2
        desk.take()  # as if that learner had then crashed
    fire("SessionEnd", transcript_path="never-written.jsonl")
    wait_for_learner()
    assert (status(cli)["episodes"], status(cli)["problems"]) == (2, [])


def test_the_learner_asks_no_model(cli, desk, scripted, monkeypatch):
    monkeypatch.setenv("ETUDE_MODEL", scripted.name)  # It fails the test if it is asked
    fire("Stop", transcript_path=transcript())
    wait_for_learner()
    assert (status(cli)["episodes"], status(cli)["problems"]) == (1, [])


def test_a_bad_transcript_is_reported_and_holds_up_no_other(cli, desk):
    Path("broken.jsonl").write_bytes(b"\xff\x00 nothing")
    with FileLock(desk.learner_lock):
        fire("Stop", transcript_path="broken.jsonl")
    fire("Stop", transcript_path=transcript())
    wait_for_learner()
    found = status(cli)
    assert found["episodes"] == 1
    assert "broken.jsonl" in found["steps"]["learner"]["problem"]


def test_the_learner_keeps_the_clients_skills_up_to_date(cli, learned):
    Path("deploy").mkdir()
    Path("deploy/SKILL.md").write_text("---\nname: deploy\ndescription: Ships it.\n---\nSteps.\n")
    etude.Library().add("deploy")
    fire("Stop", transcript_path=transcript())
    wait_for_learner()
    assert [path.name for path in Path(".claude/skills").iterdir()] == ["deploy"]


@pytest.mark.parametrize("event", [PROMPT, "Stop", "PostToolUse"])
@pytest.mark.parametrize("stdin", [b"", b"\xff\xfe{", b"[1]", b"[" * 100_000])
def test_bad_input_is_noted_and_harms_nothing(cli, desk, event, stdin):
    assert fire(event, stdin=stdin) == ""
    done = cli("status")
    assert done.returncode == 1 and "was not a JSON object" in done.stdout


@pytest.mark.slow
def test_fields_of_the_wrong_kind_are_passed_over(cli, learned):
    assert fire("Stop", transcript_path=None) == ""
    assert fire(PROMPT, prompt=["run the tests"]) == ""
    assert FIX in fire(PROMPT, prompt="run the tests \ud83d", session_id=7, cwd=None)
    assert status(cli)["problems"] == []


@pytest.mark.parametrize("start", [["-m", "etude"], ["-c", "from etude.cli import main; main()"]])
def test_a_wrong_command_line_is_no_veto(start):
    done = subprocess.run([sys.executable, *start, "hook", "other"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
    assert "invalid choice" in done.stderr


def test_a_missing_library_is_not_made_again(cli, desk):
    shutil.rmtree(".etude")
    assert fire(PROMPT, prompt="run the tests") == fire("Stop", transcript_path=transcript()) == ""
    assert not Path(".etude").exists()
    [problem] = status(cli)["problems"]
    assert "which is gone. Run `etude install claude-code` again" in problem


@pytest.mark.slow
def test_a_locked_library_still_gives_its_lessons(learned):
    with closing(sqlite3.connect(".etude/etude.db", isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        assert FIX in fire(PROMPT, prompt="run the tests")
        assert learned.settled("today")


@pytest.mark.slow
def test_a_damaged_library_is_diagnosed_and_its_transcripts_are_kept(cli, learned):
    for path in Path(".etude").glob("etude.db*"):
        path.unlink()
    Path(".etude/etude.db").write_bytes(b"not a database" * 100)
    assert fire(PROMPT, prompt="run the tests") == fire("Stop", transcript_path=transcript()) == ""
    wait_until(lambda: learned.read("learner.problem") and not is_learning(learned))
    [problem] = status(cli)["problems"]
    assert "Restore it from a backup" in problem
    assert len(learned.queued()) == 1


@pytest.mark.slow
def test_a_hook_that_waits_too_long_gives_up(cli, desk, monkeypatch):
    monkeypatch.setenv("ETUDE_HOOK_SECONDS", "0.2")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command_for(PROMPT), shell=True, **pipes) as hook:
        assert (hook.wait(300), hook.stdout.read()) == (0, b"")  # Its input never ends
    [problem] = status(cli)["problems"]
    assert "gave up after 0.2 seconds" in problem

    monkeypatch.setenv("ETUDE_HOOK_SECONDS", "300")
    fire(PROMPT, prompt="hello")
    assert status(cli)["problems"] == []
    assert "gave up" in cli("status").stdout


@pytest.mark.slow
def test_no_hook_downloads_the_embedder(learned, scripted, monkeypatch):
    asked = []
    monkeypatch.setattr(scripted._server, "verify_request", lambda *request: asked.append(request))
    Path(".etude/etude.toml").write_text("")
    monkeypatch.setenv("HF_HUB_CACHE", str(Path.home() / "empty"))
    monkeypatch.setenv("HF_ENDPOINT", scripted.environment["OPENAI_BASE_URL"])
    assert FIX in fire(PROMPT, prompt="run the tests")
    fire("Stop", transcript_path=transcript())
    wait_for_learner()
    assert asked == []


@pytest.mark.slow
def test_nothing_that_was_said_is_kept_outside_the_database(learned):
    steps = [bad("deploy --password hunter2222", "refused"), ok("deploy")]
    fire("Stop", transcript_path=transcript(steps=steps), last_assistant_message="hunter2222")
    fire(PROMPT, prompt="run the tests with hunter2222")
    wait_for_learner()
    files = [path for path in Path(".etude").rglob("*") if path.is_file()]
    assert [path for path in files if b"hunter2222" in path.read_bytes()] == []
    assert Path(".etude/hooks/.gitignore").read_text() == "*\n"
