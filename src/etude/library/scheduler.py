"""Learning that nobody waits for: the proxy's, the hooks' and the workers'. It asks no model.

The library itself says whether it has news. So a round that a shutdown cuts short is made at the
next start, and all who share a library share its rounds.
"""

import os
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from etude.learn.executor import Executor
    from etude.library.facade import Library
    from etude.store.database import Store

MIN_PAUSE, MAX_PAUSE = 2.0, 600.0  # seconds
REST = 4  # times as long as a round worked
NICENESS = 10
STANDING = {"active": "is active", "retired": "is retired"}

WORKERS = "workers"
"""A lock, held by one of a library's workers for as long as there are any."""


def give_way() -> None:
    """To the agent, on whose machine this process runs."""
    if hasattr(os, "nice"):
        os.setpriority(os.PRIO_PROCESS, 0, max(os.nice(0), NICENESS))


def learn_quietly(
    library: "Library", only: Collection[str] | None = None, crew: "Executor | None" = None
) -> list[str]:
    """One round, perhaps of only some forms. It returns what is worth a line in a log."""
    from etude.curate.callers import retest_callers
    from etude.learn.round import Report, learn

    store, learning = library._store, library._store.settings.learning
    forms = tuple(form for form in learning.forms if only is None or form in only)
    learning = learning.model_copy(update={"forms": forms})
    report = learn(store, [], library._policy, Report(), learning=learning, crew=crew)
    retest_callers(store, library._policy)
    return [
        f"{one.skill.name} {STANDING[one.skill.state]} ({one.change})."
        for one in report.admissions
        if one.change != "unchanged" and one.skill.state in STANDING
    ]


class Rounds:
    """While there is news, a thread has one round made after another, with rests between.

    `make` returns how many seconds a round took. `trouble` hears of its errors.
    """

    def __init__(
        self, store: "Store", make: Callable[[], float], trouble: Callable[[Exception], None]
    ) -> None:
        self._store, self._make, self._trouble = store, make, trouble
        self._born = self._rested_at = time.monotonic()
        self._lock, self._stopping = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None
        self._is_nudged = False

    def nudge(self) -> None:
        """There may be news. It never waits."""
        with self._lock, suppress(RuntimeError):  # No thread starts while Python exits
            self._is_nudged = True
            if self._thread is None:
                thread = threading.Thread(target=self._run, name="etude-learning", daemon=True)
                thread.start()
                self._thread = thread

    def stop(self, interrupt: Callable[[], None]) -> None:
        """`interrupt` must make a round that is under way end soon."""
        self._stopping.set()
        interrupt()
        if thread := self._thread:
            thread.join()

    def _run(self) -> None:
        while not self._stopping.wait(max(MIN_PAUSE, self._rested_at - time.monotonic())):
            self._is_nudged = False
            try:
                pause = self._turn()
            except Exception as error:
                if not self._stopping.is_set():
                    self._trouble(error)
                pause = MAX_PAUSE
            with self._lock:
                if pause is None and not self._is_nudged:
                    self._thread = None
                    return
            self._rested_at = time.monotonic() + (pause or 0)

    def _turn(self) -> float | None:
        """The pause before the next, which grows as the library settles; None with no news."""
        from etude.errors import Unavailable

        seconds = 0.0
        with suppress(Unavailable), self._store.lock("learning") as lock:
            with self._store.reading() as db:
                if not db.rounds.has_news():
                    return None
            if lock.take():
                seconds = self._make()
        return max(REST * seconds, min((time.monotonic() - self._born) / 10, MAX_PAUSE))
