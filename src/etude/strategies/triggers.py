"""Step 1: which strategies the working memory calls to mind.

Recall narrows them to a few. Where likeness leaves a doubt, a model, if there is one, says what
the message is a case of. Recall looks for that too, and the model chooses among what it finds.
"""

import re
from collections.abc import Iterable, Sequence, Set
from typing import Any, Literal

from pydantic import BaseModel, create_model

from etude.episodes.episode import applies
from etude.llm.questions import Question
from etude.strategies.index import AS_GOOD, CLOSE, IndexedStrategy, StrategyHit
from etude.strategies.turn import AdvisorTurn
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

_ANY_REQUEST = re.compile(
    r"^(?:(?:ask|request|want|express|mention)\w*|has|is)\b(?: (?:for|about|to|an?|their)\b)*"
)
_TROUBLE = re.compile(
    r"""(?x)\b(?:fail|crash|error|declin|reject|br[eo]a?k|damag|late\b|delay|lost|slow|wrong|miss
    |problem|cannot|not\b)|n't|失败|错|坏|损|迟|延误|慢|丢|不|崩溃|闪退"""
)
_ALL_IS_WELL = re.compile(
    r"""(?x)\b(?:(?:works?|working|went|is|are|was|all|through)\ (?:fine|well|great|good|perfectly)
    |no\ (?:problems?|issues?|complaints)|on\ time)\b|没问题|一切正常|已经好了|很顺利"""
)
_DECLINES = re.compile(
    r"(?:(?:don't|do not|no longer) (?:want|need)|not (?:asking|looking) for) (?:an?|any) (\w+)"
    r"|(?:不需要|不用|不想|不要|不是要)(\w\w)"
)
_BUT = re.compile(r",? but |，?(?:但是|不过|可是)")
_REQUEST = re.compile(r"^(?:ask|want|request|demand)|^(?:要求|想|要|申请)")


class Restatement(BaseModel):
    situation: str


def triggered(turn: AdvisorTurn) -> Work[list[IndexedStrategy]]:
    """Best first."""
    recent = turn.recent
    found = _by_mood(turn, recent.message)
    found += yield from _by_likeness(turn, recent.message, is_explained=bool(found))
    if recent.error:
        found += _alike(turn, _candidates(turn, recent.error), turn.index.bar(turn.labels))
    if recent.is_a_reply and not found and not turn.asked:
        found = _by_mood(turn, recent.said[1])
        found += yield from _by_likeness(turn, recent.said[1], is_explained=bool(found))
    if recent.draft:
        for entry in _here(turn, turn.index.catalogue().by_length):
            found.append(entry)
            turn.rule(entry, "active", "it watches the length of the draft")
    return list({entry.name: entry for entry in found}.values())


def _by_mood(turn: AdvisorTurn, message: str) -> list[IndexedStrategy]:
    found, entries = [], _here(turn, turn.index.catalogue().by_mood)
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
    """A message that a mood explains must be a clearer case of anything else."""
    near, bar = _candidates(turn, message), turn.index.bar(turn.labels)
    bar = (bar + CLOSE) / 2 if is_explained else bar
    for one in _distinct(near)[: turn.motivation().recalled]:
        reason = f"its likeness is {one.likeness:.2f}, and {bar:.2f} is needed"
        if one.likeness >= bar:
            reason = f"its likeness is {one.likeness:.2f}, and {near[0].entry.name} fits better"
        turn.rule(one.entry, "not triggered", reason)
    if not near or near[0].likeness < FAINT * bar or _is_plain(near):
        return _alike(turn, near, bar)
    asked = Question("restate", "agent", {"message": message}, Restatement, max_tokens=100)
    if (restated := (yield from turn.ask(asked))) is None:
        return _alike(turn, near, bar)
    for one in _distinct(near)[: turn.motivation().recalled]:
        turn.rule(one.entry, "not triggered", f'the model takes it for "{restated.situation}"')
    near = [one for one in _with(turn, near, message, restated.situation) if one.likeness >= bar]
    offered = _distinct(near)[: turn.motivation().recalled]
    if not offered or _is_plain(offered):
        return _alike(turn, near, bar)
    if (choice := (yield from turn.ask(_choosing(message, restated.situation, offered)))) is None:
        return _alike(turn, near, bar)
    chosen = {one.entry.topic for one in offered if _shown(one) in choice.situations}
    for one in offered:
        turn.rule(one.entry, "not triggered", "the model says that this is not its situation")
    found = [one.entry for one in near if one.entry.topic in chosen]
    for entry in found:
        turn.rule(entry, "active", "the model says that this is its situation")
    return found


