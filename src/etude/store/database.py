"""Opening a library, and its transactions."""

import hashlib
import logging
import os
import platform
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from sqlalchemy import Connection, delete, insert, select

from etude.errors import EtudeError, explained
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
from etude.store.notes import DeferredWrite, Notes
from etude.store.schema import REVISION, keys
from etude.store.sqlite import Sqlite

LOCK_WAIT_SECONDS = 60
LAST_WAIT_SECONDS = 0.2

GITIGNORE = """\
# The database holds episodes and history, and stays on this machine.
# Commit etude.toml and skills/.
etude.db*
.scratch/
"""

_SETTINGS = keys.c.name == "settings"


class Store:
    """A library's settings and database. Threads and processes may share one.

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
            self.settings = self._open_on_server() if self.url else self._open_in_folder()
        except OSError as error:
            raise explained(error, error.filename or self.folder) from None

    def reading(self) -> AbstractContextManager[Connection]:
        """One consistent view, which blocks nobody."""
        return self.backend.transaction("read")

    def writing(self) -> AbstractContextManager[Connection]:
        """All or nothing, and alone: every other writer, on any machine, waits."""
        return self.backend.transaction("write", self._lock_wait)

    def alongside(self, work: Callable[[Connection], Result]) -> Result:
        """As if in `writing`, but on a server such writes do not wait for each other.

        When two conflict, one is rolled back and run again alone, so `work` may run twice.
        """
        return self.backend.alongside(work, self._lock_wait)

    def note(self, *notes: DeferredWrite) -> None:
        """Writes that are not worth a wait or an error. While the database is locked, they keep."""
        self._notes.write(0, *notes)

    def write_notes(self) -> None:
        """Wait for the lock, if any note is not yet written."""
        self._notes.write(self._lock_wait)

    @property
    def environment(self) -> dict[str, str]:
        """With these variables a child opens this library. Anyone can read its arguments."""
        workdir = str(self.folder) if self.url and self.working_copy else ""
        return {"ETUDE_LIBRARY": self.url or str(self.folder), "ETUDE_WORKDIR": workdir}

    def settings_text(self, db: Connection) -> str:
        """As in `etude.toml`. A team's are in its database, so that every machine has the same."""
        return stored_settings(db) if self.url else settings_text(self.folder / FILE_NAME)

    def change_settings(self, change: Callable[[str], str]) -> None:
        """For those who open the library from now on."""
        with self.writing() as db:
            text = change(self.settings_text(db))
            if self.url:
                store_settings(db, text)
            else:
                write_settings(self.folder, text)

    def warn(self, message: str) -> None:
        """Once."""
        if message not in self.warned:
            self.warned.add(message)
            line = "".join(c if c.isprintable() else " " for c in message)
            logging.getLogger("etude").warning("etude: %s", line)

    def _is_current(self) -> bool:
        with self.reading() as db:
            return self.backend.format(db) == REVISION

    def _open_in_folder(self) -> Settings:
        settings = load_settings(self.folder)
        if not ((self.folder / DATABASE).exists() and self._is_current()):
            self.folder.mkdir(parents=True, exist_ok=True)
            with self.backend.setting_up(self._lock_wait):
                furnish(self.folder)
                if not (self.folder / FILE_NAME).exists():
                    save_settings(self.folder)
        return settings

    def _open_on_server(self) -> Settings:
        own = self.folder / FILE_NAME
        if not self._is_current():
            load_settings(self.folder)
            with self.backend.setting_up(self._lock_wait) as db:
                if not stored_settings(db):
                    store_settings(db, settings_text(own))
        with self.reading() as db:
            settings = parse_settings(stored_settings(db), f"The settings of {self.name}")
        if self.working_copy and shown(server_of(self.folder) or "") != self.name:
            self.folder.mkdir(parents=True, exist_ok=True)
            furnish(self.folder)
            draft = self.folder / f"{SERVER_FILE}.{os.urandom(4).hex()}"
            draft.write_text(f"{self.name}\n", encoding="utf-8")
            draft.replace(self.folder / SERVER_FILE)
        if own.exists() and load_settings(self.folder) != settings:
            self.warn(
                f"{own} differs from the team's settings, and has no effect. "
                f"`etude settings {own}` makes it the team's. Otherwise, delete it."
            )
        return settings


def backend_for(location: str | Path, lock_wait: float = LOCK_WAIT_SECONDS) -> Backend:
    """Of a URL, or of a folder. Nothing is opened yet."""
    if isinstance(location, Path):
        return Sqlite(location / DATABASE, lock_wait)
    from etude.store.postgres import Postgres

    return Postgres(location)


def copy_of(db: Connection) -> str:
    """Tells the working copy of whoever began a transaction from a teammate's."""
    return str(db.get_execution_options().get("copy", ""))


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
    """The server, and the folder. There is at least one."""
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


def _yes() -> bool:
    return True


def _close(notes: Notes, backend: Backend) -> None:
    notes.write(LAST_WAIT_SECONDS)
    backend.close()
