"""Changing skills in the database. A version is written once, and only its evidence changes."""

import time
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from etude.episodes.episode import Scope
from etude.skills.restrictions import is_person_only
from etude.skills.skill import PERSON, Evidence, Skill, State
from etude.store.schema import (
    counters,
    evidence,
    files,
    learned_digests,
    marks,
    provenance,
    skills,
    versions,
)
from etude.store.skills import EVERY_VERSION, GATE, UPHEAVAL, of_version, sources_of

Via = Literal["learning", "proposal", "add", "edit", "pull"]
Mark = Literal["proposed", "superseded", "rejected", "rolled back"]

FEEDBACK = "feedback"
"""The author of the edits that rejections lead to."""
MONITOR = "monitor"
"""Sets the state of a suspended skill: a candidate that only a person makes active again."""

# These run once for each of thousands of skills, and building one costs more than running it.
_RISE = update(counters).where(counters.c.name == "skills").values(value=counters.c.value + 1)
_REVISION = select(counters.c.value).where(counters.c.name == "skills").scalar_subquery()
_STAMP = update(skills).where(skills.c.name == bindparam("skill")).values(revision=_REVISION)
_HEADS = select(*(column for column in skills.c if column is not skills.c.revision))
_HEAD = _HEADS.where(skills.c.name == bindparam("name"))
_NEWEST = select(func.max(versions.c.version)).where(versions.c.skill == bindparam("name"))


@dataclass(frozen=True)
class Head:
    """A skill's row: which version is in use, and on what terms."""

    name: str
    version: int
    state: State
    state_set_by: str
    learner: str | None = None
    key: str | None = None
    held: bool = False
    """A person wrote, edited or rolled it back, so learners only propose."""


@dataclass(frozen=True)
class HistoryEntry:
    """A version, without its files."""

    version: int
    created_at: float
    author: str
    via: Via
    digest: str
    scope: Scope
    mark: Mark | None
    evidence: Evidence | None

    def holds(self, skill: Skill) -> bool:
        return (self.digest, self.scope) == (skill.digest, skill.scope)


def head_of(db: Connection, name: str) -> Head | None:
    row = db.execute(_HEAD, {"name": name}).first()
    return None if row is None else Head(**row._asdict())


def heads(db: Connection) -> dict[str, Head]:
    return {row.name: Head(**row._asdict()) for row in db.execute(_HEADS)}


def history(db: Connection, name: str) -> list[HistoryEntry]:
    """Every version of a skill, newest first."""
    c = versions.c
    query = (
        select(c.version, c.created_at, c.author, c.via, c.digest, c.scope, marks.c.mark)
        .add_columns(evidence.c.body)
        .select_from(EVERY_VERSION.outerjoin(marks, of_version(marks)))
        .where(c.skill == name)
        .order_by(c.version.desc())
    )
    return [
        HistoryEntry(
            version, at, author, via, digest, scope, mark, body and Evidence.model_validate(body)
        )
        for version, at, author, via, digest, scope, mark, body in db.execute(query)
    ]


def raise_revision(db: Connection, name: str | None = None) -> None:
    """For a change to one skill. With no name, any may have changed or gone."""
    if not db.execute(_RISE).rowcount:
        db.execute(insert(counters), {"name": "skills", "value": 1})
    if name is None:
        db.execute(delete(counters).filter_by(name=UPHEAVAL))
        db.execute(insert(counters).values(name=UPHEAVAL, value=_REVISION))
    else:
        db.execute(_STAMP, {"skill": name})


def create_skill(db: Connection, head: Head, skill: Skill, via: Via) -> Skill:
    db.execute(insert(skills), asdict(head))
    return _insert(db, replace(skill, version=head.version, state=head.state), via)


def add_version(db: Connection, skill: Skill, via: Via) -> Skill:
    """Store the next version of a skill, without putting it to use."""
    newest = db.scalar(_NEWEST, {"name": skill.name}) or 0
    return _insert(db, replace(skill, version=newest + 1), via)


def move_head(db: Connection, old: Head, new: Head) -> None:
    if new != old:
        db.execute(update(skills).where(skills.c.name == new.name), asdict(new))
        set_mark(db, new.name, new.version, None)


def set_mark(db: Connection, name: str, version: int, mark: Mark | None) -> None:
    db.execute(delete(marks).filter_by(skill=name, version=version))
    if mark:
        db.execute(insert(marks), {"skill": name, "version": version, "mark": mark})
    raise_revision(db, name)


def set_evidence(db: Connection, skill: Skill) -> None:
    """Make the stored evidence of this version equal to the skill's."""
    at = {"skill": skill.name, "version": skill.version, "kind": GATE}
    body = skill.evidence and skill.evidence.model_dump()
    if body != db.scalar(select(evidence.c.body).filter_by(**at)):
        db.execute(delete(evidence).filter_by(**at))
        if body:
            db.execute(insert(evidence), at | {"body": body})
        raise_revision(db, skill.name)


def finding(db: Connection, name: str, version: int, kind: str) -> Any:
    """What was found about a version after the gate, or None. No folder records it."""
    return db.scalar(select(evidence.c.body).filter_by(skill=name, version=version, kind=kind))


def set_finding(db: Connection, name: str, version: int, kind: str, body: object) -> None:
    at = {"skill": name, "version": version, "kind": kind}
    db.execute(delete(evidence).filter_by(**at))
    db.execute(insert(evidence), at | {"body": body})


def set_sources(db: Connection, skill: Skill, sources: frozenset[str]) -> None:
    if sources != sources_of(db, skill):
        at = {"skill": skill.name, "version": skill.version}
        db.execute(delete(provenance).filter_by(**at))
        if sources:
            db.execute(insert(provenance), [at | {"episode": source} for source in sources])
        raise_revision(db, skill.name)


def _insert(db: Connection, skill: Skill, via: Via) -> Skill:
    at = {"skill": skill.name, "version": skill.version}
    about = {
        "created_at": time.time(),
        "author": skill.author,
        "form": skill.form,
        "description": skill.description,
        "scope": dict(skill.scope),
        "digest": skill.digest,
        "executables": sorted(skill.executables),
        "via": via,
        "person_only": is_person_only(skill),
    }
    db.execute(insert(versions), at | about)
    db.execute(insert(files), [at | {"path": p, "content": c} for p, c in skill.files.items()])
    if skill.author != PERSON:
        db.execute(delete(learned_digests).filter_by(digest=about["digest"]))
        db.execute(insert(learned_digests), {"digest": about["digest"]})
    if skill.evidence:
        db.execute(insert(evidence), at | {"kind": GATE, "body": skill.evidence.model_dump()})
    raise_revision(db, skill.name)
    return skill
