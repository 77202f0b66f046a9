"""`etude practise`."""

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
from etude.cli.output import running_user_code, say, say_json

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
    from etude.library.labs import practise_in

    labels = parse_scope(scope)
    with running_user_code() as progress:
        run = practise_in(
            library,
            environment,
            labels,
            progress,
            model=model,
            tasks=tasks,
            calls=calls,
            is_dry=dry_run,
        )
    session = run.session
    if as_json:
        say_json(session.as_json() | {"dry_run": dry_run})
    elif dry_run:
        say(f"A dry run: nothing is stored, and no model is asked.\n\n{session.outlook}\n")
        say(f"A real run would stop at {run.calls:,} model calls or {run.tokens:,} tokens.")
    else:
        say(str(session))
    raise typer.Exit(1 if run.has_failed else 0)
