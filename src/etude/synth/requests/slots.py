"""Deciding which spans of different requests are the same slot."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from etude.dsl.phrases import subject_of
from etude.match.fields import fields_of
from etude.match.slots import items_of, kinds_of_value
from etude.runtime.checks import leaves
from etude.synth.examples import PART, Example, Label, Span
from etude.synth.requests.choices import is_member_name
from etude.synth.requests.fields import labels_of, with_fields
from etude.text.dates import RELATIVE_DATE
from etude.text.lexicon import names_an_identity
from etude.text.tokens import fold, name_words, words
from etude.text.values import is_caption, is_plain, to_ordinal

MIN_ALIKE = 5
"""Fewer requests of one wording may share a value by chance."""
NEARLY_ALWAYS = 0.9
# The share of the runs that must have a label. A result may echo a word by chance.
MIN_ARGUMENT_SHARE = 0.2
MIN_RESULT_SHARE = 0.4
MIN_TOGETHER = 0.8
"""Two labels mark one value if they mark the same span this often."""

_TRUST = {"write": 0, "read": 1, "result": 2}

Spot = tuple[int, int]
"""An example, and a span in it, by position."""


@dataclass
class _Role:
    """The labels that mark one and the same value, and the spans that they mark."""

    name: str
    labels: set[Label] = field(default_factory=set)
    spots: set[Spot] = field(default_factory=set)


def name_slots(examples: Sequence[Example]) -> list[Example]:
    """The examples, with a slot for each span that is a value, and without the other spans."""
    if fields_of(examples[0].request):
        return with_fields(examples)
    examples = [replace(example, spans=example.candidates) for example in examples]
    examples = _without_echoes(_without_captions(examples))
    roles = _roles(examples)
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


def _roles(examples: Sequence[Example]) -> list[_Role]:
    spots: defaultdict[Label, set[Spot]] = defaultdict(set)
    for index, example in enumerate(examples):
        for position, span in enumerate(example.spans):
            for label in span.labels:
                spots[label].add((index, position))
    chances = Counter(
        place
        for example in examples
        for place in {(m.call.name, p) for m in example.moves for p, _ in leaves(m.call.arguments)}
    )
    roles: list[_Role] = []
    for label in sorted(
        spots,
        key=lambda label: (_TRUST[label.source], label.detail == PART, -len(spots[label]), label),
    ):
        texts = {_as_if_inside(examples[i], examples[i].spans[at]) for i, at in spots[label]}
        texts = texts if len(set(map(fold, texts))) > 1 else {max(texts)}
        argument = label.tool, label.path.removesuffix(".time")
        could = len(examples) if label.source == "result" else chances[label.tool, label.path]
        could = could or chances[argument]
        if _is_telling(label, texts, len({index for index, _ in spots[label]}) / max(could, 1)):
            _join(roles, label, spots[label], _name_for(label, _caption_beside(label, examples)))
    _rename(roles, examples)
    return roles


def _rename(roles: list[_Role], examples: Sequence[Example]) -> None:
    """Name a role for what it is, where the argument that it first went to says too little."""
    kinds = [{_kind(examples[i], examples[i].spans[at]) for i, at in role.spots} for role in roles]
    for role, own in zip(roles, kinds, strict=True):
        whole = sorted(
            label for label in role.labels if label.source == "read" and label.detail.isdigit()
        )
        is_a_moment = len({label.path for label in role.labels if label.source != "result"}) > 1
        name = role.name
        if own == {"date"} and kinds.count(own) == 1 and is_a_moment:
            name = "date"
        elif own == {"name"} and all(label.detail == PART for label in role.labels):
            name = "name"
        elif role.name == "value" and whole:
            name = _name_for(whole[0], "")
        role.name = _unused(name, {other.name for other in roles if other is not role})


def _without_captions(examples: Sequence[Example]) -> list[Example]:
    """In "press Submit", a word that every request has, and the results offer, is wording."""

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
    """Plain words that one wording always has can only stand in a result by chance."""
    said = defaultdict(list)
    for example in examples:
        for position, span in enumerate(example.spans):
            said[_skeleton(example), position].append(_as_if_inside(example, span))
    fixed = {
        place
        for place, texts in said.items()
        if len(texts) >= MIN_ALIKE and len(set(texts)) == 1 and _is_wordy(texts[0])
    }

    def spans_of(example: Example) -> Iterator[Span]:
        for position, span in enumerate(example.spans):
            passed = frozenset(label for label in span.labels if label.source != "result")
            yield replace(span, labels=passed) if (_skeleton(example), position) in fixed else span

    return [replace(example, spans=tuple(spans_of(example))) for example in examples]


def _is_telling(label: Label, texts: set[str], share: float) -> bool:
    """Not a coincidence, and not a word that every request happens to share with its calls."""
    names_someone = label.source != "result" and names_an_identity(label.path)
    if len(texts) == 1:
        [text] = texts
        if share < NEARLY_ALWAYS or (_is_wordy(text) and not names_someone):
            return False
    return share >= (MIN_RESULT_SHARE if label.source == "result" else MIN_ARGUMENT_SHARE)


def _as_if_inside(example: Example, span: Span) -> str:
    """A span's text, without the capital that it may only have for opening a sentence."""
    text, before = example.text_of(span), example.request[: span.start].rstrip()
    return text[0].lower() + text[1:] if before[-1:] in ".!?:" else text


