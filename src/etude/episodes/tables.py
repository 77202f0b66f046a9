"""Records from the rows of a CSV file, whose cells may hold JSON."""

import csv
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from etude.episodes.records import CHUNK, MAX_RECORD, UNDECODABLE, JsonEntry, check_size
from etude.episodes.results import data_in
from etude.episodes.values import Malformed, parse_if_json, unquoted
from etude.errors import EtudeError
from etude.text.tokens import name_words

MAX_TITLE_ROWS = 20
MAX_HEADING = 60
MAX_SPREADSHEET_CELL = 32_767  # characters, at which Excel cuts a cell without a word

DELIMITERS = ",;\t|"
CONTENT_COLUMNS = ("messages", "input", "inputs", "content", "conversation", "request", "steps")
TEXT_COLUMNS = ("content", "output")
"""White space and words such as `None` are part of their values."""
NULLS = {"", "null", "none", "nan", "n/a"}
SPELLINGS = {
    name.replace("_", ""): name
    for name in (
        *("trace_id", "start_time", "run_type", "parent_run_id", "parent_observation_id"),
        *("user_id", "session_id", "task_id", "conversation_id", "status_message", "usage_details"),
        *("tool_calls", "tool_call_id"),
    )
}


class Header(NamedTuple):
    line: int
    delimiter: str
    columns: list[str]


def header_in(opening: str, file: Path) -> Header | None:
    """Return the header among a text's first lines, or None if the text is not a table.

    Raises EtudeError for a file that is named as CSV, and is neither that nor JSON.
    """
    if opening.lstrip()[:1] in ("", "{", "["):
        return None
    is_named = not {".csv", ".tsv"}.isdisjoint(suffix.lower() for suffix in file.suffixes)
    for number, line in enumerate(opening[:CHUNK].split("\n")[:MAX_TITLE_ROWS], 1):
        if line.lstrip().startswith("{"):
            break
        for delimiter in DELIMITERS:
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                columns = [_column_name(cell) for cell in cells]
                if (is_named or len(columns) > 1) and not set(columns).isdisjoint(CONTENT_COLUMNS):
                    return Header(number, delimiter, columns)
    if is_named:
        raise EtudeError(
            f"it is CSV, but no log: it has none of the columns {', '.join(CONTENT_COLUMNS)}. "
            "Export it again, with each run's input and output"
        )
    return None


class CsvTable:
    """Yields each row after the header as a record, and tells `fault` of each bad one."""

    def __init__(
        self, read: Callable[[int], str], fault: Callable[[int, str], None], header: Header
    ) -> None:
        self._read, self._fault, self._header = read, fault, header

    def __iter__(self) -> Iterator[JsonEntry]:
        header = self._header
        csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))
        lines = islice(self._lines(), header.line, None)
        rows = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
        while True:
            line = header.line + rows.line_num + 1
            try:
                cells = next(rows, None)
                if cells is None:
                    return
                record = self._record(cells)
            except csv.Error as error:
                self._fault(line, f"not valid CSV ({error})")
            except Malformed as cause:
                self._fault(line, str(cause))
            else:
                if record:
                    yield JsonEntry(record, line, sum(map(len, cells)))

    def _lines(self) -> Iterator[str]:
        count, unfinished = 0, ""
        while more := self._read(max(CHUNK, len(unfinished))):
            *lines, unfinished = (unfinished + more).split("\n")
            count += len(lines)
            check_size(len(unfinished), count + 1)
            yield from (f"{line}\n" for line in lines)
        yield unfinished

    def _record(self, cells: list[str]) -> dict[str, Any] | None:
        """Return a row by its columns' names, or None if it is blank or repeats the header."""
        columns = self._header.columns
        filled = max((at for at, cell in enumerate(cells, 1) if cell.strip()), default=0)
        if not filled or [_column_name(cell[:MAX_HEADING]) for cell in cells] == columns:
            return None
        named = max(at for at, column in enumerate(columns, 1) if column)
        if filled > len(columns) or len(cells) < named:
            raise Malformed(f"the row has {len(cells)} cells, and the header has {named}")
        if any(not cell.isascii() and UNDECODABLE.search(cell) for cell in cells):
            raise Malformed("not UTF-8 text; save the file as CSV UTF-8")
        pairs = zip(columns, cells, strict=False)
        return {column: _value(column, cell) for column, cell in pairs if column}


def _column_name(heading: str) -> str:
    """Return `traceId`, `Trace ID` and `TRACEID` alike as `trace_id`."""
    words = name_words(heading)
    return SPELLINGS.get("".join(words), "_".join(words))


def _value(column: str, cell: str) -> Any:
    """Return the data in a cell: JSON, a Python literal as pandas writes one, or else text."""
    cell = cell if column == "content" else unquoted(cell)
    text = cell.strip()
    if text[:1] in ("{", "[") and column != "content":
        data = parse_if_json(text)
        data = data_in(text) if isinstance(data, str) else data
        if not isinstance(data, str):
            return data
    if len(cell) == MAX_SPREADSHEET_CELL:
        raise Malformed(f"a spreadsheet has cut `{column}` short. Give the file as it was exported")
    if column.endswith("_id") and text.removesuffix(".0").isdecimal():
        return text.removesuffix(".0")  # Data frames write 7 as 7.0
    if column in TEXT_COLUMNS:
        return cell or None
    return None if text.lower() in NULLS else text
