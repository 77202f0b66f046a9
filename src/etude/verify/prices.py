"""What tokens cost: by `[prices]` in etude.toml, or else by a model's list price."""

import os
from dataclasses import dataclass, replace
from functools import cache

from etude.lifecycle.bills import Tokens
from etude.settings import FILE_NAME, Prices, Settings

MILLION = 1_000_000
USUAL_CACHED_RATE = 0.1  # of the price of input, at most of the large providers
PROBE = 1000  # tokens, which is below every higher tier of price for long prompts


@dataclass(frozen=True)
class Price:
    """In dollars for a million tokens."""

    input: float
    cached_input: float
    cache_write: float
    output: float
    source: str
    is_cached_assumed: bool = False
    """Whether neither the settings nor a list gave the price of cached input."""

    def of(self, tokens: Tokens) -> float:
        return (
            self.input * tokens.uncached
            + self.cached_input * tokens.cached
            + self.cache_write * tokens.written
            + self.output * tokens.output
        ) / MILLION


USUAL_PRICE = Price(1, USUAL_CACHED_RATE, 1.25, 5, "the usual proportions")
"""For the gate. Only its proportions matter, and a skill outlives the model that it was for."""


def agents_model(settings: Settings) -> str | None:
    general = os.environ.get("ETUDE_MODEL") or settings.model
    return settings.prices.model or settings.models.agent or general


def price_of(model: str | None, own: Prices) -> Price | None:
    """Return a model's list price, with each of the user's own prices in the list's place."""
    price = listed = list_price(model) if model else None
    if own.input is not None and own.output is not None:
        source = f"[prices] in {FILE_NAME}"
        if listed and listed.input:
            scale = own.input / listed.input
            cached, write = listed.cached_input * scale, listed.cache_write * scale
            price = Price(own.input, cached, write, own.output, source)
        else:
            cached = own.input * USUAL_CACHED_RATE
            price = Price(own.input, cached, own.input, own.output, source, is_cached_assumed=True)
    elif listed and (own.cached_input is not None or own.cache_write is not None):
        price = replace(listed, source=f"{listed.source}, with [prices] in {FILE_NAME}")
    if price and own.cached_input is not None:
        price = replace(price, cached_input=own.cached_input, is_cached_assumed=False)
    if price and own.cache_write is not None:
        price = replace(price, cache_write=own.cache_write)
    return price


@cache
def list_price(name: str) -> Price | None:
    """Return the price in the table that comes with genai-prices. Nothing is fetched.

    Where a model has no price for reading or writing its cache, the table gives that of input.
    """
    from genai_prices import Usage, calc_price

    provider, _, model = name.partition(":") if ":" in name else ("", "", name)
    probes = (
        Usage(input_tokens=PROBE, output_tokens=PROBE),
        Usage(input_tokens=PROBE, cache_read_tokens=PROBE),
        Usage(input_tokens=PROBE, cache_write_tokens=PROBE),
    )
    try:
        plain, read, write = (calc_price(u, model, provider_id=provider or None) for u in probes)
    except LookupError:
        return None
    times = MILLION // PROBE
    return Price(
        input=float(plain.input_price * times),
        cached_input=float(read.input_price * times),
        cache_write=float(write.input_price * times),
        output=float(plain.output_price * times),
        source=f"the list price of {plain.model.id}",
    )
