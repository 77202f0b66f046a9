"""Being told: by a person who may set the rules, or in passing by whoever is talking."""

import re
from dataclasses import replace

from etude.errors import EtudeError
from etude.progress import Progress, silently
from etude.skills.strategy import Stored
from etude.strategies.normalise import MAX_RULE, checked_rules, normalise
from etude.strategies.parse import as_strategy, split
from etude.strategies.reconcile import StrategyKeeper, StrategyOrigin
from etude.text.clauses import is_question, sentences

NOTICED = StrategyOrigin("conversation", "Said in a conversation.", is_candidate=True)

_FOR_GOOD = re.compile(
    r"""(?ix)^(?:please\ )?(?:always|never(?!\ (?:mind|again)))\ (?!\w+ed\b)
    |\b(?:from\ now\ on|in\ (?:the\ )?future|going\ forward|whenever|(?:every|each|next)\ time)\b
    |^(?:when|if)\ i\ (?:ask|say)\b|以后|今后|每当|每次|下次|从现在起|始终"""
)
# "Every time I log in, it crashes" is a complaint.
_REPORTS = re.compile(
    r"(?i)(?:i|it|we|they|s?he|the|my|there|this|that|nothing)\b|[我它都]|总是?[会出]"
)


def teach(
    keeper: StrategyKeeper, text: str, priority: int | None = None, progress: Progress = silently
) -> list[Stored]:
    if priority is not None and (isinstance(priority, bool) or not isinstance(priority, int)):
        raise EtudeError(f"A priority is a whole number, such as 1 or -1, and not {priority!r}.")
    rules, taught = checked_rules(text), []
    for done, rule in enumerate(rules):
        progress("Teaching", done, len(rules))
        strategy = normalise(rule, keeper.models)
        if priority is not None:
            strategy = strategy.model_copy(update={"priority": priority})
        taught.append(keeper.tell(strategy))
    return taught


def notice(keeper: StrategyKeeper, message: str, most: int) -> list[Stored]:
    """Instructions for later, as candidates in the keeper's scope. No model reads them."""
    noticed, keeper = [], replace(keeper, models=None)
    said = [one for one in sentences(message) if len(one) <= MAX_RULE and _FOR_GOOD.search(one)]
    for rule in said[:most]:
        rule = keeper.store.redactor().text(rule)
        if (parts := split(rule)) and not is_question(rule) and not _REPORTS.match(parts.do):
            noticed.append(keeper.offer(as_strategy(rule, parts), NOTICED))
    return list(filter(None, noticed))
