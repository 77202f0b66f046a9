"""`etude learn` and `etude forecast`."""

from dataclasses import replace
from enum import StrEnum
from typing import Annotated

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
    parse_scope,
)
from etude.cli.output import progress_bar, running_user_code, say, say_json
from etude.cli.savings import forecast_json, say_forecast
from etude.errors import EtudeError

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
    near_misses: Annotated[
        bool, typer.Option("--near-misses", help="List the lessons that were almost learned.")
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
    from etude.library.learning import LogSource, learn_from_logs

    if queue and (dry_run or environment or model or writer):
        raise EtudeError(
            "--queue takes no --dry-run, --environment, --model or --writer. Leave one out."
        )
    success = None if outcome is None else outcome is VouchedOutcome.success
    source = LogSource(
        paths=logs or [], format=format, scope=parse_scope(scope), success=success, client=client
    )
    with running_user_code() as progress:
        learned, notes = learn_from_logs(
            library,
            source,
            progress,
            read_only=read_only,
            may_write=may_write,
            model=model,
            writer=writer,
            environment=environment,
            is_dry=dry_run,
            is_queued=queue,
        )
    if near_misses:
        missed = [f"  {reason}" for reason in learned.json["near_misses"]] or ["  none"]
        learned = replace(learned, text="\n".join([learned.text, "", "Near misses:", *missed]))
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


@commands.command()
def forecast(
    logs: Annotated[list[str], typer.Argument(help="Files, folders or globs.")],
    read_only: ReadOnlyOption = None,
    may_write: MayWriteOption = None,
    format: FormatOption = None,
    scope: ScopeOption = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="PROVIDER:NAME",
            help="The agent's model, for its prices. It is not called.",
        ),
    ] = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Replay logs to see the turns and money that skills would save."""
    from etude.library.learning import LogSource
    from etude.library.savings import forecast_savings

    source = LogSource(paths=logs, format=format, scope=parse_scope(scope))
    with progress_bar() as progress:
        found = forecast_savings(library, source, read_only, may_write, model, progress)
    if as_json:
        say_json(forecast_json(found))
    else:
        say_forecast(found)
