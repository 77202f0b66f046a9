"""From examples with slots to the wordings that a pipeline answers."""

import os
import re
from collections import Counter
from collections.abc import Collection, Sequence

from etude.language.dates import RELATIVE_DATE
from etude.language.lexicon import names_an_identity, words_among
from etude.language.tokens import fold, has_han
from etude.language.values import is_plain, kinds_in, layout_of
from etude.match.fields import fields_of, text_of
from etude.match.slots import (
    DOUBTFUL,
    ENDINGS,
    SMALL_WORDS,
    is_prose,
    items_of,
    kinds_of_value,
    length_of,
    marks_in,
)
from etude.skills.wording import Request, Slot, escape
from etude.synth.asides import asides_of
from etude.synth.examples import Example
from etude.synth.fields import closed_fields, names_of_fields, wording_of_fields
from etude.verify.gate import ENOUGH_TASKS

MAX_WORDINGS = 300
FEW = 3
"""Up to this many values, each seen this often, are a choice and not an open slot."""


def request_of(
    examples: Sequence[Example], used: Collection[str] | None = None, small_talk: Sequence[str] = ()
) -> Request:
    """Return the requests that the examples' pipeline answers, given the slots that it uses.

    A slot that it does not use would let any value pass unread. So it stays a slot only if the
    examples show that its value makes no difference.
    """
    if fields_of(examples[0].request):
        return _json_request(examples, used)
    values: dict[str, list[str]] = {}
    for example in examples:
        for name, value in example.slots.items():
            values.setdefault(name, []).extend(value if isinstance(value, list) else [value])
    tasks = len({example.task for example in examples})
    kept = [n for n in values if used is None or n in used or _is_free(values[n], tasks)]
    clear = [example for example in examples if not example.ambiguous] or examples
    wordings = Counter(_wording(example, kept) for example in clear)
    return Request(
        wordings=tuple(sorted(wordings, key=lambda w: (-wordings[w], len(w), w))[:MAX_WORDINGS]),
        slots={name: _slot(name, values[name], examples) for name in kept},
        asides=asides_of(examples, small_talk),
    )


def _json_request(examples: Sequence[Example], used: Collection[str] | None) -> Request:
    names, closed = names_of_fields(examples), closed_fields(examples)
    fixed = [closed[path] for path in closed if used is None or names[path] not in used]
    slots = {}
    for path, name in names.items():
        if all(path != one.field for one in fixed):
            given = [text_of(example.slots[name]) for example in examples if name in example.slots]
            slots[name] = _slot(name, given, examples).model_copy(update={"field": path})
    wording = wording_of_fields(fixed, {slot.field: name for name, slot in slots.items()})
    return Request(wordings=(wording,), slots=slots, fixed=tuple(fixed))


def _is_free(values: list[str], tasks: int) -> bool:
    kinds = {kind for value in values for kind in kinds_of_value(value)}
    if kinds & {"email", "code"}:
        return True
    # A number or a time may matter only in a case that a few tasks did not happen to meet.
    may_matter = kinds & {"relative date", "duration"} or (
        "number" in kinds and tasks < ENOUGH_TASKS
    )
    return len(set(values)) > FEW and not may_matter and not any(map(is_plain, values))


def _wording(example: Example, slots: list[str]) -> str:
    wording, position = "", 0
    for span in example.spans:
        if span.slot in slots:
            wording += escape(example.core[position : span.start]) + f"{{{span.slot}}}"
            position = span.end
    wording += escape(example.core[position:])
    return re.sub(r"  +", " ", wording).strip().rstrip(",，") if example.asides else wording.strip()


def _slot(name: str, values: list[str], examples: Sequence[Example]) -> Slot:
    said = {(one.task, fold(str(one.slots[name]))) for one in examples if name in one.slots}
    many = any(isinstance(example.slots.get(name), list) for example in examples)
    counts = Counter(map(fold, values) if many else (value for _, value in said))
    marks = {mark for value in values for mark in marks_in(value)}
    if not names_an_identity(name) and all(kinds_in(value) == {"number"} for value in values):
        marks |= set("-" if many else "-,")  # the sign is checked before a write
    # Where the other words do not say what is wanted, a word that opens the request does.
    is_verb = all(
        e.request.lstrip().startswith(str(e.slots.get(name, ""))) for e in examples
    ) and all(value.isalpha() and not has_han(value) for value in values)
    few = 3 * FEW if is_verb else FEW
    is_choice = (
        len(counts) <= few
        and min(counts.values()) >= (1 if is_verb else FEW)
        and (is_verb or all(map(is_plain, values)))
        and not names_an_identity(name)
        and not any(map(RELATIVE_DATE.fullmatch, values))
    )
    never_varied = len(counts) == 1 and len(said) >= FEW and not many
    numbers = [value for value in values if kinds_in(value) == {"number"}]
    return Slot(
        decimals=tuple(sorted({len(value.partition(".")[2]) for value in numbers})),
        kinds=tuple(sorted({kind for value in values for kind in kinds_of_value(value)})),
        longest=max(1, *map(length_of, values)),
        layouts=_layouts(values),
        prefix=_prefix(values),
        marks="".join(sorted(marks)),
        endings="".join(sorted({fold(value[-1]) for value in values} & set(ENDINGS))),
        is_prose=any(map(is_prose, values)),
        small_words=tuple(
            sorted({w for value in values for w in words_among(value, SMALL_WORDS | DOUBTFUL)})
        ),
        choices=tuple(sorted(counts)) if is_choice or never_varied else (),
        many=many,
        only_commas=many and any(len(items_of(value)) > 1 for value in values),
        required=all(name in example.slots for example in examples),
    )


def _layouts(values: list[str]) -> tuple[str, ...]:
    layouts = Counter(" ".join(layout_of(value)) for value in set(values))
    is_set = len(layouts) <= FEW <= min(layouts.values()) and all(" " in one for one in layouts)
    has_words = any("word" in layout for layout in layouts)
    return tuple(sorted(layouts)) if is_set and not has_words else ()


def _prefix(values: list[str]) -> str:
    """As `ORD-` in `ORD-12`: what tells an order's number from an invoice's."""
    if len(set(values)) <= FEW:
        return ""
    match = re.match(r"#?[A-Za-z]{1,6}[-_]?", os.path.commonprefix(values))  # noqa: RUF071
    prefix = match.group() if match else ""
    numbered = all(value[len(prefix) : len(prefix) + 1].isdigit() for value in values)
    return prefix if numbered or prefix.endswith(("-", "_")) else ""
