"""The requests that a pipeline answers: the wordings seen, and the slots in them."""

import re

from pydantic import Field, JsonValue, model_validator

from etude.episodes.episode import Frozen
from etude.text.values import ValueKind

_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{(\w+)\}")


class Slot(Frozen):
    """What a slot's values looked like. It keeps their shape, not the values."""

    kinds: tuple[ValueKind, ...]
    longest: int = Field(default=1, gt=0)
    """In words, or in Chinese characters."""
    shortest: int = Field(default=1, gt=0)
    """Of the items of a list."""
    layouts: tuple[str, ...] = ()
    """If every value had several parts in a set order, as an address does, those orders."""
    prefix: str = ""
    suffix: str = ""
    """The domain of an email address, if all had one."""
    decimals: tuple[int, ...] = ()
    """If it holds a number, how many digits followed the point."""
    marks: str = ""
    """The punctuation that a value may hold."""
    endings: str = ""
    """The punctuation that a value may end in."""
    is_prose: bool = False
    """Whether it holds free text, such as a note."""
    openings: tuple[str, ...] | None = None
    """If its free text was mostly statements, the possible verbs that many tasks opened it with."""
    avoids: tuple[str, ...] = ()
    """The task's own words, which its free text never had."""
    surnamed: bool = False
    """Whether it holds a Chinese name, which no space sets apart from the next word."""
    small_words: tuple[str, ...] = ()
    """The words of grammar, caution and courtesy seen in values."""
    choices: tuple[str, ...] = ()
    """If the slot is a choice among a few words, those words."""
    many: bool = False
    """Whether it holds a list, as in "orders 3, 4 and 7"."""
    only_commas: bool = False
    """Whether "and" is part of an item, as in "Chad, Trinidad and Tobago"."""
    required: bool = True
    field: tuple[str, ...] = ()
    """In a JSON request, the keys that lead to it."""


class Asides(Frozen):
    """What requests carried without effect, such as small talk. Each entry is from many tasks."""

    words: tuple[str, ...] = ()
    clauses: tuple[str, ...] = ()
    """Whole clauses, with names and numbers masked. Only these may deny, ask or hold a value."""
    novelty: float = Field(default=0, ge=0, le=1)
    """The share of a clause's words that may be new."""


class FixedField(Frozen):
    """A field of a JSON request that no step uses, and the few values that it had."""

    field: tuple[str, ...]
    values: tuple[JsonValue, ...]
    required: bool = True


class Request(Frozen):
    wordings: tuple[str, ...] = Field(min_length=1)
    """As in `Cancel order {order_id}`, the commonest first. A literal brace is doubled."""
    slots: dict[str, Slot] = {}
    asides: Asides = Asides()
    reserved: tuple[str, ...] = ()
    """Words that ask for another task, so that no slot may hold them."""
    fixed: tuple[FixedField, ...] = ()

    @property
    def is_json(self) -> bool:
        return bool(self.fixed) or any(slot.field for slot in self.slots.values())

    @model_validator(mode="after")
    def _slots_are_declared(self) -> "Request":
        for wording in self.wordings:
            for _, slot in pieces_of(wording):
                if slot is not None and slot not in self.slots:
                    raise ValueError(f"{wording!r} has a slot, {slot}, that is not under `slots`")
        return self


def pieces_of(wording: str) -> list[tuple[str, str | None]]:
    """Return a wording as pairs of literal text and the slot after it.

    The last pair has no slot.
    """
    pieces: list[tuple[str, str | None]] = []
    literal, position = "", 0
    for match in _PLACEHOLDER.finditer(wording):
        literal += wording[position : match.start()]
        position = match.end()
        if match.group(1):
            pieces.append((literal, match.group(1)))
            literal = ""
        else:
            literal += match.group()[0]
    return [*pieces, (literal + wording[position:], None)]


def escape(literal: str) -> str:
    """Return literal text as a wording writes it, with each brace doubled."""
    return literal.replace("{", "{{").replace("}", "}}")
