"""What a sentence or a line of code says, in the parts by which two of them can differ."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from etude.curate.merge.blocks import MarkdownLine
from etude.text import lexicon
from etude.text.clauses import is_negative, without_negation
from etude.text.lexicon import CAUTION, HEDGES, is_content, words_among
from etude.text.stemming import uninflected
from etude.text.tokens import ALPHANUMERIC, HAN, fold, words
from etude.text.values import NUMBER, to_number

_SYNONYMS = lexicon.text("guides.synonyms")
_FILLER = lexicon.word_set("grammar.guide_filler")
_PIECE = re.compile(rf"(?<![\w-])--?[A-Za-z][\w-]*|{ALPHANUMERIC}+(?:[./:]{ALPHANUMERIC}+)*")
_IS_CODE = re.compile(r"^-|_|[a-z][A-Z]|[A-Za-z][./:]?\d|\w\w[./:][A-Za-z]")
_QUOTED = re.compile(r"`+([^`]+)`+")
_NAME = re.compile(rf"(?:(?<=[a-z,] )|(?<=[{HAN}])|(?<=[{HAN}] ))[A-Z][A-Za-z]+")
_EMPHASIS = re.compile(r"\*\*[^*]*\*\*")
_SPELLED = lexicon.pattern("numbers.plural")
_AMOUNT = re.compile(
    rf"(?<![A-Za-z0-9_.#/-])([$€£¥]?)({NUMBER}|(?:{_SPELLED})(?![a-z]))\+? ?(%|[a-z]+|[{HAN}])?"
)
_CROSS_REFERENCE = lexicon.regex("guides.cross_reference")
_DENIAL = lexicon.regex("negation.statement")
_CONDITION = re.compile(rf"\W*(?:{lexicon.pattern('clauses.condition')})")
_COMPARISON = re.compile(r"[<>≤≥!]=?|==")
_COMMAND = re.compile(r"\s*(?:\$ )?(?:sudo )?([A-Za-z][\w.-]+)(?=\(| [\w\"'./~$-]|$)")
_LIMITING = CAUTION - lexicon.word_set("qualifiers.not_limiting")


_MEANS = {
    uninflected(word): uninflected(group.split()[0])
    for group in _SYNONYMS.split(";")
    for word in group.split()
}


@dataclass(frozen=True, slots=True)
class GuideStatement:
    gist: tuple[str, ...]
    words: frozenset[str]
    """What it is about: without grammar, denials or numbers."""
    amounts: frozenset[tuple[str, str]]
    """Each with its unit, if it has one."""
    names: frozenset[str]
    limits: frozenset[str]
    """Words and signs that restrict it, such as "only", "before" and ">"."""
    is_negative: bool


@lru_cache(maxsize=65_536)
def statement(text: str) -> GuideStatement:
    about = (word for word in words(without_negation(text)) if is_content(word))
    plain = {_meaning(w) for w in about if w not in _FILLER and to_number(w) is None}
    limits = words_among(without_negation(text), _LIMITING | HEDGES) | {*_COMPARISON.findall(text)}
    said = gist(text), frozenset(plain), amounts_in(text), frozenset(names_in(text))
    return GuideStatement(*said, frozenset(limits), is_negative(text))


def gist(text: str) -> tuple[str, ...]:
    """Return a key that ignores articles, endings, punctuation and plain synonyms."""
    parts = re.findall(rf"[$€£¥%<>=]|(?<![\w-])-+\w*|{NUMBER}|[{HAN}]|{ALPHANUMERIC}+", fold(text))
    # A capital A is a label, as in "plan A".
    labels = re.findall(r"(?<=\w )A\b", text)
    return (*(_meaning(part) for part in parts if part not in _FILLER and part != "-"), *labels)


def is_denial(text: str) -> bool:
    """Return whether it forbids or denies something outright, and not as a condition."""
    return bool(_DENIAL.search(fold(text))) and not _CONDITION.match(fold(text))


def amounts_in(text: str) -> frozenset[tuple[str, str]]:
    found = _AMOUNT.findall(_CROSS_REFERENCE.sub("", fold(text)))
    return frozenset((sign or _unit(unit), _number(number)) for sign, number, unit in found)


def names_in(text: str) -> list[str]:
    """Return the names of tools, files and products: quoted or spelled as code, or capitalised."""
    text = unicodedata.normalize("NFKC", text)
    quoted = [piece for span in _QUOTED.findall(text) for piece in _PIECE.findall(span)]
    text = _QUOTED.sub("`", text)
    spelled = filter(_IS_CODE.search, _PIECE.findall(text))
    capitalised = (name for name in _NAME.findall(_EMPHASIS.sub("", text)) if name != "NOT")
    return [fold(name) for name in (*quoted, *spelled, *capitalised)]


def tools_in(lines: Iterable[MarkdownLine]) -> Counter[str]:
    """Return the names in prose, and the commands in code."""
    found: Counter[str] = Counter()
    for line in lines:
        if line.kind == "code":
            if command := _COMMAND.match(line.text):
                found[fold(command[1])] += 1
        elif not line.is_heading:
            found.update(names_in(line.text))
    return found


def specifics_in(lines: Iterable[MarkdownLine]) -> set[str]:
    """Return what cannot be put in other words: code, and the names and numbers in prose."""
    found: set[str] = set()
    for line in lines:
        if line.kind == "code":
            found.add(" ".join(line.text.split()))
        elif not line.is_heading:
            found.update(" ".join(span.split()) for span in _QUOTED.findall(line.text))
            found.update(names_in(line.text))
            found.update(number for _, number in amounts_in(line.text))
    return found


def missing_from(text: str, specifics: Iterable[str]) -> list[str]:
    """Return the specifics that a text lacks: code as written, names and numbers as whole words."""
    pieces, flat = pieces_in(text), " ".join(text.split())
    is_word = re.compile(r"[\w.]+").fullmatch
    return sorted(s for s in specifics if fold(s) not in pieces and (is_word(s) or s not in flat))


def pieces_in(text: str) -> set[str]:
    """Return each word, name and number of a text, folded."""
    return {*_PIECE.findall(fold(text)), *(number for _, number in amounts_in(text))}


@lru_cache(maxsize=65_536)
def _meaning(word: str) -> str:
    return _MEANS.get(stem := uninflected(word), stem)


def _unit(word: str) -> str:
    return _meaning(word) if word == "%" or is_content(word) else ""


def _number(text: str) -> str:
    return text if (number := to_number(text)) is None else str(number)
