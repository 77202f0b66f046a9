"""Checking results against what the examples showed, as schema validation with anomaly checks.

To add a precondition, give `Invariant` in `skills/preconditions.py` a field, infer it in `synth/`,
check it here in `_anomalies` or `_unusual`, and word it in `skills/preconditions_prose.py`.
"""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from string import ascii_lowercase, punctuation
from typing import NamedTuple

from etude.dsl.evaluate import Bindings, Pending, evaluate
from etude.dsl.functions import Missing, Value, days_between, show
from etude.dsl.phrases import listed, phrase
from etude.dsl.terms import expr
from etude.episodes.episode import Call
from etude.episodes.redaction import is_redacted
from etude.episodes.results import data_in, yaml_in
from etude.runtime.causes import CheckFailed
from etude.runtime.checks import text_of_leaves
from etude.skills.pipeline import Step
from etude.skills.preconditions import Invariant, Preconditions, Range, Shape, Type
from etude.skills.preconditions_prose import in_words, path_in_words
from etude.text.lexicon import CAUTION, GRAMMAR
from etude.text.stemming import stems
from etude.text.tokens import ALPHANUMERIC, counted, tokenize, words
from etude.text.values import CHUNK, DATE, NUMBER, TIME, day_in, kinds_in
from etude.tools.policy import LIBRARY_TOOLS

OTHER_LINES = "~"
ANY_KEY = "*"
PHRASE = "# #"
"""The pattern of any text that has several words."""
VALUES_SHOWN = 6
MAX_TEXT = 20_000  # characters
MAX_QUANTITY = 40  # characters
MAX_COLUMNS = len(ascii_lowercase)

_LABELLED = re.compile(r"\s*([^\W\d][^\d:：=|\n]{0,30}?)\s*(?:[:=] |：)(.*)")
_QUANTITY = re.compile(rf"([^\w\s+-]{{0,2}}|[A-Z]{{3}} )({NUMBER})( ?[^\d\s]{{0,8}})")
_PATH_MARKS = re.compile(r"[.%*\[]")
_SEPARATORS = re.compile(r"[\s<>=|,;\"]+")
_PASSING = re.compile(
    rf"{DATE}|{TIME}|\d+:\d\d|(?<!{ALPHANUMERIC})(?!\d{{1,3}}\b(?![-.:]\d))(?=[\w./@:+-]{{0,80}}?\d){CHUNK}"
)
_WORD_OR_NUMBER = re.compile(r"\w+")


class Lines(dict[str, Value]):
    """A text of several lines, by their labels."""


class Quantity(NamedTuple):
    number: float
    unit: str


@dataclass(frozen=True)
class KnownWords:
    """What a result may repeat without saying anything new."""

    words: frozenset[str]
    today: str | None


def check_before_write(preconditions: Preconditions, known: Bindings, made: Sequence[Call]) -> None:
    """Raise `Unsure` if the request or a result is unlike the examples'. Also asked at the end."""
    if preconditions.results is None:
        return
    today = known.get(expr("today"))
    if preconditions.request and (said := known.get(expr("said"))):
        _check_request(preconditions.request, said[0], today)
    check_results(preconditions.results, made, _request_text(known), today)


def check_results(
    shapes: Mapping[str, Shape], calls: Sequence[Call], request: str, today: str | None
) -> None:
    """Raise `Unsure` at the first result that is unlike the examples'. Errors are not judged."""
    for call in calls:
        if call.name in LIBRARY_TOOLS or call.result is None or call.result.startswith("\0"):
            continue
        if call.name not in shapes:
            raise CheckFailed(f"{call.name} was called, which the examples did not do")
        if not call.failed and shapes[call.name]:
            given = given_for(call, request, today)
            for anomaly in _anomalies(structure_of(call.result), "", shapes[call.name], given):
                raise CheckFailed(f"in the result of {call.name}, {anomaly}")


def check_records(step: Step, known: Bindings) -> None:
    """Raise `Unsure` if what a write rests on is unlike what it rested on in the examples."""
    for record in step.records:
        with suppress(Pending, Missing):
            value = as_structure(evaluate(record.of, known))
            for anomaly in _anomalies(value, "", record.shape, given_in(known)):
                raise CheckFailed(f"before {step.tool}, in {phrase(record.of)}, {anomaly}")


def as_structure(data: Value) -> Value:
    return structure_of(data) if isinstance(data, str) else _unwrapped(data)


def given_in(known: Bindings) -> KnownWords:
    """Return what a record may repeat: the words of the request and of its slots."""
    return KnownWords(frozenset(stems(_request_text(known))), known.get(expr("today")))


def _request_text(known: Bindings) -> str:
    """Return what the user said, followed by the slots' values."""
    slots = (value for reference, value in known.items() if reference.op == "slot")
    return text_of_leaves([known.get(expr("said"), ""), *slots])


