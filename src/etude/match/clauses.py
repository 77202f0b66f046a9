"""A request's clauses, and whether one that no wording explains could qualify the request."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

from etude.skills.request import Asides
from etude.text import lexicon
from etude.text.lexicon import CAUTION, HEDGES, is_content, words_among
from etude.text.stemming import singular
from etude.text.tokens import HAN, fold, has_han, words
from etude.text.values import CAPITALISED, CHUNK

Place = tuple[int, int]

BREAKS = re.compile(
    rf"[.,;!?](?=\s|$|[.!?{HAN}])|(?<=[{HAN}])[,;!?]|[。，；！？]|(?<=\s)[-–—](?=\s)|—"
)
ASKING = lexicon.regex("courtesy.asking", re.IGNORECASE)
POLITE = re.compile(f"{ASKING.pattern}|{lexicon.pattern('courtesy.polite')}", re.IGNORECASE)
"""Ways of asking, which change nothing about what is asked."""

_COURTESY = lexicon.regex("greetings.clause")
_CLOSING = lexicon.regex("greetings.closing")
_SIGNATURE = lexicon.regex("names.signature")
_ONLY_ASKS = lexicon.regex("courtesy.only_asks", re.IGNORECASE)
_MASKED = re.compile(rf"(?=\S*[\d@]){CHUNK}|(?<=\S ){CAPITALISED}")


def clauses_of(text: str) -> list[Place]:
    """Return the stretches between punctuation and line ends, without the space around them."""
    marks = sorted([*(m.span() for m in BREAKS.finditer(text)), *_line_ends(text)])
    places = []
    for (_, start), (end, _) in pairwise([(0, 0), *marks, (len(text), 0)]):
        if clause := text[start:end].strip():
            start = text.index(clause, start)
            places.append((start, start + len(clause)))
    return places


def courtesies(text: str, clauses: Sequence[Place]) -> set[Place]:
    """Return the clauses that only greet, thank, sign or say "can you do that?"."""
    found = set()
    for place in clauses:
        clause = text[slice(*place)]
        if _ONLY_ASKS.fullmatch(POLITE.sub("", clause)) or (
            _COURTESY.fullmatch(clause) and not _doubtful(clause) - {"again"}
        ):
            found.add(place)
    if len(clauses) > 1:
        closing, last = (text[slice(*place)] for place in clauses[-2:])
        between = text[clauses[-2][1] : clauses[-1][0]]
        is_signed = _CLOSING.fullmatch(closing) and ("\n" in between or "." not in between)
        if is_signed and _SIGNATURE.fullmatch(last) and not _doubtful(last):
            found.add(clauses[-1])
    return found


def is_courtesy(clause: str) -> bool:
    return bool(_COURTESY.fullmatch(clause))


def masked(clause: str) -> str:
    """Return a clause with `#` for each number, identifier and name."""
    return " ".join(fold(_MASKED.sub("#", clause)).split())


def content_of(clause: str) -> list[str]:
    """Return a clause's content words in the singular, without its names and numbers."""
    return [singular(word) for word in words(masked(clause)) if is_content(word)]


def needs_exact_match(clause: str, is_question: bool) -> bool:
    """Return whether familiar words could still add up to a qualifier or to another request."""
    has_value = "#" in masked(clause) or not content_of(clause)
    return has_value or is_question or bool(_doubtful(clause) or POLITE.search(clause))


def is_like_asides(text: str, place: Place, asides: Asides, reserved: Collection[str] = ()) -> bool:
    """Return whether a clause is like those that the examples carried without effect."""
    clause, (known_words, known_clauses) = text[slice(*place)], _as_sets(asides)
    if masked(clause) in known_clauses:
        return True
    if needs_exact_match(clause, is_asked(text, place)):
        return False
    said = content_of(clause)
    new = [word for word in said if word not in known_words]
    # An order opens with its verb, so a clause that opens with a new word may be one.
    opens_anew = bool(new) and (has_han(clause) or singular(words(clause)[0]) in new)
    is_reserved = any(word in reserved for word in new)
    return not opens_anew and not is_reserved and len(new) <= asides.novelty * len(said)


def is_asked(text: str, place: Place) -> bool:
    """Return whether a question mark follows the clause at this place."""
    return text[place[1] :].lstrip()[:1] in ("?", "？")


def _doubtful(clause: str) -> set[str]:
    return words_among(clause, CAUTION) | words_among(clause, HEDGES)


def _line_ends(text: str) -> Iterator[Place]:
    return (match.span() for match in re.finditer("\n", text))


@lru_cache(maxsize=1024)
def _as_sets(asides: Asides) -> tuple[frozenset[str], frozenset[str]]:
    return frozenset(asides.words), frozenset(asides.clauses)
