"""When a person last approved each skill, and the rules that people have taught."""

from typing import NamedTuple

from sqlalchemy import delete, insert, or_, select

from etude.episodes.episode import Scope
from etude.skills.skill import PERSON
from etude.skills.strategy import FILE_NAME
from etude.store.repository import Repository, reads, writes
from etude.store.schema import evidence, files, skills, versions
from etude.store.skills import IN_USE

APPROVED = "approved"
"""A kind of evidence."""


class StoredRule(NamedTuple):
    name: str
    scope: Scope
    taught_at: float
    content: bytes


class ApprovalRepository(Repository):
    @writes
    def note(self, name: str, version: int, at: float) -> None:
        self._db.execute(delete(evidence).filter_by(skill=name, kind=APPROVED))
        row = {"skill": name, "version": version, "kind": APPROVED, "body": {"at": at}}
        self._db.execute(insert(evidence), row)

    @reads
    def latest(self, name: str) -> float:
        """Return when any version of a skill was last approved, or 0."""
        body = self._db.scalar(select(evidence.c.body).filter_by(skill=name, kind=APPROVED))
        return float(body["at"]) if body else 0

    @reads
    def rules(self) -> list[StoredRule]:
        """Return the active strategies that a person wrote or approved."""
        is_a_persons = or_(versions.c.author == PERSON, skills.c.state_set_by == PERSON)
        query = (
            select(skills.c.name, versions.c.scope, versions.c.created_at, files.c.content)
            .select_from(skills.join(versions).join(files))
            .where(IN_USE, is_a_persons, skills.c.state == "active", files.c.path == FILE_NAME)
        )
        return [StoredRule(*row) for row in self._db.execute(query)]
