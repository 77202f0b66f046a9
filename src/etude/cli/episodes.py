"""`etude episodes`: what the library has read."""

import json
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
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
from etude.cli.output import progress_bar, say, say_json, say_table, scope_text, shortened
from etude.cli.usage import goes_to_subcommand
from etude.text.tokens import counted

if TYPE_CHECKING:
    from etude.episodes.episode import Episode
    from etude.library.results import EpisodeSummary

commands = typer.Typer()
group = typer.Typer()
commands.add_typer(group, name="episodes")

LISTED = 30
SHOWN = 400  # characters of each text, without --full


class OutcomeChoice(StrEnum):
    success = "success"
    failure = "failure"
    unknown = "unknown"


OUTCOME_NAMES = {True: "success", False: "failure", None: "unknown"}
JUDGES = {"model": "a model", "log": "the log", "check": "a check", "person": "a person"}

EpisodeIdArgument = Annotated[str, typer.Argument(help="An episode's id, or its first characters.")]
OutcomeOption = Annotated[
    OutcomeChoice | None,
    typer.Option(help="Only those that ended so: success, failure or unknown."),
]
ToolOption = Annotated[
    str | None, typer.Option(metavar="GLOB", help="Only those that call this tool.")
]
TaskOption = Annotated[
    str | None, typer.Option(metavar="WORDS", help="Only those whose task holds these words.")
]
SkillOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Only those that this skill came from.")
]


@group.callback(invoke_without_command=True)
def episodes(
    context: typer.Context,
    outcome: OutcomeOption = None,
    tool: ToolOption = None,
    task: TaskOption = None,
    skill: SkillOption = None,
    scope: ScopeOption = None,
    limit: Annotated[
        int | None, typer.Option(min=0, help="At most so many; 0 for all. 30, or all with --json.")
    ] = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """List the stored episodes, or show, judge or export them."""
    if goes_to_subcommand(context):
        return
    from etude.library.episodes import EpisodeFilter, list_episodes

    wanted = EpisodeFilter(outcome, tool, task, skill, parse_scope(scope))
    found = list_episodes(open_library(library), wanted)
    shown = found[: (LISTED if limit is None and not as_json else limit) or None]
    if as_json:
        say_json([_as_data(summary) for summary in shown])
    elif not found:
        is_filtered = outcome or tool or task or skill or scope
        say("No episode matches." if is_filtered else "No episodes yet. Try `etude learn LOG`.")
    else:
        say_table(("id", "date", "outcome", "task"), map(_as_row, shown))
        if len(shown) < len(found):
            say(f"\nThe newest {len(shown)} of {len(found):,}. --limit 0 lists them all.")


@group.command()
def show(
    id: EpisodeIdArgument,
    full: Annotated[bool, typer.Option("--full", help="Do not shorten long texts.")] = False,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Show one episode, turn by turn."""
    from etude.library.episodes import show_episode

    found = show_episode(open_library(library), id)
    id, episode = found.id, found.episode
    if as_json:
        say_json({"id": id, "task": episode.task} | episode.model_dump())
    else:
        _say_episode(id, episode, None if full else SHOWN)


@group.command("outcome")
def set_outcome(
    ids: Annotated[list[str], typer.Argument(help="Episodes' ids, or their first characters.")],
    outcome: Annotated[OutcomeChoice, typer.Argument(help="success, failure or unknown.")],
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Say how episodes ended, and derive the skills again.

    No log or judge overrides your word.
    """
    from etude.library.episodes import judge_episodes

    opened = open_library(library)
    with progress_bar() as progress:
        ids, changes = judge_episodes(opened, ids, outcome, progress)
    if as_json:
        say_json({"episodes": ids, "outcome": outcome.value, "skills": changes})
        return
    say(f"The outcome of {', '.join(ids)} is now {outcome.value}.")
    for name, change in changes.items():
        say(f"  {name}: {change}")


@group.command()
def export(
    ids: Annotated[list[str] | None, typer.Argument(help="Without any, all that match.")] = None,
    to: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="To hold ID.json for each.")
    ] = None,
    outcome: OutcomeOption = None,
    tool: ToolOption = None,
    task: TaskOption = None,
    skill: SkillOption = None,
    scope: ScopeOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Write episodes as ATIF trajectories.

    They are printed one a line, or written one a file with --to.
    """
    from etude.library.episodes import (
        EpisodeFilter,
        choose_episodes,
        trajectories,
        write_trajectories,
    )

    opened, wanted = (
        open_library(library),
        EpisodeFilter(outcome, tool, task, skill, parse_scope(scope)),
    )
    chosen = choose_episodes(opened, ids or [], wanted)
    if to is None:
        for _, trajectory in trajectories(opened, chosen):
            print(json.dumps(trajectory))
        return
    with progress_bar() as progress:
        write_trajectories(opened, chosen, to, progress)
    if as_json:
        say_json({"folder": to, "episodes": chosen})
    else:
        say(f"Wrote {counted(len(chosen), 'episode')} to {to} as ATIF.")


def _as_data(summary: "EpisodeSummary") -> dict[str, object]:
    return {
        "id": summary.id,
        "task": summary.task,
        "outcome": OUTCOME_NAMES[summary.success],
        "judged_by": summary.judged_by,
        "scope": summary.scope,
        "tools": json.loads(summary.tools),
        "date": datetime.fromtimestamp(summary.moment, UTC).isoformat(timespec="seconds"),
    }


def _as_row(summary: "EpisodeSummary") -> tuple[str, ...]:
    task = shortened(summary.task, 80) or "(no request)"
    date = datetime.fromtimestamp(summary.moment, UTC).date().isoformat()
    return summary.id, date, OUTCOME_NAMES[summary.success], task


def _say_episode(id: str, episode: "Episode", limit: int | None) -> None:
    from etude.episodes.goals import draw_goal_tree

    def entry(label: str, text: str) -> None:
        text = text.strip()
        if limit and len(text) > limit:
            text = f"{text[:limit]}… ({len(text) - limit:,} more with --full)"
        say(f"{label:<10} " + text.replace("\n", "\n" + " " * 11))

    judge = f", says {JUDGES[episode.judged_by]}" if episode.judged_by else ""
    facts = {
        "episode": id,
        "outcome": OUTCOME_NAMES[episode.success] + judge,
        "scope": scope_text(episode.scope),
        "started": episode.started_at and episode.started_at.isoformat(" ", "seconds"),
        "read from": episode.source,
    }
    for label, fact in facts.items():
        if fact:
            entry(label, fact)
    if episode.goal:
        say()
        for number, line in enumerate(draw_goal_tree(episode.goal, limit)):
            say(f"{'' if number else 'goals':<10} {line}")
    for turn in episode.turns:
        say()
        if turn.text.strip():
            entry(turn.role, turn.text)
        for call in turn.calls:
            entry("call", f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}")
            entry("  failed" if call.failed else "  result", call.result or "(none)")
