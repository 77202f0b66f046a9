"""Finding and loading skills."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from sqlalchemy import (
    ColumnElement,
    Executable,
    Table,
    bindparam,
    delete,
    func,
    insert,
    literal,
    or_,
    select,
)

from etude.errors import EtudeError
from etude.skills.skill import Evidence, Form, Skill, State
from etude.store.repository import Repository, reads, writes
from etude.store.schema import (
    counters,
    evidence,
    files,
    marks,
    provenance,
    skills,
    versions,
)

GATE = "gate"
"""The kind of evidence that admission rests on."""

UPHEAVAL = "upheaval"
"""Names the last revision whose changes no skill's row tells of, such as an erasure."""
MAX_CHANGES = 5_000  # names, which must fit in one query

_REVISION = select(counters.c.value).where(counters.c.name == "skills")


def of_version(table: Table) -> ColumnElement[bool]:
    """Return the condition that joins a table to `versions`."""
    return (table.c.skill == versions.c.skill) & (table.c.version == versions.c.version)


IN_USE = versions.c.version == skills.c.version
EVERY_VERSION = skills.join(versions).outerjoin(
    evidence, of_version(evidence) & (evidence.c.kind == GATE)
)


def _queries(*conditions: ColumnElement[bool]) -> tuple[Executable, Executable]:
    """Return the queries for the versions that meet these conditions, and for their files."""
    about = select(versions, skills.c.state, evidence.c.body).select_from(EVERY_VERSION)
    contents = select(files).select_from(skills.join(versions).join(files, of_version(files)))
    return about.where(*conditions).order_by(skills.c.name), contents.where(*conditions).order_by(
        files.c.path
    )


# This runs once for each of thousands of skills, and building it costs more than running it.
_BY_NAME = _queries(IN_USE, skills.c.name == bindparam("name"))


def named(column: ColumnElement[str], names: Collection[str] | None) -> list[ColumnElement[bool]]:
    """Return the conditions that keep to these names. None stands for all."""
    return [] if names is None else [column.in_(names)]


_ACTIVE_PIPELINE = (
    select(skills.c.version)
    .join(versions)
    .where(IN_USE, skills.c.state == "active", versions.c.form == "pipeline")
    .where(skills.c.name == bindparam("name"))
)


@dataclass(frozen=True)
class LearnedVersion:
    """A skill that a learner made before."""

    name: str
    key: str
    sources: frozenset[str]


MAX_ALIKE = 50


