"""Opening a library, and its transactions."""

import hashlib
import logging
import os
import platform
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, Engine, delete, insert, select

from etude.episodes.redaction import Redactor
from etude.errors import EtudeError, unusable_folder_error
from etude.location import DATABASE, SERVER_FILE, is_url, server_of, shown
from etude.settings import (
    FILE_NAME,
    Settings,
    load_settings,
    parse_settings,
    save_settings,
    settings_text,
    write_settings,
)
from etude.store.backend import Backend, Result
from etude.store.notes import Notes
from etude.store.schema import REVISION, keys
from etude.store.sqlite import Sqlite
from etude.store.transaction import Repositories, Transaction

if TYPE_CHECKING:
    from etude.store.locks import Lock

LOCK_WAIT_SECONDS = 60
LAST_WAIT_SECONDS = 0.2

GITIGNORE = """\
# The database holds episodes and history, and stays on this machine.
# Commit etude.toml and skills/.
etude.db*
.scratch/
"""

_SETTINGS = keys.c.name == "settings"


class Store(Repositories):
    """A library's settings and database. Threads and processes may share one.

    A call of a repository's method, such as `store.skills.find(name)`, is its own transaction.
    Open one with `reading`, `writing` or `alongside` only where several calls must be atomic.

    `location` is a folder, or the URL of a database on a server. Each machine may then have a
    working copy, `workdir`, which remembers the server and from then on names the library too.
    """

    def __init__(
        self,
        location: str | os.PathLike[str],
        lock_wait: float = LOCK_WAIT_SECONDS,
        workdir: str | os.PathLike[str] | None = None,
    ) -> None:
        self.url, folder = _place(location, workdir)
        """It may hold a password."""
        self.name = shown(self.url or location)
        self.folder = folder or _state_folder(self.name)
        """For what this machine keeps. Without a working copy it may not exist."""
        self.working_copy = folder and folder / "skills"
        self.warned: set[str] = set()
        self.settings: Settings
        """As they were when it was opened, or last reloaded."""
        self._lock_wait = lock_wait
        self.backend = backend_for(self.url or self.folder, lock_wait)
        if self.url:
            self.backend.label(copy=_digest(platform.node(), str(self.folder.resolve())))
        self._notes = Notes(self.backend, (self.folder / DATABASE).exists if not self.url else _yes)
        weakref.finalize(self, _close, self._notes, self.backend)
        try:
            if self.folder.exists() and not self.folder.is_dir():
                raise EtudeError(
                    f"{workdir or location} is a file, and a library is a folder. Name a folder."
                )
            self._text_read = self._open_on_server() if self.url else self._open_in_folder()
        except OSError as error:
            raise unusable_folder_error(error, error.filename or self.folder) from None

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        """Open one consistent view, which blocks nobody."""
        with self.backend.transaction("read") as connection:
            yield Transaction(connection)

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        """Open a write that is all or nothing, and alone: writers on every machine wait."""
        with self.backend.transaction("write", self._lock_wait) as connection:
            yield Transaction(connection)

    def alongside(self, work: Callable[[Transaction], Result], wait: float | None = None) -> Result:
        """Run `work` as if in `writing`, but on a server such writes do not wait for each other.

        When two conflict, one is rolled back and run again alone, so `work` may run twice.
        With `wait`, it waits only that many seconds for the lock, and not at all for the disk.
        """
        on_connection = partial(_on_connection, work)
        if wait is None:
            return self.backend.alongside(on_connection, self._lock_wait)
        return self.backend.alongside(on_connection, wait, hasty=True)

    def note(self, *notes: Callable[[Transaction], object]) -> None:
        """Make writes that are not worth a wait or an error. While it is locked, they keep."""
        self._notes.write(0, *(partial(_on_connection, note) for note in notes))

    def write_notes(self) -> None:
        """Wait for the lock, if any note is not yet written."""
        self._notes.write(self._lock_wait)

    @property
    def environment(self) -> dict[str, str]:
        """With these variables a child opens this library. Anyone can read its arguments."""
        workdir = str(self.folder) if self.url and self.working_copy else ""
        return {"ETUDE_LIBRARY": self.url or str(self.folder), "ETUDE_WORKDIR": workdir}

    def settings_text(self) -> str:
        """Return the text of `etude.toml`. A team's is in its database, the same for all."""
        with self.backend.transaction("read") as db:
            return self._settings_text(db)

    def reload_settings(self, db: Transaction) -> str | None:
        """Take up any change to the settings. If they are broken, keep the old and return why."""
        try:
            text = self._settings_text(db._connection)
            if text == self._text_read:
                return None
            # An editor empties a file before it writes it, and no limit may lapse meanwhile.
            if not (text.strip() and (self.url or (self.folder / FILE_NAME).exists())):
                return f"{self._settings_name} is empty or missing."
            self.settings, self._text_read = parse_settings(text, self._settings_name), text
        except (EtudeError, OSError) as error:
            return str(error)
        return None

    def change_settings(self, change: Callable[[str], str]) -> None:
        """Rewrite the settings. Each process takes them up when it next reloads."""
        with self.backend.transaction("write", self._lock_wait) as db:
            text = change(self._settings_text(db))
            if self.url:
                store_settings(db, text)
            else:
                write_settings(self.folder, text)

    def redactor(self) -> Redactor:
        """Return the redactor for all that is stored. Its key is made when it is first needed."""
        query = select(keys.c.value).where(keys.c.name == "redaction")
        with self.backend.transaction("read") as db:
            key = db.scalar(query)
        if key is None:
            with self.backend.transaction("write", self._lock_wait) as db:
                if (key := db.scalar(query)) is None:
                    key = os.urandom(32)
                    db.execute(insert(keys).values(name="redaction", value=key))
        return Redactor(key, self.settings.redact)

    def lock(self, name: str) -> "Lock":
        """Return a named lock, which is not taken yet."""
        from etude.store.locks import FolderLock, ServerLock  # filelock is slow to import

        return ServerLock(self.backend, name) if self.url else FolderLock(self.folder, name)

    def is_locked(self, name: str) -> bool:
        with self.lock(name) as lock:
            return not lock.take()

    def clear_locks(self, prefix: str, before: float) -> None:
        """Remove the files of old locks whose names nobody will use again."""
        for path in self.folder.glob(f"{DATABASE}.{prefix}*"):
            with suppress(OSError):
                name = path.name.removeprefix(f"{DATABASE}.")
                if path.stat().st_mtime < before and not self.is_locked(name):
                    path.unlink()

    def scrub(self) -> None:
        """Remove the old copies of deleted rows from the database's files."""
        self.backend.scrub()

    def queue_engine(self) -> tuple[Engine, str | None]:
        """Return where DBOS keeps the workers' queues: an engine of its own, and a schema."""
        return self.backend.for_queue()

    def explaining_errors(self) -> AbstractContextManager[None]:
        """Turn the errors of the queue's engine into EtudeErrors."""
        return self.backend.explaining()

    def warn(self, message: str) -> None:
        """Log a warning, once."""
        if message not in self.warned:
            self.warned.add(message)
            line = "".join(c if c.isprintable() else " " for c in message)
            logging.getLogger("etude").warning("etude: %s", line)

    @property
    def _settings_name(self) -> str:
        return f"The settings of {self.name}" if self.url else str(self.folder / FILE_NAME)

    def _settings_text(self, db: Connection) -> str:
        return stored_settings(db) if self.url else settings_text(self.folder / FILE_NAME)

    def _is_current(self) -> bool:
        with self.backend.transaction("read") as db:
            return self.backend.format(db) == REVISION

    def _open_in_folder(self) -> str:
        """Set the library up if need be, load its settings, and return their text."""
        text = settings_text(self.folder / FILE_NAME)
        self.settings = parse_settings(text, self._settings_name)
        if not ((self.folder / DATABASE).exists() and self._is_current()):
            self.folder.mkdir(parents=True, exist_ok=True)
            with self.backend.setting_up(self._lock_wait):
                furnish(self.folder)
                if not (self.folder / FILE_NAME).exists():
                    save_settings(self.folder)
        return text

    def _open_on_server(self) -> str:
        own = self.folder / FILE_NAME
        if not self._is_current():
            load_settings(self.folder)
            with self.backend.setting_up(self._lock_wait) as db:
                if not stored_settings(db):
                    store_settings(db, settings_text(own))
        text = self.settings_text()
        self.settings = parse_settings(text, self._settings_name)
        if self.working_copy and shown(server_of(self.folder) or "") != self.name:
            self.folder.mkdir(parents=True, exist_ok=True)
            furnish(self.folder)
            draft = self.folder / f"{SERVER_FILE}.{os.urandom(4).hex()}"
            draft.write_text(f"{self.name}\n", encoding="utf-8")
            draft.replace(self.folder / SERVER_FILE)
        if own.exists() and load_settings(self.folder) != self.settings:
            self.warn(
                f"{own} differs from the team's settings, and has no effect. "
                f"`etude settings {own}` makes it the team's. Otherwise, delete it."
            )
        return text


