"""Lists of skills and episodes for a person to page through. No skill's files are loaded."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, func, literal, select, union_all

from etude.episodes.episode import Scope
from etude.skills.skill import Evidence, Form, State
from etude.skills.standard import MAIN_FILE
from etude.store.curations import CurationStep, steps_with
from etude.store.episodes import EpisodeSummary, summaries
from etude.store.schema import (
    episodes,
    evidence,
    files,
    marks,
    provenance,
    skills,
    uses,
    versions,
)
from etude.store.skills import EVERY_VERSION, IN_USE, of_version
from etude.text.tokens import fold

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


def matching_skills(db: Connection, search: str = "") -> list[tuple[str, State, Form]]:
    """Those that hold every word: first in their name, then in their description, then text."""
    query = select(skills.c.name, skills.c.state, versions.c.form).where(IN_USE)
    query = query.select_from(skills.join(versions))
    words = search.split()[:MAX_WORDS]
    if not words:
        return [(name, state, form) for name, state, form in db.execute(query.order_by("name"))]
    texts = query.with_only_columns(skills.c.name, files.c.content)
    texts = texts.where(of_version(files), files.c.path == MAIN_FILE)
    sought = [word.encode(errors="replace").lower() for word in words]
    mentions = {
        name for name, text in db.execute(texts) if all(map(text.lower().__contains__, sought))
    }
    folded, ranked = [fold(word) for word in words], []
    for name, state, form, description in db.execute(query.add_columns(versions.c.description)):
        places = fold(name), fold(f"{name} {description}")
        hits = [all(word in place for word in folded) for place in places]
        hits = [places[0] == "-".join(folded), *hits, name in mentions]
        if any(hits):
            ranked.append((hits.index(True), name, state, form))
    return [(name, state, form) for _, name, state, form in sorted(ranked)]


def listed(db: Connection, names: Sequence[str]) -> list[ListedSkill]:
    """In the order asked for."""
    c = versions.c
    about = c.skill, c.form, c.version, c.author, c.description, c.scope
    query = select(*about, evidence.c.body).select_from(EVERY_VERSION)
    query = query.where(IN_USE, skills.c.name.in_(names))
    found = {
        name: ListedSkill(name, form, version, author, text, scope, body and Evidence(**body))
        for name, form, version, author, text, scope, body in db.execute(query)
    }
    return [found[name] for name in names if name in found]


def times_called_for(db: Connection) -> Counter[str]:
    """By name, its uses and withheld uses. An index holds this, so it is quick to sort by."""
    query = select(uses.c.skill, func.count().label("times")).group_by(uses.c.skill)
    return Counter({row.skill: row.times for row in db.execute(query)})


def waiting(db: Connection) -> list[tuple[str, int] | CurationStep]:
    """What waits for a person: proposed versions, candidates, and steps of curation with no text.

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
    rows = db.execute(union_all(proposed, candidates).order_by("rank", "created_at", "skill"))
    steps = (
        CurationStep(**row.step, number=row.id)
        for row in db.execute(steps_with("status", "planned"))
    )
    return [*((row.skill, row.version) for row in rows), *(s for s in steps if not s.rewrite)]


def learned_from(db: Connection, episode: str) -> list[str]:
    """The skills of which some version came from this episode."""
    c = provenance.c
    return list(
        db.scalars(select(c.skill).where(c.episode == episode).distinct().order_by(c.skill))
    )


def episodes_matching(
    db: Connection,
    start: int,
    count: int,
    *,
    search: str = "",
    outcomes: Sequence[bool | None] = (),
    source_of: str = "",
    used_by: str = "",
) -> tuple[int, list[EpisodeSummary]]:
    """How many there are, and some of them, newest first. A search is of their tasks and ids.

    Sources are those of any version, since an edit has none. With `used_by` too, either will do.
    """
    c = episodes.c
    wanted: list[ColumnElement[bool]] = [c.success.is_(outcome) for outcome in outcomes]
    wanted += [_holds(c.task, word) | (c.id == word) for word in search.split()[:MAX_WORDS]]
    sources = select(provenance.c.episode).filter_by(skill=source_of)
    served = select(uses.c.episode).filter_by(skill=used_by, withheld=False)
    if source_of or used_by:
        wanted.append(c.id.in_(union_all(sources, served)))
    total = db.scalar(select(func.count()).select_from(episodes).where(*wanted)) or 0
    return total, summaries(db, *wanted, start=start, count=count)


def _holds(text: ColumnElement[str], word: str) -> ColumnElement[bool]:
    return text.icontains(word[:200], autoescape=True)  # which ignores the case of A to Z alone
