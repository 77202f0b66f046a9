"""Does what a coding agent does with its settings: it runs each hook's command in a shell."""

import json
import subprocess
import time
from pathlib import Path

from learn.lessons.coding_logs import bad, claude_code, codex, ok

from etude.library.coding.learner import is_learning
from etude.library.coding.spool import Spool

HOOKS = {"claude-code": ".claude/settings.local.json", "codex": ".codex/hooks.json"}
WRITERS = {"claude-code": claude_code, "codex": codex}
FIXED = [bad("pytest tests", "bash: pytest: command not found", 127), ok("uv run pytest tests")]


def command_for(event, settings=HOOKS["claude-code"]):
    [group] = json.loads(Path(settings).read_text("utf-8"))["hooks"][event]
    return group["hooks"][0]["command"]


def fire(event, settings=HOOKS["claude-code"], stdin=None, **fields):
    """What the hook adds to the prompt. Every hook must end well, and say nothing else."""
    fields = {"session_id": "today", "cwd": str(Path.cwd()), "hook_event_name": event} | fields
    given = json.dumps(fields, default=str).encode() if stdin is None else stdin
    command = command_for(event, settings)
    done = subprocess.run(command, shell=True, input=given, capture_output=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, b"")
    if not done.stdout:
        return ""
    [(key, output)] = json.loads(done.stdout).items()
    assert (key, output["hookEventName"]) == ("hookSpecificOutput", event)
    assert set(output) == {"hookEventName", "additionalContext"}
    return output["additionalContext"]


def transcript(client="claude-code", steps=FIXED, project=None):
    return WRITERS[client](Path.home() / "transcripts", steps, str(project or Path.cwd()))


def wait_until(holds):
    deadline = time.monotonic() + 300
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def wait_for_learner(library=".etude"):
    desk = Spool(Path(library))
    wait_until(lambda: not desk.queued() and not is_learning(desk))
