"""The proxy's rounds of learning. Each is a process, so that it never holds this one's GIL."""

import json
import os
import subprocess
import sys
import threading

from etude.errors import EtudeError
from etude.library.scheduler import WORKERS, Rounds
from etude.library.traffic.metrics import Metrics, log
from etude.store.database import Store
from etude.tools.policy import Policy


class ProxyRounds:
    def __init__(self, store: Store, policy: Policy, tally: Metrics) -> None:
        self._store, self._tally = store, tally
        job = json.dumps([policy.read_only, policy.may_write])
        self._command = [sys.executable, "-P", "-m", "etude.serve.proxy.round", job]
        self._rounds = Rounds(store, self._learn, self._complain)
        self._lock, self._is_stopped = threading.Lock(), False
        self._round: subprocess.Popen[bytes] | None = None

    def nudge(self) -> None:
        self._rounds.nudge()

    def stop(self) -> None:
        self._rounds.stop(self._interrupt)

    def _learn(self) -> float:
        if self._store.is_locked(WORKERS):  # They do it, and spare this machine
            return 0
        with self._lock:
            if self._is_stopped:
                return 0
            self._round = subprocess.Popen(
                self._command,
                env=os.environ | self._store.environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,  # Ctrl-C is for the agent
            )
        said, complaints = self._round.communicate()
        if self._round.returncode:
            raise EtudeError(complaints.decode(errors="replace").strip().rpartition("\n")[2])
        result = json.loads(said)
        self._tally.rounds.inc()
        for news in result["news"]:
            log.info("%s", news)
        return float(result["seconds"])

    def _interrupt(self) -> None:
        with self._lock:
            self._is_stopped = True
            if self._round:
                self._round.terminate()

    def _complain(self, error: Exception) -> None:
        self._tally.trouble("learning", "Learning failed; `etude learn` says more", error)
