"""`etude ui`."""

from pathlib import Path
from typing import Annotated

import typer

from etude.cli.options import DEFAULT_LIBRARY, LibraryOption, open_library
from etude.errors import EtudeError

commands = typer.Typer()

PORT = 8765


@commands.command()
def ui(
    port: Annotated[int, typer.Option(help="On 127.0.0.1. With 0, any that is free.")] = PORT,
    experiments: Annotated[
        list[Path] | None,
        typer.Option(
            "--experiment",
            metavar="FOLDER",
            help="An experiment whose learning curves to show. Repeatable.",
            show_default="experiment",
        ),
    ] = None,
    browse: Annotated[bool, typer.Option("--open", help="Open it in a browser.")] = False,
    library: LibraryOption = DEFAULT_LIBRARY,
) -> None:
    """Serve a page on which to read, approve and edit skills."""
    import threading
    import webbrowser

    from etude.serve.review.app import review_app
    from etude.serve.server import LOOPBACK, address, bind, serve

    folders = [folder.expanduser() for folder in experiments or []]
    for folder in folders:
        if not (folder / "arms").is_dir():
            raise EtudeError(f"{folder} holds no experiment. Name an `etude experiment --out`.")
    app = review_app(open_library(library), folders or [Path("experiment")])
    listener = bind(LOOPBACK, port)
    if browse:  # A browser in the terminal would block until it ends
        threading.Thread(target=webbrowser.open, args=(address(listener),), daemon=True).start()
    serve(app, listener, "The review page is at {address}. Ctrl-C stops it.")
