"""A round of learning as a job: the same loop as ever, with the workers as its crew."""

import glob
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from etude.curate.callers import retest_callers
from etude.learn.executor import Executor
from etude.learn.intake import LogReading, read_logs
from etude.learn.report import Learned
from etude.learn.round import Report, learn
from etude.library.facade import Library
from etude.library.jobs.queue import Queue
from etude.library.scheduler import learn_quietly
from etude.progress import Progress
from etude.serialisation import packed, unpacked
from etude.store.database import Store

LEARN = "learn"


@dataclass(frozen=True)
class Learn:
    logs: tuple[str, ...] = ()
    reading: LogReading | None = None
    """None for a round in the background."""


def ask_to_learn(
    store: Store, logs: Sequence[str], reading: LogReading | None, progress: Progress
) -> Learned:
    order = Learn(tuple(map(_from_anywhere, logs)), reading)
    scope = reading.scope if reading else {}
    with Queue(store) as queue:
        return unpacked(Learned, queue.ask(LEARN, packed(Learn, order), scope, progress))


def do_learning(
    order: Learn, library: Library, crew: Executor, progress: Progress, say: Callable[[str], None]
) -> Learned:
    store, report, started = library._store, Report(), time.monotonic()
    if order.reading is None:
        is_due = store.rounds.has_news()  # The job before it may have learned it all
        for line in learn_quietly(library, crew=crew) if is_due else ():
            say(line)
        return Learned("", {}, seconds=time.monotonic() - started)
    if order.logs:
        read_logs(store, order.logs, order.reading, report, crew=crew)
    learn(store, [], library._policy, report, progress, models=library._models, crew=crew)
    retest_callers(store, library._policy)
    return Learned.of(report)


def _from_anywhere(location: str) -> str:
    """A worker has a working folder of its own."""
    path = os.path.expanduser(location)  # noqa: PTH111 (Path's version raises on `~typo`)
    here = str(Path.cwd())
    return str(Path(here if Path(path).exists() else glob.escape(here), path))
