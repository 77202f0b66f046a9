"""Taking in a folder of one of a team's many working copies.

Any of them may be old, restored or half deleted, so here the database wins. All that a folder can
do is to bring a new skill, or content that the library has not seen.
"""

from dataclasses import replace
from pathlib import Path

from etude.errors import EtudeError
from etude.store.checkouts import Checkout
from etude.store.database import Store
from etude.store.transaction import Transaction
from etude.workdir.intake import (
    read_folder,
    refuse_conflict,
    refuse_uneven_change,
    skill_in,
    take_in,
    was_erased,
)


def take_in_shared(store: Store, db: Transaction, folder: Path, seen: Checkout) -> Checkout:
    """Take in a folder, and return it as now seen. If the database differs, it is rewritten."""
    if not (head := db.versions.head(seen.name)):
        return take_in(db, folder, seen)
    current = db.skills.find(seen.name)
    try:
        contents, record = read_folder(folder)
        if not contents.files and not record:
            if seen.digest and seen.next_record is None and head.state != "retired":
                store.warn(f"{folder} is the team's, so it is back. `etude retire` ends its use.")
            return Checkout(seen.name, seen.stamp)
        skill = replace(skill_in(folder, contents, record, seen), scope=current.scope)
        refuse_conflict(folder, skill, current)
        refuse_uneven_change(folder, skill, current)
    except EtudeError as error:
        return replace(seen, problem=str(error))
    now = Checkout(seen.name, seen.stamp, skill.digest, record.text if record else None)
    base = record.hash if record and record.hash else seen.digest
    known = next((e for e in db.versions.history(seen.name) if e.digest == skill.digest), None)
    if skill.digest == current.digest:
        if record and record.scope != current.scope and seen.record not in (None, record.text):
            store.warn(f"{folder} keeps the team's scope. `etude add COPY --scope` changes it.")
    elif known:
        if skill.digest != seen.digest:
            store.warn(
                f"{folder} held version {known.version}, and now has the one that the team uses. "
                f"`etude rollback {seen.name} {known.version}` goes back to it."
            )
    elif base == current.digest:
        db.versions.move_head(
            head, replace(head, version=db.versions.add(skill, "edit").version, held=True)
        )
    else:
        if record and record.hash == skill.digest:
            skill = replace(skill, author=record.author, evidence=record.evidence)
        if not was_erased(db, skill):
            version = db.versions.add(skill, "proposal").version
            db.versions.set_mark(seen.name, version, "proposed")
            store.warn(
                f"{folder} was not based on the version that the team uses, so it is kept as a "
                f"proposal. `etude approve {seen.name} {version}` puts it to use."
            )
    return now
