"""Decisions and edits by a person who looked at a skill a while ago."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from etude.errors import EtudeError
from etude.lifecycle import approval
from etude.skills.call_graph import cycle_message, cycle_through
from etude.skills.drift import advice_on_drift, drift_in
from etude.skills.folder import Contents, as_skill
from etude.skills.skill import PERSON, Skill
from etude.store.database import Store
from etude.store.transaction import Transaction
from etude.store.versions import MONITOR
from etude.tools.policy import Policy
from etude.workdir.intake import refuse_uneven_change
from etude.workdir.working_copy import changing_skills, sync

MAX_TEXT_BYTES = 2_000_000


class StaleEdit(EtudeError):
    """The skill is no longer as the person saw it."""


def view_of(db: Transaction, name: str, version: int) -> str:
    """Return a digest of all that a decision about one version rests on."""
    head = db.versions.head(name)
    asked = (version, head.version) if head else ()
    shown = [
        (e.version, e.digest, e.scope, e.mark)
        for e in db.versions.history(name)
        if e.version in asked
    ]
    step = db.curations.proposing(name, version)
    terms = head and (head.state, head.state_set_by == MONITOR), step and step.retired
    # To approve a pipeline that is in use is to say that it agrees with the rules taught so far.
    rules = db.approvals.rules() if db.skills.active_pipeline_version(name) else []
    last_taught = max((rule.taught_at for rule in rules), default=0)
    return hashlib.sha256(ascii((terms, shown, last_taught)).encode()).hexdigest()[:16]


@contextmanager
def as_seen(store: Store, name: str, version: int, view: str) -> Iterator[Transaction]:
    """Open a transaction in which the skill and its folder are still as in `view`."""
    take_in_before(store, name, version)
    with changing_skills(store, only=()) as db:
        check_view(db, name, version, view)
        yield db


def take_in_before(store: Store, name: str, version: int) -> None:
    """Take in the folders that a decision about this version concerns."""
    joins_others = store.curations.proposing(name, version) is not None
    sync(store, only=None if joins_others else [name])


def check_view(db: Transaction, name: str, version: int, view: str) -> None:
    if view_of(db, name, version) != view:
        db.skills.find(name)
        raise StaleEdit(f"{name} has changed since you opened it.")


def origin_of(db: Transaction, name: str, version: int) -> Skill:
    """Return the version that the edits up to this one began from, or itself if it is no edit."""
    earlier = [entry for entry in db.versions.history(name) if entry.version <= version]
    unedited = (e for e in earlier if e.via != "edit" and (e.version == version or not e.mark))
    return db.skills.find_version(name, next(unedited, earlier[-1]).version)


def drift_of(db: Transaction, skill: Skill, policy: Policy) -> list[str]:
    """Return a sentence for each way in which a stored version's texts disagree."""
    if skill.author != PERSON or skill.form in ("guide", "program"):
        return []
    origin = origin_of(db, skill.name, skill.version) if skill.form == "strategy" else None
    return drift_in(skill, policy.is_write, origin)


def warn_of_drift(store: Store, since: int, policy: Policy) -> None:
    """Warn of each skill whose texts disagree, among those that changed after a revision."""
    with store.reading() as db:
        changed = db.skills.changed_since(since)
        for skill in db.skills.load(among=changed) if changed else ():
            for sentence in drift_of(db, skill, policy):
                store.warn(f"{skill.name}: {sentence}. {advice_on_drift(skill)}")


def text_of(content: bytes) -> str | None:
    """Return a file as an editor shows it, or None if it is binary or too long."""
    if len(content) > MAX_TEXT_BYTES or b"\0" in content:
        return None
    try:
        return plain_lines(content.decode())
    except UnicodeDecodeError:
        return None


def plain_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def edited(base: Skill, texts: Mapping[str, str]) -> Skill:
    """Return a person's version with these files rewritten, or raise EtudeError if invalid."""
    files = dict(base.files)
    for path, text in texts.items():
        old = files.get(path, b"")
        if text != text_of(old):
            files[path] = (text.replace("\n", "\r\n") if b"\r\n" in old else text).encode()
    skill, _ = as_skill(base.name, Contents(files, base.executables), Path(base.name))
    refuse_uneven_change(Path(base.name), skill, base)
    return replace(skill, scope=base.scope)


def put_to_use(db: Transaction, edit: Skill, base: int, approve: bool) -> None:
    """Make an edit the version in use. As with one in `skills/`, learners then only propose.

    The state stays, unless the version that was edited is approved with it.
    """
    if approve:
        approval.approve(db, edit.name, base)
    current, head = db.skills.find(edit.name), db.versions.head(edit.name)
    if head is None or edit.files == current.files:
        return
    check_may_replace(db, edit)
    db.versions.move_head(
        head, replace(head, version=db.versions.add(edit, "edit").version, held=True)
    )


def check_may_replace(db: Transaction, edit: Skill) -> None:
    """Raise EtudeError if an edit would overwrite another, or close a cycle of calls."""
    if problem := db.checkouts.problems().get(edit.name):
        raise EtudeError(f"Its folder holds an unfinished edit, which comes first. {problem}")
    others = db.skills.load(state="active", form="program") if edit.form == "program" else []
    if chain := others and cycle_through(edit, others):
        raise EtudeError(cycle_message(chain))
