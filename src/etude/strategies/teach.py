"""Strategies that a person teaches, and those that a user asks for in passing."""

from collections.abc import Sequence
from dataclasses import replace

from etude.episodes.episode import applies
from etude.errors import EtudeError
from etude.memory.reconcile import fingerprint
from etude.progress import Progress, silently
from etude.skills.strategy import ALWAYS, Stored, Strategy
from etude.strategies.normalise import MAX_RULE, checked_rules, normalise
from etude.strategies.parse import as_strategy, split
from etude.strategies.reconcile import StrategyKeeper, StrategyOrigin

NOTICED = StrategyOrigin("conversation", "Said in a conversation.", is_candidate=True)

MAX_STANDING = 6000
"""The characters of a person's standing rules in one prompt."""


def teach(
    keeper: StrategyKeeper, text: str, priority: int | None = None, progress: Progress = silently
) -> list[Stored]:
    if priority is not None and (isinstance(priority, bool) or not isinstance(priority, int)):
        raise EtudeError(f"A priority is a whole number, such as 1 or -1, and not {priority!r}.")
    rules, taught = checked_rules(text), []
    if (redacted := keeper.store.redactor().text(text)) != text:
        rules = checked_rules(redacted)
    strategies = []
    for done, rule in enumerate(rules):
        progress("Reading", done, len(rules))
        strategies.append(normalise(rule, keeper.models))
    _check_room(keeper, strategies)
    for done, strategy in enumerate(strategies):
        progress("Teaching", done, len(strategies))
        if priority is not None:
            strategy = strategy.model_copy(update={"priority": priority})
        taught.append(keeper.tell(strategy))
    return taught


def notice(keeper: StrategyKeeper, instructions: Sequence[str]) -> list[Stored]:
    """Store a user's instructions as candidates, for the operator. No model reads them."""
    noticed, keeper = [], replace(keeper, models=None)
    for rule in instructions:
        if len(rule) <= MAX_RULE and (parts := split(rule)):
            noticed.append(keeper.offer(as_strategy(rule, parts), NOTICED))
    return list(filter(None, noticed))


def _check_room(keeper: StrategyKeeper, strategies: Sequence[Strategy]) -> None:
    """Raise EtudeError unless a prompt can hold these standing rules beside the others."""
    new = {fingerprint(rule.words): rule.words for rule in strategies if rule.when == ALWAYS}
    if not new:
        return
    standing = [entry for entry in keeper.index.catalogue().standing if entry.is_vouched_for]
    # A rule also joins the prompts of each narrower scope.
    scopes = {frozenset({**entry.scope, **keeper.scope}.items()) for entry in standing}
    for labels in scopes | {frozenset(keeper.scope.items())}:
        held = (entry.strategy.words for entry in standing if applies(entry.scope, dict(labels)))
        known = {fingerprint(words): words for words in held}
        size = sum(map(len, (known | new).values()))
        if size > MAX_STANDING and new.keys() - known.keys():
            raise EtudeError(
                f"Standing rules join every prompt, so they hold at most {MAX_STANDING:,} "
                f"characters in all, and these would make {size:,}. Nothing was taught. Retire "
                'some with `etude retire`, or say when a rule applies: "When …, …".'
            )
