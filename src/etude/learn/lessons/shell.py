"""A command line as a row of steps. Words keep their quotes, so they can be shown as typed."""

import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

MAX_LENGTH = 1000  # A longer line is a script, written for one occasion

VALUE = "VALUE"
"""Stands for what differs from one occasion to the next."""

TOKEN = re.compile(
    r"""(?P<skip> [ \t\r]+ | \\\r?\n | \#[^\n]* | 2>&1 | 2>[ ]?/dev/null )
      | (?P<link> && | \|\| | \|&? | [;\n] | &(?!>) )
      | (?P<word> (?: [$<>]\((?:[^()]|\([^()]*\))*+\) | `[^`]*` | '[^']*' | "(?:[^"\\]|\\.)*+"
                    | \\. | [^\s'"`\\;&|<>()] )++
                | &?>[>&|]? | <(?!<) )""",
    re.VERBOSE | re.DOTALL,
)
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
SHELL = re.compile(r"(ba|z|da|k|fi)?sh|pwsh|powershell")

# Programs that run the rest of the line, each with the arguments that are its own.
OPTIONS = r"(?: (?:--(?:with|extra|group|python|project|package|directory)|-[epuvw]) \S+| -\S+)*"
WRAPPERS = (
    rf"(?:sudo|doas|env|time|nice|nohup|exec|xvfb-run|npx|bunx|uvx){OPTIONS}",
    rf"(?:uv|poetry|pipenv|pdm|hatch|rye|pixi|pipx|devbox|coverage|dotenv) run{OPTIONS}",
    rf"(?:npm|pnpm|yarn|bundle|pyenv|rbenv|asdf) (?:exec|dlx){OPTIONS}",
    rf"(?:docker|podman)(?:[ -]compose)? (?:exec|run){OPTIONS} \S+",
    r"(?:conda|mamba|micromamba) run(?: -[np] \S+| -\S+)*",
    r"(?:mise exec|mise x|dotenv)(?: \S+)*? --|direnv exec \S+|nix develop (?:-c|--command)",
    r"(?:python[\d.]*|py)(?: -[^m\s]\S*)* -m|g?timeout(?: -\S+)* \d\S*|uv(?= pip )|corepack",
)
WRAPPER = re.compile(rf"(?:{'|'.join(WRAPPERS)})(?= \S)")

HAS_SUBCOMMANDS = re.compile(
    r"git|gh|npm|pnpm|yarn|bun|deno|cargo|go|g?make|just|task|rake|rails|mix|gradlew?|mvnw?|sbt"
    r"|dotnet|swift|flutter|dart|zig|bazel|stack|cabal|composer|bundle|gem|pip[\d.]*|uv|poetry|pdm"
    r"|hatch|conda|ruff|biome|golangci-lint|pre-commit|playwright|vite|vitest|next|ng|nx|turbo"
    r"|docker|docker-compose|podman|kubectl|helm|terraform|apt|apt-get|brew|systemctl|alembic|nvm"
)
# A further subcommand follows these.
GROUPS = ("run", "compose", "pr", "issue", "nextest", "mod", "worktree", "remote", "submodule")
FILTER = re.compile(r"(head|tail|cat|less|more|wc|e?grep)( .*)?|tee (-a )?(/tmp/\S+|\S+\.log)")


