"""The steps of curation: planned, applied and undone.

A step holds names, versions and states. The text that it would put to use is a proposed version
like any other, so it can be reviewed, and it goes when its episodes are forgotten.
"""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from sqlalchemy import Connection, Executable, Text, cast, delete, func, insert, select, update

from etude.episodes.episode import Frozen
from etude.errors import EtudeError
from etude.skills.skill import PERSON, Skill, State
from etude.store.schema import curations, skills
from etude.store.versions import (
    Head,
    HistoryEntry,
    Mark,
    add_version,
    create_skill,
    head_of,
    history,
    move_head,
    raise_revision,
    set_evidence,
    set_mark,
    set_sources,
)

CURATION = "curation"
"""Who wrote a version, or set a state, for `etude curate`."""

CurationKind = Literal["merge", "generalise", "trim", "retire", "restore"]
CurationStatus = Literal["planned", "applied", "undone", "rejected", "lapsed"]


class Terms(Frozen):
    """Which version of a skill is in use, and on what terms."""

    version: int
    digest: str
    """A number alone would not do, since it is given again after a version is erased."""
    state: State
    state_set_by: str
    held: bool


class CurationMove(Frozen):
    name: str
    before: Terms
    after: Terms


class CurationStep(Frozen):
    kind: CurationKind
    keeper: str | None
    """The skill that takes the place of the others."""
    moves: tuple[CurationMove, ...]
    """One for each skill that the step changes or rests on."""
    reason: str
    """Figures and names, and none of a skill's text."""
    needs_person: bool
    is_new: bool = False
    """Whether the keeper was made for this step."""
    status: CurationStatus = "planned"
    number: int = 0
    run: int = 0
    """Steps that were applied together share it."""
    at: float = 0
    """When it was planned or, once it has been, applied."""

    @property
    def retired(self) -> list[str]:
        return [move.name for move in self.moves if move.after.state == "retired"]

    @property
    def rewrite(self) -> CurationMove | None:
        """The move that puts new text to use."""
        moves = (m for m in self.moves if m.name == self.keeper and m.before != m.after)
        return next(moves, None)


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
    """Whether a person wrote, edited, approved or rolled back this skill."""
    return PERSON in (author, head.state_set_by) or (head.held and author != CURATION)


def load_steps(db: Connection, *statuses: CurationStatus) -> list[CurationStep]:
    """Oldest first. With no status named, all of them."""
    query = select(curations).order_by(curations.c.id)
    return [step for step in _loaded(db, query) if not statuses or step.status in statuses]


def step_proposing(db: Connection, name: str, version: int) -> CurationStep | None:
    """The planned step that this version is the text of."""
    query = steps_with("keeper", name)
    for step in _loaded(db, query):
        move = step.rewrite
        if step.status == "planned" and move and (move.name, move.after.version) == (name, version):
            return step
    return None


def steps_with(field: str, value: str) -> Executable:
    """The query for the steps that have this field, oldest first."""
    written = json.dumps({field: value}).strip("{}")
    has_it = cast(curations.c.step, Text).contains(written, autoescape=True)
    return select(curations).where(has_it).order_by(curations.c.id)


def file_plan(db: Connection, intents: Sequence[Intent]) -> list[CurationStep]:
    """Make these the planned steps. One that was planned before keeps its number."""
    wanted = set(map(_mark_of_intent, intents))
    kept: dict[object, CurationStep] = {}
    for step in load_steps(db, "planned", "rejected"):
        if step.status == "rejected":
            _save(db, step)  # Its text may be proposed again, which must not revive it.
        elif _mark_of_step(step) in wanted and not obstacle(db, step):
            kept[_mark_of_step(step)] = step
        else:
            _drop(db, step, "lapsed")
    filed = []
    for intent in intents:
        if old := kept.get(_mark_of_intent(intent)):
            fresh = {"reason": intent.reason, "at": time.time()}
            filed.append(_save(db, old.model_copy(update=fresh)))
        else:
            filed.append(_save(db, _as_step(db, intent)))
    return sorted(filed, key=lambda step: step.number)


def next_run(db: Connection) -> int:
    return (db.scalar(select(func.max(curations.c.run))) or 0) + 1


def obstacle(db: Connection, step: CurationStep) -> str | None:
    """Why a planned step can no longer be applied as it was shown."""
    for move in step.moves:
        if terms_of(db, move.name) != move.before:
            return f"{move.name} has changed since the plan was made"
        entry = _entry(db, move.name, move.after)
        is_proposal = move == step.rewrite and not step.is_new
        if not entry or (is_proposal and entry.mark != "proposed"):
            return f"the version planned for {move.name} was erased or superseded"
    return None


def carry_out(db: Connection, step: CurationStep, run: int | None = None) -> CurationStep:
    """Raises EtudeError, and changes nothing, if the library is not as it was planned for."""
    if cause := obstacle(db, step):
        raise EtudeError(f"Step {step.number} was not applied: {cause}. Run `etude curate` again.")
    for move in step.moves:
        _put(db, move.name, move.after)
    done = {"status": "applied", "run": run or next_run(db), "at": time.time()}
    return _save(db, step.model_copy(update=done))


def undo(db: Connection, step: CurationStep) -> CurationStep:
    """Raises EtudeError, and changes nothing, if that would overwrite a later change."""
    changed = [move for move in step.moves if move.before != move.after]
    for move in changed:
        if terms_of(db, move.name) != move.after:
            cause = _change(db, step, move.name)
            raise EtudeError(f"Step {step.number} was not undone: {cause}.")
        if not _entry(db, move.name, move.before):
            raise EtudeError(
                f"Step {step.number} was not undone: version {move.before.version} of "
                f"{move.name} was erased. `etude approve NAME` brings back each of the others."
            )
    for move in changed:
        _put(db, move.name, move.before)
    return _drop(db, step, "undone")


