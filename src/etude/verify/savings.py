"""What the library has saved, net of what it has cost.

Turns and model calls are counted. What a turn would have cost cannot be, so tokens and money are
estimates. `lifecycle/bills.py` says which tokens a turn saves, and `prices.py` what they cost.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime

from etude.lifecycle.bills import Tokens
from etude.lifecycle.outcomes import retention_cutoff
from etude.settings import Prices, Settings
from etude.store.database import Store
from etude.store.model_calls import DailyCalls
from etude.store.usage import TokenTotals, UseTotals
from etude.store.uses import DAY
from etude.verify.prices import Price, agents_model, list_price, price_of

THE_TASK_ITSELF = ("act", "chat", "summarise")
"""Any agent makes such calls, with a library or without."""


@dataclass(frozen=True)
class Spending:
    turns: float = 0
    tokens: float = 0
    money: float | None = 0
    """None if it needs a price that is not known."""

    @classmethod
    def of(cls, turns: float, tokens: Tokens, price: Price | None) -> "Spending":
        count = tokens.input + tokens.output
        if price is None:
            return cls(turns, count, None if count else 0)
        return cls(turns, count, price.of(tokens))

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
    audits: Spending = Spending()
    """The turns that were left to the model, to check a skill. They are not among those made."""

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
    turns_assumed_cached: float
    """Those of the turns made for which no counts showed how much of the prompt was cached."""
    share_assumed_cached: float
    """Of their prompts, and of the audited turns'."""

    @property
    def total(self) -> Balance:
        return sum(self.days.values(), Balance())


def savings(store: Store, since: float = 0, *, by_skill: bool | list[str] = False) -> Savings:
    """Return the savings by day, and `by_skill` for every skill or for those that are named."""
    store.write_notes()
    since = max(since, retention_cutoff(store) or 0)  # Older uses are gone, so their costs go too.
    price = price_of(agents_model(store.settings), store.settings.prices)
    days: defaultdict[int, Balance] = defaultdict(Balance)
    skills, assumed = {}, 0.0
    with store.reading() as db:
        share = db.usage.usual_cached_share(since)
        for number, totals in db.usage.totals_by_day(since, share).items():
            days[number] = _of_uses(totals, price)
            assumed += totals.turns_assumed_cached
        if by_skill:
            names = by_skill if isinstance(by_skill, list) else None
            for name, totals in db.usage.totals_by_skill(since, share, names).items():
                skills[name] = _of_uses(totals, price)
        for calls in db.model_calls.daily(since, without=THE_TASK_ITSELF):
            days[calls.day] += _of_model_calls(store.settings, calls)
        for number, tokens in db.usage.prompt_tokens_by_day(since).items():
            days[number] += Balance(prompt=Spending.of(0, Tokens(written=tokens), price))
        for number, audited in db.usage.audits_by_day(since, share).items():
            days[number] += Balance(audits=_priced(audited, price))
    dated = {datetime.fromtimestamp(n * DAY, UTC).date(): days[n] for n in sorted(days)}
    return Savings(dated, skills, price, assumed, share)


def _of_uses(totals: UseTotals, price: Price | None) -> Balance:
    return Balance(
        made=_priced(totals.made, price),
        detours=_priced(totals.lost, price),
        prompt=_priced(totals.added, price),
    )


def _of_model_calls(settings: Settings, calls: DailyCalls) -> Balance:
    """Price Etude's own calls. `[prices]` is for the agent's model, and may not be for theirs."""
    agents = agents_model(settings)
    is_the_agents = agents == calls.model if agents else not list_price(calls.model)
    price = price_of(calls.model, settings.prices if is_the_agents else Prices())
    spent = _priced(calls.totals, price)
    return Balance(steering=spent) if calls.is_in_a_task else Balance(learning=spent)


def _priced(totals: TokenTotals, price: Price | None) -> Spending:
    uncached = totals.input - totals.cached - totals.written
    tokens = Tokens(uncached, totals.cached, totals.written, totals.output)
    return Spending.of(totals.turns, tokens, price)
