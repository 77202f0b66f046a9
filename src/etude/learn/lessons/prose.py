"""Commands, names and reasons as they stand in a lesson."""

import re
from collections.abc import Iterable, Sequence

from etude.episodes.redaction import MARKER
from etude.learn.lessons.effects import Job
from etude.learn.lessons.risks import SIGNS, UNCLEAR, Risk
from etude.learn.lessons.shell import LINKS, PATH, VALUE, program_name

SECRET = "SECRET"
MAX_NAME = 56  # A number may be added, within the standard's 64
ONE_OFF = re.compile(
    r"""(?<![^='"])/(?:private/|var/)?(?:tmp|folders)/(?=\S*(?:\d|tmp))[^\s'"]+"""
    r"|[\w.+-]+@[a-z][\w-]*\.[a-z.]+\b"
    r"|\b(?=[a-f-]*\d)[0-9a-f-]{12,}\b"
)
HOME = re.compile(r"(?:/home|(?:[A-Za-z]:|/mnt/[a-z]|/[a-z])?[/\\]Users)[/\\][^/\\\s'\"]+")

JOBS: dict[Job, tuple[str, str]] = {
    "test": ("run the tests", "running tests, fixing a failing test or checking a change"),
    "lint": ("lint the code", "linting, checking style or types, or preparing a commit"),
    "format": ("format the code", "formatting code or preparing a commit"),
    "build": ("build the code", "building or compiling"),
}
"""For each job, what one needs to do, and when."""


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
    text = (
        re.sub(r"`([^`]*)`", r"$(\1)", impersonal(" ".join(words)))
        .replace("`", "'")
        .replace(" ; ", "; ")
    )
    text = "".join(c if c.isprintable() else " " for c in re.sub("-{3,}", "--", text))
    return f"`{text} `" if text.endswith("!") else f"`{text}`"


def impersonal(text: str) -> str:
    return ONE_OFF.sub(VALUE, HOME.sub("~", MARKER.sub(SECRET, text)))


def cue_words(words: Iterable[str]) -> tuple[str, ...]:
    """Return the words that will be the same on the next occasion."""
    return tuple(word for word in words if impersonal(word) == word and VALUE not in word)


def error_words(line: str) -> tuple[str, ...]:
    """Return the words by which a masked error is known again, in any order."""
    return tuple(sorted(set(re.findall(r"[^\W\d]{3,}", line)) - {VALUE}))


def lesson_name(start: str, words: Sequence[str]) -> str:
    """Return a skill's name that is made of a command's or a path's words."""
    parts = [start]
    for word in words:
        word = word.partition("=")[0]
        if word not in (*LINKS, VALUE, PATH, "-m") and not MARKER.search(word):
            folder = "venv " if "venv/" in word else ""
            short = program_name(ONE_OFF.sub("", word))
            parts += re.findall(r"[a-z0-9]+", f"{folder}{short}".lower())
    return f"{'-'.join(parts)}-"[: MAX_NAME + 1].rpartition("-")[0]
