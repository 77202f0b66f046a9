"""Planning, applying and undoing the steps of curation, without losing a person's decision."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from etude.errors import EtudeError
from etude.skills.skill import PERSON, Skill
from etude.store.curations import CurationKind, CurationMove, CurationStatus, CurationStep, Terms
from etude.store.transaction import Transaction
from etude.store.versions import Head, Mark

CURATION = "curation"
"""Who wrote a version, or set a state, for `etude curate`."""


@dataclass(frozen=True)
class Intent:
    """A step that is not stored yet."""

    kind: CurationKind
    reason: str
    retired: Sequence[Skill] = ()
    keeper: Skill | None = None
    """As it is stored or, with version 0, as it is to become."""
    sources: frozenset[str] = frozenset()
    restored: Sequence[CurationMove] = ()


def is_persons(head: Head, author: str) -> bool:
    """Return whether a person wrote, edited, approved or rolled back this skill."""
    return PERSON in (author, head.state_set_by) or (head.held and author != CURATION)


def file_plan(db: Transaction, intents: Sequence[Intent]) -> list[CurationStep]:
    """Make these the planned steps. One that was planned before keeps its number."""
    wanted = set(map(_mark_of_intent, intents))
    kept: dict[object, CurationStep] = {}
    for step in db.curations.load("planned", "rejected"):
        if step.status == "rejected":
            db.curations.save(step)  # Its text may be proposed again, which must not revive it.
        elif _mark_of_step(step) in wanted and not obstacle(db, step):
            kept[_mark_of_step(step)] = step
        else:
            _drop(db, step, "lapsed")
    filed = []
    for intent in intents:
        if old := kept.get(_mark_of_intent(intent)):
            fresh = {"reason": intent.reason, "at": time.time()}
            filed.append(db.curations.save(old.model_copy(update=fresh)))
        else:
            filed.append(db.curations.save(_as_step(db, intent)))
    return sorted(filed, key=lambda step: step.number)


def obstacle(db: Transaction, step: CurationStep) -> str | None:
    """Return why a planned step can no longer be applied as it was shown, or None."""
    for move in step.moves:
        if db.curations.terms_of(move.name) != move.before:
            return f"{move.name} has changed since the plan was made"
        entry = db.curations.entry(move.name, move.after)
        is_proposal = move == step.rewrite and not step.is_new
        if not entry or (is_proposal and entry.mark != "proposed"):
            return f"the version planned for {move.name} was erased or superseded"
    return None


def carry_out(db: Transaction, step: CurationStep, run: int | None = None) -> CurationStep:
    """Apply a step. Raise EtudeError, and change nothing, if the library has moved on."""
    if cause := obstacle(db, step):
        raise EtudeError(f"Step {step.number} was not applied: {cause}. Run `etude curate` again.")
    for move in step.moves:
        _put(db, move.name, move.after)
    done = {"status": "applied", "run": run or db.curations.next_run(), "at": time.time()}
    return db.curations.save(step.model_copy(update=done))


def undo(db: Transaction, step: CurationStep) -> CurationStep:
    """Undo a step. Raise EtudeError, and change nothing, if a later change would be lost."""
    changed = [move for move in step.moves if move.before != move.after]
    for move in changed:
        if db.curations.terms_of(move.name) != move.after:
            cause = _change(db, step, move.name)
            raise EtudeError(f"Step {step.number} was not undone: {cause}.")
        if not db.curations.entry(move.name, move.before):
            raise EtudeError(
                f"Step {step.number} was not undone: version {move.before.version} of "
                f"{move.name} was erased. `etude approve NAME` brings back each of the others."
            )
    for move in changed:
        _put(db, move.name, move.before)
    return _drop(db, step, "undone")


def reject(db: Transaction, step: CurationStep) -> CurationStep:
    return _drop(db, step, "rejected")


def _as_step(db: Transaction, intent: Intent) -> CurationStep:
    keeper = intent.keeper
    is_rewritten = bool(keeper and not keeper.version)
    is_new = bool(keeper and not db.versions.head(keeper.name))
    changed = [s.name for s in intent.retired] + [move.name for move in intent.restored]
    if keeper and is_rewritten and not is_new:
        changed.append(keeper.name)
    needs_person = any(_is_persons(db, name) for name in changed)
    moves = list(intent.restored)
    if keeper:
        moves.append(_keep(db, keeper, intent.sources, PERSON if needs_person else CURATION))
    for skill in intent.retired:
        before = _terms(db, skill.name)
        by = PERSON if _is_persons(db, skill.name) else CURATION
        after = before.model_copy(update={"state": "retired", "state_set_by": by})
        moves.append(CurationMove(name=skill.name, before=before, after=after))
    return CurationStep(
        kind=intent.kind,
        keeper=keeper.name if keeper else None,
        moves=tuple(moves),
        reason=intent.reason,
        needs_person=needs_person,
        is_new=is_new,
        at=time.time(),
    )


def _keep(db: Transaction, skill: Skill, sources: frozenset[str], by: str) -> CurationMove:
    """Store the text of the skill that stays, and return the move that puts it to use.

    It is held from then on, so that its learner proposes changes and does not write over it.
    """
    if skill.version:
        return CurationMove(name=skill.name, before=(terms := _terms(db, skill.name)), after=terms)
    if not db.versions.head(skill.name):
        skill = db.versions.create_skill(
            Head(skill.name, 1, "candidate", CURATION), skill, "proposal"
        )
    else:
        known = (
            e
            for e in db.versions.history(skill.name)
            if e.holds(skill) and e.author == skill.author
        )
        version = next((entry.version for entry in known), None)
        skill = replace(skill, version=version) if version else db.versions.add(skill, "proposal")
        db.versions.set_mark(skill.name, skill.version, "proposed")
        db.versions.set_evidence(skill)
    db.versions.set_sources(skill, sources)
    after = Terms(
        version=skill.version, digest=skill.digest, state="active", state_set_by=by, held=True
    )
    return CurationMove(name=skill.name, before=_terms(db, skill.name), after=after)


def _drop(db: Transaction, step: CurationStep, status: CurationStatus) -> CurationStep:
    """Take the step's text out of the queue. A skill that was made only for it goes."""
    move = step.rewrite
    if move and step.is_new and db.curations.terms_of(move.name) == move.before:
        db.versions.delete_skill(move.name)
        db.versions.raise_revision()
    elif move and not step.is_new and (entry := db.curations.entry(move.name, move.after)):
        if status == "undone":
            db.versions.set_mark(move.name, entry.version, "rolled back")
        elif entry.mark == "proposed":
            mark: Mark = "superseded" if status == "lapsed" else "rejected"
            db.versions.set_mark(move.name, entry.version, mark)
    return db.curations.save(step.model_copy(update={"status": status}))


