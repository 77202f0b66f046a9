"""Models whose providers refuse a conversation that holds a call that they did not make.

Etude makes no turn that such a model would refuse. One that its name does not give away is found
by its first refusal, which is remembered in the library while the request is repaired.
"""

import re
import time
from collections.abc import Sequence
from functools import partial

from etude.episodes.episode import Turn
from etude.episodes.values import Record, at
from etude.library.traffic.exchange import MAX_ERROR, Exchange
from etude.library.traffic.wire.anthropic import MESSAGES
from etude.library.traffic.wire.protocol import Forbidden, Wire
from etude.library.traffic.wire.repairs import repaired
from etude.llm.quirks import REFUSING_EVERY_TURN, Quirk, quirks_in, quirks_of
from etude.store.database import Store
from etude.store.transaction import Transaction

REMEMBERED_DAYS = 30
"""After this a model is tried again, since a gateway may have given its name to another."""
DAY = 24 * 60 * 60

REFUSING = {*REFUSING_EVERY_TURN, Quirk.OPENS_WITH_THINKING}
THINKING_VARIANT = re.compile(r"[-:]thinking", re.IGNORECASE)


class StrictModels:
    def __init__(self, store: Store) -> None:
        self._store = store

    def forbid(self, request: Record, wire: Wire, turns: Sequence[Turn]) -> None:
        """Raise Forbidden if the provider would refuse a turn of Etude's at this point."""
        model = str(request.get("model"))
        named, opening = quirks_of(model), _opening_turn(turns)
        thinks = at(request, "thinking", "type") != "disabled"
        if Quirk.NEEDS_SIGNATURES in named or (Quirk.NEEDS_REASONING in named and thinks):
            raise Forbidden("reasoning")
        if Quirk.NEEDS_SHORT_IDS in named:
            raise Forbidden("call_ids")
        is_unsigned = opening is None or opening.by_etude
        # Anthropic's own protocol shows the budget and the signature, and its module checks them.
        if is_unsigned and wire is not MESSAGES and _may_have_budget(request, named):
            raise Forbidden("reasoning")
        if self._remembered(model) & (REFUSING if is_unsigned else REFUSING_EVERY_TURN):
            raise Forbidden("refused_before")

    def heed(self, exchange: Exchange, refusal: bytes) -> tuple[str | None, Record | None]:
        """Remember a refusal of one of Etude's turns, and return the model and a repaired request.

        The model is None if the refusal has another cause, and the request if no repair is known.
        """
        quirks = quirks_in(refusal[:MAX_ERROR].decode(errors="replace")) & REFUSING
        if not quirks:
            return None, None
        request = exchange.request()
        if not any(turn.by_etude for turn in exchange.wire.turns(request)):
            return None, None
        model = str(request.get("model"))
        self._store.note(*(partial(_remember, model, quirk) for quirk in quirks))
        # A provider names one fault at a time, and a request is sent again only once.
        quirks |= self._remembered(model) & REFUSING_EVERY_TURN
        return model, repaired(request, exchange.wire, quirks)

    def _remembered(self, model: str) -> set[Quirk]:
        last_seen, since = self._store.quirks.last_seen(model), time.time() - REMEMBERED_DAYS * DAY
        return {quirk for quirk in REFUSING if last_seen.get(quirk, 0) > since}


def _remember(model: str, quirk: Quirk, db: Transaction) -> None:
    db.quirks.add(model, quirk, time.time())


def _opening_turn(turns: Sequence[Turn]) -> Turn | None:
    """Return the first of the assistant's turns since the user last spoke."""
    opening = None
    for turn in reversed(turns):
        if turn.role == "user":
            break
        if turn.role == "assistant":
            opening = turn
    return opening


def _may_have_budget(request: Record, named: set[Quirk]) -> bool:
    """Return whether a gateway may turn this OpenAI-style request into one with a thinking budget.

    LiteLLM and OpenRouter do so with an effort, for the Claude models that take a budget.
    """
    if at(request, "reasoning", "max_tokens") or at(request, "thinking", "budget_tokens"):
        return True
    if Quirk.OPENS_WITH_THINKING not in named:
        return False
    effort = request.get("reasoning_effort") or at(request, "reasoning", "effort")
    is_enabled = at(request, "reasoning", "enabled") or THINKING_VARIANT.search(request["model"])
    return effort not in (None, "none") or bool(is_enabled)
