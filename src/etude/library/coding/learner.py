"""The process that the stop hook starts: it empties the queue, learns lessons, and ends.

One works at a time. Any other ends at once, and leaves its transcript to the one that is at work.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from etude.library.coding.spool import QueuedTranscript, Spool
from etude.library.failures import cause_of
from etude.library.scheduler import Scheduler, lower_priority

if TYPE_CHECKING:
    from etude.store.database import Store

LOCK_WAIT_SECONDS = 0.2  # `etude status` holds the lock for a moment
SETTLE_SECONDS = 1  # A client may still be writing the last messages


@dataclass(frozen=True)
class _QueuedTranscripts:
    """The hooks' agenda. It is all in files, so that no hook waits for the database."""

    spool: Spool

    def is_due(self) -> bool:
        return bool(self.spool.queued())

    @contextmanager
    def claim(self) -> Iterator[bool]:
        try:
            lock = FileLock(self.spool.learner_lock).acquire(LOCK_WAIT_SECONDS)
        except Timeout:
            yield False
            return
        with lock:
            yield True


def learn_from_queue(spool: Spool) -> None:
    def make_round() -> float:
        started = time.monotonic()
        if taken := spool.take():
            spool.note("learner", _round(spool, taken))
        return time.monotonic() - started

    Scheduler(_QueuedTranscripts(spool), make_round).drain()


def is_learning(spool: Spool) -> bool:
    if not spool.learner_lock.exists():
        return False
    try:
        with FileLock(spool.learner_lock, timeout=0):
            return False
    except Timeout:
        return True


def prepare(store: "Store") -> None:
    """Find the embedder, and store the lessons' vectors and cues, so that no hook need."""
    from etude.library.coding.brief import prepare_cues
    from etude.library.coding.preload import note_embedder
    from etude.strategies.lessons import LessonSelector

    note_embedder(Spool(store.folder), store.settings.embedder)
    LessonSelector(store).refresh()
    prepare_cues(store)


def _round(spool: Spool, taken: dict[Path, QueuedTranscript]) -> str:
    """Store the transcripts, learn lessons, and return what went wrong with any transcript.

    If the library fails, the entries stay queued.
    """
    started = time.monotonic()
    lower_priority()
    from etude.episodes.reader import ReadReport, stream_episodes
    from etude.library.coding.prompt import record_shown
    from etude.library.learning import run_round
    from etude.library.opened import OpenLibrary
    from etude.lifecycle.outcomes import add_episodes
    from etude.llm.models import NO_MODEL
    from etude.workdir.export import keep_exported

    opened, problem = OpenLibrary(spool.library, NO_MODEL), ""
    store = opened.store
    record_shown(store, spool)  # First, so that each use is tied to its episode
    time.sleep(max(0, started + SETTLE_SECONDS - time.monotonic()))
    for entry, waiting in taken.items():
        try:
            episodes = list(stream_episodes([waiting.transcript], ReadReport()))
        except Exception as error:  # One transcript must not hold up the rest
            problem = problem if waiting.may_be_empty else cause_of(error)
        else:
            add_episodes(store, episodes)
        entry.unlink()
    # Nothing in a coding agent runs a pipeline, and compiling them is most of the cost.
    if "strategy" in store.settings.learning.forms:
        run_round(opened, only=["strategy"])
    prepare(store)
    for folder in {waiting.skills for waiting in taken.values()} - {""}:
        keep_exported(store, Path(folder))
    spool.tidy()
    return problem
