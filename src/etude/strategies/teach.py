"""Strategies that a person teaches, that are said in passing, or that a failure suggests."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel

from etude.episodes.episode import Episode, Turn
from etude.errors import EtudeError
from etude.llm.models import Models
from etude.llm.questions import Question
from etude.llm.transcripts import transcript
from etude.progress import Progress, silently
from etude.skills.strategy import Stored
from etude.strategies.normalise import MAX_RULE, checked_rules, normalise, worded
from etude.strategies.parse import as_strategy, split
from etude.strategies.reconcile import StrategyKeeper, StrategyOrigin
from etude.text import lexicon
from etude.text.clauses import is_question, sentences

NOTICED = StrategyOrigin("conversation", "Said in a conversation.", is_candidate=True)

_FOR_GOOD = lexicon.regex("rules.for_good", re.IGNORECASE)
# "Every time I log in, it crashes" is a complaint.
_REPORTS = lexicon.regex("rules.reports", re.IGNORECASE)


def teach(
    keeper: StrategyKeeper, text: str, priority: int | None = None, progress: Progress = silently
) -> list[Stored]:
    if priority is not None and (isinstance(priority, bool) or not isinstance(priority, int)):
        raise EtudeError(f"A priority is a whole number, such as 1 or -1, and not {priority!r}.")
    rules, taught = checked_rules(text), []
    if (redacted := keeper.store.redactor().text(text)) != text:
        rules = checked_rules(redacted)
    for done, rule in enumerate(rules):
        progress("Teaching", done, len(rules))
        strategy = normalise(rule, keeper.models)
        if priority is not None:
            strategy = strategy.model_copy(update={"priority": priority})
        taught.append(keeper.tell(strategy))
    return taught


def notice(keeper: StrategyKeeper, message: str, most: int) -> list[Stored]:
    """Store a message's instructions for later as candidates. No model reads them."""
    noticed, keeper = [], replace(keeper, models=None)
    said = [rule for rule in sentences(message) if len(rule) <= MAX_RULE and _FOR_GOOD.search(rule)]
    for rule in said[:most]:
        rule = keeper.store.redactor().text(rule)
        if (parts := split(rule)) and not is_question(rule) and not _REPORTS.match(parts.do):
            noticed.append(keeper.offer(as_strategy(rule, parts), NOTICED))
    return list(filter(None, noticed))


class Review(BaseModel):
    reason: str
    reached: Literal["yes", "no", "unclear"]
    better: str


def reflect(
    keeper: StrategyKeeper, models: Models, goal: str, turns: Sequence[Turn]
) -> Stored | None:
    """Have a model review the work on a goal, and return a better way if the goal was missed.

    It is stored as a candidate, since the other side of a conversation can steer it. Raises
    ModelError if the model gives no review.
    """
    stretch = keeper.store.redactor().episode(Episode(turns=tuple(turns)))
    data = {"goal": goal, "conversation": transcript(stretch, models.prompt_tokens)}
    # Asked as the agent, whose replies are not kept: no stored episode would erase this one.
    review = models.ask(Question("review", "agent", data, Review, max_tokens=300))
    if review.reached != "no" or not review.better.strip(" .。") or len(review.better) > MAX_RULE:
        return None
    origin = StrategyOrigin(
        "reflection", f"From a failure: {review.reason[:300]}", is_candidate=True
    )
    return keeper.offer(worded(goal, review.better, is_goal=False), origin)
