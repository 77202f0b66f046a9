"""Taking in what learners and agents write, without undoing what a person decided."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from sqlalchemy import Connection, func, select

from etude.errors import EtudeError
from etude.skills.call_graph import cycle_message, cycle_through
from etude.skills.folder import Contents, as_skill, check_name
from etude.skills.skill import PERSON, Draft, Evidence, Skill, State
from etude.skills.strict import disarm, is_loaded
from etude.store.curations import CURATION
from etude.store.schema import provenance, skills
from etude.store.skills import find_skill, load_skills, sources_of
from etude.store.versions import (
    MONITOR,
    Head,
    HistoryEntry,
    Via,
    add_version,
    create_skill,
    head_of,
    history,
    move_head,
    set_evidence,
    set_mark,
    set_sources,
)

AdmissionChange = Literal["new", "revised", "unchanged", "proposed", "withdrawn"]

DECLINED = ("rejected", "rolled back")
RECENT_VERSIONS = 10  # In a busy library, each round may add one with a thousand sources


@dataclass(frozen=True)
class Admission:
    skill: Skill
    """The proposed version if there is a new one, and otherwise the version in use."""
    change: AdmissionChange


@dataclass(frozen=True)
class LearnedVersion:
    """A skill that a learner made before."""

    name: str
    key: str
    sources: frozenset[str]


def learned_by(db: Connection, learner: str) -> list[LearnedVersion]:
    """With the sources of its latest versions too, since the one in use may be a person's edit."""
    own = (skills.c.learner == learner, skills.c.key.is_not(None))
    sources: defaultdict[str, set[str]] = defaultdict(set)
    query = select(skills.c.name, provenance.c.episode).where(provenance.c.skill == skills.c.name)
    other, version = provenance.alias(), provenance.c.version
    latest = select(func.max(other.c.version)).where(other.c.skill == skills.c.name)
    is_recent = version > latest.correlate(skills).scalar_subquery() - RECENT_VERSIONS
    for name, episode in db.execute(query.where(*own, is_recent | (version == skills.c.version))):
        sources[name].add(episode)
    rows = db.execute(select(skills.c.name, skills.c.key).where(*own).order_by(skills.c.name))
    return [LearnedVersion(name, key, frozenset(sources[name])) for name, key in rows]


def names_in_use(db: Connection) -> set[str]:
    """In lower case too, since many file systems cannot hold both spellings."""
    return {form for name in db.scalars(select(skills.c.name)) for form in (name, name.lower())}


def submit(db: Connection, drafts: Sequence[Draft]) -> list[Admission]:
    """Store each draft as the next version of the skill of its name, if it differs."""
    return [_submit(db, draft) for draft in drafts]


def propose(db: Connection, skill: Skill) -> Admission:
    """Store untested work: a new name as a candidate, and a known one as a proposed version.

    Raises EtudeError for files that could not be a skill's folder.
    """
    current = next(iter(load_skills(db, name=skill.name)), None)
    read, _ = as_skill(skill.name, Contents(skill.files), Path(skill.name))
    for path, content in skill.files.items():
        if is_loaded(path) and not (current and current.files.get(path) == content):
            raise EtudeError(
                f"{skill.name}/{path}: clients act on such a file when they load a skill, "
                "so only a person may write it. Use a path such as references/notes.md."
            )
    skill, _ = disarm(replace(skill, form=read.form), current)
    others = load_skills(db, state="active", form="program") if skill.form == "program" else []
    if others and (chain := cycle_through(skill, others)):
        raise EtudeError(cycle_message(chain))
    if current:
        return _propose(db, skill, "proposal", frozenset())
    if skill.name.lower() in names_in_use(db):
        raise EtudeError(f"A skill's name differs from {skill.name} only in case. Choose another.")
    head = Head(skill.name, 1, "candidate", skill.author, learner=skill.author)
    return Admission(create_skill(db, head, skill, "proposal"), "new")


