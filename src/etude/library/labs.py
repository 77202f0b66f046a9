"""The research features that work on a library: practice, refactoring, triggers and training."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from etude.episodes.episode import Scope
from etude.labs.practice.exercises import Session, practise
from etude.labs.refactor.plan import RefactorPlan, carry_out, plan_refactoring
from etude.labs.train.history import PLOT
from etude.labs.train.recipe import Recipe
from etude.labs.train.reward import Weights
from etude.labs.train.run import Trained, enough_pairs, train
from etude.labs.triggers.requests import from_file
from etude.labs.triggers.scores import TriggerFinding, Triggers
from etude.library.opened import OpenLibrary, open_for_run
from etude.llm.errors import ModelUnavailable
from etude.progress import Progress
from etude.tools.environment import load_environment

__all__ = [
    "PLOT",
    "Recipe",
    "Weights",
    "check_triggers",
    "export_examples",
    "practise_in",
    "refactor_programs",
    "train_writer",
]


@dataclass(frozen=True)
class PracticeRun:
    session: Session
    calls: int
    tokens: int
    """With `calls`, the budget that it had."""

    @property
    def has_failed(self) -> bool:
        return isinstance(self.session.learned.stopped_by, ModelUnavailable)


def practise_in(
    location: str,
    environment: str,
    scope: Scope,
    progress: Progress,
    *,
    model: str | None,
    tasks: int,
    calls: int | None,
    is_dry: bool,
) -> PracticeRun:
    """Have a model learn programs by trying tasks. A bad environment makes no library."""
    world = load_environment(environment)
    with open_for_run(location, model, is_dry=is_dry) as opened:
        budget = opened.store.settings.budget
        calls = budget.learning_calls if calls is None else calls
        models = opened.models.dry() if is_dry else opened.models
        session = practise(opened.store, world, models, scope, tasks, calls, progress)
    return PracticeRun(session, calls, budget.learning_tokens)


def refactor_programs(
    opened: OpenLibrary, is_dry: bool, progress: Progress
) -> tuple[RefactorPlan, list[str]]:
    """Make skills of shared code. Returns the plan, and the skills that got a new proposal."""
    plan = plan_refactoring(opened.store, opened.policy, opened.models, progress)
    if is_dry or not plan.extractions:
        return plan, []
    waiting = carry_out(opened.store, plan)
    opened.retest_callers()
    return plan, waiting


def check_triggers(
    opened: OpenLibrary,
    names: list[str],
    requests: Path | None,
    scope: Scope,
    progress: Progress,
    *,
    k: int,
    is_dry: bool,
) -> list[TriggerFinding]:
    """Measure whether skills are recalled for the right requests, and propose descriptions."""
    given = from_file(requests, names[0] if len(names) == 1 else None) if requests else {}
    triggers = Triggers(opened.store, opened.models.for_learning(), k, scope, progress)
    return triggers.check(names, given, may_propose=not is_dry)


def export_examples(opened: OpenLibrary, file: Path, progress: Progress) -> tuple[int, list[str]]:
    """Write the warm start's examples as JSON lines. Returns their count, and what was left out."""
    pairs, left_out = enough_pairs(opened.store, opened.policy, progress)
    lines = (json.dumps(asdict(pair), ensure_ascii=False) + "\n" for pair in pairs)
    file.expanduser().touch(0o600)  # It holds episodes, so it is for its owner alone
    file.expanduser().write_text("".join(lines), encoding="utf-8")
    return len(pairs), left_out


def train_writer(
    opened: OpenLibrary, environment: str | None, recipe: Recipe, folder: Path, progress: Progress
) -> Trained:
    """Train a writer of programs, going on from any run that is in the folder."""
    world = load_environment(environment) if environment else None
    return train(opened.store, opened.policy, world, recipe, folder.expanduser(), progress)
