"""JSON records from a stream of text: one a line, pretty-printed, or the items of an array.

A parser of streams gives up at the first fault and knows no line numbers. This goes on, and does.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from etude.episodes.results import MAX_DEPTH
from etude.errors import EtudeError

MAX_RECORD = 64_000_000
CHUNK = 64_000
MAX_INDENT = 16

SEPARATORS = re.compile(r"[\s,\ufeff\x1e]*")  # files joined with `cat` keep their byte-order marks
UNDECODABLE = re.compile("[\udc80-\udcff]")
OPENS_BLOCK = re.compile(r"[{\[][ \t]*\n")
DECODER = json.JSONDecoder()


class JsonEntry(NamedTuple):
    value: Any
    line: int
    size: int
    array: int = 0
    """Which top-level array holds it, counting from 1, or 0 if none does."""
    item: int = 0


class Scanner:
    """Yields the records in the text that `read` gives, and tells `fault` of each bad one."""

    def __init__(
        self, read: Callable[[int], str], fault: Callable[[int, str], None], line: int = 1
    ) -> None:
        self._read, self._fault = read, fault
        self._text, self._at, self._line = "", 0, line

    def __iter__(self) -> Iterator[JsonEntry]:
        arrays = items = array_line = 0
        while character := self._peek():
            line = self._line
            if character == "[" and not array_line:
                arrays, items, array_line = arrays + 1, 0, line
                self._advance(self._at + 1)
            elif character == "]" and array_line:
                array_line = 0
                self._advance(self._at + 1)
            elif record := self._read_record(character):
                items += 1
                value, size = record
                if array_line:
                    yield JsonEntry(value, line, size, arrays, items)
                else:
                    yield JsonEntry(value, line, size)
            elif array_line == line:
                if items:
                    self._fault(line, f"the array cannot be read past item {items}")
                array_line = 0
        if array_line:
            self._fault(self._line, f"the file ends inside the array that line {array_line} opens")

    def _peek(self) -> str:
        """Skip separators, and return the next character, or nothing at the end."""
        while True:
            gap = SEPARATORS.match(self._text, self._at)
            self._advance(gap.end() if gap else self._at)
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _read_record(self, character: str) -> tuple[Any, int] | None:
        """Return the record that starts here and its size, or None after passing over a bad one."""
        line = self._line
        try:
            if character not in "{[":
                raise ValueError("not a JSON object")
            value, end = self._decode()
        except (ValueError, RecursionError) as error:
            deep = f"nested more than {MAX_DEPTH} levels deep"
            self._fault(line, deep if isinstance(error, RecursionError) else str(error))
            self._skip_record()
            return None
        start = self._at
        self._advance(end)
        if not self._text.isascii() and UNDECODABLE.search(self._text, start, end):
            self._fault(line, "not UTF-8 text; save the file as UTF-8")
            return None
        return value, end - start

    def _decode(self) -> tuple[Any, int]:
        """Return the JSON value that starts here and where it ends, reading more text as needed."""
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                # No token spans lines, so a fault in a finished line is not a want of more text.
                if self._text.find("\n", error.pos) >= 0:
                    raise ValueError(f"not valid JSON ({self._describe(error)})") from None
                if not self._read_more():
                    cut = error.pos >= len(self._text) - 5 or "Unterminated" in error.msg
                    cause = "the file ends in mid-record" if cut else self._describe(error)
                    raise ValueError(f"not valid JSON ({cause})") from None
            else:
                check_size(end - self._at, self._line)
                return value, end

    def _describe(self, error: json.JSONDecodeError) -> str:
        """Return a syntax error's cause, with its line or column in the file."""
        below = self._text.count("\n", self._at, error.pos)
        if OPENS_BLOCK.match(self._text, self._at):
            return f"{error.msg.removesuffix(' at')} at line {self._line + below}"
        if below or self._text[error.pos] == "\n":
            return "the line ends in mid-record"
        return f"{error.msg.removesuffix(' at')} at column {error.colno}"

    def _skip_record(self) -> None:
        """Go to the next line, or past the indented lines of a pretty-printed record."""
        boundary = "\n"
        if OPENS_BLOCK.match(self._text, self._at):
            before = self._text[max(0, self._at - MAX_INDENT) : self._at]
            indent = len(before) - len(before.rstrip(" \t"))
            boundary = rf"\n(?=\]|[ \t]{{0,{indent}}}[{{\[])"
        while not (found := re.compile(boundary).search(self._text, self._at)):
            self._advance(max(self._at, len(self._text) - 20))
            if not self._read_more():
                return self._advance(len(self._text))
        return self._advance(found.end())

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        """Read more text, and return whether there was any.

        What is held of the current record doubles, so that reparsing it stays linear.
        """
        held = len(self._text) - self._at
        check_size(held, self._line)
        more = self._read(max(CHUNK, min(held, MAX_RECORD - held)))
        if more:
            start = max(0, self._at - MAX_INDENT)  # its indentation is needed to skip it
            self._text, self._at = self._text[start:] + more, self._at - start
        return bool(more)


def check_size(size: int, line: int) -> None:
    if size > MAX_RECORD:
        raise EtudeError(
            f"the record at line {line} is over the limit of {MAX_RECORD // 10**6} MB. "
            "Write one run a line (JSON Lines); the file itself may be of any size"
        )