def _check_request(shape: Shape, request: str, today: str | None) -> None:
    """Raise `Unsure` at the first field of a JSON request that is unlike the examples'."""
    for anomaly in _anomalies(structure_of(request), "", shape, KnownWords(frozenset(), today)):
        raise CheckFailed(f"in the request, {anomaly}")


def given_for(call: Call, request: str, today: str | None) -> KnownWords:
    """Return what a call's result may repeat: the words of the request and of its arguments."""
    return KnownWords(frozenset([*stems(request), *stems(text_of_leaves(call.arguments))]), today)


@lru_cache(maxsize=256)
def structure_of(result: str) -> Value:
    """Return a result as data. The value is shared between callers, who must not change it."""
    data = data_in(result)
    if not isinstance(data, str):
        return _unwrapped(data)
    if "\n" not in data:
        return data
    if structured := yaml_in(data):
        return structured
    lines, others = Lines(), []
    for line in filter(str.strip, data.splitlines()):
        labelled = _LABELLED.fullmatch(line)
        if labelled and labelled[1] not in lines:
            lines[labelled[1]] = labelled[2].strip()
        else:
            others.append(line.strip())
    lines[OTHER_LINES] = "\n".join(others)
    return lines


def _unwrapped(data: Value) -> Value:
    """Return the data with JSON inside a text parsed, and a row's columns named a, b, c."""
    if isinstance(data, dict):
        return {key: _unwrapped(value) for key, value in data.items()}
    if isinstance(data, list):
        types = set(map(type_of, data))
        is_a_row = {"text", "number"} <= types and types.isdisjoint({"list", "object"})
        if is_a_row and len(data) <= MAX_COLUMNS:
            return dict(zip(ascii_lowercase, data, strict=False))
        return list(map(_unwrapped, data))
    if isinstance(data, str) and data.startswith(("{", "[")):
        inner = data_in(data)
        if not isinstance(inner, str):
            return _unwrapped(inner)
    return data


def segment_of(key: str) -> str:
    """Return a key as part of a path, with the marks of paths written as in a URL."""
    return _PATH_MARKS.sub(lambda mark: f"%{ord(mark[0]):X}", key)


def type_of(value: Value) -> Type:
    if isinstance(value, str | Lines):
        return "text"
    if isinstance(value, dict | list):
        return "object" if isinstance(value, dict) else "list"
    if value is None:
        return "null"
    return "boolean" if isinstance(value, bool) else "number"


def quantity_in(value: Value) -> Quantity | None:
    """Return a number with its unit, as "$5" is 5 in `$#`, or None for any other value."""
    if type_of(value) == "number":
        return Quantity(value, "#")
    if not isinstance(value, str) or len(value) >= MAX_QUANTITY:
        return None
    if not (written := _QUANTITY.fullmatch(value)):
        return None
    return Quantity(float(written[2].replace(",", "")), f"{written[1]}#{written[3]}")


def pattern_of(text: str) -> str:
    """Return the punctuation of an identifier, with `#` for each word or number."""
    if len(text.split()) > 1:
        return PHRASE
    return "#@#" if kinds_in(text) == {"email"} else _WORD_OR_NUMBER.sub("#", text)


def digest_of(value: Value) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:8]


def age_of(value: Value, today: str | None) -> int | None:
    """Return how many days ago a date was, or None if it is no date or today is not known."""
    return days_between(day, today) if today and (day := day_in(value)) else None


def own_words(text: str, given: KnownWords) -> list[str]:
    """Return a text's words, but for grammar, identifiers and what it repeats."""
    chunks = _SEPARATORS.split(text)
    plain = " ".join(chunk for chunk in chunks if not any(map(str.isdigit, chunk[:80])))
    kept = (word for word in stems(plain) if word not in GRAMMAR and word.isalpha())
    return [word for word in kept if word not in given.words or word in CAUTION]


def is_telling(word: str, given: KnownWords) -> bool:
    """Return whether a word denies or puts off, or says that what is asked has been done."""
    stem = word.removesuffix("ed")
    return word in CAUTION or (
        stem != word and not given.words.isdisjoint([stem, f"{stem}e", stem[:-1]])
    )


def terms_in(text: str) -> Counter[str]:
    """Return how often a text has each word, small number and sign, and each pair of them.

    Dates, times and identifiers are left out, since they may have been the same by chance.
    """
    tokens = tokenize(_PASSING.sub(" ", text[:MAX_TEXT]))
    terms = [token.text for token in tokens if token.text not in punctuation]
    return Counter([*terms, *map(" ".join, pairwise(terms))])


