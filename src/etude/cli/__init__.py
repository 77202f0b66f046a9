"""The `etude` command. Each module holds one group of commands, which parse, call and print.

To add a command:

1. Write what it does as a function in `etude.library`, in the module of its subject. A new
   decision about a skill goes in `lifecycle/approval.py`, and among the actions of
   `library/versions.py`.
2. Add a function with `@commands.command()` to a module here; `refactor.py` is a short example.
   Its docstring is its help, with a first line of at most 64 characters. Take `--library` and
   `--json` from `options.py`, and print with `output.py`. Each parameter needs its help.
3. Import the use case inside that function, so that `etude --help` stays fast.
4. If the module is new, give it `commands = typer.Typer()`, and name it in `HEADINGS` below.
5. Run `make reference`, which updates `docs/reference.md` and the list of public names. The keys
   of its `--json` are public once you list them in `JSON_KEYS`, in `docs/generate/surface.py`.
"""

import io
import sys
from importlib import import_module
from typing import Annotated

import typer

from etude.cli.usage import Command, Group
from etude.errors import EtudeError

HEADINGS = {
    "Learn": ("learn", "create", "practice", "train", "worker"),
    "Look": ("skills", "review", "episodes", "recall"),
    "Run": ("solve",),
    "Connect an agent": ("proxy", "mcp", "install"),
    "Tell and remember": ("strategies", "facts"),
    "Decide": ("versions", "edit"),
    "Measure": ("evidence", "feedback", "triggers", "experiment"),
    "Keep the library": ("folders", "curate", "refactor", "forget", "admin"),
}

app = typer.Typer(
    cls=Group,
    help="Turn an agent's logs into skills that a person can read and a machine can run.",
    epilog="Start with `etude learn LOG`. Each command has its own --help.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
)


def _say_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"etude {version('etude')}")
        raise typer.Exit


@app.callback()
def _before_any(
    version: Annotated[bool, typer.Option("--version", callback=_say_version)] = False,
) -> None:
    pass


def _file_under(heading: str | None, commands: typer.Typer) -> typer.Typer:
    for command in commands.registered_commands:
        command.cls, command.rich_help_panel = Command, heading
    for family in commands.registered_groups:
        assert family.typer_instance
        family.cls, family.rich_help_panel = Group, heading
        _file_under(None, family.typer_instance)
    return commands


for _heading, _modules in HEADINGS.items():
    for _module in _modules:
        app.add_typer(_file_under(_heading, import_module(f"etude.cli.{_module}").commands))


def main() -> None:
    # A pipe on Windows gets a code page that lacks most characters. A log may hold half of one.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="etude")
    except EtudeError as error:
        sys.exit(f"etude: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"etude: {place}{error.strerror or error}.")
