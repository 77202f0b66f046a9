"""Named locks that end when their process does, and never merely because it is slow.

In a folder, one is a lock on a file. On a server it is an advisory lock, held by a connection of
its own, which the server closes when the machine at the other end stops answering.
"""

from contextlib import suppress
from pathlib import Path
from typing import Protocol, Self

from filelock import FileLock, Timeout
from sqlalchemy import Connection, text
from sqlalchemy.exc import DBAPIError

from etude.errors import EtudeError
from etude.location import DATABASE
from etude.store.backend import Backend

_TAKE = text("SELECT pg_try_advisory_lock(hashtextextended(current_schema() || ' ' || :name, 0))")
_RELEASE = text("SELECT pg_advisory_unlock_all()")


class Lock(Protocol):
    def take(self) -> bool:
        """Return whether this holds it now. It never waits, and retakes one that was lost."""

    def release(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


class FolderLock(Lock):
    def __init__(self, folder: Path, name: str) -> None:
        self._path = folder / f"{DATABASE}.{name}"
        self._lock = FileLock(self._path, timeout=0, thread_local=False)

    def take(self) -> bool:
        try:
            return self._lock.is_locked or bool(self._lock.acquire())
        except Timeout:
            return False
        except OSError as error:
            raise EtudeError(f"{self._path}: {error.strerror}. Make the folder writable.") from None

    def release(self) -> None:
        self._lock.release()


class ServerLock(Lock):
    def __init__(self, backend: Backend, name: str) -> None:
        self._backend, self._name = backend, name
        self._db: Connection | None = None

    def take(self) -> bool:
        if self._db is not None:
            with suppress(DBAPIError):
                return bool(self._db.scalar(text("SELECT true")))
            self.release()
        with self._backend.explaining():
            self._db = self._backend.session()
            try:
                is_taken = bool(self._db.scalar(_TAKE, {"name": self._name}))
            except DBAPIError:
                self.release()
                raise
        if not is_taken:
            self.release()
        return is_taken

    def release(self) -> None:
        if (db := self._db) is not None:
            self._db = None
            with suppress(DBAPIError), db:
                if not db.invalidated:
                    db.execute(_RELEASE)
