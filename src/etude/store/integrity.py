"""Verifying a library. Nothing is changed."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from sqlalchemy import ColumnElement, Connection, Table, and_, exists, func, inspect, select

from etude.errors import EtudeError
from etude.location import DATABASE, default_workdir, server_of
from etude.progress import Progress
from etude.skills.skill import content_digest
from etude.store import schema
from etude.store.backend import Backend
from etude.store.copies import streamed
from etude.store.database import Store, backend_for
from etude.store.episode_rows import WHOLE
from etude.store.schema import episode_prefixes, episodes, files, skills, versions
from etude.store.skills import IN_USE, of_version
from etude.store.transaction import Transaction

RESTORE = "Restore a backup with `etude copy BACKUP NEW`, and keep this library until you have."
REBUILD = "`etude copy` this library to a new place, which builds it again."


@dataclass(frozen=True)
class Damage:
    what: str
    advice: str = RESTORE


@dataclass
class Checked:
    episodes: int = 0
    versions: int = 0
    folders: int = 0
    damage: list[Damage] = field(default_factory=list)


def database_checks(
    backend: Backend, checked: Checked, progress: Progress
) -> list[Callable[[Transaction], Iterator[Damage]]]:
    """Return the checks of the database, each to be run in a transaction of its own."""
    return [
        lambda db: map(Damage, backend.damage(db._connection)),
        lambda db: _indexes(db._connection),
        lambda db: _references(db._connection),
        lambda db: _rows(progress, db._connection),
        lambda db: _versions(checked, db._connection),
        lambda db: _episodes(checked, progress, db._connection),
    ]


def open_existing(location: str) -> Store:
    """Open a library, or raise EtudeError if it has no database.

    Opening would make a new database in the place of one that is lost.
    """
    place = server_of(location) or Path(location).expanduser()
    with closing(backend_for(place)) as backend:
        if isinstance(place, str) or (place / DATABASE).exists():
            with backend.transaction("read") as db:
                if backend.format(db):
                    return Store(location, workdir=default_workdir(location))
        raise EtudeError(
            f"There is no library's database at {backend.name}. "
            "If there was one, restore a backup with `etude copy BACKUP NEW`."
        )


def _indexes(db: Connection) -> Iterator[Damage]:
    present = {index["name"] for some in inspect(db).get_multi_indexes().values() for index in some}
    wanted = {str(index.name) for table in schema.metadata.sorted_tables for index in table.indexes}
    for name in sorted(wanted - present):
        yield Damage(f"The index {name} is missing", REBUILD)


def _references(db: Connection) -> Iterator[Damage]:
    def count(table: Table, *conditions: ColumnElement[bool]) -> int:
        return db.scalar(select(func.count()).select_from(table).where(*conditions)) or 0

    for table in schema.metadata.sorted_tables:
        for key in sorted(table.foreign_key_constraints, key=lambda key: list(key.column_keys)):
            is_there = exists().where(and_(*(part.parent == part.column for part in key.elements)))
            if lost := count(table, *(column.is_not(None) for column in key.columns), ~is_there):
                missing = key.referred_table.name
                yield Damage(f"Rows of {table.name} refer to missing {missing}: {lost:,}")
    has_it = exists().where(versions.c.skill == skills.c.name, IN_USE)
    for name, version in db.execute(select(skills.c.name, skills.c.version).where(~has_it)).all():
        yield Damage(f"Version {version} of {name} is in use, and is missing")
    own = episode_prefixes.c.episode == episodes.c.id
    is_marked = exists().where(own, episode_prefixes.c.prefix == WHOLE + episodes.c.id)
    if unmarked := count(episodes, ~is_marked):
        yield Damage(f"Episodes have lost the marks by which their logs are known: {unmarked:,}")


def _rows(progress: Progress, db: Connection) -> Iterator[Damage]:
    """Read every row, which decodes it and makes the engine verify its pages."""
    for done, table in enumerate(tables := schema.metadata.sorted_tables):
        progress(f"Checking {table.name.replace('_', ' ')}", done, len(tables))
        try:
            with db.execute(streamed(select(table), table)) as rows:
                for _ in rows:
                    pass
        except (ValueError, TypeError):
            yield Damage(f"A row of {table.name} cannot be read")


def _versions(checked: Checked, db: Connection) -> Iterator[Damage]:
    c = versions.c
    query = select(c.skill, c.version, c.digest, c.executables, files.c.path, files.c.content)
    query = query.outerjoin(files, of_version(files)).order_by(c.skill, c.version)
    with db.execute(streamed(query, files)) as rows:
        for (name, version, digest, executables), own in groupby(rows, lambda row: row[:4]):
            checked.versions += 1
            contents = {row.path: row.content for row in own if isinstance(row.content, bytes)}
            if content_digest(contents, frozenset(executables)) != digest:
                yield Damage(f"The files of version {version} of {name} are not those stored")


def _episodes(checked: Checked, progress: Progress, db: Connection) -> Iterator[Damage]:
    total = db.scalar(select(func.count()).select_from(episodes)) or 0
    with db.execute(streamed(select(episodes.c.id), episodes)) as rows:
        for id in rows.scalars():
            progress("Checking the episodes", checked.episodes, total)
            checked.episodes += 1
            try:
                is_sound = [episode.id for episode in Transaction(db).episodes.load([id])] == [id]
            except (ValueError, TypeError):
                is_sound = False
            if not is_sound:
                yield Damage(f"The episode {id} is not as it was stored")
