"""Whether a stretch of a request can be a slot's value."""

import re
from collections.abc import Collection

from etude.dsl.functions import Value
from etude.match.clauses import POLITE, clauses_of, is_courtesy
from etude.skills.request import Slot
from etude.text import lexicon
from etude.text.dates import DURATION, RELATIVE_DATE
from etude.text.glossary import is_word, opens_with_a_surname, opens_with_a_verb
from etude.text.lexicon import CAUTION, COURTESY, GRAMMAR, HEDGES, LIST_SEPARATOR, words_among
from etude.text.stemming import stems
from etude.text.tokens import ALPHANUMERIC, HAN, fold, has_han, words
from etude.text.values import ValueKind, kinds_in, layout_of, to_number

# Most of the small words of Chinese are also parts of names.
DOUBTFUL = CAUTION | HEDGES
SMALL_WORDS = (CAUTION | GRAMMAR | COURTESY) - lexicon.word_set("grammar.inside_values")
ENDINGS = ".,;:!?"
MIN_NAME = 2  # Chinese characters
MIN_CHINESE_PROSE = 6  # characters
MIN_PROSE_WORDS = 4
MIN_LOWER_CASE_WORDS = 3
PROSE_HEADROOM = 4
"""How many times as long as the longest example free text may be."""
SPARE_WORDS = 4
"""Covers the words that `_fits_words` allows beyond the longest example."""
SPARE_WORDS_IN_A_NAME = 2

_DATES = {"date", "written date", "relative date"}
QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’", "「": "」", "`": "`", "《": "》"}
_UNIT = re.compile(rf"[{HAN}]|[^\s{HAN}]+")
_PART_OF_A_WORD = re.compile(r"(?<=[^\W\d])[-'’&](?=[^\W\d])|\b[A-Z][a-z]?(\.)(?= [A-Z])")
_PARTICLES = lexicon.regex("names.particles")
_ALSO_NAMES = lexicon.word_set("names.also_grammar")
_ENDS_A_NAME = frozenset(lexicon.text("names.given"))
_COMMA = re.compile(r"\s*(?:,(?!\d{3}\b)|[、，])\s*")
_INFLECTED = re.compile(r"..(?:[^e]ed|[^r]ing|[^su]s)$")
_AND_SO_ON = re.compile(r"[\s,，、]*(?:\.\.|…)")
_PATH_MARKS = "./:?=&#%~+-_"
_ONE_VALUE = re.compile(r"[A-Za-z]{2}|\d\d|\d[.,:/-]\d")


def slot_value(slot: Slot, text: str, start: int, end: int) -> Value:
    """Return the text between two places, or its items for a list, or None if it does not fit."""
    value = text[start:end]
    if cuts_a_value(text, start) or cuts_a_value(text, end):
        return None
    if slot.surnamed and has_han(value[-1]) and _runs_on(text, start, end):
        return None
    if slot.many and _AND_SO_ON.match(text, end):
        return None
    if slot.many:
        items = items_of(value, slot.only_commas)
        is_named_twice = len(set(map(fold, items))) < len(items)
        # In a list of full names, "Fox, Ann" is one person, and "Best Wishes" is nobody.
        are_whole = all(
            length_of(item) >= slot.shortest and not is_courtesy(item) for item in items
        )
        fit = are_whole and all(_fits(slot, item) for item in items)
        return items if fit and not is_named_twice else None
    closing = QUOTES.get(text[start - 1 : start])
    if closing and text[end : end + 1] == closing and not slot.choices:
        closes_early = re.search(rf"{closing}(?!{ALPHANUMERIC})", value)
        return None if closes_early else value
    return value if _fits(slot, value) else None


def max_words(slot: Slot) -> int | None:
    """Return a number of words that no unquoted value of the slot exceeds, if there is one."""
    return None if slot.many else PROSE_HEADROOM * slot.longest + SPARE_WORDS


def place_of(
    value: str, text: str, taken: Collection[tuple[int, int]] = ()
) -> tuple[int, int] | None:
    """Return where a value stands in a text, word for word and whole, outside the places taken."""
    for match in re.finditer(re.escape(value.strip()) or "(?!)", text, re.IGNORECASE):
        start, end = match.span()
        is_free = all(end <= a or b <= start for a, b in taken)
        if is_free and not cuts_a_value(text, start) and not cuts_a_value(text, end):
            return start, end
    return None


def items_of(value: str, only_commas: bool = False) -> list[str]:
    """Return the items of "3, 4 and 7". A `#` before only the later ones belongs to the wording."""
    items = (_COMMA if only_commas else LIST_SEPARATOR).split(value)
    return items if value[0] in "#$" else [item.lstrip("#$") for item in items]


def length_of(value: str) -> int:
    """Return a value's length in words, or in Chinese characters."""
    return len(_UNIT.findall(value))


def kinds_of_value(value: str) -> set[ValueKind]:
    if RELATIVE_DATE.fullmatch(value):
        return {"relative date"}
    return {"duration"} if DURATION.fullmatch(value) else kinds_in(value)


def is_prose(value: str) -> bool:
    """Return whether a value reads as free text, rather than as a name or a code."""
    if has_han(value):
        return length_of(value) >= MIN_CHINESE_PROSE and bool(words_among(value, GRAMMAR))
    if length_of(value) < MIN_PROSE_WORDS:
        return False
    return sum(word.islower() for word in value.split()) >= MIN_LOWER_CASE_WORDS


def marks_in(value: str) -> set[str]:
    """Return a value's punctuation, but for what is part of a word, a name or an email address."""
    if kinds_in(value) == {"email"} and length_of(value) == 1:
        return {c for c in fold(value[0] + value[-1]) if not c.isalnum()}
    text = fold(_PART_OF_A_WORD.sub("", value))
    return {c for c in text if not c.isalnum() and c != " "}


