"""Chains of similar tasks, drawn from an environment."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from etude.episodes.episode import Episode
from etude.errors import EtudeError
from etude.learn.programs.kinds import likeness
from etude.tools.environment import Task, World

ALIKE = 0.5
MAX_UNNAMED = 2000
"""Tasks without a kind are compared with each other, so only this many are used."""


@dataclass(frozen=True)
class Chain:
    tasks: tuple[Task, ...]
    run: Episode | None
    """How an agent did the first task, if the library has that."""


def draw_chains(
    world: World, runs: Mapping[str, Episode], count: int, length: int, seed: int
) -> list[Chain]:
    """Draw from each kind in turn. A chain starts from one of `runs`, by request, if it can."""
    kinds = [kind for kind in similar(world.tasks()) if len(kind) >= length]
    if not kinds:
        raise EtudeError(
            f"{world.name} has no {length} similar tasks, so no skill could be reused in it. "
            "Give tasks that one skill should serve the same `kind`, and different requests."
        )
    rng, chains = random.Random(seed), list[Chain]()
    while len(chains) < count:
        for kind in rng.sample(kinds, min(len(kinds), count - len(chains))):
            first = rng.choice([task for task in kind if task.request in runs] or kind)
            rest = rng.sample([task for task in kind if task is not first], length - 1)
            chains.append(Chain((first, *rest), runs.get(first.request)))
    return chains


def similar(tasks: Sequence[Task]) -> list[list[Task]]:
    """Group tasks by kind, or else by wording. Those with the same request count as one."""
    named = defaultdict[str, list[Task]](list)
    for task in {task.request: task for task in tasks}.values():
        named[task.kind].append(task)
    worded: list[list[Task]] = []
    for task in named.pop("", [])[:MAX_UNNAMED]:
        alike = (kind for kind in worded if likeness(kind[0].request, task.request) >= ALIKE)
        if kind := next(alike, None):
            kind.append(task)
        else:
            worded.append([task])
    return [*named.values(), *worded]
