"""Applying, rejecting and undoing steps. One that cannot be taken does not stop the others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from etude.curate.links import dependants
from etude.errors import EtudeError
from etude.lifecycle import curation
from etude.progress import Progress, silently
from etude.store.curations import CurationStatus, CurationStep
from etude.store.database import Store
from etude.store.transaction import Transaction
from etude.store.usage import UseCounts
from etude.workdir.working_copy import changing_skills, sync


@dataclass
class StepOutcome:
    done: list[CurationStep] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    waiting: list[CurationStep] = field(default_factory=list)
    """Left as proposals, since they change a person's skills."""
    is_exported: bool = False
    """Whether a client holds a copy of a skill that changed."""


def apply(
    store: Store, numbers: Sequence[int] = (), mine: bool = False, progress: Progress = silently
) -> StepOutcome:
    """Apply these steps or, with none named, the plan's. A person's skills need `mine` then."""
    sync(store)
    with changing_skills(store, progress) as db:
        steps = _chosen(db, numbers, "planned") or db.curations.load("planned")
        if not steps:
            raise EtudeError("No step is planned. `etude curate` makes a plan.")
        waiting = [step for step in steps if step.needs_person and not (mine or numbers)]
        steps = [step for step in steps if mine or numbers or not step.needs_person]
        present = [s for s in db.skills.load() if s.state != "retired"] if steps else []
        needed, used, run = dependants(present), db.usage.tallies(), db.curations.next_run()

        def carry_out(step: CurationStep) -> CurationStep:
            if cause := _objection(step, needed, used):
                raise EtudeError(f"Step {step.number} was not applied: {cause}.")
            return curation.carry_out(db, step, run)

        outcome = _each(db, steps, carry_out, progress)
    outcome.waiting = waiting
    return outcome


def undo(store: Store, numbers: Sequence[int] = (), progress: Progress = silently) -> StepOutcome:
    """Undo these steps or, with none named, those that were applied last."""
    sync(store)
    with changing_skills(store, progress) as db:
        steps = _chosen(db, numbers, "applied")
        if not steps:
            applied = db.curations.load("applied")
            last = max((step.run for step in applied), default=None)
            steps = [step for step in applied if step.run == last]
        if not steps:
            raise EtudeError("There is nothing to undo. `etude curate log` lists what was done.")
        steps.sort(key=lambda step: (step.run, step.number), reverse=True)
        return _each(db, steps, lambda step: curation.undo(db, step), progress)


def reject(store: Store, numbers: Sequence[int]) -> StepOutcome:
    sync(store)
    with changing_skills(store) as db:
        done = [curation.reject(db, step) for step in _chosen(db, numbers, "planned")]
    return StepOutcome(done)


def find_step(steps: Sequence[CurationStep], number: int) -> CurationStep:
    for step in steps:
        if step.number == number:
            return step
    raise EtudeError(f"There is no step {number}. `etude curate log` lists them.")


def _chosen(db: Transaction, numbers: Sequence[int], status: CurationStatus) -> list[CurationStep]:
    known = db.curations.load() if numbers else []
    steps = [find_step(known, number) for number in dict.fromkeys(numbers)]
    for step in steps:
        if step.status != status:
            raise EtudeError(
                f"Step {step.number} is {step.status}, not {status}, so nothing was changed. "
                "`etude curate log` lists the steps."
            )
    return steps


def _each(
    db: Transaction,
    steps: Sequence[CurationStep],
    take: Callable[[CurationStep], CurationStep],
    progress: Progress,
) -> StepOutcome:
    outcome, broken = StepOutcome(), db.checkouts.problems()
    for done, step in enumerate(steps):
        progress("Changing skills", done, len(steps))
        if stuck := [move.name for move in step.moves if move.name in broken]:
            outcome.refused.append(f"Step {step.number} was left as it is: {broken[stuck[0]]}")
            continue
        try:
            outcome.done.append(take(step))
        except EtudeError as error:
            outcome.refused.append(str(error))
    changed = (move.name for step in outcome.done for move in step.moves)
    outcome.is_exported = not db.versions.exported().isdisjoint(changed)
    return outcome


def _objection(
    step: CurationStep, needed: Mapping[str, list[str]], used: Mapping[str, UseCounts]
) -> str | None:
    """Return what has come up since the plan was made, outside the step's own skills."""
    own = {move.name for move in step.moves}
    for name in step.retired:
        if callers := [caller for caller in needed.get(name, ()) if caller not in own]:
            return f"{callers[0]} now calls or names {name}"
        if step.kind == "trim" and (used.get(name, UseCounts()).last_used or 0) > step.at:
            return f"{name} has been used since the plan was made"
    return None
