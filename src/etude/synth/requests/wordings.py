"""From examples with slots to the wordings that a pipeline answers."""

import os
import re
from collections import Counter
from collections.abc import Collection, Sequence

from etude.match.clauses import content_of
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
    openings_of_orders,
)
from etude.skills.request import Request, Slot, escape
from etude.synth.costs import MIN_TASKS_SHARING
from etude.synth.examples import Example
from etude.synth.requests.asides import asides_of
from etude.synth.requests.fields import closed_fields, names_of_fields, wording_of_fields
from etude.text.dates import RELATIVE_DATE
from etude.text.glossary import opens_with_a_surname
from etude.text.lexicon import names_an_identity, words_among
from etude.text.stemming import stems
from etude.text.tokens import fold, has_han
from etude.text.values import is_plain, kinds_in, layout_of
from etude.verify.gate import ENOUGH_TASKS

MAX_WORDINGS = 300
FEW = 3
"""Up to this many values, each seen this often, are a choice and not an open slot."""
FEW_VERBS = 9
MOSTLY = 0.8
MAX_NAME = 4  # Chinese characters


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
    """Return the JSON requests that a pipeline answers: fixed fields, and slots for the rest."""
    names, closed = names_of_fields(examples), closed_fields(examples)
    fixed = [closed[path] for path in closed if used is None or names[path] not in used]
    slots = {}
    for path, name in names.items():
        if all(path != entry.field for entry in fixed):
            given = [text_of(example.slots[name]) for example in examples if name in example.slots]
            slots[name] = _slot(name, given, examples).model_copy(update={"field": path})
    wording = wording_of_fields(fixed, {slot.field: name for name, slot in slots.items()})
    return Request(wordings=(wording,), slots=slots, fixed=tuple(fixed))


def _is_free(values: list[str], tasks: int) -> bool:
    """Return whether an unused slot's values show that its value makes no difference."""
    kinds = {kind for value in values for kind in kinds_of_value(value)}
    if kinds & {"email", "code"}:
        return True
    # A number or a time may matter only in a case that a few tasks did not happen to meet.
    may_matter = kinds & {"relative date", "duration"} or (
        "number" in kinds and tasks < ENOUGH_TASKS
    )
    return len(set(values)) > FEW and not may_matter and not any(map(is_plain, values))


def _wording(example: Example, slots: list[str]) -> str:
    """Return a request without its asides, and with `{name}` in place of each of these slots."""
    wording, position = "", 0
    for span in example.spans:
        if span.slot in slots:
            wording += escape(example.core[position : span.start]) + f"{{{span.slot}}}"
            position = span.end
    wording += escape(example.core[position:])
    return re.sub(r"  +", " ", wording).strip().rstrip(",，") if example.asides else wording.strip()


