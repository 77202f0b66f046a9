"""`etude refactor`."""

from textwrap import indent
from typing import TYPE_CHECKING, Annotated

import typer

from etude.cli.options import (
    DEFAULT_LIBRARY,
    JsonOption,
    LibraryOption,
    ModelOption,
    ReadOnlyOption,
    open_library,
)
from etude.cli.output import progress_bar, say, say_json
from etude.text.tokens import counted

if TYPE_CHECKING:
    from etude.library.results import RefactorPlan

commands = typer.Typer()


@commands.command()
def refactor(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the plan.")] = False,
    model: ModelOption = None,
    read_only: ReadOnlyOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Make skills of the code that programs share.

    Learned programs are rewritten to call them, and yours get a proposal.
    """
    from etude.library.labs import refactor_programs

    opened = open_library(library, read_only, model=model)
    with progress_bar() as progress:
        plan, waiting = refactor_programs(opened, dry_run, progress)
    if not as_json:
        _say_plan(plan)
    rewritten = sorted(plan.rewrites.keys() - plan.proposed)
    if as_json:
        outcome = {
            "applied": not dry_run,
            "rewritten": rewritten,
            "proposed": sorted(plan.proposed),
        }
        say_json(_as_data(plan) | outcome)
    elif plan.extractions and dry_run:
        say("Nothing was changed. Run this without --dry-run to carry it out.")
    elif plan.extractions:
        if rewritten:
            say(f"Rewrote {', '.join(rewritten)}. `etude rollback NAME` undoes one.")
        if waiting:
            say(f"Proposed for {', '.join(waiting)}. See `etude diff`, then `etude approve`.")
        if earlier := sorted(plan.proposed.difference(waiting)):
            say(f"This was proposed before for {', '.join(earlier)}. See `etude history NAME`.")


def _say_plan(plan: "RefactorPlan") -> None:
    from etude.skills.call_graph import program_of

    for extraction in plan.extractions:
        source = program_of(extraction.skill).source
        say(f"New skill {extraction.skill.name}:\n\n{indent(source, '    ')}")
        for user, runs in extraction.users.items():
            verb = "propose to call it in" if user in plan.proposed else "call it in"
            tested = (
                f"{counted(runs, 'episode')} replayed alike" if runs else "no episode to replay"
            )
            say(f"  {verb} {user} ({tested})")
        say()
    for name, why in plan.left.items():
        say(f"{name} shares code with others and is left alone: {why}.")
    for note in plan.notes:
        say(note)
    programs = counted(plan.programs, "program")
    if plan.extractions:
        saving = sum(extraction.saving for extraction in plan.extractions)
        say(f"This shortens {programs} by {saving / plan.size:.0%}, in statements and expressions.")
    else:
        say(f"Nothing to take out of {programs}. Pipelines are left as they are.")


def _as_data(plan: "RefactorPlan") -> dict[str, object]:
    from etude.skills.call_graph import program_of

    fragments = [
        {"name": extraction.skill.name, "python": program_of(extraction.skill).source}
        | {"saving": extraction.saving, "users": extraction.users}
        for extraction in plan.extractions
    ]
    about = {"programs": plan.programs, "size": plan.size, "left": plan.left, "notes": plan.notes}
    return {**about, "fragments": fragments}
