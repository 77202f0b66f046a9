"""What can be told of a request without understanding it: its parts, values and qualifiers."""

import re
from collections.abc import Collection, Iterator, Sequence

from etude.text import lexicon
from etude.text.lexicon import CAUTION, HEDGES, words_among
from etude.text.templates import is_code, pieces
from etude.text.tokens import words
from etude.text.values import to_number

LONG_REQUEST = 60  # words

_JOINT = lexicon.regex("requests.joint", re.IGNORECASE)
_IN_TURN = lexicon.regex("requests.in_turn", re.IGNORECASE)
_ITEM = re.compile(r"(?:\A|\n)\s*(?:\d+[.)]\s|\d+、|[-*•]\s)\s*")
_ANNOUNCED = re.compile(
    rf"\W*(?:{lexicon.pattern('requests.hello')})?"
    rf"(?:{lexicon.pattern('requests.announcement')})?(?:{lexicon.pattern('requests.first')})?",
    re.IGNORECASE,
)
_SUPERLATIVE = lexicon.regex("qualifiers.superlative", re.IGNORECASE)
_NO_SUPERLATIVE = lexicon.regex("qualifiers.false_superlative")
_INQUIRY = re.compile(
    rf"(?:\W*+(?:{lexicon.pattern('requests.inquiry_greeting')})\b)?\W*+"
    rf"(?:{lexicon.pattern('requests.inquiry')})[^.!。！]*+[.。]?\s*",
    re.IGNORECASE | re.DOTALL,
)
_DENIAL = lexicon.pattern("negation.before_verb")
_TERMS = lexicon.regex("qualifiers.terms", re.IGNORECASE)
_QUOTED = re.compile(r'"[^"\n]+"|“[^”]+”|「[^」]+」')

Place = tuple[int, int]


def joints(text: str) -> list[Place]:
    """Return where one request may end and the next begin: "and then", a full stop, a list item."""
    items, quoted = _list_marks(text), [match.span() for match in _QUOTED.finditer(text)]
    found = (match.span() for match in _JOINT.finditer(text))
    apart = [(a, b) for a, b in found if not any(a < end and start < b for start, end in items)]
    inside = [(a, b) for a, b in sorted([*apart, *items]) if a > 0 and text[b:].strip()]
    return [(a, b) for a, b in inside if not any(start < a < end for start, end in quoted)]


def first_request_at(text: str) -> int:
    """Return the offset past an announcement such as "Two things:", and a list's first mark."""
    end = announced.end() if (announced := _ANNOUNCED.match(text)) else 0
    return next((b for a, b in _list_marks(text) if a <= end <= b), end)


def asks_in_turn(text: str) -> bool:
    """Return whether a text is put as several things to do, or is long enough to be."""
    in_turn = any(_IN_TURN.search(text[a:b]) for a, b in joints(text))
    return in_turn or bool(_list_marks(text)) or len(words(text)) > LONG_REQUEST


def is_an_inquiry(text: str) -> bool:
    """Return whether a text only asks how things stand, as "Was order 7 cancelled?" does."""
    return _INQUIRY.fullmatch(text) is not None


def forbidding(text: str, verb: str) -> list[str]:
    """Return the clauses that forbid a verb, unless the text also asks for it or sets terms."""
    stem = rf"\b{re.escape(verb.removesuffix('e'))}\w*"
    denials = re.findall(rf"{_DENIAL} {stem}[^,.;!?]*", text, re.IGNORECASE)
    is_outright = len(denials) == len(re.findall(stem, text, re.IGNORECASE))
    return denials if is_outright and not _TERMS.search(text) else []


def values_in(text: str) -> list[Place]:
    """Return the places of numbers, identifiers and quotations, which no paraphrase adds."""
    found = [match.span() for match in _QUOTED.finditer(text)]
    for piece in pieces(text):
        is_counted = piece.text.isascii() and piece.text != "one" and to_number(piece.text)
        if is_code(piece.text) or is_counted:
            found.append((piece.start, piece.end))
    return found


def qualifiers(text: str, known: Collection[str] = ()) -> list[str]:
    """Return the words that may negate, restrict or put off, unless a known text explains them.

    A small word is explained only between the same neighbours, since they give it its meaning.
    """
    for start, end in reversed(joints(text)):
        text = f"{text[:start]}. {text[end:]}"
    said, others = words(text), [words(other) for other in known]
    vocabulary = {word for other in others for word in other}
    found = [
        entry
        for entry in sorted(words_among(text, CAUTION))
        for run in _with_neighbours(words(entry), said)
        if not any(_holds(other, run) for other in others)
    ]
    found += [w for w in sorted(words_among(text, HEDGES)) if not set(words(w)) <= vocabulary]
    return list(dict.fromkeys("n't" if word == "t" else word for word in found))


def superlatives(text: str, known: Collection[str] = ()) -> list[str]:
    """Return the superlatives that no known text has: "fastest", if they all say "cheapest"."""
    usual = {word for other in known for word in _superlatives_in(other)}
    return [word for word in _superlatives_in(text) if word not in usual]


def lacks_a_superlative(text: str, known: Collection[str]) -> bool:
    """Return whether each known text has a superlative, and this one not even its stem, "cheap"."""
    usual = [_superlatives_in(other) for other in known]
    stems = {re.sub(r"i?est$", "", word) for found in usual for word in found}
    return all(usual) and not any(stem in text.lower() for stem in stems)


def _list_marks(text: str) -> list[Place]:
    marks = [match.span() for match in _ITEM.finditer(text)]
    return marks if len(marks) > 1 else []


def _superlatives_in(text: str) -> list[str]:
    return [word.lower() for word in _SUPERLATIVE.findall(_NO_SUPERLATIVE.sub("", text))]


def _with_neighbours(entry: Sequence[str], said: Sequence[str]) -> Iterator[Sequence[str]]:
    for at in range(len(said)):
        if said[at : at + len(entry)] == entry:
            yield said[max(at - 1, 0) : at + len(entry) + 1]


def _holds(whole: Sequence[str], run: Sequence[str]) -> bool:
    return any(whole[at : at + len(run)] == run for at in range(len(whole)))
