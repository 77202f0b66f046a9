"""The sentences of a user's message, and the terms that say what a fact is about."""

import re
from collections.abc import Iterator
from functools import cache

from etude.recall.terms import is_pair, terms
from etude.text import lexicon
from etude.text.tokens import fold

SENTENCE_END = re.compile(r"((?<=[.!?]) |(?<=[。！？])|\n)")
QUESTION = re.compile(r"[?？][^\w?？]*$")

_PASTED = re.compile(r"^ *```.*?(?:^ *```|\Z)|^ *>[^\n]*", re.MULTILINE | re.DOTALL)


def sentences(text: str) -> Iterator[str]:
    return filter(None, map(str.strip, SENTENCE_END.split(text)))


def own_sentences(message: str) -> Iterator[str]:
    """Yield the sentences that are outside code blocks and quoted lines."""
    return sentences(_PASTED.sub("", message))


def content(text: str) -> set[str]:
    """Return a text's terms, with Chinese as characters, since rewording changes their pairs."""
    return {term for term in terms(text) if not is_pair(term)}


def subject(fact: str) -> str:
    """Return "wife" for a fact that opens with the user's wife, and "" for one about the user."""
    opening = f"(?:{lexicon.pattern('facts.whose')})({lexicon.pattern('facts.others')})"
    found = re.match(opening, fold(fact))
    return found[1] if found else ""


def share_a_subject(first: str, second: str) -> bool:
    """Return whether each fact is about the user, or about someone whom the other names."""
    return subject(first) in fold(second) and subject(second) in fold(first)


@cache
def frame() -> frozenset[str]:
    """Return the terms that a fact may use though the user did not, such as "user" and "owns"."""
    return frozenset(terms(lexicon.text("facts.frame")))


@cache
def small_talk() -> frozenset[str]:
    return frozenset(terms(lexicon.text("facts.small_talk")))