@contextmanager
def writing_unopened(location: str) -> Iterator[Transaction]:
    """Open a write to a library's database alone, without reading its settings."""
    url, folder = _place(location, None)
    if not url and not (folder and (folder / DATABASE).exists()):
        raise EtudeError(f"{location} has no {DATABASE}. Name the library that is in use.")
    backend = backend_for(url or Path(folder or ""))
    with closing(backend), backend.setting_up(LOCK_WAIT_SECONDS) as connection:
        yield Transaction(connection)


def backend_for(location: str | Path, lock_wait: float = LOCK_WAIT_SECONDS) -> Backend:
    """Return the backend of a URL or a folder. Nothing is opened yet."""
    if isinstance(location, Path):
        return Sqlite(location / DATABASE, lock_wait)
    from etude.store.postgres import Postgres

    return Postgres(location)


def library_exists(location: str) -> bool:
    if not (url := server_of(location)):
        return Path(location).expanduser().exists()
    backend = backend_for(url)
    try:
        with backend.transaction("read") as db:
            return backend.format(db) is not None
    finally:
        backend.close()


def furnish(folder: Path) -> None:
    ignoring = folder / ".gitignore"
    if not (ignoring.exists() and ignoring.stat().st_size):  # A kill may have left it empty
        ignoring.write_text(GITIGNORE, encoding="utf-8")
    (folder / "skills").mkdir(exist_ok=True)


