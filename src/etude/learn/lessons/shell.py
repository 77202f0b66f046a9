"""A command line as a row of steps. Words keep their quotes, so they can be shown as typed."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_LENGTH = 1000  # A longer line is a script, written for one occasion

VALUE, PATH = "VALUE", "PATH"
"""Each stands for what differs from one occasion to the next."""

ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
SHELL = re.compile(r"(ba|z|da|k|fi)?sh|pwsh|powershell")
PLAIN_WORD = re.compile(r":?[a-z][\w:-]*")
LINKS = ("&&", "||", "|", "|&", ";", "&")

_CONTAINERS = ("program", "list", "pipeline", "redirected_statement", "subshell")
_COMMANDS = ("command", "declaration_command", "unset_command")
_SILENCER = re.compile(r"2>&1|2> ?/dev/null")
_PATH = re.compile(r"""(?![-$])['"]?[^\s|]*(/|\w\.[A-Za-z]|::)[^\s|]*|\.\.?""")


@dataclass(frozen=True)
class ShellStep:
    """One program with its arguments."""

    words: tuple[str, ...]
    link: str = "&&"
    """The operator that joins it to the step before."""

    @cached_property
    def start(self) -> int:
        """The place of the program, after any assignments."""
        places = (at for at, word in enumerate(self.words) if not ASSIGNMENT.match(word))
        return next(places, len(self.words) - 1)

    @cached_property
    def program(self) -> str:
        return program_name(self.words[self.start])

    @property
    def arguments(self) -> tuple[str, ...]:
        return self.words[self.start + 1 :]

    @cached_property
    def name(self) -> tuple[str, ...]:
        """The program and the plain words after it, which may say what it does: `npm run test`.

        Only the history can tell whether the last of them are values, as in `cargo test cart`.
        """
        name, arguments = [self.words[self.start]], self.arguments
        for at, word in enumerate(arguments):
            if PLAIN_WORD.fullmatch(word) or (at == 0 and _is_script(arguments)):
                name.append(word)
            elif word == "--" or not is_option(word):
                break
        return tuple(name)

    @cached_property
    def paths(self) -> tuple[str, ...]:
        return tuple(word for word in self.arguments if is_path(word) and word not in self.name)

    @cached_property
    def core(self) -> str:
        """The step without its assignments, and without its program's folder."""
        return " ".join([self.program, *self.arguments])


ShellSteps = tuple[ShellStep, ...]


class _NoRow(Exception):
    """The line has a loop, a condition or a here-document."""


def parse(line: str) -> ShellSteps | None:
    """Return the steps, or None for a script or for a command that is left running."""
    from tree_sitter import Parser

    if len(line) > MAX_LENGTH:
        return None
    tree = Parser(_bash()).parse(line.encode(errors="replace"))
    if tree.root_node.has_error:
        return None
    steps: list[ShellStep] = []
    link = "&&"
    try:
        for node in _parts(tree.root_node):
            if node.type in LINKS:
                link = node.type
            elif node.type != "file_redirect":
                steps.append(ShellStep(tuple(_words(node)), link))
                link = ";"
            elif steps:
                steps[-1] = replace(steps[-1], words=(*steps[-1].words, *_words(node)))
    except _NoRow:
        return None
    if not steps or link == "&" or not all(step.words and all(step.words) for step in steps):
        return None
    shell, *rest = steps[0].words
    is_script = len(rest) == 2 and re.fullmatch(r"-l?c|-Command", rest[0])
    if len(steps) == 1 and is_script and SHELL.fullmatch(program_name(shell)):
        return parse(unquoted(rest[1]))
    return tuple(map(_untimed, steps))


def is_option(word: str) -> bool:
    return word.startswith("-")


def is_path(word: str) -> bool:
    return bool(_PATH.fullmatch(word)) and not ASSIGNMENT.match(word)


def is_subsequence(part: Iterable[str], whole: Iterable[str]) -> bool:
    rest = iter(whole)
    return all(word in rest for word in part)


def from_root(steps: ShellSteps, project: str) -> ShellSteps:
    """Return the steps with paths relative to the project, which is elsewhere on each machine."""
    folder = re.escape(re.split(r"[/\\]", project.rstrip("/\\"))[-1])
    root = re.compile(rf"""(?<![^="' ])[/~](?:[^\s:="']*?/)?{folder}(/|(?![^"' :]))""")
    if folder:
        steps = tuple(
            replace(step, words=tuple(_relative(word, project, root, step) for word in step.words))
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


@cache
def _bash() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def _parts(node: "Node") -> Iterator["Node"]:
    """Yield the commands, operators and redirections in the order in which they were typed."""
    if node.type in _CONTAINERS:
        for child in node.children:
            yield from _parts(child)
    elif node.type in (*LINKS, *_COMMANDS, "variable_assignment", "file_redirect"):
        yield node
    elif node.type not in ("comment", "(", ")"):
        raise _NoRow


def _words(node: "Node") -> list[str]:
    if node.type in _COMMANDS:
        return [word for child in node.children for word in _words(child)]
    text = _text(node)
    if node.type != "file_redirect":
        return [text]
    # The grammar counts any later arguments as part of the redirection.
    words = [_text(child) for child in node.children if child.type != "file_descriptor"]
    return words[2:] if _SILENCER.match(text) else words


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def _is_script(arguments: Sequence[str]) -> bool:
    """Return whether the first argument is a script, as in `python manage.py test`."""
    has_subcommand = len(arguments) > 1 and PLAIN_WORD.fullmatch(arguments[1])
    return is_path(arguments[0]) and bool(has_subcommand or arguments[0].endswith(".sh"))


def _untimed(step: ShellStep) -> ShellStep:
    """Return the step without `time` or `timeout 60`, which say nothing of what is run."""
    timer = re.match(r"(time|g?timeout \d\S*) (?!-)", " ".join(step.words))
    return replace(step, words=step.words[len(timer[1].split()) :]) if timer else step


def _relative(word: str, project: str, root: re.Pattern[str], step: ShellStep) -> str:
    """Return a path from the root. A folder's or a program's has no `./`, so spellings agree."""
    word = root.sub(r".\1", word.replace(f"{project}/", "./"))
    if step.program in ("cd", "source"):
        return word.removeprefix("./").removesuffix("/") or (word if word == "/" else ".")
    return re.sub(r"^\./(?=\.?venv/|node_modules/)", "", word)
