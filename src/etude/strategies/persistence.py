"""How long a goal lasts: until it is reached or given up, or another takes its place."""

from collections.abc import Sequence

from etude.memory.reconcile import fingerprint
from etude.strategies.denials import rules_out
from etude.strategies.index import IndexedStrategy
from etude.strategies.state import ActiveGoal
from etude.strategies.turn import AdvisorTurn, WorkingMemory
from etude.text import lexicon
from etude.text.choices import meant_by, options_in
from etude.text.clauses import is_question, sentences, telling_words
from etude.text.moods import GREETING, PARTING, THANKING, shows, without_courtesies
from etude.text.stance import tagged_clauses
from etude.text.tokens import fold

MAX_TURNS = 10
"""For which a goal lasts without being raised again."""
OWN_SUBJECT = 2
"""The content words that make a question one about something else."""

_WRAPS_UP = lexicon.regex("goals.wraps_up")
_FOLLOWS_UP = lexicon.regex("goals.follows_up")
_ONE_TURN_MOODS = (GREETING, THANKING, PARTING)


def still_open(
    turn: AdvisorTurn, goals: Sequence[IndexedStrategy], since: int
) -> list[IndexedStrategy]:
    """Return the goals that none of the user's last `since` messages has ended."""
    found = []
    for entry in goals:
        if _is_momentary(entry) or any(_ends(turn, entry, back) for back in range(since)):
            turn.rule(entry, "dropped", "its goal was reached or given up")
        else:
            turn.rule(entry, "active", "its goal is still open")
            found.append(entry)
    return found


def ends_any_goal(turn: AdvisorTurn, back: int) -> bool:
    """Return whether the agent wrapped up before a message, or the message ends the matter."""
    message, asked = turn.recent.said[back], turn.recent.prompts[back]
    if _WRAPS_UP.search(fold(asked)) or shows(message, PARTING):
        return True
    if turn.recent.is_a_reply(back):  # "No need" then turns down an offer, and not the goal.
        return any(clause.closes and not clause.scope for clause in tagged_clauses(message))
    only_thanks = shows(message, THANKING) and not _subject_of(without_courtesies(message))
    return only_thanks or any(clause.closes for clause in tagged_clauses(message))


def changes_the_subject(recent: WorkingMemory) -> bool:
    """Return whether the user asks about something else. The goal waits, and is not shown."""
    message = recent.message
    if not any(map(is_question, sentences(message))) or _FOLLOWS_UP.search(fold(message)):
        return False
    subject = _subject_of(message)
    before = _subject_of(" ".join([recent.asked, *recent.said[1:2]]))
    return len(subject) >= OWN_SUBJECT and subject.isdisjoint(before)


def next_goal(turn: AdvisorTurn, shown: Sequence[IndexedStrategy]) -> ActiveGoal | None:
    """Return the goal that is open after a turn, given the strategies that its advice holds."""
    old, entries = turn.state.goal, turn.index.catalogue().entries
    goals = [entry for entry in shown if entry.is_goal and not _is_momentary(entry)]
    names = [entry.name for entry in goals]
    if old and old.name in names:
        is_raised = any(name not in turn.carried for name in old.names if name in names)
        others = tuple(name for name in names if name != old.name)
        goal = ActiveGoal(name=old.name, since=old.since, others=others)
        return goal if is_raised else _aged(goal, old.turns)
    if names:
        return ActiveGoal(
            name=names[0], since=fingerprint(turn.recent.message), others=tuple(names[1:])
        )
    if old and old.name in entries and turn.recent.said and not _ends(turn, entries[old.name], 0):
        return _aged(old, old.turns)
    return None


def _aged(goal: ActiveGoal, turns: int) -> ActiveGoal | None:
    return goal.model_copy(update={"turns": turns + 1}) if turns + 1 < MAX_TURNS else None


def _ends(turn: AdvisorTurn, entry: IndexedStrategy, back: int) -> bool:
    if any(shows(turn.recent.said[back], mood) is False for mood in entry.moods):
        return True
    message, asked = turn.recent.said[back], turn.recent.prompts[back]
    own = tagged_clauses(message)
    # To pick another option gives a goal up. "No" to "Shall I refund it to your card?" does not.
    if turn.recent.is_a_reply(back) and len(options_in(asked)) > 1:
        own += meant_by(message, asked)
    is_wanted = any(clause.is_plain and entry.topic <= telling_words(clause.text) for clause in own)
    is_ruled_out = not is_wanted and any(rules_out(clause, entry) for clause in own)
    return is_ruled_out or ends_any_goal(turn, back)


def _is_momentary(entry: IndexedStrategy) -> bool:
    return any(mood in _ONE_TURN_MOODS for mood in entry.moods)


def _subject_of(text: str) -> set[str]:
    return telling_words(lexicon.regex("stance.filler").sub(" ", fold(text)))