def stored_settings(db: Connection) -> str:
    return (db.scalar(select(keys.c.value).where(_SETTINGS)) or b"").decode()


def store_settings(db: Connection, text: str) -> None:
    db.execute(delete(keys).where(_SETTINGS))
    db.execute(insert(keys).values(name="settings", value=text.encode()))


def _place(
    location: str | os.PathLike[str], workdir: str | os.PathLike[str] | None
) -> tuple[str | None, Path | None]:
    """Return the server and the folder, of which there is at least one."""
    url = server_of(location)
    if not is_url(location):
        if workdir:
            raise EtudeError(f"{location} is a folder, and its own working copy. Drop `workdir`.")
        return url, Path(location).expanduser().absolute()
    if not workdir:
        return url, None
    if is_url(workdir):
        raise EtudeError("The working copy is given as a URL. Name a folder.")
    folder = Path(workdir).expanduser().absolute()
    if (folder / DATABASE).exists():
        raise EtudeError(
            f"{workdir} is a library of its own. Name another folder as the working copy, or "
            f"move this one's {DATABASE} away once `etude copy` has put it on the server."
        )
    return url, folder


def _state_folder(name: str) -> Path:
    home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
    return Path(home, "etude", _digest(name)).absolute()


def _digest(*parts: str) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def _on_connection(work: Callable[[Transaction], Result], connection: Connection) -> Result:
    return work(Transaction(connection))


def _yes() -> bool:
    return True


def _close(notes: Notes, backend: Backend) -> None:
    notes.write(LAST_WAIT_SECONDS)
    backend.close()
