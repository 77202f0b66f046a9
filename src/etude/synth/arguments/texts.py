"""Explaining a value as a piece of a longer text, or a text as values put into a template."""

import re
from collections.abc import Iterator

from etude.dsl.functions import Value, as_text
from etude.dsl.terms import Term, expr, is_op
from etude.synth.arguments.targets import ESCAPES, Targets, conversion, converted, fits, spellings
from etude.synth.values.column import MISSING, Column
from etude.synth.values.table import Table, value_in
from etude.text.extraction import FORMS, surroundings
from etude.text.tokens import ALPHANUMERIC
from etude.text.values import is_distinctive

MAX_TEXT = 10_000
MAX_SHRINKING = 3
"""A conversion makes no value this many times shorter."""
_HOLE = "\0"
_FIRST_MARK = 0xE000
"""Holes are numbered with characters from Unicode's private use area."""
_QUOTING = {"'": "'\\", '"': '"\\$`'}


def extract(table: Table, targets: Targets) -> Term | None:
    """Return a term that cuts each target out of a known text, by the words around it, or None."""
    row, target = next(iter(targets.items()))
    if isinstance(target, bool) or not isinstance(target, str | int | float):
        return None
    to = None if isinstance(target, str) else "number"
    texts = [c.term for c in table.columns if not c.cost and not is_op(c.term, "error")]
    for source in (*texts, expr("instructions")):
        text = value_in(source, table.rows[row])
        if not isinstance(text, str) or len(text) <= len(str(target)):
            continue
        for pick in ("only", "first", "last"):
            for before, after in surroundings(text, str(target)):
                for form in FORMS:
                    found = expr("find", source, form, before, after, "", 0)
                    term = conversion(expr(pick, found, "value", True), to)
                    if fits(term, table, targets):
                        return term
    picks = (conversion(word.term, to) for word in table.words_like(target))
    return next((term for term in picks if fits(term, table, targets)), None)


def template(table: Table, targets: Targets, escape: bool = True) -> Term | None:
    """Return a fixed text with holes for known values that gives every target, or None.

    This is anti-unification: each value that stands in all the targets becomes a hole, and what is
    left must be the same in all.
    """
    if not all(
        isinstance(t, str) and len(t) <= MAX_TEXT and _HOLE not in t for t in targets.values()
    ):
        return None
    texts = dict(targets)
    holes: list[tuple[Term, str | None, dict[int, str]]] = []
    for column, to, written in _written_in(table, targets):
        mark = f"{_HOLE}{chr(_FIRST_MARK + len(holes))}{_HOLE}"
        filled = {row: _replace(text, written[row], mark) for row, text in texts.items()}
        if all(mark in text for text in filled.values()):
            texts = filled
            holes.append((column.term, to, written))
    if not holes or (escape and set(texts.values()) == {mark} and len(holes) == 1):
        return None  # a value by itself is a copy
    # A value can also stand in the fixed text by chance, so the shortest pattern is the true one.
    pieces = min(texts.values(), key=lambda text: text.count(_HOLE)).split(_HOLE)
    parts: list[Term] = []
    for index, piece in enumerate(pieces):
        if index % 2:
            source, to, written = holes[ord(piece) - _FIRST_MARK]
            before = "".join(pieces[:index:2])
            parts.append(_hole(source, to, written, before) if escape else conversion(source, to))
        elif piece:
            parts.append(piece)
    term = expr("text", *parts)
    return term if fits(term, table, targets) else None


def _written_in(
    table: Table, targets: Targets
) -> Iterator[tuple[Column, str | None, dict[int, str]]]:
    """Yield each column whose value stands in every target, and how, the longest first."""
    found = []
    row, text = next(iter(targets.items()))
    for column in table.columns:
        value = column.values[row]
        if len(str(value)) > MAX_SHRINKING * len(text):
            continue
        first: dict[str | None, Value] = {None: value}
        first.update(spellings(value).items())
        present = (to for to in first if str(first[to]) in text)
        ways = [(to, written) for to in present if (written := _as_written(column, to, targets))]
        # A quoted value holds the bare one, so the longest way of writing it is the true one.
        to, written = max(ways, key=lambda way: _length(way[1]), default=(None, {}))
        values = set(written.values())
        if len(values) > 1 or (
            values and (is_op(column.term, "slot") or is_distinctive(values.pop()))
        ):
            found.append((column, to, written))
    yield from sorted(found, key=lambda entry: (-_length(entry[2]), entry[0].cost))


def _as_written(column: Column, to: str | None, targets: Targets) -> dict[int, str]:
    """Return by row the column's value as it stands in the target, or nothing if one lacks it."""
    written = {}
    for row, text in targets.items():
        value = converted(column.values[row], to)
        if value is MISSING or value in (None, "") or isinstance(value, bool):
            return {}
        written[row] = as_text(value)
        if _replace(text, written[row], _HOLE) == text:
            return {}
    # If every value was in quotes, they may be the text's own, as in SQL or HTML.
    if to == "shell word" and all(
        v.startswith("'") and v.count("'") == 2 for v in written.values()
    ):
        return {}
    return written


def _length(written: dict[int, str]) -> int:
    return sum(map(len, written.values()))


def _replace(text: str, value: str, mark: str) -> str:
    if value not in text:
        return text
    left = r"(?<!\d)(?<!\d\.)" if value[0].isdigit() else r"(?<![A-Za-z])"
    right = r"(?!\.?\d)" if value[-1].isdigit() else r"(?![A-Za-z])"
    return re.sub(f"{left}{re.escape(value)}{right}", lambda _: mark, text)


def _hole(term: Term, to: str | None, written: dict[int, str], before: str) -> Term:
    """Return a hole's term, escaped as the examples were, or else held to their punctuation."""
    if to in ESCAPES:
        return conversion(term, to)
    marks = {c for value in written.values() for c in value if not c.isalnum()} - set("._-@")
    for quote, breaks_out in _QUOTING.items():
        opened = len(re.findall(rf"(?<!{ALPHANUMERIC}){quote}", before))
        if opened and before.count(quote) % 2:
            marks = (marks | {" "}) - set(breaks_out)
    return expr("one_value", conversion(term, to), "".join(sorted(marks)))