def reject(db: Connection, step: CurationStep) -> CurationStep:
    return _drop(db, step, "rejected")


def terms_of(db: Connection, name: str) -> Terms | None:
    if not (head := head_of(db, name)):
        return None
    digest = next(entry.digest for entry in history(db, name) if entry.version == head.version)
    standing = {"state": head.state, "state_set_by": head.state_set_by, "held": head.held}
    return Terms.model_validate({"version": head.version, "digest": digest} | standing)


def has_version(db: Connection, name: str, terms: Terms) -> bool:
    return _entry(db, name, terms) is not None


def _loaded(db: Connection, query: Executable) -> list[CurationStep]:
    return [
        _settled(db, CurationStep(**row.step, number=row.id, run=row.run, at=row.applied_at))
        for row in db.execute(query).all()
    ]


def _as_step(db: Connection, intent: Intent) -> CurationStep:
    keeper = intent.keeper
    is_rewritten = bool(keeper and not keeper.version)
    is_new = bool(keeper and not head_of(db, keeper.name))
    changed = [s.name for s in intent.retired] + [move.name for move in intent.restored]
    changed += [keeper.name] if keeper and is_rewritten and not is_new else []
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


def _keep(db: Connection, skill: Skill, sources: frozenset[str], by: str) -> CurationMove:
    """Held from then on, so that its learner proposes changes and does not write over it."""
    if skill.version:
        return CurationMove(name=skill.name, before=(terms := _terms(db, skill.name)), after=terms)
    if not head_of(db, skill.name):
        skill = create_skill(db, Head(skill.name, 1, "candidate", CURATION), skill, "proposal")
    else:
        known = (e for e in history(db, skill.name) if e.holds(skill) and e.author == skill.author)
        version = next((entry.version for entry in known), None)
        skill = replace(skill, version=version) if version else add_version(db, skill, "proposal")
        set_mark(db, skill.name, skill.version, "proposed")
        set_evidence(db, skill)
    set_sources(db, skill, sources)
    after = Terms(
        version=skill.version, digest=skill.digest, state="active", state_set_by=by, held=True
    )
    return CurationMove(name=skill.name, before=_terms(db, skill.name), after=after)


def _drop(db: Connection, step: CurationStep, status: CurationStatus) -> CurationStep:
    """Take the step's text out of the queue. A skill that was made only for it goes."""
    move = step.rewrite
    if move and step.is_new and terms_of(db, move.name) == move.before:
        db.execute(delete(skills).filter_by(name=move.name))
        raise_revision(db)
    elif move and not step.is_new and (entry := _entry(db, move.name, move.after)):
        if status == "undone":
            set_mark(db, move.name, entry.version, "rolled back")
        elif entry.mark == "proposed":
            mark: Mark = "superseded" if status == "lapsed" else "rejected"
            set_mark(db, move.name, entry.version, mark)
    return _save(db, step.model_copy(update={"status": status}))


def _settled(db: Connection, step: CurationStep) -> CurationStep:
    """To reject a step's text, with `etude reject` or on the review page, is to reject the step."""
    if step.status != "planned" or not (move := step.rewrite):
        return step
    entry, head = _entry(db, move.name, move.after), head_of(db, move.name)
    is_retired = step.is_new and head and head.state == "retired"
    is_rejected = is_retired or (entry and entry.mark == "rejected")
    return step.model_copy(update={"status": "rejected"}) if is_rejected else step


def _change(db: Connection, step: CurationStep, name: str) -> str:
    for later in reversed(load_steps(db, "applied")):
        is_later = (later.run, later.number) > (step.run, step.number)
        if is_later and any(m.name == name and m.before != m.after for m in later.moves):
            return f"step {later.number} changed {name} since. Undo that one first"
    advice = "`etude approve NAME` brings back a retired skill, and `etude rollback NAME` a version"
    return f"{name} has changed since, and undoing would lose that. {advice}"


def _save(db: Connection, step: CurationStep) -> CurationStep:
    body = step.model_dump(mode="json", exclude={"number", "run", "at"})
    row = {"run": step.run, "applied_at": step.at, "step": body}
    if step.number:
        db.execute(update(curations).filter_by(id=step.number), row)
        return step
    number = db.scalar(insert(curations).returning(curations.c.id), row)
    return step.model_copy(update={"number": number})


def _put(db: Connection, name: str, terms: Terms) -> None:
    head = head_of(db, name)
    assert head
    move_head(db, head, replace(head, **terms.model_dump(exclude={"digest"})))


def _terms(db: Connection, name: str) -> Terms:
    terms = terms_of(db, name)
    assert terms
    return terms


def _entry(db: Connection, name: str, terms: Terms) -> HistoryEntry | None:
    wanted = terms.version, terms.digest
    return next((e for e in history(db, name) if (e.version, e.digest) == wanted), None)


def _is_persons(db: Connection, name: str) -> bool:
    head = head_of(db, name)
    assert head
    return is_persons(head, next(e.author for e in history(db, name) if e.version == head.version))


def _mark_of_intent(intent: Intent) -> object:
    ends = {(skill.name, skill.digest, "retired") for skill in intent.retired}
    ends |= {(intent.keeper.name, intent.keeper.digest, "active")} if intent.keeper else set()
    ends |= {(move.name, move.after.digest, move.after.state) for move in intent.restored}
    return intent.kind, frozenset(ends)


def _mark_of_step(step: CurationStep) -> object:
    return step.kind, frozenset((m.name, m.after.digest, m.after.state) for m in step.moves)
