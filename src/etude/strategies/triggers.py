"""Step 1: which strategies the working memory calls to mind.

Recall narrows them to a few. Where likeness leaves a doubt, a model, if there is one, says what
the message is a case of. Recall looks for that too, and the model chooses among what it finds.
"""

from collections.abc import Iterable, Sequence, Set
from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel, create_model

from etude.llm.questions import Question
from etude.strategies.index import AS_GOOD, CLOSE, IndexedStrategy, StrategyHit
from etude.strategies.selector import first_and_last
from etude.strategies.turn import AdvisorTurn
from etude.text import lexicon
from etude.text.clauses import is_negative, sentences, telling_words
from etude.text.moods import MOODS, shows, without_courtesies
from etude.text.tokens import fold, has_han, words
from etude.tools.effects import Work

FETCHED = 24
MAX_SENTENCES = 4
PART_WEIGHT = 0.9
"""Of several sentences, one will be like something by chance."""
MOOD_WEIGHT = 0.7
"""A mood has no topic, so it is a little like everything."""
FAINT = 0.8
"""Of the bar. Below this, not even a model is asked."""
RESTATED_WEIGHT = 0.6
"""The rest is the message's own likeness."""

_ANY_REQUEST = lexicon.regex("situations.request_opening")
_TROUBLE = lexicon.regex("situations.trouble")
_ALL_IS_WELL = lexicon.regex("situations.all_is_well")
_DECLINES = lexicon.regex("negation.declines")
_CONTRAST = lexicon.regex("situations.contrast")
_BUT = lexicon.regex("situations.but")
_REQUEST = lexicon.regex("situations.request")


class Restatement(BaseModel):
    situation: str


def triggered(turn: AdvisorTurn) -> Work[list[IndexedStrategy]]:
    """Return the strategies that a mood, a message, an error or a draft calls for, best first."""
    recent = turn.recent
    found = _by_mood(turn, recent.message)
    found += yield from _by_likeness(turn, recent.message, is_explained=bool(found))
    if recent.error:
        found += _take_closest(turn, _candidates(turn, recent.error), turn.index.bar(turn.labels))
    if recent.is_a_reply and not found and not turn.asked:
        found = _by_mood(turn, recent.said[1])
        found += yield from _by_likeness(turn, recent.said[1], is_explained=bool(found))
    if recent.draft:
        for entry in turn.selector.eligible(turn.index.catalogue().by_length):
            found.append(entry)
            turn.rule(entry, "active", "it watches the length of the draft")
    return list({entry.name: entry for entry in found}.values())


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
    turn: AdvisorTurn, message: str, is_explained: bool
) -> Work[list[IndexedStrategy]]:
    """Return the strategies whose situation the message is a case of.

    A message that a mood explains must be a clearer case of anything else.
    """
    near, bar = _candidates(turn, message), turn.index.bar(turn.labels)
    bar = (bar + CLOSE) / 2 if is_explained else bar
    for hit in _distinct(near)[: turn.motivation().recalled]:
        reason = f"its likeness is {hit.likeness:.2f}, and {bar:.2f} is needed"
        if hit.likeness >= bar:
            reason = f"its likeness is {hit.likeness:.2f}, and {near[0].entry.name} fits better"
        turn.rule(hit.entry, "not triggered", reason)
    if not near or near[0].likeness < FAINT * bar or _has_clear_winner(near):
        return _take_closest(turn, near, bar)
    asked = Question("restate", "agent", {"message": message}, Restatement, max_tokens=100)
    if (restated := (yield from turn.ask(asked))) is None:
        return _take_closest(turn, near, bar)
    for hit in _distinct(near)[: turn.motivation().recalled]:
        turn.rule(hit.entry, "not triggered", f'the model takes it for "{restated.situation}"')
    near = [
        hit for hit in _rescored(turn, near, message, restated.situation) if hit.likeness >= bar
    ]
    offered = _distinct(near)[: turn.motivation().recalled]
    if not offered or _has_clear_winner(offered):
        return _take_closest(turn, near, bar)
    if (
        choice := (yield from turn.ask(_choice_question(message, restated.situation, offered)))
    ) is None:
        return _take_closest(turn, near, bar)
    chosen = {hit.entry.topic for hit in offered if _shown(hit) in choice.situations}
    for hit in offered:
        turn.rule(hit.entry, "not triggered", "the model says that this is not its situation")
    found = [hit.entry for hit in near if hit.entry.topic in chosen]
    for entry in found:
        turn.rule(entry, "active", "the model says that this is its situation")
    return found


