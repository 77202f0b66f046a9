"""An episode as the commands that were run, the other tools' calls, and what the person said.

A shell call is known by its form, so any harness's will do.
"""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath

from pydantic import JsonValue

from etude.episodes.episode import Call, Episode
from etude.episodes.results import data_in
from etude.learn.lessons.effects import edits_files, only_looks, without_filters
from etude.learn.lessons.failures import Failure, failure_in, lines_of, looks_failed
from etude.learn.lessons.shell import VALUE, ShellStep, ShellSteps, from_root, parse, unquoted
from etude.text import lexicon
from etude.text.tokens import name_words
from etude.tools.policy import Policy

COMMAND_ARGUMENT = re.compile(r"(?i)(shell_?)?(command|cmd)(s|_?line)?|argv")
SHELL_WORDS = {"bash", "sh", "zsh", "shell", "powershell", "terminal", "console"}
RUN_WORDS = SHELL_WORDS | {"run", "exec", "execute", "command", "cmd"}
OTHER_LANGUAGES = {"sql", "query", "python", "ipython", "browser", "redis", "editor", "edit"}
READ_WORDS = {"read", "view", "open", "grep", "glob", "search", "find", "list", "ls", "get"}
THINK_WORDS = {"fetch", "todo", "plan", "think", "scroll", "goto", "skill", "wait", "stdin"}
PATH_ARGUMENT = re.compile(r"(?i)(file|target|notebook|absolute)?_?(path|file(_?name)?)")
LASTING_SHELL = "Bash"  # Claude Code's, which stays in the folder where it was left
NESTED_CALL = re.compile(r"\btools\.(\w+)\(")
FOLDER_ARGUMENT = re.compile(r"(?i)cwd|work(ing)?_?dir(ectory)?|dir(ectory|_path)?")
SETTING = re.compile(r"(?i).*(timeout|description|explanation|reason|background)")
ESCALATION = re.compile(r"(?i)escalat|disable_?sandbox|sudo|as_?root|privileged")

EXIT_STATUS = re.compile(
    r"(?im)^(?:\[?(?:the )?(?:process|command) (?:exited|finished|completed|failed) with )?"
    r"(?:(?:exit )?(?:code|status):? |<returncode>)(-?\d{1,3})(?:\.?\]?$|<)"
)
UNFINISHED = lexicon.regex("failures.unfinished", re.IGNORECASE)


@dataclass(frozen=True)
class LogPlace:
    """Where something happened."""

    conversation: int
    """Its number in the history, the oldest first."""
    episode: str
    turn: int


@dataclass(frozen=True)
class CommandRun:
    """A command that came to an end."""

    place: LogPlace
    steps: ShellSteps
    output: tuple[str, ...]
    """The lines at both ends of it."""
    failure: Failure | None
    solved: bool
    """False where the task is known to have failed."""
    escalated: bool
    """Whether the harness was asked to lift its sandbox."""
    downloaded: bool
    ends_in: str | None
    """The folder in which it leaves a shell that outlasts it, if it has a `cd`."""


@dataclass(frozen=True)
class HarnessCall:
    """A call to any other tool, or a command that cannot be made out."""

    place: LogPlace
    tool: str
    arguments: Mapping[str, JsonValue]
    path: str | None
    """What it was about, if that is in the project."""
    error: str | None
    """The first line of the result, if it failed."""
    changes_files: bool


@dataclass(frozen=True)
class UserMessage:
    place: LogPlace
    text: str


SessionEvent = CommandRun | HarnessCall | UserMessage


def events_in(episode: Episode, conversation: int, policy: Policy) -> Iterator[SessionEvent]:
    id = episode.id
    for number, turn in enumerate(episode.turns):
        place = LogPlace(conversation, id, number)
        if turn.role == "user":
            yield UserMessage(place, turn.text)
        for call in turn.calls:
            line = command_in(call)
            if line is None:
                yield _tool_use(call, episode, place, policy)
            elif run := _run(call, line, episode, place):
                if not turn.by_etude:
                    yield run
            elif not (steps := parse(line)) or not all(map(only_looks, steps)):
                yield HarnessCall(place, call.name, {}, None, None, changes_files=True)


