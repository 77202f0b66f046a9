"""A lesson in a colleague's words."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from etude.episodes.redaction import MARKER
from etude.learn.lessons.changes import CommandChange
from etude.learn.lessons.purposes import Purpose
from etude.learn.lessons.risks import SIGNS, UNCLEAR, Risk
from etude.learn.lessons.routines import Routine
from etude.learn.lessons.shell import VALUE, program_name, words_of
from etude.skills.strategy import Strategy

SECRET = "SECRET"
MAX_NAME = 56  # A number may be added, within the standard's 64
ONE_OFF = re.compile(
    r"""(?<![^='"])/(?:private/|var/)?(?:tmp|folders)/(?=\S*(?:\d|tmp))[^\s'"]+"""
    r"|[\w.+-]+@[a-z][\w-]*\.[a-z.]+\b"
    r"|\b(?=[a-f-]*\d)[0-9a-f-]{12,}\b"
)
HOME = re.compile(r"(?:/home|(?:[A-Za-z]:|/mnt/[a-z]|/[a-z])?[/\\]Users)[/\\][^/\\\s'\"]+")
LINKS = ("&&", ";", "||", "|", "&")

JOBS: dict[Purpose, tuple[str, str]] = {
    "test": ("run the tests", "running tests, fixing a failing test or checking a change"),
    "lint": ("lint the code", "linting, checking style or types, or preparing a commit"),
    "build": ("build the code", "building or compiling"),
}


@dataclass(frozen=True)
class LessonText:
    name: str
    description: str
    strategy: Strategy


def of_fix(change: CommandChange, place: str) -> LessonText:
    before, after = code(change.before), code(change.after)
    line = change.failure.line
    if change.failure.cause in ("timeout", "checks"):
        fails = "times out" if change.failure.cause == "timeout" else "fails"
    else:
        fails = f"fails with `{line}`"
    do = f"run {after} instead" if before != after else "run it outside the sandbox"
    is_certain = change.failure.cause == "missing" and before != after
    if is_certain:
        words = f"Run {after} instead of {before}, which {fails}{place}."
    else:
        words = f"If {before} {fails}{place}, {do}."
    use = JOBS[change.purpose][1] if change.purpose else f"running {before}"
    notes = ["Keep the other arguments as they are."]
    if VALUE in after:
        notes.append(f"{VALUE} stands for the value that the task calls for.")
    if SECRET in after:
        notes.append(f"{SECRET} stands for a secret, which was not kept.")
    strategy = Strategy(
        when=f"you need to {JOBS[change.purpose][0]}" if change.purpose else f"you run {before}",
        do=f"run {after} instead of {before}" if before != after else do,
        words=" ".join([words, *notes]),
    )
    return LessonText(_name("use", change.after), f"{words} Use when {use}.", strategy)


def of_routine(routine: Routine, place: str) -> LessonText:
    job, use = JOBS[routine.purpose]
    command = code(words_of(routine.steps))
    words = f"To {job}{place}, use {command}."
    strategy = Strategy(when=f"you need to {job}", do=f"run {command}", words=words)
    name = _name(f"{routine.purpose}-with", routine.head)
    return LessonText(name, f"{words} Use when {use}.", strategy)


def why_it_waits(risks: Iterable[Risk], shown: str, name: str) -> str:
    """Return the reason, quoting only signs that the lesson shows: others may be one-off values."""
    kinds = {risk.kind for risk in risks}
    reasons = []
    for kind in (kind for kind in SIGNS if kind in (kinds - {UNCLEAR} or kinds)):
        signs = sorted(risk.sign for risk in risks if risk.kind == kind and risk.sign in shown)
        reasons.append(f"{kind} ({code(signs[:1])})" if signs else kind)
    return f"it {' and '.join(reasons)}, so it waits for `etude approve {name}`"


def code(words: Sequence[str]) -> str:
    """Return a code span that the words cannot break out of, with no secret or one-off value."""
    text = ONE_OFF.sub(VALUE, HOME.sub("~", MARKER.sub(SECRET, " ".join(words))))
    text = re.sub(r"`([^`]*)`", r"$(\1)", text).replace("`", "'").replace(" ; ", "; ")
    text = "".join(c if c.isprintable() else " " for c in re.sub("-{3,}", "--", text))
    return f"`{text} `" if text.endswith("!") else f"`{text}`"


def _name(start: str, words: Sequence[str]) -> str:
    parts = [start]
    for word in words:
        word = word.partition("=")[0]
        if word not in (*LINKS, VALUE, "-m") and not MARKER.search(word):
            folder = "venv " if "venv/" in word else ""
            short = program_name(ONE_OFF.sub("", word))
            parts += re.findall(r"[a-z0-9]+", f"{folder}{short}".lower())
    return f"{'-'.join(parts)}-"[: MAX_NAME + 1].rpartition("-")[0]
