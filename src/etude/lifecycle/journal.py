"""A task's journal. A write is entered before it is made, so it is made once."""

import hashlib
import json
from collections.abc import Sequence
from functools import cached_property

from etude.episodes.episode import Call, Scope
from etude.episodes.redaction import Redactor
from etude.errors import EtudeError
from etude.store.database import Store


class Journal:
    def __init__(self, store: Store, key: str, task: str, scope: Scope) -> None:
        self._store = store
        self._name = key
        self._key = hashlib.sha256(ascii(key).encode()).hexdigest()  # it may name a customer
        self._scope = dict(scope)
        self._task = hashlib.sha256(json.dumps([task, sorted(scope.items())]).encode()).hexdigest()
        self._entered = 0

    def read(self) -> list[Call]:
        """Return the calls up to the latest write. One with no result may have happened."""
        rows = self._store.journal.entries(self._key)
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
        new = [self._kept(call) for call in calls[self._entered :]]
        is_first = self._store.journal.append(
            self._key, self._entered, self._task, self._scope, new
        )
        if is_first:
            self._entered = len(calls)
        return is_first

    def finish(self, write: Call) -> None:
        """Enter a write's result, or warn that it could not be.

        The write is made, so a library that fails now must not hide its result from the task.
        """
        kept = self._kept(write)
        try:
            self._store.journal.set_call(self._key, self._entered - 1, kept)
        except EtudeError as error:
            self._store.warn(f"The result of {write.name} is not in the journal: {error}")

    def _kept(self, call: Call) -> object:
        return self._redactor.call(call).model_dump(mode="json")

    @cached_property
    def _redactor(self) -> Redactor:
        return self._store.redactor()