@dataclass(frozen=True)
class ShellStep:
    """One program with its arguments."""

    words: tuple[str, ...]
    link: str = "&&"
    """The operator that joins it to the step before."""

    @cached_property
    def start(self) -> int:
        """The place of the program that does the work, after assignments and wrappers."""
        at = 0
        while at < len(self.words) - 1:
            rest = [program_name(self.words[at]), *self.words[at + 1 :]]
            if ASSIGNMENT.match(self.words[at]):
                at += 1
            elif found := WRAPPER.match(" ".join(re.sub(r"\s", "_", word) for word in rest)):
                at += found[0].count(" ") + 1
            else:
                break
        return at

    @cached_property
    def program(self) -> str:
        return re.sub(r"(?<=\w)@.*", "", program_name(self.words[self.start]))

    @cached_property
    def subcommands(self) -> tuple[str, ...]:
        found: list[str] = []
        if HAS_SUBCOMMANDS.fullmatch(self.program):
            for word in self.words[self.start + 1 : self.start + 3]:
                goes_on = not found or found[0] in GROUPS or found[0].startswith("+")
                if not goes_on or not re.fullmatch(r"\+?[a-z][\w:-]*", word):
                    break
                found.append(word)
        return tuple(found)

    @property
    def head(self) -> tuple[str, ...]:
        """What is run and how, as in `CI=1 npm run test`."""
        return self.words[: self.start + 1 + len(self.subcommands)]

    @property
    def arguments(self) -> tuple[str, ...]:
        return self.words[len(self.head) :]

    @property
    def core(self) -> str:
        """The step without its assignments and wrappers."""
        return " ".join([self.program, *self.words[self.start + 1 :]])


ShellSteps = tuple[ShellStep, ...]


def parse(line: str) -> ShellSteps | None:
    """Return the steps, or None for a here-document, a subshell or a long script."""
    if len(line) > MAX_LENGTH:
        return None
    steps, position, link = [], 0, "&&"
    words: list[str] = []
    line = f"{line.strip()}\n"
    while position < len(line):
        if not (token := TOKEN.match(line, position)):
            return None
        position = token.end()
        if token["word"]:
            words.append(token[0])
        elif token["link"] and words:
            steps.append(ShellStep(tuple(words), link))
            words, link = [], token[0].replace("\n", ";")
    if not steps or link == "&":
        return None
    shell, *rest = steps[0].words
    is_script = len(rest) == 2 and re.fullmatch(r"-l?c|-Command", rest[0])
    if len(steps) == 1 and is_script and SHELL.fullmatch(program_name(shell)):
        return parse(unquoted(rest[1]))
    return tuple(steps)


def without_filters(steps: ShellSteps) -> ShellSteps:
    """Return the steps without a last `| tail -20`, which changes only what is shown."""
    while len(steps) > 1 and steps[-1].link[0] == "|" and steps[-1].link != "||":
        last = " ".join(steps[-1].words)
        if not FILTER.fullmatch(last) or re.search(r"[>`]|[$<]\(", last):
            break
        steps = steps[:-1]
    return steps


def from_root(steps: ShellSteps, project: str) -> ShellSteps:
    """Return the steps with paths relative to the project, which is elsewhere on each machine."""
    folder = re.escape(re.split(r"[/\\]", project.rstrip("/\\"))[-1])
    root = re.compile(rf"""(?<![^="' ])[/~](?:[^\s:="']*?/)?{folder}(/|(?![^"' :]))""")
    if folder:
        steps = tuple(
            replace(step, words=tuple(_relative(word, root, step) for word in step.words))
            for step in steps
        )
    while len(steps) > 1 and [*map(unquoted, steps[0].words)] == ["cd", "."]:
        steps = steps[1:]
    return steps


def words_of(steps: Iterable[ShellStep]) -> tuple[str, ...]:
    return tuple(word for step in steps for word in (step.link, *step.words))[1:]


def unquoted(word: str) -> str:
    if re.search(r"""['"\\]""", word):
        with suppress(ValueError):
            return " ".join(shlex.split(word))
    return word


def program_name(word: str) -> str:
    return unquoted(word).rpartition("/")[2].removesuffix(".exe") or word


def _relative(word: str, root: re.Pattern[str], step: ShellStep) -> str:
    """Return a folder or program's path without `./`, so that two spellings agree."""
    word = root.sub(r".\1", word)
    if step.program in ("cd", "source"):
        return word.removeprefix("./").removesuffix("/") or (word if word == "/" else ".")
    return re.sub(r"^\./(?=\.?venv/|node_modules/)", "", word)
