"""What a step is for, as far as the common tools of programming go."""

import re
from itertools import pairwise
from typing import Literal

from etude.learn.lessons.shell import ShellStep

Purpose = Literal["test", "lint", "build"]

TOOLS: dict[Purpose, re.Pattern[str]] = {
    "test": re.compile(
        r"(py\.?test|unittest|nose2|tox|nox|jest|vitest|mocha|ava|rspec|phpunit|pest|ctest|bats"
        r"|cargo nextest|cypress run|node --test|python[\d.]* \S*manage\.py test|g?make check)( |$)"
    ),
    "lint": re.compile(
        r"(ruff check|flake8|pylint|mypy|pyright|eslint|oxlint|stylelint|biome (check|ci)|rubocop"
        r"|golangci-lint|staticcheck|shellcheck|phpstan|pre-commit run|cargo (clippy|check)|go vet"
        r"|(ruff format|black|prettier|cargo fmt)\b.* --check|tsc\b.* --noEmit)( |$)"
    ),
    "build": re.compile(
        r"(tsc|webpack|rollup|esbuild|ninja|xcodebuild|msbuild|build|cmake --build|sphinx-build"
        r"|mvnw? (package|verify)|g?make( all)?( -\S+| \d+)*$)( |$)"
    ),
}
# The name of a subcommand, a target or a script.
TARGETS: dict[Purpose, re.Pattern[str]] = {
    "test": re.compile(r"(run[-_]?)?tests?([:_.-].*)?"),
    "lint": re.compile(r"(lint|type-?check|check)([:_.-].*)?"),
    "build": re.compile(r"(build|compile|assemble)([:_.-].*)?"),
}
LOOKS = re.compile(
    r"(ls|ll|cat|head|tail|less|more|wc|pwd|echo|printf|which|whereis|type|command -v|file|stat|du"
    r"|df|tree|e?grep|rg|ag|fd|find|diff|sort|uniq|cut|jq|nl|sed -n|env|printenv|whoami|id|uname|ps"
    r"|date|man|test|true|sleep|git (status|log|diff|show|blame|grep|ls-files|rev-parse)"
    r"|(pip[\d.]*|npm|pnpm|poetry|conda) (list|ls|show|freeze|view)|docker ps)( |$)"
)
ASKS = re.compile(r" (--version|-V|--help|-h|--dry-run|--collect-only|--co|--list\w*)( |$)")
EDITS = re.compile(
    r"^(sed|perl)\b.* (-\w*i|--in-place)|^(patch|tee|ed|vim?|nano|apply_patch)( |$)"
    r"|^git (apply|am|revert|cherry-pick)| --(fix|write)\b|^(ruff format|black)(?!.* --check)"
)
QUIETER = re.compile(r"--(verbose|quiet|silent|(no-)?colou?r(=.*)?|no-header|tb=.*)")
QUIETER_CHECKS = re.compile(r"-[qv]+|--(maxfail|durations)=.*|--bail|--nocapture")
QUIETER_PYTEST = re.compile(r"-[qvxs]+|-r[aAfEsxXpP]+")
SELECTS = re.compile(r"-[kmt]|-run|--(grep|filter|tests?|testNamePattern|lf|last-failed)(=.*)?")


def purpose_of(step: ShellStep) -> Purpose | None:
    if ASKS.search(step.core) or re.fullmatch(r"git|gh|pip[\d.]*", step.program):
        return None
    for purpose, tools in TOOLS.items():
        if tools.match(step.core):
            return purpose
    is_script = "/" in step.words[step.start]
    name = step.subcommands[-1] if step.subcommands else step.program if is_script else ""
    return next((purpose for purpose, names in TARGETS.items() if names.fullmatch(name)), None)


def only_looks(step: ShellStep) -> bool:
    if edits_files(step) or re.search(r" -(delete|exec)|\$\(|`", step.core):
        return False
    is_script = "/" in step.words[step.start] and not step.words[step.start].startswith("/")
    return bool((LOOKS.match(step.core) and not is_script) or ASKS.search(step.core))


def edits_files(step: ShellStep) -> bool:
    targets = (to for by, to in pairwise(step.words) if by[-1] == ">")
    return bool(EDITS.search(step.core)) or any(to != "/dev/null" for to in targets)


def changes_nothing(step: ShellStep) -> bool:
    """Return whether a command that failed before this step would fail just so after it."""
    checks = purpose_of(step) in ("test", "lint") and not edits_files(step)
    return checks or only_looks(step)


def telling_arguments(step: ShellStep) -> list[str]:
    """Return the arguments, but for a commit's message and those that set how much is printed."""
    quieter = [QUIETER]
    if purpose_of(step) or step.program in ("git", "pip"):
        quieter.append(QUIETER_CHECKS)
    if step.program == "pytest":
        quieter.append(QUIETER_PYTEST)
    return [
        word
        for before, word in pairwise(("", *step.arguments))
        if not any(pattern.fullmatch(word) for pattern in quieter)
        and not (step.program == "git" and before in ("-m", "-am", "--message"))
    ]