def withdraw(db: Connection, names: Sequence[str]) -> list[Admission]:
    """Retire learned skills that the episodes no longer support.

    What a person holds or approved stays, and so does what a teammate learned from other episodes.
    """
    withdrawn = []
    for name in names:
        head = head_of(db, name)
        if not head or head.held or head.state_set_by == PERSON or head.state == "retired":
            continue
        skill = find_skill(db, name)
        if not _learned_elsewhere(db, skill):
            move_head(db, head, replace(head, state="retired"))
            withdrawn.append(Admission(replace(skill, state="retired"), "withdrawn"))
    return withdrawn


def _submit(db: Connection, draft: Draft) -> Admission:
    check_name(draft.skill.name)
    skill, _ = disarm(draft.skill)
    state: State = "active" if skill.evidence and not skill.evidence.lacks else "candidate"
    learned = Head(skill.name, 1, state, skill.author, learner=skill.author, key=draft.key)
    head = head_of(db, skill.name)
    if head is None:
        skill = create_skill(db, learned, skill, "learning")
        set_sources(db, skill, draft.sources)
        return Admission(skill, "new")
    current = find_skill(db, skill.name)
    same = (current.digest, current.scope) == (skill.digest, skill.scope)
    if head.state == "retired" and head.state_set_by in (PERSON, CURATION):
        return Admission(current, "unchanged")
    if head.held or head.learner != skill.author:
        return _propose(db, skill, "learning", draft.sources)
    if _knows_less(skill, state, current) and _learned_elsewhere(db, current):
        return Admission(current, "unchanged")
    if head.state_set_by == MONITOR:
        learned = replace(learned, state="candidate", state_set_by=MONITOR)
    if same:
        skill = replace(skill, version=head.version)
        set_evidence(db, skill)
        if head.state_set_by == PERSON:
            learned = replace(head, key=draft.key)
    elif any(e.mark in DECLINED and e.holds(skill) for e in history(db, skill.name)):
        return Admission(current, "unchanged")
    else:
        skill = add_version(db, skill, "learning")
    set_sources(db, skill, draft.sources)
    move_head(db, head, replace(learned, version=skill.version))
    if head.state_set_by == MONITOR:  # For the report alone
        lacks = f"it is suspended, until `etude approve {skill.name}`"
        skill = replace(
            skill, evidence=(skill.evidence or Evidence()).model_copy(update={"lacks": lacks})
        )
    unchanged = same and learned.state == head.state
    return Admission(replace(skill, state=learned.state), "unchanged" if unchanged else "revised")


def _propose(db: Connection, skill: Skill, via: Via, sources: frozenset[str]) -> Admission:
    """Each author has one proposal waiting, and a person is not asked about anything twice."""
    entries = history(db, skill.name)
    known = next((entry for entry in entries if entry.holds(skill)), None)
    skill = replace(skill, version=known.version) if known else add_version(db, skill, via)
    if via == "learning" and (not known or known.author == skill.author):
        set_evidence(db, skill)
        set_sources(db, skill, sources)
    fresh = not known or known.mark == "superseded"
    if fresh or via == "learning":
        _supersede(db, skill, entries)
    if not fresh:
        return Admission(find_skill(db, skill.name), "unchanged")
    set_mark(db, skill.name, skill.version, "proposed")
    return Admission(replace(skill, state="candidate"), "proposed")


def _supersede(db: Connection, skill: Skill, entries: Sequence[HistoryEntry]) -> None:
    for entry in entries:
        if (entry.mark, entry.author) == ("proposed", skill.author) and not entry.holds(skill):
            set_mark(db, skill.name, entry.version, "superseded")


def _knows_less(skill: Skill, state: State, current: Skill) -> bool:
    """Whether a draft rests on less than the version in use."""
    ours, theirs = (s.evidence.support if s.evidence else 0 for s in (skill, current))
    return ours < theirs or (state, current.state) == ("candidate", "active")


def _learned_elsewhere(db: Connection, skill: Skill) -> bool:
    """Whether this version came through `skills/`, from episodes that are not in this library."""
    pulled = (e.via == "pull" for e in history(db, skill.name) if e.version == skill.version)
    return any(pulled) and not sources_of(db, skill)
