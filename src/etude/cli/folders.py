"""`etude add`, `update` and `export`: Agent Skills folders in and out."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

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

if TYPE_CHECKING:
    from etude.library.skills import AddReport, ExportReport

commands = typer.Typer()

SHOWN = 10

PreferOption = Annotated[
    Literal["mine", "theirs"] | None,
    typer.Option(help="Which side wins where a folder conflicts with the library's skill."),
]


@commands.command()
def add(
    path: Annotated[
        str, typer.Argument(help="A skill's folder, a folder of them, or a git URL[#REF:FOLDER].")
    ],
    name: Annotated[
        str | None, typer.Option("--as", metavar="NAME", help="Another name for the one skill.")
    ] = None,
    prefer: PreferOption = None,
    scope: ScopeOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Take in Agent Skills folders as your own active skills.

    A skill that was added before is updated, and keeps your edits.
    """
    from etude.library.skills import add_skills, check_source, index_skills

    labels = parse_scope(scope)
    check_source(path)  # first, so that a typo makes no library
    opened = open_or_make_library(library)
    with progress_bar() as progress:
        report = add_skills(opened, path, labels, progress, name=name, prefer=prefer)
        index_skills(opened, progress)
    _report_added(report, as_json)


@commands.command()
def update(
    names: Annotated[
        list[str] | None, typer.Argument(help="The skills. Default: all that were added.")
    ] = None,
    prefer: PreferOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Merge in what is new where your skills were added from."""
    from etude.library.skills import index_skills, update_skills

    opened = open_library(library)
    with progress_bar() as progress:
        report = update_skills(opened, names or [], progress, prefer)
        index_skills(opened, progress)
    if not (as_json or report.revised or report.unchanged or report.notes or report.refused):
        say("No skill has an origin. `etude add` remembers each folder or URL that you give it.")
    _report_added(report, as_json)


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
    brief: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Keep the project's brief as a section of AGENTS.md or CLAUDE.md."
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would change, and write nothing.")
    ] = False,
    scope: ScopeOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Write the active skills as Agent Skills folders."""
    from etude.library.skills import export_active

    if brief:
        if folder or to or user or scope:
            raise EtudeError("--brief takes no folder, --to, --user or --scope. Run them apart.")
        _export_brief(library, brief, dry_run, as_json)
        return
    if to and folder is None:
        folder = client_folder(to, user)
    elif to or user or folder is None:
        raise EtudeError(
            "Name a folder or a client: `etude export out`, `etude export --to codex`."
        )
    opened = open_library(library)
    with progress_bar() as progress:
        report = export_active(opened, folder, parse_scope(scope), progress, dry_run=dry_run)
    if as_json:
        say_json(asdict(report))
    else:
        _say_exported(report, is_scoped=bool(scope))
    _end(report.refused)


def _export_brief(library: str, file: Path, dry_run: bool, as_json: bool) -> None:
    from etude.library.coding.section import export_brief

    section = export_brief(open_library(library), file, dry_run)
    if as_json:
        say_json(asdict(section) | {"dry_run": dry_run})
    elif section.changed:
        lessons = counted(len(section.lessons), "lesson")
        say(f"{'Would write' if dry_run else 'Wrote'} a brief of {lessons} to {section.file}.")
    elif section.lessons:
        say(f"The brief in {section.file} is up to date.")
    else:
        say("No active lesson belongs in this project's brief. `etude skills` lists the skills.")


def _report_added(report: "AddReport", as_json: bool) -> None:
    if as_json:
        say_json(asdict(report))
    else:
        _say_names("Added", report.added)
        _say_names("Revised", report.revised)
        _say_names("Already had", report.unchanged)
        _say_remarks("Note", report.notes)
        _say_remarks("Read in spite of breaking the standard", report.warnings)
        callers = {name: faults or ["no fault found"] for name, faults in report.callers.items()}
        _say_remarks("Checked again, since they call what changed", callers)
    _end(report.refused)


def _say_exported(report: "ExportReport", is_scoped: bool) -> None:
    left_out = report.refused or report.withheld or report.private
    if not (report.written or report.unchanged or left_out):
        say("There is no active skill to export. `etude skills` shows the state of each.")
    wrote, removed = ("Would write", "Would remove") if report.dry_run else ("Wrote", "Removed")
    _say_names(wrote, report.written, f" to {report.folder}")
    _say_names("Already had", report.unchanged, f" in {report.folder}")
    _say_names(removed, report.removed, " that an earlier export wrote")
    if report.staying:
        _say_names("Left", report.staying, " that you added from there, and that this export omits")
        say("The client loads such a folder until you delete it.")
    _say_remarks("Changed on the way out", report.notes)
    _say_remarks("Left out, since a standard folder cannot keep their limits", report.withheld)
    if report.withheld:
        say("`etude export --to claude-code` keeps those limits in a skill of yours.")
    reasons = {name: [reason] for name, reason in report.private.items()}
    _say_remarks("Left out, since their text may be someone's own", reasons)
    if report.private:
        say("Read one with `etude show NAME`. After `etude approve NAME`, it is exported.")
    if report.scoped and not is_scoped:
        say()
        _say_names("Clients do not check the scope of", report.scoped)
        say("To export only what applies in one scope, add --scope LABEL=VALUE.")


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
