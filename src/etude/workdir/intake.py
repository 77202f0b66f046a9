"""Taking a changed folder of the working copy into the database.

The merge has three sides: the folder, the database, and the folder as it was last seen. Whatever
changed in the folder wins, and the rest stays as the database has it.
"""

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from etude.errors import EtudeError
from etude.skills.folder import Contents, as_skill, read_contents
from etude.skills.origin import Origin
from etude.skills.skill import PERSON, Skill
from etude.skills.standard import MAIN_FILE
from etude.store.checkouts import Checkout
from etude.store.transaction import Transaction
from etude.store.versions import Head
from etude.workdir.records import SkillRecord, read_record, stored_record

_CONFLICT = re.compile(rb"^<{7} ", re.MULTILINE)
_TERMS = (("state", "state_set_by"), ("held",), ("learner", "key"))


def take_in(db: Transaction, folder: Path, seen: Checkout) -> Checkout:
    """Take in a folder, and return it as now seen. One that cannot be read changes nothing."""
    try:
        contents, record = read_folder(folder)
        if not contents.files and not record:
            if seen.digest and seen.next_record is None and folder.parent.exists():
                _retire(db, seen.name)
            return Checkout(seen.name, seen.stamp)
        skill = skill_in(folder, contents, record, seen)
        due = stored_record(seen.next_record)
        if record and due and due in (record, record.describing(seen.name, skill.digest)):
            # Etude wrote this, and stopped before it could note that it had.
            seen = replace(seen, digest=due.hash, record=record.text)
        if (skill.digest, record) != (seen.digest, stored_record(seen.record)):
            _merge(db, folder, skill, record, seen)
        return Checkout(seen.name, seen.stamp, skill.digest, record.text if record else None)
    except EtudeError as error:
        return replace(seen, problem=str(error).encode(errors="backslashreplace").decode())


def read_folder(folder: Path) -> tuple[Contents, SkillRecord | None]:
    if folder.is_symlink():
        raise EtudeError(f"{folder} is a link. Remove it, and `etude add` the folder it leads to.")
    if not folder.is_dir():
        return Contents({}), None
    contents, record = read_contents(folder), read_record(folder)
    if os.name == "nt" and record:  # which has no executable bit
        contents = Contents(contents.files, frozenset(record.executables) & set(contents.files))
    return contents, record


def skill_in(folder: Path, contents: Contents, record: SkillRecord | None, seen: Checkout) -> Skill:
    was_stored = contents.digest in (seen.digest, record and record.hash)
    return as_skill(seen.name, contents, folder, was_stored=was_stored)[0]


def _retire(db: Transaction, name: str) -> None:
    if head := db.versions.head(name):
        db.versions.move_head(head, replace(head, state="retired", state_set_by=PERSON))


def _merge(
    db: Transaction, folder: Path, skill: Skill, written: SkillRecord | None, seen: Checkout
) -> None:
    now = written and written.describing(skill.name, skill.digest)
    last = stored_record(seen.record)
    before = last and last.describing(seen.name, seen.digest)
    edited = written is None or written.hash != skill.digest
    if now and not edited:
        skill = replace(skill, author=now.author, evidence=now.evidence)
    rewritten = skill.digest != seen.digest
    old = db.versions.head(skill.name)
    if not edited and was_erased(db, skill):
        return
    if old is None:
        if rewritten:  # Otherwise it is the leftover of an erased skill.
            head = _with_terms(Head(skill.name, 1, "active", PERSON), now, None)
            skill = replace(skill, scope=now.scope if now else {})
            head = replace(head, held=head.held or edited)
            is_pulled = written is not None and written.hash in (None, skill.digest)
            db.versions.create_skill(head, skill, "pull" if is_pulled else "edit")
            _take_origin(db, folder, skill, now, None)
        return
    current = db.skills.find(skill.name)
    head = _with_terms(old, now, before)
    if now is None and seen.digest is None and rewritten:  # dropped in
        head = replace(head, state="active", state_set_by=PERSON)
    scope = now.scope if now and (not before or before.scope != now.scope) else current.scope
    reassigned = now and before and now.author != before.author
    skill = replace(skill if rewritten or reassigned else current, scope=scope)
    if (skill.digest, scope) != (current.digest, current.scope) or reassigned:
        if edited and rewritten:
            refuse_conflict(folder, skill, current)
            refuse_uneven_change(folder, skill, current)
            head = replace(head, held=True)
        head = replace(head, version=_version_for(db, skill, edited))
        if skill.digest == current.digest:  # In a new scope, it still goes when its episodes do.
            db.versions.set_sources(
                replace(skill, version=head.version), db.skills.sources_of(current)
            )
    db.versions.move_head(old, head)
    if edited and head.version != old.version and current.digest != seen.digest:
        _keep_as_proposal(db, current)
    _take_origin(db, folder, skill, now, before)
    if now and not edited and _changed("evidence", now, before):
        db.versions.set_evidence(replace(skill, version=head.version, evidence=now.evidence))


def _take_origin(
    db: Transaction, folder: Path, skill: Skill, now: SkillRecord | None, before: SkillRecord | None
) -> None:
    """Note the origin that a teammate recorded, and the base if it holds these very files."""
    if now is None or not (now.origin or (before and before.origin)):
        return
    origin = db.versions.origins([skill.name]).get(skill.name)
    if _changed("origin", now, before) or _changed("commit", now, before):
        origin = Origin(location=now.origin or "", commit=now.commit)
        if not origin.is_shared:  # A record may not point at just any folder of this machine.
            origin = None
    if origin and (source := origin.folder(folder.parents[1])):
        with suppress(EtudeError):
            if read_contents(source).digest == skill.digest:
                origin = origin.model_copy(update={"base": skill.digest})
    db.versions.set_origin(skill.name, origin)


def _changed(field: str, now: SkillRecord, before: SkillRecord | None) -> bool:
    return before is None or getattr(now, field) != getattr(before, field)


def _with_terms(head: Head, now: SkillRecord | None, before: SkillRecord | None) -> Head:
    for fields in _TERMS:
        if now and any(_changed(field, now, before) for field in fields):
            head = replace(head, **{field: getattr(now, field) for field in fields})
    return head


def _version_for(db: Transaction, skill: Skill, edited: bool) -> int:
    """Return the number of the version with this content, which is added if need be.

    Changing branches back and forth moves between versions, and does not add more.
    """
    for entry in db.versions.history(skill.name):
        if entry.holds(skill) and entry.author == skill.author:
            return entry.version
    return db.versions.add(skill, "edit" if edited else "pull").version


def _keep_as_proposal(db: Transaction, unseen: Skill) -> None:
    """Propose a learner's version that never reached the folder, as a person was editing it."""
    if unseen.author != PERSON:
        db.versions.set_mark(unseen.name, unseen.version, "proposed")


def refuse_conflict(folder: Path, skill: Skill, current: Skill) -> None:
    if _CONFLICT.search(skill.files[MAIN_FILE]) and not _CONFLICT.search(current.files[MAIN_FILE]):
        raise EtudeError(f"{folder / MAIN_FILE} has a merge conflict. Resolve it.")


def refuse_uneven_change(folder: Path, skill: Skill, current: Skill) -> None:
    if skill.form == "pipeline":
        from etude.skills.pipeline_faults import check_change  # The language is slow to import

        check_change(current, skill, str(folder))


def was_erased(db: Transaction, skill: Skill) -> bool:
    return (
        skill.author != PERSON
        and db.versions.was_learned(skill.digest)
        and all(entry.digest != skill.digest for entry in db.versions.history(skill.name))
    )
