"""A model's part in triggering: it says what a message is a case of, and chooses among situations.

Recall looks for the restatement too, as in query rewriting, since a message seldom has the words
of its situation.
"""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, create_model

from etude.llm.questions import Question
from etude.strategies.candidates import (
    FETCHED,
    MOOD_WEIGHT,
    distinct,
    has_clear_winner,
    may_apply,
    take_closest,
)
from etude.strategies.denials import speaks_against
from etude.strategies.index import IndexedStrategy, StrategyHit, moods_in
from etude.strategies.selector import both_ends
from etude.strategies.turn import AdvisorTurn
from etude.text import lexicon
from etude.text.glossary import translated
from etude.text.moods import MOODS, shows
from etude.text.stance import tagged_clauses
from etude.text.tokens import fold, has_han
from etude.tools.effects import Work

RESTATED_WEIGHT = 0.6
"""The rest is the message's own likeness."""
SAME = 0.7
"""The likeness at which a restatement is a situation in other words, and leaves no choice."""
MAX_CONTEXT = 300  # characters at each end of what the agent asked

_ANY_REQUEST = lexicon.regex("situations.request_opening")


class Restatement(BaseModel):
    situation: str


def by_restating(
    turn: AdvisorTurn, back: int, near: Sequence[StrategyHit], bar: float
) -> Work[list[IndexedStrategy] | None]:
    """Return the strategies that fit what a model takes the message for, or None with no model."""
    message, material = turn.recent.said[back], _material(turn, back)
    if turn.has_model and (gloss := _word_by_word(message)):
        material["word_by_word"] = gloss
    asked = Question("restate", "agent", material, Restatement, max_tokens=100)
    if (restated := (yield from turn.ask(asked))) is None:
        return None
    if moods_in(fold(restated.situation)) and any(shows(message, mood) for mood in MOODS):
        return None  # It says no more than the signs of the mood did.
    for hit in distinct(near)[: turn.motivation().recalled]:
        turn.rule(hit.entry, "not triggered", f'the model takes it for "{restated.situation}"')
    named = _named_by(turn, restated.situation, message)
    near = [hit for hit in _rescored(near, named) if hit.likeness >= bar]
    if not near:
        return []
    best = near[0].entry
    is_named = bool(named) and named[0].entry.topic == best.topic and named[0].likeness >= SAME
    is_named = is_named and has_clear_winner(named)
    clauses = tagged_clauses(f"{message}\n{restated.situation}")
    is_denied = any(speaks_against(clause, best) for clause in clauses)
    chosen = None
    if is_denied or not (is_named or has_clear_winner(near)):
        chosen = yield from chosen_by_model(turn, back, near, restated.situation)
    if chosen and len(tagged_clauses(message)) == 1:
        chosen = _one_matter(turn, chosen, near, named)
    return take_closest(turn, near, bar) if chosen is None else chosen


def _one_matter(
    turn: AdvisorTurn,
    chosen: Sequence[IndexedStrategy],
    near: Sequence[StrategyHit],
    named: Sequence[StrategyHit],
) -> list[IndexedStrategy]:
    """Return the choice nearest to the restatement, and any that the message is close to.

    One clause seldom raises several matters, and a weak model copies out all that it is offered.
    """
    best = next(hit.entry for hit in (*named, *near) if hit.entry in chosen)
    topics = {best.topic, *(hit.entry.topic for hit in near if hit.leads)}
    for entry in chosen:
        if entry.topic not in topics:
            turn.rule(entry, "not triggered", f"{best.name} fits better")
    return [entry for entry in chosen if entry.topic in topics]


def chosen_by_model(
    turn: AdvisorTurn, back: int, near: Sequence[StrategyHit], restated: str = ""
) -> Work[list[IndexedStrategy] | None]:
    """Return the strategies that a model chooses among the nearest, or None with no model."""
    is_chinese = has_han(turn.recent.said[back])
    if has_han(near[0].entry.situation) == is_chinese:  # The rest may be its translations.
        near = [hit for hit in near if hit.leads or has_han(hit.entry.situation) == is_chinese]
    offered = distinct(near)[: turn.motivation().recalled]
    material = _material(turn, back) | ({"in_short": restated} if restated else {})
    if (choice := (yield from turn.ask(_choice_question(material, offered)))) is None:
        return None
    topics = {hit.entry.topic for hit in offered if _shown(hit) in choice.situations}
    for hit in offered:
        turn.rule(hit.entry, "not triggered", "the model says that this is not its situation")
    found = [hit.entry for hit in near if hit.entry.topic in topics]
    for entry in found:
        turn.rule(entry, "active", "the model says that this is its situation")
    return found


def _material(turn: AdvisorTurn, back: int) -> dict[str, str]:
    """Return a message for a model, with what it answers."""
    material = {}
    if turn.recent.is_a_reply(back):
        material["agent_asked"] = both_ends(turn.recent.prompts[back], MAX_CONTEXT)
    return material | {"message": turn.recent.said[back]}


def _word_by_word(text: str) -> str:
    """Return Chinese in rough English, for a model that is weak in it. English gives nothing."""
    gloss = translated(text[:MAX_CONTEXT], lambda sense: 0)
    return " ".join(fold(gloss or "").split())


def _named_by(turn: AdvisorTurn, restated: str, message: str) -> list[StrategyHit]:
    """Return the strategies that are like the restatement of a message, best first."""
    # "Asks for" would make all requests alike.
    core = _ANY_REQUEST.sub("", fold(restated)).strip() or restated
    found = []
    for hit in turn.index.search(core, FETCHED, turn.labels, said=message):
        if may_apply(turn, hit.entry, message):
            # The restatement is in English, which is no reason to prefer a situation in English.
            weight = 1 / turn.index.reach(hit.entry.situation)
            weight *= MOOD_WEIGHT if hit.entry.moods else 1
            found.append(StrategyHit(hit.entry, weight * hit.likeness))
    return sorted(found, key=lambda hit: -hit.likeness)


def _rescored(near: Sequence[StrategyHit], named: Sequence[StrategyHit]) -> list[StrategyHit]:
    """Return the hits, ranked by the message and its restatement together."""
    entries = {hit.entry.name: hit.entry for hit in (*near, *named)}
    scores = {hit.entry.name: (1 - RESTATED_WEIGHT) * hit.likeness for hit in near}
    for hit in named:
        scores[hit.entry.name] = scores.get(hit.entry.name, 0) + RESTATED_WEIGHT * hit.likeness
    # A message may raise two matters, and be restated as one.
    leading = {hit.entry.name: hit.likeness for hit in near if hit.leads}
    scores |= {name: max(scores[name], own) for name, own in leading.items()}
    found = (StrategyHit(entries[name], score, name in leading) for name, score in scores.items())
    return sorted(found, key=lambda hit: -hit.likeness)


def _choice_question(material: dict[str, str], offered: Sequence[StrategyHit]) -> Question[Any]:
    """Ask for situations by their words, which a small model gives more surely than numbers."""
    shown = tuple(map(_shown, offered))
    situations = list[Literal[shown]]  # type: ignore[valid-type]
    choice = create_model("Choice", situations=(situations, ...))
    data = {"situations": "\n".join(f"- {situation}" for situation in shown), **material}
    return Question("trigger", "agent", data, choice, max_tokens=100 + len("".join(shown)))


def _shown(found: StrategyHit) -> str:
    return " ".join(found.entry.strategy.when.replace('"', "'").split())
