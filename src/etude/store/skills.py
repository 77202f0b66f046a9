"""Reading skills from the database."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from difflib import get_close_matches

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Table,
    bindparam,
    func,
    literal,
    or_,
    select,
)

from etude.errors import EtudeError
from etude.skills.skill import Evidence, Form, Skill, State
from etude.store.schema import counters, evidence, files, marks, provenance, skills, versions

GATE = "gate"
"""The kind of evidence that admission rests on."""

UPHEAVAL = "upheaval"
"""Names the last revision whose changes no skill's row tells of, such as an erasure."""
MAX_CHANGES = 5_000  # names, which must fit in one query

_REVISION = select(counters.c.value).where(counters.c.name == "skills")


def of_version(table: Table) -> ColumnElement[bool]:
    """The condition that joins a table to `versions`."""
    return (table.c.skill == versions.c.skill) & (table.c.version == versions.c.version)


IN_USE = versions.c.version == skills.c.version
EVERY_VERSION = skills.join(versions).outerjoin(
    evidence, of_version(evidence) & (evidence.c.kind == GATE)
)


def _queries(*conditions: ColumnElement[bool]) -> tuple[Executable, Executable]:
    """For the versions that meet conditions on `skills` and `versions`, and for their files."""
    about = select(versions, skills.c.state, evidence.c.body).select_from(EVERY_VERSION)
    contents = select(files).select_from(skills.join(versions).join(files, of_version(files)))
    return about.where(*conditions).order_by(skills.c.name), contents.where(*conditions).order_by(
        files.c.path
    )


# This runs once for each of thousands of skills, and building it costs more than running it.
_BY_NAME = _queries(IN_USE, skills.c.name == bindparam("name"))


def revision(db: Connection) -> int:
    """Rises whenever any skill changes, so that a reader can keep what it has loaded."""
    return db.scalar(_REVISION) or 0


def changed_since(db: Connection, seen: int | None) -> list[str] | None:
    """The skills that changed after a revision. With None, a reader has to load them all again."""
    upheaval = db.scalar(select(counters.c.value).filter_by(name=UPHEAVAL)) or 0
    if seen is None or not upheaval <= seen <= revision(db):
        return None
    query = select(skills.c.name).where(skills.c.revision > seen).limit(MAX_CHANGES)
    names = list(db.scalars(query))
    return names if len(names) < MAX_CHANGES else None


def named(column: ColumnElement[str], names: Collection[str] | None) -> list[ColumnElement[bool]]:
    """The conditions that keep to these names. None stands for all."""
    return [] if names is None else [column.in_(names)]


def load_skills(
    db: Connection,
    *,
    name: str | None = None,
    state: State | None = None,
    form: Form | None = None,
    among: Collection[str] | None = None,
) -> list[Skill]:
    """The current version of each skill, by name."""
    asked = [(skills.c.name, name), (skills.c.state, state), (versions.c.form, form)]
    wanted = [column == to for column, to in asked if to is not None]
    return _load(db, _queries(IN_USE, *wanted, *named(skills.c.name, among)))


def find_skill(db: Connection, name: str) -> Skill:
    """The current version of one skill. Raises EtudeError if there is none."""
    for skill in _load(db, _BY_NAME, name=name):
        return skill
    near = get_close_matches(name, db.scalars(select(skills.c.name)).all(), n=1, cutoff=0.75)
    advice = f"Did you mean {near[0]}?" if near else "`etude skills` lists them."
    raise EtudeError(f"There is no skill named {name!r}. {advice}")


def find_version(db: Connection, name: str, version: int) -> Skill:
    """Any version of a skill, with the skill's present state. Or raises EtudeError."""
    if version in db.scalars(select(versions.c.version).where(versions.c.skill == name)).all():
        return _load(db, _queries(skills.c.name == name, versions.c.version == version))[0]
    find_skill(db, name)
    raise EtudeError(f"{name} has no version {version}. `etude history {name}` lists them.")


def pending_proposals(db: Connection) -> set[str]:
    """The names of the skills with a proposed version that waits for a person."""
    return set(db.scalars(select(marks.c.skill).where(marks.c.mark == "proposed")))


def learned_pipelines_opening_with(db: Connection, openings: Sequence[bytes]) -> list[str]:
    """Return their names, but for those that are retired or that a person holds."""
    starts = (func.substr(files.c.content, 1, len(one)) == literal(one) for one in openings)
    is_learned = skills.c.learner.is_not(None) & ~skills.c.held & (skills.c.state != "retired")
    in_use = (files.c.skill == skills.c.name) & (files.c.version == skills.c.version)
    query = select(skills.c.name).where(is_learned, in_use, or_(*starts))
    return list(db.scalars(query.where(files.c.path == "pipeline.json")))


def sources_of(db: Connection, skill: Skill) -> frozenset[str]:
    """The ids of the episodes that this version came from."""
    c = provenance.c
    query = select(c.episode).where(c.skill == skill.name, c.version == skill.version)
    return frozenset(db.scalars(query))


def _load(db: Connection, queries: tuple[Executable, Executable], **values: str) -> list[Skill]:
    about, of_files = queries
    contents: defaultdict[tuple[str, int], dict[str, bytes]] = defaultdict(dict)
    for name, version, path, content in db.execute(of_files, values):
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
        for row in db.execute(about, values)
    ]
