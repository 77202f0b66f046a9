"""`etude forget`: removing a user's data, or some episodes, for good."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from etude.cli.options import DEFAULT_LIBRARY, JsonOption, LibraryOption, open_library
from etude.cli.output import first_few, progress_bar, say, say_json
from etude.errors import EtudeError
from etude.text.tokens import counted

if TYPE_CHECKING:
    from etude.library.results import Erased, Selection

LISTED = 5  # ids for each reason

commands = typer.Typer()


@commands.command()
def forget(
    ids: Annotated[
        list[str] | None, typer.Argument(help="Episodes' ids, or their first characters.")
    ] = None,
    user: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Every episode, fact and conversation of this user."),
    ] = None,
    everywhere: Annotated[
        bool,
        typer.Option("--everywhere", help="With --user: also those that may or may not be theirs."),
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Erase a user's data, or some episodes, for good.

    Their skills are derived again from the other episodes.
    """
    from etude.library.admin import forget_data

    user = (user or "").strip()
    if bool(ids) == bool(user):
        raise EtudeError("Name either episodes (`etude episodes` lists them) or one --user ID.")
    opened = open_library(library)
    with progress_bar() as progress:
        done = forget_data(opened, ids or [], user, progress, everywhere=everywhere, is_dry=dry_run)
    chosen = done.chosen
    if as_json:
        found = {"episodes": chosen.episodes, "doubtful": chosen.doubtful, "dry_run": dry_run}
        found["skills_about_user"] = _skills_in(chosen)
        counts = {"facts": len(chosen.facts), "conversations": len(chosen.conversations)}
        say_json(found | counts | asdict(done.erased) | {"skills_naming_user": done.naming})
        return
    _say_selection(chosen, user, "Would forget" if dry_run else "Forgot")
    _say_erased(done.erased, done.naming)


def _say_selection(chosen: "Selection", user: str, verb: str) -> None:
    if chosen.episodes:
        say(f"{verb} {counted(len(chosen.episodes), 'episode')}:")
        _say_reasons(chosen.episodes)
    else:
        say(f"No episode is {'surely ' if chosen.doubtful else ''}about the user {user}.")
    if chosen.facts:
        say(f"{verb} {counted(len(chosen.facts), 'fact')}.")
    if chosen.conversations:
        say(f"{verb} the messages of {counted(len(chosen.conversations), 'conversation')}.")
    if chosen.feedback:
        say(f"{verb} {counted(len(chosen.feedback), 'note')} of feedback.")
    if chosen.versions:
        say(f"{verb} what an agent wrote for or about them in: {', '.join(_skills_in(chosen))}")
    if chosen.doubtful:
        say(f"Left {counted(len(chosen.doubtful), 'episode')} that may be about something else:")
        _say_reasons(chosen.doubtful)
        say("Read them with `etude episodes show ID`. --everywhere forgets them too.")


def _skills_in(chosen: "Selection") -> list[str]:
    return sorted({name for name, _ in chosen.versions})


def _say_reasons(episodes: Mapping[str, str]) -> None:
    for reason, count in Counter(episodes.values()).most_common():
        ids = [id for id, why in episodes.items() if why == reason]
        say(f"  {count:,} {reason}: {first_few(ids, LISTED)}")


def _say_erased(erased: "Erased", naming: list[str]) -> None:
    if erased.journal_rows:
        say(f"Blanked {counted(erased.journal_rows, 'journal row')}. Those runs cannot be resumed.")
    if erased.versions:
        say(f"Erased {counted(erased.versions, 'version')} of skills.")
    lists = {
        "Derived again from the other episodes": erased.derived_again,
        "Removed, since nothing else supports them": erased.removed,
        "Kept as a person edited them, so check them yourself": erased.edited,
        "These folders in skills/ could not be rewritten, so delete them yourself": erased.stuck,
        "These skills still name the user, so edit them yourself": naming,
    }
    for heading, names in lists.items():
        if names:
            say(f"{heading}: {', '.join(names)}")
