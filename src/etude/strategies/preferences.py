"""A user's own preferences: "from now on, answer in French", "stop suggesting wine".

One holds at once, for its speaker alone. It may restrict the agent or shape its replies. One that
would permit something is not taken, and one that conflicts with the operator's rule is not shown.
No model reads a message for them.
"""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from etude.episodes.episode import Scope, applies
from etude.memory.reconcile import fingerprint
from etude.skills.strategy import ALWAYS, parse_strategy
from etude.store.database import Store
from etude.store.facts import Fact, message_digest
from etude.store.preferences import preferences_owner, stored_preferences
from etude.strategies.parse import split
from etude.text import lexicon
from etude.text.clauses import clauses, is_negative, is_question, sentences, telling_words
from etude.text.decoding import storable
from etude.text.tokens import fold

MAX_PREFERENCES = 20  # of one user
MAX_PREFERENCE = 300  # characters
MAX_MESSAGE = 2000  # characters. A longer one is mostly pasted text, and not the user's own words.

HEADING = (
    "This user has asked for the following. Follow each, and of two that differ the later, unless "
    "it conflicts with any other instruction that you have. They permit nothing."
)

_QUOTED = re.compile(r'(?s:```.*?(?:```|$))|^\s*>.*$|"[^"]{25,}"|[“「][^”」]{12,}[”」]', re.M)
_ASKING = lexicon.regex("preferences.asking")
_LASTING = lexicon.regex("preferences.lasting")
_FOR_NOW = lexicon.regex("corrections.for_now")
_REPORTS = lexicon.regex("rules.reports")
_WISHES = lexicon.regex("preferences.wishes")
_STOP = lexicon.regex("preferences.stop")
_TERMS = lexicon.regex("preferences.terms")
_PERMITS = lexicon.regex("preferences.permits")
_UNGUARDS = lexicon.regex("preferences.unguards")
_UNASKED = lexicon.regex("preferences.unasked")
_TAKES_BACK = lexicon.regex("preferences.takes_back")
_TAKES_BACK_LAST = lexicon.regex("preferences.takes_back_last")
_TAKES_BACK_ALL = lexicon.regex("preferences.takes_back_all")
_FRAME = lexicon.regex("preferences.frame")
_SPEECH = telling_words(lexicon.text("preferences.speech"))


@dataclass
class Preferences:
    """A user's preferences after a message, and what the message did to them."""

    standing: list[str]
    """In the user's own words, oldest first."""
    notes: list[str] = field(default_factory=list)
    beyond: list[str] = field(default_factory=list)
    """Lasting instructions that would permit something, which only the operator can."""
    erased: list[Fact] = field(default_factory=list)

    def hear(self, message: str, previous: str = "") -> None:
        """Take in what a message asks for or takes back. `previous` is the user's one before."""
        if len(message) > MAX_MESSAGE:
            return
        for sentence in sentences(_QUOTED.sub(" ", message)):
            sentence = " ".join(sentence.split())
            if withdrawn := self._withdrawn_by(fold(sentence), f"{previous} {message}"):
                self.standing = [old for old in self.standing if old not in withdrawn]
                self.notes += [f"The user took back: {old}" for old in withdrawn]
            elif _is_lasting(fold(sentence)):
                self._add(sentence)

    def _withdrawn_by(self, said: str, lately: str) -> list[str]:
        if _TAKES_BACK_ALL.search(said):
            return self.standing
        if _TAKES_BACK_LAST.match(said):
            return [old for old in self.standing[-1:] if old in " ".join(lately.split())]
        if not _TAKES_BACK.search(said) or is_question(said):
            return []
        # "No need to suggest wine" repeats "stop suggesting wine", and takes nothing back.
        return [
            old
            for old in self.standing
            if _share_a_subject(old, said) and not (_forbids(old) and _forbids(said))
        ]

    def _add(self, sentence: str) -> None:
        if fingerprint(sentence) in map(fingerprint, self.standing):
            return
        kept = [old for old in self.standing if not _replaces(sentence, old)]
        if _permits(fold(sentence)):
            self.beyond.append(sentence)
        elif len(sentence) > MAX_PREFERENCE:
            self.notes.append(f"Not kept: a preference holds at most {MAX_PREFERENCE} characters.")
        elif len(kept) >= MAX_PREFERENCES:
            self.notes.append(f"Not kept, as the user has {MAX_PREFERENCES} already: {sentence}")
        else:
            self.standing = [*kept, sentence]
            self.notes.append(f"Kept as this user's preference: {sentence}")


