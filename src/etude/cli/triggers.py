"""`etude triggers`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from etude.cli.options import (
    DEFAULT_LIBRARY,
    JsonOption,
    LibraryOption,
    ModelOption,
    ScopeOption,
    open_library,
    parse_scope,
)
from etude.cli.output import progress_bar, say, say_json, shortened
from etude.text.tokens import counted

if TYPE_CHECKING:
    from etude.library.results import Score, TriggerFinding

commands = typer.Typer()

EXAMPLES = 3
_ORIGINS = {"file": "from the file", "episodes": "from episodes", "model": "written by a model"}


@commands.command()
def triggers(
    names: Annotated[
        list[str] | None, typer.Argument(help="Skills. By default, all that have requests.")
    ] = None,
    requests: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="JSON records with `skill`, `request` and `should_trigger`."
        ),
    ] = None,
    k: Annotated[int, typer.Option("-k", min=1, help="How many matches count as recalled.")] = 3,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Store no proposal.")] = False,
    scope: ScopeOption = None,
    model: ModelOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Check that skills are recalled for the right requests.

    Where one is not, it proposes a better description.
    """
    from etude.library.labs import check_triggers

    names, labels, opened = names or [], parse_scope(scope), open_library(library, model=model)
    with progress_bar() as progress:
        findings = check_triggers(opened, names, requests, labels, progress, k=k, is_dry=dry_run)
    if as_json:
        say_json(list(map(_as_data, findings)))
        return
    sound = 0
    for finding in findings:
        if finding.score.wrong or not finding.score.fitting or names:
            _say_finding(finding)
        else:
            sound += 1
    if sound:
        say(f"Recall made no mistake with {counted(sound, 'skill')}. Name one for its counts.")
    if not findings or any(not finding.score.fitting for finding in findings):
        say(
            "Measuring a skill takes requests that it should be recalled for. Give some with "
            "--requests FILE, or name a skill and a --model to write them."
        )


def _say_finding(finding: "TriggerFinding") -> None:
    name, score = finding.skill.name, finding.score
    say(f"{name}: {_in_words(score)}.")
    if origins := Counter(request.origin for request in finding.requests):
        say(f"  Requests: {', '.join(f'{n:,} {_ORIGINS[kind]}' for kind, n in origins.items())}.")
    for label, fits in (("Missed", True), ("Wrongly recalled", False)):
        for request in [wrong for wrong in score.wrong if wrong.fits == fits][:EXAMPLES]:
            say(f"  {label}: {shortened(request.text)}")
    if finding.description and finding.held_out:
        say(f"  A better description: {finding.description}")
        say(f"  On the half that its proposer never saw: {_in_words(finding.held_out[1])}.")
        say(f"  With the present one: {_in_words(finding.held_out[0])}.")
    if finding.version:
        say(f"  `etude approve {name} {finding.version}` puts it to use.")
    if finding.note:
        say(f"  {finding.note}")
    say()


def _in_words(score: "Score") -> str:
    return (
        f"recalled for {score.recalled:,} of {counted(score.fitting, 'request')} of its own, "
        f"and for {score.false_alarms:,} of {counted(score.unfitting, 'other')}"
    )


def _figures(score: "Score") -> dict[str, int]:
    names = ("fitting", "recalled", "unfitting", "false_alarms")
    return {name: getattr(score, name) for name in names}


def _as_data(finding: "TriggerFinding") -> dict[str, object]:
    wrong, held_out = finding.score.wrong, finding.held_out
    return {
        "name": finding.skill.name,
        **_figures(finding.score),
        "origins": Counter(request.origin for request in finding.requests),
        "missed": [request.text for request in wrong if request.fits],
        "wrongly_recalled": [request.text for request in wrong if not request.fits],
        "held_out": held_out and {"before": _figures(held_out[0]), "after": _figures(held_out[1])},
        "description": finding.description,
        "proposal": finding.version,
        "note": finding.note,
    }
