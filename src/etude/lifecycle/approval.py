"""What a person decides about a skill. Learning again undoes none of it."""

from dataclasses import dataclass, replace

from sqlalchemy import Connection

from etude.errors import EtudeError
from etude.skills.call_graph import program_of
from etude.skills.program import function_name
from etude.skills.skill import PERSON, Skill, State
from etude.store.curations import carry_out, step_proposing
from etude.store.skills import find_skill, find_version, load_skills
from etude.store.versions import Head, HistoryEntry, head_of, history, move_head, set_mark

REFACTORING = "refactoring"
"""The author of the fragments that programs share."""


@dataclass(frozen=True)
class Approval:
    skill: Skill
    """As it is now."""
    proposal: int | None = None
    """The proposed version that was settled, if it was about one."""


def approve(db: Connection, name: str, version: int | None = None) -> Approval:
    """Make a skill active: with its proposed version if it has one, and otherwise as it is."""
    head = _head(db, name)
    proposal = _proposal(db, head, version)
    if step := step_proposing(db, name, proposal or head.version):
        carry_out(db, step)  # It is the text of a merge, which retires what it absorbs.
        head = _head(db, name)
    new = replace(head, state="active", state_set_by=PERSON)
    if proposal:
        new = replace(new, version=proposal, held=True)
    move_head(db, head, new)
    skill = find_skill(db, name)
    called = program_of(skill).callees if skill.form == "program" else ()
    for one in load_skills(db, state="candidate", form="program") if called else ():
        if one.author == REFACTORING and function_name(one.name) in called:
            approve(db, one.name)  # It holds code that was taken out of this skill.
    return Approval(skill, proposal)


def reject(db: Connection, name: str, version: int | None = None) -> Approval:
    """Turn down a skill's proposed version or, if it has none, the candidate itself."""
    head = _head(db, name)
    if proposal := _proposal(db, head, version):
        set_mark(db, name, proposal, "rejected")
        return Approval(find_skill(db, name), proposal)
    if head.state == "active":
        raise EtudeError(
            f"{name} is active, with no proposal to reject. `etude retire {name}` ends its use, "
            f"and `etude rollback {name}` returns to the version before."
        )
    return retire(db, name)


def retire(db: Connection, name: str) -> Approval:
    head = _head(db, name)
    move_head(db, head, replace(head, state="retired", state_set_by=PERSON))
    for entry in proposals(db, name):
        set_mark(db, name, entry.version, "superseded")
    return Approval(find_skill(db, name))


def roll_back(db: Connection, name: str, version: int | None = None) -> Approval:
    """Put another version to use, by default the one before. From then on learners only propose."""
    head = _head(db, name)
    if version is None and (version := previous_version(db, name, head.version)) is None:
        raise EtudeError(f"{name} has no earlier version. `etude retire {name}` ends its use.")
    target = find_version(db, name, version)
    if version != head.version:
        state = _state_with(head, target)
        new = replace(head, version=version, state=state, state_set_by=PERSON, held=True)
        move_head(db, head, new)
        if version < head.version:
            set_mark(db, name, head.version, "rolled back")
    return Approval(find_skill(db, name))


def proposals(db: Connection, name: str) -> list[HistoryEntry]:
    """The versions that wait for a person, newest first."""
    return [entry for entry in history(db, name) if entry.mark == "proposed"]


def previous_version(db: Connection, name: str, version: int) -> int | None:
    """The newest version before this one that was in use, and was not rolled back."""
    return next((e.version for e in history(db, name) if e.version < version and not e.mark), None)


def _state_with(head: Head, target: Skill) -> State:
    """Going back neither revives what a person retired, nor approves what the gate did not."""
    if (head.state, head.state_set_by) == ("retired", PERSON) or target.evidence is None:
        return head.state
    return "candidate" if target.evidence.lacks else "active"


def _head(db: Connection, name: str) -> Head:
    find_skill(db, name)
    head = head_of(db, name)
    assert head
    return head


def _proposal(db: Connection, head: Head, version: int | None) -> int | None:
    """The proposal that a decision is about, or None if it is about the version in use."""
    waiting = [entry.version for entry in proposals(db, head.name)]
    if version is None and len(waiting) > 1:
        listed = " and ".join(map(str, sorted(waiting)))
        raise EtudeError(f"{head.name} has proposed versions {listed}. Add the number of one.")
    if version is None:
        return next(iter(waiting), None)
    if version not in (*waiting, head.version):
        raise EtudeError(
            f"Version {version} of {head.name} is neither proposed nor in use. "
            f"`etude history {head.name}` lists them, and `etude rollback` returns to any."
        )
    return version if version in waiting else None
