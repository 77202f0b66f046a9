"""Recording the strategies that go into a prompt."""

from collections.abc import Iterable

from etude.lifecycle.uses import drawn, may_withhold, record_uses
from etude.llm.transcripts import estimate_tokens
from etude.store.database import Store
from etude.store.uses import Occasion, Use
from etude.strategies.index import IndexedStrategy


def put_to_use(
    store: Store, occasion: Occasion, texts: Iterable[tuple[IndexedStrategy, str]]
) -> set[str]:
    """Record a use of each, and name those that this conversation goes without, for the holdout."""
    uses = []
    for entry, text in texts:
        use = Use(entry.name, entry.version, estimate_tokens(text))
        is_drawn = may_withhold(entry.is_vouched_for, entry.scope)
        uses.append(drawn(store, occasion, use) if is_drawn else use)
    record_uses(store, occasion, uses)
    return {use.skill for use in uses if use.withheld}
