"""The gate: a skill is admitted on what it did in tasks that it was not learned from."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from etude.episodes.episode import Episode
from etude.skills.skill import Evidence
from etude.statistics.binomial import lower_bound
from etude.text.tokens import counted
from etude.tools.policy import Policy

ENOUGH_TASKS = 15
CONFIDENCE = 0.95
FOLDS = 5

SAFE_BOUND = 0.81
"""Fifteen tasks out of fifteen clear this, and fourteen do not."""
MAX_WRONG = 0.05
MIN_DONE = 0.4
ENOUGH_TELLING = 3

READ_BOUND = 0.4
"""Below this share of reads used, their detours cost more than the rest save."""
READ_CONFIDENCE = 0.75
"""A wrong read costs only tokens, so it needs less certainty than a write."""

# The unseen tasks in which it must apply.
ENOUGH_READ_TASKS = 3
ENOUGH_STEP_TASKS = 4

Verdict = Literal["right", "handed back", "wrong"]
T = TypeVar("T")


@dataclass(frozen=True)
class Reads:
    """What became of the reads that were made ahead in one task."""

    used: int
    made: int


def task_of(episode: Episode, policy: Policy) -> str:
    """Return a digest that is equal for attempts at one task, which count as one between them.

    A task is known by the log's id for it, or else by its request and its writes, or its reads if
    it has no writes. Results are never compared: a receipt number does not make a new task.
    """
    if episode.task_id is None:
        writes = [call for call in episode.calls if policy.is_write(call.name)]
        facts = [episode.task, sorted({call.key for call in writes or episode.calls})]
    else:
        facts = [episode.task_id, []]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def tasks_of(episodes: Sequence[Episode], policy: Policy) -> list[str]:
    return [task_of(episode, policy) for episode in episodes]


def folds(
    items: Sequence[T], task: Callable[[T], str], count: int = FOLDS
) -> Iterator[tuple[list[T], list[T]]]:
    """Yield the items to learn from and to test on, for k-fold cross-validation grouped by task.

    Tasks are dealt out in the order given.
    """
    place = {name: index % count for index, name in enumerate(dict.fromkeys(map(task, items)))}
    for fold in range(count):
        known = [item for item in items if place[task(item)] != fold]
        unseen = [item for item in items if place[task(item)] == fold]
        if known and unseen:
            yield known, unseen


def judge_tasks(
    verdicts: dict[str, list[Verdict]],
    how: str = "Replayed on {} tasks, each time learned without that task",
) -> Evidence:
    """Return the evidence for a pipeline or a program that does a whole task.

    A task counts as its worst attempt. The gate is a binomial lower bound on the share of tasks
    that do not go wrong.
    """
    order: tuple[Verdict, ...] = ("wrong", "handed back", "right")
    counts = Counter(min(attempts, key=order.index) for attempts in verdicts.values())
    tasks, right, wrong = len(verdicts), counts["right"], counts["wrong"]
    bound = lower_bound(tasks - wrong, tasks, CONFIDENCE)
    lacks = None
    if tasks < ENOUGH_TASKS:
        lacks = more_tasks(tasks)
    elif bound < SAFE_BOUND or wrong > MAX_WRONG * tasks:
        lacks = (
            f"it went wrong on {wrong} of {tasks} unseen tasks, and needs more of its rare cases"
        )
    elif right < MIN_DONE * tasks:
        lacks = f"it finished only {right} of {tasks} unseen tasks; it needs more examples"
    return Evidence(
        support=tasks,
        precision=round(right / (right + wrong), 3) if right + wrong else None,
        lower_bound=round(bound, 3),
        summary=(
            f"{how.format(tasks)}: "
            f"{right} right, {counts['handed back']} handed back, {wrong} wrong. "
            f"With {CONFIDENCE:.0%} confidence, it goes wrong on at most {1 - bound:.0%} of tasks."
        ),
        lacks=lacks,
    )


def judge_program(
    verdicts: dict[str, list[Verdict]], telling: int, in_environment: bool, flaw: str | None
) -> Evidence:
    """Return the evidence for a program, which must meet a pipeline's standard.

    Like one, it must also have no flaw on any task, seen or not. `telling` counts the tasks that it
    got right, and that doing nothing would not have.
    """
    how = "Run in an environment on" if in_environment else "Replayed on the recorded results of"
    evidence = judge_tasks(verdicts, how + " {} tasks that its writer had not seen")
    lacks = flaw or evidence.lacks
    if not lacks and telling < ENOUGH_TELLING:
        lacks = f"doing nothing would have passed all but {telling} of the tasks that it passed"
    ground = "environment" if in_environment else "recordings"
    return evidence.model_copy(update={"lacks": lacks, "verified_by": ground})


def judge_reads(outcomes: Mapping[str, Reads], tasks_known: int) -> Evidence:
    """Return the evidence for a read made ahead.

    Each task has one vote, however many reads it drew.
    """
    tasks = len(outcomes)
    used, made = sum(r.used for r in outcomes.values()), sum(r.made for r in outcomes.values())
    votes = sum(reads.used / reads.made for reads in outcomes.values())
    bound = lower_bound(votes, tasks, READ_CONFIDENCE)
    lacks = None
    if tasks_known < ENOUGH_TASKS:
        lacks = more_tasks(tasks_known)
    elif tasks < ENOUGH_READ_TASKS:
        lacks = _too_few_uses(tasks, ENOUGH_READ_TASKS)
    elif bound < READ_BOUND:
        lacks = f"as few as {bound:.0%} of its reads may be used, and it needs {READ_BOUND:.0%}"
    return Evidence(
        support=tasks,
        precision=round(used / made, 3) if made else None,
        lower_bound=round(bound, 3),
        summary=(
            f"Replayed on tasks that it was not learned from, it made {made} reads in {tasks} of "
            f"them. The agent went on to make {used} of those before its next write. "
            f"With {READ_CONFIDENCE:.0%} confidence, at least {bound:.0%} of a task's reads are "
            "used."
        ),
        lacks=lacks,
    )


def judge_step(outcomes: Mapping[str, Reads], tasks_known: int) -> Evidence:
    """Return the evidence for a single write in mid-task.

    One wrong write is enough to refuse it.
    """
    tasks = len(outcomes)
    right = sum(reads.used == reads.made for reads in outcomes.values())
    bound = lower_bound(right, tasks, CONFIDENCE)
    lacks = None
    if right < tasks:
        lacks = (
            f"it made a write that the agent did not, in {tasks - right} of {tasks} unseen tasks"
        )
    elif tasks_known < ENOUGH_TASKS:
        lacks = more_tasks(tasks_known)
    elif tasks < ENOUGH_STEP_TASKS:
        lacks = _too_few_uses(tasks, ENOUGH_STEP_TASKS)
    return Evidence(
        support=tasks,
        precision=round(right / tasks, 3) if tasks else None,
        lower_bound=round(bound, 3),
        summary=(
            f"Replayed on {tasks_known} tasks, each time learned without that task, it made its "
            f"write in {tasks}. The agent made the same write in {right} of those. "
            f"With {CONFIDENCE:.0%} confidence, it is right in at least {bound:.0%} of the tasks "
            "where it applies."
        ),
        lacks=lacks,
    )


def judge_text(outcomes: Sequence[tuple[str, bool | None]], waits: str | None = None) -> Evidence:
    """Return the evidence for a workflow or a lesson, which cannot be replayed.

    One task is enough to admit it, since it makes no call: it only guides a model, whose writes
    pass the same policy as ever. `outcomes` has the task and the outcome of each source, and
    `waits` says why a person must read it first.
    """
    tasks = {task for task, _ in outcomes}
    succeeded = {task for task, success in outcomes if success}
    return Evidence(
        support=len(tasks),
        summary=f"From {counted(len(tasks), 'task')} ({len(succeeded):,} succeeded). Not tested.",
        lacks=waits,
    )


def _too_few_uses(tasks: int, needed: int) -> str:
    return f"it applied in {counted(tasks, 'unseen task')}, and needs {needed}"


def more_tasks(tasks: int) -> str:
    """Return what a skill lacks when it has only so many tasks."""
    return f"it has {tasks} of the {ENOUGH_TASKS} distinct tasks that it needs"
