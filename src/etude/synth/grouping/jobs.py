"""Telling apart the jobs that general tools do, such as a shell's or a browser's.

The tools alone say little there. Requests that are worded alike are one job, and so are two
wordings unless one's runs keep passing something that the other's never do.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from etude.runtime.checks import leaves
from etude.synth.examples import Example
from etude.synth.requests.slots import MIN_ALIKE, wording_key
from etude.text.tokens import fold, words
from etude.verify.gate import ENOUGH_TASKS

ALWAYS = 0.9
OFTEN = 0.4

Trait = tuple[str, ...]
"""A tool, an argument of it, or a value of that, or that it is copied from the request."""


@dataclass
class _WordingGroup:
    examples: list[Example]

    @cached_property
    def shares(self) -> dict[Trait, float]:
        counts = Counter(trait for example in self.examples for trait in _traits(example))
        return {trait: count / len(self.examples) for trait, count in counts.items()}

    @property
    def is_rare(self) -> bool:
        return len(self.examples) < MIN_ALIKE

    def lacks_a_habit_of(self, other: "_WordingGroup") -> bool:
        """Return whether the other's runs keep doing something that these never do.

        A few runs may share a value by chance, or miss a branch that half of all runs take.
        """
        usual = ALWAYS if min(len(self.examples), len(other.examples)) < ENOUGH_TASKS else OFTEN
        habits = (trait for trait, share in other.shares.items() if share >= usual)
        return not other.is_rare and any(habit not in self.shares for habit in habits)


def jobs_among(examples: Sequence[Example]) -> list[list[Example]]:
    """Return the examples by job, by leader clustering of wordings, the commonest first."""
    alike = defaultdict(list)
    for example in examples:
        alike[wording_key(example)].append(example)
    jobs: list[list[_WordingGroup]] = []
    others: list[_WordingGroup] = []
    for wording in map(_WordingGroup, sorted(alike.values(), key=len, reverse=True)):
        fitting = [
            job
            for job in jobs
            if not (wording.lacks_a_habit_of(job[0]) or job[0].lacks_a_habit_of(wording))
        ]
        if fitting:
            max(fitting, key=lambda job: _likeness(job[0], wording)).append(wording)
        elif wording.is_rare:
            others.append(wording)
        else:
            jobs.append([wording])
    parts = [{e for wording in job for e in wording.examples} for job in (*jobs, others) if job]
    return [[example for example in examples if example in part] for part in parts]


def _likeness(first: _WordingGroup, second: _WordingGroup) -> int:
    """Return how many words they share."""
    return len(set(words(first.examples[0].core)) & set(words(second.examples[0].core)))


def _traits(example: Example) -> set[Trait]:
    """Return the tools that a run called, what it passed, and what it copied from the request."""
    traits: set[Trait] = {(move.call.name,) for move in example.moves}
    for call in (move.call for move in example.moves):
        for name, given in call.arguments.items():
            traits.add((call.name, name, "a list" if isinstance(given, list) else "one"))
            for path, value in leaves(given, name):
                traits.add((call.name, path, "=", repr(value)))
                if fold(str(value)) in fold(example.request):
                    how = "as asked" if str(value) in example.request else "in another case"
                    traits.add((call.name, path, how))
    return traits
