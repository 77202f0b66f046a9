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
    open_or_make_library,
    parse_scope,
)
from etude.cli.output import progress_bar, say, say_json, say_table
from etude.errors import EtudeError
from etude.text.decoding import decode_text
from etude.text.tokens import counted

if TYPE_CHECKING:
    from etude.library.opened import OpenLibrary
    from etude.library.results import Advice, Ruling, Stored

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
    from etude.library.strategies import teach_rules

    labels = parse_scope(scope)
    if watch:
        if sentence or priority is not None:
            raise EtudeError("--watch takes no sentence and no --priority. Teach those apart.")
        _watch(open_or_make_library(library, model=model), watch, labels, as_json)
        return
    text = _piped() if sentence == ["-"] else " ".join(sentence or [])
    with progress_bar() as progress:
        taught = teach_rules(library, model, text, labels, priority, progress)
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
    from etude.library.strategies import plan_goal

    def answer(question: str) -> str:
        if as_json or not sys.stdin.isatty():
            return ""
        return _read(f"{question} (Enter to skip) ") or ""

    def progress(activity: str, done: int, total: int) -> None:
        typer.echo(f"{activity}…", err=True)

    labels, opened = parse_scope(scope), open_or_make_library(library, model=model)
    made = plan_goal(
        opened,
        " ".join(goal),
        labels,
        answer,
        progress,
        parents=parent or [],
        background=background or [],
        parents_first=parents_first,
        motivation=motivation,
    )
    if as_json:
        say_json(
            asdict(made)
            | {"inherited": _plain(made.inherited), "strategies": _plain(made.strategies)}
        )
        return
    for heading, lines in {
        "A case of:": made.parents,
        "Drawing on:": [strategy.words for strategy in made.inherited],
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
    from etude.library.strategies import last_turn, try_message

    opened, labels = open_library(library, model=model), parse_scope(scope)
    said, text = " ".join(message or []), ""
    rulings: Sequence[Ruling]
    if message:
        with progress_bar() as progress:
            advice = try_message(opened, said, labels, progress)
        rulings, text = advice.why, advice.text
    else:
        said, rulings = last_turn(opened, conversation, labels)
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
    from etude.library.strategies import ChatSession

    labels, opened = parse_scope(scope), open_or_make_library(library, model=model)
    with progress_bar() as progress:
        talk = ChatSession(opened, conversation, labels, progress)
    say(CHAT_HELP)
    if not talk.has_model:
        say("No model is set, so you see the advice that one would get. --model names one.")
    while (line := _read("> ")) not in (None, "/quit"):
        command, _, rest = (line or "").partition(" ")
        try:
            if command == "/teach":
                _say_strategies(talk.teach(rest))
            elif command == "/why":
                _say_rulings(talk.rulings)
            elif command.startswith("/") and command[1:].isalpha():
                say(CHAT_HELP)
            elif line:
                _say_exchange(*talk.exchange(line))
        except EtudeError as error:
            say(f"etude: {error}")


def _watch(opened: "OpenLibrary", log: Path, scope: dict[str, str], as_json: bool) -> None:
    from etude.library.strategies import watch_dialogues

    with progress_bar() as progress:
        seen = watch_dialogues(opened, log, scope, progress)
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


def _piped() -> str:
    try:
        return decode_text(sys.stdin.buffer.read())
    except UnicodeDecodeError:
        raise EtudeError("The input is not UTF-8 text. Save it as UTF-8.") from None


def _read(prompt: str) -> str | None:
    try:
        return input(prompt if sys.stdin.isatty() else "").strip()
    except (EOFError, KeyboardInterrupt):
        return None


def _plain(strategies: Iterable["Stored"]) -> list[dict[str, object]]:
    return [strategy.model_dump(by_alias=True, exclude={"format"}) for strategy in strategies]


def _say_strategies(strategies: Sequence["Stored"]) -> None:
    if not strategies:
        say("No new strategy.")
    for strategy in strategies:
        about = [
            strategy.state,
            strategy.channel,
            strategy.priority and f"priority {strategy.priority}",
        ]
        say(f"{strategy.name} ({', '.join(str(part) for part in about if part)})")
        for label, text in strategy.parts:
            say(f"  {label:5} {text}")
        if strategy.note:
            say(f"  {strategy.note}")


def _say_rulings(rulings: Sequence["Ruling"]) -> None:
    if not rulings:
        say("No strategy comes near this message.")
        return
    ordered = sorted(
        rulings, key=lambda ruling: (ruling.outcome != "active", ruling.outcome == "not triggered")
    )
    say_table(["Outcome", "Strategy", "Reason"], [(r.outcome, r.name, r.reason) for r in ordered])


def _say_exchange(advice: "Advice", reply: str | None) -> None:
    if reply is None:
        say(advice.text or "(No strategy applies.)")
    else:
        say("".join(f"[{strategy.name}]\n" for strategy in advice.strategies) + reply)
    for ruling in advice.why:
        if ruling.outcome == "noticed":
            say(f"[Noted as {ruling.name}. {ruling.reason}]")
        elif ruling.outcome == "preference":
            say(f"[{ruling.reason}]")
