"""Deciding which spans of different requests are the same slot."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from etude.match.fields import fields_of
from etude.match.slots import items_of
from etude.synth.examples import Example, Span, SpanLabel
from etude.synth.names import unused_name
from etude.synth.requests.fields import labels_of, with_fields
from etude.synth.requests.roles import NEARLY_ALWAYS, as_if_inside, is_wordy, kind_of_span, roles_in
from etude.text.tokens import fold, words
from etude.text.values import is_caption

MIN_ALIKE = 5
"""Fewer requests of one wording may share a value by chance."""


def name_slots(examples: Sequence[Example]) -> list[Example]:
    """Return the examples with a slot for each span that is a value, and without the other spans.

    Spans that go to the same places in the calls have one role. The requests of each wording then
    vote on the role at each position.
    """
    if fields_of(examples[0].request):
        return with_fields(examples)
    examples = [replace(example, spans=example.candidates) for example in examples]
    examples = _without_echoes(_without_captions(examples))
    roles = roles_in(examples)
    role_of = {label: role.name for role in roles for label in role.labels}
    weight = {role.name: len(role.spots) for role in roles}
    trimmed = [_without_wording(example, role_of) for example in examples]
    alike = defaultdict(list)
    for index, example in enumerate(trimmed):
        alike[_skeleton(example)].append(index)
    for indexes in alike.values():
        names, ambiguous = _vote([trimmed[index] for index in indexes], role_of, weight)
        for index in indexes:
            spans = (replace(s, slot=n) for s, n in zip(trimmed[index].spans, names, strict=True))
            trimmed[index] = replace(trimmed[index], spans=tuple(spans), ambiguous=ambiguous)
    return _with_values(_name_the_rest(trimmed))


def _without_captions(examples: Sequence[Example]) -> list[Example]:
    """Return the examples without the spans that every request has, and the results offer.

    In "press Submit", the caption is wording.
    """

    def is_offered(example: Example, span: Span) -> bool:
        sources = {label.source for label in span.labels if label.tool not in example.writes}
        is_written = any(label.source == "write" for label in span.labels)
        return is_written and sources == {"result"} and is_caption(example.text_of(span))

    counts = Counter(
        text for e in examples for text in {fold(e.text_of(s)) for s in e.spans if is_offered(e, s)}
    )
    usual = {
        text for text in counts if counts[text] >= max(MIN_ALIKE, NEARLY_ALWAYS * len(examples))
    }
    return [
        replace(e, spans=tuple(s for s in e.spans if fold(e.text_of(s)) not in usual))
        for e in examples
    ]


def _without_echoes(examples: Sequence[Example]) -> list[Example]:
    """Return the examples without the results' labels on plain words that one wording always has.

    Such words can only stand in a result by chance.
    """
    said = defaultdict(list)
    for example in examples:
        for position, span in enumerate(example.spans):
            said[_skeleton(example), position].append(as_if_inside(example, span))
    fixed = {
        place
        for place, texts in said.items()
        if len(texts) >= MIN_ALIKE and len(set(texts)) == 1 and is_wordy(texts[0])
    }

    def spans_of(example: Example) -> Iterator[Span]:
        for position, span in enumerate(example.spans):
            passed = frozenset(label for label in span.labels if label.source != "result")
            yield replace(span, labels=passed) if (_skeleton(example), position) in fixed else span

    return [replace(example, spans=tuple(spans_of(example))) for example in examples]


def _without_wording(example: Example, role_of: dict[SpanLabel, str]) -> Example:
    """Return the example without the spans that are plain words and have no role."""

    def is_value(span: Span) -> bool:
        quoted = example.request[: span.start].endswith(('"', "'", "“", "「", "《"))
        plain = is_wordy(as_if_inside(example, span))
        return bool(span.slot) or quoted or not plain or not span.labels.isdisjoint(role_of)

    return replace(example, spans=tuple(filter(is_value, example.spans)))


def gaps_in(example: Example) -> tuple[str, ...]:
    """Return the text around its spans."""
    edges = [0, *(edge for span in example.spans for edge in (span.start, span.end)), None]
    return tuple(example.core[start:end] for start, end in list(pairwise(edges))[::2])


def wording_key(example: Example) -> tuple[str, ...]:
    """Return what is equal for requests that are worded alike, whatever their values and asides."""
    if fields_of(example.request):
        return tuple(f"{'.'.join(path)} {label}" for path, label in labels_of(example))
    return _skeleton(example)


def _skeleton(example: Example) -> tuple[str, ...]:
    return tuple(" ".join(words(gap)) for gap in gaps_in(example))


def _vote(
    alike: list[Example], role_of: dict[SpanLabel, str], weight: dict[str, int]
) -> tuple[list[str], bool]:
    """Return the slot at each position of one wording, and whether that is in doubt."""
    votes = Counter(
        (position, name)
        for example in alike
        for position, span in enumerate(example.spans)
        for name in _roles_of(span, role_of)
    )
    names = [""] * len(alike[0].spans)
    ambiguous = False
    for position, name in sorted(votes, key=lambda vote: (-votes[vote], -weight[vote[1]], vote)):
        if name not in names and not names[position]:
            names[position] = name
    for position, name in votes:
        if (
            name in names
            and names[position] != name
            and _always_equal(alike, position, names.index(name))
        ):
            ambiguous |= bool(names[position])
            names[position] = names[position] or name
    return names, ambiguous


def _roles_of(span: Span, role_of: dict[SpanLabel, str]) -> set[str]:
    """Return its roles by the most trusted of its labels. A result may echo any value."""
    labels = [label for label in span.labels if label in role_of]
    passed = [label for label in labels if label.source != "result"]
    return {role_of[label] for label in passed or labels}


def _always_equal(alike: list[Example], first: int, second: int) -> bool:
    return all(fold(e.text_of(e.spans[first])) == fold(e.text_of(e.spans[second])) for e in alike)


def _name_the_rest(examples: list[Example]) -> list[Example]:
    """Return the examples, giving a value that went into no call a free slot of its kind."""
    usual: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for example in examples:
        for span in example.spans:
            if span.slot:
                usual[kind_of_span(example, span)][span.slot] += 1
    labelled = {name for names in usual.values() for name in names}
    named = []
    for example in examples:
        spans = list(example.spans)
        for position, span in enumerate(spans):
            if not span.slot:
                kind, taken = kind_of_span(example, span), {other.slot for other in spans}
                lacking = [name for name, _ in usual[kind].most_common() if name not in taken]
                name = lacking[0] if lacking else unused_name(kind, taken | labelled)
                spans[position] = replace(span, slot=name)
        named.append(replace(example, spans=tuple(spans)))
    return named


def _with_values(examples: list[Example]) -> list[Example]:
    """Return the examples with the value of each slot, as a list if it ever was one."""
    lists = {span.slot for example in examples for span in example.spans if span.many}

    joined_by_words = {
        span.slot
        for example in examples
        for span in example.spans
        if span.many and span.many != len(items_of(example.text_of(span), only_commas=True))
    }

    def value(span: Span, text: str) -> str | list[str]:
        if span.slot not in lists:
            return text
        items = items_of(text, only_commas=bool(span.labels) and span.slot not in joined_by_words)
        return items if all(items) else [text]

    return [
        replace(example, slots={s.slot: value(s, example.text_of(s)) for s in example.spans})
        for example in examples
    ]
