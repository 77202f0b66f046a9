"""`etude evaluate` and `etude stats`."""

from typing import TYPE_CHECKING, Annotated

import typer

from etude.cli.options import (
    DEFAULT_LIBRARY,
    JsonOption,
    LibraryOption,
    ModelOption,
    QueueOption,
    ScopeOption,
    open_library,
    parse_scope,
)
from etude.cli.output import running_user_code, say, say_json
from etude.cli.savings import say_stats, stats_json
from etude.errors import EtudeError

if TYPE_CHECKING:
    from etude.library.results import Evaluation

commands = typer.Typer()


@commands.command()
def evaluate(
    name: Annotated[str, typer.Argument(help="The skill's name.")],
    environment: Annotated[
        str | None, typer.Argument(help="As module:object, or file.py:object.")
    ] = None,
    trial: Annotated[
        str | None,
        typer.Option(metavar="MODULE:FUNCTION", help="Your own trial(task, with_skill) instead."),
    ] = None,
    tasks: Annotated[
        str | None,
        typer.Option(metavar="SOURCE", help="For --trial: a file of tasks, or module:object."),
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first so many tasks.")] = None,
    version: Annotated[
        int | None, typer.Option(help="Test this version against the one in use.")
    ] = None,
    model: ModelOption = None,
    queue: QueueOption = False,
    scope: ScopeOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Test whether a skill helps, on tasks with it and without."""
    from etude.library.evidence import evaluate_skill, evaluation_lines

    if bool(environment) == bool(trial or tasks) or bool(trial) != bool(tasks):
        raise EtudeError("Name either an environment, or both a --trial and its --tasks.")
    if trial and (version is not None or model or scope):
        raise EtudeError("--version, --model and --scope are for an environment. Leave them out.")
    if queue and model:
        raise EtudeError("With --queue, the workers' model is used. Leave out --model.")
    opened = open_library(library, model=model)
    with running_user_code() as progress:
        found, how, rival = evaluate_skill(
            opened,
            name,
            progress,
            environment=environment or "",
            trial=trial or "",
            tasks=tasks or "",
            limit=limit,
            version=version,
            scope=parse_scope(scope),
            is_queued=queue,
        )
    if as_json:
        say_json({"name": name, "against": rival} | evaluation_json(found))
    else:
        sides = (f"with version {version}", f"with version {rival}") if rival else None
        say("\n".join([*evaluation_lines(found, sides, "" if trial else "tokens"), how]).strip())
    if not found.tasks:
        raise typer.Exit(1)


@commands.command()
def stats(
    days: Annotated[int | None, typer.Option(min=1, help="Only the last so many days.")] = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Show the turns, tokens and money saved, net of costs."""
    from etude.library.savings import usage_stats

    found = usage_stats(open_library(library), days)
    if as_json:
        say_json(stats_json(found))
    elif found.saved.days:
        say_stats(found)
    else:
        say("No skill has been used" + (f" in the last {days} days." if days else " yet."))


def evaluation_json(found: "Evaluation") -> dict[str, object]:
    from etude.library.evidence import task_label

    def plain(task: object) -> object:
        return task if isinstance(task, dict | list | int | float) else task_label(task)

    errors = [
        {"task": plain(e.task), "with_skill": e.with_skill, "error": repr(e.error)}
        for e in found.errors
    ]
    lists = {"better": list(map(plain, found.better)), "worse": list(map(plain, found.worse))}
    return vars(found) | lists | {"errors": errors}
