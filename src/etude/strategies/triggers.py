"""Step 1: which strategies the working memory calls to mind.

Recall narrows them to a few `candidates`. Where likeness leaves a doubt, a model settles it, if
there is one: see `restatement`. A message that raises nothing leaves the earlier goals in force.
"""

from collections.abc import Sequence

from etude.strategies.candidates import (
    FAINT,
    alike,
    candidates_for,
    distinct,
    has_clear_winner,
    take_closest,
)
from etude.strategies.index import CLOSE, IndexedStrategy
from etude.strategies.persistence import changes_the_subject, ends_any_goal, still_open
from etude.strategies.restatement import by_restating, chosen_by_model
from etude.strategies.turn import AdvisorTurn
from etude.text.moods import MOODS, shows
from etude.text.tokens import has_han
from etude.tools.effects import Work

LOOKS_BACK = 3
"""The messages that are searched for an open goal, in a conversation that has no id."""


def triggered(turn: AdvisorTurn) -> Work[list[IndexedStrategy]]:
    """Return the strategies that a message, an open goal, an error or a draft calls for."""
    recent = turn.recent
    found = (yield from _raised_by(turn, 0, may_ask=True)) if recent.said else []
    if recent.said and all(entry.moods for entry in found):
        found += yield from _raised_earlier(turn, found)
    if recent.error:
        found += take_closest(turn, alike(turn, recent.error), turn.index.bar(turn.labels))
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
    near, doubted = candidates.near, [hit for hit in candidates.doubted if hit.likeness >= bar]
    nearest = max((hit.likeness for hit in (*near, *candidates.doubted)), default=0)
    is_doubted = bool(doubted) and doubted[0].likeness >= nearest
    bar = (bar + CLOSE) / 2 if is_explained or candidates.is_aside else bar
    for hit in distinct(near)[: turn.motivation().recalled]:
        reason = f"its likeness is {hit.likeness:.2f}, and {bar:.2f} is needed"
        if hit.likeness >= bar:
            reason = f"its likeness is {hit.likeness:.2f}, and {near[0].entry.name} fits better"
        turn.rule(hit.entry, "not triggered", reason)
    chosen = None
    if may_ask and is_doubted:
        plausible = [*doubted, *(hit for hit in near if hit.likeness >= bar)]
        chosen = yield from chosen_by_model(turn, back, turn.selector.recall(plausible))
    elif may_ask and nearest >= FAINT * bar and not (near and has_clear_winner(near)):
        chosen = yield from by_restating(turn, back, near, bar)
    return take_closest(turn, near, bar) if chosen is None else chosen
