"""Running each arm through the stream, from wherever it stopped."""

import hashlib
import os
import random
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from etude.agent.solver import Solution, Solver
from etude.agent.trials import passes
from etude.episodes.episode import Episode, Goal, Scope
from etude.episodes.goals import goals_in
from etude.errors import EtudeError
from etude.labs.experiments.arms import Arm
from etude.labs.experiments.run_log import LogHeader, Results, RunLog, StudyEntry, TrialEntry
from etude.learn.report import Report
from etude.learn.round import learn
from etude.lifecycle.controls import Controls
from etude.lifecycle.outcomes import add_episodes
from etude.llm.errors import ModelUnavailable
from etude.llm.models import Models
from etude.location import resolved, shown
from etude.progress import Progress, silently
from etude.settings import load_settings, save_settings
from etude.store.database import Store
from etude.tools.environment import Task, World
from etude.workdir.copies import copy_for_experiment
from etude.workdir.working_copy import sync

RESUME = "Nothing is lost: the same command goes on from here."


@dataclass(frozen=True)
class Experiment:
    world: World
    tasks: Sequence[Task]
    arms: Mapping[str, Arm]
    folder: Path
    model: str | None = None
    every: int = 10
    """Tasks between rounds of learning. With 0, only the logs are learned from."""
    logs: Sequence[Episode] = ()
    library: str | Path | None = None
    """A folder, or a URL. Each arm starts from a copy of it."""
    calls: int | None = None
    """The budget of one task, if not the library's."""
    reply_tokens: int | None = None
    """The most in one turn of the agent, if not the library's."""
    seed: int = 0
    scope: Scope = field(default_factory=dict)


