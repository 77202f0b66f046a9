"""What a step does, as far as its words say.

The only programs that are named here come with any system. They are no project's own.
"""

import re
from functools import lru_cache
from itertools import pairwise
from typing import Literal, get_args

from etude.learn.lessons.shell import ASSIGNMENT, ShellStep, ShellSteps, program_name
from etude.text import lexicon

Job = Literal["test", "lint", "format", "build"]
JOBS: dict[Job, re.Pattern[str]] = {job: lexicon.regex(f"jobs.{job}") for job in get_args(Job)}

LOOKS = re.compile(
    r"(ls|ll|cat|head|tail|less|more|wc|pwd|echo|printf|which|whereis|type|command -v|file|stat|du"
    r"|df|tree|e?grep|rg|ag|fd|find|diff|sort|uniq|cut|tr|jq|nl|od|sed -n|env$|printenv|whoami|id"
    r"|uname|ps|lsof|date|man|test|true|sleep|git (log|diff|blame|grep|ls-files|rev-parse)"
    r"|\S+ (list|ls|show|status|freeze|view|ps|logs|info|version))( |$)"
)
SYSTEM = re.compile(
    r"cd|pushd|popd|export|unset|set|source|\.|exit|:|cp|mv|rm|rmdir|mkdir|touch|ln|chmod|chown"
    r"|sed|awk|xargs|tee|tar|zip|unzip|gzip|curl|wget|kill|pkill|killall|open|git|gh|apply_patch"
)
ASKS = re.compile(r" (--version|-V|--help|-h|--dry-run|--collect-only|--list\w*)( |$)")
EDITS = re.compile(
    r"^(sed|perl)\b.* (-\w*i|--in-place)|^(patch|tee|ed|vim?|nano|apply_patch)( |$)"
    r"|^git (apply|am|revert|cherry-pick)| --(fix|write)\b"
)
FILTER = re.compile(r"(head|tail|cat|less|more|wc|e?grep|rg|sort|uniq)( .*)?|tee (-a )?\S+")
QUIETER = re.compile(r"--(verbose|quiet|silent|(no-)?colou?r(=.*)?|no-header|tb=.*)")
QUIETER_JOB = re.compile(r"-[qv]+")


def job_of(step: ShellStep) -> Job | None:
    """Return the job that the step's own words name, as `test` in `just test-web` or `pytest`."""
    if is_general(step) or lexicon.regex("jobs.other").search(" ".join(step.name[1:])):
        return None
    for word in map(program_name, step.name):
        for job, names in JOBS.items():
            if names.search(word):
                return job
    return None


@lru_cache(maxsize=10_000)
def command_name(step: ShellStep) -> tuple[str, ...]:
    """Return the step's name up to the word for its job. What follows is what it is done to."""
    starts = (step.name[: length + 1] for length in range(len(step.name)))
    return next((start for start in starts if job_of(ShellStep(start))), step.name)


@lru_cache(maxsize=10_000)
def is_general(step: ShellStep) -> bool:
    """Return whether the step would be the same in any project."""
    is_assignment = ASSIGNMENT.match(step.words[step.start])
    is_system = (SYSTEM.fullmatch(step.program) or LOOKS.match(step.core)) and not _is_local(step)
    return bool(is_assignment or is_system or ASKS.search(step.core))


@lru_cache(maxsize=10_000)
def only_looks(step: ShellStep) -> bool:
    if edits_files(step) or re.search(r" -(delete|exec)|\$\(|`", step.core):
        return False
    return bool((LOOKS.match(step.core) and not _is_local(step)) or ASKS.search(step.core))


def edits_files(step: ShellStep) -> bool:
    targets = (to for by, to in pairwise(step.words) if by[-1] == ">")
    return bool(EDITS.search(step.core)) or any(to != "/dev/null" for to in targets)


def changes_nothing(step: ShellStep) -> bool:
    """Return whether a command that failed before this step would fail just so after it."""
    checks = job_of(step) in ("test", "lint") and not edits_files(step)
    return checks or only_looks(step) or step.program == "cd"


def without_filters(steps: ShellSteps) -> ShellSteps:
    """Return the steps without each closing `| tail -20`, which changes only what is shown."""
    kept: list[ShellStep] = []
    for step in reversed(steps):
        text = " ".join(step.words)
        feeds_another = bool(kept) and kept[-1].link in ("|", "|&")
        is_filter = FILTER.fullmatch(text) and not re.search(r"[>`]|[$<]\(", text)
        if feeds_another or not (is_filter and step.link in ("|", "|&")):
            kept.append(step)
    return tuple(reversed(kept))


def telling_words(step: ShellStep) -> tuple[str, ...]:
    """Return the words, but for a commit's message and those that set how much is printed."""
    quieter = [QUIETER, QUIETER_JOB] if job_of(step) or step.program == "git" else [QUIETER]
    return tuple(
        word
        for before, word in pairwise(("", *step.words))
        if not before or not any(pattern.fullmatch(word) for pattern in quieter)
        if not (step.program == "git" and before in ("-m", "-am", "--message"))
    )


def _is_local(step: ShellStep) -> bool:
    """Return whether the program is a script of the project's, whatever it is called."""
    program = step.words[step.start]
    return "/" in program and not program.startswith("/")
