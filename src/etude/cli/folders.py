"""`etude add` and `etude export`: Agent Skills folders in and out."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from etude.cli.options import (
    DEFAULT_LIBRARY,
    JsonOption,
    LibraryOption,
    ScopeOption,
    open_library,
    open_or_make_library,
    parse_scope,
)
from etude.cli.output import progress_bar, say, say_json, warn
from etude.errors import EtudeError
from etude.skills.clients import FOLDERS, client_folder
from etude.text.tokens import counted

commands = typer.Typer()

SHOWN = 10


@commands.command()
def add(
    path: Annotated[Path, typer.Argument(help="A skill's folder, or a folder of them.")],
    scope: ScopeOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Take in Agent Skills folders as your own active skills."""
    from etude.library.skills import add_skills, index_skills

    labels = parse_scope(scope)
    if not path.expanduser().exists():  # Checked first, so that a typo makes no library.
        raise EtudeError(f"{path} does not exist. Name a skill's folder, or a folder of them.")
    opened = open_or_make_library(library)
    with progress_bar() as progress:
        report = add_skills(opened, path, labels, progress)
        index_skills(opened, progress)
    if as_json:
        say_json(asdict(report))
    else:
        _say_names("Added", report.added)
        _say_names("Revised", report.revised)
        _say_names("Already had", report.unchanged)
        _say_remarks("Read in spite of breaking the standard", report.warnings)
        callers = {name: faults or ["no fault found"] for name, faults in report.callers.items()}
        _say_remarks("Checked again, since they call what changed", callers)
    _end(report.refused)


@commands.command()
def export(
    folder: Annotated[Path | None, typer.Argument(help="Where to write the skills.")] = None,
    to: Annotated[
        str | None,
        typer.Option(metavar="CLIENT", help=f"Write where a client looks: {', '.join(FOLDERS)}."),
    ] = None,
    user: Annotated[
        bool, typer.Option("--user", help="With --to: for all your projects, not just this one.")
    ] = False,
    scope: ScopeOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Write the active skills as Agent Skills folders."""
    from etude.library.skills import export_active

    if to and folder is None:
        folder = client_folder(to, user)
    elif to or user or folder is None:
        raise EtudeError(
            "Name a folder or a client: `etude export out`, `etude export --to codex`."
        )
    opened = open_library(library)
    with progress_bar() as progress:
        report = export_active(opened, folder, parse_scope(scope), progress)
    if as_json:
        say_json(asdict(report))
    else:
        if not (report.written or report.unchanged or report.refused or report.withheld):
            say("There is no active skill to export. `etude skills` shows the state of each.")
        _say_names("Wrote", report.written, f" to {report.folder}")
        _say_names("Already had", report.unchanged, f" in {report.folder}")
        _say_names("Removed", report.removed, " that an earlier export wrote")
        _say_remarks("Changed on the way out", report.notes)
        _say_remarks("Left out, since a standard folder cannot keep their limits", report.withheld)
        if report.withheld:
            say("Copy these by hand from the working copy, skills/, to a client that obeys those.")
        if report.scoped and not scope:
            say()
            _say_names("Clients do not check the scope of", report.scoped)
            say("To export only what applies in one scope, add --scope LABEL=VALUE.")
    _end(report.refused)


def _say_names(verb: str, names: Sequence[str], place: str = "") -> None:
    if names:
        listed = f": {', '.join(names)}" if len(names) <= SHOWN else ""
        say(f"{verb} {counted(len(names), 'skill')}{place}{listed}.")


def _say_remarks(heading: str, remarks: Mapping[str, Sequence[str]]) -> None:
    if remarks:
        say(f"\n{heading}:")
    for name, lines in list(remarks.items())[:SHOWN]:
        say(f"  {name}: {'; '.join(lines)}")
    if len(remarks) > SHOWN:
        say(f"  and {len(remarks) - SHOWN:,} more. Run this again with --json to list them all.")


def _end(refused: Sequence[str]) -> None:
    for reason in refused:
        warn(f"etude: {reason}")
    if refused:
        raise typer.Exit(1)
