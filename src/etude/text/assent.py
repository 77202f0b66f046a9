"""Whether a reply is nothing but assent. The test is closed-world: one unknown word fails it."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from etude.text import lexicon
from etude.text.clauses import sentences
from etude.text.lexicon import CAUTION, COURTESY, HEDGES, words_among
from etude.text.quoting import WrittenNumber, figures_in, terms_of
from etude.text.stemming import search_stem
from etude.text.tokens import fold

MAX_REPLY = 600  # characters
MAX_STATEMENT = 6000  # characters

RESERVATIONS = frozenset(terms_of(lexicon.text("assent.reservations")))

_PHRASE = re.compile(
    f"(?P<yes>{lexicon.pattern('assent.affirmation')})|{lexicon.pattern('assent.filler')}"
)
_PLEASANTRY = re.compile(f"{lexicon.pattern('assent.pleasantry')}|{_PHRASE.pattern}")
_YES_MARK, _FILLER_MARK = "\x01", "\x02"
_YES = lexicon.regex("assent.affirmation")
_LINKS = frozenset(terms_of(lexicon.text("assent.links")))
_ENGLISH_GRAMMAR = frozenset(terms_of(lexicon.text("grammar.words", "en")))
_URGING = lexicon.regex("assent.urging")
_VETO = lexicon.regex("assent.veto")
_REPEATABLE = lexicon.regex("assent.repeatable")
_YES_OR_NO = lexicon.regex("assent.yes_or_no")
_COURTESY = frozenset(terms_of(" ".join(COURTESY)))
_AND = lexicon.regex("assent.conjunction")
_CLAUSE = re.compile(r"(?:[^,.;:!?。、\n]|(?<=\d)[,.:](?=\d))+")
_OPENING_CLAUSE = re.compile(r"[^,.!，。！\n]+")
_DIRECTION = re.compile(
    f"(?P<from>{lexicon.pattern('assent.origin')})|(?P<to>{lexicon.pattern('assent.destination')})"
)
_CALLING_OFF = lexicon.regex("assent.calling_off")
_GOING_ON = lexicon.regex("assent.going_on")
_CALLED_OFF = re.compile(rf"({_CALLING_OFF.pattern})(?![a-z])({_CLAUSE.pattern})")
_OF_AN_ID = re.compile(r"\b[a-z](?=-?\d)")
_APPROVING_EMOJI = re.compile("[👍👌🙏✅][\U0001f3fb-\U0001f3ff\ufe0f]?")
# A question mark, any other emoji, trailing dots, a face made of marks, or a word in scare quotes.
_DOUBTFUL_MARKS = re.compile(r"""[^\w\s.,!;:'"()#$€£¥%*@&~、-]|\.\s?\.|[:;]-?[()]|"[^\W\d]+\W?\"""")


class RepeatingClause(NamedTuple):
    """A clause of a reply that repeats some of the statement."""

    text: str
    """With a mark in place of each word of assent or courtesy."""
    terms: tuple[str, ...]
    """As the statement spells them."""
    is_bare: bool
    """Whether it had none of those words, which could take it for their object."""


class Assent(NamedTuple):
    says_yes: bool
    """If not, it only gives an order, which must then name the action."""
    restatements: tuple[RepeatingClause, ...]


@lru_cache(maxsize=4096)
def assent_in(reply: str, statement: str) -> Assent | None:
    """Return how a reply agrees to a statement, or None if it may say anything more.

    Every word is one of assent or courtesy, or repeats the statement. "Yes, but", a question and a
    change of mind all need some other word or mark. What the repeated words may be about depends
    on the call, and is for `runtime/replies.py` to judge.
    """
    if len(reply) > MAX_REPLY or len(statement) > MAX_STATEMENT:
        return None
    text = _APPROVING_EMOJI.sub(" ", fold(reply))
    if _DOUBTFUL_MARKS.search(text) or _VETO.search(text):
        return None
    if _alters_a_figure(text, fold(statement)) or _calls_something_off(text, fold(statement)):
        return None
    marked = _PHRASE.sub(lambda phrase: _YES_MARK if phrase["yes"] else _FILLER_MARK, text)
    for phrase in _REPEATABLE.findall(fold(statement)):
        marked = marked.replace(phrase, " ")
    restatements = []
    for clause in _CLAUSE.findall(marked):
        terms = [_in_statement(term, statement) for term in _without_links(clause)]
        if not all(terms) or words_among(clause, CAUTION | HEDGES | RESERVATIONS):
            return None
        if _without_links(clause.rpartition(_YES_MARK)[0]):  # "My booking is fine" declines
            return None
        if terms:
            is_bare = _YES_MARK not in clause and _FILLER_MARK not in clause
            restatements.append(RepeatingClause(clause, tuple(terms), is_bare))
    has_yes, is_an_order = _YES_MARK in marked, restatements and _URGING.search(text)
    return Assent(has_yes, tuple(restatements)) if has_yes or is_an_order else None


def without_pleasantries(statement: str, names: set[str]) -> str:
    """Return a statement from its first clause that says more than "Sure!" or "Thanks, Ann."."""
    was_pleasant = False
    for clause in _OPENING_CLAUSE.finditer(statement):
        rest, count = _PLEASANTRY.subn(" ", fold(clause[0]).strip())
        addressed = names if count or was_pleasant else set()  # A name alone may be an item's
        if not addressed.issuperset(_without_links(rest)):
            return statement[clause.start() :]
        was_pleasant = bool(count)
    return ""


def parts_of(statement: str) -> list[str]:
    """Return a statement's clauses, cut again where one joins another action."""
    return [part for clause in _CLAUSE.findall(fold(statement)) for part in _AND.split(clause)]


def _without_links(text: str) -> list[str]:
    return [term for term in terms_of(text) if term not in _LINKS]


def _alters_a_figure(reply: str, statement: str) -> bool:
    """Return whether a reply has a number or a date twice, or otherwise than the statement does.

    That is with another sign or unit, or as where something comes from when it is where it goes.
    """
    stated, said = list(_directed_figures(statement)), list(_directed_figures(reply))
    for own, way in said:
        alike = [(other.marks, its_way) for other, its_way in stated if other.terms == own.terms]
        ways = {its_way for _, its_way in alike if its_way}
        if not any(own.marks in ("", marks) for marks, _ in alike):
            return True
        if way and ways and way not in ways:
            return True
    return len({figure.terms for figure, _ in said}) < len(said)


def _directed_figures(text: str) -> Iterator[tuple[WrittenNumber, str]]:
    """Yield each figure with "from" or "to", whichever last came before it in its clause, or ""."""
    for clause in _CLAUSE.findall(text):
        way, start = "", 0
        for word in _DIRECTION.finditer(clause):
            yield from ((figure, way) for figure in figures_in(clause[start : word.start()]))
            way, start = word.lastgroup or "", word.end()
        yield from ((figure, way) for figure in figures_in(clause[start:]))


def _calls_something_off(reply: str, statement: str) -> bool:
    """Return whether a reply would cancel something other than what the statement cancels.

    "Cancel it" agrees to the cancelling of a booking, and "cancel this change" does not. Nor does
    "continue", unless the statement asked in that word.
    """
    parts = filter(_CALLING_OFF.search, parts_of(statement))
    cancelled = {term for part in parts for term in terms_of(part)}
    if cancelled and any(verb not in statement for verb in _GOING_ON.findall(reply)):
        return True
    for verb, after in _CALLED_OFF.findall(reply):
        target = next((term for term in terms_of(after) if term == "it" or term not in _LINKS), "")
        if target and target != "it" and target not in (cancelled | _COURTESY) - {*terms_of(verb)}:
            return True
    return False


def says_yes(reply: str) -> bool:
    """Return whether a reply has a yes in it, whatever else it says."""
    return bool(_YES.search(fold(reply[:MAX_REPLY])))


def _in_statement(term: str, statement: str) -> str:
    """Return the statement's term that a term repeats, as "cancellation" does "cancel", or ""."""
    proposed = _proposed_in(statement)
    if term in proposed:
        return term
    if not term.isascii() or not term.isalpha():
        return ""
    alike = (other for other in sorted(proposed) if other[:3] == term[:3])
    return next((other for other in alike if search_stem(other) == search_stem(term)), "")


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
    return frozenset(found - _ENGLISH_GRAMMAR.difference(_OF_AN_ID.findall(fold(statement))))
