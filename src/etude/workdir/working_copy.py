"""Keeping `skills/` and the database in agreement.

One transaction takes in the changed folders, and notes which folders are about to be written. A
second writes them. After a crash at any point, those notes tell Etude's work from a person's.
"""

import os
import time
from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from sqlalchemy import ColumnElement, Connection, bindparam, delete, exists, insert, select

from etude.errors import EtudeError
from etude.progress import Progress, silently
from etude.skills.folder import (
    RECORD_FILE,
    Contents,
    check_name,
    clear_scratch,
    replace_folder,
    stamp,
)
from etude.skills.skill import PERSON
from etude.store.database import Store, copy_of
from etude.store.schema import checkouts, counters, skills, versions
from etude.store.skills import MAX_CHANGES, changed_since, find_skill, named, revision
from etude.store.versions import raise_revision
from etude.workdir.intake import take_in
from etude.workdir.records import Checkout, SkillRecord, current_records
from etude.workdir.relocation import follow_move
from etude.workdir.team_intake import take_in_shared

CLOCK_TICK = 0.02
"""File times move in steps. After a wait of one, any further edit changes a folder's stamp."""

_REMOVE = ""
"""The next record of a folder whose skill was erased."""

_SCRATCH = ".scratch"
SYNCED = "synced"
"""Starts the name of the counter that holds the revision which a working copy has."""


def sync(store: Store, progress: Progress = silently, only: Collection[str] | None = None) -> None:
    """Take in people's edits, and write out what changed in the database.

    When all agrees this opens no skill's file and takes no lock. A folder that cannot be read is
    left alone, and logged as a warning.

    Looking at thousands of folders is slow. With `only`, it looks at those of the skills named, and
    at those that it has to write. Edits to the others wait, unharmed, for a later sync.
    """
    if not (root := store.working_copy):
        return
    follow_move(store)
    with store.reading() as db:
        # If skills/ itself has gone, writing a few folders would make the rest look deleted.
        names = _concerned(db, only) if only is not None and root.is_dir() else None
    stamps = _stamps(store, root, names)
    with store.reading() as db:
        seen, behind = _checkouts(db, names), revision(db) != (_synced(db) or 0)
    is_unfinished = any(map(_is_unwritten, seen.values())) or (root / _SCRATCH).exists()
    if (due := _changed(stamps, seen)) or behind or is_unfinished:
        with store.writing() as db:
            _take_in(store, db, root, due, progress)
            _note_what_to_write(db, due)
            is_done = not _unwritten(db)
        if not is_done:
            with store.writing() as db:
                _write_out(store, db, root, progress)
    with store.reading() as db:
        for problem in problems(db).values():
            store.warn(f"{problem} For now, Etude leaves that folder alone.")


def discard(store: Store, names: Collection[str]) -> list[str]:
    """Call after erasing these skills, or versions of them, from the database.

    Their folders are removed, or rewritten from what is left. Returns the names of those that stay
    as they are, because they hold a person's unfinished edit or cannot be written.
    """
    with store.writing() as db:
        raise_revision(db)
        # A teammate's notes may describe what was erased. Without one, its folder is read again.
        c = checkouts.c
        theirs = delete(checkouts).where(c.copy != copy_of(db))
        db.execute(theirs.where(*named(c.name, _if_few(names))))
        # An erasure that was cut short no longer knows the names.
        is_stored = exists().where(versions.c.skill == c.name, versions.c.digest == c.digest)
        db.execute(theirs.where(~is_stored | c.next_record.is_not(None)))
    sync(store)
    with store.reading() as db:
        stuck = {c.name for c in _checkouts(db).values() if c.problem or c.next_record is not None}
    return sorted(stuck.intersection(names))


def problems(db: Connection) -> dict[str, str]:
    """By name, why a folder of the working copy could not be taken in."""
    return {c.name: c.problem for c in _where(db, checkouts.c.problem.is_not(None)) if c.problem}


def _synced(db: Connection) -> int | None:
    """The revision that this working copy has, unless it is new."""
    found: int | None = db.scalar(select(counters.c.value).filter_by(name=SYNCED + copy_of(db)))
    return found


def _concerned(db: Connection, asked: Collection[str]) -> Collection[str] | None:
    """The skills whose folders a sync of these has to look at. None stands for all."""
    if (changed := changed_since(db, _synced(db))) is None:
        return None
    known = db.scalars(select(skills.c.name).where(skills.c.name.in_(asked)))
    return _if_few({*known, *changed, *(checkout.name for checkout in _unwritten(db))})


def _take_in(store: Store, db: Connection, root: Path, due: list[str], progress: Progress) -> None:
    clear_scratch(root / _SCRATCH)  # which a crash may have left
    before = _checkouts(db, _if_few(due))
    # Stamped again, since another process may have written them before this one got the lock.
    fresh = {name: _stamp(root / name) for name in due}
    if fresh:
        time.sleep(CLOCK_TICK)
    taken, take = [], partial(take_in_shared, store) if store.url else take_in
    for done, (name, new_stamp) in enumerate(fresh.items()):
        progress("Reading skills/", done, len(fresh))
        checkout = before.get(name, Checkout(name))
        if new_stamp != checkout.stamp:
            taken.append(take(db, root / name, replace(checkout, stamp=new_stamp)))
    _save(db, taken)


