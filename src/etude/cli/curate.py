"""`etude curate`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from etude.cli.options import (
    DEFAULT_LIBRARY,
    JsonOption,
    LibraryOption,
    ModelOption,
    open_library,
)
from etude.cli.output import progress_bar, say, say_json, say_table
from etude.cli.usage import goes_to_subcommand
from etude.text.tokens import counted

if TYPE_CHECKING:
    from etude.library.results import CurationPlan, CurationStep, StepOutcome

commands = typer.Typer()
group = typer.Typer()
commands.add_typer(group, name="curate")

Numbers = Annotated[list[int] | None, typer.Argument(metavar="STEP", help="Their numbers.")]

NAMED = 12  # skills in one line
_NOT_DONE = {"merge": "merged", "generalise": "generalised", "trim": "trimmed", "retire": "retired"}


@group.callback(invoke_without_command=True)
def curate(
    context: typer.Context,
    why: Annotated[bool, typer.Option("--why", help="List what was left alone, and why.")] = False,
    again: Annotated[
        bool, typer.Option("--again", help="Also plan what you rejected or undid before.")
    ] = False,
    model: ModelOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Plan to merge, generalise, trim and retire skills.

    Nothing in use changes until you apply the plan.
    """
    if goes_to_subcommand(context):
        return
    from etude.library.curation import plan_curation

    opened = open_library(library, model=model)
    with progress_bar() as progress:
        steps, plan, after = plan_curation(opened, again, progress)
    before = len(plan.members)
    if as_json:
        counts = {"active": before, "active_after": after, "model_calls": plan.models.spent.calls}
        left = [asdict(skill) for skill in plan.left]
        say_json(counts | {"steps": list(map(_as_data, steps)), "left": left, "notes": plan.notes})
        return
    for step in steps:
        _say_step(step)
    _say_left(plan, why)
    if not steps:
        say(f"Nothing to change among {counted(before, 'active skill')}.")
        return
    say(
        f"{counted(len(steps), 'step')} would leave {after:,} of {counted(before, 'active skill')}."
    )
    say(f"Nothing in use has changed. `etude curate show {steps[0].number}` shows a step in full.")
    if yours := sum(step.needs_person for step in steps):
        say("* Only proposed, as it changes a skill that you added, edited or approved.")
        say("`etude curate apply --mine` applies every step, or `etude curate apply STEP...` some.")
    if yours < len(steps):
        say(f"`etude curate apply` applies {'the others' if yours else 'the plan'}.")


