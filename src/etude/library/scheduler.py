"""The one scheduler of background learning, for the proxy, the hooks and the workers.

What is due is kept on disk, and never in a process. So a round that a shutdown cuts short is made
at the next start, and all who share a library share its rounds. No such round asks a model.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from etude.errors import Unavailable

if TYPE_CHECKING:
    from etude.store.database import Store

MIN_PAUSE, MAX_PAUSE = 2.0, 600.0  # seconds
REST = 4  # times as long as a round worked
SETTLING = 0.1  # the least pause, as a share of the scheduler's age
NICENESS = 10

WORKERS = "workers"
"""A lock, held by one of a library's workers for as long as there are any."""


def lower_priority() -> None:
    """Give way to the agent, on whose machine this process runs."""
    if hasattr(os, "nice"):
        os.setpriority(os.PRIO_PROCESS, 0, max(os.nice(0), NICENESS))


class Agenda(Protocol):
    """Whether a round is due, and the lock that lets one process at a time make it."""

    def is_due(self) -> bool: ...

    def claim(self) -> AbstractContextManager[bool]:
        """Hold the lock for a block, and give whether it could be taken."""


@dataclass(frozen=True)
class LibraryNews:
    """The agenda of a library: a round is due once its episodes have changed."""

    store: "Store"

    def is_due(self) -> bool:
        return self.store.rounds.has_news()

    @contextmanager
    def claim(self) -> Iterator[bool]:
        with self.store.lock("learning") as lock:
            yield lock.take()


class Scheduler:
    """Makes one round after another for as long as the agenda has one due.

    `make_round` returns how many seconds it worked.
    """

    def __init__(self, agenda: Agenda, make_round: Callable[[], float]) -> None:
        self._agenda, self._make_round = agenda, make_round
        self._born = self._rested_at = time.monotonic()
        self._lock, self._stopping = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None
        self._is_nudged = False

    def drain(self) -> None:
        """Make the rounds in this thread, without rests, unless another process is making them."""
        # The agenda is read after each release, since a newcomer may have found the lock held.
        while self._agenda.is_due() and self._try_round() is not None:
            pass

    def nudge(self, on_error: Callable[[Exception], None]) -> None:
        """Have a thread make any rounds that are due, with rests between. It never waits."""
        with self._lock, suppress(RuntimeError):  # No thread starts while Python exits
            self._is_nudged = True
            if self._thread is None:
                thread = threading.Thread(
                    target=self._run, args=(on_error,), name="etude-learning", daemon=True
                )
                thread.start()
                self._thread = thread

    def stop(self, interrupt: Callable[[], None]) -> None:
        """End the thread. `interrupt` must make a round that is under way end soon."""
        self._stopping.set()
        interrupt()
        if thread := self._thread:
            thread.join()

    def _try_round(self) -> float | None:
        """Make a round that is still due, and return its seconds, or None if the lock is held."""
        with self._agenda.claim() as is_claimed:
            if not is_claimed:
                return None
            return self._make_round() if self._agenda.is_due() else 0

    def _run(self, on_error: Callable[[Exception], None]) -> None:
        while not self._stopping.wait(max(MIN_PAUSE, self._rested_at - time.monotonic())):
            self._is_nudged = False
            try:
                pause = self._turn()
            except Exception as error:
                if not self._stopping.is_set():
                    on_error(error)
                pause = MAX_PAUSE
            with self._lock:
                if pause is None and not self._is_nudged:
                    self._thread = None
                    return
            self._rested_at = time.monotonic() + (pause or 0)

    def _turn(self) -> float | None:
        """Try a round, and return the pause before the next, or None if none was due.

        The pause grows with the scheduler's age, since a library settles.
        """
        seconds = 0.0
        with suppress(Unavailable):
            if not self._agenda.is_due():
                return None
            seconds = self._try_round() or 0
        return max(REST * seconds, min(SETTLING * (time.monotonic() - self._born), MAX_PAUSE))
