"""Amounts with their units, and limits on them: "$250", "三天", "more than 2,000 words"."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass

from etude.text import lexicon
from etude.text.lexicon import is_content
from etude.text.stemming import singular
from etude.text.tokens import fold, words

_SMALL = lexicon.text("numbers.small", "en")
_NUMBER_WORDS = {word: number for number, word in enumerate(_SMALL.split())}
_HAN_DIGITS = lexicon.text("numbers.small", "zh").split()[:10]
_DIGITS = {digit: number for number, digit in enumerate(_HAN_DIGITS)} | lexicon.table(
    "numbers.variants"
)
_POWERS: dict[str, int] = lexicon.table("numbers.powers")
_DAYS_IN = {"minute": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7, "month": 30, "year": 365}
_UNITS = {
    name: ("day", _DAYS_IN[unit]) if unit in _DAYS_IN else (unit, 1)
    for unit in lexicon.table("units")
    for name in lexicon.text(f"units.{unit}").split()
}
_HAN_UNITS = "|".join(sorted((name for name in _UNITS if name >= "一"), key=len, reverse=True))
_AMOUNT = (
    r"(?P<sign>[$€£¥] ?)?(?<![a-z\d#.-])"
    r"(?P<number>\d{1,12}(?:,\d{3}){0,4}(?:\.\d+)?(?:[万千]|k\b)?(?!\d)"
    rf"|(?:{'|'.join(_NUMBER_WORDS)}|an?(?= (?:hour|day|week|month|year)))\b"
    rf"|[{''.join(_DIGITS)}十][{''.join(_DIGITS)}十百千万]{{0,8}}(?=个?(?:{_HAN_UNITS}|[件次人])))"
    rf"(?:[ -]?个?(?P<unit>[%$€£]|{_HAN_UNITS}|[件次人]|(?!or\b)[a-z]+))?"
)
_Test = Callable[[float, float], bool]
_TESTS: dict[str, _Test] = {
    "at_most": operator.le,
    "at_least": operator.ge,
    "over": operator.gt,
    "under": operator.lt,
}
_LIMITS = [
    (re.compile(rf"(?<![a-z])(?:{cue}) ?{_AMOUNT}"), _TESTS[name])
    for name, cue in lexicon.patterns("limits_before").items()
] + [
    (re.compile(rf"{_AMOUNT} ?(?:{cue})"), _TESTS[name])
    for name, cue in lexicon.patterns("limits_after").items()
]
_ANY = re.compile(_AMOUNT)


@dataclass(frozen=True)
class Amount:
    number: float
    unit: str
    """Empty if it has none. Times are in days."""
    before: str
    """The text that leads up to it."""


@dataclass(frozen=True)
class Limit:
    amount: Amount
    test: _Test
    text: str

    def admits(self, number: float) -> bool:
        return self.test(number, self.amount.number)


def amounts_in(text: str) -> list[Amount]:
    return list(map(_amount, _ANY.finditer(fold(text))))


def limit_in(text: str) -> Limit | None:
    """Return a limit that the text sets, trying those whose words precede the amount first."""
    text = fold(text)
    for pattern, test in _LIMITS:
        if found := pattern.search(text):
            return Limit(_amount(found), test, found[0])
    return None


def length_of(text: str, unit: str) -> int | None:
    """Return the length of a text in a unit, or None if text is not measured in that unit."""
    lengths = {"word": len(words(text)), "character": len(text), "line": len(text.splitlines())}
    return lengths.get(unit)


def _amount(found: re.Match[str]) -> Amount:
    name = (found["sign"] or "").strip() or singular(found["unit"] or "")
    unit, size = _UNITS.get(name, (name if is_content(name) else "", 1))
    before = found.string[max(found.start() - 60, 0) : found.start()]
    return Amount(_number(found["number"]) * size, unit, before)


def _number(text: str) -> float:
    if text[0].isdigit():
        return float(text.rstrip("万千k").replace(",", "")) * _POWERS.get(text[-1], 1)
    if text.isascii():
        return _NUMBER_WORDS.get(text, 1)
    total, digit = 0, 0
    for character in text:
        if character in _DIGITS:
            digit = _DIGITS[character]
        elif character == "万":
            total, digit = (total + digit) * _POWERS[character], 0
        else:
            total, digit = total + (digit or 1) * _POWERS[character], 0
    return total + digit
