"""What counts as the user's own word. Code decides this, so no model can talk its way round it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from etude.episodes.episode import Turn
from etude.episodes.redaction import is_redacted
from etude.memory.topics import FORGOTTEN, Topic, without_forgotten
from etude.memory.wording import QUESTION, content, frame, own_sentences, sentences, small_talk
from etude.recall.terms import terms
from etude.text import lexicon
from etude.text.clauses import is_question
from etude.text.tokens import HAN, fold, has_han, words

MAX_QUESTION = 300  # characters of what the agent asked
MIN_ECHO = 6  # words. Fewer may repeat the agent's by chance, or be the answer to its question

_SELF = lexicon.regex("facts.first_person")
_NAME_OR_NUMBER = re.compile(rf"\d+|(?<=[^.!?] )[A-Z][^\W\d_{HAN}]+")
_SPEAKER, _USER = lexicon.text("facts.speaker"), lexicon.text("facts.user")
_COMMA = re.compile(r"(?<=[,;] )|(?<=[，；])")


@dataclass(frozen=True)
class UserStatement:
    """A user's message."""

    whole: str
    text: str
    """Without small talk, pasted text, and echoes of what the agent had in front of it."""
    answering: str
    """The agent's question just before it, if there was one."""

    def grounded(self, quote: str, fact: str) -> tuple[str, str] | None:
        """Return the quotation and the fact to keep, if any, given those of a model."""
        if _holds(self.answering, quote) and not _holds(self.text, quote):
            quote = self.text[:MAX_QUESTION]  # It quoted the question, and meant the answer
        if has_han(quote) and not has_han(fact) and _SELF.search(quote):
            # A translation cannot be checked, so the user's own words stand in for it.
            fact = _telling_part(quote).replace(_SPEAKER, _USER, 1)
        return (quote, fact) if self.bears_out(quote, fact) else None

    @property
    def is_personal(self) -> bool:
        """Whether it answers the agent, or has an "I" or "my" other than in "I would like"."""
        telling = lexicon.regex("facts.passing").sub(" ", fold(self.text))
        return bool(self.answering or _SELF.search(telling))

    def to_remember(self) -> list[str]:
        """Return what the user asks in so many words to have remembered, as they put it."""
        asking = lexicon.regex("facts.remember", re.IGNORECASE)
        found = (asking.match(part.replace("’", "'")) for part in sentences(self.text))
        wanted = [next(filter(None, match.groups())) for match in found if match]
        return [text for text in wanted if not QUESTION.search(text)]

    def as_they_stand(self) -> list[str]:
        """Return what users tell of themselves, in their own words, for when there is no model."""
        asked = self.to_remember()
        others = [part for part in sentences(self.text) if not part.endswith(tuple(asked))]
        return [*asked, *filter(None, map(_telling_part, others))]

    def bears_out(self, quote: str, fact: str) -> bool:
        """Return whether the quotation is there, and the fact is in the user's words and values."""
        if not _holds(self.text, quote) or is_redacted(fact):
            return False
        said, claimed = terms(self.text), content(fact) - frame()
        known = claimed & (said.keys() | terms(self.answering).keys())
        is_theirs = bool(claimed & terms(quote).keys()) and _values(fact) <= said.keys()
        return is_theirs and 2 * len(known) >= len(claimed)


def statements(
    turns: Sequence[Turn], recalled: Iterable[str], start: int = 0, withheld: Iterable[Topic] = ()
) -> list[UserStatement]:
    """Return the messages from `start` on that may hold a fact. `recalled` is already stored."""
    shown = {_plain(text) for text in recalled}
    found, question = [], ""
    for number, turn in enumerate(without_forgotten(turns, withheld)):
        if turn.role != "user":
            texts = [turn.text, *(call.result or "" for call in turn.calls)]
            parts = [part for text in texts for part in sentences(text)]
            shown.update(_plain(part) for part in parts if len(words(part)) >= MIN_ECHO)
            if turn.role == "assistant" and turn.text:
                question = next(filter(QUESTION.search, reversed(list(sentences(turn.text)))), "")
            continue
        if number >= start:
            parts = list(own_sentences(turn.text.replace(FORGOTTEN, "")))
            if own := [part for part in parts if _plain(part) not in shown and _may_tell(part)]:
                whole = turns[number].text
                found.append(UserStatement(whole, " ".join(own), question[-MAX_QUESTION:]))
        question = ""
    return found


def is_news(new: str, old: str) -> bool:
    """Return whether a fact says more than another: a name, a number, or most of its words."""
    known, claimed = terms(old).keys(), content(new) - frame()
    return not _values(new) <= known or 2 * len(claimed - known) >= max(len(claimed), 1)


def _values(fact: str) -> set[str]:
    return terms(" ".join(_NAME_OR_NUMBER.findall(fact))).keys() - frame()


def _may_tell(sentence: str) -> bool:
    only_asks = QUESTION.search(sentence) and not _SELF.search(sentence)
    return not only_asks and bool(content(sentence) - small_talk())


def _telling_part(sentence: str) -> str:
    """Return a sentence from its first clause about the speaker, up to where it asks something."""
    clauses = _COMMA.split(sentence)
    if QUESTION.search(sentence):
        clauses.pop()
    told: list[str] = []
    for clause in clauses:
        if lexicon.regex("facts.passing").search(fold(clause)) or is_question(clause):
            break
        if told or lexicon.regex("facts.telling").search(fold(clause)):
            told.append(clause)
    text = "".join(told).rstrip(" ,;，；")
    return text if _may_tell(text) else ""


def _plain(text: str) -> str:
    return " ".join(words(text))


def _holds(text: str, quote: str) -> bool:
    return bool(words(quote)) and f" {_plain(quote)} " in f" {_plain(text)} "
