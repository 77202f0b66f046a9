"""`etude recall` and `etude lint`."""

from collections import Counter
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated

import typer

from etude.cli.options import (
    DEFAULT_LIBRARY,
    JsonOption,
    LibraryOption,
    ScopeOption,
    open_library,
    parse_scope,
)
from etude.cli.output import progress_bar, say, say_json, say_table, shortened
from etude.text.tokens import counted

if TYPE_CHECKING:
    from etude.library.results import LintReport

commands = typer.Typer()


@commands.command()
def recall(
    text: Annotated[list[str], typer.Argument(help="A task or a few words.")],
    k: Annotated[int, typer.Option("-k", "--limit", min=1, help="The most matches to show.")] = 3,
    episodes: Annotated[bool, typer.Option("--episodes", help="Find episodes instead.")] = False,
    scope: ScopeOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Find the active skills, or the episodes, that bear on a text."""
    from etude.library.skills import recall_here

    labels, opened = parse_scope(scope), open_library(library)
    with progress_bar() as progress:
        found, elsewhere = recall_here(
            opened, " ".join(text), k, labels, progress, episodes=episodes
        )
    kind, key, about = ("episode", "id", "task") if episodes else ("skill", "name", "description")
    if as_json:
        say_json([{key: d.name, "score": score, about: d.description} for d, score in found])
    elif found:
        rows = [(d.name, f"{score:.2f}", shortened(d.description)) for d, score in found]
        say_table([kind.capitalize(), "Score", about.capitalize()], rows)
    else:
        say(f"No {kind if episodes else 'active skill'} is relevant.")
        if elsewhere:
            example = " ".join(f"--scope {quote('='.join(pair))}" for pair in elsewhere[0].items())
            say(f"Not searched: {len(elsewhere):,} in other scopes, such as {example}")


@commands.command()
def lint(
    paths: Annotated[
        list[Path] | None, typer.Argument(help="Skill folders to check, in place of the library.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Check skills for faults and near-duplicates.

    It looks at the Agent Skills standard, links, descriptions and length, and exits with 1 if
    there is an error.
    """
    from etude.library.skills import lint_library, lint_paths

    with progress_bar() as progress:
        if paths:
            report = lint_paths(paths, library, progress)
        else:
            report = lint_library(open_library(library), progress)
    if as_json:
        findings = [asdict(finding) | {"level": finding.level} for finding in report.findings]
        say_json({"checked": report.checked, "findings": findings})
    else:
        _say_report(report)
    if any(strict or finding.level == "error" for finding in report.findings):
        raise typer.Exit(1)


def _say_report(report: "LintReport") -> None:
    for skill, findings in groupby(report.findings, lambda finding: finding.skill):
        say(skill)
        for finding in findings:
            say(f"  {finding.level:7}  {finding.rule:10}  {finding.message.rstrip('.')}.")
        say()
    levels = Counter(finding.level for finding in report.findings)
    tally = " and ".join(counted(count, level) for level, count in sorted(levels.items()))
    say(f"Checked {counted(report.checked, 'skill')}: {tally or 'nothing to correct'}.")
