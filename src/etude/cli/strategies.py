"""Telling the agent how to behave, and seeing what it was told."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from etude.cli.options import (
    DEFAULT_LIBRARY,
    JsonOption,
    LibraryOption,
    ModelOption,
    ScopeOption,
    open_library,
    parse_scope,
)
from etude.cli.output import progress_bar, say, say_json, say_table
from etude.errors import EtudeError
from etude.text.tokens import counted

if TYPE_CHECKING:
    from etude.library.facade import Library
    from etude.skills.strategy import Stored
    from etude.strategies.advisor import Advice
    from etude.strategies.state import Ruling

commands = typer.Typer()

CHAT = "chat"
CHAT_HELP = "/teach SENTENCE adds a strategy, /why explains the last turn, and /quit ends."
ConversationOption = Annotated[
    str, typer.Option("--conversation", metavar="ID", help="The conversation's id.")
]


@commands.command()
def teach(
    sentence: Annotated[
        list[str] | None,
        typer.Argument(help='"When a customer is angry, apologise first." Or - to read stdin.'),
    ] = None,
    watch: Annotated[
        Path | None, typer.Option(metavar="LOG", help="Learn from someone else's dialogues.")
    ] = None,
    priority: Annotated[
        int | None,
        typer.Option(metavar="N", help="Of the goals that a message raises, the highest wins."),
    ] = None,
    scope: ScopeOption = None,
    model: ModelOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Tell the agent when to do what.

    It holds at once, and needs no model.
    """
    from etude.library.facade import Library
    from etude.strategies import teach as telling
    from etude.strategies.normalise import checked_rules

    labels = parse_scope(scope)
    if watch:
        if sentence or priority is not None:
            raise EtudeError("--watch takes no sentence and no --priority. Teach those apart.")
        _watch(Library(library, model), watch, labels, as_json)
        return
    text = _piped() if sentence == ["-"] else " ".join(sentence or [])
    checked_rules(text)  # before a library is made
    with progress_bar() as progress:
        keeper = Library(library, model)._driver.keeper(labels)
        taught = telling.teach(keeper, text, priority, progress)
    if as_json:
        say_json(_plain(taught))
    else:
        _say_strategies(taught)


@commands.command()
def plan(
    goal: Annotated[list[str], typer.Argument(help='Such as "persuade this investor".')],
    parent: Annotated[
        list[str] | None,
        typer.Option(metavar="GOAL", help="A more general goal to inherit from. Repeatable."),
    ] = None,
    background: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="Something that the plan should know. Repeatable."),
    ] = None,
    parents_first: Annotated[
        bool, typer.Option("--parents-first", help="First plan each parent that has no strategy.")
    ] = False,
    motivation: Annotated[
        Literal["low", "normal", "high"] | None,
        typer.Option(metavar="LEVEL", help="How much effort to spend: low, normal or high."),
    ] = None,
    scope: ScopeOption = None,
    model: ModelOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Have a model work out strategies for a goal."""
    from etude.library.facade import Library
    from etude.strategies.motivation import motivation_for
    from etude.strategies.planner import Planner

    def answer(question: str) -> str:
        return (
            _read(f"{question} (Enter to skip) ") or ""
            if sys.stdin.isatty() and not as_json
            else ""
        )

    def progress(activity: str, done: int, total: int) -> None:
        typer.echo(f"{activity}…", err=True)

    opened = Library(library, model)
    driver, models = opened._driver, opened._models.metered()
    effort = motivation_for(motivation or opened._store.settings.strategies.motivation)
    planner = Planner(
        driver.keeper(parse_scope(scope)), models, driver.facts, effort, answer, progress
    )
    made = planner.plan(" ".join(goal), parent or [], background or [], parents_first=parents_first)
    if as_json:
        say_json(
            asdict(made)
            | {"inherited": _plain(made.inherited), "strategies": _plain(made.strategies)}
        )
        return
    for heading, lines in {
        "A case of:": made.parents,
        "Drawing on:": [one.words for one in made.inherited],
        "Planned without knowing (give it with --background):": made.unanswered,
    }.items():
        if lines:
            say("\n  ".join([heading, *lines]) + "\n")
    _say_strategies(made.strategies)


@commands.command()
def why(
    message: Annotated[
        list[str] | None, typer.Argument(help="A message to try. Without one, the last turn.")
    ] = None,
    conversation: ConversationOption = CHAT,
    scope: ScopeOption = None,
    model: ModelOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Show which strategies fired for a turn, and why."""
    opened, labels = open_library(library, model=model), parse_scope(scope)
    if message:
        _index(opened)
        said = " ".join(message)
        advice = opened.advise([{"role": "user", "content": said}], scope=labels)
        rulings, text = advice.why, advice.text
    else:
        kept = opened._driver.kept(conversation, labels)
        if not kept.mark:
            raise EtudeError(
                f"No turn of the conversation {conversation!r} was advised in this scope. "
                'Name one with --conversation and --scope, or try a message: etude why "…"'
            )
        said, rulings, text = kept.message, kept.rulings, ""
    if as_json:
        say_json({"message": said, "rulings": [ruling.model_dump() for ruling in rulings]})
        return
    say(f"Message: {said}\n")
    _say_rulings(rulings)
    if text:
        say(f"\n{text}")


