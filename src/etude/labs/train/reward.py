"""What each task of a chain earns. The terms are SAGE's, with a penalty on the library's size."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class ScoredAttempt:
    """What came of one task."""

    solved: bool = False
    added: frozenset[str] = frozenset()
    """The skills that it left in the chain's library."""
    reused: frozenset[str] = frozenset()
    """The skills of earlier tasks that it called."""


@dataclass(frozen=True)
class Weights:
    """A weight of 0 switches its term off."""

    outcome: float = 1
    reuse: float = 1
    size: float = 0


def rewards(chain: Sequence[ScoredAttempt], weights: Weights) -> list[float]:
    """Return each task's reward. A solved one earns reuse if it called, or served a solved one."""
    earned = []
    for at, attempt in enumerate(chain):
        served = any(later.solved and later.reused & attempt.added for later in chain[at + 1 :])
        reuse = attempt.solved and (served or bool(attempt.reused))
        gain = weights.outcome * attempt.solved + weights.reuse * reuse
        earned.append(gain - weights.size * len(attempt.added))
    return earned


def is_solved_by_reuse(chain: Sequence[ScoredAttempt]) -> bool:
    return all(task.solved for task in chain) and all(task.reused for task in chain[1:])
