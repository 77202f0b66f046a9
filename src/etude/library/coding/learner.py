"""The process that the stop hook starts: it empties the queue, learns lessons, and ends.

One works at a time. Any other ends at once, and leaves its transcript to the one that is at work.
"""

import time
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from etude.library.coding.spool import QueuedTranscript, Spool
from etude.library.scheduler import give_way, learn_quietly
from etude.serve.hook import cause_of

if TYPE_CHECKING:
    from etude.store.database import Store

LOCK_WAIT_SECONDS = 0.2  # `etude status` holds the lock for a moment
SETTLE_SECONDS = 1  # A client may still be writing the last messages


def learn_from_queue(desk: Spool) -> None:
    # The queue is checked after each release, since a newcomer may have found the lock held.
    while desk.queued():
        try:
            lock = FileLock(desk.learner_lock).acquire(LOCK_WAIT_SECONDS)
        except Timeout:
            return
        with lock:
            if taken := desk.take():
                desk.note("learner", _round(desk, taken))


def is_learning(desk: Spool) -> bool:
    if not desk.learner_lock.exists():
        return False
    try:
        with FileLock(desk.learner_lock, timeout=0):
            return False
    except Timeout:
        return True


def prepare(store: "Store") -> None:
    """Find the embedder and store the lessons' vectors, so that the prompt hook need not."""
    from etude.library.coding.preload import note_embedder
    from etude.strategies.lessons import LessonSelector

    note_embedder(Spool(store.folder), store.settings.embedder)
    LessonSelector(store).refresh()


def _round(desk: Spool, taken: dict[Path, QueuedTranscript]) -> str:
    """Says what went wrong with a transcript. If the library fails, the entries stay queued."""
    started = time.monotonic()
    give_way()
    from etude.episodes.reader import ReadReport, stream_episodes
    from etude.library.facade import Library
    from etude.lifecycle.outcomes import add_episodes
    from etude.llm.models import NO_MODEL
    from etude.workdir.export import keep_exported

    library, problem = Library(desk.library, NO_MODEL), ""
    store = library._store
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
        learn_quietly(library, only=["strategy"])
    prepare(store)
    for folder in {waiting.skills for waiting in taken.values()} - {""}:
        keep_exported(store, Path(folder))
    desk.tidy()
    return problem
