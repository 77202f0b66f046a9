"""Printing. Text from logs and skills is shown as it is, never as markup or terminal codes."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout

from etude.progress import Progress

CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
NARROWEST = 30  # characters of a column of prose
SHOWN = 160  # characters of a description or task


def printable(text: str) -> str:
    return CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def say(text: str = "") -> None:
    print(printable(text))


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr)


def scope_text(scope: Mapping[str, str], separator: str = ", ") -> str:
    return separator.join(f"{label}={value}" for label, value in scope.items())


def first_few(names: Sequence[str], count: int) -> str:
    """Return a list of names, with an ellipsis in place of those past `count`."""
    return ", ".join(names if len(names) <= count else [*names[:count], "…"])


def say_json(value: object) -> None:
    print(json.dumps(value, indent=2, ensure_ascii=False, default=str))


def shortened(text: str, length: int = SHOWN) -> str:
    line = " ".join(text.split())
    return line if len(line) <= length else f"{line[:length].rstrip()}…"


def say_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table. Only the last column wraps, so that a name can always be copied whole.

    Where the terminal leaves it too little room, it goes below the others.
    """
    from rich.cells import cell_len, set_cell_size
    from rich.console import Console
    from rich.padding import Padding
    from rich.table import Table

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000
    lines = [headings, *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) + 2 for column in zip(*lines, strict=True)]
    with console.capture() as captured:
        if console.width - sum(widths[:-1]) < min(NARROWEST, widths[-1] - 2):
            for *cells, last in lines:
                console.print("".join(map(set_cell_size, cells, widths)).rstrip())
                if last and last is not headings[-1]:
                    console.print(Padding.indent(last, 4))
        else:
            table = Table(box=None, pad_edge=False)
            for heading in headings:
                table.add_column(heading, no_wrap=heading != headings[-1], overflow="fold")
            for line in lines[1:]:
                table.add_row(*line)
            console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Show progress on standard error: a bar on a terminal, and a line now and then elsewhere."""
    import time

    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress as Bar

    console = Console(stderr=True, markup=False, highlight=False)
    next_line_at = time.monotonic() + 5

    with Bar(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Starting", total=None)

        def advance(activity: str, done: int, total: int) -> None:
            nonlocal next_line_at
            bar.update(task, description=escape(printable(activity)), completed=done, total=total)
            if not console.is_terminal and time.monotonic() > next_line_at:
                console.print(f"{printable(activity)}: {done / max(total, 1):.0%}")
                next_line_at = time.monotonic() + 5

        yield advance


@contextmanager
def running_user_code() -> Iterator[Progress]:
    """Show progress, and send what an environment prints to standard error, clear of the JSON."""
    with redirect_stdout(sys.stderr), progress_bar() as progress:
        yield progress