@commands.command()
def chat(
    conversation: ConversationOption = CHAT,
    scope: ScopeOption = None,
    model: ModelOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
) -> None:
    """Talk with an agent, teach it, and see it change.

    With no model, you see the advice that one would get.
    """
    from etude.library.facade import Library
    from etude.strategies.chat import Chat

    opened, labels = Library(library, model), parse_scope(scope)
    _index(opened)
    talk, rulings = Chat(opened._driver, opened._models, labels, conversation), list["Ruling"]()
    say(CHAT_HELP)
    if not opened._models.has("agent"):
        say("No model is set, so you see the advice that one would get. --model names one.")
    while (line := _read("> ")) not in (None, "/quit"):
        command, _, rest = (line or "").partition(" ")
        try:
            if command == "/teach":
                _say_strategies(opened.teach(rest, scope=labels))
            elif command == "/why":
                _say_rulings(rulings)
            elif command.startswith("/") and command[1:].isalpha():
                say(CHAT_HELP)
            elif line:
                advice, reply = talk.exchange(line)
                rulings = advice.why
                _say_exchange(advice, reply)
        except EtudeError as error:
            say(f"etude: {error}")


def _watch(library: "Library", log: Path, scope: dict[str, str], as_json: bool) -> None:
    from etude.episodes.reader import read_episodes
    from etude.strategies.demonstrations import watch

    if not library._models.has("learner"):
        raise EtudeError("Watching needs a model. Name one as provider:name, with --model.")
    keeper, models = library._driver.keeper(scope), library._models.for_learning()
    with progress_bar() as progress:
        seen = watch(keeper, models, read_episodes(log, scope=scope), progress)
    if as_json:
        say_json(asdict(seen) | {"strategies": _plain(seen.strategies)})
        return
    say(
        f"Watched {counted(seen.dialogues, 'dialogue')}, of which {seen.successes:,} reached their "
        f"goal. Left out: {counted(seen.single_cases, 'move')} that no other dialogue bore out.\n"
    )
    _say_strategies(seen.strategies)
    for problem in seen.problems:
        say(problem)


def _index(library: "Library") -> None:
    with progress_bar() as progress:
        library._driver.index.refresh(progress)


def _piped() -> str:
    content = sys.stdin.buffer.read()
    try:
        return content.decode(
            "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        )
    except UnicodeDecodeError:
        raise EtudeError("The input is not UTF-8 text. Save it as UTF-8.") from None


def _read(prompt: str) -> str | None:
    try:
        return input(prompt if sys.stdin.isatty() else "").strip()
    except (EOFError, KeyboardInterrupt):
        return None


def _plain(strategies: Iterable["Stored"]) -> list[dict[str, object]]:
    return [one.model_dump(by_alias=True, exclude={"format"}) for one in strategies]


def _say_strategies(strategies: Sequence["Stored"]) -> None:
    if not strategies:
        say("No new strategy.")
    for one in strategies:
        about = [one.state, one.channel, one.priority and f"priority {one.priority}"]
        say(f"{one.name} ({', '.join(str(part) for part in about if part)})")
        for label, text in one.parts:
            say(f"  {label:5} {text}")
        if one.note:
            say(f"  {one.note}")


def _say_rulings(rulings: Sequence["Ruling"]) -> None:
    if not rulings:
        say("No strategy comes near this message.")
        return
    ordered = sorted(
        rulings, key=lambda one: (one.outcome != "active", one.outcome == "not triggered")
    )
    say_table(["Outcome", "Strategy", "Reason"], [(r.outcome, r.name, r.reason) for r in ordered])


def _say_exchange(advice: "Advice", reply: str | None) -> None:
    if reply is None:
        say(advice.text or "(No strategy applies.)")
    else:
        say("".join(f"[{one.name}]\n" for one in advice.strategies) + reply)
    for ruling in advice.why:
        if ruling.outcome == "noticed":
            say(f"[Noted as {ruling.name}. {ruling.reason}]")
