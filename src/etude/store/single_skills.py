"""Storing skills one at a time, at a cost that does not grow with the library."""

from contextlib import suppress

from sqlalchemy import Connection, select

from etude.skills.folder import RECORD_FILE, Contents, clear_scratch, replace_folder
from etude.skills.skill import Skill
from etude.store.database import Store
from etude.store.schema import skills
from etude.store.skills import find_skill
from etude.store.versions import Head, head_of
from etude.workdir.records import SkillRecord

MAX_ALIKE = 50


def with_key(db: Connection, pattern: str) -> list[Skill]:
    """The skills whose key is LIKE this."""
    query = select(skills.c.name).where(skills.c.key.like(pattern))
    query = query.order_by(skills.c.name).limit(MAX_ALIKE)
    return [find_skill(db, name) for name in db.scalars(query).all()]


def is_free(store: Store, db: Connection, name: str) -> bool:
    root = store.working_copy
    return head_of(db, name) is None and not (root and (root / name).exists())


def write_new_folder(store: Store, head: Head, skill: Skill) -> None:
    """Call while writing. A sync looks at every folder; the next one finds this one in order."""
    if not store.working_copy:
        return
    folder = store.working_copy / skill.name
    record = SkillRecord.model_validate(vars(skill) | vars(head) | {"hash": skill.digest})
    files = {**skill.files, RECORD_FILE: record.portable(folder).text.encode()}
    scratch = folder.with_name(".scratch")
    clear_scratch(scratch)
    with suppress(OSError):  # the next sync tries again, and says what is wrong
        replace_folder(folder, Contents(files), scratch)
    clear_scratch(scratch)
