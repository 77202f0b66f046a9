"""The reference page, and the same surface as plain words that a test can pin."""

import inspect
import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from tempfile import TemporaryDirectory

import typer
from pydantic import BaseModel

import etude
import etude.browser
from docs.generate import surface
from etude.agent.feedback_tools import contribution_tools
from etude.cli import app, usage
from etude.library.traffic.metrics import Metrics
from etude.serve.hook import STEPS, options_in
from etude.settings import Settings

OPENING = """\
# Reference

<!-- `make reference` writes this page, from the code and docs/generate/. Do not edit it. -->

What this page lists is public: later releases keep it working, and may add to it. The same \
holds for the entries that `etude install` writes, and for the files that you write: \
[`pipeline.json`](pipelines.md#pipelinejson), [programs](programs.md#write-one), \
[`strategy.json`](strategies.md#strategyjson), [`workflow.json`](lessons.md#workflows), and \
[environments and arms](experiments.md).

Everything else is private: other modules, attributes and keys of JSON, the wording of messages, \
the review page's addresses, and the database's tables.

[Commands](#commands) · [JSON](#json) · [Python](#python) · [Settings](#settings) · \
[Environment variables](#environment-variables) · [The proxy's routes](#the-proxys-routes) · \
[MCP tools](#mcp-tools)"""

SHARED = ("--library", "--json", "--scope", "--model", "--read-only", "--may-write")


def page() -> str:
    return "\n\n".join([OPENING, *_commands(), *_python(), *_settings(), *_serving()]) + "\n"


def names() -> dict[str, list[str]]:
    """Each public thing with its parts, written so that adding a part changes no other."""
    found = {f"etude {path}": list(_typed(command)) for path, command in every_command()}
    found |= {f"etude {path} --json": keys.split() for path, keys in surface.JSON_KEYS.items()}
    found |= {"etude": etude.__all__, "etude.browser": etude.browser.__all__}
    found |= {name: list(_parameters(function)) for name, function in _callables()}
    found |= {title: list(attributes) for title, (_, attributes) in surface.RETURNED.items()}
    found |= {f"MCP {tool.__name__}": list(_parameters(tool)) for tool in _mcp_tools()}
    hook = (f"--{name}=" for name in vars(options_in(["stop"])) if name != "event")
    found |= {"python -m etude hook": [*(event for event in STEPS if event != "learn"), *hook]}
    found |= {route: [] for route in surface.ROUTES}
    listed = {"etude.toml": dict(defaults(Settings())), "environment": surface.VARIABLES}
    listed |= {"headers": surface.HEADERS, "metrics": dict(_metrics())}
    return found | {title: list(keys) for title, keys in listed.items()}


def every_command(group=None, above: str = "") -> Iterator[tuple[str, object]]:
    for commands in usage.by_heading(group or typer.main.get_command(app)).values():
        for name, command in commands.items():
            yield above + name, command
            if isinstance(command, usage.Group):
                yield from every_command(command, f"{above}{name} ")


def defaults(table: BaseModel, above: str = "") -> Iterator[tuple[str, object]]:
    for key, value in table:
        if isinstance(value, BaseModel):
            yield from defaults(value, f"{key}.")
        else:
            yield above + key, value


