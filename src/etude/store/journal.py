"""The journal of a task's calls. A write is entered before it is made, so it is made once."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import JsonValue
from sqlalchemy import func, insert, select, update

from etude.episodes.episode import Scope
from etude.store.repository import Repository, reads, writes_alongside
from etude.store.schema import journal


class JournalEntry(NamedTuple):
    task: str
    call: JsonValue
    """None once it has been erased."""


class JournalRepository(Repository):
    """The calls of each task that has a key."""

    @reads
    def entries(self, key: str) -> list[JournalEntry]:
        c = journal.c
        rows = self._db.execute(select(c.task, c.call).where(c.key == key).order_by(c.position))
        return [JournalEntry(*row) for row in rows]

    @writes_alongside
    def append(
        self, key: str, start: int, task: str, scope: Scope, calls: Sequence[object]
    ) -> bool:
        """Enter calls from position `start` on. Return False if the journal does not end there."""
        if self._db.scalar(select(func.count()).where(journal.c.key == key)) != start:
            return False
        shared = {"key": key, "stored_at": time.time(), "task": task, "scope": scope}
        rows = [
            shared | {"position": position, "call": call}
            for position, call in enumerate(calls, start)
        ]
        self._db.execute(insert(journal), rows)
        return True

    @writes_alongside
    def set_call(self, key: str, position: int, call: object) -> None:
        self._db.execute(update(journal).filter_by(key=key, position=position).values(call=call))
