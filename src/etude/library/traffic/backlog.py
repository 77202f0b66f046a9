"""Work that is kept off a request's path: done in batches by one thread, within a bound."""

import threading
from collections.abc import Callable, Sequence

from etude.library.traffic.exchange import Exchange

BATCH_SECONDS = 0.5
MAX_WAITING = 128 * 1024 * 1024


class Backlog:
    def __init__(self, work: Callable[[Sequence[Exchange]], None]) -> None:
        self.bytes = 0
        self._work = work
        self._waiting: list[Exchange] = []
        self._added = self._done = 0
        self._is_working = False
        self._changed = threading.Condition()
        self._hurry = threading.Event()

    def add(self, exchange: Exchange, is_urgent: bool) -> bool:
        """Add an exchange without waiting, and return whether there was room."""
        with self._changed:
            if self.bytes and self.bytes + exchange.size > MAX_WAITING:
                return False
            if not self._is_working:
                threading.Thread(target=self._run, name="etude-recorder", daemon=True).start()
                self._is_working = True
            self._waiting.append(exchange)
            self._added += 1
            self.bytes += exchange.size
            if is_urgent or self.bytes > MAX_WAITING / 8:
                self._hurry.set()
        return True

    def flush(self, seconds: float) -> bool:
        """Wait for all that was added so far, and return whether it got done in that time."""
        with self._changed:
            goal = self._added
            if self._waiting:
                self._hurry.set()
            return self._changed.wait_for(lambda: self._done >= goal, seconds)

    def _run(self) -> None:
        while True:
            self._hurry.wait(BATCH_SECONDS)
            with self._changed:
                self._hurry.clear()
                batch, self._waiting = self._waiting, []
                if not batch:
                    self._is_working = False
                    return
            self._work(batch)
            with self._changed:
                self._done += len(batch)
                self.bytes -= sum(exchange.size for exchange in batch)
                self._changed.notify_all()
            del batch
