"""What a person decides about a skill. Learning again undoes none of it."""

import time
from dataclasses import dataclass, replace

from etude.errors import EtudeError
from etude.lifecycle.curation import carry_out
from etude.skills.call_graph import program_of
from etude.skills.program import function_name
from etude.skills.skill import PERSON, Skill, State
from etude.store.clearances import CLEARED, Clearance
from etude.store.transaction import Transaction
from etude.store.versions import LAST_STATE, MONITOR, Head, HistoryEntry

REFACTORING = "refactoring"
"""The author of the fragments that programs share."""


@dataclass(frozen=True)
class Approval:
    skill: Skill
    """As it is now."""
    proposal: int | None = None
    """The proposed version that was settled, if it was about one."""
    private: str = ""
    """Why it was kept out of `skills/`, if it was."""
    stays_private: bool = False


def approve(db: Transaction, name: str, version: int | None = None) -> Approval:
    """Make a skill active: with its proposed version if it has one, and otherwise as it is.

    A person has read it, so that version is written to `skills/`, whatever its text. But a
    pipeline is mostly put to use unread, so it takes an approval for that alone.
    """
    head = _head(db, name)
    proposal = _proposal(db, head, version)
    if step := db.curations.proposing(name, proposal or head.version):
        carry_out(db, step)  # It is the text of a merge, which retires what it absorbs.
        head = _head(db, name)
    new = replace(head, state="active", state_set_by=PERSON)
    if proposal:
        new = replace(new, version=proposal, held=True)
    db.versions.move_head(head, new)
    db.approvals.note(name, new.version, time.time())
    skill = db.skills.find(name)
    private = db.clearances.private([name]).get(name, "")
    is_put_to_use = head.state != "active" or proposal is not None
    stays_private = skill.form == "pipeline" and is_put_to_use
    if not stays_private:
        db.clearances.save(name, new.version, Clearance(approved=True))
    called = program_of(skill).callees if skill.form == "program" else ()
    if called:
        for callee in db.skills.load(state="candidate", form="program"):
            if callee.author == REFACTORING and function_name(callee.name) in called:
                approve(db, callee.name)  # It holds code that was taken out of this skill.
    return Approval(skill, proposal, "" if proposal else private, stays_private)


def reject(db: Transaction, name: str, version: int | None = None) -> Approval:
    """Turn down a proposed version, or else the candidate itself. Other proposals still wait."""
    head = _head(db, name)
    if proposal := _proposal(db, head, version):
        db.versions.set_mark(name, proposal, "rejected")
        return Approval(db.skills.find(name), proposal)
    if head.state == "active":
        raise EtudeError(
            f"{name} is active, with no proposal to reject. `etude retire {name}` ends its use, "
            f"and `etude rollback {name}` returns to the version before."
        )
    db.versions.move_head(head, replace(head, state="retired", state_set_by=PERSON))
    return Approval(db.skills.find(name))


def retire(db: Transaction, name: str) -> Approval:
    head = _head(db, name)
    db.versions.move_head(head, replace(head, state="retired", state_set_by=PERSON))
    for entry in proposals(db, name):
        db.versions.set_mark(name, entry.version, "superseded")
    return Approval(db.skills.find(name))


def roll_back(db: Transaction, name: str, version: int | None = None) -> Approval:
    """Put another version to use, by default the one before. From then on learners only propose."""
    head = _head(db, name)
    if version is None and (version := previous_version(db, name, head.version)) is None:
        raise EtudeError(f"{name} has no earlier version. `etude retire {name}` ends its use.")
    target = db.skills.find_version(name, version)
    if version != head.version:
        db.versions.move_head(head, head_after_rollback(db, head, target))
        if version < head.version:
            db.versions.set_mark(name, head.version, "rolled back")
    return Approval(db.skills.find(name))


def proposals(db: Transaction, name: str) -> list[HistoryEntry]:
    """Return the versions that wait for a person, newest first."""
    return [entry for entry in db.versions.history(name) if entry.mark == "proposed"]


def previous_version(db: Transaction, name: str, version: int) -> int | None:
    """Return the newest version before this one that was in use, and was not rolled back."""
    return next(
        (e.version for e in db.versions.history(name) if e.version < version and not e.mark), None
    )


def head_after_rollback(db: Transaction, head: Head, target: Skill) -> Head:
    """Return a skill's head once it has gone back to `target`, in the state that this last had.

    Going back neither lifts a suspension, nor revives what a person retired.
    """
    moved = replace(head, version=target.version, held=True)
    if (head.state, head.state_set_by) in (("retired", PERSON), ("candidate", MONITOR)):
        return moved
    last = db.versions.finding(head.name, target.version, LAST_STATE)
    if last and (last["state"], last["state_set_by"]) == ("candidate", MONITOR):
        return replace(moved, state="candidate", state_set_by=MONITOR)
    is_known = last and last["state"] != "retired"
    state = last["state"] if is_known else _earned_state(db, head, target)
    return replace(moved, state=state, state_set_by=PERSON)


def _earned_state(db: Transaction, head: Head, target: Skill) -> State:
    """Return the state that the gate or a person gave a version, where none is recorded."""
    clearance = db.versions.finding(head.name, target.version, CLEARED)
    if clearance and clearance["approved"]:
        return "active"
    if target.evidence is None:
        return head.state
    return "candidate" if target.evidence.lacks else "active"


def _head(db: Transaction, name: str) -> Head:
    db.skills.find(name)
    head = db.versions.head(name)
    assert head
    return head


def _proposal(db: Transaction, head: Head, version: int | None) -> int | None:
    """Return the proposal that a decision is about, or None for the version in use."""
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
