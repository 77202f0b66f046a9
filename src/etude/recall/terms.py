"""Cutting text into the terms that keyword search matches."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache

import snowballstemmer

SCHEME = "terms-1"
"""Names the cached terms. Change it with anything here that changes the terms of a text."""

UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
"""Thai, kana, Chinese characters and Hangul, where spaces do not mark off the words."""

MAX_WORD = 64  # anything longer is encoded data

_RUN = re.compile(f"[{UNSPACED}]+")
_WORD = re.compile(f"[^\\W_{UNSPACED}]+")
_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z]{2})")
_CODE = re.compile(r"\d|[A-Za-z][_./:-]+[A-Za-z]|[a-z][A-Z]|[A-Z]{3}")

# Grammar, and the courtesies around a request.
_ENGLISH_FILLER = """
    a about above after again all also am an and any are as at be because been before being below
    between both but by can could d did do does doing don down during each few for from further had
    has have having he hello help her here hers hi him his how i if in into is it its just let ll m
    me more most must my need no nor not of off on once only or other our out over own please re s
    same shall she should so some something such t than thank thanks that the their them then there
    these they this those through to too under until up us use used using ve very want was way we
    were what when where which while who whom why will with would you your
"""
_FILLER_WORDS = frozenset(_ENGLISH_FILLER.split())
_CHINESE_FILLER = re.compile(
    "怎么样|怎么办|为什么|怎么|怎样|如何|什么|哪些|请问|谢谢|你好|帮我|帮忙|一下|一个|这个|那个|"
    "可以|需要|想要|使用|用于|[的了着吗呢吧啊是我你您他她它们这那和把]"
)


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
    stemmer = snowballstemmer.stemmer("english")  # it has state, so threads cannot share one
    forms = dict.fromkeys(_folded(form) for form in (word, *_HUMP.split(word)))
    return tuple(stemmer.stemWord(form) for form in forms if form not in _FILLER_WORDS)


def _folded(word: str) -> str:
    letters = unicodedata.normalize("NFD", word.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
