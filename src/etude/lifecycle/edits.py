"""Decisions and edits by a person who looked at a skill a while ago."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from sqlalchemy import Connection

from etude.errors import EtudeError
from etude.lifecycle import approval
from etude.skills.call_graph import cycle_message, cycle_through
from etude.skills.folder import Contents, as_skill
from etude.skills.skill import Skill
from etude.store.curations import step_proposing
from etude.store.database import Store
from etude.store.skills import find_skill, load_skills
from etude.store.versions import add_version, head_of, history, move_head
from etude.workdir.working_copy import problems, sync

MAX_TEXT_BYTES = 2_000_000


class StaleEdit(EtudeError):
    """The skill is no longer as the person saw it."""


def view_of(db: Connection, name: str, version: int) -> str:
    """Stands for all that a decision about one version rests on."""
    head = head_of(db, name)
    asked = (version, head.version) if head else ()
    shown = [
        (e.version, e.digest, e.scope, e.mark) for e in history(db, name) if e.version in asked
    ]
    step = step_proposing(db, name, version)
    terms = head and head.state, step and step.retired
    return hashlib.sha256(ascii((terms, shown)).encode()).hexdigest()[:16]


@contextmanager
def as_seen(store: Store, name: str, version: int, view: str) -> Iterator[Connection]:
    """A transaction in which the skill and its folder are still as in `view`. Sync after it."""
    with store.reading() as db:
        joins_others = step_proposing(db, name, version) is not None
    sync(store, only=None if joins_others else [name])
    with store.writing() as db:
        if view_of(db, name, version) != view:
            find_skill(db, name)
            raise StaleEdit(f"{name} has changed since this page was opened.")
        yield db


def text_of(content: bytes) -> str | None:
    """A file as an editor shows it, or None if it is binary or too long."""
    if len(content) > MAX_TEXT_BYTES or b"\0" in content:
        return None
    try:
        return plain_lines(content.decode())
    except UnicodeDecodeError:
        return None


def plain_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def edited(base: Skill, texts: Mapping[str, str]) -> Skill:
    """A person's version, with these files rewritten. Raises EtudeError if it is no valid skill."""
    files = dict(base.files)
    for path, text in texts.items():
        old = files.get(path, b"")
        if text != text_of(old):
            files[path] = (text.replace("\n", "\r\n") if b"\r\n" in old else text).encode()
    skill, _ = as_skill(base.name, Contents(files, base.executables), Path(base.name))
    return replace(skill, scope=base.scope)


def put_to_use(db: Connection, edit: Skill, base: int, approve: bool) -> None:
    """As with an edit in `skills/`, from then on learners only propose.

    The state stays, unless the version that was edited is approved with it.
    """
    if approve:
        approval.approve(db, edit.name, base)
    current, head = find_skill(db, edit.name), head_of(db, edit.name)
    if head is None or edit.files == current.files:
        return
    if problem := problems(db).get(edit.name):
        raise EtudeError(f"Its folder holds an unfinished edit, which comes first. {problem}")
    others = load_skills(db, state="active", form="program") if edit.form == "program" else []
    if chain := others and cycle_through(edit, others):
        raise EtudeError(cycle_message(chain))
    move_head(db, head, replace(head, version=add_version(db, edit, "edit").version, held=True))
