"""Whether each clause of a message raises a matter, or says that there is none.

This is trigger-and-scope tagging, as in NegEx and ConText. An embedder cannot do it: "do not
cancel" is nearer to "cancel" than most requests to cancel are.
"""

from dataclasses import dataclass, replace
from enum import Enum

from etude.text import lexicon
from etude.text.clauses import clauses, is_question, sentences, telling_words
from etude.text.tokens import fold

MAX_CLAUSES = 40

_ASKS = lexicon.regex("stance.asks")
_DECLINES = lexicon.regex("stance.declines")
_UNMET = lexicon.regex("stance.unmet")
_WITHDRAWS = lexicon.regex("stance.withdraws")
_RESOLVED = lexicon.regex("stance.resolved")
_ALL_IS_WELL = lexicon.regex("stance.all_is_well")
_PAST = lexicon.regex("stance.past")
_REFERS_BACK = lexicon.regex("stance.refers_back")
_NEGATION = lexicon.regex("stance.negation")


class Stance(Enum):
    STATED = "states"
    ASKED = "asks for"
    DECLINED = "declines"
    DENIED = "denies"
    DONE = "reports as done"
    OVER = "says that all is well with"


@dataclass(frozen=True)
class Clause:
    text: str
    stance: Stance
    scope: str = ""
    """The words that a denial governs."""
    closes: bool = False
    """Whether it ends the matter in hand without naming it: "never mind", "it works now"."""

    @property
    def is_plain(self) -> bool:
        return self.stance in (Stance.STATED, Stance.ASKED)


def tagged_clauses(message: str) -> list[Clause]:
    """Return the clauses of a message, each with its stance."""
    found: list[Clause] = []
    for sentence in sentences(message)[-MAX_CLAUSES:]:
        parts, is_withdrawn = clauses(sentence)[:MAX_CLAUSES], False
        for part in parts:
            clause = tagged(part)
            if _WITHDRAWS.search(fold(part)):
                found, is_withdrawn = [_as_over(earlier) for earlier in found], True
            elif is_withdrawn and clause.stance is Stance.DONE:  # It gives the reason.
                clause = _as_over(clause)
            elif clause.stance is Stance.OVER:
                found = [_as_over(old) if _settles(clause, old) else old for old in found]
            found.append(clause)
    return found


def tagged(clause: str) -> Clause:
    """Return one clause with its stance. The first cue that fits decides."""
    text = fold(clause)
    if _WITHDRAWS.search(text):
        return Clause(text, Stance.OVER, closes=True)
    well = _ALL_IS_WELL.search(text) or _RESOLVED.search(text)
    rest = text.replace(well[0], " ") if well else text
    if cue := _DECLINES.search(rest):
        return Clause(text, Stance.DECLINED, rest[cue.start() :], not _names_a_matter(rest, cue[0]))
    if is_question(text) or _ASKS.search(text):
        return Clause(text, Stance.ASKED)
    if _UNMET.search(rest):
        return Clause(text, Stance.STATED)
    if cue := _NEGATION.search(rest):
        return Clause(text, Stance.DENIED, rest[cue.end() :])
    if well:
        is_general = bool(_REFERS_BACK.match(text)) or not _names_a_matter(text, well[0])
        return Clause(text, Stance.OVER, closes=is_general and bool(_RESOLVED.search(text)))
    return Clause(text, Stance.DONE if _PAST.search(text) else Stance.STATED)


def _names_a_matter(text: str, cue: str) -> bool:
    return bool(telling_words(lexicon.regex("stance.filler").sub(" ", text.replace(cue, " "))))


def _settles(later: Clause, earlier: Clause) -> bool:
    """Return whether good news is about an earlier clause. It never withdraws a request."""
    if earlier.stance is Stance.ASKED or not _RESOLVED.search(later.text):
        return False
    return later.closes or not telling_words(later.text).isdisjoint(telling_words(earlier.text))


def _as_over(clause: Clause) -> Clause:
    return replace(clause, stance=Stance.OVER)
