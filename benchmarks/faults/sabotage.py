"""Ways to break Etude on purpose, to show that the checks can fail.

Each is harmless until something goes wrong. Apply one in a process of its own.
"""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Engine, event

from etude import EtudeError
from etude.episodes import messages
from etude.library import facade
from etude.lifecycle.journal import Journal
from etude.skills.folder import Contents
from etude.store import backend
from etude.store.database import Store
from etude.workdir import export, working_copy


def late_journal() -> None:
    """A write is entered in the journal after it is made."""
    begin, finish, pending = Journal.begin, Journal.finish, []
    Journal.begin = lambda _, calls: pending.append(calls) or True
    Journal.finish = lambda self, write: begin(self, pending.pop()) and finish(self, write)


def no_transactions() -> None:
    """Each statement is committed by itself."""

    def commit(db: Any, _cursor: Any, statement: str, *_: Any) -> None:
        if statement.startswith(("INSERT", "UPDATE", "DELETE")) and "RETURNING" not in statement:
            db.connection.commit()

    event.listen(Engine, "after_cursor_execute", commit)


def folders_in_place() -> None:
    """A folder's files are written where they are read."""

    def overwrite(folder: Path, contents: Contents | None, _scratch: Path) -> None:
        for path, content in contents.files.items() if contents else ():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
        if not contents:
            shutil.rmtree(folder)

    working_copy.replace_folder = export.replace_folder = overwrite


def no_waiting() -> None:
    """A writer that finds the library locked gives up."""
    opening = Store.__init__
    Store.__init__ = lambda self, location, _=0, workdir=None: opening(self, location, 0, workdir)


def hushed_errors() -> None:
    """An episode that could not be stored is acknowledged all the same."""
    adding = facade.add_episodes

    def add(*arguments: Any) -> None:
        with suppress(EtudeError):
            adding(*arguments)

    facade.add_episodes = add


def bare_errors() -> None:
    """The engine's errors reach the user as they are."""
    for engine in backend.Backend.__subclasses__():
        engine._explained = lambda _, error: error


def trusting_reader() -> None:
    """Whatever should be an object in a log is taken for one."""
    messages.record_of = lambda value, _what: value


SABOTAGES: dict[str, Callable[[], None]] = {
    one.__name__.replace("_", "-"): one
    for one in (
        late_journal,
        no_transactions,
        folders_in_place,
        no_waiting,
        hushed_errors,
        bare_errors,
        trusting_reader,
    )
}