class SkillRepository(Repository):
    """Skills as they are now, and the episodes that they came from."""

    @reads
    def revision(self) -> int:
        """Return a number that rises whenever any skill changes, for readers that keep copies."""
        return self._db.scalar(_REVISION) or 0

    @reads
    def changed_since(self, seen: int | None) -> list[str] | None:
        """Return the skills that changed after a revision, or None if all must be loaded again."""
        upheaval = self._db.scalar(select(counters.c.value).filter_by(name=UPHEAVAL)) or 0
        if seen is None or not upheaval <= seen <= self.revision():
            return None
        query = select(skills.c.name).where(skills.c.revision > seen).limit(MAX_CHANGES)
        names = list(self._db.scalars(query))
        return names if len(names) < MAX_CHANGES else None

    @reads
    def load(
        self,
        *,
        name: str | None = None,
        state: State | None = None,
        form: Form | None = None,
        among: Collection[str] | None = None,
    ) -> list[Skill]:
        """Return the current version of each skill, in the order of their names."""
        asked = [(skills.c.name, name), (skills.c.state, state), (versions.c.form, form)]
        wanted = [column == to for column, to in asked if to is not None]
        return self._load(_queries(IN_USE, *wanted, *named(skills.c.name, among)))

    @reads
    def find(self, name: str) -> Skill:
        """Return the current version of one skill. Raise EtudeError if there is none."""
        for skill in self._load(_BY_NAME, name=name):
            return skill
        near = get_close_matches(
            name, self._db.scalars(select(skills.c.name)).all(), n=1, cutoff=0.75
        )
        advice = f"Did you mean {near[0]}?" if near else "`etude skills` lists them."
        raise EtudeError(f"There is no skill named {name!r}. {advice}")

    @reads
    def find_version(self, name: str, version: int) -> Skill:
        """Return any version of a skill, with the skill's present state, or raise EtudeError."""
        if (
            version
            in self._db.scalars(select(versions.c.version).where(versions.c.skill == name)).all()
        ):
            return self._load(_queries(skills.c.name == name, versions.c.version == version))[0]
        self.find(name)
        raise EtudeError(f"{name} has no version {version}. `etude history {name}` lists them.")

    @reads
    def pending_proposals(self) -> set[str]:
        """Return the names of the skills with a proposed version that waits for a person."""
        return set(self._db.scalars(select(marks.c.skill).where(marks.c.mark == "proposed")))

    @reads
    def learned_pipelines_opening_with(self, openings: Sequence[bytes]) -> list[str]:
        """Return their names, but for those that are retired or that a person holds."""
        starts = (func.substr(files.c.content, 1, len(text)) == literal(text) for text in openings)
        is_learned = skills.c.learner.is_not(None) & ~skills.c.held & (skills.c.state != "retired")
        in_use = (files.c.skill == skills.c.name) & (files.c.version == skills.c.version)
        query = select(skills.c.name).where(is_learned, in_use, or_(*starts))
        return list(self._db.scalars(query.where(files.c.path == "pipeline.json")))

    @reads
    def sources_of(self, skill: Skill) -> frozenset[str]:
        """Return the ids of the episodes that this version came from."""
        c = provenance.c
        query = select(c.episode).where(c.skill == skill.name, c.version == skill.version)
        return frozenset(self._db.scalars(query))

    @reads
    def learned_by(self, learner: str, recent: int) -> list[LearnedVersion]:
        """Return a learner's skills, with the sources of the current and `recent` versions."""
        own = (skills.c.learner == learner, skills.c.key.is_not(None))
        sources: defaultdict[str, set[str]] = defaultdict(set)
        query = select(skills.c.name, provenance.c.episode).where(
            provenance.c.skill == skills.c.name
        )
        other, version = provenance.alias(), provenance.c.version
        latest = select(func.max(other.c.version)).where(other.c.skill == skills.c.name)
        is_recent = version > latest.correlate(skills).scalar_subquery() - recent
        for name, episode in self._db.execute(
            query.where(*own, is_recent | (version == skills.c.version))
        ):
            sources[name].add(episode)
        rows = self._db.execute(
            select(skills.c.name, skills.c.key).where(*own).order_by(skills.c.name)
        )
        return [LearnedVersion(name, key, frozenset(sources[name])) for name, key in rows]

    @reads
    def names(self, among: Collection[str] | None = None) -> list[str]:
        return list(self._db.scalars(select(skills.c.name).where(*named(skills.c.name, among))))

    @reads
    def held_names(self) -> frozenset[str]:
        """Return the names of the skills to which learners may only propose changes."""
        return frozenset(self._db.scalars(select(skills.c.name).where(skills.c.held)))

    @reads
    def every_source(self) -> defaultdict[tuple[str, int], set[str]]:
        """Return the ids of the episodes that each version came from, by name and version."""
        sources: defaultdict[tuple[str, int], set[str]] = defaultdict(set)
        for name, version, episode in self._db.execute(select(provenance)):
            sources[name, version].add(episode)
        return sources

    @reads
    def active_pipeline_version(self, name: str) -> int | None:
        """Return the version in use, if the skill is an active pipeline."""
        version: int | None = self._db.scalar(_ACTIVE_PIPELINE, {"name": name})
        return version

    @reads
    def retested_revision(self) -> int | None:
        """Return the revision at which the programs that call other skills were last tested."""
        revision: int | None = self._db.scalar(select(counters.c.value).filter_by(name="retested"))
        return revision

    @writes
    def set_retested_revision(self, revision: int) -> None:
        self._db.execute(delete(counters).filter_by(name="retested"))
        self._db.execute(insert(counters), {"name": "retested", "value": revision})

    @reads
    def with_key(self, pattern: str) -> list[Skill]:
        """Return the skills whose key is LIKE this pattern."""
        query = select(skills.c.name).where(skills.c.key.like(pattern))
        query = query.order_by(skills.c.name).limit(MAX_ALIKE)
        return [self.find(name) for name in self._db.scalars(query).all()]

    @reads
    def learned_from(self, episode: str) -> list[str]:
        """Return the skills of which some version came from this episode."""
        c = provenance.c
        return list(
            self._db.scalars(
                select(c.skill).where(c.episode == episode).distinct().order_by(c.skill)
            )
        )

    def _load(self, queries: tuple[Executable, Executable], **values: str) -> list[Skill]:
        about, of_files = queries
        contents: defaultdict[tuple[str, int], dict[str, bytes]] = defaultdict(dict)
        for name, version, path, content in self._db.execute(of_files, values):
            contents[name, version][path] = content
        return [
            Skill(
                name=row.skill,
                description=row.description,
                form=row.form,
                files=contents[row.skill, row.version],
                author=row.author,
                scope=row.scope,
                state=row.state,
                evidence=None if row.body is None else Evidence.model_validate(row.body),
                version=row.version,
                executables=frozenset(row.executables),
            )
            for row in self._db.execute(about, values)
        ]
