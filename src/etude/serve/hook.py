"""`python -m etude hook EVENT`. Whatever happens, it ends soon, with status 0.

Clients take status 2 for a veto, and give whatever a prompt hook prints to the model.
"""

import argparse
import gc
import json
import os
import sys
import threading
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, NoReturn

from etude.errors import EtudeError
from etude.library.coding.cues import finished_call, may_have_lessons, text_at
from etude.library.coding.spool import COMMAND, QueuedTranscript, Spool, SpoolStep
from etude.library.failures import cause_of
from etude.location import default_library, working_folder

STEPS: dict[str, SpoolStep] = {
    "prompt": "prompt",
    "start": "prompt",
    "compact": "prompt",  # The same, as older settings name it
    "tool": "tool",
    "stop": "stop",
    "end": "stop",
    "learn": "learner",
}
SECONDS = 5
LEARNER_SECONDS = 1800
MAX_INPUT = 32_000_000  # bytes

_ending = threading.Lock()


def run(arguments: list[str]) -> NoReturn:
    try:
        options = options_in(arguments)
        spool, step = Spool(Path(options.library).expanduser().absolute()), STEPS[options.event]
    except BaseException:  # argparse has said what is wrong, and would exit with 2
        sys.stdout.flush()
        os._exit(0)
    output = os.dup(1)
    try:
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        os.environ["HF_HUB_OFFLINE"] = "1"
        _watch(spool, step)
        reply = _handle(options, spool)
    except BaseException as error:
        _end(spool, step, cause_of(error))
    _end(spool, step, output=output, reply=reply)


def options_in(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("etude hook", description="Run by a coding agent.")
    parser.add_argument("event", choices=STEPS)
    parser.add_argument("--library", help="The library's folder.")
    parser.add_argument("--skills", default="", help="A folder of skills to keep up to date.")
    options, _ = parser.parse_known_args(arguments)
    location = options.library or default_library()
    options.library = working_folder(location)
    return options


def _handle(options: argparse.Namespace, spool: Spool) -> str:
    if options.event == "learn":
        from etude.library.coding.learner import learn_from_queue

        learn_from_queue(spool)
        os._exit(0)  # It has noted each round, and may have had none
    given = _event()
    event = {name: value for name, value in given.items() if isinstance(value, str)}
    conversation = event.get("session_id") or event.get("transcript_path", "")
    # In Claude Code, `cwd` follows the shell around.
    named = (os.environ.get("CLAUDE_PROJECT_DIR"), event.get("cwd") or ".")
    folders = [Path(folder) for folder in named if folder]
    if options.event == "tool":
        agent = event.get("agent_id", "")
        text = text_at(spool, finished_call(given), conversation, agent, folders)
        return _reply(event.get("hook_event_name", "PostToolUse"), text)
    if options.event == "prompt":
        prompt = event.get("prompt")
        return _reply("UserPromptSubmit", prompt and _lessons(spool, prompt, conversation, folders))
    if STEPS[options.event] == "prompt":
        if event.get("source") != "resume":  # A summary may have lost the lessons
            spool.unsettle(conversation)
        return _reply("SessionStart", _lessons(spool, None, conversation, folders))
    if transcript := event.get("transcript_path"):
        path = str(Path(transcript).expanduser().absolute())
        spool.enqueue(QueuedTranscript(path, options.skills, may_be_empty=options.event == "end"))
        _start_learner(spool)
    return ""


def _reply(event: str, text: str | None) -> str:
    """Return text for the model. No reply ever holds a decision or a permission."""
    context = {"hookEventName": event, "additionalContext": text}
    return json.dumps({"hookSpecificOutput": context}) if text else ""


def _event() -> dict[str, Any]:
    try:
        event = json.loads(sys.stdin.buffer.read(MAX_INPUT))
    except (ValueError, RecursionError):
        event = None
    if not isinstance(event, dict):
        raise EtudeError(
            f"Its input was not a JSON object of under {MAX_INPUT:,} bytes. "
            "If that goes on, the client has changed: upgrade Etude."
        )
    return event


def _lessons(spool: Spool, prompt: str | None, conversation: str, folders: list[Path]) -> str:
    if not may_have_lessons(spool):
        return ""
    gc.disable()  # Imports make many objects and no garbage
    # These two would look through every installed package, and start idle threads.
    os.environ |= {"PYDANTIC_DISABLE_PLUGINS": "__all__", "OPENBLAS_NUM_THREADS": "1"}
    from etude.library.coding.preload import preloading

    with preloading(spool) if prompt else nullcontext():
        from etude.library.coding.prompt import text_for

    return text_for(spool, prompt, conversation, folders)


def _start_learner(spool: Spool) -> None:
    """Start the learner, sharing no stream with it, or the client would wait for it."""
    import subprocess

    subprocess.Popen(
        [sys.executable, *COMMAND, "hook", "learn", "--library", str(spool.library)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=getattr(subprocess, "DETACHED_PROCESS", 0),
    )


def _watch(spool: Spool, step: SpoolStep) -> None:
    """Cut the step off if it takes too long, which is safe since the store survives a crash."""
    seconds: float = LEARNER_SECONDS
    advice = "Run `etude learn` to see where the time goes."
    if step != "learner":
        seconds, advice = SECONDS, "On a slow machine, set ETUDE_HOOK_SECONDS to more."
        with suppress(KeyError, ValueError):
            seconds = float(os.environ["ETUDE_HOOK_SECONDS"])
    problem = f"It gave up after {seconds:g} seconds. {advice}"
    threading.Timer(seconds, _end, (spool, step, problem)).start()


def _end(
    spool: Spool, step: SpoolStep, problem: str = "", output: int = 1, reply: str = ""
) -> NoReturn:
    """Reply and exit at once. Only one thread gets here, so a reply is never cut short."""
    _ending.acquire()
    try:
        with os.fdopen(output, "w", encoding="ascii") as stream:
            stream.write(reply)
        spool.note(step, problem)
    finally:
        os._exit(0)
