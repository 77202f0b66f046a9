"""The one line of a command's output that says why it failed.

Plain words such as "error" help to choose that line, and keep a failing test or an outage from
being blamed on the command. What is learned depends on which lines recur.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from etude.episodes.redaction import MARKER
from etude.text import lexicon

Cause = Literal["missing", "checks", "timeout", "outage", "other"]

MAX_OUTPUT = 6000  # characters read from each end
MAX_LENGTH = 100

FRAMING = re.compile(
    r"(?i)(exit code|(process|command) (exited|finished)|wall time|chunk id|original token count"
    r"|\w+ (ERR!|error) (syscall|path|errno)"
    r"|output:$|total output lines|\[(the command|command finished|current work|python interp))"
)
NOISE = re.compile(
    r"\x1b\[[0-9;?]*[A-Za-z]|</?(tool_use_error|output|stderr|stdout|returncode|error)>"
    r"|^\s*E {2,}|^(?:\S{0,40}/)?(?:ba|z|da)?sh:(?: line \d+:| \d+:|\d+:)? |^\(eval\):\d+: ",
    re.MULTILINE,
)
NOT_FOUND = re.compile(rf"(?:{lexicon.pattern('failures.command_not_found')})$")
CAUSES: dict[Cause, re.Pattern[str]] = {
    "missing": lexicon.regex("failures.missing"),
    "timeout": lexicon.regex("failures.timeout", re.IGNORECASE),
    "outage": lexicon.regex("failures.outage", re.IGNORECASE),
    "checks": lexicon.regex("failures.checks"),
}
# The first of these that any line matches finds the line that says most.
TELLING = (
    re.compile(r"^[\w.]+(Error|Exception): \S"),
    re.compile(
        rf"(?i)^(\S+:? )?({lexicon.pattern('failures.label')})(\[\w+\])?[:： ] ?(?!code )\S"
    ),
    lexicon.regex("failures.mention", re.IGNORECASE),
)
DIAGNOSTIC = re.compile(r"^[\w./-]+\.\w+:\d+:\d+: (?!warning|note)")
STOPPED = re.compile(r"^\S+: \*\*\* ")
ABSENT = lexicon.regex("failures.absent", re.IGNORECASE)
ONE_OFF = re.compile(
    rf"""{MARKER.pattern} | \w+://[^\s'"`]+ | [\w.+-]+@[\w.-]+
    | (?<![\w.~/\\@-])(?:[A-Za-z]:\\|[\w.~-]*/)[^\s'"`’”:,)\]>]+
    | \b(?=[a-f-]*\d)[0-9a-f-]{{7,}}\b | \b\d+(\.\d+)?m?s\b | \b\d{{4,}}\b""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Failure:
    cause: Cause
    line: str
    """Without the paths, addresses and ids of the occasion."""


def failure_in(lines: Sequence[str]) -> Failure:
    for cause, pattern in CAUSES.items():
        for line in lines:
            if pattern.search(line):
                return Failure(cause, general_line(line))
    patterns = (*TELLING[:2], DIAGNOSTIC, TELLING[2])
    telling = (line for pattern in patterns for line in lines if pattern.search(line))
    return Failure("other", general_line(next(telling, lines[-1] if lines else "")))


def looks_failed(lines: Sequence[str]) -> bool:
    """Return whether the output shows a failure, where the status is lost as in `pytest | tail`."""
    signs = (CAUSES["missing"], CAUSES["checks"], *TELLING[:2], DIAGNOSTIC, STOPPED)
    return any(sign.search(line) for line in lines for sign in signs)


def kind_of(failure: Failure, operands: set[str]) -> str:
    """Return a key that is equal for failures that are the same error about different things."""
    if failure.cause in ("checks", "timeout"):
        return failure.cause
    words = ["…" if word.strip(":,.") in operands else word for word in failure.line.split()]
    return re.sub(r"""(?<!\w)['"‘][^'"’]*['"’]|\d+""", "…", " ".join(words))


def lines_of(output: str) -> tuple[str, ...]:
    """Return the lines at both ends of an output, without colours or the harness's own lines."""
    if len(output) > 2 * MAX_OUTPUT:
        output = f"{output[:MAX_OUTPUT]}\n{output[-MAX_OUTPUT:]}"
    lines = (line.strip()[:300] for line in NOISE.sub("", output).splitlines())
    return tuple(line for line in lines if line and not FRAMING.match(line))


def general_line(line: str) -> str:
    """Return the first sentence of a line, without what belongs to one occasion."""
    if missing := NOT_FOUND.search(line):  # Each shell has its own way to say it
        line = f"{missing[1] or missing[2] or missing[3]}: command not found"
    line = re.sub(r"^/\S+/(?=[^\s/]+: )", "", DIAGNOSTIC.sub("", line))
    line = re.split(r"(?<=\w)\. |[;|。]| && | \(|\$\(", ONE_OFF.sub("…", line))[0]
    line = "".join(filter(str.isprintable, " ".join(line.replace("`", "'").split())))
    line = re.sub(r"-{3,}|={3,}|[<>]", "", line).strip(" .!:")
    return line if len(line) <= MAX_LENGTH else f"{line[:MAX_LENGTH].rsplit(' ', 1)[0]} …"