def _rescored(
    turn: AdvisorTurn, near: Sequence[StrategyHit], message: str, restated: str
) -> list[StrategyHit]:
    """Return the hits, ranked by the message and its restatement together."""
    # "Asks for" would make all requests alike.
    core = _ANY_REQUEST.sub("", fold(restated)).strip() or restated
    entries = {hit.entry.name: hit.entry for hit in near}
    scores = {hit.entry.name: (1 - RESTATED_WEIGHT) * hit.likeness for hit in near}
    for hit in turn.index.search(core, FETCHED, turn.labels, said=message):
        if _may_apply(turn, hit.entry, message):
            entries[hit.entry.name] = hit.entry
            weight = RESTATED_WEIGHT * (MOOD_WEIGHT if hit.entry.moods else 1)
            scores[hit.entry.name] = scores.get(hit.entry.name, 0) + weight * hit.likeness
    # A message may raise two matters, and be restated as one.
    leading = {hit.entry.name: hit.likeness for hit in near if hit.leads}
    scores |= {name: max(scores[name], own) for name, own in leading.items()}
    found = (StrategyHit(entries[name], score, name in leading) for name, score in scores.items())
    return sorted(found, key=lambda hit: -hit.likeness)


def _candidates(turn: AdvisorTurn, message: str) -> list[StrategyHit]:
    """Return the strategies that are near the message or any one of its sentences, best first."""
    parts = [part for sentence in sentences(message) for part in _BUT.split(sentence)]
    parts = first_and_last([part for part in parts if len(words(part)) > 2], MAX_SENTENCES)
    hits = []
    for at, text in enumerate(dict.fromkeys(map(without_courtesies, [message.strip(), *parts]))):
        for hit in turn.index.search(text, FETCHED, turn.labels):
            weight = (PART_WEIGHT if at else 1) * (MOOD_WEIGHT if hit.entry.moods else 1)
            hits.append(replace(hit, likeness=hit.likeness * weight))
    return [hit for hit in turn.selector.recall(hits) if _may_apply(turn, hit.entry, message)]


def _take_closest(
    turn: AdvisorTurn, near: Sequence[StrategyHit], bar: float
) -> list[IndexedStrategy]:
    if not near or near[0].likeness < bar:
        return []
    found = [hit for hit in near if hit.leads or hit.entry.topic == near[0].entry.topic]
    recent = turn.recent
    riders = _riders(found, telling_words(" ".join([*recent.said[:2], recent.error or ""])))
    for hit in found:
        if better := riders.get(hit.entry.topic):
            turn.rule(hit.entry, "not triggered", f"{better.name} fits better")
        else:
            turn.rule(hit.entry, "active", f"its likeness is {hit.likeness:.2f}")
    return [hit.entry for hit in found if hit.entry.topic not in riders]


def _riders(found: Sequence[StrategyHit], said: Set[str]) -> dict[frozenset[str], IndexedStrategy]:
    """Return each topic that is close only through another: what sets it apart was not said."""
    kept: list[IndexedStrategy] = []
    riders = {}
    for hit in sorted(_distinct(found), key=lambda hit: len(hit.entry.topic - said)):
        topic = hit.entry.topic
        for other in kept:
            shared, own = topic & other.topic, topic - other.topic
            if own and own.isdisjoint(said) and 2 * len(shared) > len(other.topic):
                riders[topic] = other
        if topic not in riders:
            kept.append(hit.entry)
    return riders


def _has_clear_winner(near: Sequence[StrategyHit]) -> bool:
    best, *others = (hit.likeness for hit in _distinct(near))
    return best >= CLOSE and all(other < AS_GOOD * best for other in others)


def _may_apply(turn: AdvisorTurn, entry: IndexedStrategy, message: str) -> bool:
    """Return False if the message says the opposite, since likeness is blind to denial."""
    if entry.is_standing or (entry.moods and entry.name in turn.rulings):
        return False
    said = fold(message)
    declined = telling_words(" ".join(a or b for a, b in _DECLINES.findall(said)))
    rest = _ALL_IS_WELL.sub("", said)
    if any(shows(message, mood) is False for mood in entry.moods):
        return False
    if declined and _REQUEST.match(entry.situation) and declined <= telling_words(entry.situation):
        return False
    if rest != said and _TROUBLE.search(entry.situation):
        return bool(_TROUBLE.search(rest) or is_negative(rest) or _CONTRAST.search(rest))
    return True


def _choice_question(message: str, restated: str, offered: Sequence[StrategyHit]) -> Question[Any]:
    """Ask for situations by their words, which a small model gives more surely than numbers."""
    shown = tuple(map(_shown, offered))
    situations = list[Literal[shown]]  # type: ignore[valid-type]
    choice = create_model("Choice", situations=(situations, ...))
    listed = "\n".join(f"- {situation}" for situation in shown)
    data = {"situations": listed, "message": message, "in_short": restated}
    return Question("trigger", "agent", data, choice, max_tokens=100 + len("".join(shown)))


def _shown(found: StrategyHit) -> str:
    return " ".join(found.entry.strategy.when.replace('"', "'").split())


def _distinct(found: Iterable[StrategyHit]) -> list[StrategyHit]:
    first: dict[frozenset[str], StrategyHit] = {}
    for hit in found:
        first.setdefault(hit.entry.topic, hit)
    return list(first.values())
