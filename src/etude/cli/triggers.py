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
    from etude.labs.triggers.scores import Score, TriggerFinding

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
    from etude.labs.triggers.requests import from_file
    from etude.labs.triggers.scores import Triggers

    names = names or []
    given = from_file(requests, names[0] if len(names) == 1 else None) if requests else {}
    opened = open_library(library, model=model)
    models, labels = opened._models.for_learning(), parse_scope(scope)
    with progress_bar() as progress:
        run = Triggers(opened._store, models, k, labels, progress)
        findings = run.check(names, given, may_propose=not dry_run)
    if as_json:
        say_json(list(map(_facts, findings)))
        return
    sound = [one for one in findings if one.score.fitting and not one.score.wrong and not names]
    for finding in findings:
        if finding.score.wrong or not finding.score.fitting or names:
            _say_finding(finding)
    if sound:
        say(f"Recall made no mistake with {counted(len(sound), 'skill')}. Name one for its counts.")
    if not findings or any(not finding.score.fitting for finding in findings):
        say(
            "Measuring a skill takes requests that it should be recalled for. Give some with "
            "--requests FILE, or name a skill and a --model to write them."
        )


def _say_finding(finding: "TriggerFinding") -> None:
    name, score = finding.skill.name, finding.score
    say(f"{name}: {_in_words(score)}.")
    if origins := Counter(request.origin for request in finding.requests):
        say(f"  Requests: {', '.join(f'{n:,} {_ORIGINS[one]}' for one, n in origins.items())}.")
    for label, fits in (("Missed", True), ("Wrongly recalled", False)):
        for request in [one for one in score.wrong if one.fits == fits][:EXAMPLES]:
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


def _facts(finding: "TriggerFinding") -> dict[str, object]:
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
