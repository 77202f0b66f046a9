"""Reflection: a goal that failed suggests a better way, which may come to serve every user.

The other side of a conversation can steer the lesson. So it waits until a person approves it, or
until the failures of several users have suggested it.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel

from etude.episodes.episode import Episode, Scope, Turn, scope_key
from etude.llm.models import Models
from etude.llm.questions import Question
from etude.llm.transcripts import transcript
from etude.memory.reconcile import fingerprint
from etude.skills.rarity import MIN_TASKS, terms_in, texts_of
from etude.skills.strategy import Stored, Strategy
from etude.store.facts import Fact, user_in
from etude.strategies.normalise import MAX_RULE, worded
from etude.strategies.reconcile import StrategyKeeper, StrategyOrigin
from etude.text import glossary
from etude.text.clauses import is_negative, telling_words
from etude.text.tokens import fold, has_han

MIN_USERS = MIN_TASKS
SAME_LESSON = 0.6
"""The Jaccard similarity of two wordings of one lesson."""

AUTHOR = "reflection"
_FROM_A_FAILURE = StrategyOrigin(AUTHOR, "From a goal that was not reached.", is_candidate=True)
_BORNE_OUT = StrategyOrigin(AUTHOR, f"From goals that were not reached with {MIN_USERS} users.")
_NAME = re.compile(r"(?<![.!?] )(?<!^)\b[A-Z][\w'’-]+")
_MARKER = re.compile(r"\d|@|[<\[]")


class Review(BaseModel):
    reason: str
    reached: Literal["yes", "no", "unclear"]
    better: str


def reflect(
    keeper: StrategyKeeper, models: Models, goal: str, turns: Sequence[Turn], scope: Scope
) -> Stored | None:
    """Have a model review the work on a goal, and store a better way if the goal was missed.

    A lesson with any detail of the conversation stays in the keeper's scope, which is its user's.
    Raises ModelError if the model gives no review.
    """
    stretch = keeper.store.redactor().episode(Episode(turns=tuple(turns), scope=dict(scope)))
    data = {"goal": goal, "conversation": transcript(stretch, models.prompt_tokens)}
    # Asked as the agent, whose replies are not kept: no stored episode would erase this one.
    review = models.ask(Question("review", "agent", data, Review, max_tokens=300))
    if review.reached != "no" or not review.better.strip(" .。") or len(review.better) > MAX_RULE:
        return None
    lesson = worded(goal, review.better, is_goal=False)
    if _has_details(review.better, goal, stretch):
        return keeper.offer(lesson, _FROM_A_FAILURE)
    shared = replace(keeper, scope={k: v for k, v in scope.items() if k != "user"}, models=None)
    if user_in(scope) and (agreed := _vote(shared, goal, lesson, scope)):
        return shared.promote(worded(goal, agreed, is_goal=False), _BORNE_OUT)
    return shared.offer(lesson, _FROM_A_FAILURE)


def _has_details(lesson: str, goal: str, stretch: Episode) -> bool:
    """Return whether a lesson has a name, a code or a long number, which may be someone's own."""
    if _NAME.search(lesson.strip()) or any(map(_MARKER.search, terms_in(lesson))):
        return True
    said = list(texts_of(stretch))
    named = {fold(name) for text in said for name in _NAME.findall(text)}
    named |= terms_in(stretch.scope.get("user", ""))
    repeated = terms_in(lesson) & terms_in("\n".join(said)) - terms_in(goal)
    return any(term in named or _is_a_chinese_name(term) for term in repeated)


def _is_a_chinese_name(term: str) -> bool:
    if not has_han(term) or len(term) < 2:
        return False
    return glossary.opens_with_a_surname(term) and not glossary.is_word(term)


def _vote(keeper: StrategyKeeper, goal: str, lesson: Strategy, scope: Scope) -> str | None:
    """Note that a user's failure suggests a lesson, and return its wording once enough have.

    The wording is the medoid, so that one user cannot slip words into what the others bear out.
    A vote is stored beside the user's facts, and is forgotten with them.
    """
    owner = f"lessons {fingerprint(f'{goal} {scope_key(scope)}')}"
    action = keeper.store.redactor().text(lesson.do)
    with keeper.store.writing() as db:
        votes = [v for v in db.facts.load(owner=owner) if _overlap(v.text, action) >= SAME_LESSON]
        if all(user_in(vote.scope) != user_in(scope) for vote in votes):
            votes.append(db.facts.add(Fact(action, owner, dict(scope), "agent", source=AUTHOR)))
    if len({user_in(vote.scope) for vote in votes}) < MIN_USERS:
        return None
    wordings = [vote.text for vote in votes[:MIN_USERS]]
    return max(wordings, key=lambda own: sum(_overlap(own, other) for other in wordings))


def _overlap(first: str, second: str) -> float:
    if is_negative(first) != is_negative(second):
        return 0
    ours, theirs = telling_words(first), telling_words(second)
    return len(ours & theirs) / max(len(ours | theirs), 1)
