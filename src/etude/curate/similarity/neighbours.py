"""How alike two skills are, and which are most like one, in time linear in their number."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice

import numpy as np

from etude.curate.inventory import Member
from etude.recall.keywords import rarity
from etude.recall.terms import terms

KEY_TERMS = 24
"""Two skills are compared only if a term is among the heaviest of both."""
MAX_HOLDERS = 100  # of one term, that are looked at
MAX_NEIGHBOURS = 40


class Likeness:
    """The mean of two cosines, of the descriptions and of the whole texts, with rare terms heavier.

    Names do not count, since a copy is renamed.
    """

    def __init__(self, members: Sequence[Member]) -> None:
        parts = [terms(m.skill.description) for m in members], [m.terms for m in members]
        holders = [Counter(term for counts in part for term in counts) for part in parts]
        shared = [(at, term) for at in (0, 1) for term, n in holders[at].items() if n > 1]
        columns = {key: column for column, key in enumerate(shared)}
        weights = [{t: rarity(n, len(members)) for t, n in held.items()} for held in holders]
        self._scratch = np.zeros(len(columns), np.float32)
        self._vectors, self._keys = {}, {}
        self._holders: defaultdict[object, dict[Member, None]] = defaultdict(dict)
        for row, member in enumerate(members):
            own: dict[int, float] = {}
            for at, part in enumerate(parts):
                raw = {t: (1 + math.log(n)) * weights[at][t] for t, n in part[row].items()}
                length = math.hypot(*raw.values()) * math.sqrt(2)
                own |= {columns[at, t]: w / length for t, w in raw.items() if holders[at][t] > 1}
            values = np.fromiter(own.values(), np.float32)
            self._vectors[member] = np.fromiter(own, np.int32), values
            heaviest, place = sorted(own, key=lambda c: -own[c])[:KEY_TERMS], member.place
            self._keys[member] = [(place, column) for column in heaviest]
            for key in self._keys[member]:
                self._holders[key][member] = None

    def of(self, member: Member, others: Sequence[Member]) -> list[float]:
        columns, values = self._vectors[member]
        self._scratch[columns] = values
        found = [float(self._scratch[c] @ v) for c, v in map(self._vectors.__getitem__, others)]
        self._scratch[columns] = 0
        return [round(one, 4) for one in found]

    def neighbours(self, member: Member, least: float) -> dict[Member, float]:
        """Of the same form and scope, and not yet removed. The most alike come first."""
        met: Counter[Member] = Counter()
        for key in self._keys[member]:
            met.update(islice(self._holders[key], MAX_HOLDERS))
        others = [one for one, _ in met.most_common(MAX_NEIGHBOURS + 1) if one is not member]
        scored = sorted(zip(others, self.of(member, others), strict=True), key=lambda x: -x[1])
        return {other: likeness for other, likeness in scored if likeness >= least}

    def remove(self, member: Member) -> None:
        for key in self._keys[member]:
            self._holders[key].pop(member, None)
