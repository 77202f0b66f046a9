"""What skills have saved, what they would save, and what those figures assume."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

from etude.episodes.intake import in_scope
from etude.episodes.reader import ReadReport, stream_episodes
from etude.errors import EtudeError
from etude.learn.forecast import MAX_EPISODES, Forecast, forecast
from etude.learn.repeats import distinct_runs
from etude.library.learning import LogSource
from etude.library.opened import OpenLibrary
from etude.lifecycle.monitor import suspensions
from etude.llm.quirks import REFUSING_EVERY_TURN, quirks_of
from etude.progress import Progress
from etude.settings import FILE_NAME, Prices, Settings, split_globs
from etude.store.database import library_exists
from etude.store.usage import Holdout, UseCounts
from etude.store.uses import DAY
from etude.text.tokens import counted
from etude.tools.limits import Limits
from etude.tools.policy import Policy
from etude.verify.prices import Price, agents_model, price_of
from etude.verify.replayed_bills import ReplayedBills
from etude.verify.savings import Balance, Savings, Spending, savings

_SET_PRICES = f"set `input` and `output`, or a known `model`, under [prices] in {FILE_NAME}"
BORROWED_RESULTS = (
    "A detour gives what the same call gave elsewhere in the log. Where that is untrue, a write "
    "that rests on it may be counted as wrong."
)
WHAT_A_TURN_SAVES = (
    "A turn that Etude makes saves its output, and one reading of a prompt that the model's next "
    "turn is still sent."
)
ALL_CACHED = "all that is sent again is taken to be cached. A turn then saves the least."


@dataclass(frozen=True)
class UsageStats:
    """The mappings are by a skill's name."""

    saved: Savings
    used: dict[str, UseCounts]
    holdouts: dict[str, Holdout]
    suspended: dict[str, str]


@dataclass(frozen=True)
class PricedForecast:
    replay: Forecast
    paid: Spending
    """For the log's runs, without Etude."""
    balance: Balance
    price: Price | None
    assumptions: list[str]
    notes: list[str]
    """On what was left out, and what to try next."""


