"""`etude learn` and `etude forecast`."""

from enum import StrEnum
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
    parse_scope,
)
from etude.cli.output import progress_bar, running_user_code, say, say_json
from etude.errors import EtudeError

if TYPE_CHECKING:
    from etude.library.results import Forecast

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
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Replay logs to see the turns and tokens that skills would save."""
    from etude.library.learning import LogSource, forecast_savings

    source = LogSource(paths=logs, format=format, scope=parse_scope(scope))
    with progress_bar() as progress:
        found, notes = forecast_savings(library, source, read_only, may_write, progress)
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
        "whole_tasks": {end.replace(" ", "_"): count for end, count in found.whole_tasks.items()},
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
        lines.append(
            "The log has no token counts, so tokens are estimated at four characters each."
        )
    return lines
