"""Lists of skills to search and page through, which load less than whole skills."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import literal, select, union_all

from etude.episodes.episode import Scope
from etude.skills.skill import Evidence, Form, State
from etude.skills.standard import MAIN_FILE
from etude.store.curations import CurationStep, steps_with
from etude.store.repository import Repository, reads
from etude.store.schema import evidence, files, marks, skills, versions
from etude.store.skills import EVERY_VERSION, IN_USE, named, of_version
from etude.text.search import search_terms, searchable

MAX_WORDS = 20
"""Of a search. Those after it are passed over."""


@dataclass(frozen=True)
class ListedSkill:
    name: str
    form: Form
    version: int
    author: str
    description: str
    scope: Scope
    evidence: Evidence | None


class OfferedSkill(NamedTuple):
    name: str
    description: str
    scope: Scope
    digest: str
    form: Form


class OfferedFile(NamedTuple):
    name: str
    created_at: float
    author: str
    state_set_by: str
    scope: Scope
    content: bytes
    version: int


_IS_OFFERED = IN_USE & (skills.c.state == "active") & ~versions.c.person_only


class CatalogueRepository(Repository):
    """Listings of skills, for people and for search."""

    @reads
    def search(self, search: str = "") -> list[tuple[str, State, Form]]:
        """Return the skills that hold every word: in their name, then description, then text."""
        query = select(skills.c.name, skills.c.state, versions.c.form).where(IN_USE)
        query = query.select_from(skills.join(versions))
        terms = search_terms(search)[:MAX_WORDS]
        if not terms:
            return [
                (name, state, form)
                for name, state, form in self._db.execute(query.order_by("name"))
            ]
        about = skills.c.name, skills.c.state, versions.c.form, versions.c.description
        texts = query.with_only_columns(*about, files.c.content)
        texts = texts.where(of_version(files), files.c.path == MAIN_FILE)
        as_a_name, ranked = "-".join(searchable(search).split()), []
        for name, state, form, description, content in self._db.execute(texts):
            folded_name = searchable(name)
            heading = f"{folded_name} {form} {searchable(description)}"
            text = f"{heading} {searchable(content.decode(errors='replace'))}"
            if all(term in text for term in terms):
                hits = [all(term in place for term in terms) for place in (folded_name, heading)]
                rank = [folded_name == as_a_name, *hits, True].index(True)
                ranked.append((rank, name, state, form))
        return [(name, state, form) for _, name, state, form in sorted(ranked)]

    @reads
    def listed(self, names: Sequence[str]) -> list[ListedSkill]:
        """Return these skills without their files, in the order asked for."""
        c = versions.c
        about = c.skill, c.form, c.version, c.author, c.description, c.scope
        query = select(*about, evidence.c.body).select_from(EVERY_VERSION)
        query = query.where(IN_USE, skills.c.name.in_(names))
        found = {
            name: ListedSkill(name, form, version, author, text, scope, body and Evidence(**body))
            for name, form, version, author, text, scope, body in self._db.execute(query)
        }
        return [found[name] for name in names if name in found]

    @reads
    def waiting(self) -> list[tuple[str, int] | CurationStep]:
        """Return what waits for a person: proposals, candidates, and curation with no text.

        Each kind is oldest first. A version is given as its skill's name and its number.
        """
        c = versions.c
        proposed = (
            select(literal(0).label("rank"), c.created_at, c.skill, c.version)
            .join(marks, of_version(marks))
            .where(marks.c.mark == "proposed")
        )
        candidates = (
            select(literal(1), c.created_at, c.skill, c.version)
            .join(skills)
            .where(IN_USE, skills.c.state == "candidate")
        )
        rows = self._db.execute(
            union_all(proposed, candidates).order_by("rank", "created_at", "skill")
        )
        steps = (
            CurationStep(**row.step, number=row.id)
            for row in self._db.execute(steps_with("status", "planned"))
        )
        return [*((row.skill, row.version) for row in rows), *(s for s in steps if not s.rewrite)]

    @reads
    def offered(self, names: Sequence[str] | None, form: Form | None) -> list[OfferedSkill]:
        """Return the active skills that a model may be shown. None stands for any."""
        c = versions.c
        query = select(c.skill, c.description, c.scope, c.digest, c.form).join(skills)
        query = query.where(_IS_OFFERED, *named(c.skill, names))
        if form:
            query = query.where(c.form == form)
        return [OfferedSkill(*row) for row in self._db.execute(query)]

    @reads
    def offered_files(self, path: str) -> list[OfferedFile]:
        """Return the file at `path` of each active skill that a model may be shown, by name."""
        c = versions.c
        about = c.skill, c.created_at, c.author, skills.c.state_set_by, c.scope, files.c.content
        query = select(*about, c.version).order_by(c.skill)
        query = query.select_from(skills.join(versions).join(files, of_version(files)))
        return [
            OfferedFile(*row)
            for row in self._db.execute(query.where(_IS_OFFERED, files.c.path == path))
        ]

    @reads
    def main_texts(self, names: Sequence[str]) -> dict[str, str]:
        """Return the SKILL.md of each version in use, by name."""
        c = files.c
        current = (c.skill == skills.c.name) & (c.version == skills.c.version)
        query = select(c.skill, c.content).join(skills, current)
        rows = self._db.execute(query.where(c.skill.in_(names), c.path == MAIN_FILE))
        return {name: content.decode(errors="replace") for name, content in rows}
