"""A worker's process. DBOS hands it jobs; it tells DBOS which other workers are dead.

Each worker holds a lock that is named for it. Nobody else can take that while it lives, however
slow it is. Every job can be done twice without harm, so one is resumed by doing it again.
"""

import logging
import os
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from etude.errors import EtudeError, Unavailable, needing_extra
from etude.learn.cache import COMPILING
from etude.learn.executor import DividedWork
from etude.learn.intake import LISTING, READING
from etude.learn.report import Learned
from etude.library.failures import cause_of
from etude.library.jobs import queue as queues
from etude.library.jobs.evaluation import EVALUATE, Evaluate, Evaluated, Trials
from etude.library.jobs.learning import LEARN, Learn, ask_to_learn, do_learning
from etude.library.jobs.queue import Queue, QueueExecutor
from etude.library.opened import OpenLibrary
from etude.library.scheduler import WORKERS, LibraryNews, Scheduler
from etude.progress import silently
from etude.serialisation import packed, unpacked
from etude.store.database import Store
from etude.store.jobs import Job
from etude.text.tokens import counted

with needing_extra("worker", "A worker"):
    from dbos import DBOS

WATCH_SECONDS = 1.0
PROGRESS_SECONDS = 0.5
KEPT_SECONDS = 3600  # for which the report of a job that nobody waited for is kept


class Worker:
    def __init__(
        self, location: str, model: str | None, allowed: Collection[str], say: Callable[[str], None]
    ) -> None:
        self._open = partial(OpenLibrary, location, model)
        self._location, self._say = location, say
        self._store = self._open().store
        self._queue, self._trials = Queue(self._store), Trials(allowed, model)
        self._name = f"{queues.WORKER}{os.urandom(4).hex()}"
        works: list[DividedWork[Any, Any]] = [LISTING, READING, COMPILING, self._trials.work]
        self._works = {work.name: work for work in works}

    def run(self) -> NoReturn:
        alive, leading = self._store.lock(self._name), self._store.lock(WORKERS)
        scheduler = Scheduler(LibraryNews(self._store), self._learn_recorded)
        alive.take()
        self._launch()
        self._say(f"{self._name} is taking jobs for {self._store.name}.")
        cleared_at, trouble = 0.0, ""
        while True:
            try:
                alive.take()  # A server that restarts forgets its locks
                self._recover()
                if leading.take():
                    scheduler.nudge(self._complain)
                    if time.time() > cleared_at + KEPT_SECONDS / 60:
                        cleared_at = time.time()
                        self._queue.clear(cleared_at - KEPT_SECONDS)
                trouble = ""
            except Exception as error:
                if cause_of(error) != trouble:
                    trouble = cause_of(error)
                    self._complain(error)
            time.sleep(WATCH_SECONDS)

    def _launch(self) -> None:
        step = DBOS.step(name="do")(lambda id: self._do(id))
        DBOS.workflow(name=queues.WORKFLOW, max_recovery_attempts=queues.MAX_ATTEMPTS - 1)(
            lambda id: step(id)
        )
        DBOS(
            config={
                "name": queues.APPLICATION,
                "application_version": queues.VERSION,
                "executor_id": self._name,
                "system_database_engine": self._queue.engine,
                "dbos_system_schema": self._queue.schema,
                "serializer": queues.SERIALIZER,
                "use_listen_notify": False,
                "log_level": "CRITICAL",  # Its complaints are tracebacks, ten times a second
            }
        )
        with self._store.explaining_errors():
            DBOS.launch()
            # One part at a time, since a process has the use of one core.
            register = partial(DBOS.register_queue, worker_concurrency=1)
            register(queues.PARTS, polling_interval_sec=queues.POLL_SECONDS)
            register(LEARN, polling_interval_sec=5 * queues.POLL_SECONDS, global_concurrency=1)
            register(EVALUATE, polling_interval_sec=5 * queues.POLL_SECONDS)

    def _do(self, id: str) -> None:
        """Do a job, waiting out an unavailable library. No result or error of it reaches DBOS."""
        while True:
            with suppress(Unavailable):
                if (job := self._queue.find(id)) and not job.is_done:
                    self._finish(job)
                return
            time.sleep(WATCH_SECONDS)

    def _finish(self, job: Job) -> None:
        started, is_whole = time.monotonic(), job.id == job.root
        outcome: dict[str, object] = {"is_derived": job.is_derived or is_whole}
        try:
            outcome["result"] = self._whole(job) if is_whole else self._part(job)
        except Unavailable:
            raise
        except (Exception, SystemExit) as error:
            self._complain(error)
            outcome["error"] = self._store.redactor().text(cause_of(error))
        if is_whole:
            parts = self._queue.listed(workflow_id_prefix=f"{job.id}-", status=queues.FINISHED)
            self._queue.client.delete_workflows([part.workflow_id for part in parts])
        with self._store.writing() as db:
            db.jobs.change(job.id, **outcome)
            db.jobs.drop_parts(job.id)
        ending = "done" if "result" in outcome else "failed"
        self._say(f"{job.work} {job.id[:8]}: {ending} after {time.monotonic() - started:.1f} s.")

    def _whole(self, job: Job) -> bytes:
        """Do a whole job, in the library opened anew for its latest settings and retention."""
        opened, progress = self._open(), _Reporter(self._store, job.id)
        executor = QueueExecutor(self._queue, job.id, progress)
        if job.work == LEARN:
            order = unpacked(Learn, job.body)
            return packed(Learned, do_learning(order, opened, executor, progress, self._say))
        test = unpacked(Evaluate, job.body)
        return packed(Evaluated, self._trials.evaluate(test, opened.store, executor))

    def _part(self, job: Job) -> bytes:
        work = self._works[job.work]
        items = unpacked(work.lot, job.body)
        return packed(work.results, work.do(Store(self._location), items, silently))

    def _learn_recorded(self) -> float:
        return ask_to_learn(self._store, [], None, silently).seconds

    def _recover(self) -> None:
        for name in {job.executor_id for job in self._queue.listed(status="PENDING")}:
            with self._store.lock(name) as lock:
                if name != self._name and lock.take() and (jobs := DBOS.recover_workflows([name])):
                    self._say(f"{name} is gone. Queued again: {counted(len(jobs), 'job')}.")

    def _complain(self, error: BaseException) -> None:
        is_foreseen = isinstance(error, EtudeError | OSError)
        logging.getLogger("etude").warning(
            "etude: %s", cause_of(error), exc_info=None if is_foreseen else error
        )


class _Reporter:
    """Progress, for whoever handed the job in."""

    def __init__(self, store: Store, id: str) -> None:
        self._store, self._id, self._told_at = store, id, 0.0
        self._told: tuple[str, int, int] | None = None

    def __call__(self, activity: str, done: int, total: int) -> None:
        news, now = (activity, done, total), time.monotonic()
        if news != self._told and now > self._told_at + PROGRESS_SECONDS:
            self._told, self._told_at = news, now
            self._store.note(lambda db: db.jobs.change(self._id, progress=news))
