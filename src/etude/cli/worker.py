"""`etude worker`."""

from typing import Annotated

import typer

from etude.cli.options import DEFAULT_LIBRARY, LibraryOption, ModelOption

commands = typer.Typer()


@commands.command()
def worker(
    allow: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MODULE:OBJECT",
            help="An environment, trial or list of tasks that `evaluate --queue` may name.",
        ),
    ] = None,
    model: ModelOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
) -> None:
    """Learn and evaluate from the library's queue.

    It does what `learn --queue` and `evaluate --queue` hand in, and learns from recorded episodes
    by itself. Start one for each core, on any machine that can reach the library.
    """
    import os
    import signal
    import time

    from etude.cli.output import printable
    from etude.library.jobs.worker import Worker

    def say(line: str) -> None:
        print(time.strftime("%X"), printable(line), flush=True)

    # Stopping is as safe as dying: another worker, or this one's successor, resumes its jobs.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: os._exit(0))
    Worker(library, model, allow or (), say).run()
