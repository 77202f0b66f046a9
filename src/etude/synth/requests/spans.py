"""Marking the stretches of a request that may be values, by their form and their echoes."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from etude.dsl.functions import Value, meaning
from etude.episodes.results import data_in
from etude.match.clauses import Place, clauses_of, is_courtesy
from etude.synth.examples import Example, Span
from etude.synth.requests.choices import named_choices
from etude.synth.requests.echoes import LabelledPlaces, argument_leaves, is_inside, passed_places
from etude.text.dates import DURATION, RELATIVE_DATE
from etude.text.lexicon import LIST_SEPARATOR
from etude.text.stemming import stems
from etude.text.tokens import ALPHANUMERIC, LETTER, words
from etude.text.values import (
    CHUNK,
    DATE,
    EMAIL,
    NUMBER,
    TIME,
    is_distinctive,
)

_QUOTED = re.compile(
    rf"""(?<=")(?<!{ALPHANUMERIC}")[^"\s][^"\n]*(?=")|(?<=“)[^”]+(?=”)|(?<=[「《])[^」》]+(?=[」》])"""
    rf"""|(?<=')(?<!{ALPHANUMERIC}')[^'\s][^'\n]*(?='(?!{ALPHANUMERIC}))"""
)
_CODE = rf"(?=(?:{ALPHANUMERIC}|[-./@:+](?={ALPHANUMERIC}))*?(?:[\d_]|[./@]{ALPHANUMERIC})){CHUNK}"
_VALUE = re.compile(
    rf"(?<!{ALPHANUMERIC})(?:{DATE}|{TIME}|{EMAIL}|{NUMBER}(?![-./@:]?{ALPHANUMERIC})|{_CODE})"
)
_NAME = re.compile(rf"(?<=[a-z,] )[A-Z]{LETTER}+(?: [A-Z]{LETTER}+)*")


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
    """Return a request's candidate spans, which do not overlap. The surest sort is chosen first."""
    text = example.request
    passed = passed_places(example)
    times = [m.span() for pattern in (RELATIVE_DATE, DURATION) for m in pattern.finditer(text)]
    # Words such as "today" are wording, unless a call shows which day they meant.
    times = [(a, b) for a, b in times if (a, b) in passed or re.search(r"\d", text[a:b])]
    values = [*times, *(match.span() for match in _VALUE.finditer(text))]
    part_places = [(a, b) for a, b in part if wording.isdisjoint(stems(text[a:b]))]
    # A piece of an identifier is a value only if the identifier as a whole turns up nowhere.
    intact = [place for place in values if place in whole or place in passed]
    chosen: list[Place] = []
    for places in (
        [place for place in passed if not any(is_inside(place, value) for value in intact)],
        [match.span() for match in _QUOTED.finditer(text)],
        list(named),
        [place for place in whole if not any(is_inside(place, value) for value in values)],
        values,
        part_places,
        _names_in(text),
    ):
        # The request as a whole may be passed on, and is still no slot.
        places = [(a, b) for a, b in places if words(text[:a] + text[b:]) or (a, b) in values]
        for start, end in sorted(places, key=lambda place: (place[0] - place[1], place[0])):
            if all(end <= other[0] or other[1] <= start for other in chosen):
                chosen.append((start, end))
    spans = [Span(*p, frozenset(passed[p] | whole[p] | part[p] | named[p])) for p in sorted(chosen)]
    return _with_lists(text, _told_apart(example, spans))


def _told_apart(example: Example, spans: list[Span]) -> list[Span]:
    """Return the spans, relabelling any that pick records from one list.

    Two such values differ in the argument that each one's record feeds.
    """
    shared = Counter(
        span.labels for span in spans if {label.source for label in span.labels} == {"result"}
    )
    if max(shared.values(), default=0) < 2:
        return spans
    records = [r for move in example.moves for r in _records(data_in(move.call.result or ""))]
    passed = [(label, v) for label, v in argument_leaves(example) if is_distinctive(v)]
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


def _with_lists(text: str, spans: list[Span]) -> tuple[Span, ...]:
    """Return the spans, with "3, 4 and 7" joined into one where each went to the same argument."""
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
    """Return whether two spans went to the same argument, and to no different ones of one tool."""
    ours, theirs = (
        {(label.tool, label.path) for label in span.labels if label.source != "result"}
        for span in (first, second)
    )
    tools_apart = {tool for tool, _ in ours - theirs} & {tool for tool, _ in theirs - ours}
    return bool(ours & theirs) and not tools_apart


def _names_in(text: str) -> list[Place]:
    """Return the capitalised words that may be names. After "Hi," any word has a capital."""
    clauses = clauses_of(text)
    openings = {
        after[0] for before, after in pairwise(clauses) if is_courtesy(text[slice(*before)])
    }
    names = (match for match in _NAME.finditer(text) if not is_courtesy(match.group()))
    return [match.span() for match in names if match.start() not in openings]
