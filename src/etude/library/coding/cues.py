"""The lessons that a tool call brings up. It runs at each call, so it reads one prepared file."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from etude.library.coding.spool import ShownLesson, Spool, digest
from etude.location import project_among

PREPARED = "cues.json"
MAX_AT_ONCE = 2
MAX_READ = 20_000  # characters at each end of a command or a result

Json = Mapping[str, Any]


class FinishedCall(NamedTuple):
    tool: str
    command: str
    paths: str
    """The arguments that may name a path, as one text."""
    output: str


def may_have_lessons(spool: Spool) -> bool:
    """Return False where it is plain, without opening the library, that it has none."""
    if any(spool.library.glob("skills/*/strategy.json")):
        return True
    note = spool.read(PREPARED)
    return note.text != "{}" if note else spool.folder.exists()


def finished_call(event: Json) -> FinishedCall:
    """Return the call that a client's event tells of. Codex does not say whether it failed."""
    given = event.get("tool_input")
    arguments = given if isinstance(given, dict) else {}
    command = _both_ends(_text_in(arguments.get("command")))
    paths = [value for name, value in arguments.items() if re.search("path|pattern", name)]
    output = _text_in([event.get("error"), event.get("tool_response")])
    return FinishedCall(
        str(event.get("tool_name")), command, _text_in([command, *paths]), _both_ends(output)
    )


def text_at(
    spool: Spool, call: FinishedCall, conversation: str, agent: str, folders: Sequence[Path]
) -> str:
    """Return the lessons whose cues the call meets, and that this agent has not had at a call."""
    note = spool.read(PREPARED)
    by_project: dict[str, list[Json]] = json.loads(note.text) if note else {}
    project = project_among(by_project, *folders).get("project")
    known = [lesson for key in by_project if key in (project, "") for lesson in by_project[key]]
    lessons = [lesson for lesson in known if meets(call, lesson["cue"])]
    if not lessons:
        return ""
    settled = spool.settled(conversation)
    marks = {digest(f"{agent} {lesson['text']}"): lesson for lesson in lessons}
    new = [mark for mark in marks if mark not in settled][:MAX_AT_ONCE]
    spool.settle(conversation, new)
    withheld, texts = spool.withheld(conversation), []
    for lesson in (marks[mark] for mark in new):
        spool.add_shown(conversation, ShownLesson(lesson["name"], lesson["tokens"]))
        if lesson["name"] not in withheld:
            texts.append(lesson["text"])
    return "\n".join(texts)


def meets(call: FinishedCall, cue: Json) -> bool:
    """Return whether all that a cue asks for holds of the call."""
    if cue["tool"] not in ("", call.tool):
        return False
    if cue["path"] and not re.search(rf"(?<![\w-]){re.escape(cue['path'])}(?![\w.-])", call.paths):
        return False
    if not all(word in call.output for word in cue["output"]):
        return False
    if cue["without"] and _pieces(" ".join(cue["without"])) <= _pieces(call.command):
        return False
    return not cue["command"] or any(
        _runs(step, cue["command"]) for step in re.split(r"[;&|()\n]", call.command)
    )


def _runs(step: str, command: Sequence[str]) -> bool:
    """Return whether a step has the program and the words. A parser would take too long to load."""
    words = re.sub(r"^\s*(\w+=\S*\s+)*", "", step).split()
    return words[:1] == [command[0]] and _pieces(" ".join(command)) <= _pieces(step)


def _pieces(text: str) -> set[str]:
    return set(re.findall(r"""[^\s='"]+""", text))


def _text_in(value: object) -> str:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return " ".join(filter(None, map(_text_in, value)))
    return value if isinstance(value, str) else ""


def _both_ends(text: str) -> str:
    return text if len(text) <= 2 * MAX_READ else f"{text[:MAX_READ]}\n{text[-MAX_READ:]}"
