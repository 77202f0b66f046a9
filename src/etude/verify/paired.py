"""The paired test: each task is tried with a skill and without, and the outcomes are compared."""

import inspect
import math
import random
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from numbers import Real
from statistics import fmean
from typing import Any, NamedTuple

from etude.errors import EtudeError
from etude.lifecycle.uses import off_the_record
from etude.progress import Progress, silently
from etude.statistics.intervals import mean
from etude.statistics.paired import Pairs, Verdict
from etude.store.database import Store
from etude.store.evaluations import StoredEvaluation
from etude.text.tokens import counted
from etude.tools.environment import MAX_TASKS
from etude.workdir.working_copy import sync

Trial = Callable[[Any, bool], bool | tuple[bool, float]]
"""Tries a task, with the skill or without. It gives the success, and may add a cost in any unit."""

SIDES = ("with the skill", "without it")
TRYING = "Trying each task both ways"
LISTED = 10  # tasks


class Stop(EtudeError):
    """Raised by a trial when no further trial could work."""


@dataclass(frozen=True)
class TrialError:
    task: Any
    with_skill: bool
    error: Exception


@dataclass(frozen=True)
class Evaluation:
    """Changes are the figure with the skill, less the figure without it."""

    verdict: Verdict
    effect: float
    """The change in the share of tasks that succeed, from -1 to 1."""
    interval: tuple[float, float]
    """At 95%. It leaves out zero exactly when there is a verdict."""
    p_value: float
    tasks: int
    """Those that ran both ways."""
    successes: tuple[int, int]
    """With the skill, and without."""
    better: list[Any]
    worse: list[Any]
    errors: list[TrialError]
    """Their tasks are left out."""
    more_tasks: int
    """About how many more would decide it; 0 if it is decided."""
    cost_change: float | None
    """On average for a task, if the trials gave costs."""
    cost_interval: tuple[float, float] | None
    seconds_change: float

    def __str__(self) -> str:
        return "\n".join(report(self))


class TrialRun(NamedTuple):
    success: bool
    cost: float | None
    seconds: float


Outcomes = Mapping[tuple[int, bool], TrialRun | Exception]
"""By a task's place in the list, and whether the skill was used."""


def evaluate(
    store: Store, name: str, trial: Trial, tasks: Iterable[Any], progress: Progress = silently
) -> Evaluation:
    """Run the paired test, and keep its result with the version in use when it began."""
    sync(store)
    version = store.skills.find(name).version
    found = compare(trial, tasks, progress)
    keep(store, name, version, found)
    return found


def compare(trial: Trial, tasks: Iterable[Any], progress: Progress = silently) -> Evaluation:
    """Run the test with tasks and their two runs in random order, so drift favours neither side."""
    listed = checked(trial, tasks)
    places = random.Random().sample(range(len(listed)), len(listed))
    return summed_up(listed, tried(trial, listed, places, progress))


def tried(
    trial: Trial, tasks: Sequence[Any], places: Sequence[int], progress: Progress
) -> Outcomes:
    outcomes: dict[tuple[int, bool], TrialRun | Exception] = {}
    chance = random.Random()
    with off_the_record():
        for done, at in enumerate(places):
            progress(TRYING, done, len(places))
            for with_skill in chance.sample([True, False], 2):
                try:
                    outcomes[at, with_skill] = _run(trial, tasks[at], with_skill)
                except Stop:
                    raise
                except Exception as error:
                    outcomes[at, with_skill] = error
    return outcomes


def keep(
    store: Store,
    name: str,
    version: int,
    found: Evaluation,
    against: int | None = None,
    how: str = "",
    at: float | None = None,
) -> StoredEvaluation:
    counts = found.tasks, len(found.better), len(found.worse), len(found.errors)
    figures = found.verdict, found.effect, *found.interval, *counts, found.cost_change
    tested = StoredEvaluation(at or time.time(), *figures, against, how)
    if found.tasks:
        store.evaluations.add(name, version, tested)
    return tested


def report(
    found: Evaluation,
    sides: tuple[str, str] = SIDES,
    unit: str = "",
    label: Callable[[Any], str] = str,
) -> list[str]:
    def shown(task: Any) -> str:
        return " ".join(label(task).split())[:120]

    def some(lines: Sequence[str]) -> list[str]:
        rest = [f"and {len(lines) - LISTED:,} more"] if len(lines) > LISTED else []
        return [f"  {line}" for line in [*lines[:LISTED], *rest]]

    lines = (
        list(_figures(found, sides, unit)) if found.tasks else ["Undecided: no task ran both ways."]
    )
    if found.worse:
        lines += ["These got worse:", *some([shown(task) for task in found.worse])]
    if found.errors:
        ours = sum(failure.with_skill for failure in found.errors)
        lines.append(
            f"{counted(len(found.errors), 'trial')} raised an error ({ours:,} {sides[0]}, "
            f"{len(found.errors) - ours:,} {sides[1]}). Their tasks are left out:"
        )
        told = (
            f"{shown(e.task)}: {type(e.error).__name__}: {str(e.error)[:200]}" for e in found.errors
        )
        lines += some(list(dict.fromkeys(told)))
    return lines


