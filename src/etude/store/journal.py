"""The journal of a task's calls. A write is entered before it is made, so it is made once."""

import hashlib
import json
import time
from collections.abc import Sequence
from functools import cached_property

from sqlalchemy import Connection, func, insert, select, update

from etude.episodes.episode import Call, Scope
from etude.episodes.redaction import Redactor
from etude.errors import EtudeError
from etude.store.database import Store
from etude.store.redactor import redactor_of
from etude.store.schema import journal


class Journal:
    def __init__(self, store: Store, key: str, task: str, scope: Scope) -> None:
        self._store = store
        self._name = key
        self._key = hashlib.sha256(ascii(key).encode()).hexdigest()  # it may name a customer
        self._scope = dict(scope)
        self._task = hashlib.sha256(json.dumps([task, sorted(scope.items())]).encode()).hexdigest()
        self._entered = 0

    def read(self) -> list[Call]:
        """The calls up to the latest write. One with no result may or may not have happened."""
        query = select(journal).where(journal.c.key == self._key).order_by(journal.c.position)
        with self._store.reading() as db:
            rows = db.execute(query).all()
        if any(row.call is None for row in rows):
            raise EtudeError(
                f"The key {self._name!r} was used for a task whose record has been forgotten, "
                "so its writes may have been made. Check them before you use a new key."
            )
        if any(row.task != self._task for row in rows):
            raise EtudeError(
                f"The key {self._name!r} was used for another task or scope. "
                "Give each task its own key."
            )
        self._entered = len(rows)
        return [Call.model_validate(row.call) for row in rows]

    def begin(self, calls: Sequence[Call]) -> bool:
        """Enter the calls so far, ending in a write to come. False if another run was first."""
        rows = [
            {
                "key": self._key,
                "position": position,
                "stored_at": time.time(),
                "task": self._task,
                "scope": self._scope,
                "call": self._kept(call),
            }
            for position, call in list(enumerate(calls))[self._entered :]
        ]

        def enter(db: Connection) -> bool:
            if db.scalar(select(func.count()).where(journal.c.key == self._key)) != self._entered:
                return False
            db.execute(insert(journal), rows)
            return True

        if is_first := self._store.alongside(enter):
            self._entered = len(calls)
        return is_first

    def finish(self, write: Call) -> None:
        """The write is made, so a library that fails now must not hide its result from the task."""
        place = (journal.c.key == self._key, journal.c.position == self._entered - 1)
        statement = update(journal).where(*place).values(call=self._kept(write))
        try:
            self._store.alongside(lambda db: db.execute(statement))
        except EtudeError as error:
            self._store.warn(f"The result of {write.name} is not in the journal: {error}")

    def _kept(self, call: Call) -> object:
        return self._redactor.call(call).model_dump(mode="json")

    @cached_property
    def _redactor(self) -> Redactor:
        return redactor_of(self._store)
