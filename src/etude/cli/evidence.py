"""`etude evaluate` and `etude stats`."""

import sys
import time
from contextlib import redirect_stdout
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
from etude.cli.output import progress_bar, say, say_json, say_table
from etude.errors import EtudeError

if TYPE_CHECKING:
    from etude.store.usage import Holdout, UseCounts
    from etude.verify.paired import Evaluation
    from etude.verify.savings import Balance, Spending

commands = typer.Typer()

MAX_SKILLS = 20
PARTS = {
    "made": "Made by Etude",
    "detours": "Detours",
    "prompt": "Added prompt",
    "steering": "Planning and choosing",
    "learning": "Learning",
}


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
    from etude.agent.trials import evaluate_in
    from etude.tools.environment import load_environment
    from etude.verify import paired
    from etude.verify.tasks import load_tasks, load_trial

    if bool(environment) == bool(trial or tasks) or bool(trial) != bool(tasks):
        raise EtudeError("Name either an environment, or both a --trial and its --tasks.")
    if trial and (version is not None or model or scope):
        raise EtudeError("--version, --model and --scope are for an environment. Leave them out.")
    if queue and model:
        raise EtudeError("With --queue, the workers' model is used. Leave out --model.")
    store, how, rival = open_library(library)._store, "", None
    # What a trial prints must not spoil the JSON.
    with redirect_stdout(sys.stderr), progress_bar() as progress:
        if queue:
            from etude.library.jobs.evaluation import Evaluate, ask_to_evaluate

            named = environment or "", trial or "", tasks or ""
            order = Evaluate(name, *named, limit, version, parse_scope(scope))
            found, how, rival = ask_to_evaluate(store, order, progress)
        elif trial and tasks:
            found = paired.evaluate(
                store, name, load_trial(trial), load_tasks(tasks, limit), progress
            )
        else:
            world = load_environment(environment or "")
            found, tested = evaluate_in(
                world, store, name, version, limit, model, parse_scope(scope), progress
            )
            how, rival = tested.how, tested.against
    if as_json:
        say_json({"name": name, "against": rival} | evaluation_json(found))
    else:
        sides = (f"with version {version}", f"with version {rival}") if rival else paired.SIDES
        say(
            "\n".join([*paired.report(found, sides, "" if trial else "tokens", label), how]).strip()
        )
    if not found.tasks:
        raise typer.Exit(1)


@commands.command()
def stats(
    days: Annotated[int | None, typer.Option(min=1, help="Only the last so many days.")] = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Show the turns, tokens and money saved, net of costs."""
    from etude.lifecycle.monitor import suspensions
    from etude.store.uses import DAY
    from etude.verify.savings import savings

    store = open_library(library)._store
    since = (time.time() // DAY + 1 - days) * DAY if days else 0
    saved = savings(store, since, by_skill=True)
    with store.reading() as db:
        used, held_out, suspended = (
            db.usage.tallies(since=since),
            db.usage.holdouts(),
            suspensions(db),
        )
    names = sorted(used.keys() & saved.skills.keys(), key=lambda name: (-used[name].uses, name))
    if as_json:
        skills = [
            {"name": name, **vars(used[name]), "net": vars(saved.skills[name].net)}
            | {"holdout": holdout_json(held_out[name]) if name in held_out else None}
            for name in names
        ]
        dated = {str(day): _balance_json(one) for day, one in saved.days.items()}
        price = saved.price and vars(saved.price)
        about = {"estimated": ["detours", "net", "tokens", "money"], "price": price}
        rest = {"days": dated, "skills": skills, "suspended": suspended}
        return say_json(_balance_json(saved.total) | about | rest)
    if not saved.days:
        return say("No skill has been used" + (f" in the last {days} days." if days else " yet."))
    total, is_priced = saved.total, saved.total.net.money is not None
    say(f"From {min(saved.days)} to {max(saved.days)} (UTC). ~ marks an estimate.\n")
    rows = [_row(title, vars(total)[part], part, is_priced) for part, title in PARTS.items()]
    headings = ("", "Model turns", "Tokens", "Money")[: 3 + is_priced]
    say_table(headings, [*rows, _row("Net saving", total.net, "net", is_priced)])
    if is_priced and saved.price:
        say(f"\nMoney is at {saved.price.source}, with no discount for cached prompts.")
    elif not is_priced:
        say("\nTo see money, set `input` and `output`, or `model`, under [prices] in etude.toml.")
    if names:
        say()
        say_table(
            ("Skill", "Uses", "Succeeded", "Failed", "Handed back", "Turns", "Tokens", "Holdout"),
            (_skill_row(n, used[n], saved.skills[n], held_out.get(n)) for n in names[:MAX_SKILLS]),
        )
    if len(names) > MAX_SKILLS:
        say(f"And {len(names) - MAX_SKILLS:,} more, which --json lists.")
    for name, reason in suspended.items():
        say(f"\n{name} is suspended: {reason}.")
    return None


def label(task: object) -> str:
    from etude.tools.environment import Task

    return task.request if isinstance(task, Task) else str(task)


def evaluation_json(found: "Evaluation") -> dict[str, object]:
    def plain(task: object) -> object:
        return task if isinstance(task, dict | list | int | float) else label(task)

    errors = [
        {"task": plain(e.task), "with_skill": e.with_skill, "error": repr(e.error)}
        for e in found.errors
    ]
    lists = {"better": list(map(plain, found.better)), "worse": list(map(plain, found.worse))}
    return vars(found) | lists | {"errors": errors}


def holdout_json(holdout: "Holdout") -> dict[str, object]:
    effect = holdout.effect
    arms = {"used": holdout.used, "withheld": holdout.withheld}
    counts = {arm: {"successes": won, "conversations": count} for arm, (won, count) in arms.items()}
    return {**counts, "effect": effect and effect.value, "interval": effect and effect.interval}


def _balance_json(balance: "Balance") -> dict[str, object]:
    return {part: vars(getattr(balance, part)) for part in (*PARTS, "net")}


def _row(title: str, amount: "Spending", part: str, is_priced: bool) -> tuple[str, ...]:
    """Model calls come with their true counts of tokens. A turn that was not made has none."""
    amount = amount if part in ("made", "net") else -amount
    turns = _figure(amount.turns, is_estimate=part in ("detours", "net"))
    tokens = _figure(amount.tokens, is_estimate=part not in ("steering", "learning"))
    money = amount.money or 0
    dollars = (
        f"~{'-' * (money < 0)}${abs(money):,.{4 if abs(money) < 0.1 else 2}f}" if money else "0"
    )
    return (title, turns, tokens, dollars)[: 3 + is_priced]


def _skill_row(
    name: str, tally: "UseCounts", balance: "Balance", holdout: "Holdout | None"
) -> tuple[str, ...]:
    counts = (f"{n:,}" for n in (tally.uses, tally.successes, tally.failures, tally.hand_backs))
    net = (_figure(n, is_estimate=True) for n in (balance.net.turns, balance.net.tokens))
    return name, *counts, *net, str(holdout or "-")


def _figure(number: float, is_estimate: bool) -> str:
    return f"{'~' * is_estimate}{round(number):,}" if round(number) else "0"
