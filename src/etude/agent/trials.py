"""Trials in an environment, for the paired test: Etude's agent, on two copies of the library."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from etude.agent.solver import Solution, Solver
from etude.episodes.episode import Scope, applies
from etude.errors import EtudeError
from etude.lifecycle.controls import Controls
from etude.llm.models import Models
from etude.progress import Progress
from etude.skills.skill import PERSON, Skill
from etude.store.database import Store
from etude.store.evaluations import StoredEvaluation
from etude.tools.environment import Task, World
from etude.verify.paired import Evaluation, Stop, Trial, compare, keep
from etude.workdir.copies import throwaway_copy

MAX_OUTAGES = 3  # in a row


def evaluate_in(
    world: World,
    store: Store,
    name: str,
    version: int | None,
    limit: int | None,
    model: str | None,
    scope: Scope,
    progress: Progress,
) -> tuple[Evaluation, StoredEvaluation]:
    """Compare the version in use with no skill, or with another `version`. Store the result."""
    with store.reading() as db:
        in_use = db.skills.find(name)
        ours = in_use if version is None else db.skills.find_version(name, version)
    rival = None if ours.version == in_use.version else in_use
    tasks, how = world.tasks(limit), how_run(world, store, model)
    with trial_in(world, store, model, ours, rival, scope) as trial:
        found = compare(trial, tasks, progress)
    return found, keep(store, name, ours.version, found, rival.version if rival else None, how)


def how_run(world: World, store: Store, model: str | None) -> str:
    if Models(store, model).has("agent"):
        return f"Run in {world.name}."
    return f"Run in {world.name} with no model, so a task that no skill did counts as failed."


@contextmanager
def trial_in(
    world: World, store: Store, model: str | None, ours: Skill, rival: Skill | None, scope: Scope
) -> Iterator[Trial]:
    """Yield a trial of one version against another, or against no skill. Its cost is in tokens.

    No outcome is stored, so no task learns from an earlier one.
    """
    if not applies(ours.scope, scope := {**ours.scope, **scope}):
        raise EtudeError(f"{ours.name} does not apply in that scope. Leave out --scope.")
    if ours.form != "pipeline" and not Models(store, model).has("agent"):
        raise EtudeError(
            f"Only a model can use a {ours.form}. Name one with --model PROVIDER:NAME."
        )
    outages = 0

    def trial(task: Task, with_skill: bool) -> tuple[bool, float]:
        nonlocal outages
        solution = solvers[with_skill].solve(task.request, world.start(task), scope=scope)
        if solution.interrupted:
            outages += 1
            raise (Stop if outages >= MAX_OUTAGES else EtudeError)(solution.reason)
        if solution.model_calls:
            outages = 0
        return passes(world, task, solution), solution.tokens

    with ExitStack() as stack:
        solvers = {}
        for with_skill, skill in ((True, ours), (False, rival)):
            copy = Store(stack.enter_context(throwaway_copy(store.url or store.folder)))
            _put_to_use(copy, ours.name, skill)
            solvers[with_skill] = _solver(copy, world, model)
        yield trial


def passes(world: World, task: Task, solution: Solution) -> bool:
    if solution.status == "handed_back":  # It would pass wherever nothing needs doing
        return False
    # Where it failed, "It has shipped, so I cannot" may be the right answer.
    return world.check(task, solution.reason if solution.status == "failed" else solution.answer)


def _put_to_use(store: Store, name: str, skill: Skill | None) -> None:
    with store.writing() as db:
        head = db.versions.head(name)
        assert head
        new = replace(head, state="active" if skill else "retired", state_set_by=PERSON)
        db.versions.move_head(head, replace(new, version=skill.version) if skill else new)


def _solver(store: Store, world: World, model: str | None) -> Solver:
    models = Models(store, model)
    if models.has("agent"):
        from etude.strategies.advisor import Advisor  # numpy is slow to import

        models = models.steered(Advisor(store, models).steer)
    return Solver(store, Controls(world.policy), models)
