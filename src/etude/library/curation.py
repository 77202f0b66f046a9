"""Plans to merge, generalise, trim and retire skills, and a person's decisions on their steps."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from etude.curate import apply
from etude.curate.apply import StepOutcome
from etude.errors import EtudeError
from etude.library.opened import OpenLibrary
from etude.progress import Progress, silently
from etude.skills.difference import FileChange, difference
from etude.store.curations import CurationStep

if TYPE_CHECKING:
    from etude.curate.plan import CurationPlan


def plan_curation(
    opened: OpenLibrary, again: bool, progress: Progress
) -> tuple[list[CurationStep], "CurationPlan", int]:
    """Make and store a plan. Returns its steps, the plan, and how many skills would stay active."""
    from etude.curate.planner import make_plan  # numpy is slow to import

    steps, plan = make_plan(opened.store, opened.policy, opened.models, progress, again)
    moves = [move for step in steps for move in step.moves]
    gained = sum(move.after.state == "active" for move in moves)
    lost = sum(move.before.state == "active" for move in moves)
    return steps, plan, len(plan.members) + gained - lost


def list_steps(opened: OpenLibrary) -> list[CurationStep]:
    return opened.store.curations.load("planned", "applied", "undone", "rejected")


def show_step(opened: OpenLibrary, number: int) -> tuple[CurationStep, list[FileChange]]:
    """Return a step, and its changes to the files of the skill that it rewrites."""
    with opened.store.reading() as db:
        step = apply.find_step(db.curations.load(), number)
        if not (move := step.rewrite):
            return step, []
        sides = move.before, move.after
        if not all(db.curations.has_version(move.name, side) for side in sides):
            return step, []
        old, new = (db.skills.find_version(move.name, side.version) for side in sides)
    return step, difference(replace(old, files={}, version=0) if step.is_new else old, new)


def apply_steps(
    opened: OpenLibrary, numbers: Sequence[int], mine: bool = False, progress: Progress = silently
) -> StepOutcome:
    """Apply these steps or, with none named, the plan. A person's skills need `mine` then."""
    outcome = apply.apply(opened.store, numbers, mine, progress)
    opened.retest_callers()
    return outcome


def undo_steps(opened: OpenLibrary, numbers: Sequence[int], progress: Progress) -> StepOutcome:
    """Undo these steps or, with none named, those that were applied last."""
    outcome = apply.undo(opened.store, numbers, progress)
    opened.retest_callers()
    return outcome


def reject_steps(opened: OpenLibrary, numbers: Sequence[int]) -> StepOutcome:
    return apply.reject(opened.store, numbers)


def settle_step(opened: OpenLibrary, number: int, is_approved: bool) -> None:
    """Apply or reject one planned step. Raises EtudeError if nothing was done."""
    if all(step.number != number for step in opened.store.curations.load("planned")):
        raise EtudeError(f"Step {number} no longer waits for a decision. Nothing was done.")
    outcome = apply_steps(opened, [number]) if is_approved else reject_steps(opened, [number])
    if outcome.refused:
        raise EtudeError(outcome.refused[0])