def _is_wordy(text: str) -> bool:
    """Plain words, of which a spelled number such as "one" is one."""
    if RELATIVE_DATE.fullmatch(text):
        return False
    return is_plain(text) or (text.isalpha() and not text[0].isupper())


def _join(roles: list[_Role], label: Label, spots: set[Spot], name: str) -> None:
    examples = {index for index, _ in spots}
    for role in roles:
        together = len(spots & role.spots)
        both = len(examples & {index for index, _ in role.spots})
        if (both and together >= MIN_TOGETHER * both) or (not both and role.name == name):
            role.labels.add(label)
            if label.source != "result":
                role.spots |= spots
            return
    claimed = {spot for role in roles for spot in role.spots}
    if len(spots & claimed) <= len(spots) / 2:
        roles.append(_Role(_unused(name, {role.name for role in roles}), {label}, set(spots)))


def _caption_beside(label: Label, examples: Sequence[Example]) -> str:
    """In `put(field="Genre", text=…)`, the field says more of the value than "text" does."""
    if name_words(label.path)[-1:] not in (["text"], ["value"]) or not label.detail.isdigit():
        return ""
    captions = set()
    for example in examples:
        calls = [move.call for move in example.moves if move.call.name == label.tool]
        for call in calls[int(label.detail) - 1 :][:1]:
            others = (value for key, value in call.arguments.items() if key != label.path)
            captions.add(next((str(value) for value in others if _is_a_field(value)), ""))
    return captions.pop() if len(captions) == 1 else ""


def _is_a_field(value: object) -> bool:
    return is_caption(value) or is_member_name(value)


def _name_for(label: Label, caption: str) -> str:
    key = caption or label.path.rpartition(".")[2]
    if " after " in label.detail:
        key = "value"
    parts = name_words(key) if key.isascii() else [key]
    if parts in (["id"], []):
        parts = [*subject_of(label.tool).split()[-1:], *parts]
    return re.sub(r"\W", "_", "_".join(parts)) or "value"


def _unused(name: str, taken: set[str]) -> str:
    numbered = (f"{name}_{number}" for number in range(2, len(taken) + 3))
    return name if name not in taken else next(n for n in numbered if n not in taken)


def _without_wording(example: Example, role_of: dict[Label, str]) -> Example:
    def is_value(span: Span) -> bool:
        quoted = example.request[: span.start].endswith(('"', "'", "“", "「", "《"))
        plain = _is_wordy(_as_if_inside(example, span))
        return bool(span.slot) or quoted or not plain or not span.labels.isdisjoint(role_of)

    return replace(example, spans=tuple(filter(is_value, example.spans)))


def gaps_in(example: Example) -> tuple[str, ...]:
    """The text around its spans."""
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
    alike: list[Example], role_of: dict[Label, str], weight: dict[str, int]
) -> tuple[list[str], bool]:
    """The slot at each position of one wording, and whether the examples leave that in doubt."""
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


def _roles_of(span: Span, role_of: dict[Label, str]) -> set[str]:
    """Return its roles by the most trusted of its labels. A result may echo any value."""
    labels = [label for label in span.labels if label in role_of]
    passed = [label for label in labels if label.source != "result"]
    return {role_of[label] for label in passed or labels}


def _always_equal(alike: list[Example], first: int, second: int) -> bool:
    return all(fold(e.text_of(e.spans[first])) == fold(e.text_of(e.spans[second])) for e in alike)


def _name_the_rest(examples: list[Example]) -> list[Example]:
    """A value that went into no call takes the slot of its kind that its request lacks."""
    usual: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for example in examples:
        for span in example.spans:
            if span.slot:
                usual[_kind(example, span)][span.slot] += 1
    labelled = {name for names in usual.values() for name in names}
    named = []
    for example in examples:
        spans = list(example.spans)
        for position, span in enumerate(spans):
            if not span.slot:
                kind, taken = _kind(example, span), {other.slot for other in spans}
                lacking = [name for name, _ in usual[kind].most_common() if name not in taken]
                name = lacking[0] if lacking else _unused(kind, taken | labelled)
                spans[position] = replace(span, slot=name)
        named.append(replace(example, spans=tuple(spans)))
    return named


def _kind(example: Example, span: Span) -> str:
    text = example.text_of(span)
    if to_ordinal(text):
        return "place"
    kinds = kinds_of_value(items_of(text)[0] if span.many else text)
    kind = kinds.pop() if len(kinds) == 1 and not is_plain(text) else "text"
    return {"number": "amount", "relative date": "date", "written date": "date"}.get(kind, kind)


def _with_values(examples: list[Example]) -> list[Example]:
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
