"""Step 1: which strategies the working memory calls to mind.

Recall narrows them to a few `candidates`. Where likeness leaves a doubt, a model, if there is one,
says what the message is a case of. Recall looks for that too, and the model chooses among what it
finds. A message that raises nothing leaves the earlier goals in force.
"""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, create_model

from etude.llm.questions import Question
from etude.strategies.candidates import (
    FAINT,
    FETCHED,
    MOOD_WEIGHT,
    alike,
    candidates_for,
    distinct,
    may_apply,
    riders,
)
from etude.strategies.denials import speaks_against
from etude.strategies.index import AS_GOOD, CLOSE, IndexedStrategy, StrategyHit
from etude.strategies.persistence import changes_the_subject, ends_any_goal, still_open
from etude.strategies.selector import both_ends
from etude.strategies.turn import AdvisorTurn
from etude.text import lexicon
from etude.text.clauses import telling_words
from etude.text.glossary import translated
from etude.text.moods import MOODS, shows
from etude.text.stance import tagged_clauses
from etude.text.tokens import fold, has_han
from etude.tools.effects import Work

RESTATED_WEIGHT = 0.6
"""The rest is the message's own likeness."""
LOOKS_BACK = 3
"""The messages that are searched for an open goal, in a conversation that has no id."""
MAX_CONTEXT = 300  # characters at each end of what the agent asked

_ANY_REQUEST = lexicon.regex("situations.request_opening")


class Restatement(BaseModel):
    situation: str


def triggered(turn: AdvisorTurn) -> Work[list[IndexedStrategy]]:
    """Return the strategies that a message, an open goal, an error or a draft calls for."""
    recent = turn.recent
    found = (yield from _raised_by(turn, 0, may_ask=True)) if recent.said else []
    if recent.said and all(entry.moods for entry in found):
        found += yield from _raised_earlier(turn, found)
    if recent.error:
        found += _take_closest(turn, alike(turn, recent.error), turn.index.bar(turn.labels))
    if recent.draft:
        for entry in turn.selector.eligible(turn.index.catalogue().by_length):
            found.append(entry)
            turn.rule(entry, "active", "it watches the length of the draft")
    return list({entry.name: entry for entry in found}.values())


def _raised_by(turn: AdvisorTurn, back: int, may_ask: bool) -> Work[list[IndexedStrategy]]:
    found = _by_mood(turn, turn.recent.said[back])
    return found + (yield from _by_likeness(turn, back, bool(found), may_ask))


def _raised_earlier(
    turn: AdvisorTurn, raised: Sequence[IndexedStrategy]
) -> Work[list[IndexedStrategy]]:
    """Return the goals that are still open: those in the state, or else in the last messages."""
    if changes_the_subject(turn.recent):
        return []
    if goal := turn.state.goal:
        entries = turn.index.catalogue().entries
        kept = turn.selector.eligible(entries[name] for name in goal.names if name in entries)
        found = still_open(turn, [entry for entry in kept if entry not in raised], since=1)
        turn.carried = {entry.name for entry in found}
        return found
    is_answering = turn.recent.is_a_reply() and not raised
    reach = int(is_answering) if turn.is_followed else LOOKS_BACK
    for back in range(1, 0 if turn.asked else min(reach + 1, len(turn.recent.said))):
        if ends_any_goal(turn, back - 1):
            break
        rulings, is_answered = dict(turn.rulings), is_answering and back == 1
        found = yield from _raised_by(turn, back, may_ask=is_answered)
        turn.rulings = rulings  # Those of an earlier message would mislead `why`.
        if found := [entry for entry in found if is_answered or entry.is_goal]:
            turn.topical = back + 1
            return still_open(turn, found, since=back)
    return []


def _by_mood(turn: AdvisorTurn, message: str) -> list[IndexedStrategy]:
    found, entries = [], turn.selector.eligible(turn.index.catalogue().by_mood)
    for mood in (mood for mood in MOODS if entries and shows(message, mood)):
        fitting = [entry for entry in entries if mood in entry.moods]
        spoken = [entry for entry in fitting if has_han(entry.situation) == has_han(message)]
        for entry in fitting:
            turn.rule(entry, "not triggered", "one for this mood is in the user's language")
        for entry in spoken or fitting:
            turn.rule(entry, "active", f"the user is {mood.label}")
            found.append(entry)
    return found


def _by_likeness(
    turn: AdvisorTurn, back: int, is_explained: bool, may_ask: bool
) -> Work[list[IndexedStrategy]]:
    """Return the strategies whose situation a message is a case of.

    A message that a mood or a denial explains must be a clearer case of anything else.
    """
    candidates = candidates_for(turn, back)
    bar = turn.index.bar(turn.labels, turn.recent.said[back])
    near = candidates.near
    doubted = [hit for hit in candidates.doubted if hit.likeness >= FAINT * bar]
    bar = (bar + CLOSE) / 2 if is_explained or candidates.is_aside else bar
    for hit in distinct(near)[: turn.motivation().recalled]:
        reason = f"its likeness is {hit.likeness:.2f}, and {bar:.2f} is needed"
        if hit.likeness >= bar:
            reason = f"its likeness is {hit.likeness:.2f}, and {near[0].entry.name} fits better"
        turn.rule(hit.entry, "not triggered", reason)
    chosen = None
    if may_ask and doubted:
        plausible = [*doubted, *(hit for hit in near if hit.likeness >= bar)]
        chosen = yield from _chosen(turn, back, turn.selector.recall(plausible))
    elif may_ask and near and near[0].likeness >= FAINT * bar and not _has_clear_winner(near):
        chosen = yield from _by_restating(turn, back, near, bar)
    return _take_closest(turn, near, bar) if chosen is None else chosen


