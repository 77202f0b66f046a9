"""What happened, as Prometheus metrics and in the log."""

import logging
import time
import traceback

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from etude.episodes.values import Malformed
from etude.errors import EtudeError

QUIET_SECONDS = 60  # before the same trouble is logged again
MAX_LINES = 10
"""Of one kind in that time, since a cause may differ with each request."""

log = logging.getLogger("etude.proxy")


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.turns = self._counter("turns", "Requests to a model.", "protocol", "answered_by")
        self.passed = self._counter("passed", "Turns that Etude would not make.", "reason")
        by_call = ("skill", "tool", "kind")
        self.calls = self._counter("calls", "Calls that Etude made.", *by_call)
        self.held = self._counter("held", "Calls that were left to the model.", *by_call, "reason")
        self.audits = self._counter("audits", "Audited tasks.", "skill", "tool", "model")
        self.shadowed = self._counter("shadowed", "What Etude would have done.", *by_call, "model")
        self.episodes = self._counter("episodes", "Episodes written to the library.", "arrival")
        self.rounds = self._counter("learning_rounds", "Finished rounds of learning.")
        self._troubles = self._counter("troubles", "Things that went wrong.", "kind")
        self.waiting = Gauge(
            "etude_recording_bytes", "Traffic that is not yet stored.", registry=self.registry
        )
        self.in_flight = Gauge("etude_in_flight", "Turns under way.", registry=self.registry)
        self.stopped = Gauge(
            "etude_stopped",
            "1 if the library is paused or its settings are broken.",
            registry=self.registry,
        )
        self.deciding = Histogram(
            "etude_deciding_seconds",
            "Time to decide whether to make a turn.",
            buckets=(0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1),
            registry=self.registry,
        )
        self._logged: dict[str, tuple[float, set[str]]] = {}

    def trouble(self, kind: str, consequence: str, cause: Exception | str) -> None:
        self._troubles.labels(kind).inc()
        until, lines = self._logged.get(kind, (0, set()))
        if time.monotonic() >= until:
            _, lines = self._logged[kind] = time.monotonic() + QUIET_SECONDS, set()
        line = f"{consequence}: {_told(cause).rstrip('.')}"
        if line not in lines and len(lines) < MAX_LINES:
            lines.add(line)
            log.warning("etude: %s.", line)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"etude_{name}", meaning, labels, registry=self.registry)


def _told(cause: Exception | str) -> str:
    """Return a cause, or only the place of an unforeseen error, which may quote a user."""
    if isinstance(cause, str | EtudeError | Malformed | OSError):
        return str(cause)
    places = traceback.extract_tb(cause.__traceback__)[-1:]
    return " at ".join([type(cause).__name__, *(f"{p.filename}:{p.lineno}" for p in places)])
