"""Keeping `skills/` and the database in agreement.

One transaction takes in the changed folders, and notes which folders are about to be written. A
second writes them. After a crash at any point, those notes tell Etude's work from a person's.
"""

import os
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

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
from etude.skills.skill import PERSON, Skill
from etude.store.checkouts import Checkout
from etude.store.database import Store
from etude.store.skills import MAX_CHANGES
from etude.store.transaction import Transaction
from etude.store.versions import Head
from etude.workdir.clearance import check_skills
from etude.workdir.intake import take_in
from etude.workdir.records import SkillRecord, current_records, means, stored_record
from etude.workdir.relocation import follow_move
from etude.workdir.team_intake import take_in_shared

CLOCK_TICK = 0.02
"""File times move in steps. After a wait of one, any further edit changes a folder's stamp."""

_REMOVE = ""
"""The next record of a folder whose skill was erased, or holds private text."""

_SCRATCH = ".scratch"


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
        changed = db.skills.changed_since(db.checkouts.synced_revision())
    if changed is None or changed:
        check_skills(store, changed)
    stamps = _stamps(store, root, names)
    with store.reading() as db:
        seen, behind = (
            db.checkouts.load(names),
            db.skills.revision() != (db.checkouts.synced_revision() or 0),
        )
    is_unfinished = (
        any(checkout.is_unwritten for checkout in seen.values()) or (root / _SCRATCH).exists()
    )
    if (due := _changed(stamps, seen)) or behind or is_unfinished:
        with store.writing() as db:
            _take_in(store, db, root, due, progress)
            _note_what_to_write(store, db, due)
            is_done = not db.checkouts.unwritten()
        if not is_done:
            with store.writing() as db:
                _write_out(store, db, root, progress)
    with store.reading() as db:
        for problem in db.checkouts.problems().values():
            store.warn(f"{problem} For now, Etude leaves that folder alone.")


@contextmanager
def changing_skills(
    store: Store, progress: Progress = silently, only: Collection[str] | None = None
) -> Iterator[Transaction]:
    """Open the transaction for a change to skills and, once it is committed, `sync` the folders.

    An EtudeError always means that nothing was changed. A sync that fails is only a warning, since
    the change stands, and the next sync writes it out.
    """
    with store.writing() as db:
        yield db
    try:
        sync(store, progress, only)
    except EtudeError as error:
        store.warn(f"The change is stored, but skills/ does not show it yet: {error}")


def discard(store: Store, names: Collection[str]) -> list[str]:
    """Bring the folders into line, after these skills or their versions were erased.

    Their folders are removed, or rewritten from what is left. Returns the names of those that stay
    as they are, because they hold a person's unfinished edit or cannot be written.
    """
    with store.writing() as db:
        db.versions.raise_revision()
        db.checkouts.drop_teammates(_if_few(names))
    sync(store)
    stuck = {
        c.name for c in store.checkouts.load().values() if c.problem or c.next_record is not None
    }
    return sorted(stuck.intersection(names))


def _concerned(db: Transaction, asked: Collection[str]) -> Collection[str] | None:
    """Return the skills whose folders a sync of these has to look at. None stands for all."""
    if (changed := db.skills.changed_since(db.checkouts.synced_revision())) is None:
        return None
    known = db.skills.names(asked)
    return _if_few({*known, *changed, *(checkout.name for checkout in db.checkouts.unwritten())})


def _take_in(store: Store, db: Transaction, root: Path, due: list[str], progress: Progress) -> None:
    clear_scratch(root / _SCRATCH)  # which a crash may have left
    before = db.checkouts.load(_if_few(due))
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
    db.checkouts.save(taken)


def _note_what_to_write(store: Store, db: Transaction, taken_in: list[str]) -> None:
    changed = db.skills.changed_since(db.checkouts.synced_revision())
    unwritten = [checkout.name for checkout in db.checkouts.unwritten()]
    names = None if changed is None else _if_few({*changed, *taken_in, *unwritten})
    seen, records, noted = db.checkouts.load(names), current_records(db, names), []
    for name in seen.keys() | records.keys():
        checkout = seen.get(name, Checkout(name))
        next_record = _next_record(store, checkout, records.get(name))
        if next_record != checkout.next_record and not checkout.problem:
            noted.append(replace(checkout, next_record=next_record))
    db.checkouts.save(noted)
    db.checkouts.set_synced_revision(db.skills.revision())


