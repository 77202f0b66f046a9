"""How much effort a goal gets."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Motivation:
    recalled: int
    """Situations that are weighed for one message."""
    generations: int
    """Of parents that a goal inherits from."""
    breadth: int
    """Strategies for one goal."""
    depth: int
    """Levels to which an action is broken down."""
    questions: int
    """Put to a person at one time."""
    retries: int
    """Further turns on which an unanswered question is asked, or a failed plan is made."""
    shown: int
    """Strategies in one prompt, apart from standing rules."""


LEVELS = {
    "low": Motivation(
        recalled=2, generations=1, breadth=1, depth=1, questions=1, retries=0, shown=3
    ),
    "normal": Motivation(4, generations=2, breadth=3, depth=2, questions=2, retries=1, shown=6),
    "high": Motivation(6, generations=4, breadth=5, depth=3, questions=3, retries=3, shown=10),
}


def motivation_for(level: str, priority: int | None = None) -> Motivation:
    """Return a level's limits: the next level up for a priority above 0, and down for one below."""
    at = list(LEVELS).index(level) + max(-1, min(priority or 0, 1))
    return list(LEVELS.values())[max(0, min(at, len(LEVELS) - 1))]
