"""Whether a reply is nothing but assent. The test is closed-world: one unknown word fails it."""

import re
from functools import lru_cache
from typing import NamedTuple

from etude.text import lexicon
from etude.text.clauses import sentences
from etude.text.lexicon import CAUTION, HEDGES, words_among
from etude.text.quoting import terms_of
from etude.text.stemming import search_stem
from etude.text.tokens import fold

MAX_REPLY = 600  # characters
MAX_STATEMENT = 6000  # characters

RESERVATIONS = frozenset(terms_of(lexicon.text("assent.reservations")))

_PHRASE = re.compile(
    f"(?P<yes>{lexicon.pattern('assent.affirmation')})|{lexicon.pattern('assent.filler')}"
)
_YES = lexicon.regex("assent.affirmation")
_LINKS = frozenset(terms_of(lexicon.text("assent.links")))
_ENGLISH_GRAMMAR = frozenset(terms_of(lexicon.text("grammar.words", "en")))
_URGING = lexicon.regex("assent.urging")
_VETO = lexicon.regex("assent.veto")
_REPEATABLE = lexicon.regex("assent.repeatable")
_YES_OR_NO = lexicon.regex("assent.yes_or_no")
_APPROVING_EMOJI = re.compile("[👍👌🙏✅][\U0001f3fb-\U0001f3ff\ufe0f]?")
# A question mark, any other emoji, trailing dots, a face made of marks, or a word in scare quotes.
_DOUBTFUL_MARKS = re.compile(r"""[^\w\s.,!;:'"()#$€£¥%*@&~、-]|\.\s?\.|[:;]-?[()]|"[^\W\d]+\W?\"""")


class Assent(NamedTuple):
    says_yes: bool
    """If not, it only gives an order, which must then name the action."""
    repeats: frozenset[str]
    """The terms of the statement that it repeats."""


@lru_cache(maxsize=4096)
def assent_in(reply: str, statement: str) -> Assent | None:
    """Return how a reply agrees to a statement, or None if it may say anything more.

    Every word is one of assent or courtesy, or repeats the statement. "Yes, but", a question and a
    change of mind all need some other word or mark.
    """
    if len(reply) > MAX_REPLY or len(statement) > MAX_STATEMENT:
        return None
    text = _APPROVING_EMOJI.sub(" ", fold(reply))
    if _DOUBTFUL_MARKS.search(text) or _VETO.search(text):
        return None
    says_yes = any(phrase["yes"] for phrase in _PHRASE.finditer(text))
    rest = _PHRASE.sub(" ", text)
    for phrase in _REPEATABLE.findall(fold(statement)):
        rest = rest.replace(phrase, " ")
    if words_among(rest, CAUTION | HEDGES | RESERVATIONS):
        return None
    repeats = [_in_statement(term, statement) for term in terms_of(rest) if term not in _LINKS]
    if not all(repeats) or not (says_yes or (repeats and _URGING.search(text))):
        return None
    return Assent(says_yes, frozenset().union(*repeats))


def says_yes(reply: str) -> bool:
    """Return whether a reply has a yes in it, whatever else it says."""
    return bool(_YES.search(fold(reply[:MAX_REPLY])))


def _in_statement(term: str, statement: str) -> frozenset[str]:
    """Return the terms of a statement that a term repeats, as "cancellation" repeats "cancel"."""
    proposed = _proposed_in(statement)
    if term in proposed:
        return frozenset([term])
    if not term.isascii() or not term.isalpha():
        return frozenset()
    alike = (other for other in proposed if other[:3] == term[:3])
    return frozenset(other for other in alike if search_stem(other) == search_stem(term))


@lru_cache(maxsize=1024)
def _proposed_in(statement: str) -> frozenset[str]:
    """Return the terms that a reply may repeat: in each sentence, those before any reservation.

    To repeat the end of "say yes to pay, or no to close it" is not to agree. English grammar is
    left out, since its order alone can make a question.
    """
    found = set()
    for sentence in sentences(statement):
        for term in terms_of(_REPEATABLE.sub(" ", _YES_OR_NO.sub(" ", fold(sentence)))):
            if term in RESERVATIONS:
                break
            found.add(term)
    return frozenset(found - _ENGLISH_GRAMMAR)
