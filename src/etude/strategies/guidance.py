"""Strategies for Etude's own model calls: "When you judge a refund, check the amount"."""

import re
from typing import Any

from etude.episodes.episode import Scope
from etude.llm.prompt_text import as_json, text_of
from etude.llm.questions import NextTurn, Question
from etude.store.database import Store
from etude.strategies.index import StrategyIndex
from etude.strategies.selector import Selector
from etude.text import lexicon
from etude.text.clauses import telling_words

MAX_STRATEGIES = 3
MAX_MATERIAL = 50_000  # characters

ACTIVITIES = lexicon.patterns("activities")
"""By a prompt's name or a role. Any other prompt goes by its own name: "when you reconcile"."""
SAME_ACTIVITY = {"repair": "plan", "background": "plan", "strategise": "plan"}
_ANYTHING = telling_words(lexicon.text("situations.any_subject"))


def strategies_for(
    asked: Question[Any] | NextTurn, index: StrategyIndex, store: Store
) -> list[str]:
    """Return the strategies whose situation names this model call's activity and subject.

    Only what a person wrote or approved may steer, or a learner could sway its own judge.
    """
    names = {SAME_ACTIVITY.get(asked.prompt, asked.prompt), asked.role}
    verbs = "|".join(ACTIVITIES.get(name, re.escape(name)) for name in sorted(names))
    doing = re.compile(rf"(?:{lexicon.pattern('situations.progressive')})?(?:{verbs})(?![a-z])(.*)")
    subjects = [
        (entry, telling_words(found[1]) - _ANYTHING)
        for entry in index.catalogue().about_itself
        if (found := doing.match(entry.situation))
    ]
    if not subjects:
        return []
    turns = map(text_of, asked.turns) if isinstance(asked, NextTurn) else ()
    material = " ".join([*turns, as_json(asked.data).replace("\\n", " ")])[:MAX_MATERIAL]
    present, selector = telling_words(material), Selector(index, _shared_scope(asked, store))
    fitting = [entry for entry, about in subjects if about <= present]
    return [entry.strategy.words for entry in selector.top(fitting, MAX_STRATEGIES)]


def _shared_scope(asked: Question[Any] | NextTurn, store: Store) -> Scope:
    """Return the labels that all of the question's episodes share."""
    with store.reading() as db:
        sources = sorted(asked.sources) if isinstance(asked, Question) else []
        labels = [set(episode.scope.items()) for episode in db.episodes.load(sources)]
    return dict(set.intersection(*labels)) if labels else {}
