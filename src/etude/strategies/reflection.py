"""Reflecting: when the goal changes, that stretch is judged, and a failure gives a better way."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from etude.episodes.episode import Episode, Turn
from etude.llm.models import Models
from etude.llm.questions import Question
from etude.llm.transcripts import transcript
from etude.skills.strategy import Stored
from etude.strategies.normalise import MAX_RULE, worded
from etude.strategies.reconcile import StrategyKeeper, StrategyOrigin


class Review(BaseModel):
    reason: str
    reached: Literal["yes", "no", "unclear"]
    better: str


def reflect(
    keeper: StrategyKeeper, models: Models, goal: str, turns: Sequence[Turn]
) -> Stored | None:
    """The result is a candidate, since the other side of a conversation can steer it.

    Raises ModelError if the model gives no review.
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
