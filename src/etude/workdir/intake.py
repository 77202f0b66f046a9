"""Taking a changed folder of the working copy into the database.

The merge has three sides: the folder, the database, and the folder as it was last seen. Whatever
changed in the folder wins, and the rest stays as the database has it.
"""

import os
import re
from dataclasses import replace
from pathlib import Path

from sqlalchemy import Connection, select

from etude.errors import EtudeError
from etude.skills.folder import Contents, as_skill, read_contents
from etude.skills.skill import PERSON, Skill
from etude.skills.standard import MAIN_FILE
from etude.store.schema import learned_digests
from etude.store.skills import find_skill, sources_of
from etude.store.versions import (
    Head,
    add_version,
    create_skill,
    head_of,
    history,
    move_head,
    set_evidence,
    set_mark,
    set_sources,
)
from etude.workdir.records import Checkout, SkillRecord, read_record

_CONFLICT = re.compile(rb"^<{7} ", re.MULTILINE)
_TERMS = (("state", "state_set_by"), ("held",), ("learner", "key"))


def take_in(db: Connection, folder: Path, seen: Checkout) -> Checkout:
    """Returns the folder as it is now seen. One that cannot be read changes nothing."""
    try:
        contents, record = read_folder(folder)
        if not contents.files and not record:
            if seen.digest and seen.next_record is None and folder.parent.exists():
                _retire(db, seen.name)
            return Checkout(seen.name, seen.stamp)
        if record and record.text == seen.next_record:
            # Etude wrote this, and stopped before it could note that it had.
            seen = replace(seen, digest=record.hash, record=record.text)
        skill, _ = as_skill(seen.name, contents, folder)
        if (skill.digest, record and record.text) != (seen.digest, seen.record):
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


def _retire(db: Connection, name: str) -> None:
    if head := head_of(db, name):
        move_head(db, head, replace(head, state="retired", state_set_by=PERSON))


def _merge(
    db: Connection, folder: Path, skill: Skill, now: SkillRecord | None, seen: Checkout
) -> None:
    before = SkillRecord.model_validate_json(seen.record) if seen.record else None
    if now and now.name != skill.name:
        # A copied or renamed folder is the person's, and no more trusted than its original.
        own = {"author": PERSON, "learner": None, "key": None, "evidence": None, "held": True}
        now = now.model_copy(update=own | {"state_set_by": PERSON})
    edited = now is None or now.hash != skill.digest
    if now and not edited:
        skill = replace(skill, author=now.author, evidence=now.evidence)
    rewritten = skill.digest != seen.digest
    old = head_of(db, skill.name)
    if not edited and was_erased(db, skill):
        return
    if old is None:
        if rewritten:  # Otherwise it is the leftover of an erased skill.
            head = _with_terms(Head(skill.name, 1, "active", PERSON), now, None)
            skill = replace(skill, scope=now.scope if now else {})
            head = replace(head, held=head.held or edited)
            create_skill(db, head, skill, "edit" if edited else "pull")
        return
    current = find_skill(db, skill.name)
    head = _with_terms(old, now, before)
    if now is None and seen.digest is None and rewritten:  # dropped in
        head = replace(head, state="active", state_set_by=PERSON)
    scope = now.scope if now and (not before or before.scope != now.scope) else current.scope
    reassigned = now and before and not edited and now.author != before.author
    skill = replace(skill if rewritten or reassigned else current, scope=scope)
    if (skill.digest, scope) != (current.digest, current.scope) or reassigned:
        if edited and rewritten:
            refuse_conflict(folder, skill, current)
            head = replace(head, held=True)
        head = replace(head, version=_version_for(db, skill, edited))
        if skill.digest == current.digest:  # In a new scope, it still goes when its episodes do.
            set_sources(db, replace(skill, version=head.version), sources_of(db, current))
    move_head(db, old, head)
    if edited and head.version != old.version and current.digest != seen.digest:
        _keep_as_proposal(db, current)
    if now and not edited and now.hash == skill.digest and _changed("evidence", now, before):
        set_evidence(db, replace(skill, version=head.version, evidence=now.evidence))


def _changed(field: str, now: SkillRecord, before: SkillRecord | None) -> bool:
    return before is None or getattr(now, field) != getattr(before, field)


def _with_terms(head: Head, now: SkillRecord | None, before: SkillRecord | None) -> Head:
    for fields in _TERMS:
        if now and any(_changed(field, now, before) for field in fields):
            head = replace(head, **{field: getattr(now, field) for field in fields})
    return head


def _version_for(db: Connection, skill: Skill, edited: bool) -> int:
    """Changing branches back and forth moves between versions, and does not add more."""
    for entry in [] if edited else history(db, skill.name):
        if entry.holds(skill) and entry.author == skill.author:
            return entry.version
    return add_version(db, skill, "edit" if edited else "pull").version


def _keep_as_proposal(db: Connection, unseen: Skill) -> None:
    """A learner's version that never reached the folder, because a person was editing it."""
    if unseen.author != PERSON:
        set_mark(db, unseen.name, unseen.version, "proposed")


def refuse_conflict(folder: Path, skill: Skill, current: Skill) -> None:
    if _CONFLICT.search(skill.files[MAIN_FILE]) and not _CONFLICT.search(current.files[MAIN_FILE]):
        raise EtudeError(f"{folder / MAIN_FILE} has a merge conflict. Resolve it.")


def was_erased(db: Connection, skill: Skill) -> bool:
    return (
        skill.author != PERSON
        and db.scalar(select(learned_digests).filter_by(digest=skill.digest)) is not None
        and all(entry.digest != skill.digest for entry in history(db, skill.name))
    )
