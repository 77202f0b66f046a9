"""`etude learn` and `etude forecast`."""

from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from etude.cli.options import (
    DEFAULT_LIBRARY,
    JsonOption,
    LibraryOption,
    MayWriteOption,
    ModelOption,
    QueueOption,
    ReadOnlyOption,
    ScopeOption,
    open_library,
    parse_scope,
)
from etude.cli.output import progress_bar, say, say_json
from etude.errors import EtudeError

if TYPE_CHECKING:
    from etude.learn.forecast import Forecast
    from etude.store.database import Store

commands = typer.Typer()

FormatOption = Annotated[
    str | None, typer.Option("--format", help="The logs' format, if Etude guesses it wrongly.")
]


class VouchedOutcome(StrEnum):
    success = "success"
    failure = "failure"


class Client(StrEnum):
    claude_code = "claude-code"
    codex = "codex"


@commands.command()
def learn(
    logs: Annotated[
        list[str] | None,
        typer.Argument(help="Files, folders or globs. With none, learn again from what is stored."),
    ] = None,
    read_only: ReadOnlyOption = None,
    may_write: MayWriteOption = None,
    outcome: Annotated[
        VouchedOutcome | None,
        typer.Option(help="Vouch for runs with no outcome: success or failure."),
    ] = None,
    client: Annotated[
        Client | None,
        typer.Option("--from", help="Find this project's transcripts: claude-code or codex."),
    ] = None,
    model: ModelOption = None,
    writer: Annotated[
        str | None,
        typer.Option(metavar="local:FOLDER", help="A model from `etude train`, to write programs."),
    ] = None,
    environment: Annotated[
        str | None,
        typer.Option(metavar="MODULE:OBJECT", help="An environment in which to test programs."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Store nothing, and say what a model would cost.")
    ] = False,
    queue: QueueOption = False,
    format: FormatOption = None,
    scope: ScopeOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Learn skills from an agent's logs.

    Only what is new in them is read. --read-only and --may-write are saved in the settings.
    """
    import sys
    from contextlib import nullcontext, redirect_stdout

    from etude.episodes.discovery import find_transcripts
    from etude.episodes.reader import check_readable
    from etude.learn import round
    from etude.learn.intake import LogReading, read_logs
    from etude.learn.report import Learned
    from etude.library.facade import Library
    from etude.store.database import library_exists
    from etude.tools.environment import load_environment
    from etude.verify.postconditions import Bench
    from etude.workdir.copies import throwaway_copy

    if queue and (dry_run or environment or model or writer):
        raise EtudeError(
            "--queue takes no --dry-run, --environment, --model or --writer. Leave one out."
        )
    reading = LogReading(format, parse_scope(scope), outcome == "success" if outcome else None)
    paths = [*(logs or []), *map(str, find_transcripts(client, Path.cwd()) if client else [])]
    if not library_exists(library):
        if not paths:
            raise EtudeError(
                "Name a log to learn from, as in `etude learn runs.jsonl`, or use --from."
            )
        check_readable(paths, format)  # A bad log leaves no new library
    lists = {"read_only": read_only, "may_write": may_write}
    # What an environment prints must not spoil the JSON.
    with redirect_stdout(sys.stderr), progress_bar() as progress:
        world = load_environment(environment) if environment else None
        with throwaway_copy(library) if dry_run else nullcontext(library) as folder:
            opened = Library(folder, model, read_only, may_write)
            store, policy, report = opened._store, opened._policy, round.Report()
            if queue:
                from etude.library.jobs.learning import ask_to_learn

                notes = _save(store, library, lists)
                learned = ask_to_learn(store, paths, reading, progress)
            else:
                if paths:
                    read_logs(store, paths, reading, report, progress)
                models = opened._models.with_writer(writer)
                models = models.dry() if dry_run else models
                limits = store.settings.programs
                bench = Bench(policy, limits, world, reading.scope) if world else None
                round.learn(store, [], policy, report, progress, models=models, bench=bench)
                learned, notes = Learned.of(report), [] if dry_run else _save(store, library, lists)
    if dry_run:
        heading = "A dry run: nothing is stored, and no model is asked."
        return say_json(learned.json) if as_json else say(f"{heading}\n\n{learned.text}")
    if new := [skill for skill in learned.json["skills"] if skill["change"] == "new"]:
        first = min(new, key=lambda skill: skill["state"] != "active")
        notes.append(f"Next: `etude skills`, or `etude show {first['name']}`.")
    if as_json:
        say_json(learned.json)
    else:
        say("\n".join([learned.text, "", *notes]).rstrip())
    raise typer.Exit(int(learned.has_failed))


def _save(store: "Store", library: str, given: dict[str, list[str] | None]) -> list[str]:
    """It returns a line that says what changed, if anything did."""
    from etude.settings import FILE_NAME, changed_settings, split_globs

    changes = {name: list(split_globs(globs)) for name, globs in given.items() if globs is not None}
    changes = {k: v for k, v in changes.items() if v != list(getattr(store.settings, k))}
    if not changes:
        return []
    store.change_settings(lambda text: changed_settings(text, changes))
    place = "the team's settings" if store.url else Path(library, FILE_NAME)
    return [f"Saved {' and '.join(changes)} in {place}."]


@commands.command()
def forecast(
    logs: Annotated[list[str], typer.Argument(help="Files, folders or globs.")],
    read_only: ReadOnlyOption = None,
    may_write: MayWriteOption = None,
    format: FormatOption = None,
    scope: ScopeOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Replay logs to see the turns and tokens that skills would save."""
    from etude.episodes.intake import in_scope
    from etude.episodes.reader import ReadReport, stream_episodes
    from etude.learn.forecast import MAX_EPISODES, forecast
    from etude.settings import split_globs
    from etude.store.database import library_exists
    from etude.tools.policy import Policy

    store, policy = None, Policy(split_globs(read_only or ()), split_globs(may_write or ()))
    if library_exists(library):
        opened = open_library(library, read_only, may_write)
        store, policy = opened._store, opened._policy
    read = ReadReport()
    with progress_bar() as progress:
        stream = stream_episodes(list(logs), read, format=format, progress=progress)
        episodes = list(islice(in_scope(stream, parse_scope(scope)), MAX_EPISODES))
        found = forecast(store, episodes, policy, progress)
    notes = [f"Could not read {problem}" for problem in read.problems]
    if len(episodes) == MAX_EPISODES:
        notes.append(f"Only the first {MAX_EPISODES:,} runs were used.")
    if not policy.read_only:
        notes.append("No tool is named read-only, so nothing can be read ahead. Use --read-only.")
    elif not policy.may_write:
        notes.append("No write is allowed, so only reads are counted. Try --may-write '*'.")
    if as_json:
        return say_json(_figures(found) | {"notes": notes})
    return say("\n".join([*_told(found), *notes]))


def _figures(found: "Forecast") -> dict[str, object]:
    savings = found.savings
    return {
        "runs": found.runs,
        "folds": found.folds,
        "turns": savings.turns,
        "saved_turns": savings.saved_turns,
        "saved": round(savings.saved_turns / max(savings.turns, 1), 3),
        "tokens": savings.tokens,
        "saved_tokens": savings.saved_tokens,
        "tokens_estimated": savings.estimated,
        "precision": round(savings.used / savings.made, 3) if savings.made else None,
        "detours": savings.detours,
        "writes": savings.writes,
        "wrong_writes": savings.wrong_writes,
        "whole_tasks": {one.replace(" ", "_"): count for one, count in found.whole_tasks.items()},
    }


def _told(found: "Forecast") -> list[str]:
    savings = found.savings
    how = "against the library's skills, which were learned from other tasks"
    if found.folds:
        how = f"in {found.folds} parts, each against skills learned from the other parts"
    whole = ", ".join(f"{count:,} {verdict}" for verdict, count in found.whole_tasks.most_common())
    lines = [
        f"Replayed {found.runs:,} runs {how}.",
        "",
        f"  Model turns saved  {savings.saved_turns:,} of {savings.turns:,} "
        f"({savings.saved_turns / max(savings.turns, 1):.0%})",
        f"  Tokens saved       {savings.saved_tokens:,} of {savings.tokens:,} "
        f"({savings.saved_tokens / max(savings.tokens, 1):.0%}), net of detours",
        f"  Calls made         {savings.made:,}, of which the agent needed {savings.used:,} "
        f"({savings.used / max(savings.made, 1):.0%})",
        f"  Writes made        {savings.writes:,}",
        f"  Wrong writes       {savings.wrong_writes:,}",
        *([f"  Whole tasks        {whole}"] if whole else []),
        "",
        "A replay assumes that the agent does not repeat a call whose result it can see.",
    ]
    if savings.estimated:
        lines.append("The log has no token counts, so tokens are estimated at four bytes each.")
    return lines
