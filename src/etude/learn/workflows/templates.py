"""Replacing one run's values, in a goal and its steps, with variables."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from etude.learn.recorded import Recorded
from etude.learn.variables import NAME, codes_in, dates_in
from etude.text.lexicon import is_content
from etude.text.templates import is_code, pieces
from etude.text.tokens import Token, fold, name_words
from etude.text.values import is_plain

QUOTED = re.compile(
    r"""(?<![A-Za-z0-9])(?:"(.+?)"|“(.+?)”|「(.+?)」|'(.+?)'|`(.+?)`)(?![A-Za-z0-9])"""
)
SENTENCE_START = re.compile(r"(?:^|[.!?]\s+)$")

COMMON_COUNTS = {("1",), ("2",)}
"""These meet by chance, so they are one variable only where they count the same thing."""


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    """What it would like to be called. Two variables may wish for one name."""
    values: frozenset[str] = field(default_factory=frozenset)
    is_wording: bool = False
    """Whether it stands for plain words, which are known to vary only because two goals did."""


class TemplatePart(NamedTuple):
    gap: str
    """The space before it, if there is one."""
    item: str | Variable


TemplateLine = tuple[TemplatePart, ...]


def lifted(goal: str, steps: Sequence[str], recorded: Recorded) -> tuple[TemplateLine, ...]:
    """Return the goal and the steps as templates. One value is one variable, wherever it stands."""
    texts = [" ".join(text.split()).rstrip(".。") for text in (goal, *steps)]
    everything = fold("\n".join(texts))
    fields = {value: name for value, name in recorded.fields.items() if fold(value) in everything}
    called = {_key(value): "_".join(name_words(name)) for value, name in fields.items()}
    variables: dict[tuple[str, ...], Variable] = {}
    for number, text in enumerate(texts):
        for value, kind, is_sure in _values(text, fields, recorded):
            key = _key(value)
            if key and key not in variables and (is_sure or not number) and key != _key(text):
                variables[key] = Variable(called.get(key) or kind, frozenset({value}))
    return tuple(_line(text, variables) for text in texts)


def _values(
    text: str, fields: dict[str, str], recorded: Recorded
) -> Iterator[tuple[str, str, bool]]:
    """Yield each value with its kind, and whether it is one even if the goal does not have it.

    A word that only a step has may be the planner's own, such as the name of a tool.
    """
    for found in QUOTED.finditer(text):
        value = found[found.lastindex or 0]
        yield value, "text", recorded.was_given(value)
    for value in fields:
        if fold(value) in fold(text) and (any(map(is_content, _key(value))) or is_code(value)):
            yield value, "value", not is_plain(value) or recorded.was_given(value)
    for code in (*dates_in(text), *codes_in(text)):
        yield code.text, code.kind, True
    for found in NAME.finditer(text):
        name = found[0]
        if SENTENCE_START.search(text[: found.start()]):
            name = name.partition(" ")[2]
        if any(map(is_content, _key(name))):
            yield name, "name", recorded.holds(name)


def _key(value: str) -> tuple[str, ...]:
    """Return a key blind to case and to a code's sign: `#12` in a goal is `12` in a call."""
    return tuple(_bare(piece) for piece in pieces(value))


def _bare(piece: Token) -> str:
    return piece.text.lstrip("#") or piece.text


def _line(text: str, variables: dict[tuple[str, ...], Variable]) -> TemplateLine:
    """Return a template, by longest match.

    A plain word that opens a line is its verb, and stays.
    """
    found, keys = pieces(text), _key(text)
    lengths = sorted({len(key) for key in variables}, reverse=True)
    parts, at = [], 0
    while at < len(found):
        gap = text[found[at - 1].end : found[at].start] if at else ""
        variable = next(filter(None, (variables.get(keys[at : at + n]) for n in lengths)), None)
        if variable and (at or not all(v.isascii() and is_plain(v) for v in variable.values)):
            length = len(_key(min(variable.values)))
            if keys[at : at + length] in COMMON_COUNTS and variable.name == "number":
                variable = variables.setdefault((*keys[at : at + 2], ""), replace(variable))
            parts.append(TemplatePart(gap, variable))
            at += length
        else:
            parts.append(TemplatePart(gap, text[found[at].start : found[at].end]))
            at += 1
    return tuple(parts)
