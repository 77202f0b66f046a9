"""Background rounds in a child process, so that they never hold the GIL of one that serves."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from etude.errors import EtudeError
from etude.library.scheduler import WORKERS, LibraryNews, Scheduler, lower_priority

if TYPE_CHECKING:
    from etude.library.opened import OpenLibrary


class BackgroundLearner:
    """Schedules a library's rounds, and gives `on_round` the lines for a log after each."""

    def __init__(
        self,
        opened: "OpenLibrary",
        on_round: Callable[[list[str]], None],
        on_error: Callable[[Exception], None],
    ) -> None:
        self._store, self._on_round, self._on_error = opened.store, on_round, on_error
        globs = json.dumps(opened.controls.given)
        self._command = [sys.executable, "-P", "-m", __name__, globs]
        self._scheduler = Scheduler(LibraryNews(opened.store), self._learn)
        self._lock, self._is_stopped = threading.Lock(), False
        self._child: subprocess.Popen[bytes] | None = None

    def nudge(self) -> None:
        self._scheduler.nudge(self._on_error)

    def stop(self) -> None:
        self._scheduler.stop(self._interrupt)

    def _learn(self) -> float:
        if self._store.is_locked(WORKERS):  # They do it, and spare this machine
            return 0
        with self._lock:
            if self._is_stopped:
                return 0
            self._child = subprocess.Popen(
                self._command,
                env=os.environ | self._store.environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,  # Ctrl-C is for the agent
            )
        output, errors = self._child.communicate()
        if self._child.returncode:
            raise EtudeError(errors.decode(errors="replace").strip().rpartition("\n")[2])
        result = json.loads(output)
        self._on_round(result["news"])
        return float(result["seconds"])

    def _interrupt(self) -> None:
        with self._lock:
            self._is_stopped = True
            if self._child:
                self._child.terminate()


def _main(read_only: list[str] | None, may_write: list[str] | None) -> None:
    lower_priority()  # before the imports, which are much of the work
    from etude.library.learning import news_in, run_round
    from etude.library.opened import NO_MODEL, OpenLibrary

    try:
        news = news_in(run_round(OpenLibrary(None, NO_MODEL, read_only, may_write)))
    except EtudeError as error:
        sys.exit(str(error))
    print(json.dumps({"news": news, "seconds": time.process_time()}))


if __name__ == "__main__":
    _main(*json.loads(sys.argv[1]))
