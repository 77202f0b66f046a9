"""What is left of a skill when the episodes that it came from are erased."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from etude.episodes.episode import Episode
from etude.skills.skill import PERSON, Skill, skill_markdown
from etude.store.transaction import Transaction
from etude.store.versions import FEEDBACK, Head, HistoryEntry

ERASED = "This skill was erased with the episodes that it came from."


@dataclass
class SkillLosses:
    versions: int = 0
    removed: list[str] = field(default_factory=list)
    """Skills that are gone, or of which only a person's decision is left."""


def is_only_an_opening(episode: Episode) -> bool:
    """Return whether an episode is no more than a user's first message.

    Many conversations start with the same words, so these must not bar the others.
    """
    return not episode.calls and sum(turn.role == "user" for turn in episode.turns) <= 1


def erase_orphaned_versions(db: Transaction, names: Sequence[str]) -> SkillLosses:
    """Erase these skills' versions whose episodes are gone, and return what was lost.

    What a person wrote stays, though it forgets the episodes.
    """
    losses, orphaned = SkillLosses(), db.erasure.orphaned_versions()
    for name in filter(orphaned.__contains__, names):
        head, entries = db.versions.head(name), db.versions.history(name)
        assert head
        numbers = [e.version for e in entries if e.version in orphaned[name] and e.author != PERSON]
        in_use = head.version in numbers
        if in_use and (earlier := _before_the_feedback(entries, head, numbers)):
            db.versions.move_head(head, replace(head, version=earlier))
            in_use = False
        if in_use:
            losses.removed.append(name)
        was_retired = head.state == "retired" and head.state_set_by == PERSON
        was_judged = any(e.mark == "rejected" or e.author == PERSON for e in entries)
        if in_use and not (was_retired or was_judged or head.held):
            losses.versions += len(entries)
            db.versions.delete_skill(name)
            continue
        if in_use:
            _leave_a_stub(db, head)
        losses.versions += len(numbers)
        db.erasure.erase_versions(name, numbers)
    db.erasure.erase_vectors(of_skills_too=losses.versions > 0)
    db.versions.raise_revision()
    return losses


def _before_the_feedback(
    entries: Sequence[HistoryEntry], head: Head, lost: Sequence[int]
) -> int | None:
    """Return the version to go back to, if the one in use came from feedback.

    An edit that came from feedback takes only itself away, and not the skill that it edited.
    """
    if not any((e.version, e.author) == (head.version, FEEDBACK) for e in entries):
        return None
    kept = (e.version for e in entries if not e.mark and e.version not in lost)
    return next((version for version in kept if version < head.version), None)


def _leave_a_stub(db: Transaction, head: Head) -> None:
    """Replace an erased skill with a retired stub.

    Without its row, what a person turned down would be learned anew, and be active at once.
    """
    files = {"SKILL.md": skill_markdown(head.name, ERASED, ERASED)}
    stub = Skill(head.name, ERASED, "guide", files, head.learner or head.state_set_by)
    version = db.versions.add(stub, "learning").version
    set_by = head.state_set_by if head.state == "retired" else stub.author
    retired = replace(head, version=version, state="retired", state_set_by=set_by, held=True)
    db.versions.move_head(head, retired)
