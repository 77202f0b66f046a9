"""What `--help` prints, in plain text, and what is said about a mistyped value."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from etude.errors import EtudeError

COMMON = (
    "learn",
    "forecast",
    "skills",
    "show",
    "ui",
    "approve",
    "solve",
    "proxy",
    "install",
    "stats",
)
"""The commands that most people need. `etude --help` opens with them."""


def synopsis(command: Any) -> list[str]:
    """Return what follows the command's name in its line of usage."""
    given = [
        _typed(param)
        for param in command.params
        if param.required or isinstance(param, TyperArgument)
    ]
    given.append("[OPTIONS]")
    return [*given, "[COMMAND]"] if isinstance(command, TyperGroup) else given


def parameters(command: Any) -> list[tuple[str, str]]:
    """Return each argument and option as it is typed, with what it means."""
    return [(_typed(param), _meaning(param)) for param in command.params if not param.hidden]


def summary(command: Any) -> str:
    return " ".join(command.help.partition("\n\n")[0].split())


def by_heading(group: TyperGroup) -> Mapping[str, Mapping[str, Any]]:
    headed: dict[str, dict[str, Any]] = {}
    for name, command in group.commands.items():
        if not command.hidden:
            heading = getattr(command, "rich_help_panel", None) or "Commands"
            headed.setdefault(heading, {})[name] = command
    return headed


def goes_to_subcommand(context: typer.Context) -> bool:
    """Return whether a subcommand follows, refusing options before it, which it would not see."""
    if not (command := context.invoked_subcommand):
        return False
    sources = map(context.get_parameter_source, context.params)
    if any(source and source.name == "COMMANDLINE" for source in sources):
        whole = f"etude {context.info_name} {command}"
        raise EtudeError(f"Put the options after `{command}`: {whole} --help")
    return True


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _explaining_bad_values():
            return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return synopsis(self)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write(formatter, "Arguments and options", parameters(self))


class Group(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _explaining_bad_values():
            return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return synopsis(self) if ctx.parent else ["COMMAND [OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        sections = dict(by_heading(self))
        if not ctx.parent:
            sections = {"Most used": {name: self.commands[name] for name in COMMON}, **sections}
        for heading, commands in sections.items():
            rows = [(name.ljust(width), summary(command)) for name, command in commands.items()]
            _write(formatter, heading, rows)
        if ctx.parent:
            _write(formatter, "Options, with no command", parameters(self))


def _write(formatter: Any, heading: str, rows: list[tuple[str, str]]) -> None:
    with formatter.section(heading):
        formatter.write_dl(rows, col_max=24)


@contextmanager
def _explaining_bad_values() -> Iterator[None]:
    """Say what a parameter takes, in place of the wording of the validator that refused it."""
    try:
        yield
    except typer.BadParameter as error:
        from pydantic import ValidationError

        if isinstance(error.__cause__, ValidationError):
            given = str(error.__cause__.errors()[0]["input"])
            error.message = f"{given!r} is not {_expected(error.param)}."
        raise


def _expected(param: Any) -> str:
    kind = param.type_descriptor
    if kind.is_choice:
        *first, last = kind.choices
        return f"{', '.join(map(str, first))} or {last}"
    if kind.is_path:
        return "a path that can be read"
    number = "a number" if kind.annotation is float else "a whole number"
    if param.min is None:
        return number
    if param.max is None:
        return f"{number} of {param.min:,} or more"
    return f"{number} from {param.min:,} to {param.max:,}"


def _typed(param: TyperArgument | TyperOption) -> str:
    if isinstance(param, TyperArgument):
        name = param.metavar or param.name.upper()
        name = name if param.nargs == 1 else f"{name}..."
        return name if param.required else f"[{name}]"
    names = ", ".join([*param.opts, *param.secondary_opts])
    is_number = isinstance(param.default, int) or param.min is not None
    value = param.metavar or ("N" if is_number else param.opts[-1].lstrip("-").upper())
    return names if param.is_flag else f"{names} {value}"


def _meaning(param: TyperArgument | TyperOption) -> str:
    default = param.show_default if isinstance(param.show_default, str) else param.default
    defaults = [f"${param.envvar}"] if param.envvar else []
    if default not in (None, "") and not isinstance(default, bool):
        defaults.append(str(default))
    meaning = param.help or ""
    return f"{meaning} Default: {', or else '.join(defaults)}." if defaults else meaning