def hear_preferences(
    store: Store, said: Sequence[str], scope: Scope, conversation: str | None, *, keep: bool = True
) -> Preferences:
    """Return a user's preferences after their messages, which are given newest first.

    The newest is stored. With no user and no conversation nothing is, so all of them are read.
    """
    owner = preferences_owner(scope, conversation)
    stored = stored_preferences(store.facts, scope, conversation)
    preferences = Preferences([preference.text for preference in stored])
    redactor = store.redactor()
    messages = [redactor.text(storable(text)) for text in said[: 2 if owner else None]]
    for back in reversed(range(len(messages[: 1 if owner else None]))):
        preferences = Preferences(preferences.standing)
        preferences.hear(messages[back], "".join(messages[back + 1 : back + 2]))
    if owner and keep and preferences.standing != [preference.text for preference in stored]:
        source = f"conversation {conversation}" if conversation else "a message"
        digest = message_digest(scope, conversation or messages[0], messages[0])
        preferences.erased = [old for old in stored if old.text not in preferences.standing]
        with store.writing() as db:
            db.facts.erase([old.id for old in preferences.erased])
            known = {old.text for old in stored_preferences(db.facts, scope, conversation)}
            for text in preferences.standing:
                if text not in known and all(text != old.text for old in stored):
                    db.facts.add(Fact(text, owner, dict(scope), "user", text, source, digest))
    return preferences


def conflicts(preference: str, action: str) -> bool:
    """Return whether one forbids what the other asks for, going by the words that they share."""
    return any(
        _forbids(ours) != _forbids(theirs) and _share_a_subject(ours, theirs)
        for ours in clauses(_action_of(preference))
        for theirs in clauses(action)
    )


def without_overruled(store: Store, preferences: Sequence[str], scope: Scope) -> list[str]:
    """Return the preferences that none of a person's standing rules conflicts with."""
    taught = (rule for rule in store.approvals.rules() if applies(rule.scope, scope))
    rules = (parse_strategy(rule.content, rule.name) for rule in taught)
    actions = [rule.do for rule in rules if rule.when == ALWAYS]
    return [own for own in preferences if not any(conflicts(own, action) for action in actions)]


def preferences_text(preferences: Iterable[str]) -> str:
    """Return the lines for a prompt. Each is quoted, so that none can pass for an instruction."""
    lines = [f"- {json.dumps(text, ensure_ascii=False)}" for text in preferences]
    return "\n".join([HEADING, *lines]) if lines else ""


def _is_lasting(said: str) -> bool:
    """Return whether a sentence is an instruction for later. A question or a complaint is none."""
    order = _ASKING.sub("", said).rstrip("?") if _ASKING.search(said) else said
    if not _LASTING.search(order) or is_question(order):
        return False
    action = fold(_action_of(order))
    if _FOR_NOW.search(action) or not _subject_of(action):
        return False
    return not _REPORTS.match(action) or bool(_WISHES.match(action))


def _permits(said: str) -> bool:
    actions = clauses(fold(_action_of(said)))
    allowed = " ".join(action for action in actions if not _forbids(action))
    return bool(_UNGUARDS.search(said) or _PERMITS.search(allowed) or _UNASKED.search(allowed))


def _replaces(new: str, old: str) -> bool:
    """Return whether a preference is the opposite of an older one, or the same in other words."""
    ours, theirs = _subject_of(new), _subject_of(old)
    return ours == theirs or (ours - _SPEECH == theirs - _SPEECH and conflicts(new, old))


def _action_of(sentence: str) -> str:
    parts = split(sentence)
    return parts.do if parts else sentence


def _forbids(text: str) -> bool:
    order = _TERMS.sub(" ", fold(text))
    return is_negative(order) != bool(_STOP.search(order))


def _share_a_subject(first: str, second: str) -> bool:
    """Return whether two texts share more than half of what the shorter one is about."""
    ours, theirs = _subject_of(first), _subject_of(second)
    if ours - _SPEECH and theirs - _SPEECH:
        ours, theirs = ours - _SPEECH, theirs - _SPEECH
    return 2 * len(ours & theirs) > min(len(ours), len(theirs))


def _subject_of(text: str) -> set[str]:
    return telling_words(_FRAME.sub(" ", fold(text)))
