"""`etude facts`: what is remembered about users and their world."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from etude.cli.options import (
    DEFAULT_LIBRARY,
    JsonOption,
    LibraryOption,
    ScopeOption,
    open_library,
    open_or_make_library,
    parse_scope,
)
from etude.cli.output import say, say_json, say_table, scope_text
from etude.cli.usage import goes_to_subcommand
from etude.text.tokens import counted

if TYPE_CHECKING:
    from etude.library.results import Fact

commands = typer.Typer()
group = typer.Typer()
commands.add_typer(group, name="facts")

LISTED = 50
AUTHORS = {"user": "the user", "person": "a person", "agent": "the agent, as a guess"}
NONE_YET = (
    "No facts yet. With a model, they come from conversations that are labelled with a user, "
    "as in `etude learn LOG --scope user=42`. `etude facts add` takes one from you."
)

UserOption = Annotated[str | None, typer.Option(metavar="ID", help="Short for --scope user=ID.")]
FactIdArgument = Annotated[int, typer.Argument(min=1, max=2**62, help="A fact's number.")]
TextArgument = Annotated[list[str], typer.Argument(help="The fact, as one sentence.")]


@group.callback(invoke_without_command=True)
def facts(
    context: typer.Context,
    user: UserOption = None,
    scope: ScopeOption = None,
    superseded: Annotated[
        bool, typer.Option("--superseded", help="Also those that no longer hold.")
    ] = False,
    limit: Annotated[
        int | None, typer.Option(min=0, help="At most so many; 0 for all. 50, or all with --json.")
    ] = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """List the facts, or search, add, correct or forget them."""
    if goes_to_subcommand(context):
        return
    from etude.library.facts import list_facts, user_scope

    labels = user_scope(parse_scope(scope), user)
    found, stored = list_facts(open_library(library), labels, superseded)
    shown = found[: (LISTED if limit is None and not as_json else limit) or None]
    _say_facts(shown, as_json, "No fact has those labels." if stored else NONE_YET)
    if len(shown) < len(found) and not as_json:
        say(f"\nThe newest {len(shown)} of {len(found):,}. --limit 0 lists them all.")


group.command("list", help="List the facts, as `etude facts` alone does.")(facts)


@group.command()
def search(
    text: Annotated[list[str], typer.Argument(help="A question or a few words.")],
    k: Annotated[int, typer.Option("-k", "--limit", min=1, help="The most matches to show.")] = 10,
    user: UserOption = None,
    scope: ScopeOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Find the facts that bear on a text.

    It looks among one user's facts and those for everyone.
    """
    from etude.library.facts import search_facts, user_scope

    labels = user_scope(parse_scope(scope), user)
    found = search_facts(open_library(library), " ".join(text), k, labels)
    hint = "" if "user" in labels else " A user's own are searched only with --user ID."
    _say_facts(found, as_json, f"No fact is relevant.{hint}")


@group.command()
def show(
    id: FactIdArgument, library: LibraryOption = DEFAULT_LIBRARY, as_json: JsonOption = False
) -> None:
    """Show where a fact came from, and what it superseded."""
    from etude.library.facts import fact_history

    fact, older = fact_history(open_library(library), id)
    if as_json:
        return say_json(_as_data(fact) | {"superseded": list(map(_as_data, older))})
    say(f"{_told(fact)}\n  For {_audience(fact)}.")
    for old in older:
        say(f"\n{_told(old)}")
    return None


@group.command()
def add(
    text: TextArgument,
    user: UserOption = None,
    scope: ScopeOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Store a fact as you type it.

    With no user, it is for everyone in the scope.
    """
    from etude.library.facts import add_fact, user_scope

    labels = user_scope(parse_scope(scope), user)
    fact, is_new = add_fact(open_or_make_library(library), " ".join(text), labels)
    told = f"{'Stored as' if is_new else 'That is already'} fact {fact.id}, for {_audience(fact)}."
    say_json(_as_data(fact)) if as_json else say(told)


@group.command()
def correct(
    id: FactIdArgument,
    text: TextArgument,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Supersede a fact with your own words.

    The old one stays in its history.
    """
    from etude.library.facts import correct_fact

    old, fact = correct_fact(open_library(library), id, " ".join(text))
    say_json(_as_data(fact)) if as_json else say(f"Fact {fact.id} supersedes {id}: {old.text}")


@group.command()
def forget(
    ids: Annotated[list[int], typer.Argument(min=1, max=2**62, help="The facts' numbers.")],
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Erase facts for good, with all that they superseded."""
    from etude.library.facts import forget_facts

    chosen = forget_facts(open_library(library), ids)
    sources = sorted({fact.source for fact in chosen if fact.source})
    if as_json:
        return say_json({"facts": [fact.id for fact in chosen], "sources_kept": sources})
    say(f"Forgot {counted(len(chosen), 'fact')}:")
    for fact in chosen:
        say(f"  {fact.id}  {fact.text}")
    if sources:
        say(f"An episode may keep the words from {', '.join(sources)}. `etude forget` erases it.")
    return None


def _say_facts(found: Sequence["Fact"], as_json: bool, if_none: str) -> None:
    if as_json:
        say_json(list(map(_as_data, found)))
    elif found:
        rows = [(str(f.id), f.date, _audience(f), _marked(f)) for f in found]
        say_table(("id", "date", "for", "fact"), rows)
    else:
        say(if_none)


def _marked(fact: "Fact") -> str:
    superseded = f" (superseded by {fact.superseded_by})" if fact.superseded_by else ""
    guess = " (a guess)" if fact.author == "agent" else ""
    return f"{fact.text}{guess}{superseded}"


def _told(fact: "Fact") -> str:
    where = f", in {fact.source}" if fact.source else ""
    quote = f": “{fact.quote}”" if fact.author == "user" and fact.quote else "."
    when = f"{_date(fact):%Y-%m-%d %H:%M} UTC"
    return f"{fact.id}  {_marked(fact)}\n  From {AUTHORS[fact.author]}, {when}{where}{quote}"


def _audience(fact: "Fact") -> str:
    if fact.is_of_one_conversation:
        return "one conversation"
    return scope_text(dict(sorted(fact.scope.items())), " ") or "everyone"


def _date(fact: "Fact") -> datetime:
    return datetime.fromtimestamp(fact.said_at, UTC)


def _as_data(fact: "Fact") -> dict[str, object]:
    names = ("id", "text", "scope", "author", "quote", "source", "superseded_by")
    data = {name: getattr(fact, name) for name in names}
    return data | {"one_conversation": fact.is_of_one_conversation, "date": _date(fact).isoformat()}
