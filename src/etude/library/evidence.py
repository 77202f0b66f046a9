"""Whether skills help: paired tests, feedback, and the revisions that it leads to."""

from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING

from etude.episodes.episode import Scope
from etude.errors import EtudeError
from etude.library.opened import OpenLibrary
from etude.lifecycle.feedback import give_feedback
from etude.llm.models import Models
from etude.progress import Progress
from etude.skills.skill import Skill
from etude.store.feedback import Feedback
from etude.tools.environment import Task, load_environment
from etude.verify import paired
from etude.verify.tasks import load_tasks, load_trial

if TYPE_CHECKING:
    from etude.curate.revise.revision import Revision, RevisionTest


def evaluate_skill(
    opened: OpenLibrary,
    name: str,
    progress: Progress,
    *,
    environment: str,
    trial: str,
    tasks: str,
    limit: int | None,
    version: int | None,
    scope: Scope,
    is_queued: bool,
) -> tuple[paired.Evaluation, str, int | None]:
    """Run a paired test in an environment, or else with a trial and its tasks.

    Returns its result, how it was run, and the version that it was compared with, if any.
    """
    store = opened.store
    if is_queued:
        from etude.library.jobs.evaluation import Evaluate, ask_to_evaluate  # It needs an extra

        order = Evaluate(name, environment, trial, tasks, limit, version, scope)
        return ask_to_evaluate(store, order, progress)
    if trial:
        found = paired.evaluate(store, name, load_trial(trial), load_tasks(tasks, limit), progress)
        return found, "", None
    from etude.agent.trials import evaluate_in

    world, model = load_environment(environment), opened.model_name
    found, stored = evaluate_in(world, store, name, version, limit, model, scope, progress)
    return found, stored.how, stored.against


def task_label(task: object) -> str:
    return task.request if isinstance(task, Task) else str(task)


def evaluation_lines(
    found: paired.Evaluation, sides: tuple[str, str] | None, unit: str
) -> list[str]:
    """Return a paired test in words. By default its sides are with the skill and without."""
    return paired.report(found, sides or paired.SIDES, unit, task_label)


def record_feedback(
    opened: OpenLibrary, episode: str | None, adopted: bool | None, note: str, skill: str | None
) -> tuple[Feedback, list[str]]:
    """Store feedback. Returns it, and the names of the skills that it counts for."""
    given = give_feedback(opened.store, episode, adopted, note, skill, {})
    uses = opened.store.usage.uses_in(given.episode or "")
    opened.sync()  # It may have suspended a pipeline.
    return given, [skill] if skill else sorted({use.skill for use in uses if not use.withheld})


def list_feedback(opened: OpenLibrary, name: str | None) -> dict[str, list[Feedback]]:
    """Return the feedback by skill, for all of them or for one that must exist."""
    with opened.store.reading() as db:
        return db.feedback.by_skill(name and db.skills.find(name).name)


def revise_skills(
    opened: OpenLibrary, name: str | None, environment: str | None, progress: Progress
) -> tuple[Counter[str], list["Revision"], str]:
    """Have a judge label unclear feedback, and a model propose edits to much-rejected skills.

    Returns the count of each label, the revisions, and a note if no skill was due for one.
    """
    from etude.curate.revise.judge import label_unclear
    from etude.curate.revise.revision import MIN_REJECTIONS, much_rejected, revise

    store = opened.store
    models = Models(store, opened.model_name).for_learning()
    if not (models.has("agent") and models.has("learner") and models.has("judge")):
        raise EtudeError("Revising needs a model. Name one with --model PROVIDER:NAME.")
    test = _revision_test(opened, environment, progress) if environment else None
    labels = label_unclear(store, models, progress)
    names = [name] if name else much_rejected(store)
    note = (
        "" if names else f"No active skill has {MIN_REJECTIONS} rejections of the version in use."
    )
    return Counter[str](labels), [revise(store, models, due, progress, test) for due in names], note


def _revision_test(opened: OpenLibrary, environment: str, progress: Progress) -> "RevisionTest":
    """Return a paired test of an edit, on the environment's tasks that its proposer never saw."""
    from etude.agent.trials import trial_in
    from etude.curate.revise.cases import request_key

    world = load_environment(environment)
    tasks = world.tasks()

    def test(edit: Skill, in_use: Skill, seen: Collection[str]) -> tuple[paired.Evaluation, str]:
        unseen = [task for task in tasks if request_key(task.request) not in seen]
        if not unseen:
            raise EtudeError(f"the proposer saw every task of {environment}. Give it others.")
        with trial_in(world, opened.store, opened.model_name, edit, in_use, {}) as trial:
            return paired.compare(trial, unseen, progress), f"Run on unseen tasks of {environment}."

    return test
