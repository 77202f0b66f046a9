"""Practice: choose a task, try it, and learn a program from it if it went well."""

from dataclasses import asdict, dataclass, field
from functools import partial

from etude.agent.approach import Approach
from etude.agent.solver import Solver
from etude.episodes.episode import Scope
from etude.errors import EtudeError
from etude.labs.practice.curriculum import Curriculum, standing_in
from etude.learn.report import Report
from etude.learn.round import learn
from etude.lifecycle.admission import Admission
from etude.lifecycle.controls import Controls
from etude.llm.errors import ModelError, ModelUnavailable, OutOfBudget
from etude.llm.models import Models
from etude.progress import Progress, silently
from etude.settings import Learning
from etude.store.database import Store
from etude.text.tokens import counted
from etude.tools.environment import World
from etude.tools.policy import Policy
from etude.verify.postconditions import Bench

MAX_TASKS = 2000
EXPLORING = Approach(plans=False, retries=1)


@dataclass(frozen=True)
class Exercise:
    request: str
    solved: bool
    model_calls: int


@dataclass
class Session:
    exercises: list[Exercise] = field(default_factory=list)
    learned: Report = field(default_factory=Report)
    """Of all its rounds together, with all that it spent."""
    missing: list[str] = field(default_factory=list)
    """The methods that still have no implementation here."""
    next_up: list[str] = field(default_factory=list)

    def as_json(self) -> dict[str, object]:
        told = self.learned.as_json()
        return {
            "tasks": list(map(asdict, self.exercises)),
            **{key: told[key] for key in ("skills", "refused", "model")},
            "missing": self.missing,
            "next": self.next_up,
        }

    def __str__(self) -> str:
        tried = [
            f"  {'solved' if task.solved else 'failed'}  {' '.join(task.request.split())[:100]}"
            for task in self.exercises
        ]
        parts = ["\n".join([f"Practised {counted(len(tried), 'task')}:", *tried])] if tried else []
        parts.append(str(self.learned).replace("`etude learn`", "`etude practise`"))
        return "\n\n".join([*parts, self.outlook])

    @property
    def outlook(self) -> str:
        lines = [f"Missing here: {', '.join(self.missing)}."] if self.missing else []
        lines.append("Still to practise:" if self.next_up else "Nothing is left to practise.")
        return "\n".join([*lines, *(f"  {' '.join(task.split())[:100]}" for task in self.next_up)])


def practise(
    store: Store,
    world: World,
    models: Models,
    scope: Scope,
    tasks: int,
    calls: int,
    progress: Progress = silently,
) -> Session:
    """Practise tasks, and learn programs. With dry `models`, only say what is to be done."""
    models = models.metered(calls, store.settings.budget.learning_tokens)
    session, given = Session(), world.tasks(MAX_TASKS)
    curriculum = Curriculum(given, _tried_before(store, scope))
    if not models.is_dry:
        if not (models.has("agent") and models.has("learner")):
            raise EtudeError(
                "Practice needs a model. Name one as provider:name, "
                "with --model, ETUDE_MODEL, or `model` in etude.toml."
            )
        try:
            _Practice(store, world, models, scope, session, curriculum, progress).run(tasks, calls)
        except ModelError as error:
            session.learned.stopped_by = error
    standing = standing_in(store, scope, given)
    session.missing, session.learned.spent = standing.missing, models.spent_by_purpose
    session.next_up = [task.request for task in curriculum.shortlist(standing)]
    return session


@dataclass
class _Practice:
    store: Store
    world: World
    models: Models
    scope: Scope
    session: Session
    curriculum: Curriculum
    progress: Progress

    def run(self, tasks: int, calls: int) -> None:
        world, curriculum = self.world, self.curriculum
        settings = self.store.settings
        policy = Policy((*settings.read_only, *world.policy.read_only))
        bench = Bench(policy, settings.programs, world, self.scope)
        solver = Solver(self.store, Controls(world.policy), self.models, EXPLORING)
        if curriculum.tried:
            self._learn(bench)  # What is in use may have broken, and a round may be unfinished
        for done in range(tasks):
            standing = standing_in(self.store, self.scope, curriculum.tasks)
            if (task := curriculum.next_task(standing, self.models)) is None:
                return
            self.progress(f"Practising: {task.request[:50]}", done, tasks)
            solution = solver.solve(
                task.request,
                world.start(task),
                scope=self.scope,
                check=partial(world.check, task),
                reset=partial(world.start, task),
            )
            if solution.interrupted:
                cause = solution.reason if solution.status == "handed_back" else "No model answered"
                raise ModelUnavailable(f"{cause.rstrip('.')}.")
            if solution.status == "handed_back" and self._is_spent(calls):
                self.store.episodes.discard([solution.episode.id])  # It says nothing of the task
                raise OutOfBudget(f"{solution.reason.rstrip('.')}.")
            solved = curriculum.tried[task.request] = bool(solution.episode.success)
            self.session.exercises.append(Exercise(task.request, solved, solution.model_calls))
            if solved and solution.model_calls:
                self._learn(bench)
            elif solved:
                curriculum.known_kinds.add(task.kind)

    def _is_spent(self, calls: int) -> bool:
        spent, budget = self.models.spent, self.store.settings.budget
        return spent.calls >= calls or spent.tokens + budget.window_tokens > budget.learning_tokens

    def _learn(self, bench: Bench) -> None:
        only = Learning(forms=(), facts=False)  # The bench alone asks for programs
        found, whole = Report(), self.session.learned
        store, models, progress = self.store, self.models, self.progress
        learn(store, (), bench.policy, found, progress, models=models, learning=only, bench=bench)
        whole.admissions = _together(whole.admissions, found.admissions)
        whole.refusals = found.refusals
        if found.stopped_by:
            raise found.stopped_by


def _together(earlier: list[Admission], later: list[Admission]) -> list[Admission]:
    """Return each skill as it is now, with the first change that the session made to it."""
    merged = {admission.skill.name: admission for admission in earlier}
    for new in later:
        before = merged.get(new.skill.name)
        keeps = before and (before.change == "new" or new.change == "unchanged")
        merged[new.skill.name] = Admission(new.skill, before.change) if before and keeps else new
    return list(merged.values())


def _tried_before(store: Store, scope: Scope) -> dict[str, bool]:
    with store.reading() as db:
        checked = [
            s.id for s in db.episodes.summaries() if s.judged_by == "check" and s.scope == scope
        ]
        runs = db.episodes.load(checked[:MAX_TASKS][::-1])
        # A program's own tests are not attempts.
        return {run.task: bool(run.success) for run in runs if run.goal}
