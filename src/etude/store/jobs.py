"""What workers are asked to do, and what they found.

The queue itself holds only these rows' ids, so that erasure has one place to look.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, delete, select, update

from etude.episodes.episode import Scope
from etude.store.columns import batches, insert_new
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


def add_jobs(db: Connection, new: Sequence[Job]) -> None:
    """One that is there already keeps its result."""
    insert_new(db, jobs, [vars(job) | {"at": time.time()} for job in new])


def find_job(db: Connection, id: str) -> Job | None:
    columns = [column for column in jobs.c if column is not jobs.c.at]
    row = db.execute(select(*columns).where(jobs.c.id == id)).first()
    return Job(**row._asdict()) if row else None


def change_job(db: Connection, id: str, **values: object) -> None:
    """Unless it is done: of two workers that did it, the first is believed."""
    c = jobs.c
    db.execute(update(jobs).where(c.id == id, c.result.is_(None), c.error.is_(None)), values)


def drop_parts(db: Connection, root: str) -> None:
    db.execute(delete(jobs).where(jobs.c.root == root, jobs.c.id != root))


def drop_jobs(db: Connection, roots: Sequence[str]) -> None:
    """With their parts."""
    for some in batches(roots):
        db.execute(delete(jobs).where(jobs.c.root.in_(some)))


def roots_before(db: Connection, moment: float) -> list[str]:
    return list(db.scalars(select(jobs.c.root).where(jobs.c.at < moment).distinct()))


def labelled_jobs(db: Connection) -> Iterator[tuple[str, Scope]]:
    rows = db.execute(select(jobs.c.id, jobs.c.scope).where(jobs.c.id == jobs.c.root))
    return ((id, scope) for id, scope in rows if scope)
