"""What the library has saved, net of what it has cost.

Turns and model calls are counted. What a turn would have cost cannot be, so tokens and money are
estimates.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Connection, Integer, case, cast, func, select

from etude.store.database import Store
from etude.store.episodes import retention_cutoff
from etude.store.schema import added_prompts, model_calls, uses
from etude.store.usage import BLAMED, WITH_OUTCOME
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
    """Also `by_skill` for every skill, or for those that are named."""
    store.write_notes()
    since = max(since, retention_cutoff(store) or 0)  # Older uses are gone, so their costs go too.
    price, day = agents_price(store), cast(uses.c.at // DAY, Integer)
    days: defaultdict[int, Balance] = defaultdict(Balance)
    with store.reading() as db:
        days |= _of_uses(db, day, since, price)
        named = [uses.c.skill.in_(by_skill)] if isinstance(by_skill, list) else []
        skills = _of_uses(db, uses.c.skill, since, price, *named) if by_skill else {}
        for number, balance in _of_model_calls(db, store, since):
            days[number] += balance
        recent = select(added_prompts).where(added_prompts.c.day >= since // DAY)
        for number, tokens in db.execute(recent):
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
    """From the table that comes with genai-prices. Nothing is fetched."""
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


def _of_uses(
    db: Connection,
    key: ColumnElement[Any],
    since: float,
    price: Price | None,
    *only: ColumnElement[bool],
) -> dict[Any, Balance]:
    c = uses.c
    is_lost = c.ending.in_(["handed_back", "broke"]) | BLAMED
    waste, is_text = case((is_lost, 1.0), else_=1 - c.odds), c.turns == 0
    made = [c.taken * one for one in (c.turns, c.input_tokens, c.output_tokens)]
    sums = (
        *made,
        *(waste * made[0], waste * (made[1] + c.carried_tokens), waste * made[2]),
        c.added_tokens + case((is_text, c.carried_tokens), else_=0),
    )
    query = select(key, *map(func.sum, sums)).select_from(WITH_OUTCOME)
    rows = db.execute(query.where(c.at >= since, ~c.withheld, *only).group_by(key).order_by(key))
    return {
        group: Balance(
            made=_priced(turns, sent, received, price),
            detours=_priced(lost_turns, lost_sent, lost_received, price),
            prompt=_priced(0, added, 0, price),
        )
        for group, turns, sent, received, lost_turns, lost_sent, lost_received, added in rows
    }


def _of_model_calls(db: Connection, store: Store, since: float) -> Iterator[tuple[int, Balance]]:
    c = model_calls.c
    is_in_a_task = (c.role == "agent") & (c.purpose != "redo")  # which tests an edit
    keys = cast(c.started_at // DAY, Integer), c.model, is_in_a_task
    query = select(*keys, func.count(), func.sum(c.input_tokens), func.sum(c.output_tokens))
    query = query.where(c.started_at >= since, c.purpose.not_in(THE_TASK_ITSELF)).group_by(*keys)
    for day, model, in_a_task, calls, sent, received in db.execute(query):
        own = _own_price(store) if store.settings.prices.model in (None, model) else None
        spent = _priced(calls, sent, received, own or list_price(model))
        yield day, Balance(steering=spent) if in_a_task else Balance(learning=spent)


def _priced(turns: float, sent: float, received: float, price: Price | None) -> Spending:
    money = price.of(sent, received) if price else None
    return Spending(turns, sent + received, money if sent or received else 0)