@group.command()
def show(
    number: Annotated[int, typer.Argument(metavar="STEP", help="Its number.")],
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Show a step, with every change that it makes."""
    from etude.library.curation import show_step

    step, changes = show_step(open_library(library), number)
    if as_json:
        say_json(_as_data(step) | {"files": [asdict(change) for change in changes]})
        return
    _say_step(step, most=len(step.moves))
    say(f"It is {step.status}.")
    for change in changes:
        say(f"\n{change.diff or f'{change.path}: {change.change}'}")


@group.command()
def apply(
    numbers: Numbers = None,
    mine: Annotated[
        bool, typer.Option("--mine", help="Also accept the steps that change your own skills.")
    ] = False,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Apply the plan that was last shown, or some of its steps.

    To name a step is to accept it.
    """
    from etude.library.curation import apply_steps

    opened = open_library(library)
    with progress_bar() as progress:
        outcome = apply_steps(opened, numbers or (), mine, progress)
    _report(outcome, "Applied", "`etude curate undo` takes that back.", as_json)


@group.command()
def reject(
    numbers: Annotated[list[int], typer.Argument(metavar="STEP", help="Their numbers.")],
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Take steps out of the plan.

    They are not planned again while their skills stay the same.
    """
    from etude.library.curation import reject_steps

    _report(reject_steps(open_library(library), numbers), "Rejected", "", as_json)


@group.command()
def undo(
    numbers: Numbers = None, library: LibraryOption = DEFAULT_LIBRARY, as_json: JsonOption = False
) -> None:
    """Undo some steps or, by default, those that were applied last."""
    from etude.library.curation import undo_steps

    opened = open_library(library)
    with progress_bar() as progress:
        outcome = undo_steps(opened, numbers or (), progress)
    _report(outcome, "Undid", "Only `etude curate --again` plans that anew.", as_json)


@group.command()
def log(library: LibraryOption = DEFAULT_LIBRARY, as_json: JsonOption = False) -> None:
    """List the steps: planned, applied, undone and rejected."""
    from etude.library.curation import list_steps

    steps = list_steps(open_library(library))
    if as_json:
        say_json(list(map(_as_data, steps)))
    elif steps:
        rows = [(str(s.number), s.status, f"{_moment(s):%Y-%m-%d %H:%M}", _title(s)) for s in steps]
        say_table(("Step", "Status", "Date", "What"), rows)
    else:
        say("Nothing has been planned or done. `etude curate` makes a plan.")


def _report(outcome: "StepOutcome", verb: str, advice: str, as_json: bool) -> None:
    if as_json:
        done, waiting = ([_as_data(s) for s in steps] for steps in (outcome.done, outcome.waiting))
        say_json({"done": done, "waiting": waiting, "refused": outcome.refused})
    else:
        for refusal in outcome.refused:
            say(refusal)
        if outcome.done:
            say(f"{verb} {counted(len(outcome.done), 'step')}. {advice}".strip())
        if outcome.is_exported:
            say(
                "Some of these skills were exported. Run `etude export` again to update the copies."
            )
        if outcome.waiting:
            say(f"Only proposed, for your own skills: {counted(len(outcome.waiting), 'step')}.")
            say("`etude curate apply --mine` accepts all, or `etude curate apply STEP...` some.")
    if outcome.refused:
        raise typer.Exit(1)


def _say_step(step: "CurationStep", most: int = NAMED) -> None:
    say(f"{step.number:>3}{'*' if step.needs_person else ' '} {_title(step, most)}")
    say(f"     {step.reason[0].upper()}{step.reason[1:]}.")


def _say_left(plan: "CurationPlan", in_full: bool) -> None:
    if plan.intents:
        say()
    gone = {skill.name for intent in plan.intents for skill in intent.retired}
    left = [entry for entry in plan.left if entry.name not in gone]
    for entry in left:
        if in_full or entry.kind == "retire":
            into = f" into {entry.other}" if entry.other else ""
            say(f"{entry.name} is not {_NOT_DONE[entry.kind]}{into}: {entry.why.rstrip('.')}.")
    kinds = Counter(kind for kind, _ in {(x.kind, x.name) for x in left if x.kind != "retire"})
    if kinds and not in_full:
        tally = ", ".join(f"{n:,} not {_NOT_DONE[kind]}" for kind, n in sorted(kinds.items()))
        say(f"Considered and left alone: {tally}. `etude curate --why` gives the reasons.")
    doubts = len({entry.name for entry in left if entry.is_doubt})
    if doubts and not plan.models.has("learner"):
        say(f"With --model, a model would rule on {doubts:,} that may differ only in wording.")
    for note in plan.notes:
        say(note)
    if calls := plan.models.spent.calls:
        say(f"This took {counted(calls, 'model call')}.")


def _title(step: "CurationStep", most: int = NAMED) -> str:
    if step.keeper and not step.retired:
        return f"generalise {step.keeper}"
    names = _some(step.retired or [move.name for move in step.moves], most)
    return f"{step.kind} into {step.keeper}: {names}" if step.keeper else f"{step.kind} {names}"


def _some(names: Sequence[str], most: int) -> str:
    more = f", and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def _moment(step: "CurationStep") -> datetime:
    return datetime.fromtimestamp(step.at).astimezone()


def _as_data(step: "CurationStep") -> dict[str, object]:
    return {
        "step": step.number,
        "kind": step.kind,
        "status": step.status,
        "at": _moment(step).isoformat(timespec="seconds"),
        "keeper": step.keeper,
        "version": step.rewrite.after.version if step.rewrite else None,
        "retired": step.retired,
        "restored": [move.name for move in step.moves] if step.kind == "restore" else [],
        "reason": step.reason,
        "needs_person": step.needs_person,
    }
