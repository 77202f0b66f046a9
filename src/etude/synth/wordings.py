"""From examples with slots to the wordings that a pipeline answers."""

import os
import re
from collections import Counter
from collections.abc import Collection, Sequence

from etude.language.lexicon import GRAMMAR, names_an_identity, words_among
from etude.language.tokens import fold, has_han
from etude.language.values import is_plain, kinds_in, layout_of
from etude.match.slots import ENDINGS, SMALL_WORDS, items_of, length_of, marks_in
from etude.skills.wording import Request, Slot, escape
from etude.synth.examples import Example

MAX_WORDINGS = 300
FEW = 3
"""Up to this many values, each seen this often, are a choice and not an open slot."""


def request_of(examples: Sequence[Example], used: Collection[str] | None = None) -> Request:
    """A slot that the procedure does not use would let any value pass unread.

    So it stays a slot only if the examples show that its value makes no difference.
    """
    values: dict[str, list[str]] = {}
    for example in examples:
        for name, value in example.slots.items():
            values.setdefault(name, []).extend(value if isinstance(value, list) else [value])
    kept = [name for name in values if used is None or name in used or _is_free(values[name])]
    clear = [example for example in examples if not example.ambiguous] or examples
    wordings = Counter(_wording(example, kept) for example in clear)
    return Request(
        wordings=tuple(sorted(wordings, key=lambda w: (-wordings[w], len(w), w))[:MAX_WORDINGS]),
        slots={name: _slot(name, values[name], examples) for name in kept},
    )


def _is_free(values: list[str]) -> bool:
    if any(kinds_in(value) & {"email", "code"} for value in values):
        return True
    return len(set(values)) > FEW and not any(map(is_plain, values))


def _wording(example: Example, slots: list[str]) -> str:
    wording, position = "", 0
    for span in example.spans:
        if span.slot in slots:
            wording += escape(example.request[position : span.start]) + f"{{{span.slot}}}"
            position = span.end
    return (wording + escape(example.request[position:])).strip()


def _slot(name: str, values: list[str], examples: Sequence[Example]) -> Slot:
    counts = Counter(map(fold, values))
    many = any(isinstance(example.slots.get(name), list) for example in examples)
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
    )
    return Slot(
        kinds=tuple(sorted({kind for value in values for kind in kinds_in(value)})),
        longest=max(1, *map(length_of, values)),
        layouts=_layouts(values),
        prefix=_prefix(values),
        marks="".join(sorted(marks)),
        endings="".join(sorted({fold(value[-1]) for value in values} & set(ENDINGS))),
        is_prose=any(map(_is_prose, values)),
        small_words=tuple(sorted({w for value in values for w in words_among(value, SMALL_WORDS)})),
        choices=tuple(sorted(counts)) if is_choice else (),
        many=many,
        only_commas=many and any(len(items_of(value)) > 1 for value in values),
        required=all(name in example.slots for example in examples),
    )


def _is_prose(value: str) -> bool:
    if has_han(value):
        return length_of(value) >= 6 and bool(words_among(value, GRAMMAR))
    return length_of(value) > 3 and sum(word.islower() for word in value.split()) >= 3


def _layouts(values: list[str]) -> tuple[str, ...]:
    layouts = Counter(" ".join(layout_of(value)) for value in set(values))
    is_set = len(layouts) <= FEW <= min(layouts.values()) and all(" " in one for one in layouts)
    is_prose = any("word" in layout for layout in layouts)
    return tuple(sorted(layouts)) if is_set and not is_prose else ()


def _prefix(values: list[str]) -> str:
    """As `ORD-` in `ORD-12`: what tells an order's number from an invoice's."""
    if len(set(values)) <= FEW:
        return ""
    match = re.match(r"#?[A-Za-z]{1,6}[-_]?", os.path.commonprefix(values))  # noqa: RUF071
    prefix = match.group() if match else ""
    numbered = all(value[len(prefix) : len(prefix) + 1].isdigit() for value in values)
    return prefix if numbered or prefix.endswith(("-", "_")) else ""