def _slot(name: str, values: list[str], examples: Sequence[Example]) -> Slot:
    """Return what a slot may hold, from the kinds, lengths and forms of the values that it had."""
    said = {
        (example.task, fold(str(example.slots[name])))
        for example in examples
        if name in example.slots
    }
    many = any(isinstance(example.slots.get(name), list) for example in examples)
    counts = Counter(map(fold, values) if many else (value for _, value in said))
    marks = {mark for value in values for mark in marks_in(value)}
    if not names_an_identity(name) and all(kinds_in(value) == {"number"} for value in values):
        marks |= set("-" if many else "-,")  # the sign is checked before a write
    # Where the other words do not say what is wanted, a word that opens the request does.
    is_verb = all(
        e.request.lstrip().startswith(str(e.slots.get(name, ""))) for e in examples
    ) and all(value.isalpha() and not has_han(value) for value in values)
    few = FEW_VERBS if is_verb else FEW
    is_choice = (
        len(counts) <= few
        and min(counts.values()) >= (1 if is_verb else FEW)
        and (is_verb or all(map(is_plain, values)))
        and not names_an_identity(name)
        and not any(map(RELATIVE_DATE.fullmatch, values))
    )
    never_varied = len(counts) == 1 and len(said) >= FEW and not many
    numbers = [value for value in values if kinds_in(value) == {"number"}]
    has_prose = any(map(is_prose, values))
    return Slot(
        decimals=tuple(sorted({len(value.partition(".")[2]) for value in numbers})),
        kinds=tuple(sorted({kind for value in values for kind in kinds_of_value(value)})),
        longest=max(1, *map(length_of, values)),
        shortest=max(1, min(map(length_of, values))) if many and len(counts) >= ENOUGH_TASKS else 1,
        layouts=_layouts(values),
        prefix=_prefix(values),
        suffix=_domain(values),
        marks="".join(sorted(marks)),
        endings="".join(sorted({fold(value[-1]) for value in values} & set(ENDINGS))),
        is_prose=has_prose,
        openings=_openings(values) if has_prose else None,
        avoids=_words_of_the_task(values, examples) if has_prose else (),
        surnamed=_are_chinese_names(values),
        small_words=tuple(
            sorted({w for value in values for w in words_among(value, SMALL_WORDS | DOUBTFUL)})
        ),
        choices=tuple(sorted(counts)) if is_choice or never_varied else (),
        many=many,
        only_commas=many and any(len(items_of(value)) > 1 for value in values),
        required=all(name in example.slots for example in examples),
    )


def _openings(values: list[str]) -> tuple[str, ...] | None:
    """Return None if the texts are themselves orders or titles, as on a to-do list."""
    openings = [openings_of_orders(value) for value in values]
    if sum(map(bool, openings)) >= MOSTLY * len(values):
        return None
    counts = Counter(word for own in openings for word in own)
    return tuple(sorted(word for word in counts if counts[word] >= MIN_TASKS_SHARING))


def _words_of_the_task(values: list[str], examples: Sequence[Example]) -> tuple[str, ...]:
    """Return the words that most requests had around the free text, and none had inside it."""
    counts = Counter(word for example in examples for word in set(content_of(example.request)))
    usual = {word for word in counts if counts[word] >= MOSTLY * len(examples)}
    return tuple(sorted(usual.difference(*map(stems, values))))


def _are_chinese_names(values: list[str]) -> bool:
    distinct = set(values)
    if len(distinct) <= 2 * FEW or any(len(value) > MAX_NAME for value in distinct):
        return False
    return all(kinds_in(value) == {"chinese"} for value in distinct) and all(
        map(opens_with_a_surname, distinct)
    )


def _layouts(values: list[str]) -> tuple[str, ...]:
    """Return the few layouts that all the values had, or nothing."""
    layouts = Counter(" ".join(layout_of(value)) for value in set(values))
    is_set = len(layouts) <= FEW <= min(layouts.values()) and all(
        " " in layout for layout in layouts
    )
    has_words = any("word" in layout for layout in layouts)
    return tuple(sorted(layouts)) if is_set and not has_words else ()


def _domain(values: list[str]) -> str:
    domains = {fold(value).rpartition("@")[2] for value in values}
    are_addresses = all(kinds_in(value) == {"email"} for value in values)
    is_constant = len(domains) == 1 and len(set(values)) >= ENOUGH_TASKS
    return f"@{domains.pop()}" if are_addresses and is_constant else ""


def _prefix(values: list[str]) -> str:
    """Return what all the values begin with, as `ORD-` tells an order from an invoice."""
    if len(set(values)) <= FEW:
        return ""
    shared = os.path.commonprefix(values)  # noqa: RUF071
    if len(set(values)) >= ENOUGH_TASKS and (stem := re.match(r"[^\s\d]+[-_/]", shared)):
        return stem.group()  # as `staging-`, or a folder
    match = re.match(r"#?[A-Za-z]{1,6}[-_]?", shared)
    prefix = match.group() if match else ""
    numbered = all(value[len(prefix) : len(prefix) + 1].isdigit() for value in values)
    return prefix if numbered or prefix.endswith(("-", "_")) else ""
