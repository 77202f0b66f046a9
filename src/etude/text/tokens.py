"""Cutting text into tokens: runs of letters, runs of digits, and single other characters."""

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
_WORD = re.compile(rf"{LETTER}+|\d+|[{HAN}]")
_HAN = re.compile(f"[{HAN}]")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_IRREGULAR = {"people": "person", "children": "child", "statuses": "status", "indices": "index"}
_LOOKALIKES = str.maketrans("‘’“”「」。–—", '\'\'"""".--')
_READ_VERBS = frozenset(
    "get find list search read fetch lookup look show describe view check count inspect "  # noqa: SIM905
    "grep glob retrieve calculate think".split()
)


class Token(NamedTuple):
    text: str
    """Folded, so that case, width and the style of quotes make no difference."""
    start: int
    end: int


def fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFKC", text).translate(_LOOKALIKES).casefold()


def _remembering(most: int) -> Callable[[Callable[[str], Cut]], Callable[[str], Cut]]:
    """Of long texts only a few are kept, or a proxy's memory would fill with them."""

    def remembered(cut: Callable[[str], Cut]) -> Callable[[str], Cut]:
        short, long = lru_cache(most)(cut), lru_cache(16)(cut)
        return wraps(cut)(lambda text: (short if len(text) < _LONG else long)(text))

    return remembered


@_remembering(4096)
def tokenize(text: str) -> tuple[Token, ...]:
    return tuple(Token(fold(m.group()), m.start(), m.end()) for m in _TOKEN.finditer(text))


def has_han(text: str) -> bool:
    return not text.isascii() and _HAN.search(text) is not None


def words(text: str) -> list[str]:
    """Folded words, with no punctuation. Each Chinese character is one."""
    return _WORD.findall(fold(text))


def name_words(name: str) -> list[str]:
    """The words of an identifier, such as `get_order` or `getOrder`."""
    return words(_CAMEL_HUMP.sub(" ", name))


def sounds_like_a_read(tool: str) -> bool:
    """By its name alone, so this must never decide whether a call may be made."""
    return not _READ_VERBS.isdisjoint(name_words(tool.rpartition("__")[2])[:1])


def singular(word: str) -> str:
    if word in _IRREGULAR:
        return _IRREGULAR[word]
    if len(word) < 3 or not word.endswith("s") or word.endswith(("ss", "us", "is")):
        return word
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    return word[:-2] if word.endswith(("sses", "xes", "ches", "shes")) else word[:-1]


@_remembering(16384)
def stems(text: str) -> tuple[str, ...]:
    """Words, with plurals made singular."""
    return tuple(singular(word) for word in words(text))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
