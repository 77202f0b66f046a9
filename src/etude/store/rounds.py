"""What one round of learning leaves to the next: its results, and whether another is due."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict

from sqlalchemy import bindparam, delete, insert, select

from etude.episodes.bookmarks import Bookmark
from etude.store.columns import batches, insert_new
from etude.store.repository import Repository, reads, writes, writes_alongside
from etude.store.schema import bookmarks, counters, derived, jobs

UNLEARNED, BEGUN, ENDED, ERASURES = "unlearned", "rounds begun", "rounds ended", "erasures"

_VALUE = select(counters.c.value).where(counters.c.name == bindparam("name"))


class Outdated(Exception):
    """Episodes were erased or skills learned while a round ran, so it must start again."""


class RoundRepository(Repository):
    """What one round of learning leaves to the next."""

    @writes
    def note_news(self) -> None:
        """Note that the episodes have changed. It seldom writes, so writers seldom conflict."""
        if not self._count(UNLEARNED):
            self._set(UNLEARNED, 1)

    @reads
    def has_news(self) -> bool:
        """Return whether the episodes have changed since the start of the last round that ended."""
        return bool(self._count(UNLEARNED)) or self._count(ENDED) < self._count(BEGUN)

    @writes
    def begin(self) -> int:
        number = self._count(BEGUN) + self._count(UNLEARNED)
        self._set(BEGUN, number)
        self._set(UNLEARNED, 0)
        return number

    @writes
    def end(self, number: int) -> None:
        self._set(ENDED, max(number, self._count(ENDED)))

    @reads
    def erasures(self) -> int:
        return self._count(ERASURES)

    @reads
    def check_no_erasure(self, erasures_at_start: int) -> None:
        if self.erasures() != erasures_at_start:
            raise Outdated

    @writes
    def erase_derived(self) -> None:
        """Delete all that was derived, so that none of it need say which episodes it quotes."""
        self._db.execute(delete(derived))
        self._db.execute(delete(jobs).where(jobs.c.is_derived))
        self._set(ERASURES, self.erasures() + 1)

    @reads
    def load_derived(self, keys: Sequence[str]) -> dict[str, bytes]:
        query = select(derived.c.body).where(derived.c.key == bindparam("key"))
        return {key: body for key in keys if (body := self._db.scalar(query, {"key": key}))}

    @writes
    def save_derived(self, results: Mapping[str, tuple[str, bytes]]) -> None:
        """Store results, given by key as the learner and what it found."""
        rows = [
            {"key": key, "learner": learner, "stored_at": time.time(), "body": body}
            for key, (learner, body) in results.items()
        ]
        insert_new(self._db, derived, rows)

    @writes
    def drop_derived(self, learners: Sequence[str], used: Collection[str], at: float) -> None:
        """Delete what a round that began at that time had no use for."""
        c = derived.c
        old: Sequence[str] = self._db.scalars(
            select(c.key).where(c.learner.in_(learners), c.stored_at < at)
        ).all()
        if rows := [{"old": key} for key in old if key not in used]:
            self._db.execute(delete(derived).where(c.key == bindparam("old")), rows)

    @reads
    def load_bookmarks(self, keys: Sequence[str]) -> dict[str, Bookmark]:
        """Return how far each log was read, by a digest of its path."""
        queries = (select(bookmarks).where(bookmarks.c.key.in_(part)) for part in batches(keys))
        return {key: Bookmark(**mark) for query in queries for key, mark in self._db.execute(query)}

    @writes_alongside
    def save_bookmarks(self, marks: Mapping[str, Bookmark]) -> None:
        for part in batches(sorted(marks)):
            self._db.execute(delete(bookmarks).where(bookmarks.c.key.in_(part)))
            rows = [{"key": key, "mark": asdict(marks[key])} for key in part]
            self._db.execute(insert(bookmarks), rows)

    def _count(self, name: str) -> int:
        return int(self._db.scalar(_VALUE, {"name": name}) or 0)

    def _set(self, name: str, value: int) -> None:
        self._db.execute(delete(counters).where(counters.c.name == name))
        self._db.execute(insert(counters), {"name": name, "value": value})
