"""Numbers in words, as digits: "a hundred and fifty", 两百五."""

import re
from collections.abc import Sequence

from etude.text import lexicon

_VALUES: dict[str, int] = {
    word: value
    for language in lexicon.LANGUAGES
    for value, word in enumerate(lexicon.text("numbers.small", language).split())
} | lexicon.table("numerals.values")
_POWERS: dict[str, int] = lexicon.table("numerals.powers")
_GROUP = 1000
"""From this power on, one multiplies all the smaller ones before it."""


def _any_of(words: Sequence[str]) -> str:
    return "|".join(sorted(words, key=len, reverse=True))


_WORD = _any_of([word for word in (*_VALUES, *_POWERS) if word.isascii()])
_POWER = _any_of([word for word in _POWERS if word.isascii()])
_CHARACTER = _any_of([word for word in (*_VALUES, *_POWERS) if len(word) == 1])
_PART = re.compile(rf"\d+(?:\.\d+)?|{_WORD}|{_CHARACTER}")
_NUMERAL = re.compile(
    rf"\b(?:(?:a|\d+(?:\.\d+)?) (?={_POWER}))?(?:{_WORD})(?:(?: and | |-)(?:{_WORD})){{0,12}}\b"
    rf"|(?<![\d.])(?:{_CHARACTER}){{2,16}}(?!\d)",
    re.IGNORECASE,
)
_ROUGHLY = lexicon.regex("numerals.roughly", re.IGNORECASE)


def with_digits(text: str) -> str:
    """Return the text with its numerals as digits. An unclear one, such as 两三百, stays."""

    def in_digits(found: re.Match[str]) -> str:
        parts = _PART.findall(found[0].lower())
        is_small = len(parts) == 1 and parts[0] not in _POWERS and _VALUES[parts[0]] < 10
        is_rough = _ROUGHLY.search(text[max(found.start() - 20, 0) : found.start()])
        if is_small or is_rough or not _starts_a_number(found[0], parts[0]):
            return found[0]
        number = _number(parts)
        return found[0] if number is None else f"{number:.12g}"

    return _NUMERAL.sub(in_digits, text)


def _starts_a_number(numeral: str, first: str) -> bool:
    """Return False for 千万 ("by all means") and "grand", which open with a bare power."""
    return first not in _POWERS or _POWERS[first] <= 100 or numeral.lower().startswith("a ")


def _number(parts: Sequence[str]) -> float | None:
    terms: list[float] = []
    pending: float | None = None
    for part in parts:
        if power := _POWERS.get(part):
            multiple = pending or 0
            while power >= _GROUP and terms and terms[-1] < power:
                multiple += terms.pop()
            terms.append((multiple or 1) * power)
            pending = None
            continue
        value = _VALUES[part] if part in _VALUES else float(part)
        if pending and not (pending >= 20 and pending % 10 == 0 and value < 10):
            return None
        pending = (pending or 0) + value
    if pending and not parts[-1].isascii() and parts[-2] in _POWERS:
        pending *= _POWERS[parts[-2]] / 10  # The last power is left unsaid: 两百五 is 250.
    return sum(terms) + (pending or 0)
