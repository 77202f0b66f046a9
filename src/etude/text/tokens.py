"""Cutting text into tokens: runs of letters, runs of digits, and single other characters."""

import math
import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import NamedTuple, TypeVar

HAN = r"\u3040-\u30ff\u3400-\u9fff"
LETTER = rf"[^\W\d_{HAN}]"
ALPHANUMERIC = rf"[^\W{HAN}]"

Cut = TypeVar("Cut")

_LONG = 8000  # characters
_TOKEN = re.compile(rf"{LETTER}+|\d+|\S")
CHARACTERS_PER_TOKEN = 4

_MODEL_TOKEN = re.compile(r" ?(?:[A-Z]?[a-z]{1,5}|[A-Z]{1,2})|[\s\S]")
_WORD = re.compile(rf"{LETTER}+|\d+|[{HAN}]")
_HAN = re.compile(f"[{HAN}]")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_LOOKALIKES = str.maketrans("‘’“”「」。–—", '\'\'"""".--')


class Token(NamedTuple):
    text: str
    """Folded, so that case, width and the style of quotes make no difference."""
    start: int
    end: int


def fold(text: str) -> str:
    """Return the text with case, width and the style of quotes normalised."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFKC", text).translate(_LOOKALIKES).casefold()


def cache_by_length(size: int) -> Callable[[Callable[[str], Cut]], Callable[[str], Cut]]:
    """Return an LRU cache that keeps few long texts, or they would fill a proxy's memory."""

    def decorate(cut: Callable[[str], Cut]) -> Callable[[str], Cut]:
        short, long = lru_cache(size)(cut), lru_cache(16)(cut)
        return wraps(cut)(lambda text: short(text) if len(text) < _LONG else long(text))

    return decorate


@cache_by_length(4096)
def tokenize(text: str) -> tuple[Token, ...]:
    return tuple(Token(fold(m.group()), m.start(), m.end()) for m in _TOKEN.finditer(text))


def has_han(text: str) -> bool:
    return not text.isascii() and _HAN.search(text) is not None


def words(text: str) -> list[str]:
    """Return the folded words, with no punctuation. Each Chinese character is one."""
    return _WORD.findall(fold(text))


def name_words(name: str) -> list[str]:
    """Return the words of an identifier, such as `get_order` or `getOrder`."""
    return words(_CAMEL_HUMP.sub(" ", name))


def base_tokens(text: str) -> int:
    """Return the tokens of plain English this long. Savings use it, so as not to be overstated."""
    return math.ceil(len(text) / CHARACTERS_PER_TOKEN)


def estimate_tokens(text: str) -> int:
    """Return about how many tokens a model would count, erring high so that a budget holds."""
    # Outside ASCII, a tokenizer that lacks a character falls back on its bytes.
    # A lone surrogate has three, as does the U+FFFD that is sent in its place.
    further_bytes = len(text.encode(errors="surrogatepass")) - len(text)
    return max(len(_MODEL_TOKEN.findall(text)) + further_bytes, base_tokens(text))


def counted(number: int, noun: str) -> str:
    """Return a number with its noun: "1 skill", "2,000 skills"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