def _anomalies(value: Value, path: str, shape: Shape, given: KnownWords) -> Iterator[str]:
    """Yield each way in which a value breaks the invariants at its path and below, depth first."""
    place = path_in_words(path) if path else "it"
    if (invariant := shape.get(path)) is None:
        yield f"{place} is {show(value)}, and the examples had no such thing"
    elif invariant.types and type_of(value) not in invariant.types:
        yield f"{place} is {show(value)}, where the examples had {_kinds(invariant.types)}"
    elif invariant.never_empty and value in ("", [], {}):
        yield f"{place} is empty, which it never was in the examples"
    elif isinstance(value, list):
        if len(value) < invariant.fewest:
            items = counted(len(value), "item")
            yield f"{place} has {items}, where the examples had {invariant.fewest} or more"
        if invariant.longest is not None and len(value) > invariant.longest:
            yield f"{place} has {len(value):,} items, more than the examples allow"
        for label in (label for label in invariant.includes if label not in value):
            yield f"{place} lacks {show(label)}, which every example had"
        for item in value:
            yield from _anomalies(item, f"{path}[]", shape, given)
    elif isinstance(value, dict):
        yield from _anomalies_of_fields(value, path, shape, given)
    elif value is not None and (usual := _unusual(value, invariant, given)):
        yield f"{place} is {show(value)}, where the examples had {usual}"


def _anomalies_of_fields(
    fields: dict[str, Value], path: str, shape: Shape, given: KnownWords
) -> Iterator[str]:
    """Yield the anomalies in each field, and then the required fields that are missing."""
    fields = {segment_of(key): value for key, value in fields.items()}
    for key, value in fields.items():
        yield from _anomalies(value, _place_of(key, path, shape), shape, given)
    for place, invariant in shape.items():
        parent, _, key = place.rpartition(".")
        is_a_field = parent == path and place and not key.endswith("[]")
        if is_a_field and not invariant.optional and key not in fields:
            yield f"`{place.removeprefix('.')}` is missing, which every example had"


def _place_of(key: str, path: str, shape: Shape) -> str:
    """Return the path whose invariant applies to a key.

    A key may be one of a map's, or the next level of a tree that was never seen so deep.
    """
    places = (f"{path}.{key}", f"{path}.{ANY_KEY}", f"{path.partition(f'.{key}[]')[0]}.{key}")
    return next((place for place in places if place in shape), places[0])


def _unusual(value: Value, invariant: Invariant, given: KnownWords) -> str | None:
    """Return what the examples had, if this plain value is unlike it."""
    if invariant.values or invariant.digests:
        is_known = any(
            value == seen and type_of(value) == type_of(seen) for seen in invariant.values
        )
        if is_known or digest_of(value) in invariant.digests:
            return None
        others = ["another value"] if invariant.digests else []
        return listed([*map(show, invariant.values[:VALUES_SHOWN]), *others], "or")
    quantity = quantity_in(value)
    if invariant.units and (quantity is None or quantity.unit not in invariant.units):
        return listed(list(map(show, invariant.units)), "or")
    if invariant.range and quantity and not _is_within(quantity.number, invariant.range):
        return f"numbers that allow {in_words(invariant.range)}"
    if invariant.age and (age := age_of(value, given.today)) is not None:
        is_usual = _is_within(age, invariant.age)
        return None if is_usual else f"dates that allow {in_words(invariant.age)} days ago"
    if not isinstance(value, str) or is_redacted(value):
        return None
    return _unusual_text(value, invariant, given)


def _unusual_text(text: str, invariant: Invariant, given: KnownWords) -> str | None:
    """Return what the examples had, if this text's pattern, length or words are unlike it."""
    if invariant.patterns and pattern_of(text) not in invariant.patterns:
        return f"values like {listed(list(map(show, invariant.patterns)), 'or')}"
    if invariant.longest is not None and len(words(text)) > invariant.longest:
        return "much shorter texts"
    if invariant.includes and (lacking := Counter(invariant.includes) - terms_in(text)):
        return f"{listed([show(term) for term in lacking][:3])} in it every time"
    if invariant.novelty is None:
        return None
    said, known = own_words(text, given), set(invariant.words)
    new = [word for word in said if word not in known]
    if len(new) <= invariant.novelty * len(said):
        new = [word for word in new if is_telling(word, given)]
    shown = [show(word) for word in dict.fromkeys(new)][:3]
    return f"no such words as {listed(shown, 'or')}" if shown else None


def _is_within(number: float, bounds: Range) -> bool:
    low, high = bounds
    is_finite = isinstance(number, int) or math.isfinite(number)
    return is_finite and (low is None or number >= low) and (high is None or number <= high)


def _kinds(types: Sequence[Type]) -> str:
    named = {"null": "null", "boolean": "true or false", "text": "text", "object": "an object"}
    return listed([named.get(kind, f"a {kind}") for kind in types], "or")
