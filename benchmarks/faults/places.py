"""A library to try things on, on either engine, and the example shop's skills to put in it."""

import io
import logging
import os
import shutil
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from functools import cache, wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import etude
from etude.cli import main
from etude.episodes.intake import episode_from
from etude.store.schema import metadata
from examples import teacher
from examples.recording import Task, Tools, draw, record
from examples.stock import write_shop

SETTINGS = f"""\
format = 1
read_only = {teacher.READ_ONLY}
may_write = ["*"]
embedder = "none"
"""


@dataclass(frozen=True)
class Place:
    root: Path
    """A project's folder, which holds the library's."""
    url: str | None = None
    """Of a database in PostgreSQL. The library's folder is then its working copy."""
    around_writes: list[Callable[[], None]] = field(default_factory=lambda: [bool, bool])
    """What to call before a tool writes, and after."""

    @property
    def folder(self) -> Path:
        return self.root / ".etude"

    def open(self) -> etude.Library:
        if self.url:
            return etude.Library(self.url, "none", workdir=self.folder)
        return etude.Library(self.folder, "none")

    def command(self, *arguments: object) -> tuple[int, str]:
        """Run `etude ARGUMENTS` in this process, for its exit code and all that it prints."""
        os.environ["ETUDE_LIBRARY"] = self.url or str(self.folder)
        os.environ["ETUDE_WORKDIR"] = str(self.folder) if self.url else ""
        os.environ["ETUDE_MODEL"] = "none"
        sys.argv, printed = ["etude", *map(str, arguments)], io.StringIO()
        try:
            with redirect_stdout(printed), redirect_stderr(printed):
                main()
        except SystemExit as end:
            if isinstance(end.code, str):
                return 1, printed.getvalue() + end.code
            return end.code or 0, printed.getvalue()
        return 0, printed.getvalue()

    def do(self, *arguments: object) -> str:
        """A command that must succeed."""
        code, printed = self.command(*arguments)
        if code:
            raise etude.EtudeError(printed)
        return printed

    def stock_shop(self) -> None:
        write_shop(self.root / "shop.db", 0)

    def tools(self) -> Tools:
        """The shop's. They note each write that they are asked for, even one that they refuse."""
        os.environ["SHOP_DB"] = str(self.root / "shop.db")
        reads = tuple(glob.removesuffix("*") for glob in teacher.READ_ONLY)
        tools = teacher.TOOLS.items()
        return {name: tool if name.startswith(reads) else self._noted(tool) for name, tool in tools}

    def writes(self) -> list[str]:
        ledger = self.root / "writes.txt"
        return ledger.read_text().splitlines() if ledger.exists() else []

    def _noted(self, tool: Callable[..., object]) -> Callable[..., object]:
        @wraps(tool)
        def write(**arguments: object) -> object:
            before, after = self.around_writes
            before()
            with (self.root / "writes.txt").open("a") as ledger:
                ledger.write(f"{tool.__name__} {arguments}\n")
            result = tool(**arguments)
            after()
            return result

        return write

    def save(self) -> None:
        """Call it, and `restore`, while no process has the library open."""
        shutil.copytree(self.root, self.root.with_name("saved"))
        if self.url and sql(self.url, "SELECT to_regclass('episodes')") != [(None,)]:
            copies = (f'CREATE TABLE saved."{t}" AS TABLE "{t}"' for t in metadata.tables)
            sql(self.url, ";".join(["CREATE SCHEMA saved", *copies]))

    def restore(self) -> None:
        shutil.rmtree(self.root)
        shutil.copytree(self.root.with_name("saved"), self.root)
        if self.url and sql(self.url, "SELECT to_regnamespace('saved')") == [(None,)]:
            sql(self.url, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        elif self.url:
            names = [table.name for table in metadata.sorted_tables]
            emptied = (f'DELETE FROM "{name}"' for name in reversed(names))
            filled = (f'INSERT INTO "{name}" TABLE saved."{name}"' for name in names)
            sql(self.url, ";".join([*emptied, *filled]))


@contextmanager
def new_place(server: str | None, under: Path | None = None) -> Iterator[Place]:
    """On SQLite, or in a new database of a server. The library is made when it is first opened."""
    name = f"etude_faults_{uuid.uuid4().hex}"
    with TemporaryDirectory(prefix="etude-faults-", dir=under) as scratch:
        url = server and urlsplit(server)._replace(path=f"/{name}").geturl()
        place = Place(Path(scratch).resolve() / "project", url)
        place.folder.mkdir(parents=True)
        (place.folder / "etude.toml").write_text(SETTINGS)
        if server:
            sql(server, f"CREATE DATABASE {name}")
        try:
            yield place
        finally:
            if server:
                sql(server, f"DROP DATABASE {name} WITH (FORCE)")


def sql(url: str, statement: str) -> list[tuple]:
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


@cache
def tasks(kind: str, count: int, seed: object = 0) -> list[Task]:
    return draw(teacher.KINDS[kind], count, (kind, seed))


@cache
def runs(kind: str, count: int, seed: object = 0) -> list[dict]:
    """The scripted teacher's conversations, as lines of a log."""
    return [record(task) for task in tasks(kind, count, seed)]


def teach(place: Place, *kinds: str) -> None:
    """Give the library an active pipeline for each kind of task."""
    log = [episode_from(run["messages"], True, {}) for kind in kinds for run in runs(kind, 30)]
    admitted = [one.skill for one in place.open().learn(log).admissions]
    learned = [skill for skill in admitted if not skill.name.endswith("-ahead")]
    assert [skill.state for skill in learned] == ["active"] * len(kinds), learned


def write_guide(folder: Path, body: str) -> Path:
    (folder / "references").mkdir(parents=True, exist_ok=True)
    text = f"---\nname: {folder.name}\ndescription: How the shop does it.\n---\n\n{body}\n"
    (folder / "SKILL.md").write_text(text)
    (folder / "references" / "notes.md").write_text(f"More about this: {body}\n")
    return folder


@contextmanager
def complaints() -> Iterator[list[str]]:
    """Collects the warnings that Etude logs."""
    heard: list[str] = []
    handler, log = logging.Handler(logging.WARNING), logging.getLogger("etude")
    handler.emit = lambda entry: heard.append(entry.getMessage())
    log.addHandler(handler)
    try:
        yield heard
    finally:
        log.removeHandler(handler)