def is_edit(event: SessionEvent) -> bool:
    """Return whether the event may have changed the project's files."""
    if isinstance(event, CommandRun):
        return any(map(edits_files, event.steps))
    return isinstance(event, HarnessCall) and event.changes_files


@lru_cache(maxsize=10_000)
def in_project(path: str, project: str = "") -> str | None:
    """Return a path from the project's root in one spelling, or None if it leads elsewhere."""
    path = unquoted(path) if path[:1] in "'\"" else path
    path, project = path.replace("\\", "/"), project.replace("\\", "/")
    parts = PurePosixPath(path.removeprefix(f"{project}/") if project else path).parts
    parts = parts[:-1] if parts[-1:] == ("...",) else parts
    if not parts or ".." in parts or not all(re.fullmatch(r"[\w.@+\[\]()-]+", p) for p in parts):
        return None
    return "/".join(parts)


def command_in(call: Call) -> str | None:
    """Return the command line, if the call has the form of a call to a shell."""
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


def _tool_use(call: Call, episode: Episode, place: LogPlace, policy: Policy) -> HarnessCall:
    paths = (value for name, value in call.arguments.items() if PATH_ARGUMENT.fullmatch(name))
    path = in_project(str(next(paths, "")), episode.scope.get("project", ""))
    if call.result is None or (call.failed and UNFINISHED.search(call.result[:400])):
        return HarnessCall(place, call.name, {}, None, None, changes_files=False)
    error = next(iter(lines_of(_impersonal(call.result, episode))), "") if call.failed else None
    changes_files = policy.is_write(call.name) and not call.failed and not _only_reads(call)
    return HarnessCall(place, call.name, call.arguments, path, error, changes_files)


def _only_reads(call: Call) -> bool:
    """Return a guess from the tool's name. A script is judged by the tools that it calls."""
    if nested := NESTED_CALL.findall(str(call.arguments.get("input", ""))):
        # The commands among them are calls of their own.
        harmless = READ_WORDS | THINK_WORDS | RUN_WORDS
        return all(harmless.intersection(name_words(name)) for name in nested)
    words = {*name_words(call.name), *name_words(str(call.arguments.get("command", ""))[:20])}
    writes = words & {"replace", "edit", "create"} and "view" not in words
    return bool(words & (READ_WORDS | THINK_WORDS)) and not writes


def _run(call: Call, line: str, episode: Episode, place: LogPlace) -> CommandRun | None:
    """Return the run, or None where the command or its outcome cannot be made out."""
    typed = parse(_impersonal(line, episode))
    if typed is None or call.result is None or UNFINISHED.search(call.result[:400]):
        return None
    text, status = _output_and_status(call.result)
    output, steps = lines_of(_impersonal(text, episode)), without_filters(typed)
    status_is_lost = steps != typed or any(step.link != "&&" for step in steps[1:])
    failed = call.failed if status is None else status != 0
    if not failed and (status_is_lost or status is None) and not all(map(only_looks, steps)):
        failed = looks_failed(output)
    for name, value in call.arguments.items():
        if FOLDER_ARGUMENT.fullmatch(name) and isinstance(value, str) and value:
            steps = (ShellStep(("cd", shlex.quote(value))), *steps)
    asked = [f"{name} {value}" for name, value in call.arguments.items() if value is True]
    asked += [str(value) for name, value in call.arguments.items() if "permission" in name]
    is_lasting = call.name == LASTING_SHELL and not line.lstrip().startswith("(")
    return CommandRun(
        place=place,
        steps=from_root(steps, episode.scope.get("project", "")),
        output=output,
        failure=failure_in(output) if failed else None,
        solved=episode.success is not False,
        escalated=any(map(ESCALATION.search, asked)),
        downloaded=bool(re.search("will be installed|Need to install", text[:2000])),
        ends_in=_last_folder(typed, episode) if is_lasting else None,
    )


def _last_folder(steps: ShellSteps, episode: Episode) -> str | None:
    moves = [step for step in steps if step.program == "cd"]
    if not moves:
        return None
    (move,) = from_root((moves[-1],), episode.scope.get("project", ""))
    # The harness brings back a shell that has left the project.
    return in_project(move.words[-1]) or "."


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
