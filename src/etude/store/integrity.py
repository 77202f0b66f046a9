"""Verifying a library. Nothing is changed."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, islice
from pathlib import Path

from sqlalchemy import ColumnElement, Connection, Table, and_, exists, func, inspect, select

from etude.errors import EtudeError
from etude.location import DATABASE, default_workdir, server_of
from etude.progress import Progress, silently
from etude.skills.folder import as_skill, stamp
from etude.skills.skill import content_digest
from etude.store import schema
from etude.store.copies import streamed
from etude.store.database import Store, backend_for, copy_of
from etude.store.episodes import WHOLE, load_episodes
from etude.store.schema import checkouts, episode_prefixes, episodes, files, skills, versions
from etude.store.skills import IN_USE, of_version
from etude.workdir.intake import read_folder

MAX_LISTED = 20  # by each check

RESTORE = "Restore a backup with `etude copy BACKUP NEW`, and keep this library until you have."
REBUILD = "`etude copy` this library to a new place, which builds it again."
REWRITE = "Move skills/ away, and Etude writes it again from the database."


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


def check_library(location: str, progress: Progress = silently) -> Checked:
    checked = Checked()
    try:
        store = _as_it_is(location)
    except EtudeError as error:
        checked.damage.append(Damage(str(error), ""))
        return checked
    checks: list[Callable[[Connection], Iterator[Damage]]] = [
        lambda db: map(Damage, store.backend.damage(db)),
        _indexes,
        _references,
        partial(_rows, progress),
        partial(_versions, checked),
        partial(_episodes, checked, progress),
        partial(_folders, checked, store.working_copy),
    ]
    for check in checks:
        try:
            with store.reading() as db:
                checked.damage += islice(check(db), MAX_LISTED)
        except EtudeError as error:  # It says what to do, and the other checks may still work.
            checked.damage.append(Damage(str(error), ""))
        except ValueError as error:
            checked.damage.append(Damage(f"A row of {store.name} cannot be read: {error}"))
    checked.damage = list(dict.fromkeys(checked.damage))
    return checked


def _as_it_is(location: str) -> Store:
    """Opening would make a new database in the place of one that is lost."""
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
    present = {one["name"] for some in inspect(db).get_multi_indexes().values() for one in some}
    wanted = {str(index.name) for table in schema.metadata.sorted_tables for index in table.indexes}
    for name in sorted(wanted - present):
        yield Damage(f"The index {name} is missing", REBUILD)


def _references(db: Connection) -> Iterator[Damage]:
    def count(table: Table, *conditions: ColumnElement[bool]) -> int:
        return db.scalar(select(func.count()).select_from(table).where(*conditions)) or 0

    for table in schema.metadata.sorted_tables:
        for key in sorted(table.foreign_key_constraints, key=lambda key: list(key.column_keys)):
            is_there = exists().where(and_(*(one.parent == one.column for one in key.elements)))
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
    """Reading a row decodes it, and makes the engine verify its pages."""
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
                is_sound = [episode.id for episode in load_episodes(db, [id])] == [id]
            except (ValueError, TypeError):
                is_sound = False
            if not is_sound:
                yield Damage(f"The episode {id} is not as it was stored")


def _folders(checked: Checked, root: Path | None, db: Connection) -> Iterator[Damage]:
    """An edit that is not yet taken in is no damage. A change that leaves no trace of one is."""
    if not (root and root.exists()):
        return
    rows = db.execute(select(checkouts).filter_by(copy=copy_of(db)))
    seen = {row.name: row for row in rows}
    for folder in sorted(path for path in root.glob("[!.]*") if path.is_dir()):
        checked.folders += 1
        last = seen.get(folder.name)
        untouched = last if last and last.stamp == stamp(folder) else None
        try:
            contents, record = read_folder(folder)
            if untouched and untouched.problem:
                yield Damage(untouched.problem, "")
            elif contents.files or record:
                digest = as_skill(folder.name, contents, folder)[0].digest
                if untouched and untouched.digest != digest:
                    yield Damage(f"{folder} has changed, though its files' times have not", REWRITE)
        except EtudeError as error:
            yield Damage(str(error), "")
