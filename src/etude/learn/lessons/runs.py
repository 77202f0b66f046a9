"""A conversation as the commands that were run, and whatever else may have changed their results.

A shell call is known by its form, so any harness's will do.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from etude.episodes.episode import Call, Episode
from etude.episodes.results import data_in
from etude.learn.lessons.failures import Failure, failure_in, looks_failed
from etude.learn.lessons.purposes import only_looks
from etude.learn.lessons.shell import (
    VALUE,
    ShellStep,
    ShellSteps,
    from_root,
    parse,
    without_filters,
)
from etude.text import lexicon
from etude.text.tokens import name_words
from etude.tools.policy import Policy

COMMAND_ARGUMENT = re.compile(r"(?i)(shell_?)?(command|cmd)(s|_?line)?|argv")
SHELL_WORDS = {"bash", "sh", "zsh", "shell", "powershell", "terminal", "console"}
RUN_WORDS = SHELL_WORDS | {"run", "exec", "execute", "command", "cmd"}
OTHER_LANGUAGES = {"sql", "query", "python", "ipython", "browser", "redis", "editor", "edit"}
READ_WORDS = {"read", "view", "open", "grep", "glob", "search", "find", "list", "ls", "get"}
THINK_WORDS = {"fetch", "todo", "plan", "think", "scroll", "goto", "skill"}
FOLDER_ARGUMENT = re.compile(r"(?i)cwd|work(ing)?_?dir(ectory)?|dir(ectory|_path)?")
SETTING = re.compile(r"(?i).*(timeout|description|explanation|reason|background)")
ESCALATION = re.compile(r"(?i)escalat|disable_?sandbox|sudo|as_?root|privileged")

EXIT_STATUS = re.compile(
    r"(?im)^(?:\[?(?:the )?(?:process|command) (?:exited|finished|completed|failed) with )?"
    r"(?:(?:exit )?(?:code|status):? |<returncode>)(-?\d{1,3})(?:\.?\]?$|<)"
)
UNFINISHED = lexicon.regex("failures.unfinished", re.IGNORECASE)


@dataclass(frozen=True)
class CommandRun:
    """A command that came to an end."""

    steps: ShellSteps
    failure: Failure | None
    episode: str
    turn: int
    solved: bool
    """False where the task is known to have failed."""
    escalated: bool
    """Whether the harness was asked to lift its sandbox."""
    downloaded: bool


RunEvent = CommandRun | Literal["files changed", "person spoke"]


def conversations_of(
    episodes: Sequence[Episode], policy: Policy
) -> Iterator[tuple[str, list[RunEvent]]]:
    """Yield each unbroken stretch of work, with the name of its conversation."""
    stretches: defaultdict[tuple[str, str], list[tuple[float, str, Episode]]] = defaultdict(list)
    for episode in _without_copies(episodes):
        # Tasks that were cut from one transcript are put back in a row, where their order is known.
        started = episode.started_at if episode.conversation else None
        if started or any(map(_command_in, episode.calls)):
            id = episode.id
            log = episode.source.rpartition(":")[0] if started else id
            name = episode.conversation or episode.task_id or id
            stretches[name, log].append((started.timestamp() if started else 0, id, episode))
    for (conversation, _), parts in sorted(stretches.items()):
        in_order = sorted(parts, key=lambda part: part[:2])
        yield conversation, [e for _, id, episode in in_order for e in _events(episode, id, policy)]


def _without_copies(episodes: Sequence[Episode]) -> list[Episode]:
    """Return the episodes without those that a forked session repeats from its parent.

    They are no second witness. A copy has the words and the start of a task in another session,
    which then went elsewhere: a fork is made to go on, so sessions alike to the end are not forks.
    """
    tasks = {
        at: episode.model_copy(update={"in_session": False}).prefix_ids()
        for at, episode in enumerate(episodes)
        if episode.in_session and episode.started_at
    }
    sessions: defaultdict[str | None, set[str]] = defaultdict(set)
    for at, ids in tasks.items():
        sessions[episodes[at].conversation].add(ids[-1])
    first: dict[tuple[datetime | None, str], int] = {}
    copies = set()
    for at in sorted(tasks, key=lambda at: (-len(tasks[at]), episodes[at].conversation or "")):
        episode = episodes[at]
        original = episodes[first.get((episode.started_at, tasks[at][-1]), at)]
        if sessions[original.conversation] != sessions[episode.conversation]:
            copies.add(at)
        for id in tasks[at]:
            first.setdefault((episode.started_at, id), at)
    return [episode for at, episode in enumerate(episodes) if at not in copies]


def _events(episode: Episode, id: str, policy: Policy) -> Iterator[RunEvent]:
    for number, turn in enumerate(episode.turns):
        if turn.role == "user":
            yield "person spoke"
        for call in turn.calls:
            line = _command_in(call)
            if line is None:
                if policy.is_write(call.name) and not call.failed and not _only_reads(call):
                    yield "files changed"
            elif run := _run(call, line, episode, id, number):
                if not turn.by_etude:
                    yield run
            elif not (steps := parse(line)) or not all(map(only_looks, steps)):
                yield "files changed"


def _only_reads(call: Call) -> bool:
    words = {*name_words(call.name), *name_words(str(call.arguments.get("command", ""))[:20])}
    writes = words & {"replace", "edit", "create"} and "view" not in words
    return bool(words & (READ_WORDS | THINK_WORDS)) and not writes


def _command_in(call: Call) -> str | None:
    named = [name for name in call.arguments if COMMAND_ARGUMENT.fullmatch(name)]
    words = set(name_words(call.name))
    others = [
        n for n in call.arguments if not FOLDER_ARGUMENT.fullmatch(n) and not SETTING.match(n)
    ]
    if not named and words & SHELL_WORDS and len(others) == 1:
        named = others
    if not named or words & OTHER_LANGUAGES or not (words & RUN_WORDS or others == named):
        return None
    value = call.arguments[named[0]]
    if isinstance(value, list):
        join = "\n".join if named[0].lower() == "commands" else shlex.join
        return join([str(word) for word in value])
    if not isinstance(value, str):
        return None
    rest = call.arguments.get("args")
    return f"{value} {shlex.join(map(str, rest))}" if isinstance(rest, list) else value


def _run(call: Call, line: str, episode: Episode, id: str, turn: int) -> CommandRun | None:
    """Return the run, or None where the command or its outcome cannot be made out."""
    typed = parse(_impersonal(line, episode))
    if typed is None or call.result is None or UNFINISHED.search(call.result[:400]):
        return None
    output, status = _output_and_status(call.result)
    steps = without_filters(typed)
    status_is_lost = steps != typed or any(step.link != "&&" for step in steps[1:])
    failed = call.failed if status is None else status != 0
    if not failed and (status_is_lost or status is None) and not all(map(only_looks, steps)):
        failed = looks_failed(output)
    for name, value in call.arguments.items():
        if FOLDER_ARGUMENT.fullmatch(name) and isinstance(value, str) and value:
            steps = (ShellStep(("cd", shlex.quote(value))), *steps)
    asked = [f"{name} {value}" for name, value in call.arguments.items() if value is True]
    asked += [str(value) for name, value in call.arguments.items() if "permission" in name]
    return CommandRun(
        steps=from_root(steps, episode.scope.get("project", "")),
        failure=failure_in(_impersonal(output, episode)) if failed else None,
        episode=id,
        turn=turn,
        solved=episode.success is not False,
        escalated=any(map(ESCALATION.search, asked)),
        downloaded=bool(re.search("will be installed|Need to install", output[:2000])),
    )


def _impersonal(text: str, episode: Episode) -> str:
    """Return the text without its user's name, since a lesson is shared by all users."""
    user = episode.scope.get("user", "")
    return re.sub(rf"\b{re.escape(user)}\b", VALUE, text) if len(user) > 4 else text


def _output_and_status(result: str) -> tuple[str, int | None]:
    data = data_in(result) if result.startswith("{") else None
    if isinstance(data, dict):
        inner = data.get("metadata")
        fields = data | inner if isinstance(inner, dict) else data
        codes = (v for k, v in fields.items() if re.fullmatch(r"(?i)(exit|return)_?code", k))
        texts = (data.get(name) for name in ("error", "stderr", "output", "stdout", "content"))
        code = next((code for code in codes if isinstance(code, int)), None)
        return "\n".join(text for text in texts if isinstance(text, str)), code
    found = EXIT_STATUS.search(result[:200]) or EXIT_STATUS.search(result[-200:])
    is_stated = found and re.search(r"(?i)exit|returncode", found[0])
    return result, int(found[1]) if found and is_stated else None
