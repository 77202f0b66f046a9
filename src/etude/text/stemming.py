"""Reducing English words to stems, at three strengths. Other scripts pass through unchanged."""

import re

from etude.text import lexicon
from etude.text.tokens import cache_by_length, words

_IRREGULAR: dict[str, str] = lexicon.table("grammar.irregular_plurals")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|i?ed|[ey])$")


def singular(word: str) -> str:
    """Return a word without its plural. Matching goes no further: "refunded" is not "refund"."""
    if word in _IRREGULAR:
        return _IRREGULAR[word]
    if len(word) < 3 or not word.endswith("s") or word.endswith(("ss", "us", "is")):
        return word
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    return word[:-2] if word.endswith(("sses", "xes", "ches", "shes")) else word[:-1]


@cache_by_length(16384)
def stems(text: str) -> tuple[str, ...]:
    """Return the words of a text, each made singular."""
    return tuple(singular(word) for word in words(text))


def uninflected(word: str) -> str:
    """Return a word without its plural or tense, for comparing what two sentences say."""
    return _ENDING.sub("", singular(word))


def search_stem(word: str) -> str:
    """Return the Snowball stem, which also joins derived words, as search needs."""
    import snowballstemmer  # It loads every language's stemmer.

    stemmer = snowballstemmer.stemmer("english")  # It has state, so threads cannot share one.
    return str(stemmer.stemWord(word))
