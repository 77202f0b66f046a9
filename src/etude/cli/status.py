"""`etude status`."""

import os
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from etude.cli.options import DEFAULT_LIBRARY, JsonOption, LibraryOption
from etude.cli.output import say, say_json, say_table, shortened
from etude.location import is_url, working_folder
from etude.text.tokens import counted

if TYPE_CHECKING:
    from etude.library.coding.setup.status import SetupStatus

SHOWN = 10


def status(
    context: typer.Context, library: LibraryOption = DEFAULT_LIBRARY, as_json: JsonOption = False
) -> None:
    """Show what the hooks have learned, and check the set-up.

    It exits with 1 if something is wrong.
    """
    from etude.library.coding.setup.diagnosis import installations
    from etude.library.coding.setup.status import status_of

    installed, source = installations(), context.get_parameter_source("library")
    folder = Path(working_folder(library)).expanduser().resolve()
    if is_url(library) or (source and source.name == "DEFAULT"):
        folder = next((i.library for i in installed if i.library and i.library.is_dir()), folder)
    found = status_of(folder, installed)
    if as_json:
        say_json(_as_data(found))
    else:
        _say_set_up(found)
        if found.is_open:
            _say_lessons(found)
        if found.problems:
            say("\nProblems:")
        for problem in found.problems:
            say(f"  - {problem}")
    raise typer.Exit(1 if found.problems else 0)


def shown_path(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


def _say_set_up(found: "SetupStatus") -> None:
    from etude.library.coding.setup.diagnosis import STEPS

    holds = f", with {counted(found.episodes, 'episode')}" if found.is_open else ""
    holds = holds if found.library.exists() else " does not exist"
    say(f"Library: {shown_path(found.library)}{holds}")
    for one in (one for one in found.installations if one.events or one.has_server):
        parts = ["hooks"] * bool(one.events) + ["MCP server"] * one.has_server
        where = f"in {one.places.project}" if one.places.project else "for all projects"
        other = f", with the library {one.library}" * (one.library not in (None, found.library))
        say(f"{one.places.title}: {' and '.join(parts)} {where}{other}")
    if not any(one.last_ran or one.last_failed for one in found.activity.values()):
        if any(one.events for one in found.installations):
            say("The hooks have not run yet. If you have used the agent since, start it again.")
        return
    for step, last in found.activity.items():
        times = [f"ran {_ago(last.last_ran)}"] if last.last_ran else []
        times += [f"failed {_ago(last.last_failed)}"] if last.last_failed else []
        times += ["is at work now"] * (step == "learner" and found.is_learning)
        earlier = f" ({last.problem.rstrip('.')})" if last.problem and not last.is_failing else ""
        say(f"  The {STEPS[step]} {', '.join(times) or 'has not run yet'}{earlier}.")
    if found.queued:
        say(f"  In the queue: {counted(found.queued, 'transcript')}.")


def _say_lessons(found: "SetupStatus") -> None:
    say(f"\nLearned: {counted(len(found.lessons), 'lesson')}")
    if found.lessons:
        rows = [(one.name, shortened(one.description)) for one in found.lessons[:SHOWN]]
        say_table(("Name", "Lesson"), rows)
    else:
        say("A lesson needs the same fix, or the same command, in two conversations.")
    if len(found.lessons) > SHOWN:
        say(f"and {len(found.lessons) - SHOWN:,} more. `etude skills` lists them all.")
    if found.waiting:
        names = ", ".join(found.waiting[:SHOWN]) + ", …" * (len(found.waiting) > SHOWN)
        say(f"\nWaiting for you: {names}. See `etude show NAME`, then approve or reject it.")
    if not found.added:
        say("\nNothing has been added to a prompt yet.")
    else:
        say("\nAdded to prompts, newest first:")
        uses = [
            (_ago(use.at), use.skill + " (withheld, for the holdout)" * use.withheld)
            for use in found.added[:SHOWN]
        ]
        say_table(("When", "Lesson"), uses)


def _as_data(found: "SetupStatus") -> dict[str, object]:
    return {
        "library": found.library,
        "episodes": found.episodes,
        "clients": [
            {
                "client": one.places.client,
                "project": one.places.project,
                "hooks": one.events,
                "mcp": one.has_server,
                "library": one.library,
            }
            for one in found.installations
        ],
        "steps": {
            step: {
                "ran": _iso(one.last_ran),
                "failed": _iso(one.last_failed),
                "problem": one.problem,
            }
            for step, one in found.activity.items()
        },
        "queued": found.queued,
        "learning": found.is_learning,
        "lessons": [{"name": s.name, "description": s.description} for s in found.lessons],
        "waiting": found.waiting,
        "added": [{"at": _iso(u.at), "name": u.skill, "withheld": u.withheld} for u in found.added],
        "problems": found.problems,
    }


def _iso(moment: float | None) -> str | None:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds") if moment else None


def _ago(moment: float) -> str:
    for unit, seconds in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if (count := int((time.time() - moment) // seconds)) > 0:
            return f"{counted(count, unit)} ago"
    return "just now"
