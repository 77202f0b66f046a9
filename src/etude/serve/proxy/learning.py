"""Learning in the background. A round is a process of its own, so it never holds this one's GIL.

A marker file says that there is something new to learn from. So a round that a shutdown cuts
short is made at the next start, and the workers of one application share the rounds.
"""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress

from filelock import FileLock, Timeout

from etude.run.policy import Policy
from etude.serve.proxy.tally import Tally, log
from etude.store.database import Store

SHORTEST_PAUSE, LONGEST_PAUSE = 2.0, 600.0  # seconds
REST = 4  # times as long as a round worked


class Learning:
    def __init__(self, store: Store, policy: Policy, tally: Tally) -> None:
        folder, self._store = store.folder, store
        self._marker, self._tally = folder / "etude.db.unlearned", tally
        self._others = FileLock(folder / "etude.db.learning", timeout=0)
        job = json.dumps([policy.read_only, policy.may_write])
        self._command = [sys.executable, "-P", "-m", "etude.serve.proxy.round", job]
        self._born = self._rested_at = time.monotonic()
        self._lock, self._stopping = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None
        self._round: subprocess.Popen[bytes] | None = None

    def nudge(self) -> None:
        """There is something new to learn from."""
        with suppress(OSError):
            if not self._store.working_copy:
                self._marker.parent.mkdir(parents=True, exist_ok=True)
            self._marker.touch()
        self.resume()

    def resume(self) -> None:
        with self._lock, suppress(RuntimeError):  # No thread starts while Python exits
            if self._thread is None and self._marker.exists():
                thread = threading.Thread(target=self._run, name="etude-learning", daemon=True)
                thread.start()
                self._thread = thread

    def stop(self) -> None:
        with self._lock:
            self._stopping.set()
            thread = self._thread
            if self._round:
                self._round.terminate()
        if thread:
            thread.join()

    def _run(self) -> None:
        while not self._stopping.wait(max(SHORTEST_PAUSE, self._rested_at - time.monotonic())):
            with self._lock:
                if not self._marker.exists():
                    self._thread = None
                    return
            try:
                with self._others:
                    pause = self._learn()
            except Timeout:
                continue
            except Exception as error:
                self._tally.trouble("learning", "Learning failed", error)
                pause = LONGEST_PAUSE
            self._rested_at = time.monotonic() + pause

    def _learn(self) -> float:
        """One round. Returns the pause before the next, which grows as the library settles."""
        with self._lock:
            if self._stopping.is_set():
                return 0
            self._round = subprocess.Popen(
                self._command,
                env=os.environ | self._store.environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,  # Ctrl-C is for the agent
            )
            self._marker.unlink(missing_ok=True)
        said, complaints = self._round.communicate()
        if self._round.returncode:
            self._marker.touch()
            if not self._stopping.is_set():
                cause = complaints.decode(errors="replace").strip().rpartition("\n")[2]
                self._tally.trouble("learning", "Learning failed; `etude learn` says more", cause)
            return LONGEST_PAUSE
        result = json.loads(said)
        self._tally.rounds.inc()
        for news in result["news"]:
            log.info("%s", news)
        settled = min((time.monotonic() - self._born) / 10, LONGEST_PAUSE)
        return max(REST * float(result["seconds"]), settled)
