"""A round of learning as a job, whose parts the workers share."""

import glob
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from etude.learn.executor import Executor
from etude.learn.intake import LogReading, read_logs
from etude.learn.report import Learned, Report
from etude.library.jobs.queue import Queue
from etude.library.learning import news_in, run_round
from etude.library.opened import OpenLibrary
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
    order: Learn,
    opened: OpenLibrary,
    executor: Executor,
    progress: Progress,
    say: Callable[[str], None],
) -> Learned:
    report, started = Report(), time.monotonic()
    if order.reading is None:
        if opened.store.rounds.has_news():  # The job before it may have learned it all
            for line in news_in(run_round(opened, executor=executor)):
                say(line)
        return Learned("", {}, seconds=time.monotonic() - started)
    if order.logs:
        read_logs(opened.store, order.logs, order.reading, report, executor=executor)
    return Learned.of(run_round(opened, report, progress, models=opened.models, executor=executor))


def _from_anywhere(location: str) -> str:
    """Return a path or a glob made absolute, since a worker has a working folder of its own."""
    path = os.path.expanduser(location)  # noqa: PTH111 (Path's version raises on `~typo`)
    here = str(Path.cwd())
    return str(Path(here if Path(path).exists() else glob.escape(here), path))
