"""`etude copy`, `etude check` and `etude settings`: looking after a library as a whole."""

from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from etude.cli.options import DEFAULT_LIBRARY, JsonOption, LibraryOption
from etude.cli.output import progress_bar, say, say_json
from etude.location import shown
from etude.text.tokens import counted

commands = typer.Typer()


@commands.command()
def copy(
    source: Annotated[str, typer.Argument(metavar="FROM", help="A folder or a postgresql:// URL.")],
    target: Annotated[
        str, typer.Argument(metavar="TO", help="A new folder, or an empty database's URL.")
    ],
    as_json: JsonOption = False,
) -> None:
    """Copy a whole library, to move it or to back it up.

    FROM may be in use, and is copied as it was at one moment. Nothing at TO is overwritten.
    """
    from etude.library.admin import copy_all

    with progress_bar() as progress:
        kinds = copy_all(source, target, progress)
    if as_json:
        counts = {f"{kind}s": count for kind, count in kinds.items()}
        return say_json({"from": shown(source), "to": shown(target)} | counts)
    *first, last = (counted(count, kind) for kind, count in kinds.items())
    return say(f"Copied {', '.join(first)} and {last} to {shown(target)}.")


@commands.command()
def check(library: LibraryOption = DEFAULT_LIBRARY, as_json: JsonOption = False) -> None:
    """Verify that a library is whole.

    It reads the database and the working copy, changes neither, and exits with 1 on damage.
    """
    from etude.library.admin import check_library

    name = shown(library)
    with progress_bar() as progress:
        checked = check_library(library, progress)
    if as_json:
        say_json({"library": name, "sound": not checked.damage} | asdict(checked))
    elif checked.damage:
        say(f"{name} has {counted(len(checked.damage), 'problem')}.")
        for advice, alike in groupby(checked.damage, lambda fault: fault.advice):
            lines = [f"  - {fault.what.rstrip('.')}." for fault in alike]
            say("\n".join(["", *lines, advice]).rstrip())
    else:
        say(
            f"{name} is sound: {counted(checked.episodes, 'episode')}, "
            f"{counted(checked.versions, 'version')} of skills, and "
            f"{counted(checked.folders, 'folder')} in the working copy."
        )
    raise typer.Exit(1 if checked.damage else 0)


@commands.command()
def settings(
    file: Annotated[
        Path | None, typer.Argument(help="An etude.toml to take the place of the settings.")
    ] = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Print a library's settings, or replace them with a file's.

    On PostgreSQL they are kept in the database, so that every machine applies the same rules.
    """
    from etude.library.admin import read_settings, replace_settings

    if file is None:
        text, values = read_settings(library)
        return say_json(values) if as_json else say(text.rstrip())
    changed = replace_settings(library, file)
    if as_json:
        return say_json({"changed": changed})
    if not changed:
        return say("No setting has changed.")
    return say(
        f"Changed {', '.join(changed)}. This holds from each program's next turn or task, "
        "but a change of model needs a restart."
    )