def table(headings: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [[*headings], *([cell.replace("|", "\\|") for cell in row] for row in rows)]
    first, *rest = (f"| {' | '.join(line)} |" for line in lines)
    return "\n".join([first, "|---" * len(lines[0]) + "|", *rest])


def _commands() -> Iterator[str]:
    commands = dict(every_command())
    shared = [row for row in usage.parameters(commands["solve"]) if row[0].startswith(SHARED)]
    yield "## Commands"
    yield (
        "A command exits with 0, with 1 after an error that it explains, or with 2 if it is "
        "mistyped. `etude --version` gives the release. "
        "These options mean the same wherever they are taken:"
    )
    yield table(("Option", ""), ((f"`{typed}`", meaning) for typed, meaning in shared))
    for heading, paths in groupby(commands, lambda path: commands[path.split()[0]].rich_help_panel):
        yield f"### {heading}"
        for path in paths:
            rows = usage.parameters(command := commands[path])
            given = [part for part in usage.synopsis(command) if part != "[OPTIONS]"]
            common = ", ".join(f"`{row[0].split()[0]}`" for row in rows if row in shared)
            told = " ".join(command.help.split()) + f" It takes {common}." * bool(common)
            lines = [f"**`{' '.join(['etude', path, *given])}`**: {told}"]
            own = [f"- `{row[0]}`: {row[1]}" for row in rows if row not in shared]
            yield "\n".join(lines + [""] * bool(own) + own)
    yield "## JSON"
    yield "These keys of `--json` are public. `[]` is each item of a list."
    keys = ((path, _grouped(keys)) for path, keys in surface.JSON_KEYS.items())
    yield table(("Command", "Keys"), ((f"`etude {path}`", told) for path, told in keys))


def _grouped(keys: str) -> str:
    paths = sorted((key.rpartition(".") for key in keys.split()), key=lambda one: one[0])
    parts = groupby(paths, lambda one: one[0])
    named = ((within, ", ".join(f"`{one[2]}`" for one in own)) for within, own in parts)
    return "; ".join(f"in `{within}`: {own}" if within else own for within, own in named)


def _python() -> Iterator[str]:
    yield "## Python"
    yield (
        "A `scope` is a dict of labels, `tools` a list of functions or a dict of them by name, and "
        "a `conversation` an id. Threads and processes may share a library. `etude.EtudeError` is "
        "raised for whatever you can correct, and its message gives the next step."
    )
    for name, function in _callables():
        signature = _signature(function) if callable(function) else ""
        yield f"**`{name}{signature}`**: {' '.join(inspect.getdoc(function).split())}"
    yield "### What they return"
    rows = [
        ("" if at else title, f"`{name}`", meaning)
        for title, (_, attributes) in surface.RETURNED.items()
        for at, (name, meaning) in enumerate(attributes.items())
    ]
    yield table(("Object", "Attribute", ""), rows)


def _settings() -> Iterator[str]:
    yield "## Settings"
    yield "They are in the library's `etude.toml`, where `prices.input` is `input` in `[prices]`."
    rows = [
        (f"`{key}`", "" if value is None else f"`{json.dumps(value)}`", surface.SETTINGS[key])
        for key, value in defaults(Settings())
    ]
    yield table(("Setting", "Default", ""), rows)
    yield "## Environment variables"
    yield _listed("Variable", surface.VARIABLES)
    yield "A model's key and address are in [its provider's variables](models.md#naming-a-model)."


def _serving() -> Iterator[str]:
    yield "## The proxy's routes"
    yield "Any path outside `/etude/` goes [upstream](proxy.md), without these headers."
    yield _listed("Route", surface.ROUTES)
    yield _listed("Header", surface.HEADERS)
    yield _listed("Metric", dict(_metrics()))
    yield "## MCP tools"
    yield "`etude mcp` serves these. `library.skill_tools()` gives the first three as functions."
    tools = {
        tool.__name__ + _signature(tool): inspect.getdoc(tool).partition("\n")[0]
        for tool in _mcp_tools()
    }
    yield _listed("Tool", tools)


def _listed(heading: str, meanings: Mapping[str, str]) -> str:
    return table((heading, ""), ((f"`{name}`", meaning) for name, meaning in meanings.items()))


def _callables() -> Iterator[tuple[str, object]]:
    """The browser's own functions are the methods of one `Browser`, so they are not repeated."""
    named = {f"etude.{name}": getattr(etude, name) for name in etude.__all__}
    del named["etude.EtudeError"]
    for name, thing in (named | {"etude.browser.Browser": etude.browser.Browser}).items():
        yield name, thing
        members = vars(thing).items() if inspect.isclass(thing) else ()
        yield from ((f"{thing.__name__.lower()}.{k}", v) for k, v in members if k[0] != "_")


def _mcp_tools() -> list:
    with TemporaryDirectory() as folder:
        library = etude.Library(folder)
        return [*library.skill_tools(), *contribution_tools(library._driver, {})]


def _metrics() -> Iterator[tuple[str, str]]:
    for metric in Metrics().registry.collect():
        yield metric.name + "_total" * (metric.type == "counter"), metric.documentation


def _bare(function: object) -> list[inspect.Parameter]:
    found = inspect.signature(function).parameters.values() if callable(function) else ()
    return [one.replace(annotation=one.empty) for one in found if one.name != "self"]


def _signature(function: object) -> str:
    return str(inspect.Signature(_bare(function))).replace("'", '"')


def _parameters(function: object) -> Iterator[str]:
    for at, one in enumerate(_bare(function), 1):
        yield f"{at}:" * (one.kind <= one.POSITIONAL_OR_KEYWORD) + str(one)


def _typed(command) -> Iterator[str]:
    arguments = (one for one in command.params if one.param_type_name == "argument")
    for at, one in enumerate(arguments, 1):
        yield f"{at}:{one.name}" + "..." * (one.nargs != 1) + "?" * (not one.required)
    for one in command.params:
        if one.param_type_name == "option":
            value = "" if one.is_flag else "=!" if one.required else "="
            yield from (name + value for name in (*one.opts, *one.secondary_opts))
            yield from (f"{one.opts[0]}={choice}" for choice in one.type_descriptor.choices or ())
