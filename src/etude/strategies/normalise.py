"""From what someone said to strategies. A model is asked only about what code cannot split."""

import logging
import re
from typing import Literal

from pydantic import BaseModel, Field

from etude.errors import EtudeError
from etude.llm.models import ModelError, Models
from etude.llm.questions import Question
from etude.skills.body import Phrase
from etude.skills.strategy import Channel, Strategy
from etude.strategies.parse import SentenceParts, as_strategy, rules_in, split
from etude.text import lexicon
from etude.text.clauses import telling_words
from etude.text.decoding import storable
from etude.text.tokens import has_han

MAX_RULE = 1000  # characters
MAX_TEXT = 1_000_000

_OPENING = lexicon.regex("rules.frame", re.IGNORECASE)


class Normalised(BaseModel):
    when: Phrase
    conditions: list[Phrase] = Field(max_length=3)
    do: Phrase
    kind: Literal["goal", "how"]
    channel: Channel


def checked_rules(text: str) -> list[str]:
    """Return the rules in a text, or raise EtudeError if any of them cannot be a strategy."""
    example = 'such as "When a customer is angry, apologise first."'
    if not isinstance(text, str):
        raise EtudeError(f"A strategy is a sentence, {example} This is a {type(text).__name__}.")
    if len(text) > MAX_TEXT:
        raise EtudeError(f"Teach at most {MAX_TEXT:,} characters at a time.")
    rules = rules_in(storable(text).replace("\0", "").lstrip("\ufeff"))
    if not rules:
        raise EtudeError(f"The sentence is empty. Say when to do what, {example}")
    if len(longest := max(rules, key=len)) > MAX_RULE:
        raise EtudeError(
            f'A strategy holds at most {MAX_RULE:,} characters, and "{longest[:40]}…" has '
            f"{len(longest):,}. Split it, or add it as a guide with `etude add`."
        )
    return rules


def normalise(rule: str, models: Models | None = None) -> Strategy:
    """Return a rule as a strategy. One that cannot be split has all its words as its situation."""
    if parts := split(rule):
        return as_strategy(rule, parts)
    if models and models.has("learner"):
        try:
            reply = models.ask(Question("normalise", "learner", {"sentence": rule}, Normalised))
        except ModelError as error:
            logging.getLogger("etude").warning("etude: The sentence is kept whole. %s", error)
        else:
            # A condition that the author never set would hold the strategy back for ever.
            conditions = tuple(c for c in reply.conditions if _is_part_of(rule, c, reply))
            parts = SentenceParts(reply.when, reply.do, reply.kind, conditions)
            return as_strategy(rule, parts, reply.channel)
    return as_strategy(rule, SentenceParts(rule, rule))


def worded(when: str, do: str, *, is_goal: bool = True) -> Strategy:
    """Return a strategy that a model gave in parts, worded as a person would have said it."""
    when, do = (" ".join(text.split()).rstrip(",.:，。：") for text in (when, do))
    when = _OPENING.sub("", when) or when
    form = lexicon.phrases_like(when)["when_do" if is_goal else "to_do"]
    words = form.format(when, do) if has_han(when) else form.format(_lowered(when), _lowered(do))
    return as_strategy(words, SentenceParts(when, do, "goal" if is_goal else "how"))


def _is_part_of(rule: str, condition: str, reply: Normalised) -> bool:
    own = telling_words(condition)
    return own <= telling_words(rule) and bool(own - telling_words(f"{reply.when} {reply.do}"))


def _lowered(text: str) -> str:
    return text[0].lower() + text[1:] if text[1:2].islower() else text
