"""Cutting text into the terms that keyword search matches."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache

from etude.text import lexicon
from etude.text.stemming import search_stem

SCHEME = "terms-1"
"""Names the cached terms. Change it with anything here that changes the terms of a text."""

UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
"""Thai, kana, Chinese characters and Hangul, where spaces do not mark off the words."""

MAX_WORD = 64  # anything longer is encoded data

_RUN = re.compile(f"[{UNSPACED}]+")
_WORD = re.compile(f"[^\\W_{UNSPACED}]+")
_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z]{2})")
_CODE = re.compile(r"\d|[A-Za-z][_./:-]+[A-Za-z]|[a-z][A-Z]|[A-Z]{3}")

_FILLER_WORDS = lexicon.word_set("search.stop_words")
_CHINESE_FILLER = lexicon.regex("search.unspaced_stop_words")


def terms(text: str) -> Counter[str]:
    """Count Snowball stems and, in unspaced scripts, each character and each pair of neighbours."""
    text = unicodedata.normalize("NFKC", text)
    found: Counter[str] = Counter()
    for word, count in Counter(_WORD.findall(text)).items():
        for stem in _stems(word) if len(word) <= MAX_WORD else ():
            found[stem] += count
    if not text.isascii():
        for run in _RUN.findall(_CHINESE_FILLER.sub(" ", text)):
            found.update(run)
            found.update(run[at : at + 2] for at in range(len(run) - 1))
    return found


def words_in(term: str) -> float:
    """A word of two characters gives three terms, so each of them is a third of a word."""
    return 1 / 3 if _RUN.match(term) else 1


def is_identifier(text: str) -> bool:
    """Return whether a query is just an id or a code: `#W17`, `ECONNRESET`, `pg_dump fails`."""
    return len(text.split(maxsplit=2)) <= 2 and bool(_CODE.search(text))


def is_pair(term: str) -> bool:
    """Return whether a term is two neighbouring characters, which may or may not be a word."""
    return len(term) == 2 and bool(_RUN.fullmatch(term))


@lru_cache(maxsize=100_000)
def _stems(word: str) -> tuple[str, ...]:
    """`getUserOrders` gives itself and its parts, so that it is found by either."""
    forms = dict.fromkeys(_folded(form) for form in (word, *_HUMP.split(word)))
    return tuple(search_stem(form) for form in forms if form not in _FILLER_WORDS)


def _folded(word: str) -> str:
    letters = unicodedata.normalize("NFD", word.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