def _note_what_to_write(db: Connection, taken_in: list[str]) -> None:
    changed = changed_since(db, _synced(db))
    names = None if changed is None else _if_few({*changed, *taken_in})
    seen, records, noted = _checkouts(db, names), current_records(db, names), []
    for name in seen.keys() | records.keys():
        checkout = seen.get(name, Checkout(name))
        next_record = _next_record(checkout, records.get(name))
        if next_record != checkout.next_record and not checkout.problem:
            noted.append(replace(checkout, next_record=next_record))
    _save(db, noted)
    db.execute(delete(counters).filter_by(name=SYNCED + copy_of(db)))
    db.execute(insert(counters), {"name": SYNCED + copy_of(db), "value": revision(db)})


def _next_record(checkout: Checkout, record: SkillRecord | None) -> str | None:
    """What the folder has to be rewritten with, if anything."""
    if record is None:
        return _REMOVE if checkout.digest else None
    if checkout.digest is None and (record.state, record.state_set_by) == ("retired", PERSON):
        return None  # A person deleted it.
    text = record.text
    return None if (checkout.digest, checkout.record) == (record.hash, text) else text


def _write_out(store: Store, db: Connection, root: Path, progress: Progress) -> None:
    pending, written, scratch = _unwritten(db), [], root / _SCRATCH
    records = current_records(db, _if_few([checkout.name for checkout in pending]))
    clear_scratch(scratch)
    for done, checkout in enumerate(pending):
        progress("Writing skills/", done, len(pending))
        folder, record = root / checkout.name, records.get(checkout.name)
        if (
            _next_record(checkout, record) != checkout.next_record
            or _stamp(folder) != checkout.stamp
        ):
            continue  # One side has changed again, which the next sync sees.
        try:
            scratch.mkdir(parents=True, exist_ok=True)
            written.append(_write(db, folder, record, checkout, scratch))
        except OSError as error:
            store.warn(f"{folder} is out of date, and cannot be written: {error.strerror}.")
            clear_scratch(scratch)
    clear_scratch(scratch)
    _save(db, written)
    time.sleep(CLOCK_TICK)


def _write(
    db: Connection, folder: Path, record: SkillRecord | None, old: Checkout, scratch: Path
) -> Checkout:
    if folder.exists() and not folder.is_dir():
        return replace(old, problem=f"{folder} is a file, in the place of a skill. Move it away.")
    if record is None:
        replace_folder(folder, None, scratch)
        return Checkout(old.name)
    written = record.portable(folder).text.encode()
    if record.hash == old.digest:
        (scratch / RECORD_FILE).write_bytes(written)
        (scratch / RECORD_FILE).replace(folder / RECORD_FILE)
    else:
        skill = find_skill(db, old.name)
        files = {**skill.files, RECORD_FILE: written}
        replace_folder(folder, Contents(files, skill.executables), scratch)
    return Checkout(old.name, stamp(folder), record.hash, record.text)


def _stamps(store: Store, root: Path, names: Collection[str] | None) -> dict[str, str]:
    try:
        given = (root / name for name in names or () if os.path.lexists(root / name))
        paths = root.iterdir() if names is None else given
        folders = [path for path in paths if not path.name.startswith(".")]
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise EtudeError(f"{root} should be a folder that can be read: {error.strerror}.") from None
    stamps = {}
    for folder in folders:
        try:
            check_name(folder.name)
            stamps[folder.name] = stamp(folder)
        except EtudeError as error:
            if folder.is_dir():
                store.warn(f"{root}: {error}")
    return stamps


def _stamp(folder: Path) -> str | None:
    return stamp(folder) if os.path.lexists(folder) else None


def _changed(stamps: Mapping[str, str], seen: Mapping[str, Checkout]) -> list[str]:
    last = {name: checkout.stamp for name, checkout in seen.items()}
    return sorted(n for n in stamps.keys() | last.keys() if stamps.get(n) != last.get(n))


def _if_few(names: Collection[str]) -> Collection[str] | None:
    """Of many, it is quicker to read all, and their names might not fit in a query."""
    return names if len(names) < MAX_CHANGES else None


def _is_unwritten(checkout: Checkout) -> bool:
    return checkout.next_record is not None and not checkout.problem


def _unwritten(db: Connection) -> list[Checkout]:
    return list(filter(_is_unwritten, _where(db, checkouts.c.next_record.is_not(None))))


def _checkouts(db: Connection, names: Collection[str] | None = None) -> dict[str, Checkout]:
    return {checkout.name: checkout for checkout in _where(db, *named(checkouts.c.name, names))}


def _where(db: Connection, *conditions: ColumnElement[bool]) -> list[Checkout]:
    query = select(checkouts).filter_by(copy=copy_of(db)).where(*conditions)
    return [Checkout(*row[1:]) for row in db.execute(query.order_by(checkouts.c.name))]


def _save(db: Connection, changed: list[Checkout]) -> None:
    own = {"copy": copy_of(db)}
    if changed:
        statement = delete(checkouts).filter_by(**own).where(checkouts.c.name == bindparam("old"))
        db.execute(statement, [{"old": checkout.name} for checkout in changed])
    if rows := [own | asdict(one) for one in changed if one != Checkout(one.name)]:
        db.execute(insert(checkouts), rows)
