"""What `--help` prints: plain text, with the commands under headings."""

from collections.abc import Mapping
from typing import Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from etude.errors import EtudeError


def synopsis(command: Any) -> list[str]:
    """What follows the command's name."""
    given = [
        _argument(one) if isinstance(one, TyperArgument) else _option(one)
        for one in command.params
        if one.required or isinstance(one, TyperArgument)
    ]
    return [*given, "[OPTIONS]", *["[COMMAND]"] * isinstance(command, TyperGroup)]


def parameters(command: Any) -> list[tuple[str, str]]:
    """Each argument and option as it is typed, with what it means."""
    return [
        (_argument(one) if isinstance(one, TyperArgument) else _option(one), _meaning(one))
        for one in command.params
        if not one.hidden
    ]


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
    """For a command that also has subcommands, which would not see the options before them."""
    if not (command := context.invoked_subcommand):
        return False
    sources = map(context.get_parameter_source, context.params)
    if any(source and source.name == "COMMANDLINE" for source in sources):
        whole = f"etude {context.info_name} {command}"
        raise EtudeError(f"Put the options after `{command}`: {whole} --help")
    return True


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return synopsis(self)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write(formatter, "Arguments and options", parameters(self))


class Group(TyperGroup):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return synopsis(self) if ctx.parent else ["COMMAND [OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for heading, commands in by_heading(self).items():
            rows = [(name.ljust(width), summary(one)) for name, one in commands.items()]
            _write(formatter, heading, rows)
        if ctx.parent:
            _write(formatter, "Options, with no command", parameters(self))


def _write(formatter: Any, heading: str, rows: list[tuple[str, str]]) -> None:
    with formatter.section(heading):
        formatter.write_dl(rows, col_max=24)


def _argument(one: TyperArgument) -> str:
    name = (one.metavar or one.name.upper()) + "..." * (one.nargs != 1)
    return name if one.required else f"[{name}]"


def _option(one: TyperOption) -> str:
    names = ", ".join([*one.opts, *one.secondary_opts])
    is_number = isinstance(one.default, int) or one.min is not None
    value = one.metavar or ("N" if is_number else one.opts[-1].lstrip("-").upper())
    return names if one.is_flag else f"{names} {value}"


def _meaning(one: TyperArgument | TyperOption) -> str:
    default = one.show_default if isinstance(one.show_default, str) else one.default
    is_told = default not in (None, "") and not isinstance(default, bool)
    defaults = [f"${one.envvar}"] * bool(one.envvar) + [str(default)] * is_told
    return (one.help or "") + f" Default: {', or else '.join(defaults)}." * bool(defaults)
