"""Sentences and clauses: where they end, what they are about, and whether they deny or ask."""

import re

from etude.text import lexicon
from etude.text.lexicon import is_content
from etude.text.stemming import uninflected
from etude.text.tokens import fold, has_han, words

SAME_ACTION = 0.75  # the share of words that two actions have in common

_SENTENCE_END = re.compile(
    r"(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\bMr\.)(?<!\bDr\.)(?<=[.!?])\s+(?=[^a-z\s]|when\b|if\b)"
    r"|(?<=[。！？])(?![。！？”」])|\n"
)
COMMA = re.compile(r"\s?(?:,(?!\d{3})|[，：]|:(?=\s)|\s[-–—]+\s|->|→)\s*")
_CLAUSE_END = re.compile(rf",(?!\d{{3}})|[，;；]|{lexicon.pattern('clauses.end')}")

_SPEAKER = lexicon.regex("clauses.speaker", re.IGNORECASE)
_NEGATION = lexicon.regex("negation.word")
_QUESTION = re.compile(rf"\?\W*$|{lexicon.pattern('clauses.question')}")
_EMPTY = lexicon.word_set("grammar.empty")
_INVERTIBLE = lexicon.regex("clauses.invertible")


def sentences(text: str) -> list[str]:
    return [part.strip() for part in _SENTENCE_END.split(text) if part.strip()]


def clauses(sentence: str) -> list[str]:
    return [part.strip() for part in _CLAUSE_END.split(sentence) if part.strip()]


def without_speaker(clause: str) -> str:
    """Return a clause without its subject, if that is "the customer", as it is in any situation."""
    return _SPEAKER.sub("", clause) or clause


def is_negative(text: str) -> bool:
    """Return whether a text has an odd number of negations."""
    return len(_NEGATION.findall(fold(text))) % 2 == 1


def without_negation(text: str) -> str:
    return _NEGATION.sub(" ", lexicon.regex("negation.compound").sub(" ", fold(text)))


def is_question(sentence: str) -> bool:
    return bool(_QUESTION.search(fold(sentence)))


def as_question(statement: str) -> str:
    """Return a statement as a yes-or-no question, for the agent to put in its own words."""
    parts = _INVERTIBLE.fullmatch(statement)
    if parts and not has_han(statement) and not is_negative(statement):
        return f"{parts[2].capitalize()} {parts[1]} {parts[3]}?"
    return lexicon.phrases_like(statement)["is_it_true"].format(statement)


def telling_words(text: str) -> set[str]:
    """Return the stems that a clause is about, whoever says it and whether or not it is denied."""
    plain = without_negation(without_speaker(text))
    found = {word for word in words(plain) if is_content(word) and word not in _EMPTY}
    return {uninflected(word) for word in found}


def contradict(first: str, second: str) -> bool:
    """Return whether two actions are the same but for a denial, or but for a number."""
    denied, done = sorted((first, second), key=is_negative, reverse=True)
    ours, theirs = telling_words(denied), telling_words(done)
    if is_negative(denied) == is_negative(done):
        return bool(ours - theirs and theirs - ours) and all(map(str.isdigit, ours ^ theirs))
    theirs = {word for word in theirs if word in ours or not word.isdigit()}
    return bool(ours) and len(ours & theirs) >= SAME_ACTION * len(ours | theirs)
