"""Writes that are not worth a wait or an error."""

import logging
import os
import threading
from collections import deque
from collections.abc import Callable
from functools import partial

from sqlalchemy import Connection

from etude.errors import Unavailable
from etude.store.backend import Backend

MAX_WAITING = 10_000

DeferredWrite = Callable[[Connection], object]


class Notes:
    """They skip the wait for the disk, so a power cut may lose the last few."""

    def __init__(self, backend: Backend, is_there: Callable[[], bool]) -> None:
        self._backend, self._is_there = backend, is_there
        self._last_cause = ""
        self._start()

    def write(self, wait: float, *notes: DeferredWrite) -> None:
        """Write the notes. While the library is locked, or its server is away, they keep."""
        if self._process != os.getpid():  # The parent writes its own.
            self._start()
        self._waiting.extend(notes)
        # Whoever has the turn looks again after giving it up, so no note is left behind.
        while (wait or self._waiting) and self._turn.acquire(timeout=wait):
            try:
                if not (self._waiting and self._is_there() and self._write_waiting(wait)):
                    return
            finally:
                self._turn.release()
            wait = wait if self._waiting else 0

    def _start(self) -> None:
        self._process, self._turn = os.getpid(), threading.Lock()
        self._waiting: deque[DeferredWrite] = deque(maxlen=MAX_WAITING)

    def _write_waiting(self, wait: float) -> bool:
        taken: list[DeferredWrite] = []
        try:
            self._backend.alongside(partial(self._take, taken), wait, hasty=True)
        except Unavailable:
            self._waiting.extendleft(reversed(taken))
            return False
        except Exception as error:
            if (cause := str(error)) != self._last_cause:
                self._last_cause = cause
                logging.getLogger("etude").warning("etude: A use was not recorded: %s", cause)
            return False
        return True

    def _take(self, taken: list[DeferredWrite], db: Connection) -> None:
        for note in taken:  # by an attempt that was rolled back
            note(db)
        for _ in range(len(self._waiting)):
            taken.append(self._waiting.popleft())
            taken[-1](db)
