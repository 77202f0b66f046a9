"""Finding near-duplicates, for lint and for merging, in time linear in the number of skills."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence, Set
from itertools import islice
from typing import Generic, Protocol, TypeVar

import numpy as np

from etude.recall.keywords import rarity

KEY_TERMS = 24
"""Two skills are compared only if a term is among the heaviest of both descriptions or texts."""
MAX_HOLDERS = 100  # of one term, that are looked at
MAX_NEIGHBOURS = 40


class Indexable(Protocol):
    @property
    def description_terms(self) -> Counter[str]: ...

    @property
    def terms(self) -> Counter[str]:
        """Of its description and its body. Its name does not count, since a copy is renamed."""

    @property
    def place(self) -> Hashable:
        """The part of the index that holds it."""


T = TypeVar("T", bound=Indexable)


class NeighbourIndex(Generic[T]):
    """An inverted index of each skill's heaviest terms.

    Likeness is the mean of two TF-IDF cosines: of the descriptions, and of the whole texts.
    """

    def __init__(self, skills: Sequence[T]) -> None:
        fields = [skill.description_terms for skill in skills], [skill.terms for skill in skills]
        frequencies = [Counter(term for counts in field for term in counts) for field in fields]
        weights = [{t: rarity(n, len(skills)) for t, n in held.items()} for held in frequencies]
        shared = [(at, t) for at, held in enumerate(frequencies) for t, n in held.items() if n > 1]
        columns = {key: column for column, key in enumerate(shared)}
        self._scratch = np.zeros(len(columns), np.float32)
        self._vectors = {}
        self._keys: defaultdict[T, list[int]] = defaultdict(list)
        self._holders: defaultdict[tuple[Hashable, int], dict[T, None]] = defaultdict(dict)
        for row, skill in enumerate(skills):
            vector: dict[int, float] = {}
            for at, field in enumerate(fields):
                raw = {t: (1 + math.log(n)) * weights[at][t] for t, n in field[row].items()}
                length = math.hypot(*raw.values()) * math.sqrt(len(fields))
                own = {columns[at, t]: w / length for t, w in raw.items() if (at, t) in columns}
                self._keys[skill] += sorted(own, key=own.__getitem__, reverse=True)[:KEY_TERMS]
                vector |= own
            values = np.fromiter(vector.values(), np.float32)
            self._vectors[skill] = np.fromiter(vector, np.int32), values
            place = skill.place
            for column in self._keys[skill]:
                self._holders[place, column][skill] = None

    def neighbours(
        self, skill: T, least: float = 0, places: Iterable[Hashable] = ()
    ) -> dict[T, float]:
        """Return the skills in its own place, or in these, with their likeness, highest first."""
        met: Counter[T] = Counter()
        for place in places or [skill.place]:
            for column in self._keys[skill]:
                met.update(islice(self._holders.get((place, column), ()), MAX_HOLDERS))
        others = [other for other, _ in met.most_common(MAX_NEIGHBOURS + 1) if other is not skill]
        scored = sorted(self._likeness(skill, others).items(), key=lambda pair: -pair[1])
        return {other: likeness for other, likeness in scored if likeness >= least}

    def remove(self, skill: T) -> None:
        place = skill.place
        for column in self._keys[skill]:
            self._holders[place, column].pop(skill, None)

    def _likeness(self, skill: T, others: Sequence[T]) -> dict[T, float]:
        columns, values = self._vectors[skill]
        self._scratch[columns] = values
        found = {}
        for other in others:
            their_columns, their_values = self._vectors[other]
            found[other] = round(float(self._scratch[their_columns] @ their_values), 4)
        self._scratch[columns] = 0
        return found


def jaccard(left: Set[str], right: Set[str]) -> float:
    shared = len(left & right)
    return shared / max(len(left) + len(right) - shared, 1)