def _next_record(store: Store, checkout: Checkout, record: SkillRecord | None) -> str | None:
    """Return what the folder has to be rewritten with, if anything."""
    if record is None:
        return _REMOVE if checkout.digest else None
    if checkout.digest is None and (record.state, record.state_set_by) == ("retired", PERSON):
        return None  # A person deleted it.
    if checkout.digest != record.hash:
        return record.text
    written = stored_record(checkout.record)
    is_current = written == record if store.url else means(written, record)
    return None if is_current else record.text


def _as_written(store: Store, record: SkillRecord) -> SkillRecord:
    """Return a folder's record. In a team, `hash` stays, to tell where an edit began."""
    return record if store.url else record.without_needless_hash()


def _write_out(store: Store, db: Transaction, root: Path, progress: Progress) -> None:
    pending, written, scratch = db.checkouts.unwritten(), [], root / _SCRATCH
    records = current_records(db, _if_few([checkout.name for checkout in pending]))
    clear_scratch(scratch)
    for done, checkout in enumerate(pending):
        progress("Writing skills/", done, len(pending))
        folder, record = root / checkout.name, records.get(checkout.name)
        if (
            _next_record(store, checkout, record) != checkout.next_record
            or _stamp(folder) != checkout.stamp
        ):
            continue  # One side has changed again, which the next sync sees.
        try:
            scratch.mkdir(parents=True, exist_ok=True)
            written.append(_write(store, db, folder, record, checkout))
        except OSError as error:
            store.warn(f"{folder} is out of date, and cannot be written: {error.strerror}.")
            clear_scratch(scratch)
    clear_scratch(scratch)
    db.checkouts.save(written)
    time.sleep(CLOCK_TICK)


def _write(
    store: Store, db: Transaction, folder: Path, record: SkillRecord | None, old: Checkout
) -> Checkout:
    scratch = folder.with_name(_SCRATCH)
    if folder.exists() and not folder.is_dir():
        return replace(old, problem=f"{folder} is a file, in the place of a skill. Move it away.")
    if record is None:
        replace_folder(folder, None, scratch)
        return Checkout(old.name)
    noted = _as_written(store, record)
    written = noted.portable(folder).text.encode()
    if record.hash == old.digest:
        (scratch / RECORD_FILE).write_bytes(written)
        (scratch / RECORD_FILE).replace(folder / RECORD_FILE)
    else:
        skill = db.skills.find(old.name)
        files = {**skill.files, RECORD_FILE: written}
        replace_folder(folder, Contents(files, skill.executables), scratch)
    return Checkout(old.name, stamp(folder), record.hash, noted.text)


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
    """Return the names, or None if there are many.

    Of many, it is quicker to read all, and their names might not fit in a query.
    """
    return names if len(names) < MAX_CHANGES else None


def is_free(store: Store, db: Transaction, name: str) -> bool:
    root = store.working_copy
    return db.versions.head(name) is None and not (root and (root / name).exists())


def write_new_folder(store: Store, head: Head, skill: Skill) -> None:
    """Write a new skill's folder, at a cost that does not grow with the library.

    Call while writing. A sync looks at every folder; the next one finds this one in order.
    """
    if not store.working_copy:
        return
    folder = store.working_copy / skill.name
    record = SkillRecord.model_validate(vars(skill) | vars(head) | {"hash": skill.digest})
    files = {**skill.files, RECORD_FILE: _as_written(store, record).portable(folder).text.encode()}
    scratch = folder.with_name(_SCRATCH)
    clear_scratch(scratch)
    with suppress(OSError):  # the next sync tries again, and says what is wrong
        replace_folder(folder, Contents(files), scratch)
    clear_scratch(scratch)