def cuts_a_value(text: str, at: int) -> bool:
    """Return whether an offset falls inside a word or a number."""
    nearby = (text[max(at - 1, 0) : at + 1], text[max(at - 2, 0) : at + 1], text[at - 1 : at + 2])
    return 0 < at < len(text) and any(_ONE_VALUE.fullmatch(part) for part in nearby)


def openings_of_orders(value: str) -> set[str]:
    """Return the first word of each clause that may be an order, since it may open with a verb."""
    found = set()
    for start, end in clauses_of(value):
        clause = value[start:end]
        first = next(iter(words(clause)), "")
        if has_han(first):
            may_be_a_verb = opens_with_a_verb(clause)
        else:
            is_bare = first.isalpha() and not _INFLECTED.search(first)
            may_be_a_verb = is_bare and first not in SMALL_WORDS
        if may_be_a_verb or POLITE.search(clause):
            found.add(first)
    return found


def _runs_on(text: str, start: int, end: int) -> bool:
    """Return whether a name's last character could as well be, or begin, the next word."""
    could_end_sooner = end - start > MIN_NAME
    begins_a_word = has_han(text[end : end + 1]) and is_word(text[end - 1 : end + 1])
    return could_end_sooner and (begins_a_word or text[end - 1] not in _ENDS_A_NAME)


def _fits(slot: Slot, value: str) -> bool:
    """Return whether a value has the kind, the frame and the punctuation of the slot's examples."""
    if slot.choices:
        return fold(value) in slot.choices
    is_a_name = opens_with_a_surname(value) if slot.surnamed else True
    if not is_a_name or (slot.surnamed and len(value) > max(slot.longest, MIN_NAME + 1)):
        return False
    if slot.kinds == ("duration",):
        return kinds_of_value(value) == {"duration"}
    if "relative date" in slot.kinds:
        if kinds_of_value(value) <= set(slot.kinds) & _DATES and kinds_in(value):
            return True
        if set(slot.kinds) <= _DATES:
            return False
    ending = fold(value[-1])
    has_its_frame = value.startswith(slot.prefix) and fold(value).endswith(slot.suffix)
    if slot.prefix.endswith("/") and (value == slot.prefix or ".." in value):
        return False  # It is not inside that folder
    if not has_its_frame or (ending in ENDINGS and ending not in slot.endings):
        return False
    if slot.is_prose:
        return _fits_prose(slot, value)
    marks = {*slot.marks, *(_PATH_MARKS if "/" in slot.marks and "code" in slot.kinds else "")}
    if not marks_in(value) <= marks:
        return False
    if slot.kinds == ("number",) and slot.longest == 1:
        return _fits_number(slot, value)
    if slot.layouts and " ".join(layout_of(value)) not in slot.layouts:
        return False
    return _fits_words(slot, _PARTICLES.sub("", value) if "name" in slot.kinds else value)


def _fits_number(slot: Slot, value: str) -> bool:
    """Return whether a value is a number that can be read in only one way.

    Three places after a point may be a thousand, unless the examples had three.
    """
    places = len(value.partition(".")[2])
    is_ambiguous = places == 3 and bool(slot.decimals) and 3 not in slot.decimals
    return to_number(value) is not None and not is_ambiguous


def _fits_prose(slot: Slot, value: str) -> bool:
    """Return whether a value can be the slot's free text.

    Free text may hold new words, but nothing that could qualify the request or add to it.
    """
    if slot.openings is not None and not openings_of_orders(value) <= set(slot.openings):
        return False
    if any(map(str.isdigit, value)) and set(slot.kinds) <= {"word", "name", "chinese"}:
        return False
    if not set(slot.avoids).isdisjoint(stems(value)):
        return False
    breaks = set(
        re.findall(r"[.,;:!?](?=\s)|[。，；！？\n(（—](?=.)|(?<= )[-–](?= )", value, re.DOTALL)
    )
    return (
        bool(kinds_in(value))
        and set(map(fold, breaks)) <= set(slot.marks)
        and words_among(value, DOUBTFUL) <= set(slot.small_words)
        and length_of(value) <= PROSE_HEADROOM * slot.longest
    )


def _fits_words(slot: Slot, value: str) -> bool:
    """Return whether a name, a code or a short phrase has the slot's kind and length."""
    kinds, seen, length = kinds_in(value), set(slot.kinds), length_of(value)
    small = words_among(value, SMALL_WORDS).difference(slot.small_words)
    if "word" in seen or ("name" in seen and slot.longest > 2 and length > 1):
        seen |= {"name", "word"}  # titles are typed with capitals and without
    if slot.longest > 2 and length > 2:
        small -= {word.lower() for word in value.split()[1:-1] if word == "of"}
        small -= {word.lower() for word in value.split() if word.isupper()} & GRAMMAR
    if kinds == {"name"} and length > 1:
        small -= _ALSO_NAMES
    elif length == 1 and kinds <= {"code", "email"}:
        small = set()
    if seen <= {"date", "written date", "time"}:
        return bool(kinds) and kinds <= seen
    if length == 1 and "code" in seen and kinds <= {"number", "name"} and len(value) > 3:
        # Some identifiers happen to have no digit, or no letter.
        return not small and (kinds == {"number"} or value.isupper() or "name" in seen)
    room = 1 if slot.longest > 1 else 0
    if "name" in seen:
        room = SPARE_WORDS_IN_A_NAME
    return bool(kinds) and kinds <= seen and length <= slot.longest + room and not small
