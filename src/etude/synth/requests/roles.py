"""Finding the roles of values: the places in the calls that one value of a request goes to."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from etude.dsl.phrases import subject_of
from etude.match.slots import items_of, kinds_of_value
from etude.runtime.checks import leaves
from etude.synth.examples import PART, Example, Span, SpanLabel
from etude.synth.names import unused_name
from etude.synth.requests.choices import is_member_name
from etude.text.dates import RELATIVE_DATE
from etude.text.lexicon import names_an_identity
from etude.text.tokens import fold, name_words
from etude.text.values import is_caption, is_plain, to_ordinal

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
class SlotRole:
    """The labels that mark one and the same value, and the spans that they mark."""

    name: str
    labels: set[SpanLabel] = field(default_factory=set)
    spots: set[Spot] = field(default_factory=set)


def roles_in(examples: Sequence[Example]) -> list[SlotRole]:
    """Return the roles, by joining the labels that mark the same spans, the most trusted first."""
    spots: defaultdict[SpanLabel, set[Spot]] = defaultdict(set)
    for index, example in enumerate(examples):
        for position, span in enumerate(example.spans):
            for label in span.labels:
                spots[label].add((index, position))
    chances = Counter(
        place
        for example in examples
        for place in {(m.call.name, p) for m in example.moves for p, _ in leaves(m.call.arguments)}
    )
    roles: list[SlotRole] = []
    for label in sorted(
        spots,
        key=lambda label: (_TRUST[label.source], label.detail == PART, -len(spots[label]), label),
    ):
        texts = {as_if_inside(examples[i], examples[i].spans[at]) for i, at in spots[label]}
        texts = texts if len(set(map(fold, texts))) > 1 else {max(texts)}
        argument = label.tool, label.path.removesuffix(".time")
        could = len(examples) if label.source == "result" else chances[label.tool, label.path]
        could = could or chances[argument]
        if _is_telling(label, texts, len({index for index, _ in spots[label]}) / max(could, 1)):
            _join(roles, label, spots[label], _name_for(label, _caption_beside(label, examples)))
    _rename(roles, examples)
    return roles


def _rename(roles: list[SlotRole], examples: Sequence[Example]) -> None:
    """Name a role for what it is, where the argument that it first went to says too little."""
    kinds = [
        {kind_of_span(examples[i], examples[i].spans[at]) for i, at in role.spots} for role in roles
    ]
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
        role.name = unused_name(name, {other.name for other in roles if other is not role})


def _is_telling(label: SpanLabel, texts: set[str], share: float) -> bool:
    """Return whether a label is no coincidence, nor a word that every request and call share."""
    names_someone = label.source != "result" and names_an_identity(label.path)
    if len(texts) == 1:
        [text] = texts
        if share < NEARLY_ALWAYS or (is_wordy(text) and not names_someone):
            return False
    return share >= (MIN_RESULT_SHARE if label.source == "result" else MIN_ARGUMENT_SHARE)


def _join(roles: list[SlotRole], label: SpanLabel, spots: set[Spot], name: str) -> None:
    """Add a label to the role that marks the same spans, or else start a role for it."""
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
        roles.append(
            SlotRole(unused_name(name, {role.name for role in roles}), {label}, set(spots))
        )


def _caption_beside(label: SpanLabel, examples: Sequence[Example]) -> str:
    """Return the caption that was always passed beside a value, or nothing.

    In `put(field="Genre", text=…)`, the field says more of the value than "text" does.
    """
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


def _name_for(label: SpanLabel, caption: str) -> str:
    """Return a slot's name, from the caption or the argument that its value goes to."""
    key = caption or label.path.rpartition(".")[2]
    if " after " in label.detail:
        key = "value"
    parts = name_words(key) if key.isascii() else [key]
    if parts in (["id"], []):
        parts = [*subject_of(label.tool).split()[-1:], *parts]
    return re.sub(r"\W", "_", "_".join(parts)) or "value"


def as_if_inside(example: Example, span: Span) -> str:
    """Return a span's text, without the capital that it may only have for opening a sentence."""
    text, before = example.text_of(span), example.request[: span.start].rstrip()
    return text[0].lower() + text[1:] if before[-1:] in ".!?:" else text


def is_wordy(text: str) -> bool:
    """Return whether a text is plain words, of which a spelled number such as "one" is one."""
    if RELATIVE_DATE.fullmatch(text):
        return False
    return is_plain(text) or (text.isalpha() and not text[0].isupper())


def kind_of_span(example: Example, span: Span) -> str:
    """Return what sort of value a span is, such as "date" or "amount"."""
    text = example.text_of(span)
    if to_ordinal(text):
        return "place"
    kinds = kinds_of_value(items_of(text)[0] if span.many else text)
    kind = kinds.pop() if len(kinds) == 1 and not is_plain(text) else "text"
    return {"number": "amount", "relative date": "date", "written date": "date"}.get(kind, kind)
