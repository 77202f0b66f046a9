"""`etude install` and `etude uninstall`."""

import shlex
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from etude.cli.options import DEFAULT_LIBRARY, JsonOption, LibraryOption
from etude.cli.output import say, say_json, warn
from etude.cli.status import shown_path, status
from etude.errors import EtudeError
from etude.location import is_url, working_folder

if TYPE_CHECKING:
    from etude.library.coding.setup.plan import InstallPlan

commands = typer.Typer()

USER_LIBRARY = "~/.etude"
SHOWN = 10  # changes in one place

NEXT_STEPS = {
    "claude-code": "Start Claude Code again, and approve the MCP server etude if it asks.",
    "codex": "Start Codex again, and trust Etude's hooks under /hooks. It skips them until then.",
}


@commands.command("uninstall", help="Take out what `etude install` added. The library stays.")
@commands.command("install", help="Set up a coding agent with hooks, the MCP server and skills.")
def set_up(
    context: typer.Context,
    client: Annotated[str, typer.Argument(help="claude-code or codex.")],
    user: Annotated[bool, typer.Option("--user", help="For all your projects.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the changes.")] = False,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    from etude.library.coding.setup import plan as planning
    from etude.library.coding.setup.places import places_for

    places, folder = places_for(client, user), _folder(context, library, user)
    planned, apply = partial(planning.plan_uninstall, places, folder), planning.uninstall
    if is_installing := context.info_name == "install":
        url = library if is_url(library) else None
        planned, apply = partial(planning.plan_install, places, folder, url), planning.install
    plan = _carry_out(planned, apply, yes, dry_run, as_json)
    if as_json or (dry_run and plan.changes):
        return
    if is_installing:
        _say_installed(plan, is_default=library == DEFAULT_LIBRARY and not user)
    elif plan.changes:
        say(f"\nDone. What was learned stays in {shown_path(plan.library)} until you delete it.")
    else:
        where = "for all your projects" if user else "in this folder"
        say(f"Etude is not installed in {places.title} {where}. `etude status` shows where it is.")


commands.command()(status)


@commands.command(
    hidden=True, context_settings={"allow_extra_args": True, "ignore_unknown_options": True}
)
def hook(context: typer.Context) -> None:
    """What a coding agent runs. As `python -m etude hook`, it starts sooner."""
    from etude.serve.hook import run

    run(context.args)


def _carry_out(
    planned: Callable[[], "InstallPlan"],
    apply: Callable[["InstallPlan"], None],
    yes: bool,
    dry_run: bool,
    as_json: bool,
) -> "InstallPlan":
    plan = planned()
    can_ask = sys.stdin.isatty() and not as_json
    may_go_on = not dry_run and (yes or not plan.changes)
    if not as_json:
        _say_changes(plan)
    if can_ask and not (may_go_on or dry_run):
        typer.confirm("\nMake these changes?", abort=True)
        plan, may_go_on = planned(), True  # The client may have saved its settings meanwhile
    if may_go_on:
        apply(plan)
    if as_json:
        changes = list(map(asdict, plan.changes))
        say_json({"changes": changes, "applied": may_go_on, "notes": plan.notes})
    for note in plan.notes:
        warn(f"etude: {note}")
    if not (may_go_on or dry_run):
        raise EtudeError("Nothing was changed. To make these changes unasked, add --yes.")
    return plan


def _say_installed(plan: "InstallPlan", is_default: bool) -> None:
    if not plan.changes:
        say(f"{plan.places.title} is already set up. `etude status` shows how it is doing.")
        return
    named = "" if is_default else f" --library {shlex.quote(str(plan.library))}"
    say(f"\nDone. {NEXT_STEPS[plan.places.client]}")
    say(f"To learn from earlier conversations too: etude learn --from {plan.places.client}{named}")
    say("To see what is learned and added to prompts: etude status")


def _say_changes(plan: "InstallPlan") -> None:
    skills = plan.places.skills
    for path, group in groupby(
        plan.changes, lambda c: skills if c.path.parent == skills else c.path
    ):
        changes = list(group)
        say(shown_path(path))
        for change in changes[:SHOWN]:
            say(f"  {change.verb} {change.what}")
            if change.command:
                say(f"    {change.command}")
        if len(changes) > SHOWN:
            say(f"  and {len(changes) - SHOWN:,} more (--json lists them all)")


def _folder(context: typer.Context, library: str, user: bool) -> Path:
    source = context.get_parameter_source("library")
    if is_url(library):  # Hooks name the working copy, so that no settings file holds a password.
        return Path(working_folder(library, USER_LIBRARY if user else None)).expanduser().resolve()
    is_named = source and source.name != "DEFAULT"
    return Path(USER_LIBRARY if user and not is_named else library).expanduser().resolve()