def run_experiment(
    experiment: Experiment,
    progress: Progress = silently,
    on_trial: Callable[[str, TrialEntry], object] = lambda arm, trial: None,
) -> dict[str, Results]:
    """Run one arm at a time, so that a server can keep that arm's prompts cached."""
    experiment.folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(experiment.folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise EtudeError(f"An experiment is running in {experiment.folder}. Wait for it.") from None
    with lock:
        runs = [_ArmRun(experiment, name) for name in experiment.arms]
        total = len(runs) * len(experiment.tasks)
        done = sum(len(run.results().trials) for run in runs)
        for run in runs:
            for step in run.steps():
                if isinstance(step, TrialEntry):
                    on_trial(run.name, step)
                    done += 1
                else:
                    progress(f"{run.name}: {step}", done, total)
        return {run.name: run.results() for run in runs}


class _ArmRun:
    def __init__(self, experiment: Experiment, name: str) -> None:
        self.name, self._experiment, self._arm = name, experiment, experiment.arms[name]
        self._folder = experiment.folder / "arms" / name
        self._log = RunLog(self._folder / "steps.jsonl")
        if self._log.steps:
            self._refuse_changes()
        self._store = self._opened() if self._log.steps else self._created()
        self._models = Models(self._store, experiment.model, self._arm.roles)
        self._refuse_missing_models()
        self._solver = Solver(
            self._store, Controls(experiment.world.policy), self._models, self._arm.approach
        )
        self._counted = {id for step in self._log.steps for id in step.episodes}
        if not self._log.steps:
            self._log.enter(LogHeader(setup=self._setup(), **self._marks()))

    def results(self) -> Results:
        count = len(self._experiment.tasks)
        studies = [study for study in self._log.all(StudyEntry) if study.after < count]
        return Results(self._log.all(TrialEntry)[:count], studies)

    def steps(self) -> Iterator[str | TrialEntry]:
        """Yield what it is about to do, and each trial once it counts."""
        tasks, studied = self._experiment.tasks, {s.after for s in self._log.all(StudyEntry)}
        for position in range(len(self._log.all(TrialEntry)), len(tasks)):
            if self._is_time_to_learn(position) and position not in studied:
                yield "learning"
                self._log.enter(self._study(position))
            yield f"task {position + 1} of {len(tasks)}"
            self._log.enter(trial := self._try(position, tasks[position]))
            yield trial

    def _is_time_to_learn(self, position: int) -> bool:
        every, has_logs = self._experiment.every, bool(self._experiment.logs)
        is_due = bool(every) and position % every == 0 if position else has_logs
        return is_due and (bool(self._arm.learning["forms"]) or "episode" in self._arm.memory)

    def _study(self, position: int) -> StudyEntry:
        policy = self._experiment.world.policy
        stop = learn(self._store, (), policy, Report(), models=self._models).stopped_by
        if isinstance(stop, ModelUnavailable):
            raise EtudeError(f"{stop} {RESUME}")
        # From the library's record, which also holds what an interrupted round paid for.
        marks, before = self._marks(), self._log.steps[-1].paid
        calls, tokens = (now - then for now, then in zip(marks["paid"], before, strict=True))
        return StudyEntry(after=position, calls=calls, tokens=tokens, cut_short=bool(stop), **marks)

    def _try(self, position: int, task: Task) -> TrialEntry:
        experiment, arm, world = self._experiment, self._arm, self._experiment.world
        referee = _Referee(
            world, task, arm.accuracy, random.Random(f"{experiment.seed} {position}")
        )
        solution = self._solver.solve(
            task.request,
            world.start(task),
            scope=experiment.scope,
            check=referee.label if arm.outcomes == "check" else None,
            reset=referee.reset,
        )
        if solution.interrupted:
            raise EtudeError(f"{solution.reason.rstrip('.')}. {RESUME}")
        goals = list(goals_in(solution.episode.goal)) if solution.episode.goal else []
        trial = TrialEntry(
            request=task.request,
            kind=task.kind,
            solved=referee.solved(solution),
            status=solution.status,
            reason=solution.reason,
            answer=solution.answer,
            calls=solution.model_calls,
            tokens=solution.tokens,
            repairs=_repairs(solution.episode.goal),
            skills=tuple(dict.fromkeys(goal.skill for goal in goals if goal.skill)),
            measures=world.measure(task),
            **self._marks(),
        )
        if arm.accuracy < 1:
            self._store.episodes.credit_outcomes_to_a_model({*trial.episodes, solution.episode.id})
        return trial

    def _marks(self) -> dict[str, Any]:
        new = self._store.episodes.ids() - self._counted
        self._counted |= new
        return {"episodes": sorted(new), "paid": self._store.model_calls.paid()}

    def _created(self) -> Store:
        experiment, folder = self._experiment, self._folder / "library"
        shutil.rmtree(folder, ignore_errors=True)  # Until the first step counts, nothing does
        if experiment.library:
            copy_for_experiment(experiment.library, folder)
        policy, copied = experiment.world.policy, load_settings(folder)
        limits = {"task_calls": experiment.calls, "reply_tokens": experiment.reply_tokens}
        budget = {name: most for name, most in limits.items() if most is not None}
        save_settings(
            folder,
            holdout=0,
            read_only=list(policy.read_only),
            may_write=list(policy.may_write),
            learning=copied.learning.model_dump(exclude_defaults=True) | self._arm.learning,
            budget=copied.budget.model_dump(exclude_defaults=True) | budget,
        )
        store = Store(folder)
        sync(store)
        add_episodes(store, experiment.logs)
        return store

    def _opened(self) -> Store:
        if not (self._folder / "library" / "etude.db").exists():
            raise EtudeError(
                f"{self._folder} has lost its library. Delete it to run that arm anew."
            )
        store = Store(self._folder / "library")
        # A task that was cut short is tried again, and must not find its first try in the library.
        counted = {id for step in self._log.steps for id in step.episodes}
        store.episodes.discard(store.episodes.ids() - counted)
        return store

    def _setup(self) -> dict[str, Any]:
        experiment = self._experiment
        logs = [(episode.id, episode.success) for episode in experiment.logs]
        return self._arm.model_dump(mode="json") | {
            "model": experiment.model or os.environ.get("ETUDE_MODEL"),
            "read_only": list(experiment.world.policy.read_only),
            "may_write": list(experiment.world.policy.may_write),
            "every": experiment.every,
            "logs": hashlib.sha256(ascii(logs).encode()).hexdigest()[:8] if logs else None,
            "library": experiment.library and shown(resolved(experiment.library)),
            "calls": experiment.calls,
            "reply_tokens": experiment.reply_tokens,
            "seed": experiment.seed,
            "scope": dict(experiment.scope),
        }

    def _refuse_changes(self) -> None:
        then, tried = self._log.all(LogHeader)[0].setup, self._log.all(TrialEntry)
        changes = [
            f"{key} was {then[key]!r} and is now {value!r}"
            for key, value in self._setup().items()
            if then.get(key, value) != value
        ]
        changes += [
            f"task {number} was {trial.request[:80]!r} and is now {task.request[:80]!r}"
            for number, (trial, task) in enumerate(
                zip(tried, self._experiment.tasks, strict=False), 1
            )
            if trial.request != task.request
        ][:1]
        if changes:
            raise EtudeError(
                f"The arm {self.name} cannot go on as it began: {'; '.join(changes)}. "
                f"Change that back, use another folder, or delete {self._folder} to run it anew."
            )

    def _refuse_missing_models(self) -> None:
        if not self._arm.pipelines and not self._models.has("agent"):
            lack = "can do nothing without a model"
        elif self._arm.outcomes == "judge" and not self._models.has("judge"):
            lack = "needs a model as its judge"
        else:
            return
        raise EtudeError(
            f"The arm {self.name} {lack}. Name one with --model PROVIDER:NAME, "
            "or run only what needs none with --arms pipelines."
        )


@dataclass
class _Referee:
    """The arm may be told wrongly how an attempt ended. The report never is."""

    world: World
    task: Task
    accuracy: float
    chance: random.Random
    truth: bool | None = None

    def label(self, answer: str | None) -> bool:
        self.truth = self.world.check(self.task, answer)
        return self.truth == (self.chance.random() < self.accuracy)

    def reset(self) -> Mapping[str, Callable[..., object]]:
        self.truth = None
        return self.world.start(self.task)

    def solved(self, solution: Solution) -> bool:
        if solution.status == "done" and self.truth is not None:
            return self.truth
        return passes(self.world, self.task, solution)


def _repairs(root: Goal | None) -> int:
    """Count the goals that missed, and were then split or gone round.

    Failing alone is no repair.
    """
    goals = list(goals_in(root)) if root else []
    split = sum(bool(goal.turns and goal.children) for goal in goals)
    gone_round = sum(
        child.status == "failed" and not child.children and later.status != "skipped"
        for goal in goals
        for child, later in pairwise(goal.children)
    )
    return split + gone_round
