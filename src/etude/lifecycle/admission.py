"""Taking in what learners and agents write, without undoing what a person decided."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from etude.errors import EtudeError
from etude.lifecycle.curation import CURATION
from etude.skills.call_graph import cycle_message, cycle_through
from etude.skills.folder import Contents, as_skill, check_name
from etude.skills.sanitise import disarm, is_loaded
from etude.skills.skill import PERSON, Draft, Evidence, Skill, State
from etude.store.skills import LearnedVersion
from etude.store.transaction import Transaction
from etude.store.versions import MONITOR, Head, HistoryEntry, Via

AdmissionChange = Literal["new", "revised", "unchanged", "proposed", "withdrawn"]

DECLINED = ("rejected", "rolled back")
RECENT_VERSIONS = 10  # In a busy library, each round may add one with a thousand sources


@dataclass(frozen=True)
class Admission:
    skill: Skill
    """The proposed version if there is a new one, and otherwise the version in use."""
    change: AdmissionChange


def learned_by(db: Transaction, learner: str) -> list[LearnedVersion]:
    """Return a learner's skills with their latest sources, as the one in use may be an edit."""
    return db.skills.learned_by(learner, RECENT_VERSIONS)


def names_in_use(db: Transaction) -> set[str]:
    """Return the names, in lower case too, since many file systems cannot hold both spellings."""
    return {form for name in db.skills.names() for form in (name, name.lower())}


def submit(db: Transaction, drafts: Sequence[Draft]) -> list[Admission]:
    """Store each draft as the next version of the skill of its name, if it differs."""
    return [_submit(db, draft) for draft in drafts]


def propose(db: Transaction, skill: Skill) -> Admission:
    """Store untested work: a new name as a candidate, and a known one as a proposed version.

    Raises EtudeError for files that could not be a skill's folder.
    """
    current = next(iter(db.skills.load(name=skill.name)), None)
    read, _ = as_skill(skill.name, Contents(skill.files), Path(skill.name))
    for path, content in skill.files.items():
        if is_loaded(path) and not (current and current.files.get(path) == content):
            raise EtudeError(
                f"{skill.name}/{path}: clients act on such a file when they load a skill, "
                "so only a person may write it. Use a path such as references/notes.md."
            )
    skill, _ = disarm(replace(skill, form=read.form), current)
    others = db.skills.load(state="active", form="program") if skill.form == "program" else []
    if others and (chain := cycle_through(skill, others)):
        raise EtudeError(cycle_message(chain))
    if current:
        return _propose(db, skill, "proposal", frozenset())
    if skill.name.lower() in names_in_use(db):
        raise EtudeError(f"A skill's name differs from {skill.name} only in case. Choose another.")
    head = Head(skill.name, 1, "candidate", skill.author, learner=skill.author)
    return Admission(db.versions.create_skill(head, skill, "proposal"), "new")


def withdraw(db: Transaction, names: Sequence[str]) -> list[Admission]:
    """Retire learned skills that the episodes no longer support.

    What a person holds or approved stays, and so does what a teammate learned from other episodes.
    """
    withdrawn = []
    for name in names:
        head = db.versions.head(name)
        if not head or head.held or head.state_set_by == PERSON or head.state == "retired":
            continue
        skill = db.skills.find(name)
        if not _learned_elsewhere(db, skill):
            db.versions.move_head(head, replace(head, state="retired"))
            withdrawn.append(Admission(replace(skill, state="retired"), "withdrawn"))
    return withdrawn


def _submit(db: Transaction, draft: Draft) -> Admission:
    check_name(draft.skill.name)
    skill, _ = disarm(draft.skill)
    state: State = "active" if skill.evidence and not skill.evidence.lacks else "candidate"
    learned = Head(skill.name, 1, state, skill.author, learner=skill.author, key=draft.key)
    head = db.versions.head(skill.name)
    if head is None:
        skill = db.versions.create_skill(learned, skill, "learning")
        db.versions.set_sources(skill, draft.sources)
        return Admission(skill, "new")
    current = db.skills.find(skill.name)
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
        db.versions.set_evidence(skill)
        if head.state_set_by == PERSON:
            learned = replace(head, key=draft.key)
    elif any(e.mark in DECLINED and e.holds(skill) for e in db.versions.history(skill.name)):
        return Admission(current, "unchanged")
    else:
        skill = db.versions.add(skill, "learning")
    db.versions.set_sources(skill, draft.sources)
    db.versions.move_head(head, replace(learned, version=skill.version))
    if head.state_set_by == MONITOR:  # For the report alone
        lacks = f"it is suspended, until `etude approve {skill.name}`"
        skill = replace(
            skill, evidence=(skill.evidence or Evidence()).model_copy(update={"lacks": lacks})
        )
    unchanged = same and learned.state == head.state
    return Admission(replace(skill, state=learned.state), "unchanged" if unchanged else "revised")


def _propose(db: Transaction, skill: Skill, via: Via, sources: frozenset[str]) -> Admission:
    """Store a version as a proposal, in place of its author's last one.

    Each author has one proposal waiting, and a person is not asked about anything twice.
    """
    entries = db.versions.history(skill.name)
    known = next((entry for entry in entries if entry.holds(skill)), None)
    skill = replace(skill, version=known.version) if known else db.versions.add(skill, via)
    if via == "learning" and (not known or known.author == skill.author):
        db.versions.set_evidence(skill)
        db.versions.set_sources(skill, sources)
    fresh = not known or known.mark == "superseded"
    if fresh or via == "learning":
        _supersede(db, skill, entries)
    if not fresh:
        return Admission(db.skills.find(skill.name), "unchanged")
    db.versions.set_mark(skill.name, skill.version, "proposed")
    return Admission(replace(skill, state="candidate"), "proposed")


def _supersede(db: Transaction, skill: Skill, entries: Sequence[HistoryEntry]) -> None:
    for entry in entries:
        if (entry.mark, entry.author) == ("proposed", skill.author) and not entry.holds(skill):
            db.versions.set_mark(skill.name, entry.version, "superseded")


def _knows_less(skill: Skill, state: State, current: Skill) -> bool:
    """Return whether a draft rests on less than the version in use."""
    ours, theirs = (s.evidence.support if s.evidence else 0 for s in (skill, current))
    return ours < theirs or (state, current.state) == ("candidate", "active")


def _learned_elsewhere(db: Transaction, skill: Skill) -> bool:
    """Return whether this version came through `skills/`, from another library's episodes."""
    pulled = (
        e.via == "pull" for e in db.versions.history(skill.name) if e.version == skill.version
    )
    return any(pulled) and not db.skills.sources_of(skill)
