"""The ways to reach a goal: its own, and then those of its parents."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from etude.episodes.episode import Scope
from etude.strategies.index import CLOSE, IndexedStrategy, StrategyIndex, situation_of
from etude.text import lexicon
from etude.text.clauses import is_negative, telling_words

FETCHED = 12
MAX_STEPS = 3
MAX_GOALS = 12
NAMED = 0.3
"""The likeness that is enough when an action has all the words of a goal."""

_NEXT_STEP = lexicon.regex("rules.next_step")
_NEXT_PARENT = lexicon.regex("rules.next_parent")


@dataclass
class Ways:
    found: list[tuple[IndexedStrategy, str]] = field(default_factory=list)
    """The more specific first, each with the goal that it is for."""
    parents: list[str] = field(default_factory=list)
    cycles: list[IndexedStrategy] = field(default_factory=list)
    """Links that lead back to a goal on the way to them. They are not followed."""


def steps_in(action: str) -> list[str]:
    """Return the steps of an action that may be goals. What is forbidden is no goal."""
    steps = (step.strip() for step in _NEXT_STEP.split(action))
    return [step for step in steps if telling_words(step) and not is_negative(step)][:MAX_STEPS]


def ways_to(goal: str, index: StrategyIndex, scope: Scope, generations: int) -> Ways:
    ways, seen = Ways(), set[str]()
    goals: list[tuple[str, tuple[frozenset[str], ...]]] = [(goal, ())]
    for text, path in goals:  # breadth first: it grows as parents are found
        for entry in _about(text, index, scope):
            if entry.name in seen:
                continue
            seen.add(entry.name)
            if entry.strategy.kind != "parent":
                ways.found.append((entry, text))
                continue
            here = (*path, frozenset(telling_words(entry.strategy.when)))
            for parent in _NEXT_PARENT.split(entry.strategy.do):
                if telling_words(parent) in here:
                    ways.cycles.append(entry)
                elif len(path) < generations and len(goals) < MAX_GOALS:
                    goals.append((parent, here))
                    ways.parents.append(parent)
    return ways


def _about(goal: str, index: StrategyIndex, scope: Scope) -> Iterator[IndexedStrategy]:
    """Yield the strategies for a goal and for those it is a case of, never for a narrower one."""
    own = telling_words(goal)
    found = index.search(situation_of(goal), FETCHED, scope, "how")
    for hit in sorted(found, key=lambda hit: (-round(hit.likeness, 2), -hit.entry.stored_at)):
        theirs = telling_words(hit.entry.situation)
        is_named = bool(theirs) and theirs <= own and hit.likeness >= NAMED
        if is_named or (hit.leads and hit.likeness >= CLOSE and not own < theirs):
            yield hit.entry
