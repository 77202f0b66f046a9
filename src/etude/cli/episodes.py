"""`etude episodes`: what the library has read."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from fnmatch import fnmatchcase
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
from etude.cli.output import progress_bar, say, say_json, say_table
from etude.cli.usage import goes_to_subcommand
from etude.errors import EtudeError
from etude.text.tokens import counted

if TYPE_CHECKING:
    from etude.episodes.episode import Episode
    from etude.store.database import Store
    from etude.store.episodes import EpisodeSummary
    from etude.store.transaction import Transaction

commands = typer.Typer()
group = typer.Typer()
commands.add_typer(group, name="episodes")

SHOWN = 400  # characters of each text, without --full


class OutcomeChoice(StrEnum):
    success = "success"
    failure = "failure"
    unknown = "unknown"


SUCCESS = {OutcomeChoice.success: True, OutcomeChoice.failure: False, OutcomeChoice.unknown: None}
OUTCOMES = {success: outcome.value for outcome, success in SUCCESS.items()}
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


@dataclass(frozen=True)
class Filters:
    outcome: OutcomeChoice | None
    tool: str | None
    task: str | None
    skill: str | None
    scope: list[str] | None

    def apply(self, db: "Transaction") -> list["EpisodeSummary"]:
        from etude.episodes.episode import applies

        labels = parse_scope(self.scope)
        among = [db.episodes.ids_with_task(self.task)] if self.task else []
        among += [set(db.skills.sources_of(db.skills.find(self.skill)))] if self.skill else []
        return [
            summary
            for summary in db.episodes.summaries()
            if applies(labels, summary.scope)
            and all(summary.id in ids for ids in among)
            and (not self.outcome or summary.success is SUCCESS[self.outcome])
            and (not self.tool or any(fnmatchcase(t, self.tool) for t in json.loads(summary.tools)))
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
    filters = Filters(outcome, tool, task, skill, scope)
    with open_library(library)._store.reading() as db:
        found = filters.apply(db)
    shown = found[: (30 if limit is None and not as_json else limit) or None]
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

    with open_library(library)._store.reading() as db:
        id = db.episodes.find_id(id)
        (episode,) = db.episodes.load([id])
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
    from etude.learn.round import Report, learn
    from etude.lifecycle.outcomes import set_outcome

    opened = open_library(library)
    with opened._store.writing() as db:
        ids = sorted({db.episodes.find_id(id) for id in ids})
        for id in ids:
            set_outcome(db, id, SUCCESS[outcome])
    with progress_bar() as progress:
        report = learn(opened._store, [], opened._policy, Report(), progress)
    changes = {a.skill.name: a.change for a in report.admissions if a.change != "unchanged"}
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

    store = open_library(library)._store
    with store.reading() as db:
        named = {db.episodes.find_id(id) for id in ids or []}
        matching = Filters(outcome, tool, task, skill, scope).apply(db)
    chosen = [summary.id for summary in matching if not named or summary.id in named]
    if not chosen:
        raise EtudeError("No episode matches, so nothing was exported. See `etude episodes`.")
    _write_atif(store, chosen, to)
    if to and as_json:
        say_json({"folder": to, "episodes": chosen})
    elif to:
        say(f"Wrote {counted(len(chosen), 'episode')} to {to} as ATIF.")


def _write_atif(store: "Store", ids: list[str], folder: Path | None) -> None:
    from etude.episodes.atif_export import atif_from

    if folder is None:
        with store.reading() as db:
            for episode in db.episodes.load(ids):
                print(json.dumps(atif_from(episode)))
        return
    folder.mkdir(parents=True, exist_ok=True)
    with store.reading() as db, progress_bar() as progress:
        for done, episode in enumerate(db.episodes.load(ids)):
            text = json.dumps(atif_from(episode), indent=2, ensure_ascii=False)
            (folder / f"{episode.id}.json").write_text(f"{text}\n", "utf-8", "backslashreplace")
            progress("Exporting", done, len(ids))


def _as_data(summary: "EpisodeSummary") -> dict[str, object]:
    return {
        "id": summary.id,
        "task": summary.task,
        "outcome": OUTCOMES[summary.success],
        "judged_by": summary.judged_by,
        "scope": summary.scope,
        "tools": json.loads(summary.tools),
        "date": datetime.fromtimestamp(summary.moment, UTC).isoformat(timespec="seconds"),
    }


def _as_row(summary: "EpisodeSummary") -> tuple[str, ...]:
    task = " ".join(summary.task.split()) or "(no request)"
    date = datetime.fromtimestamp(summary.moment, UTC).date().isoformat()
    return summary.id, date, OUTCOMES[summary.success], task[:80] + "…" * (len(task) > 80)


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
        "outcome": OUTCOMES[episode.success] + judge,
        "scope": ", ".join(f"{label}={value}" for label, value in episode.scope.items()),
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
