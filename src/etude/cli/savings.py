"""What `etude forecast` and `etude stats` print."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from etude.cli.output import say, say_table
from etude.text.tokens import counted

if TYPE_CHECKING:
    from etude.library.results import Balance, Holdout, Spending, UseCounts
    from etude.library.savings import PricedForecast, UsageStats

MAX_SKILLS = 20
MANY_RUNS = 1000
PARTS = {
    "made": "Made by Etude",
    "detours": "Detours",
    "prompt": "Added prompt",
    "steering": "Planning and choosing",
    "learning": "Learning",
}


def forecast_json(found: "PricedForecast") -> dict[str, object]:
    replay, savings, net = found.replay, found.replay.savings, found.balance.net
    ends = replay.whole_tasks
    return {
        "runs": replay.runs,
        "folds": replay.folds,
        "turns": savings.turns,
        "saved_turns": savings.saved_turns,
        "saved": round(savings.saved_turns / max(savings.turns, 1), 3),
        "tokens": round(found.paid.tokens),
        "saved_tokens": round(net.tokens),
        "tokens_estimated": replay.bills.counted_turns < replay.bills.turns,
        "money": found.paid.money if found.price else None,
        "saved_money": net.money if found.price else None,
        "balance": _balance_json(found.balance),
        "price": found.price and vars(found.price),
        "precision": round(savings.used / savings.made, 3) if savings.made else None,
        "detours": savings.detours,
        "writes": savings.writes,
        "writes_in_failed_runs": savings.writes_in_failed_runs,
        "wrong_writes": savings.wrong_writes,
        "whole_tasks": {end.replace(" ", "_"): count for end, count in ends.items()},
        "assumptions": found.assumptions,
        "notes": found.notes,
    }


def say_forecast(found: "PricedForecast") -> None:
    replay, savings, net, paid = found.replay, found.replay.savings, found.balance.net, found.paid
    how = "against the library's skills, which were learned from other tasks"
    if replay.folds:
        how = f"in {replay.folds} parts, each against skills learned from the other parts"
    turns = f"{savings.saved_turns:,} of {savings.turns:,}"
    tokens = f"{round(net.tokens):,} of {round(paid.tokens):,}"
    rows = {
        "Model turns saved": f"{turns} ({_share(savings.saved_turns, savings.turns)})",
        "Tokens saved": f"{tokens} ({_share(net.tokens, paid.tokens)}), net of detours and audits",
        **_money_rows(found),
    }
    needed = f"{savings.used:,} ({_share(savings.used, savings.made)})"
    rows["Calls made"] = f"{savings.made:,}, of which the agent needed {needed}"
    rows["Writes made"] = f"{savings.writes:,}"
    if repeated := savings.writes_in_failed_runs:
        rows["Writes made"] += f", of which {repeated:,} as in runs that failed"
    rows["Wrong writes"] = f"{savings.wrong_writes:,}"
    if ends := replay.whole_tasks.most_common():
        rows["Whole tasks"] = ", ".join(f"{count:,} {verdict}" for verdict, count in ends)
    say(f"Replayed {counted(replay.runs, 'run')} {how}.\n")
    for title, figures in rows.items():
        say(f"  {title:<19}{figures}")
    _say_assumptions(found.assumptions)
    if found.notes:
        say("\n".join(["", *found.notes]))


def stats_json(found: "UsageStats") -> dict[str, object]:
    from etude.library.savings import stats_assumptions

    saved, held_out = found.saved, found.holdouts
    skills = [
        {"name": name, **vars(found.used[name]), "net": vars(saved.skills[name].net)}
        | {"holdout": holdout_json(held_out[name]) if name in held_out else None}
        for name in _most_used(found)
    ]
    return _balance_json(saved.total) | {
        "estimated": ["detours", "net", "tokens", "money"],
        "price": saved.price and vars(saved.price),
        "assumptions": stats_assumptions(saved),
        "days": {str(day): _balance_json(balance) for day, balance in saved.days.items()},
        "skills": skills,
        "suspended": found.suspended,
    }


def say_stats(found: "UsageStats") -> None:
    from etude.library.savings import stats_assumptions

    saved, total, names = found.saved, found.saved.total, _most_used(found)
    is_priced = saved.price is not None and total.net.money is not None
    say(f"From {min(saved.days)} to {max(saved.days)} (UTC). ~ marks an estimate.\n")
    rows = [_row(title, vars(total)[part], part) for part, title in PARTS.items()]
    rows.append(_row("Net saving", total.net, "net"))
    columns = 4 if is_priced else 3
    say_table(("", "Model turns", "Tokens", "Money")[:columns], (row[:columns] for row in rows))
    if names:
        say()
        counts = ("Uses", "Succeeded", "Failed", "Handed back", "Turns")
        say_table(
            ("Skill", *counts, "Money" if is_priced else "Tokens", "Holdout"),
            (
                _skill_row(n, found.used[n], saved.skills[n].net, is_priced, found.holdouts.get(n))
                for n in names[:MAX_SKILLS]
            ),
        )
    if len(names) > MAX_SKILLS:
        say(f"And {len(names) - MAX_SKILLS:,} more, which --json lists.")
    _say_assumptions(stats_assumptions(saved))
    for name, reason in found.suspended.items():
        say(f"\n{name} is suspended: {reason}.")


def holdout_json(holdout: "Holdout") -> dict[str, object]:
    effect = holdout.effect
    arms = {"used": holdout.used, "withheld": holdout.withheld}
    counts = {arm: {"successes": won, "conversations": count} for arm, (won, count) in arms.items()}
    return {**counts, "effect": effect and effect.value, "interval": effect and effect.interval}


def _money_rows(found: "PricedForecast") -> dict[str, str]:
    balance, times = found.balance, MANY_RUNS / max(found.replay.runs, 1)
    net, paid = balance.net.money, found.paid.money
    if not found.price or net is None or paid is None:
        return {}
    many = f"{_money(net * times)} in {MANY_RUNS:,} such runs"
    return {
        "Money saved": f"{_money(net)} of {_money(paid)} ({_share(net, paid)}), or {many}",
        "  By the turns": _money((balance.made + balance.audits).money),
        "  Less detours": f"{_money(balance.detours.money)}, with needed reads that came early",
        "  Less audits": _money(balance.audits.money),
    }


def _say_assumptions(lines: Sequence[str]) -> None:
    say("\nWhat these figures assume:")
    for line in lines:
        say(f"- {line}")


def _most_used(found: "UsageStats") -> list[str]:
    names = found.used.keys() & found.saved.skills.keys()
    return sorted(names, key=lambda name: (-found.used[name].uses, name))


def _balance_json(balance: "Balance") -> dict[str, object]:
    return {part: vars(getattr(balance, part)) for part in (*PARTS, "audits", "net")}


def _row(title: str, amount: "Spending", part: str) -> tuple[str, ...]:
    """Return a row of savings. Only model calls that were made have true counts of tokens."""
    amount = amount if part in ("made", "net") else -amount
    turns = _figure(amount.turns, is_estimate=part in ("detours", "net"))
    tokens = _figure(amount.tokens, is_estimate=part not in ("steering", "learning"))
    return title, turns, tokens, _money(amount.money)


def _skill_row(
    name: str, tally: "UseCounts", net: "Spending", is_priced: bool, holdout: "Holdout | None"
) -> tuple[str, ...]:
    counts = (f"{n:,}" for n in (tally.uses, tally.successes, tally.failures, tally.hand_backs))
    worth = _money(net.money) if is_priced else _figure(net.tokens, is_estimate=True)
    return name, *counts, _figure(net.turns, is_estimate=True), worth, str(holdout or "-")


def _figure(number: float, is_estimate: bool) -> str:
    sign, mark = "-" if number < 0 else "", "~" if is_estimate else ""
    return f"{sign}{mark}{round(abs(number)):,}" if round(number) else "0"


def _money(amount: float | None) -> str:
    from etude.library.savings import dollars

    return f"{'-' if amount < 0 else ''}~{dollars(abs(amount))}" if amount else "$0"


def _share(part: float, whole: float) -> str:
    return f"{round(100 * part / whole) if whole else 0}%"
