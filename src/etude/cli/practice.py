"""`etude practise`."""

import sys
from typing import Annotated

import typer

from etude.cli.options import (
    DEFAULT_LIBRARY,
    JsonOption,
    LibraryOption,
    ModelOption,
    ScopeOption,
    parse_scope,
)
from etude.cli.output import progress_bar, say, say_json

commands = typer.Typer()


@commands.command()
def practise(
    environment: Annotated[str, typer.Argument(help="As module:object, or file.py:object.")],
    tasks: Annotated[int, typer.Option(min=0, help="The most tasks to try.")] = 10,
    calls: Annotated[
        int | None,
        typer.Option(min=0, help="The most model calls, in all.", show_default="learning_calls"),
    ] = None,
    model: ModelOption = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what is to be practised, and ask no model.")
    ] = False,
    scope: ScopeOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Have a model learn programs by trying tasks in an environment.

    It also repairs those that broke. The same command goes on from where it stopped.
    """
    from contextlib import nullcontext, redirect_stdout

    from etude.labs.practice import exercises
    from etude.library.facade import Library
    from etude.llm.errors import ModelUnavailable
    from etude.tools.environment import load_environment
    from etude.workdir.copies import throwaway_copy

    labels = parse_scope(scope)
    # What an environment prints must not spoil the JSON.
    with redirect_stdout(sys.stderr), progress_bar() as progress:
        world = load_environment(environment)
        with throwaway_copy(library) if dry_run else nullcontext(library) as folder:
            opened = Library(folder, model)
            budget = opened._store.settings.budget
            calls = budget.learning_calls if calls is None else calls
            store, models = opened._store, opened._models.dry() if dry_run else opened._models
            session = exercises.practise(store, world, models, labels, tasks, calls, progress)
    if as_json:
        say_json(session.as_json() | {"dry_run": dry_run})
    elif dry_run:
        say(f"A dry run: nothing is stored, and no model is asked.\n\n{session.outlook}\n")
        say(f"A real run would stop at {calls:,} model calls or {budget.learning_tokens:,} tokens.")
    else:
        say(str(session))
    raise typer.Exit(1 if isinstance(session.learned.stopped_by, ModelUnavailable) else 0)
