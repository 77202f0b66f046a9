"""The strategies that are like a message, apart from those that it speaks against."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field, replace

from etude.strategies.denials import rules_out, speaks_against
from etude.strategies.index import AS_GOOD, CLOSE, IndexedStrategy, StrategyHit
from etude.strategies.selector import first_and_last
from etude.strategies.turn import AdvisorTurn
from etude.text import lexicon
from etude.text.choices import meant_by, options_in
from etude.text.clauses import sentences, telling_words
from etude.text.moods import shows, without_courtesies
from etude.text.stance import Clause, Stance, tagged_clauses
from etude.text.tokens import words

FETCHED = 24
MAX_SENTENCES = 4
MAX_DENIALS = 4
PART_WEIGHT = 0.9
"""Of several sentences, one will be like something by chance."""
FAINT = 0.8
"""Of the bar. Below this, not even a model is asked."""
MOOD_WEIGHT = 0.7
"""A mood has no topic, so it is a little like everything."""

_BUT = lexicon.regex("situations.but")


@dataclass(frozen=True)
class Candidates:
    near: list[StrategyHit]
    """Best first."""
    doubted: list[StrategyHit] = field(default_factory=list)
    """Those that only a model may choose: the message may be denying them, or picking one."""
    is_aside: bool = False
    """Whether all that is near is so through a remark beside a denial."""


def candidates_for(turn: AdvisorTurn, back: int) -> Candidates:
    """Return the candidates for the message that the user sent `back` messages ago.

    A clause that speaks against the situation nearest to it is set aside. A strategy stays only if
    the rest of the message is at least as like it.
    """
    message, asked = turn.recent.said[back], turn.recent.prompts[back]
    meant = meant_by(message, asked) if _is_a_choice(turn, back) else []
    clauses = [*meant, *tagged_clauses(message)]
    denied = _denied(turn, clauses)
    kept = [clause for clause in clauses if clause not in denied]
    text = "\n".join(clause.text for clause in kept) if meant or denied else message
    against = turn.selector.recall(hit for hits in denied.values() for hit in hits)
    likeness_denied = {hit.entry.name: hit.likeness for hit in against}
    near = [
        hit
        for hit in alike(turn, text)
        if hit.likeness >= AS_GOOD * likeness_denied.get(hit.entry.name, 0)
    ]
    # A weak model chooses whatever shares a word, so a denial that names its situation is final.
    is_final = any(hits and rules_out(clause, hits[0].entry) for clause, hits in denied.items())
    doubted = [] if meant or is_final else against
    if not meant and _is_a_choice(turn, back) and (options := options_in(asked)):
        doubted = turn.selector.recall([*doubted, *alike(turn, "\n".join(options))])
    is_asking = any(clause.stance is Stance.ASKED or clause in meant for clause in kept)
    is_outweighed = bool(against and near) and against[0].likeness > near[0].likeness
    has_closed = any(clause.closes for clause in denied)
    return Candidates(near, doubted, (is_outweighed or has_closed) and not is_asking)


def alike(turn: AdvisorTurn, message: str) -> list[StrategyHit]:
    """Return the strategies that are near a text or any one of its sentences, best first."""
    parts = [part for sentence in sentences(message) for part in _BUT.split(sentence)]
    parts = first_and_last([part for part in parts if len(words(part)) > 1], MAX_SENTENCES)
    hits = []
    for at, text in enumerate(dict.fromkeys(map(without_courtesies, [message.strip(), *parts]))):
        for hit in turn.search(text, FETCHED):
            weight = (PART_WEIGHT if at else 1) * (MOOD_WEIGHT if hit.entry.moods else 1)
            hits.append(replace(hit, likeness=hit.likeness * weight))
    return [hit for hit in turn.selector.recall(hits) if may_apply(turn, hit.entry, message)]


def may_apply(turn: AdvisorTurn, entry: IndexedStrategy, message: str) -> bool:
    """Return False for what likeness does not decide: standing rules, and moods with a sign."""
    if entry.is_standing or (entry.moods and entry.name in turn.rulings):
        return False
    return all(shows(message, mood) is not False for mood in entry.moods)


def distinct(found: Iterable[StrategyHit]) -> list[StrategyHit]:
    """Return the first hit for each situation."""
    first: dict[frozenset[str], StrategyHit] = {}
    for hit in found:
        first.setdefault(hit.entry.topic, hit)
    return list(first.values())


def take_closest(
    turn: AdvisorTurn, near: Sequence[StrategyHit], bar: float
) -> list[IndexedStrategy]:
    """Return the nearest strategy if it reaches the bar, with any that are about as close."""
    if not near or near[0].likeness < bar:
        return []
    found = [hit for hit in near if hit.leads or hit.entry.topic == near[0].entry.topic]
    recent = turn.recent
    riding = _riders(found, telling_words(" ".join([*recent.said[:2], recent.error or ""])))
    for hit in found:
        if better := riding.get(hit.entry.topic):
            turn.rule(hit.entry, "not triggered", f"{better.name} fits better")
        else:
            turn.rule(hit.entry, "active", f"its likeness is {hit.likeness:.2f}")
    return [hit.entry for hit in found if hit.entry.topic not in riding]


def has_clear_winner(near: Sequence[StrategyHit]) -> bool:
    best, *others = (hit.likeness for hit in distinct(near))
    return best >= CLOSE and all(other < AS_GOOD * best for other in others)


def _riders(found: Sequence[StrategyHit], said: Set[str]) -> dict[frozenset[str], IndexedStrategy]:
    """Return each topic that is close only through another: what sets it apart was not said."""
    kept: list[IndexedStrategy] = []
    riding = {}
    for hit in sorted(distinct(found), key=lambda hit: len(hit.entry.topic - said)):
        topic = hit.entry.topic
        for other in kept:
            shared, own = topic & other.topic, topic - other.topic
            if own and own.isdisjoint(said) and 2 * len(shared) > len(other.topic):
                riding[topic] = other
        if topic not in riding:
            kept.append(hit.entry)
    return riding


def _is_a_choice(turn: AdvisorTurn, back: int) -> bool:
    """Return whether a message may pick among the agent's offers. A condition is no offer."""
    return turn.recent.is_a_reply(back) and not (back == 0 and turn.asked)


def _denied(turn: AdvisorTurn, clauses: Sequence[Clause]) -> dict[Clause, list[StrategyHit]]:
    """Return each clause that speaks against what is nearest to it, with all that is near it."""
    denied = {clause: list[StrategyHit]() for clause in clauses if clause.closes}
    suspects = [clause for clause in clauses if not clause.is_plain and not clause.closes]
    for clause in first_and_last(suspects, MAX_DENIALS):
        hits = alike(turn, clause.text)
        faint = FAINT * turn.index.bar(turn.labels, clause.text)
        nearest = [hit for hit in hits if hit.likeness >= max(faint, AS_GOOD * hits[0].likeness)]
        if any(speaks_against(clause, hit.entry) for hit in nearest):
            denied[clause] = hits
            reason = f'"{clause.text[:60]}" {clause.stance.value} it'
            turn.rule(hits[0].entry, "not triggered", reason)
    return denied