def _change(db: Transaction, step: CurationStep, name: str) -> str:
    for later in reversed(db.curations.load("applied")):
        is_later = (later.run, later.number) > (step.run, step.number)
        if is_later and any(m.name == name and m.before != m.after for m in later.moves):
            return f"step {later.number} changed {name} since. Undo that one first"
    advice = "`etude approve NAME` brings back a retired skill, and `etude rollback NAME` a version"
    return f"{name} has changed since, and undoing would lose that. {advice}"


def _put(db: Transaction, name: str, terms: Terms) -> None:
    head = db.versions.head(name)
    assert head
    db.versions.move_head(head, replace(head, **terms.model_dump(exclude={"digest"})))


def _terms(db: Transaction, name: str) -> Terms:
    terms = db.curations.terms_of(name)
    assert terms
    return terms


def _is_persons(db: Transaction, name: str) -> bool:
    head = db.versions.head(name)
    assert head
    return is_persons(
        head, next(e.author for e in db.versions.history(name) if e.version == head.version)
    )


def _mark_of_intent(intent: Intent) -> object:
    ends = {(skill.name, skill.digest, "retired") for skill in intent.retired}
    ends |= {(intent.keeper.name, intent.keeper.digest, "active")} if intent.keeper else set()
    ends |= {(move.name, move.after.digest, move.after.state) for move in intent.restored}
    return intent.kind, frozenset(ends)


def _mark_of_step(step: CurationStep) -> object:
    return step.kind, frozenset((m.name, m.after.digest, m.after.state) for m in step.moves)
