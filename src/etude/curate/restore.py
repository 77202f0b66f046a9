"""Bringing merged skills back when what took their place is gone."""

from collections.abc import Sequence

from sqlalchemy import Connection

from etude.curate.plan import CurationPlan
from etude.skills.skill import PERSON
from etude.store.curations import (
    CURATION,
    CurationMove,
    CurationStep,
    Intent,
    Terms,
    has_version,
    terms_of,
)
from etude.store.erasure import ERASED
from etude.store.skills import find_skill

ROLLED_BACK = "was rolled back"


def restore(db: Connection, plan: CurationPlan, past: Sequence[CurationStep], again: bool) -> None:
    declined = [s for s in past if s.kind == "restore" and s.status in ("rejected", "undone")]
    spared = {move.name for step in ([] if again else declined) for move in step.moves}
    applied = sorted((s for s in past if s.status == "applied"), key=lambda s: (s.run, s.number))
    latest = {m.name: step for step in applied for m in step.moves if m.before != m.after}
    for step in applied:
        kept = next((move for move in step.moves if move.name == step.keeper), None)
        member = plan.members.get(step.keeper or "")
        if not kept or (member and member.skill.digest == kept.after.digest):
            continue
        now = terms_of(db, kept.name)
        is_stub = bool(now) and find_skill(db, kept.name).description == ERASED
        if not (cause := "was erased" if is_stub else _loss(kept, now)):
            continue
        if cause == ROLLED_BACK and not again:
            plan.spare(step)
        moves = [
            CurationMove(name=move.name, before=move.after, after=_on_return(db, move))
            for move in step.moves
            if move is not kept and terms_of(db, move.name) == move.after
        ]
        if now and is_stub and not step.is_new and has_version(db, kept.name, kept.before):
            moves.append(CurationMove(name=kept.name, before=now, after=kept.before))
        if moves := [m for m in moves if latest.get(m.name) is step and m.name not in spared]:
            reason = f"step {step.number} put {kept.name} in their place, and it {cause}"
            plan.add(Intent("restore", reason, restored=moves), [])


def _loss(kept: CurationMove, now: Terms | None) -> str | None:
    """What a person retired, or curation did, was meant to go with all that it held."""
    if now is None:
        return "was erased"
    if now.state == "retired":
        return None if now.state_set_by in (PERSON, CURATION) else "was withdrawn by its learner"
    return ROLLED_BACK if now.version < kept.after.version else None


def _on_return(db: Connection, move: CurationMove) -> Terms:
    """A learned skill that runs has not been tested since, so it faces the gate again."""
    runs = find_skill(db, move.name).form in ("pipeline", "program")
    waits = runs and move.after.state_set_by == CURATION
    return move.before.model_copy(update={"state": "candidate"}) if waits else move.before
