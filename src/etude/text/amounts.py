"""Amounts with their units, and limits on them: "$250", "三天", "more than 2,000 words"."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass

from etude.text.lexicon import is_content
from etude.text.tokens import fold, singular, words

_SMALL = "zero one two three four five six seven eight nine ten eleven twelve"
_NUMBER_WORDS = {word: number for number, word in enumerate(_SMALL.split())}
_DIGITS = {digit: number for number, digit in enumerate("零一二三四五六七八九")} | {"两": 2}
_POWERS = {"十": 10, "百": 100, "千": 1000, "万": 10_000, "k": 1000}
_UNITS = {
    name: (unit, size)
    for names, unit, size in (
        ("$ dollar usd buck 美元", "$", 1),
        ("€ euro eur 欧元", "€", 1),
        ("£ pound gbp 英镑", "£", 1),
        ("¥ yuan rmb 元 块", "¥", 1),
        ("% percent", "%", 1),
        ("minute 分钟", "day", 1 / 1440),
        ("hour 小时", "day", 1 / 24),
        ("day 天", "day", 1),
        ("week 周 星期", "day", 7),
        ("month 月", "day", 30),
        ("year 年 岁", "day", 365),
        ("word 字 词", "word", 1),
        ("character 字符", "character", 1),
        ("line 行", "line", 1),
    )
    for name in names.split()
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
_BEFORE: dict[str, _Test] = {
    r"at most|up to|within|no more than|不超过|不高于|最多|至多": operator.le,
    r"at least|no less than|reaches|至少|不少于|不低于|达到|(?<![不未])满": operator.ge,
    r"over|above|exceeds?|pass(?:es)?|(?:more|greater|higher|larger|bigger|longer|older) than|>"
    r"|超过|超出|大于|高于|多于": operator.gt,
    r"under|below|(?:less|fewer|lower|smaller|shorter|younger) than|<"
    r"|低于|少于|小于|不到|不足|[不未]满": operator.lt,
}
_AFTER: dict[str, _Test] = {
    r"or (?:more|over|above|older)|及?以上": operator.ge,
    r"or (?:less|fewer|under|below|younger)|及?以[下内]|之?内": operator.le,
}
_LIMITS = [
    *((re.compile(rf"(?<![a-z])(?:{w}) ?{_AMOUNT}"), test) for w, test in _BEFORE.items()),
    *((re.compile(rf"{_AMOUNT} ?(?:{w})"), test) for w, test in _AFTER.items()),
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
    text = fold(text)
    for pattern, test in _LIMITS:
        if found := pattern.search(text):
            return Limit(_amount(found), test, found[0])
    return None


def length_of(text: str, unit: str) -> int | None:
    """None if the unit is not one that text is measured in."""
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
