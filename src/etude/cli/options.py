"""Options that many commands share."""

from typing import TYPE_CHECKING, Annotated

import typer

from etude.errors import EtudeError
from etude.location import DEFAULT, default_library

if TYPE_CHECKING:
    from etude.library.opened import OpenLibrary


def _located(context: typer.Context, given: str) -> str:
    source = context.get_parameter_source("library")
    return default_library() if source and source.name == "DEFAULT" else given


LibraryOption = Annotated[
    str,
    typer.Option(
        "--library",
        envvar="ETUDE_LIBRARY",
        callback=_located,
        help="The library's folder, or a postgresql:// URL.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ScopeOption = Annotated[
    list[str] | None,
    typer.Option("--scope", metavar="LABEL=VALUE", help="A label of the scope. Repeatable."),
]
ReadOnlyOption = Annotated[
    list[str] | None,
    typer.Option("--read-only", metavar="GLOBS", help="Tools that change nothing: 'get_*,find_*'."),
]
MayWriteOption = Annotated[
    list[str] | None,
    typer.Option("--may-write", metavar="GLOBS", help="Writes that Etude may make by itself."),
]
ModelOption = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="PROVIDER:NAME",
        help="The model for every role, or 'none'. By default, ETUDE_MODEL or etude.toml's.",
    ),
]
QueueOption = Annotated[
    bool, typer.Option("--queue", help="Have the library's workers do it, and wait for them.")
]
DEFAULT_LIBRARY = DEFAULT


def open_library(
    location: str,
    read_only: list[str] | None = None,
    may_write: list[str] | None = None,
    model: str | None = None,
) -> "OpenLibrary":
    """Return a library that exists, importing the store only now."""
    from etude.library.opened import open_existing

    return open_existing(location, model, read_only, may_write)


def open_or_make_library(
    location: str,
    read_only: list[str] | None = None,
    may_write: list[str] | None = None,
    model: str | None = None,
) -> "OpenLibrary":
    from etude.library.opened import OpenLibrary

    return OpenLibrary(location, model, read_only, may_write)


def parse_scope(labels: list[str] | None) -> dict[str, str]:
    scope = {}
    for text in labels or []:
        label, _, value = text.partition("=")
        if not label or not value:
            raise EtudeError(f"--scope {text!r} is not LABEL=VALUE. Try --scope project=shop.")
        scope[label] = value
    return scope
