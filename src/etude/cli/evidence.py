"""`etude evaluate` and `etude stats`."""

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
from etude.cli.output import running_user_code, say, say_json, say_table
from etude.errors import EtudeError

if TYPE_CHECKING:
    from etude.library.results import Balance, Evaluation, Holdout, Spending, UseCounts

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
    from etude.library.evidence import evaluate_skill, evaluation_lines

    if bool(environment) == bool(trial or tasks) or bool(trial) != bool(tasks):
        raise EtudeError("Name either an environment, or both a --trial and its --tasks.")
    if trial and (version is not None or model or scope):
        raise EtudeError("--version, --model and --scope are for an environment. Leave them out.")
    if queue and model:
        raise EtudeError("With --queue, the workers' model is used. Leave out --model.")
    opened = open_library(library, model=model)
    with running_user_code() as progress:
        found, how, rival = evaluate_skill(
            opened,
            name,
            progress,
            environment=environment or "",
            trial=trial or "",
            tasks=tasks or "",
            limit=limit,
            version=version,
            scope=parse_scope(scope),
            is_queued=queue,
        )
    if as_json:
        say_json({"name": name, "against": rival} | evaluation_json(found))
    else:
        sides = (f"with version {version}", f"with version {rival}") if rival else None
        say("\n".join([*evaluation_lines(found, sides, "" if trial else "tokens"), how]).strip())
    if not found.tasks:
        raise typer.Exit(1)


@commands.command()
def stats(
    days: Annotated[int | None, typer.Option(min=1, help="Only the last so many days.")] = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Show the turns, tokens and money saved, net of costs."""
    from etude.library.evidence import usage_stats

    found = usage_stats(open_library(library), days)
    saved, used, held_out, suspended = found.saved, found.used, found.holdouts, found.suspended
    names = sorted(used.keys() & saved.skills.keys(), key=lambda name: (-used[name].uses, name))
    if as_json:
        skills = [
            {"name": name, **vars(used[name]), "net": vars(saved.skills[name].net)}
            | {"holdout": holdout_json(held_out[name]) if name in held_out else None}
            for name in names
        ]
        dated = {str(day): _balance_json(balance) for day, balance in saved.days.items()}
        price = saved.price and vars(saved.price)
        about = {"estimated": ["detours", "net", "tokens", "money"], "price": price}
        rest = {"days": dated, "skills": skills, "suspended": suspended}
        return say_json(_balance_json(saved.total) | about | rest)
    if not saved.days:
        return say("No skill has been used" + (f" in the last {days} days." if days else " yet."))
    total, is_priced = saved.total, saved.total.net.money is not None
    say(f"From {min(saved.days)} to {max(saved.days)} (UTC). ~ marks an estimate.\n")
    rows = [_row(title, vars(total)[part], part) for part, title in PARTS.items()]
    rows.append(_row("Net saving", total.net, "net"))
    columns = 4 if is_priced else 3
    say_table(("", "Model turns", "Tokens", "Money")[:columns], (row[:columns] for row in rows))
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


def evaluation_json(found: "Evaluation") -> dict[str, object]:
    from etude.library.evidence import task_label

    def plain(task: object) -> object:
        return task if isinstance(task, dict | list | int | float) else task_label(task)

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


def _row(title: str, amount: "Spending", part: str) -> tuple[str, ...]:
    """Return a row of savings. Only model calls that were made have true counts of tokens."""
    amount = amount if part in ("made", "net") else -amount
    turns = _figure(amount.turns, is_estimate=part in ("detours", "net"))
    tokens = _figure(amount.tokens, is_estimate=part not in ("steering", "learning"))
    money = amount.money or 0
    sign, places = "-" if money < 0 else "", 4 if abs(money) < 0.1 else 2
    return title, turns, tokens, f"~{sign}${abs(money):,.{places}f}" if money else "0"


def _skill_row(
    name: str, tally: "UseCounts", balance: "Balance", holdout: "Holdout | None"
) -> tuple[str, ...]:
    counts = (f"{n:,}" for n in (tally.uses, tally.successes, tally.failures, tally.hand_backs))
    net = (_figure(n, is_estimate=True) for n in (balance.net.turns, balance.net.tokens))
    return name, *counts, *net, str(holdout or "-")


def _figure(number: float, is_estimate: bool) -> str:
    mark = "~" if is_estimate else ""
    return f"{mark}{round(number):,}" if round(number) else "0"
