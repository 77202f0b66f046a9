"""A library's queues, as seen by whoever hands work in: a person, or a job that has parts.

DBOS keeps the queues, and is told nothing but each job's id. The rest is in the library.
"""

import hashlib
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NoReturn

from etude.episodes.episode import Scope
from etude.errors import EtudeError, needing_extra
from etude.learn.executor import DividedWork, Item, Result, bundles
from etude.library.scheduler import WORKERS
from etude.progress import Progress
from etude.serialisation import packed, unpacked
from etude.store import rounds
from etude.store.database import Store
from etude.store.jobs import Job

with needing_extra("worker", "A queue of work"):
    from dbos import DBOSClient, DBOSPortableJSONSerializer
    from dbos._serialization import DefaultSerializer

APPLICATION = "etude"
VERSION = "1"
"""DBOS gives a job only to workers of the version that began it. This one outlasts upgrades."""
WORKFLOW = "job"
PARTS = "parts"
"""The queue of the jobs that do the work. One that waits for them has a queue named as its work."""
UNFINISHED = ["ENQUEUED", "PENDING"]
FINISHED = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]
WORKER = "worker-"
"""Starts a worker's name, which is also that of its lock."""
POLL_SECONDS = 0.1
FIRST_WORKER_SECONDS = 30  # It may have been started a moment ago
MAX_ATTEMPTS = 5

SERIALIZER = DBOSPortableJSONSerializer()


def _refuse(*_: object) -> NoReturn:
    raise TypeError("Etude loads no pickles")


# Whichever serializer it is given, DBOS unpickles a row that says that it is a pickle. Then anyone
# who can write to the database could run code on the workers.
DefaultSerializer.deserialize = _refuse  # type: ignore[method-assign,assignment]


class Queue:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.engine, self.schema = store.queue_engine()
        self.client = DBOSClient(
            system_database_engine=self.engine,
            dbos_system_schema=self.schema,
            serializer=SERIALIZER,
            application_name=APPLICATION,
            lazy=True,
        )

    def __enter__(self) -> "Queue":
        return self

    def __exit__(self, *_: object) -> None:
        self.engine.dispose()

    def ask(self, work: str, body: bytes, scope: Scope, progress: Progress) -> bytes:
        """Hand in a job, and wait for its result. It goes on if this process does not."""
        deadline, id = time.monotonic() + FIRST_WORKER_SECONDS, os.urandom(8).hex()
        while not self.store.is_locked(WORKERS):
            progress("Waiting for a worker to start", 0, 1)
            if time.monotonic() > deadline:
                raise EtudeError(
                    f"No worker is running for {self.store.name}. Start `etude worker`, "
                    "or leave out --queue."
                )
            time.sleep(5 * POLL_SECONDS)
        self.store.jobs.add([Job(id, id, work, body, scope)])
        self.enqueue(id, work)
        while self.unfinished(id):
            job = self.find(id)
            progress(*((job and job.progress) or ("Waiting in the queue", 0, 1)))
            time.sleep(2 * POLL_SECONDS)
        job = self.find(id)
        self.store.jobs.drop([id])
        self.client.delete_workflows([id])
        if job is None:
            raise EtudeError(
                "The job's report was erased, by `etude forget` or the retention period. "
                "Run the command again."
            )
        return result_of(job)

    def enqueue(self, id: str, queue: str) -> None:
        """Queue a job, unless DBOS knows its id already."""
        options: Any = {"workflow_name": WORKFLOW, "queue_name": queue, "app_version": VERSION}
        self.client.enqueue(options | {"workflow_id": id}, id)

    def clear(self, before: float) -> None:
        """Delete the jobs that had ended by then, and that nobody came back for."""
        moment = datetime.fromtimestamp(before, UTC).isoformat()
        old = self.listed(status=FINISHED, completed_before=moment)
        self.client.delete_workflows([workflow.workflow_id for workflow in old])
        roots = self.store.jobs.roots_before(before)
        if left := [id for id in roots if not self.listed(workflow_ids=[id])]:
            self.store.jobs.drop(left)
        self.store.clear_locks(WORKER, before)

    def unfinished(self, prefix: str) -> set[str]:
        return {
            workflow.workflow_id
            for workflow in self.listed(workflow_id_prefix=prefix, status=UNFINISHED)
        }

    def listed(self, **filters: Any) -> list[Any]:
        with self.store.explaining_errors():
            return self.client.list_workflows(**filters, load_input=False, load_output=False)

    def find(self, id: str) -> Job | None:
        return self.store.jobs.find(id)


@dataclass(frozen=True)
class QueueExecutor:
    """Shares out one job. A part's id comes from its content, so a resumed job finds it."""

    queue: Queue
    root: str
    progress: Progress

    def do(self, work: DividedWork[Item, Result], items: Sequence[Item]) -> list[Result]:
        store = self.queue.store
        erasures = store.rounds.erasures() if work.is_derived else 0
        parts, sizes = [], {}
        for bundle in bundles(items, work.least):
            body = packed(work.lot, bundle)
            id = f"{self.root}-{erasures}-{hashlib.sha256(body).hexdigest()[:16]}"
            parts.append(Job(id, self.root, work.name, body, {}, work.is_derived))
            sizes[id] = sum(item.size for item in bundle)
        with store.writing() as db:
            self._check_wanted(lambda id: db.jobs.find(id))
            db.jobs.add(parts)
        for id in sorted(sizes, key=sizes.__getitem__, reverse=True):  # so that all end together
            self.queue.enqueue(id, PARTS)
        while left := self.queue.unfinished(f"{self.root}-") & sizes.keys():
            total = sum(sizes.values())
            self.progress(work.activity, total - sum(sizes[id] for id in left), total)
            time.sleep(POLL_SECONDS)
        self._check_wanted(self.queue.find)
        results: list[Result] = []
        for part in parts:
            if (done := self.queue.find(part.id)) is None:
                raise rounds.Outdated
            results += unpacked(work.results, result_of(done))
        return results

    def _check_wanted(self, find: Callable[[str], Job | None]) -> None:
        if find(self.root) is None:
            raise EtudeError("The job was erased by `etude forget`.")


def result_of(job: Job) -> bytes:
    if job.result is None:
        raise EtudeError(
            job.error
            or f"The job was given up, after {MAX_ATTEMPTS} workers had died doing it. See what "
            "they printed, and whether they ran out of memory."
        )
    return job.result
