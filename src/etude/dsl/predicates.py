"""The conditions that guards are made of. Each abstains where the examples do not decide."""

import re

from etude.dsl.functions import (
    Unsure,
    Value,
    as_list,
    as_text,
    contains,
    less,
    meaning,
    mentioned,
    show,
)
from etude.text.stemming import stems
from etude.text.tokens import words

MIN_SHARE_MENTIONED = 0.6
"""How much of a longer value the user must say, for it to count as mentioned."""


_MASK = re.compile(r"[*•]+|[xX]{3,}")
_PUNCTUATION = re.compile(r"[\s()+-]")
_MIXED_CASE_CODE = re.compile(r"(?=.*\d)(?=.*[a-z])(?=.*[A-Z])\w+")


def equal(a: Value, b: Value) -> bool:
    """Return whether two values mean the same.

    Raise `Unsure` for texts such as the versions 2.1 and 2.10, or the codes aB3 and Ab3.
    """
    if meaning(a) != meaning(b):
        return False
    if isinstance(a, str) and isinstance(b, str) and a != b:
        are_versions = all(re.fullmatch(r"\d+\.\d+", text) for text in (a, b))
        if are_versions or all(_MIXED_CASE_CODE.fullmatch(text) for text in (a, b)):
            raise Unsure(lambda: f"{show(a)} may or may not be {show(b)}")
    return True


def one_of(value: Value, yes: list[Value], no: list[Value]) -> bool:
    """Return whether a value is among `yes` rather than `no`. In neither, it is a doubt."""
    if contains(as_list(yes), value):
        return True
    if contains(as_list(no), value):
        return False
    raise Unsure(f"is {show(value)}, which the examples never showed")


def above(value: Value, low: Value, high: Value) -> bool:
    """Return True from `high` up and False from `low` down. Between them, it is a doubt."""
    if not less(value, high):
        return True
    if not less(low, value):
        return False
    raise Unsure(f"is {show(value)}, and the examples say nothing between {low} and {high}")


def says(text: Value, yes: list[Value], no: list[Value]) -> bool:
    """Return whether a text has a word for yes rather than one for no.

    With no words for no, the absence of the words for yes means no.
    """
    said = set(words(as_text(text)))
    for_yes, for_no = (any(str(word) in said for word in as_list(side)) for side in (yes, no))
    if for_yes == for_no and no:
        raise Unsure(f"does not choose between {show(yes)} and {show(no)}")
    return for_yes


def mentioned_within(value: Value, others: Value, texts: Value) -> bool:
    """Return whether a value is part of a longer one, among `others`, that is mentioned.

    So "gift card" is in "my gift card balance".
    """
    longer = (other for other in as_list(others) if other != value and contains(other, value))
    return any(mentioned(other, texts, MIN_SHARE_MENTIONED) for other in longer)


def masks(masked: Value, whole: Value) -> bool:
    """Return whether a value is another with some of it hidden, as 132****2018 is."""
    shown = _MASK.split(_PUNCTUATION.sub("", as_text(masked)).lower())
    plain = _PUNCTUATION.sub("", as_text(whole)).lower()
    rest = plain.removeprefix(shown[0])
    if not any(shown) or not plain.startswith(shown[0]):
        return False
    return not rest if len(shown) == 1 else rest.endswith(shown[-1])


def ends_with(whole: Value, end: Value) -> bool:
    """Return whether a text ends in another, compared by stem and without spaces."""
    ending = "".join(stems(as_text(end)))
    return bool(ending) and "".join(stems(as_text(whole))).endswith(ending)
