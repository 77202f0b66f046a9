"""Things that go wrong under a library. Each is a context in which it is so, and is then mended."""

import os
import resource
import shutil
import signal
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.faults.machines import Server, filled, hand_over, ordinary_user
from benchmarks.faults.places import Place, sql

ROOMS = (0, 40_000, 100_000, 250_000)  # bytes left on the disk, so that other writes are the last
PAGE = 4096

FULL = r"(?i)free some space"
READ_ONLY = r"(?i)writable|takes no writes"
DAMAGED = r"(?i)restore .*backup"
NEWER = r"Upgrade Etude"
AWAY = r"Check that the server is running"


@dataclass(frozen=True)
class Hardship:
    name: str
    advice: str
    """A pattern for what each error must say."""
    during: Callable[[Place], AbstractContextManager[object]]
    needs_quiet: bool = False
    """Whether it comes about only while no process has the library open."""


def hardships(server: Server | None, disk: Path | None, rooms: int) -> Iterator[Hardship]:
    """`disk` is a small one that holds the library. Without it, a limit on files stands in."""
    for room in ROOMS[:rooms]:
        if disk:
            yield Hardship("full disk", FULL, lambda _, room=room: filled(disk, room))
        else:
            yield Hardship("full disk", FULL, lambda _, room=room: _limited(room))
    yield Hardship("read-only folder", READ_ONLY, _read_only)
    garbled = "'\\x28b52ffd00'" if server else "x'28b52ffd00'"
    for statement in (f"UPDATE episodes SET body = {garbled}", "UPDATE versions SET scope = '{'"):
        yield Hardship("corrupt database", DAMAGED, partial(_altered, statement), True)
    newer = "UPDATE alembic_version SET version_num = '9999'"
    yield Hardship("newer format", NEWER, partial(_altered, newer), True)
    if server:
        yield Hardship("corrupt database", DAMAGED, partial(_torn_table, server), True)
        yield Hardship("read-only database", READ_ONLY, _read_only_database, True)
        yield Hardship("server gone", AWAY, lambda _: _stopped(server))
        return
    yield Hardship("newer format", NEWER, partial(_rewritten, "etude.toml", _newer), True)
    for damage in (_without_header, _emptied, _cut_short, _with_torn_pages):
        yield Hardship("corrupt database", DAMAGED, partial(_rewritten, "etude.db", damage), True)


@contextmanager
def _limited(size: int) -> Iterator[None]:
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@contextmanager
def _read_only(place: Place) -> Iterator[None]:
    hand_over(place.root.parent)
    locked = [place.folder, place.root / "out"]
    locked += [path for folder in locked for path in folder.rglob("*")]
    for path in locked:
        path.chmod(path.stat().st_mode & ~0o222)
    os.seteuid(ordinary_user())
    try:
        yield
    finally:
        os.seteuid(os.getuid())
        for path in filter(Path.exists, locked):
            path.chmod(path.stat().st_mode | 0o200)


@contextmanager
def _altered(statement: str, place: Place) -> Iterator[None]:
    """One column is overwritten, and afterwards the rows that were there get their values back."""
    _, table, _, column, *_ = statement.split()
    keys = {"episodes": ["id"], "versions": ["skill", "version"]}.get(table, [])
    same = " AND ".join([f"kept.{key} = {table}.{key}" for key in keys] or ["true"])
    _execute(place, f"CREATE TABLE kept AS SELECT * FROM {table}; {statement}")
    yield
    mend = f"UPDATE {table} SET {column} = kept.{column} FROM kept WHERE {same}"
    _execute(place, f"{mend}; DROP TABLE kept")


def _execute(place: Place, statements: str) -> None:
    if place.url:
        sql(place.url, statements)
    else:
        with closing(sqlite3.connect(place.folder / "etude.db")) as db:
            db.executescript(statements)


@contextmanager
def _rewritten(name: str, damage: Callable[[bytes], bytes], place: Place) -> Iterator[None]:
    """Afterwards the file is restored, as from a backup. Etude must not have removed it."""
    _execute(place, "PRAGMA wal_checkpoint(TRUNCATE)")
    whole = (path := place.folder / name).read_bytes()
    path.write_bytes(damaged := damage(whole))
    yield
    assert path.read_bytes() == damaged, f"{name} was changed while it could not be read"
    path.write_bytes(whole)


def _newer(settings: bytes) -> bytes:
    return settings.replace(b"format = 1", b"format = 99")


def _without_header(database: bytes) -> bytes:
    return bytes(100) + database[100:]


def _emptied(_database: bytes) -> bytes:
    return b""


def _cut_short(database: bytes) -> bytes:
    return database[: len(database) // 2]


def _with_torn_pages(database: bytes) -> bytes:
    return database[: 2 * PAGE] + b"\xa5" * (len(database) - 2 * PAGE)


@contextmanager
def _torn_table(server: Server, place: Place) -> Iterator[None]:
    [(name,)] = sql(place.url, "SELECT pg_relation_filepath('skills')")
    path, backup = server.data / name, place.root.with_name("backup")
    with _stopped(server, "fast"):
        shutil.copyfile(path, backup)
        path.write_bytes(b"\xa5" * path.stat().st_size)
    yield
    with _stopped(server, "fast"):
        shutil.copyfile(backup, path)


@contextmanager
def _read_only_database(place: Place) -> Iterator[None]:
    """As a replica is."""
    url = urlsplit(place.url)
    change, other = f"ALTER DATABASE {url.path[1:]}", url._replace(path="/postgres").geturl()
    sql(other, f"{change} SET default_transaction_read_only = on")
    yield
    sql(other, f"{change} RESET ALL")


@contextmanager
def _stopped(server: Server, mode: str = "immediate") -> Iterator[None]:
    server.stop(mode)
    try:
        yield
    finally:
        server.start()