def _with(
    turn: AdvisorTurn, near: Sequence[StrategyHit], message: str, restated: str
) -> list[StrategyHit]:
    """Ranked by the message and its restatement together. "Asks for" would liken all requests."""
    core = _ANY_REQUEST.sub("", fold(restated)).strip() or restated
    entries = {one.entry.name: one.entry for one in near}
    scores = {one.entry.name: (1 - RESTATED_WEIGHT) * one.likeness for one in near}
    for one in turn.index.search(core, FETCHED, turn.labels, said=message):
        if _may_apply(turn, one.entry, message):
            entries[one.entry.name] = one.entry
            weight = RESTATED_WEIGHT * (MOOD_WEIGHT if one.entry.moods else 1)
            scores[one.entry.name] = scores.get(one.entry.name, 0) + weight * one.likeness
    # A message may raise two matters, and be restated as one.
    leading = {one.entry.name: one.likeness for one in near if one.leads}
    scores |= {name: max(scores[name], own) for name, own in leading.items()}
    found = (StrategyHit(entries[name], score, name in leading) for name, score in scores.items())
    return sorted(found, key=lambda one: -one.likeness)


def _candidates(turn: AdvisorTurn, message: str) -> list[StrategyHit]:
    """Best first. A close match for any one sentence counts as much as the best of all."""
    parts = [part for one in sentences(message) for part in _BUT.split(one) if len(words(part)) > 2]
    half = MAX_SENTENCES // 2
    parts = parts if len(parts) <= MAX_SENTENCES else [*parts[:half], *parts[-half:]]
    best: dict[str, StrategyHit] = {}
    for at, text in enumerate(dict.fromkeys(map(without_courtesies, [message.strip(), *parts]))):
        for one in turn.index.search(text, FETCHED, turn.labels):
            old = best.get(one.entry.name, StrategyHit(one.entry, 0))
            weight = (PART_WEIGHT if at else 1) * (MOOD_WEIGHT if one.entry.moods else 1)
            likeness = max(one.likeness * weight, old.likeness)
            best[one.entry.name] = StrategyHit(one.entry, likeness, one.leads or old.leads)
    possible = [one for one in best.values() if _may_apply(turn, one.entry, message)]
    return sorted(possible, key=lambda one: -one.likeness)


def _alike(turn: AdvisorTurn, near: Sequence[StrategyHit], bar: float) -> list[IndexedStrategy]:
    if not near or near[0].likeness < bar:
        return []
    found = [one for one in near if one.leads or one.entry.topic == near[0].entry.topic]
    recent = turn.recent
    riders = _riders(found, telling_words(" ".join([*recent.said[:2], recent.error or ""])))
    for one in found:
        if better := riders.get(one.entry.topic):
            turn.rule(one.entry, "not triggered", f"{better.name} fits better")
        else:
            turn.rule(one.entry, "active", f"its likeness is {one.likeness:.2f}")
    return [one.entry for one in found if one.entry.topic not in riders]


def _riders(found: Sequence[StrategyHit], said: Set[str]) -> dict[frozenset[str], IndexedStrategy]:
    """Topics that are close only through another, since what sets them apart was not said."""
    kept: list[IndexedStrategy] = []
    riders = {}
    for one in sorted(_distinct(found), key=lambda one: len(one.entry.topic - said)):
        topic = one.entry.topic
        for other in kept:
            shared, own = topic & other.topic, topic - other.topic
            if own and own.isdisjoint(said) and 2 * len(shared) > len(other.topic):
                riders[topic] = other
        kept += [one.entry] * (topic not in riders)
    return riders


def _is_plain(near: Sequence[StrategyHit]) -> bool:
    best, *others = (one.likeness for one in _distinct(near))
    return best >= CLOSE and all(other < AS_GOOD * best for other in others)


def _may_apply(turn: AdvisorTurn, entry: IndexedStrategy, message: str) -> bool:
    """Likeness is blind to denial, so a message that says the opposite is ruled out here."""
    if entry.is_standing or (entry.moods and entry.name in turn.rulings):
        return False
    said = fold(message)
    declined = telling_words(" ".join(a or b for a, b in _DECLINES.findall(said)))
    rest = _ALL_IS_WELL.sub("", said)
    return not (
        any(shows(message, mood) is False for mood in entry.moods)
        or (
            declined
            and _REQUEST.match(entry.situation)
            and declined <= telling_words(entry.situation)
        )
        or (
            rest != said
            and _TROUBLE.search(entry.situation)
            and not (_TROUBLE.search(rest) or is_negative(rest) or re.search(r"\bbut\b|但", rest))
        )
    )


def _choosing(message: str, restated: str, offered: Sequence[StrategyHit]) -> Question[Any]:
    """A small model copies a situation more surely than it gives its number."""
    shown = tuple(map(_shown, offered))
    situations = list[Literal[shown]]  # type: ignore[valid-type]
    choice = create_model("Choice", situations=(situations, ...))
    listed = "\n".join(f"- {one}" for one in shown)
    data = {"situations": listed, "message": message, "in_short": restated}
    return Question("trigger", "agent", data, choice, max_tokens=100 + len("".join(shown)))


def _shown(found: StrategyHit) -> str:
    return " ".join(found.entry.strategy.when.replace('"', "'").split())


def _distinct(found: Iterable[StrategyHit]) -> list[StrategyHit]:
    first: dict[frozenset[str], StrategyHit] = {}
    for one in found:
        first.setdefault(one.entry.topic, one)
    return list(first.values())


def _here(turn: AdvisorTurn, entries: Iterable[IndexedStrategy]) -> list[IndexedStrategy]:
    labels = turn.labels
    return [entry for entry in entries if applies(entry.scope, labels)]
