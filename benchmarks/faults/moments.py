"""The moments at which a kill can do harm, counted as a process passes them.

They are seen from outside, through Python's audit hook and SQLAlchemy's events. So Etude has no
code for this, and a new statement or file of its own is a new moment.
"""

import os
import signal
import sys
import threading
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sqlalchemy import Engine, Pool, event

STATEMENT, COMMITTING, COMMITTED = "in a transaction", "during a commit", "after a commit"
FILE, OPENED, RENAME = "before a file changes", "in an empty file", "before a rename"
CALL, CALLED = "before a tool's write", "after a tool's write"

WRITING_SQL = ("INSERT", "UPDATE", "DELETE", "CREATE", "COPY")
FILE_EVENTS = {"os.mkdir": FILE, "os.remove": FILE, "os.rmdir": FILE, "os.rename": RENAME}

Moment = tuple[str, int]
"""A kind, and which of that kind, from 0."""


class Moments:
    """Make one in a process of its own, since the hooks stay."""

    def __init__(self, root: Path, fatal: Moment | None = None) -> None:
        self.passed: Counter[str] = Counter()
        self.is_watching = True
        self._root, self._fatal, self._has_written = str(root), fatal, False
        # This thread gets its turn when the other lets go of the GIL, to wait for the commit.
        self._trigger = threading.Event()
        threading.Thread(target=lambda: self._trigger.wait() and _die(), daemon=True).start()
        event.listen(Engine, "after_cursor_execute", self._on_statement)
        event.listen(Engine, "commit", self._on_commit)
        event.listen(Pool, "checkin", self._on_release)
        sys.addaudithook(self._on_audit)

    def reach(self, kind: str, end: Callable[[], object] | None = None) -> None:
        if self.is_watching:
            self.passed[kind] += 1
            if (kind, self.passed[kind] - 1) == self._fatal:
                self.is_watching = False
                (end or _die)()

    def _on_statement(self, _db: Any, _cursor: Any, statement: str, *_: Any) -> None:
        if statement.lstrip().startswith(WRITING_SQL):
            self._has_written = True
            self.reach(STATEMENT)

    def _on_commit(self, _db: Any) -> None:
        if self._has_written:
            self.reach(COMMITTING, self._trigger.set)

    def _on_release(self, *_: Any) -> None:
        if self._trigger.is_set():  # The commit was too quick for the other thread
            _die()
        if self._has_written:
            self._has_written = False
            self.reach(COMMITTED)

    def _on_audit(self, name: str, given: tuple[Any, ...]) -> None:
        if name in FILE_EVENTS:
            self.reach(FILE_EVENTS[name])
        elif name == "open" and given[2] & os.O_TRUNC and str(given[0]).startswith(self._root):
            self.reach(OPENED, lambda: (os.open(given[0], given[2]), _die()))


def _die() -> None:
    os.kill(os.getpid(), signal.SIGKILL)
