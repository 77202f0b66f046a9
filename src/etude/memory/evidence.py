"""What counts as the user's own word. Code decides this, so no model can talk its way round it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from etude.episodes.episode import Turn
from etude.episodes.redaction import is_redacted
from etude.recall.terms import terms
from etude.text import lexicon
from etude.text.tokens import HAN, has_han, words

MAX_QUESTION = 300  # characters of what the agent asked
MIN_ECHO = 6  # words. Fewer may repeat the agent's by chance, or be the answer to its question

_PASTED = re.compile(r"^ *```.*?(?:^ *```|\Z)|^ *>[^\n]*", re.MULTILINE | re.DOTALL)
_SENTENCE_END = re.compile(r"(?<=[.!?]) |(?<=[。！？])|\n")
_QUESTION = re.compile(r"[?？][^\w?？]*$")
_SELF = lexicon.regex("facts.first_person")
_NAME_OR_NUMBER = re.compile(rf"\d+|(?<=[^.!?] )[A-Z][^\W\d_{HAN}]+")
_SMALL_TALK = terms(lexicon.text("facts.small_talk"))
_SPEAKER, _USER = lexicon.text("facts.speaker"), lexicon.text("facts.user")
_FRAME = terms(lexicon.text("facts.frame"))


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
            fact = "" if _QUESTION.search(quote) else quote.replace(_SPEAKER, _USER, 1)
        return (quote, fact) if self.bears_out(quote, fact) else None

    def bears_out(self, quote: str, fact: str) -> bool:
        """Return whether the quotation is there, and the fact is in the user's words and values."""
        if not _holds(self.text, quote) or is_redacted(fact):
            return False
        said, claimed = terms(self.text), _content(fact) - _FRAME.keys()
        known = claimed & (said.keys() | terms(self.answering).keys())
        is_theirs = bool(claimed & terms(quote).keys()) and _values(fact) <= said.keys()
        return is_theirs and 2 * len(known) >= len(claimed)


def statements(
    turns: Sequence[Turn], recalled: Iterable[str], start: int = 0
) -> list[UserStatement]:
    """Return the messages from `start` on that may hold a fact. `recalled` is already stored."""
    shown = {_plain(text) for text in recalled}
    found, question = [], ""
    for number, turn in enumerate(turns):
        if turn.role != "user":
            texts = [turn.text, *(call.result or "" for call in turn.calls)]
            parts = [part for text in texts for part in _sentences(text)]
            shown.update(_plain(part) for part in parts if len(words(part)) >= MIN_ECHO)
            if turn.role == "assistant" and turn.text:
                question = next(filter(_QUESTION.search, reversed(list(_sentences(turn.text)))), "")
            continue
        if number >= start:
            parts = list(_sentences(_PASTED.sub("", turn.text)))
            if own := [part for part in parts if _plain(part) not in shown and _may_tell(part)]:
                found.append(UserStatement(turn.text, " ".join(own), question[-MAX_QUESTION:]))
        question = ""
    return found


def is_news(new: str, old: str) -> bool:
    """Return whether a fact says more than another: a name, a number, or most of its words."""
    known, claimed = terms(old).keys(), _content(new) - _FRAME.keys()
    return not _values(new) <= known or 2 * len(claimed - known) >= max(len(claimed), 1)


def _values(fact: str) -> set[str]:
    return terms(" ".join(_NAME_OR_NUMBER.findall(fact))).keys() - _FRAME.keys()


def _may_tell(sentence: str) -> bool:
    only_asks = _QUESTION.search(sentence) and not _SELF.search(sentence)
    return not only_asks and bool(_content(sentence) - _SMALL_TALK.keys())


def _content(text: str) -> set[str]:
    """Return a text's terms, with Chinese as characters, since rewording changes their pairs."""
    return {term for term in terms(text) if not re.fullmatch(f"[{HAN}]{{2}}", term)}


def _sentences(text: str) -> Iterator[str]:
    return filter(None, map(str.strip, _SENTENCE_END.split(text)))


def _plain(text: str) -> str:
    return " ".join(words(text))


def _holds(text: str, quote: str) -> bool:
    return bool(words(quote)) and f" {_plain(quote)} " in f" {_plain(text)} "
