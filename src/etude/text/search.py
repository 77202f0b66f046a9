"""Plain search for words: any case or width, a word's other forms, and Chinese without spaces."""

import re
import unicodedata
from collections.abc import Iterable

from etude.text import lexicon
from etude.text.stemming import search_stem, singular
from etude.text.tokens import ALPHANUMERIC, HAN, has_han

MAX_TERM = 200  # characters
MAX_SEARCHED = 20_000
"""Characters of each text, and of the distinct words of all, that can be found."""
MIN_STEM = 3  # characters

_RUN = re.compile(rf"{ALPHANUMERIC}+|[{HAN}]+")
_OTHER_WIDTH = re.compile("[\uff10-\uff19\uff21-\uff3a\uff41-\uff5a\uff66-\uff9f]")
_VAGUE = frozenset(lexicon.text("guides.vague").split())


def searchable(text: str) -> str:
    """Return a text with the case and the width of its words folded.

    Unlike `fold`, it may leave punctuation wide, since narrowing that in Chinese is slow.
    """
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFKC" if _OTHER_WIDTH.search(text) else "NFC", text).casefold()


def distinct_words(texts: Iterable[str]) -> str:
    """Return each word of some texts once, in which a term of `search_terms` can be sought."""
    whole = searchable(" ".join(text[:MAX_SEARCHED] for text in texts))
    chunks = " ".join(dict.fromkeys(whole.split()))  # Splitting is far quicker than the pattern
    return " ".join(dict.fromkeys(_RUN.findall(chunks)))[:MAX_SEARCHED]


def search_terms(query: str) -> list[str]:
    """Return the strings that a `searchable` text must all hold, to match a query.

    "Refunds" gives "refund", and 订单退款 its two pairs. A word such as "skill" is left out, unless
    it is all there is.
    """
    folded = searchable(query)
    parts = [
        part for run in _RUN.findall(folded) for part in (_pairs(run) if has_han(run) else [run])
    ]
    telling = [part for part in parts if part not in _VAGUE] or parts or folded.split()
    return [_shared_start(word[:MAX_TERM]) for word in telling]


def _pairs(run: str) -> list[str]:
    """Return Chinese in pairs of characters, the length of most words. An odd one overlaps."""
    return [run[max(min(at, len(run) - 2), 0) :][:2] for at in range(0, len(run), 2)]


def _shared_start(word: str) -> str:
    """Return what an English word has in common with its other forms: "polic" for "policies"."""
    if not (word.isascii() and word.isalpha()):
        return word
    start = word
    for form in (singular(word), search_stem(word)):
        while not form.startswith(start):
            start = start[:-1]
    return start if len(start) >= MIN_STEM else word
