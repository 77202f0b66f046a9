"""`etude status`."""

import os
import time
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from etude.cli.options import DEFAULT_LIBRARY, JsonOption, LibraryOption
from etude.cli.output import first_few, say, say_json, say_table, shortened
from etude.location import is_url, working_folder
from etude.text.tokens import counted

if TYPE_CHECKING:
    from etude.library.coding.setup.status import SetupStatus
    from etude.library.operations import Operations

SHOWN = 10


def status(
    context: typer.Context, library: LibraryOption = DEFAULT_LIBRARY, as_json: JsonOption = False
) -> None:
    """Show how skills and hooks are faring, and check the set-up.

    It says if the library is paused. It exits with 1 if something is wrong.
    """
    from etude.library.coding.setup.diagnosis import installations
    from etude.library.coding.setup.status import status_of
    from etude.library.operations import operations_at

    installed, source = installations(), context.get_parameter_source("library")
    folder = Path(working_folder(library)).expanduser().resolve()
    if is_url(library) or (source and source.name == "DEFAULT"):
        folder = next((i.library for i in installed if i.library and i.library.is_dir()), folder)
    found = status_of(folder, installed)
    place = library if is_url(library) else str(folder)
    operations = operations_at(place) if found.is_open or is_url(library) else None
    if as_json:
        say_json(_as_data(found) | (_operations_as_data(operations) if operations else {}))
    else:
        _say_set_up(found)
        if found.pipelines:
            say(f"\nActive pipelines: {first_few(found.pipelines, SHOWN)}.")
        if operations:
            _say_operations(operations)
        if found.is_open and (found.installations or found.lessons):
            _say_lessons(found)
        if found.waiting:
            names = first_few(found.waiting, SHOWN)
            say(f"\nWaiting for you: {names}. See `etude show NAME`, then approve or reject it.")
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
    for installed in found.installations:
        has = {"hooks": installed.events, "MCP server": installed.has_server}
        if parts := [part for part, is_there in has.items() if is_there]:
            places = installed.places
            where = f"in {places.project}" if places.project else "for all projects"
            if installed.library not in (None, found.library):
                where += f", with the library {installed.library}"
            say(f"{places.title}: {' and '.join(parts)} {where}")
    if not any(last.last_ran or last.last_failed for last in found.activity.values()):
        if any(installed.events for installed in found.installations):
            say("The hooks have not run yet. If you have used the agent since, start it again.")
        return
    for step, last in found.activity.items():
        times = [f"ran {_ago(last.last_ran)}"] if last.last_ran else []
        times += [f"failed {_ago(last.last_failed)}"] if last.last_failed else []
        if step == "learner" and found.is_learning:
            times.append("is at work now")
        earlier = f" ({last.problem.rstrip('.')})" if last.problem and not last.is_failing else ""
        say(f"  The {STEPS[step]} {', '.join(times) or 'has not run yet'}{earlier}.")
    if found.queued:
        say(f"  In the queue: {counted(found.queued, 'transcript')}.")


def _say_operations(found: "Operations") -> None:
    if found.paused_at:
        say(
            f"\nPaused {_ago(found.paused_at)}. "
            "Etude makes no write and no turn until `etude resume`."
        )
    if found.writes:
        counts = ", ".join(f"{tool} {count:,}" for tool, count in sorted(found.writes.items()))
        say(f"\nWrites in the last hour, of tools with an hourly limit: {counts}.")
    for name, health in found.skills.items():
        say(f"\n{name}")
        if health.suspension:
            say(f"  Suspended: {health.suspension}. `etude approve {name}` resumes it.")
        for line in health.lines():
            say(f"  {line}")


def _operations_as_data(found: "Operations") -> dict[str, object]:
    return {
        "paused": found.paused_at is not None,
        "paused_at": _iso(found.paused_at),
        "writes_in_last_hour": found.writes,
        "skills": [{"name": name} | asdict(health) for name, health in found.skills.items()],
    }


def _say_lessons(found: "SetupStatus") -> None:
    say(f"\nLearned: {counted(len(found.lessons), 'lesson')}")
    if found.lessons:
        rows = [(skill.name, shortened(skill.description)) for skill in found.lessons[:SHOWN]]
        say_table(("Name", "Lesson"), rows)
    else:
        say("A lesson needs the same fix, or the same command, in two conversations.")
    if len(found.lessons) > SHOWN:
        say(f"and {len(found.lessons) - SHOWN:,} more. `etude skills` lists them all.")
    if not found.added:
        say("\nNothing has been added to a prompt yet.")
    else:
        say("\nAdded to prompts, newest first:")
        uses = [
            (
                _ago(use.at),
                f"{use.skill} (withheld, for the holdout)" if use.withheld else use.skill,
            )
            for use in found.added[:SHOWN]
        ]
        say_table(("When", "Lesson"), uses)


def _as_data(found: "SetupStatus") -> dict[str, object]:
    return {
        "library": found.library,
        "episodes": found.episodes,
        "clients": [
            {
                "client": installed.places.client,
                "project": installed.places.project,
                "hooks": installed.events,
                "mcp": installed.has_server,
                "library": installed.library,
            }
            for installed in found.installations
        ],
        "steps": {
            step: {
                "ran": _iso(last.last_ran),
                "failed": _iso(last.last_failed),
                "problem": last.problem,
            }
            for step, last in found.activity.items()
        },
        "queued": found.queued,
        "learning": found.is_learning,
        "lessons": [{"name": s.name, "description": s.description} for s in found.lessons],
        "pipelines": found.pipelines,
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
