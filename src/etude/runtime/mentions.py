"""The values that stand in one text or one result, each with its place and what is around it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from etude.dsl.functions import Value
from etude.episodes.results import data_in, yaml_in
from etude.skills.odds import sign_of_following
from etude.text.dates import RELATIVE_DATE, to_relative_date
from etude.text.extraction import mask_of
from etude.text.lexicon import is_content
from etude.text.tokens import HAN, fold, has_han
from etude.text.values import CHUNK, DATE, EMAIL, to_date

MAX_TEXT = 6000
MAX_LEAVES = 600
MAX_ITEMS = 40
MAX_VALUE = 100
MAX_FIELDS = 12
MAX_PARTS = 40
MAX_PART = 80
MAX_PLACE_COUNTED = 4
"""Later items of a list give the same sign as this one."""
LOOK_BACK = 30
"""How many characters before a value are searched for the word before it."""

_CHUNK = re.compile(rf"#?{CHUNK}")
_LONGER_FORMS = {
    "quoted": re.compile(r"""(?<!\w)["'`“「]([^"`“”「」\n]{2,120}?)["'`”」](?!\w)"""),
    "name": re.compile(r"\b([A-Z][\w-]+(?: (?:[A-Z][\w-]+|\d+))+)"),
    "chinese": re.compile(rf"(?<![{HAN}])([{HAN}]{{2,8}})(?![{HAN}])"),
}
_PART_END = re.compile(r"\n|\s\|\s|(?<=[.!。！])\s|[。；]")


class Mention(NamedTuple):
    value: Value
    around: tuple[str, ...] = ()
    """Signs that its place gives, such as the word before it."""
    record: tuple[tuple[str, str], ...] = ()
    """The fields beside it, by which a person might speak of it."""


MentionPlaces = Mapping[tuple[str, str], Sequence[Mention]]
"""By path and form."""


def in_text(text: str, today: str | None) -> MentionPlaces:
    """Return the words, identifiers, names, quotations and dates in a text, by form."""
    return _in_text(text[:MAX_TEXT], today)


@lru_cache(maxsize=8192)
def between(text: str, before: str, after: str) -> list[Mention]:
    """Return each short stretch of a sentence that stands between two words."""
    left = rf"(?<![a-z]){re.escape(before)} ?" if before else r"(?:^|(?<=[.!?。！？\n])) ?"
    right = rf" ?{re.escape(after)}(?![a-z])" if after else r"(?=[,.!?，。！？\n]|$)"
    stretch = (
        r"(?<![a-z](?=[a-z]))([^\s,.!?，。！？][^,.!?，。！？\n]{0,58}?)(?![a-z](?<=[a-z]{2}))"
    )
    found = re.findall(left + stretch + right, text[:MAX_TEXT], re.IGNORECASE)
    return [Mention(value) for value in found]


def neighbours(text: str, value: str) -> tuple[str, str] | None:
    """Return the words around a value in a text, if `between` finds it by them."""
    if (start := text.find(value, 0, MAX_TEXT)) < 0:
        return None
    before = re.search(rf"(?:\b[a-z]+|[{HAN}])(?= ?$)", text[max(start - LOOK_BACK, 0) : start])
    after = re.match(rf" ?([a-z]+\b|[{HAN}])", text[start + len(value) :])
    words = before[0] if before else "", after[1] if after else ""
    return words if any(words) and Mention(value) in between(text, *words) else None


def in_result(result: str) -> MentionPlaces:
    """Return the values in a result: by path if it is data, and by form if it is text."""
    return _in_short_result(result) if len(result) <= MAX_TEXT else _in_long_result(result)


def parts_of(result: str) -> tuple[str, ...]:
    """Return the short statements of a result: its lines and cells, or its fields with labels."""
    return _short_parts(result) if len(result) <= MAX_TEXT else _long_parts(result)


@lru_cache(maxsize=4096)
def _in_text(text: str, today: str | None) -> MentionPlaces:
    found = defaultdict(list)
    chunks = list(_CHUNK.finditer(text))
    said = ["", "", *(_as_context(chunk[0]) for chunk in chunks), ""]
    for at, chunk in enumerate(chunks):
        if chunk[0].islower() and chunk[0].isalpha() and not is_content(chunk[0]):
            continue
        earlier, before, _, after = said[at : at + 4]
        if has_han(text[chunk.start() - 1 : chunk.start()]):
            earlier, before = "", text[max(chunk.start() - 2, 0) : chunk.start()]
        around = (*map(sign_of_following, (before, f"{earlier} {before}")), f"before “{after}”")
        found["", _form_of(chunk[0])].append(Mention(chunk[0], around))
    for form, pattern in _LONGER_FORMS.items():
        for match in pattern.finditer(text):
            found["", form].append(Mention(match[1], _word_before(text, match.start())))
    for form, day, start in _dates(text, today):
        found["", form].append(Mention(day, _word_before(text, start)))
    return found


def _as_context(chunk: str) -> str:
    """Return a word as a sign holds it.

    A name or an identifier beside a value is someone's own, and says nothing.
    """
    return fold(chunk) if chunk.isalpha() and (len(chunk) < 3 or chunk.islower()) else "…"


@lru_cache(maxsize=16384)
def _form_of(chunk: str) -> str:
    if re.fullmatch(EMAIL, chunk):
        return "email address"
    return f"{len(chunk)} digits" if chunk.isdigit() and len(chunk) > 3 else mask_of(chunk)


def is_a_number(form: str) -> bool:
    return form == mask_of("1") or form.endswith(" digits")


def _word_before(text: str, start: int) -> tuple[str, ...]:
    before = re.findall(CHUNK, text[max(start - LOOK_BACK, 0) : start])
    return tuple(sign_of_following(_as_context(word)) for word in before[-1:])


def _dates(text: str, today: str | None) -> Iterator[tuple[str, str, int]]:
    """Yield the form, the day and the offset of each date in a text.

    Relative dates are a form apart: a read learned from logs with no clock never met one.
    """
    for match in re.finditer(DATE, text):
        if day := to_date(match[0]):
            yield "date", day, match.start()
    if today is None:
        return
    for match in RELATIVE_DATE.finditer(text):
        for reading in ("this year", "coming", "first day", "last day"):
            with suppress(ValueError, OverflowError):
                if named := to_relative_date(match[0], reading, date.fromisoformat(today)):
                    yield "relative date", named.isoformat(), match.start()


def _data(result: str) -> Value:
    data = data_in(result)
    return (yaml_in(data) or data) if isinstance(data, str) else data


def _in_result(result: str) -> MentionPlaces:
    data = _data(result)
    if isinstance(data, str) and " " in data:
        return in_text(data, None)
    found = defaultdict(list)
    for path, mention in islice(_leaves(data, "", (), ()), MAX_LEAVES):
        found[path, ""].append(mention)
    return found


def _leaves(
    data: Value, path: str, around: tuple[str, ...], record: tuple[tuple[str, str], ...]
) -> Iterator[tuple[str, Mention]]:
    """Yield each short value in some data with its path. A key that is an id is a value too."""
    if isinstance(data, dict):
        fields = ((key, str(value)) for key, value in data.items() if isinstance(value, str | bool))
        own = tuple(islice(((k, v) for k, v in fields if len(v) < MAX_VALUE), MAX_FIELDS))
        for key, value in data.items():
            is_id = sum(map(str.isdigit, key)) > 1
            if is_id:
                yield f"{path}.<key>", Mention(key, around, record)
            yield from _leaves(value, f"{path}.{'*' if is_id else key}", around, own)
    elif isinstance(data, list):
        for index, value in enumerate(data[:MAX_ITEMS]):
            place = (f"item {min(index + 1, MAX_PLACE_COUNTED)} of its list",)
            last = ("last of its list",) if index == len(data) - 1 else ()
            yield from _leaves(value, f"{path}[]", place + last, record)
    elif data is not None and len(str(data)) < MAX_VALUE:
        yield path, Mention(data, around, record)


def _parts(result: str) -> tuple[str, ...]:
    data = _data(result)
    if isinstance(data, str):
        pieces = _PART_END.split(data[:MAX_TEXT])
    else:
        pieces = [
            f"{path.strip('.')}: {mention.value}"
            for (path, _), mentions in in_result(result).items()
            for mention in mentions
            if not any(map(str.isdigit, str(mention.value)))
        ] or ["nothing" if not data else "numbers"]
    masked = (re.sub(r"\d[\d.,]+|(?<!\w)\d(?!\w)", "#", piece).strip(" .") for piece in pieces)
    return tuple(islice(dict.fromkeys(p for p in masked if 0 < len(p) <= MAX_PART), MAX_PARTS))


# A conversation's results are looked at again at each of its turns. Few long ones are kept.
_in_short_result, _in_long_result = lru_cache(2048)(_in_result), lru_cache(16)(_in_result)
_short_parts, _long_parts = lru_cache(2048)(_parts), lru_cache(16)(_parts)
