"""Finding the echoes of a request: where its words turn up in a run's calls and results."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from etude.dsl.functions import Unsure, Value, date_from, meaning
from etude.episodes.results import data_in
from etude.match.clauses import Place
from etude.match.slots import cuts_a_value
from etude.runtime.checks import leaves
from etude.synth.examples import PART, Example, SpanLabel
from etude.text import lexicon
from etude.text.dates import DURATION, READINGS, RELATIVE_DATE, to_daytime, to_minutes
from etude.text.lexicon import is_content
from etude.text.stemming import singular, stems
from etude.text.tokens import ALPHANUMERIC, LETTER, Token, fold, has_han, tokenize
from etude.text.values import DATE, NUMBER, TIME, to_date, to_number, to_ordinal

MAX_LEAF = 20_000
MAX_LEAVES = 5000

LabelledPlaces = defaultdict[Place, set[SpanLabel]]


_NUMBER_OR_DATE = re.compile(
    rf"{DATE}|{TIME}|\d+(?:st|nd|rd|th)\b|(?<!{ALPHANUMERIC}){NUMBER}|\d+|{LETTER}+"
    f"|{lexicon.pattern('numbers.run')}"
)
_CLOCK = re.compile(r"\d{1,2}:\d\d")
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)")


def passed_places(example: Example) -> LabelledPlaces:
    """Return where the request has an argument's value, perhaps written another way."""
    text = example.request
    found: LabelledPlaces = defaultdict(set)
    patterns = (_NUMBER_OR_DATE, RELATIVE_DATE, DURATION, _CLOCK)
    written = [
        (match.span(), spellings)
        for pattern in patterns
        for match in pattern.finditer(text)
        if (spellings := _spellings(match.group(), example.today))
    ]
    for label, value in argument_leaves(example):
        places = []
        if isinstance(value, str) and value.strip() and len(value) <= len(text):
            matches = re.finditer(re.escape(value.strip()), text, re.IGNORECASE)
            places = [match.span() for match in matches]
        spelled = [place for place, ways in written if not ways.isdisjoint(_forms_of(value))]
        # "10:30" stands in "10:30 AM", which as a whole is the value.
        places = [next((s for s in spelled if is_inside(p, s)), p) for p in places] or spelled
        places = [p for p in places if not (cuts_a_value(text, p[0]) or cuts_a_value(text, p[1]))]
        moment = _MOMENT.match(value) if isinstance(value, str) else None
        hours = {place for place, ways in written if moment and moment[2] in ways}
        for place in places:
            found[place].add(label._replace(path=f"{label.path}.time") if place in hours else label)
    return found


def echoes_in(example: Example) -> tuple[LabelledPlaces, LabelledPlaces]:
    """Return the request's phrases that are a whole value in the calls, and a part of one."""
    sources = list(argument_leaves(example))
    for move in example.moves[:-1] or example.moves:
        if not move.call.failed:
            data = data_in(move.call.result or "")
            sources += [(SpanLabel("result", move.call.name, p), v) for p, v in leaves(data)]
    tokens = [token for token in tokenize(example.request) if token.text.isalnum()]
    said = [singular(token.text) for token in tokens]
    starts = defaultdict(list)
    for index, word in enumerate(said):
        starts[word].append(index)
    whole: LabelledPlaces = defaultdict(set)
    part: LabelledPlaces = defaultdict(set)
    for label, value in dict.fromkeys(sources[:MAX_LEAVES]):
        if value is None or isinstance(value, bool):
            continue
        is_whole_number = isinstance(value, float) and value.is_integer()
        leaf = stems(fold(str(int(value) if is_whole_number else value))[:MAX_LEAF])
        for at, first, length in _common_runs(leaf, said, starts):
            run = tokens[first : first + length]
            phrase = example.request[run[0].start : run[-1].end]
            if (
                any(f"{quote}{phrase}{quote}" in str(value) for quote in "'\"")
                and label.source != "result"
            ):
                whole[run[0].start, run[-1].end].add(
                    label._replace(detail=f"{label.detail} after {leaf[at - 1]}")
                )
                continue
            if length < len(leaf):
                run = _trimmed(run)
            if not run or (len(run) == 1 and has_han(run[0].text) and len(leaf) > 1):
                continue
            place = (run[0].start, run[-1].end)
            if len(run) == len(leaf):
                if label.source == "result" or isinstance(value, str):
                    whole[place].add(label)
            elif isinstance(value, str):
                before = leaf[at - 1] if at and leaf[at - 1].isalpha() else ""
                detail = f"{label.detail} after {before}" if label.source != "result" else PART
                part[place].add(label._replace(detail=detail))
    return whole, part


def argument_leaves(example: Example) -> Iterator[tuple[SpanLabel, Value]]:
    """Yield each plain value among a run's arguments, with its label."""
    seen: Counter[str] = Counter()
    for move in example.moves:
        name = move.call.name
        seen[name] += 1
        for path, value in leaves(move.call.arguments):
            yield (
                SpanLabel("write" if move.is_write else "read", name, path, str(seen[name])),
                value,
            )


def is_inside(inner: Place, outer: Place) -> bool:
    return inner != outer and outer[0] <= inner[0] and inner[1] <= outer[1]


@lru_cache(maxsize=16384)
def _spellings(piece: str, today: str | None) -> frozenset[Value]:
    """Return what a piece of a request may stand for in a call."""
    found: set[Value] = {
        to_date(piece),
        to_date(piece, day_first=True),
        to_daytime(piece),
        to_minutes(piece),
    }
    found |= {to_number(piece), to_ordinal(piece)}
    if today and RELATIVE_DATE.fullmatch(piece):
        for reading in READINGS:
            with suppress(Unsure):
                found.add(date_from(piece, reading, today))
    return frozenset(found - {None})


def _forms_of(value: Value) -> set[Value]:
    """Return the value as a number, or as the day and the time of day that it is made of."""
    if isinstance(value, str):
        forms: set[Value] = {value}
        if moment := _MOMENT.match(value):
            forms.update(moment.groups())
        if value[-1:].isdigit():
            forms.add(meaning(value))
        return forms
    return set() if isinstance(value, bool) else {value}


def _common_runs(
    leaf: tuple[str, ...], said: list[str], starts: dict[str, list[int]]
) -> Iterator[tuple[int, int, int]]:
    """Yield each longest run of words that is in both: where it starts in each, and its length."""
    for at, word in enumerate(leaf):
        for first in starts.get(word, ()):
            if at and first and leaf[at - 1] == said[first - 1]:
                continue
            length, most = 1, min(len(leaf) - at, len(said) - first)
            while length < most and leaf[at + length] == said[first + length]:
                length += 1
            yield at, first, length


def _trimmed(run: list[Token]) -> list[Token]:
    content = [index for index, token in enumerate(run) if is_content(token.text)]
    return run[content[0] : content[-1] + 1] if content else []
