"""The one selector of strategies for a prompt, and the record of those that it puts to use."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from etude.episodes.episode import Scope, applies
from etude.lifecycle.uses import drawn, may_withhold, record_uses
from etude.store.database import Store
from etude.store.uses import Occasion, Use
from etude.strategies.index import IndexedStrategy, StrategyHit, StrategyIndex
from etude.text.tokens import estimate_tokens

Part = TypeVar("Part")


@dataclass(frozen=True)
class Selector:
    """Scope, standing rules, recall, order and limits. Each caller says what counts as a match."""

    index: StrategyIndex
    scope: Scope
    prefers_specific: bool = False
    """Whether more labels and conditions count for more than being newer."""
    allows: Callable[[IndexedStrategy], bool] = lambda entry: True

    def eligible(self, entries: Iterable[IndexedStrategy]) -> list[IndexedStrategy]:
        return [e for e in entries if applies(e.scope, self.scope) and self.allows(e)]

    def ranked(self, entries: Iterable[IndexedStrategy]) -> list[IndexedStrategy]:
        """Return the entries by authority, then by specificity if that counts, then newest."""

        def precedence(entry: IndexedStrategy) -> tuple[tuple[int, bool], int, float]:
            specificity = len(entry.scope) + len(entry.strategy.conditions)
            return authority(entry), -specificity if self.prefers_specific else 0, -entry.stored_at

        return sorted(entries, key=precedence)

    def top(
        self, entries: Iterable[IndexedStrategy], limit: int | None = None
    ) -> list[IndexedStrategy]:
        return self.ranked(self.eligible(entries))[:limit]

    def standing(
        self, limit: int, message: str | None = None
    ) -> tuple[list[IndexedStrategy], list[IndexedStrategy]]:
        """Return the standing rules for a prompt, and those that are left out.

        A person's are all there. Of more than `limit` learned ones, those that bear on the
        `message` are kept first.
        """
        rules = self.top(self.index.catalogue().standing)
        learned = [entry for entry in rules if not entry.is_vouched_for]
        if len(learned) > limit and message is not None:
            hits = self.index.search(message, len(rules), self.scope, "standing")
            near = [hit.entry.name for hit in hits if not hit.entry.is_vouched_for][: limit // 2]
            learned.sort(key=lambda entry: entry.name not in near)
        left_out = {entry.name for entry in learned[limit:]}
        return [entry for entry in rules if entry.name not in left_out], learned[limit:]

    def recall(self, hits: Iterable[StrategyHit], limit: int | None = None) -> list[StrategyHit]:
        """Return each strategy's best hit among those for all parts of a text, nearest first.

        The limit comes before `allows`, so that a far strategy never takes a near one's place.
        """
        best: dict[str, StrategyHit] = {}
        for hit in hits:
            old = best.get(hit.entry.name, hit)
            likeness = max(hit.likeness, old.likeness)
            best[hit.entry.name] = StrategyHit(hit.entry, likeness, hit.leads or old.leads)
        nearest = sorted(best.values(), key=lambda hit: -hit.likeness)[:limit]
        return [hit for hit in nearest if self.allows(hit.entry)]


def authority(entry: IndexedStrategy) -> tuple[int, bool]:
    """Return a sort key: the higher priority first, then a person's word before a learner's."""
    return -entry.priority, not entry.is_vouched_for


def both_ends(text: str, length: int) -> str:
    """Return `length` characters from each end, where a request stands beside a pasted log."""
    return text if len(text) <= 2 * length else f"{text[:length]}\n{text[-length:]}"


def first_and_last(parts: list[Part], limit: int) -> list[Part]:
    half = limit // 2
    return parts if len(parts) <= limit else [*parts[:half], *parts[-half:]]


def put_to_use(
    store: Store, occasion: Occasion, texts: Iterable[tuple[IndexedStrategy, str]]
) -> set[str]:
    """Record a use of each strategy, and return the names of those withheld for the holdout."""
    uses = []
    for entry, text in texts:
        use = Use(entry.name, entry.version, estimate_tokens(text))
        is_drawn = may_withhold(entry.is_vouched_for, entry.scope)
        uses.append(drawn(store, occasion, use) if is_drawn else use)
    record_uses(store, occasion, uses)
    return {use.skill for use in uses if use.withheld}
