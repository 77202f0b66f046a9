"""Bringing merged skills back when what took their place is gone."""

from collections.abc import Sequence

from etude.curate.plan import CurationPlan
from etude.lifecycle.curation import CURATION, Intent
from etude.lifecycle.erasure import ERASED
from etude.skills.skill import PERSON
from etude.store.curations import CurationMove, CurationStep, Terms
from etude.store.transaction import Transaction

ROLLED_BACK = "was rolled back"


def restore(db: Transaction, plan: CurationPlan, past: Sequence[CurationStep], again: bool) -> None:
    declined = [s for s in past if s.kind == "restore" and s.status in ("rejected", "undone")]
    spared = {move.name for step in ([] if again else declined) for move in step.moves}
    applied = sorted((s for s in past if s.status == "applied"), key=lambda s: (s.run, s.number))
    latest = {m.name: step for step in applied for m in step.moves if m.before != m.after}
    for step in applied:
        kept = next((move for move in step.moves if move.name == step.keeper), None)
        member = plan.members.get(step.keeper or "")
        if not kept or (member and member.skill.digest == kept.after.digest):
            continue
        now = db.curations.terms_of(kept.name)
        is_stub = bool(now) and db.skills.find(kept.name).description == ERASED
        if not (cause := "was erased" if is_stub else _loss(kept, now)):
            continue
        if cause == ROLLED_BACK and not again:
            plan.spare(step)
        moves = [
            CurationMove(name=move.name, before=move.after, after=_on_return(db, move))
            for move in step.moves
            if move is not kept and db.curations.terms_of(move.name) == move.after
        ]
        if now and is_stub and not step.is_new and db.curations.has_version(kept.name, kept.before):
            moves.append(CurationMove(name=kept.name, before=now, after=kept.before))
        if moves := [m for m in moves if latest.get(m.name) is step and m.name not in spared]:
            reason = f"step {step.number} put {kept.name} in their place, and it {cause}"
            plan.add(Intent("restore", reason, restored=moves), [])


def _loss(kept: CurationMove, now: Terms | None) -> str | None:
    """Return how a keeper was lost, unless a person or curation retired it with all it held."""
    if now is None:
        return "was erased"
    if now.state == "retired":
        return None if now.state_set_by in (PERSON, CURATION) else "was withdrawn by its learner"
    return ROLLED_BACK if now.version < kept.after.version else None


def _on_return(db: Transaction, move: CurationMove) -> Terms:
    """Return a restored skill's terms.

    A learned one that runs is untested, so it is a candidate.
    """
    runs = db.skills.find(move.name).form in ("pipeline", "program")
    waits = runs and move.after.state_set_by == CURATION
    return move.before.model_copy(update={"state": "candidate"}) if waits else move.before
