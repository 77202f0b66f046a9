"""What workers are asked to do, and what they found.

The queue itself holds only these rows' ids, so that erasure has one place to look.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import delete, select, update

from etude.episodes.episode import Scope
from etude.store.columns import batches, insert_new
from etude.store.repository import Repository, reads, writes, writes_alongside
from etude.store.schema import jobs


@dataclass(frozen=True)
class Job:
    id: str
    root: str
    """The job that it is part of, or its own id."""
    work: str
    body: bytes
    scope: Scope
    is_derived: bool = False
    """Whether it may quote an episode."""
    progress: tuple[str, int, int] | None = None
    result: bytes | None = None
    error: str | None = None

    @property
    def is_done(self) -> bool:
        return self.result is not None or self.error is not None


class JobRepository(Repository):
    """The workers' jobs and results."""

    @writes_alongside
    def add(self, new: Sequence[Job]) -> None:
        """Store jobs. One that is there already keeps its result."""
        insert_new(self._db, jobs, [vars(job) | {"at": time.time()} for job in new])

    @reads
    def find(self, id: str) -> Job | None:
        columns = [column for column in jobs.c if column is not jobs.c.at]
        row = self._db.execute(select(*columns).where(jobs.c.id == id)).first()
        return Job(**row._asdict()) if row else None

    @writes
    def change(self, id: str, **values: object) -> None:
        """Change a job unless it is done: of two workers that did it, the first is believed."""
        c = jobs.c
        self._db.execute(
            update(jobs).where(c.id == id, c.result.is_(None), c.error.is_(None)), values
        )

    @writes
    def drop_parts(self, root: str) -> None:
        self._db.execute(delete(jobs).where(jobs.c.root == root, jobs.c.id != root))

    @writes_alongside
    def drop(self, roots: Sequence[str]) -> None:
        """Delete jobs with their parts."""
        for some in batches(roots):
            self._db.execute(delete(jobs).where(jobs.c.root.in_(some)))

    @reads
    def roots_before(self, moment: float) -> list[str]:
        return list(self._db.scalars(select(jobs.c.root).where(jobs.c.at < moment).distinct()))

    @reads
    def labelled(self) -> Iterator[tuple[str, Scope]]:
        rows = self._db.execute(select(jobs.c.id, jobs.c.scope).where(jobs.c.id == jobs.c.root))
        return ((id, scope) for id, scope in rows if scope)
