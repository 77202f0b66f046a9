"""Secrets whose name stands on another line: above a block, in a header, or in a `name:` field.

These go by indentation and separators, since a tool's output is seldom a whole, valid document.
"""

import re
from collections.abc import Generator, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from etude.episodes.secret_names import (
    KEYWORD,
    SecretKind,
    SecretSpan,
    kind_named,
    kind_under,
    lines_with,
    prefilter,
    secret_in,
)

MAX_LINE = 20_000  # characters. A longer line is no header, and opens no block
MAX_FIELDS_APART = 3
"""The lines of a record that may lie between its name and its value."""

_MARGIN = r"(?:\s*\d+(?:→|\t))?[ \t]*+"  # with the number that a file viewer puts before a line
_FIELD = re.compile(
    rf"""(?P<margin>{_MARGIN})(?P<dash>-\ +)?
    (?:(?P<quote>["']?)(?P<name>[\w.-]++)(?P=quote)\ *(?::(?!\S)|：|=)\ *)?
    (?P<open>["']?)(?P<value>.*?)(?P=open),?(?:\ \#.*)?\r?""",
    re.VERBOSE,
)
_OPENING = re.compile(r"[{\[]?|[|>][-+]?")
_SECTION = re.compile(rf"{_MARGIN}\[([\w.-]+)\]\s*")
_NAMING = re.compile(r"(?i:name|key)$")
_VALUE = re.compile(r"(?i:value)$")
_SEPARATORS = {
    "\t": re.compile(r"(?:^|(?<=\t))[^\t]*"),
    "|": re.compile(r"(?:^|(?<=\|))[^|]*"),
    ",": re.compile(r'(?:^|(?<=,))(?: *"(?:[^"]|"")*+"|[^,]*)'),
    ";": re.compile(r'(?:^|(?<=;))(?: *"(?:[^"]|"")*+"|[^;]*)'),
    "  ": re.compile(r"\S+(?: \S+)*"),
}
"""The pattern of a cell, by what stands between two."""
_HEADING = re.compile(r"(?:[\w#*][\w .#/*-]{0,40})?")
_RULE = re.compile(r"[-=+|: \t\r]*")

_BETWEEN = r"(?:[,;|\t]|  )"
# A name that ends its line, or a cell of a few words.
_may_name = prefilter(
    rf"""(?m){KEYWORD}[\w.-]*["']?\s*(?:[:：=] *[{{\[|>+-]*|[,\]])?\s*(?:#.*)?$"""
    rf"|(?:^|{_BETWEEN})[ \"]*(?:\S+ ){{0,2}}[^\s,;|(]*{KEYWORD}"
    rf"[\w*.-]*(?: \w+)?\"?(?: ?{_BETWEEN}|\s*$)"
    r"|^\s*(?:data|stringData):"
)
_KUBERNETES_SECRET = re.compile(r"kind: Secret\b")
_SECRET_DATA = ("data", "stringData")


class _Cell(NamedTuple):
    text: str
    start: int


class _Block(NamedTuple):
    """A name, with the lines that are indented under it."""

    depth: int
    name: str
    kind: SecretKind | None
    is_text: bool
    """Whether its lines are one value, as after `|` in YAML."""


class _Lines:
    def __init__(self, text: str) -> None:
        self.texts = text.split("\n")
        self.starts = [0, *accumulate(len(line) + 1 for line in self.texts)]

    def field(self, number: int) -> re.Match[str] | None:
        """Return a line as `name: value`, where either may be missing. None if it is blank."""
        line = self.texts[number] if 0 <= number < len(self.texts) else ""
        return _FIELD.fullmatch(line) if line.strip() and len(line) <= MAX_LINE else None

    def secret(
        self, number: int, field: re.Match[str], kind: SecretKind | None
    ) -> list[SecretSpan]:
        span = secret_in(kind, field["value"], self.starts[number] + field.start("value"))
        return [span] if span else []


def secrets_in_layouts(text: str) -> Iterator[SecretSpan]:
    """Yield the secrets in YAML, INI sections, CSV and tables."""
    if "\n" not in text:
        return
    lines, done = _Lines(text), 0
    is_manifest = bool(_KUBERNETES_SECRET.search(text))
    for number in lines_with(_may_name, text):
        if number < done or not (field := lines.field(number)):
            continue
        line, name, value = lines.texts[number], field["name"] or "", field["value"]
        is_data = is_manifest and name in _SECRET_DATA
        if name and _OPENING.fullmatch(value):
            done = yield from _under(lines, number, field, "key" if is_data else kind_named(name))
        elif name and _NAMING.search(name):
            yield from _in_record(lines, number, field)
        elif section := _SECTION.fullmatch(line):
            done = yield from _in_section(lines, number, section[1])
        elif not name:
            done = yield from _in_columns(lines, number)