def _figures(found: Evaluation, sides: tuple[str, str], unit: str) -> Iterable[str]:
    low, high = (f"{100 * end:+.0f}" for end in found.interval)
    yield (
        f"{found.verdict.capitalize()}: {100 * found.effect:+.0f} points "
        f"(95% interval {low} to {high}, p = {found.p_value:.2g})."
    )
    yield (
        f"Of {counted(found.tasks, 'task')}, {found.successes[0]:,} succeeded {sides[0]} and "
        f"{found.successes[1]:,} {sides[1]}: {len(found.better):,} got better, "
        f"and {len(found.worse):,} worse."
    )
    cost = ""
    if found.cost_change or any(found.cost_interval or ()):
        ends = " to ".join(map(_signed, found.cost_interval or ()))
        cost = f"{_signed(found.cost_change or 0)} {unit or 'in cost'}{ends and f' ({ends})'}, and "
    yield f"Change for each task: {cost}{found.seconds_change:+z.2f} seconds."
    if found.more_tasks:
        sought = Pairs(found.tasks, len(found.better), len(found.worse)).effect_sought
        yield (
            f"To find an effect of {100 * sought:.2g} points would take about "
            f"{counted(found.more_tasks, 'more task')}."
        )


def _signed(number: float) -> str:
    return f"{number:+,.0f}" if abs(number) >= 100 else f"{number:+.3g}"


def checked(trial: Trial, tasks: Iterable[Any]) -> list[Any]:
    shape = "a plain function, trial(task, with_skill), that returns True or False"
    try:
        inspect.signature(trial).bind(None, True)
    except TypeError:
        raise EtudeError(f"The trial must be {shape}.") from None
    except ValueError:  # Some built-in functions have no signature
        pass
    if inspect.iscoroutinefunction(trial):
        raise EtudeError(f"The trial is async. It must be {shape}, which may call asyncio.run.")
    return checked_tasks(tasks)


def checked_tasks(tasks: Iterable[Any]) -> list[Any]:
    if isinstance(tasks, str | bytes | Mapping) or not isinstance(tasks, Iterable):
        raise EtudeError(f"The tasks are a {type(tasks).__name__}. Give a list of them.")
    listed = list(islice(tasks, MAX_TASKS + 1))
    if not listed:
        raise EtudeError("There are no tasks to try. Give some.")
    if len(listed) > MAX_TASKS:
        raise EtudeError(f"There are over {MAX_TASKS:,} tasks. Give fewer of them.")
    return listed


def _run(trial: Trial, task: Any, with_skill: bool) -> TrialRun:
    start = time.perf_counter()
    given: Any = trial(task, with_skill)
    seconds = time.perf_counter() - start
    success, cost = given if isinstance(given, tuple) and len(given) == 2 else (given, None)
    # A score of 0.5 or a forgotten `return` would otherwise pass for a verdict.
    if success not in (True, False) or not (cost is None or _is_number(cost)):
        raise TypeError(f"the trial gave {given!r:.80}, not True, False or (success, cost)")
    return TrialRun(bool(success), None if cost is None else float(cost), seconds)


def _is_number(value: object) -> bool:
    return isinstance(value, Real | Decimal) and math.isfinite(value)


def summed_up(tasks: Sequence[Any], outcomes: Outcomes) -> Evaluation:
    both = (
        (task, outcomes.get((n, True)), outcomes.get((n, False))) for n, task in enumerate(tasks)
    )
    whole = [
        (task, a, b) for task, a, b in both if isinstance(a, TrialRun) and isinstance(b, TrialRun)
    ]
    errors = [
        TrialError(tasks[at], with_skill, error)
        for at, with_skill in sorted(outcomes)
        if isinstance(error := outcomes[at, with_skill], Exception)
    ]
    better = [task for task, ours, theirs in whole if ours.success > theirs.success]
    worse = [task for task, ours, theirs in whole if ours.success < theirs.success]
    pairs = Pairs(len(whole), len(better), len(worse))
    cost = mean([a.cost - b.cost for _, a, b in whole if a.cost is not None and b.cost is not None])
    return Evaluation(
        verdict=pairs.verdict,
        effect=pairs.effect,
        interval=pairs.interval,
        p_value=pairs.p_value,
        tasks=pairs.count,
        successes=(sum(a.success for _, a, _ in whole), sum(b.success for _, _, b in whole)),
        better=better,
        worse=worse,
        errors=errors,
        more_tasks=pairs.more_tasks,
        cost_change=cost.value if cost else None,
        cost_interval=cost.interval if cost else None,
        seconds_change=fmean([a.seconds - b.seconds for _, a, b in whole] or [0]),
    )