def usage_stats(opened: OpenLibrary, days: int | None) -> UsageStats:
    """Return the savings and uses of the last so many days, today included, or of all time."""
    since = max(int(time.time() // DAY) + 1 - days, 0) * DAY if days else 0
    saved = savings(opened.store, since, by_skill=True)
    with opened.store.reading() as db:
        return UsageStats(
            saved, db.usage.tallies(since=since), db.usage.holdouts(), suspensions(db)
        )


def top_savings(opened: OpenLibrary, count: int) -> tuple[Savings, int]:
    """Return all savings, by skill for only the most used, and how many skills were used."""
    called = opened.store.usage.times_called_for()
    most_used = [name for name, _ in called.most_common(count)]
    return savings(opened.store, by_skill=most_used), len(called)


def forecast_savings(
    location: str,
    source: LogSource,
    read_only: list[str] | None,
    may_write: list[str] | None,
    model: str | None,
    progress: Progress,
) -> PricedForecast:
    """Replay logs, with or without a library, at the prices of `model` or else the agent's.

    The settings' prices hold unless they are for another model.
    """
    store, settings = None, Settings()
    policy = Policy(split_globs(read_only or ()), split_globs(may_write or ()))
    if library_exists(location):
        opened = OpenLibrary(location, None, read_only, may_write)
        store, settings, policy = opened.store, opened.store.settings, opened.policy
    agents = agents_model(settings)
    named = model or agents
    price = price_of(named, settings.prices if agents in (None, named) else Prices())
    if model and not price:
        raise EtudeError(
            f"No list price is known for {model!r}. Name it as in openai:gpt-5, or leave out "
            f"--model and set `input` and `output` under [prices] in {FILE_NAME}."
        )
    read = ReadReport()
    stream = stream_episodes(list(source.paths), read, format=source.format, progress=progress)
    runs = distinct_runs(in_scope(stream, source.scope), MAX_EPISODES)
    found = forecast(store, runs.episodes, policy, progress)
    notes = [f"Could not read {problem}" for problem in read.problems]
    if runs.repeats:
        notes.append(f"Left out {counted(runs.repeats, 'run')} that another repeats or continues.")
    if runs.is_cut:
        notes.append(f"Only the first {MAX_EPISODES:,} runs were used.")
    notes += _notes_on_the_set_up(policy, settings.limits, named, price)
    bills = found.bills
    balance = bills.balance(price, settings.audit)
    paid = Spending.of(bills.turns, bills.paid, price)
    assumptions = _forecast_assumptions(bills, price, settings.audit)
    if found.savings.detours:
        assumptions.insert(1, BORROWED_RESULTS)
    return PricedForecast(found, paid, balance, price, assumptions, notes)


def _notes_on_the_set_up(
    policy: Policy, limits: Limits, model: str | None, price: Price | None
) -> Iterator[str]:
    if not policy.read_only:
        yield "No tool is named read-only, so nothing can be read ahead. Use --read-only."
    elif not policy.may_write:
        yield "No write is allowed, so only reads are counted. Try --may-write '*'."
    if not price and model:
        yield f"No list price is known for {model!r}. To see money, {_SET_PRICES}."
    elif not price:
        yield "To see money, name the agent's model, as in --model openai:gpt-5."
    if any(limit.per_hour for limit in limits.values()):
        yield "Hourly limits are not applied. Past one, the model would get the turn."
    if model and quirks_of(model) & REFUSING_EVERY_TURN:
        yield f"{model} may refuse calls that it did not make. A proxy then saves nothing."


def stats_assumptions(saved: Savings) -> list[str]:
    """Return what the savings so far rest on, a sentence or two each."""
    total, lines = saved.total, []
    if total.made.turns:
        lines.append(WHAT_A_TURN_SAVES)
        lines.append(
            "Where the provider gave no counts, tokens are estimated at four characters each."
        )
    if saved.price and (assumed := round(saved.turns_assumed_cached)):
        share = saved.share_assumed_cached
        like_others = f"{share:.0%} of the prompt is taken to be cached, as in the other turns."
        lines.append(
            f"For {assumed:,} of {counted(round(total.made.turns), 'turn')}, no counts showed what "
            f"the cache held, so {ALL_CACHED if share == 1 else like_others}"
        )
    if total.audits.turns:
        worth = f", worth ~{dollars(total.audits.money)}" if total.audits.money else ""
        turns = counted(round(total.audits.turns), "turn")
        lines.append(f"Audits left {turns} to the model{worth}. Those are not counted as saved.")
    if total.net.money is None or not saved.price:
        return [*lines, f"To see money, {_SET_PRICES}."]
    lines += _price_lines(saved.price)
    if total.learning.tokens or total.steering.tokens:
        lines.append("Etude's own calls to any other model are at that model's list price.")
    return lines


def dollars(amount: float) -> str:
    """Return a sum to the cent or, if it is small, to two significant digits."""
    size = round(abs(amount), 12)  # Less than that is left over from adding floats.
    if not size:
        return "$0"
    places = max(2, 1 - math.floor(math.log10(size)))
    return f"{'-' if amount < 0 else ''}${size:,.{places}f}"


def _forecast_assumptions(bills: ReplayedBills, price: Price | None, audit: float) -> list[str]:
    def for_turns(count: int) -> str:
        return "" if count == bills.turns else f" for {count:,} of {counted(bills.turns, 'turn')}"

    lines = ["The agent does not repeat a call whose result it can see.", WHAT_A_TURN_SAVES]
    if uncounted := bills.turns - bills.counted_turns:
        lines.append(
            f"The log has no token counts{for_turns(uncounted)}, so tokens are estimated at four "
            "characters each, with none for reasoning."
        )
    if bills.turns_without_tools:
        lines.append(
            f"The log has no definitions of tools{for_turns(bills.turns_without_tools)}, so their "
            "tokens are in neither the bill nor the saving."
        )
    if price and (unknown := bills.turns - bills.cache_counted_turns):
        lines.append(f"The log has no cached counts{for_turns(unknown)}, so {ALL_CACHED}")
    if price and bills.cache_counted_turns:
        lines.append(f"Caching is as the log counted it{for_turns(bills.cache_counted_turns)}.")
    if audit and bills.saved_write_turns:
        turns = counted(bills.saved_write_turns, "turn")
        lines.append(
            f"Of the {turns} that would write, audits leave {audit * 100:g}% to the model."
        )
    return lines + (_price_lines(price) if price else [])


def _price_lines(price: Price) -> list[str]:
    rates = [f"${price.input:g} for input", f"${price.cached_input:g} cached"]
    if price.cache_write != price.input:
        rates.append(f"${price.cache_write:g} written to the cache")
    each = f"{', '.join(rates)} and ${price.output:g} for output"
    lines = [f"Money is at {price.source}. A million tokens cost {each}."]
    if price.is_cached_assumed:
        lines.append("Cached input is taken to cost a tenth. Set `cached_input` under [prices].")
    return lines
