"""Changing skills in the database. A version is written once, and only its evidence changes."""

import time
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from sqlalchemy import bindparam, delete, func, insert, select, update

from etude.episodes.episode import Scope
from etude.skills.origin import Origin
from etude.skills.restrictions import is_person_only
from etude.skills.skill import PERSON, Evidence, Skill, State
from etude.store.repository import Repository, reads, writes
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
from etude.store.skills import EVERY_VERSION, GATE, UPHEAVAL, named, of_version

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


EXPORTED = "exported"
LAST_STATE = "last state"
"""The kind of finding that says on what terms a version was in use, when another replaced it."""
ORIGIN = "origin"
"""The kind of finding that says where a skill came from. At most one of its versions has it."""


class VersionRepository(Repository):
    """The versions of each skill, and its head: which one is in use, and on what terms."""

    @reads
    def head(self, name: str) -> Head | None:
        row = self._db.execute(_HEAD, {"name": name}).first()
        return None if row is None else Head(**row._asdict())

    @reads
    def heads(self) -> dict[str, Head]:
        return {row.name: Head(**row._asdict()) for row in self._db.execute(_HEADS)}

    @reads
    def history(self, name: str) -> list[HistoryEntry]:
        """Return every version of a skill, newest first."""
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
                version,
                at,
                author,
                via,
                digest,
                scope,
                mark,
                body and Evidence.model_validate(body),
            )
            for version, at, author, via, digest, scope, mark, body in self._db.execute(query)
        ]

    @writes
    def raise_revision(self, name: str | None = None) -> None:
        """Note a change to one skill. With no name, any may have changed or gone."""
        if not self._db.execute(_RISE).rowcount:
            self._db.execute(insert(counters), {"name": "skills", "value": 1})
        if name is None:
            self._db.execute(delete(counters).filter_by(name=UPHEAVAL))
            self._db.execute(insert(counters).values(name=UPHEAVAL, value=_REVISION))
        else:
            self._db.execute(_STAMP, {"skill": name})

    @writes
    def create_skill(self, head: Head, skill: Skill, via: Via) -> Skill:
        self._db.execute(insert(skills), asdict(head))
        return self._insert(replace(skill, version=head.version, state=head.state), via)

    @writes
    def add(self, skill: Skill, via: Via) -> Skill:
        """Store the next version of a skill, without putting it to use."""
        newest = self._db.scalar(_NEWEST, {"name": skill.name}) or 0
        return self._insert(replace(skill, version=newest + 1), via)

    @writes
    def move_head(self, old: Head, new: Head) -> None:
        if new != old:
            self._db.execute(update(skills).where(skills.c.name == new.name), asdict(new))
            self.set_mark(new.name, new.version, None)
        if new.version != old.version and self._exists(old.name, old.version):
            terms = {"state": old.state, "state_set_by": old.state_set_by}
            self.set_finding(old.name, old.version, LAST_STATE, terms)

    @writes
    def set_mark(self, name: str, version: int, mark: Mark | None) -> None:
        self._db.execute(delete(marks).filter_by(skill=name, version=version))
        if mark:
            self._db.execute(insert(marks), {"skill": name, "version": version, "mark": mark})
        self.raise_revision(name)

    @writes
    def set_evidence(self, skill: Skill) -> None:
        """Make the stored evidence of this version equal to the skill's."""
        at = {"skill": skill.name, "version": skill.version, "kind": GATE}
        body = skill.evidence and skill.evidence.model_dump()
        if body != self._db.scalar(select(evidence.c.body).filter_by(**at)):
            self._db.execute(delete(evidence).filter_by(**at))
            if body:
                self._db.execute(insert(evidence), at | {"body": body})
            self.raise_revision(skill.name)

    @reads
    def finding(self, name: str, version: int, kind: str) -> Any:
        """Return what was found about a version after the gate, or None. No folder records it."""
        return self._db.scalar(
            select(evidence.c.body).filter_by(skill=name, version=version, kind=kind)
        )

    @writes
    def set_finding(self, name: str, version: int, kind: str, body: object) -> None:
        at = {"skill": name, "version": version, "kind": kind}
        self._db.execute(delete(evidence).filter_by(**at))
        self._db.execute(insert(evidence), at | {"body": body})

    @writes
    def set_sources(self, skill: Skill, sources: frozenset[str]) -> None:
        if sources != self._owner.skills.sources_of(skill):
            at = {"skill": skill.name, "version": skill.version}
            self._db.execute(delete(provenance).filter_by(**at))
            if sources:
                self._db.execute(
                    insert(provenance), [at | {"episode": source} for source in sources]
                )
            self.raise_revision(skill.name)

    @writes
    def delete_skill(self, name: str) -> None:
        """Delete a skill with all of its versions."""
        self._db.execute(delete(skills).filter_by(name=name))

    @reads
    def findings(self, kind: str) -> dict[tuple[str, int], Any]:
        """Return every finding of one kind, by name and version, the earlier versions first."""
        c = evidence.c
        rows = self._db.execute(
            select(c.skill, c.version, c.body).filter_by(kind=kind).order_by(c.version)
        )
        return {(name, version): body for name, version, body in rows}

    @reads
    def candidates_set_by(self, setter: str) -> dict[str, int]:
        """Return the version in use of each skill that `setter` made a candidate, by name."""
        query = select(skills.c.name, skills.c.version).filter_by(
            state="candidate", state_set_by=setter
        )
        return {row.name: row.version for row in self._db.execute(query)}

    @reads
    def names_by_digest(self) -> dict[str, str]:
        """Return the name of the skill that each version's digest belongs to."""
        return {
            row.digest: row.skill
            for row in self._db.execute(select(*versions.c["digest", "skill"]))
        }

    @reads
    def was_learned(self, digest: str) -> bool:
        """Return whether a learner ever wrote this content, even if it was erased since."""
        return self._db.scalar(select(learned_digests).filter_by(digest=digest)) is not None

    @writes
    def note_export(self, written: Iterable[Skill]) -> None:
        known = self.exported()
        present = set(map(tuple, self._db.execute(select(versions.c.skill, versions.c.version))))
        for skill in written:
            if skill.name not in known and (skill.name, skill.version) in present:
                self.set_finding(skill.name, skill.version, EXPORTED, {})

    @reads
    def exported(self) -> set[str]:
        """Return the skills of which any version has been written where a client reads it."""
        return set(self._db.scalars(select(evidence.c.skill).where(evidence.c.kind == EXPORTED)))

    @reads
    def origins(self, names: Collection[str] | None = None) -> dict[str, Origin]:
        """Return where each skill was added from, by name. None stands for all skills."""
        c = evidence.c
        query = select(c.skill, c.body).where(c.kind == ORIGIN, *named(c.skill, names))
        return {name: Origin.model_validate(body) for name, body in self._db.execute(query)}

    @writes
    def set_origin(self, name: str, origin: Origin | None) -> None:
        if origin != self.origins([name]).get(name):
            self._db.execute(delete(evidence).filter_by(skill=name, kind=ORIGIN))
            if origin and (head := self.head(name)):
                self.set_finding(name, head.version, ORIGIN, origin.model_dump())
            self.raise_revision(name)

    def _exists(self, name: str, version: int) -> bool:
        query = select(versions.c.version).filter_by(skill=name, version=version)
        return self._db.scalar(query) is not None

    def _insert(self, skill: Skill, via: Via) -> Skill:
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
        self._db.execute(insert(versions), at | about)
        self._db.execute(
            insert(files), [at | {"path": p, "content": c} for p, c in skill.files.items()]
        )
        if skill.author != PERSON:
            self._db.execute(delete(learned_digests).filter_by(digest=about["digest"]))
            self._db.execute(insert(learned_digests), {"digest": about["digest"]})
        if skill.evidence:
            self._db.execute(
                insert(evidence), at | {"kind": GATE, "body": skill.evidence.model_dump()}
            )
        self.raise_revision(skill.name)
        return skill
