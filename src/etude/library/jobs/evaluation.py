"""The paired test, with its tasks shared out. A job knows a task only by its place in the list."""

import random
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from etude.agent.trials import how_run, trial_in
from etude.episodes.episode import Scope
from etude.errors import EtudeError
from etude.learn.executor import DividedWork, Executor
from etude.library.jobs.queue import Queue
from etude.progress import Progress
from etude.serialisation import packed, unpacked
from etude.store.database import Store
from etude.tools.environment import load_environment
from etude.verify import paired
from etude.verify.tasks import load_tasks, load_trial
from etude.workdir.working_copy import sync

EVALUATE = "evaluate"
MAX_SHARES = 16  # Each sets up the environment anew
MAX_MESSAGE = 200


@dataclass(frozen=True)
class Evaluate:
    name: str
    environment: str
    trial: str
    tasks: str
    limit: int | None
    version: int | None
    scope: Scope
    at: float = field(default_factory=time.time)


@dataclass(frozen=True)
class Share:
    order: Evaluate
    version: int
    rival: int | None
    places: tuple[int, ...]

    @property
    def size(self) -> int:
        return len(self.places)


@dataclass(frozen=True)
class Tried:
    place: int
    with_skill: bool
    run: paired.TrialRun | None = None
    error: tuple[str, str] = ("", "")
    """Its type and its message."""


@dataclass(frozen=True)
class Evaluated:
    tried: list[Tried]
    how: str
    rival: int | None

    def of(self, tasks: Sequence[Any]) -> paired.Evaluation:
        if any(trial.place >= len(tasks) for trial in self.tried):
            raise EtudeError("The workers have more tasks than this machine. Give both the same.")
        outcomes = {
            (trial.place, trial.with_skill): trial.run
            or type(trial.error[0], (Exception,), {})(trial.error[1])
            for trial in self.tried
        }
        return paired.summed_up(tasks, outcomes)


def ask_to_evaluate(
    store: Store, order: Evaluate, progress: Progress
) -> tuple[paired.Evaluation, str, int | None]:
    """Return the result of a queued test, how it was run, and the version that it was against."""
    tasks = _tasks_of(order)
    if (file := Path(order.tasks).expanduser()).is_file():
        order = replace(order, tasks=str(file.absolute()))
    with Queue(store) as queue:
        result = queue.ask(EVALUATE, packed(Evaluate, order), order.scope, progress)
    done = unpacked(Evaluated, result)
    return done.of(tasks), done.how, done.rival


@dataclass(frozen=True)
class Trials:
    """What one worker will run. A job names code, so only whoever started it can allow that."""

    allowed: Collection[str]
    model: str | None

    @property
    def work(self) -> DividedWork[Share, Tried]:
        return DividedWork("try", paired.TRYING, list[Share], list[Tried], self._try, least=1)

    def evaluate(self, order: Evaluate, store: Store, executor: Executor) -> Evaluated:
        self._check(order)
        sync(store)
        with store.reading() as db:
            in_use = db.skills.find(order.name).version
            version = db.skills.find_version(order.name, order.version or in_use).version
        rival, tasks = None if version == in_use else in_use, _tasks_of(order)
        places = random.Random(order.at).sample(range(len(tasks)), len(tasks))
        count = min(MAX_SHARES, len(places))
        shares = [Share(order, version, rival, tuple(places[n::count])) for n in range(count)]
        how = (
            how_run(load_environment(order.environment), store, self.model)
            if order.environment
            else ""
        )
        done = Evaluated(executor.do(self.work, shares), how, rival)
        paired.keep(store, order.name, version, done.of(tasks), rival, how, at=order.at)
        return done

    def _try(self, store: Store, shares: Sequence[Share], progress: Progress) -> list[Tried]:
        (share,) = shares
        self._check(share.order)
        with self._trial(store, share) as (trial, tasks):
            outcomes = paired.tried(trial, tasks, share.places, progress)
        redact = store.redactor().text
        return [
            Tried(*key, error=(type(outcome).__name__, redact(str(outcome))[:MAX_MESSAGE]))
            if isinstance(outcome, Exception)
            else Tried(*key, outcome)
            for key, outcome in outcomes.items()
        ]

    @contextmanager
    def _trial(self, store: Store, share: Share) -> Iterator[tuple[paired.Trial, Sequence[Any]]]:
        order = share.order
        if not order.environment:
            yield load_trial(order.trial), _tasks_of(order)
            return
        with store.reading() as db:
            version = partial(db.skills.find_version, order.name)
            ours, rival = version(share.version), version(share.rival) if share.rival else None
        world = load_environment(order.environment)
        with trial_in(world, store, self.model, ours, rival, order.scope) as trial:
            yield trial, world.tasks(order.limit)

    def _check(self, order: Evaluate) -> None:
        named = [order.environment, order.trial, "" if Path(order.tasks).is_file() else order.tasks]
        for name in named:
            if name and name not in self.allowed:
                raise EtudeError(
                    f"A worker may not run {name}. Start each with `etude worker --allow {name}`."
                )


def _tasks_of(order: Evaluate) -> Sequence[Any]:
    if order.environment:
        return paired.checked_tasks(load_environment(order.environment).tasks(order.limit))
    return paired.checked(load_trial(order.trial), load_tasks(order.tasks, order.limit))
