"""Marking the stretches of a request that may be values, by following them into the calls."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from etude.dsl.functions import Unsure, Value, date_from, meaning
from etude.episodes.results import data_in
from etude.match.clauses import Place
from etude.match.slots import cuts_a_value
from etude.runtime.checks import leaves
from etude.synth.examples import PART, Example, Label, Span
from etude.synth.requests.choices import named_choices
from etude.text.dates import DURATION, READINGS, RELATIVE_DATE, to_daytime, to_minutes
from etude.text.lexicon import LIST_SEPARATOR, is_content
from etude.text.tokens import (
    ALPHANUMERIC,
    LETTER,
    Token,
    fold,
    has_han,
    singular,
    stems,
    tokenize,
    words,
)
from etude.text.values import (
    CHUNK,
    DATE,
    EMAIL,
    NUMBER,
    TIME,
    is_distinctive,
    to_date,
    to_number,
    to_ordinal,
)

MAX_LEAF = 20_000
MAX_LEAVES = 5000

LabelledPlaces = defaultdict[Place, set[Label]]

_QUOTED = re.compile(
    rf"""(?<=")(?<!{ALPHANUMERIC}")[^"\s][^"\n]*(?=")|(?<=“)[^”]+(?=”)|(?<=[「《])[^」》]+(?=[」》])"""
    rf"""|(?<=')(?<!{ALPHANUMERIC}')[^'\s][^'\n]*(?='(?!{ALPHANUMERIC}))"""
)
_CODE = rf"(?=(?:{ALPHANUMERIC}|[-./@:+](?={ALPHANUMERIC}))*?(?:[\d_]|[./@]{ALPHANUMERIC})){CHUNK}"
_VALUE = re.compile(
    rf"(?<!{ALPHANUMERIC})(?:{DATE}|{TIME}|{EMAIL}|{NUMBER}(?![-./@:]?{ALPHANUMERIC})|{_CODE})"
)
_NAME = re.compile(rf"(?<=[a-z,] )[A-Z]{LETTER}+(?: [A-Z]{LETTER}+)*")
_NUMBER_OR_DATE = re.compile(
    rf"{DATE}|{TIME}|\d+(?:st|nd|rd|th)\b|(?<!{ALPHANUMERIC}){NUMBER}|\d+|{LETTER}+"
    "|[一两二三四五六七八九十]+"
)


_CLOCK = re.compile(r"\d{1,2}:\d\d")
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)")


def mark_spans(
    examples: Sequence[Example], echoes: Sequence[tuple[LabelledPlaces, LabelledPlaces]]
) -> list[Example]:
    """Return the examples with their candidate spans, given what `echoes_in` finds in each."""
    # A word that requests often use without its turning up in the calls is wording.
    used = Counter(stem for example in examples for stem in set(stems(example.request)))
    echoed = Counter(
        stem
        for example, (whole, part) in zip(examples, echoes, strict=True)
        for stem in {s for a, b in (*whole, *part) for s in stems(example.request[a:b])}
    )
    wording = {stem for stem, count in used.items() if echoed[stem] < count / 2}
    choices = named_choices(examples)
    return [
        replace(example, candidates=_spans(example, whole, part, wording, named))
        for example, (whole, part), named in zip(examples, echoes, choices, strict=True)
    ]


def _spans(
    example: Example,
    whole: LabelledPlaces,
    part: LabelledPlaces,
    wording: set[str],
    named: LabelledPlaces,
) -> tuple[Span, ...]:
    text = example.request
    passed = _arguments(example)
    times = [m.span() for pattern in (RELATIVE_DATE, DURATION) for m in pattern.finditer(text)]
    # Words such as "today" are wording, unless a call shows which day they meant.
    times = [(a, b) for a, b in times if (a, b) in passed or re.search(r"\d", text[a:b])]
    values = [*times, *(match.span() for match in _VALUE.finditer(text))]
    part_places = [(a, b) for a, b in part if wording.isdisjoint(stems(text[a:b]))]
    # A piece of an identifier is a value only if the identifier as a whole turns up nowhere.
    intact = [place for place in values if place in whole or place in passed]
    chosen: list[Place] = []
    for places in (
        [place for place in passed if not any(_inside(place, value) for value in intact)],
        [match.span() for match in _QUOTED.finditer(text)],
        list(named),
        [place for place in whole if not any(_inside(place, value) for value in values)],
        values,
        part_places,
        [match.span() for match in _NAME.finditer(text)],
    ):
        # The request as a whole may be passed on, and is still no slot.
        places = [(a, b) for a, b in places if words(text[:a] + text[b:]) or (a, b) in values]
        for start, end in sorted(places, key=lambda place: (place[0] - place[1], place[0])):
            if all(end <= other[0] or other[1] <= start for other in chosen):
                chosen.append((start, end))
    spans = [Span(*p, frozenset(passed[p] | whole[p] | part[p] | named[p])) for p in sorted(chosen)]
    return _with_lists(text, _told_apart(example, spans))


