"""What the library has saved, net of what it has cost.

Turns and model calls are counted. What a turn would have cost cannot be, so tokens and money are
estimates.
"""

import os
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cache

from etude.lifecycle.outcomes import retention_cutoff
from etude.store.database import Store
from etude.store.model_calls import DailyCalls
from etude.store.usage import UseTotals
from etude.store.uses import DAY

THE_TASK_ITSELF = ("act", "chat", "summarise")
"""Any agent makes such calls, with a library or without."""


@dataclass(frozen=True)
class Price:
    """In dollars for a million tokens."""

    input: float
    output: float
    source: str

    def of(self, input_tokens: float, output_tokens: float) -> float:
        return (self.input * input_tokens + self.output * output_tokens) / 1e6


@dataclass(frozen=True)
class Spending:
    turns: float = 0
    tokens: float = 0
    money: float | None = 0
    """None if it needs a price that is not known."""

    def __add__(self, other: "Spending") -> "Spending":
        money = None if self.money is None or other.money is None else self.money + other.money
        return Spending(self.turns + other.turns, self.tokens + other.tokens, money)

    def __neg__(self) -> "Spending":
        return Spending(-self.turns, -self.tokens, self.money and -self.money)


@dataclass(frozen=True)
class Balance:
    made: Spending = Spending()
    """The turns that Etude made in the model's place."""
    detours: Spending = Spending()
    """Those of no use, and what their results added to later prompts."""
    prompt: Spending = Spending()
    """Text that skills added to prompts."""
    steering: Spending = Spending()
    """Etude's own model calls during tasks: to plan, to choose a skill, or to fill a slot."""
    learning: Spending = Spending()

    @property
    def net(self) -> Spending:
        return self.made + -(self.detours + self.prompt + self.steering + self.learning)

    def __add__(self, other: "Balance") -> "Balance":
        return Balance(**{name: own + vars(other)[name] for name, own in vars(self).items()})


@dataclass(frozen=True)
class Savings:
    days: dict[date, Balance]
    """In UTC, oldest first. A day on which nothing happened is left out."""
    skills: dict[str, Balance]
    """Without steering and learning, which belong to no one skill."""
    price: Price | None
    """Of the agent's model."""

    @property
    def total(self) -> Balance:
        return sum(self.days.values(), Balance())


def savings(store: Store, since: float = 0, *, by_skill: bool | list[str] = False) -> Savings:
    """Return the savings by day, and `by_skill` for every skill or for those that are named."""
    store.write_notes()
    since = max(since, retention_cutoff(store) or 0)  # Older uses are gone, so their costs go too.
    price = agents_price(store)
    days: defaultdict[int, Balance] = defaultdict(Balance)
    skills = {}
    with store.reading() as db:
        for number, totals in db.usage.totals_by_day(since).items():
            days[number] = _of_uses(totals, price)
        if by_skill:
            names = by_skill if isinstance(by_skill, list) else None
            for name, totals in db.usage.totals_by_skill(since, names).items():
                skills[name] = _of_uses(totals, price)
        for calls in db.model_calls.daily(since, without=THE_TASK_ITSELF):
            days[calls.day] += _of_model_calls(store, calls)
        for number, tokens in db.usage.prompt_tokens_by_day(since).items():
            days[number] += Balance(prompt=_priced(0, tokens, 0, price))
    dated = {datetime.fromtimestamp(n * DAY, UTC).date(): days[n] for n in sorted(days)}
    return Savings(dated, skills, price)


def agents_price(store: Store) -> Price | None:
    settings = store.settings
    general = os.environ.get("ETUDE_MODEL") or settings.model
    name = settings.prices.model or settings.models.agent or general
    return _own_price(store) or (list_price(name) if name else None)


@cache
def list_price(name: str) -> Price | None:
    """Return the price in the table that comes with genai-prices. Nothing is fetched."""
    from genai_prices import Usage, calc_price

    provider, _, model = name.partition(":") if ":" in name else ("", "", name)
    try:
        found = calc_price(
            Usage(input_tokens=1000, output_tokens=1000), model, provider_id=provider or None
        )
    except LookupError:
        return None
    source = f"the list price of {found.model.id}"
    return Price(float(found.input_price) * 1000, float(found.output_price) * 1000, source)


def _own_price(store: Store) -> Price | None:
    prices = store.settings.prices
    if prices.input is None or prices.output is None:
        return None
    return Price(prices.input, prices.output, "[prices] in etude.toml")


def _of_uses(totals: UseTotals, price: Price | None) -> Balance:
    return Balance(
        made=_priced(totals.turns, totals.sent, totals.received, price),
        detours=_priced(totals.lost_turns, totals.lost_sent, totals.lost_received, price),
        prompt=_priced(0, totals.added, 0, price),
    )


def _of_model_calls(store: Store, calls: DailyCalls) -> Balance:
    own = _own_price(store) if store.settings.prices.model in (None, calls.model) else None
    price = own or list_price(calls.model)
    spent = _priced(calls.calls, calls.input_tokens, calls.output_tokens, price)
    return Balance(steering=spent) if calls.is_in_a_task else Balance(learning=spent)


def _priced(turns: float, sent: float, received: float, price: Price | None) -> Spending:
    money = price.of(sent, received) if price else None
    return Spending(turns, sent + received, money if sent or received else 0)