def _depth(field: re.Match[str]) -> int:
    """Return the column of a field's name. An item of a list may start in its parent's column."""
    return field.end("dash") if field["dash"] else field.end("margin")


def _block(opener: re.Match[str], kind: SecretKind | None) -> _Block:
    return _Block(_depth(opener), opener["name"], kind, opener["value"].startswith(("|", ">")))


def _under(
    lines: _Lines, number: int, opener: re.Match[str], kind: SecretKind | None
) -> Generator[SecretSpan, None, int]:
    """Yield the secrets in the block under a name, and return the number of the line after it."""
    if kind is None:
        return number
    stack = [_block(opener, kind)]
    for below in range(number + 1, len(lines.texts)):
        if not (field := lines.field(below)):
            continue
        while stack and _depth(field) <= stack[-1].depth:
            stack.pop()
        if not stack:
            return below
        _, outer, outer_kind, is_text = stack[-1]
        if is_text:
            line, margin = lines.texts[below].rstrip(), field.end("margin")
            kind_of_line = outer_kind if outer_kind == "password" else kind_under(outer, outer_kind)
            if span := secret_in(kind_of_line, line[margin:], lines.starts[below] + margin):
                yield span
            continue
        name, value = field["name"] or "", field["value"]
        inner = kind_under(outer, outer_kind, name)
        if name and _OPENING.fullmatch(value):
            stack.append(_block(field, inner))
        elif _NAMING.search(name) and kind_named(value):
            yield from _in_record(lines, below, field)
        elif not kind_named(name):  # or else the line alone shows it
            yield from lines.secret(below, field, inner)
    return len(lines.texts)


def _in_record(lines: _Lines, number: int, naming: re.Match[str]) -> Iterator[SecretSpan]:
    """Yield the `value` of the record in which this line says `name: DB_PASSWORD`."""
    if not (kind := kind_named(naming["value"])):
        return
    for step in (1,) if naming["dash"] else (1, -1):
        for other in range(number + step, number + step * (MAX_FIELDS_APART + 2), step):
            field = lines.field(other)
            if not (field and field["name"]) or _depth(field) != _depth(naming):
                break
            if (field["dash"] and step > 0) or field["name"] == naming["name"]:  # the next record
                break
            if _VALUE.search(field["name"]):
                yield from lines.secret(other, field, kind)
                return
            if field["dash"]:
                break


def _in_section(lines: _Lines, number: int, title: str) -> Generator[SecretSpan, None, int]:
    """Yield the secrets under a heading such as `[secrets]`, and return where the section ends."""
    kind, below = kind_named(title), number + 1
    while kind and (field := lines.field(below)) and field["name"]:
        yield from lines.secret(below, field, kind_under(title, kind, field["name"]))
        below += 1
    return below


def _in_columns(lines: _Lines, number: int) -> Generator[SecretSpan, None, int]:
    """Yield the cells under a header's telling names, and return where the table ends."""
    header = lines.texts[number]
    separator = next((mark for mark in _SEPARATORS if mark in header.strip()), None)
    # An indented or unfinished line with commas is a list of names in a program.
    is_code = separator in (",", ";") and (header[0].isspace() or header.rstrip()[-1] == separator)
    if separator is None or is_code:
        return number
    headings = _cells(header.removeprefix("\ufeff"), separator)
    kinds = [kind_named(heading.text) for heading in headings]
    if not any(kinds) or not all(_HEADING.fullmatch(heading.text) for heading in headings):
        return number
    above = [line for line in lines.texts[max(number - 2, 0) : number] if not _is_a_rule(line)]
    if above and separator in above[-1] and len(_cells(above[-1], separator)) == len(headings):
        return number  # It is a row that speaks of a secret, and no header
    for below in range(number + 1, len(lines.texts)):
        line = lines.texts[below]
        if _is_a_rule(line):
            continue
        if len(cells := _cells(line, separator)) != len(headings):
            return below
        yield from _in_row(cells, kinds, lines.starts[below])
    return len(lines.texts)


def _in_row(
    cells: Sequence[_Cell], kinds: Sequence[SecretKind | None], at: int
) -> Iterator[SecretSpan]:
    for cell, kind in zip(cells, kinds, strict=True):
        # The first row of some settings may pass for a header, and the next name for its value.
        is_a_name = cell.text.isidentifier() and cell.text.isupper() and "_" in cell.text
        if not is_a_name and (kind == "password" or " " not in cell.text):
            yield from filter(None, [secret_in(kind, cell.text, at + cell.start)])


def _is_a_rule(line: str) -> bool:
    return bool(line.strip() and _RULE.fullmatch(line))


def _cells(line: str, separator: str) -> list[_Cell]:
    """Return a row's cells, without the space and quotes around each."""
    cells = []
    for found in _SEPARATORS[separator].finditer(line):
        text = found[0].strip().removeprefix('"').removesuffix('"')
        cells.append(_Cell(text, found.start() + found[0].find(text)))
    return cells