def _told_apart(example: Example, spans: list[Span]) -> list[Span]:
    """Two values that pick records from one list differ in the argument that each record feeds."""
    shared = Counter(
        span.labels for span in spans if {label.source for label in span.labels} == {"result"}
    )
    if max(shared.values(), default=0) < 2:
        return spans
    records = [r for move in example.moves for r in _records(data_in(move.call.result or ""))]
    passed = [(label, v) for label, v in _argument_leaves(example) if is_distinctive(v)]
    told = []
    for span in spans:
        own = [r for r in records if meaning(example.text_of(span)) in map(meaning, r)]
        fed = {label for label, value in passed if len(own) == 1 and value in own[0]}
        told.append(
            replace(span, labels=frozenset(fed)) if shared[span.labels] > 1 and fed else span
        )
    return told


def _records(data: Value) -> Iterator[list[Value]]:
    """Yield the values of each object in the data, at any depth."""
    if isinstance(data, dict):
        yield list(data.values())
        data = list(data.values())
    if isinstance(data, list):
        for part in data:
            yield from _records(part)


def _inside(inner: Place, outer: Place) -> bool:
    return inner != outer and outer[0] <= inner[0] and inner[1] <= outer[1]


def _argument_leaves(example: Example) -> Iterator[tuple[Label, Value]]:
    seen: Counter[str] = Counter()
    for move in example.moves:
        name = move.call.name
        seen[name] += 1
        for path, value in leaves(move.call.arguments):
            yield Label("write" if move.is_write else "read", name, path, str(seen[name])), value


def _arguments(example: Example) -> LabelledPlaces:
    """Where the request has an argument's value, perhaps written another way."""
    text = example.request
    found: LabelledPlaces = defaultdict(set)
    patterns = (_NUMBER_OR_DATE, RELATIVE_DATE, DURATION, _CLOCK)
    written = [
        (match.span(), spellings)
        for pattern in patterns
        for match in pattern.finditer(text)
        if (spellings := _spellings(match.group(), example.today))
    ]
    for label, value in _argument_leaves(example):
        places = []
        if isinstance(value, str) and value.strip() and len(value) <= len(text):
            matches = re.finditer(re.escape(value.strip()), text, re.IGNORECASE)
            places = [match.span() for match in matches]
        spelled = [place for place, ways in written if not ways.isdisjoint(_forms_of(value))]
        # "10:30" stands in "10:30 AM", which as a whole is the value.
        places = [next((s for s in spelled if _inside(p, s)), p) for p in places] or spelled
        places = [p for p in places if not (cuts_a_value(text, p[0]) or cuts_a_value(text, p[1]))]
        moment = _MOMENT.match(value) if isinstance(value, str) else None
        hours = {place for place, ways in written if moment and moment[2] in ways}
        for place in places:
            found[place].add(label._replace(path=f"{label.path}.time") if place in hours else label)
    return found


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


def echoes_in(example: Example) -> tuple[LabelledPlaces, LabelledPlaces]:
    """Phrases of the request that are a whole value in the calls, and that are part of one."""
    sources = list(_argument_leaves(example))
    for move in example.moves[:-1] or example.moves:
        if not move.call.failed:
            data = data_in(move.call.result or "")
            sources += [(Label("result", move.call.name, p), v) for p, v in leaves(data)]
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


def _common_runs(
    leaf: tuple[str, ...], said: list[str], starts: dict[str, list[int]]
) -> Iterator[tuple[int, int, int]]:
    """Each longest run of words in both: where it starts in each, and its length."""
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


def _with_lists(text: str, spans: list[Span]) -> tuple[Span, ...]:
    """Join "3, 4 and 7" into one span, where each went to the same argument."""
    joined: list[Span] = []
    for span in spans:
        last = joined[-1] if joined else None
        gap = text[last.end : span.start].rstrip("#$") if last else ""
        if last and LIST_SEPARATOR.fullmatch(gap) and _same_part(last, span):
            joined[-1] = Span(last.start, span.end, last.labels | span.labels, (last.many or 1) + 1)
        else:
            joined.append(span)
    return tuple(joined)


def _same_part(first: Span, second: Span) -> bool:
    ours, theirs = (
        {(label.tool, label.path) for label in span.labels if label.source != "result"}
        for span in (first, second)
    )
    tools_apart = {tool for tool, _ in ours - theirs} & {tool for tool, _ in theirs - ours}
    return bool(ours & theirs) and not tools_apart