def _by_restating(
    turn: AdvisorTurn, back: int, near: Sequence[StrategyHit], bar: float
) -> Work[list[IndexedStrategy] | None]:
    """Return the strategies that fit what a model takes the message for, or None with no model."""
    asked = Question("restate", "agent", _material(turn, back), Restatement, max_tokens=100)
    if (restated := (yield from turn.ask(asked))) is None:
        return None
    for hit in distinct(near)[: turn.motivation().recalled]:
        turn.rule(hit.entry, "not triggered", f'the model takes it for "{restated.situation}"')
    rescored = _rescored(turn, near, turn.recent.said[back], restated.situation)
    near = [hit for hit in rescored if hit.likeness >= bar]
    clauses, chosen = tagged_clauses(f"{turn.recent.said[back]}\n{restated.situation}"), None
    is_denied = near and any(speaks_against(clause, near[0].entry) for clause in clauses)
    if near and (is_denied or not _has_clear_winner(near)):
        chosen = yield from _chosen(turn, back, near, restated.situation)
    return _take_closest(turn, near, bar) if chosen is None else chosen


def _chosen(
    turn: AdvisorTurn, back: int, near: Sequence[StrategyHit], restated: str = ""
) -> Work[list[IndexedStrategy] | None]:
    """Return the strategies that a model chooses among the nearest, or None with no model."""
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
    """Return a message for a model, with what it answers, and a gloss for one weak in Chinese."""
    message, material = turn.recent.said[back], {}
    if turn.recent.is_a_reply(back):
        material["agent_asked"] = both_ends(turn.recent.prompts[back], MAX_CONTEXT)
    material["message"] = message
    if turn.has_model and (gloss := translated(message[:MAX_CONTEXT], lambda sense: 0)):
        material["word_by_word"] = " ".join(fold(gloss).split())
    return material


def _rescored(
    turn: AdvisorTurn, near: Sequence[StrategyHit], message: str, restated: str
) -> list[StrategyHit]:
    """Return the hits, ranked by the message and its restatement together."""
    # "Asks for" would make all requests alike.
    core = _ANY_REQUEST.sub("", fold(restated)).strip() or restated
    entries = {hit.entry.name: hit.entry for hit in near}
    scores = {hit.entry.name: (1 - RESTATED_WEIGHT) * hit.likeness for hit in near}
    for hit in turn.index.search(core, FETCHED, turn.labels, said=message):
        if may_apply(turn, hit.entry, message):
            entries[hit.entry.name] = hit.entry
            weight = RESTATED_WEIGHT * (MOOD_WEIGHT if hit.entry.moods else 1)
            scores[hit.entry.name] = scores.get(hit.entry.name, 0) + weight * hit.likeness
    # A message may raise two matters, and be restated as one.
    leading = {hit.entry.name: hit.likeness for hit in near if hit.leads}
    scores |= {name: max(scores[name], own) for name, own in leading.items()}
    found = (StrategyHit(entries[name], score, name in leading) for name, score in scores.items())
    return sorted(found, key=lambda hit: -hit.likeness)


def _take_closest(
    turn: AdvisorTurn, near: Sequence[StrategyHit], bar: float
) -> list[IndexedStrategy]:
    if not near or near[0].likeness < bar:
        return []
    found = [hit for hit in near if hit.leads or hit.entry.topic == near[0].entry.topic]
    recent = turn.recent
    riding = riders(found, telling_words(" ".join([*recent.said[:2], recent.error or ""])))
    for hit in found:
        if better := riding.get(hit.entry.topic):
            turn.rule(hit.entry, "not triggered", f"{better.name} fits better")
        else:
            turn.rule(hit.entry, "active", f"its likeness is {hit.likeness:.2f}")
    return [hit.entry for hit in found if hit.entry.topic not in riding]


def _has_clear_winner(near: Sequence[StrategyHit]) -> bool:
    best, *others = (hit.likeness for hit in distinct(near))
    return best >= CLOSE and all(other < AS_GOOD * best for other in others)


def _choice_question(material: dict[str, str], offered: Sequence[StrategyHit]) -> Question[Any]:
    """Ask for situations by their words, which a small model gives more surely than numbers."""
    shown = tuple(map(_shown, offered))
    situations = list[Literal[shown]]  # type: ignore[valid-type]
    choice = create_model("Choice", situations=(situations, ...))
    data = {"situations": "\n".join(f"- {situation}" for situation in shown), **material}
    return Question("trigger", "agent", data, choice, max_tokens=100 + len("".join(shown)))


def _shown(found: StrategyHit) -> str:
    return " ".join(found.entry.strategy.when.replace('"', "'").split())
