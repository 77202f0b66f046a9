"""Finding, among many pipelines, the few that may act. It never rules out one that would."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Set
from typing import Generic, TypeVar

Item = TypeVar("Item")
Cue = frozenset[Hashable]
"""Signs, such as words, that must all be there."""


class CueIndex(Generic[Item]):
    """An inverted index from signs to the items that they cue."""

    def __init__(self, items: Iterable[tuple[Item, Iterable[Cue]]]) -> None:
        """Each item comes with its cues, any one of which is enough."""
        self._items: list[Item] = []
        self._by_sign: defaultdict[Hashable, list[tuple[Cue, int]]] = defaultdict(list)
        for number, (item, cues) in enumerate(items):
            self._items.append(item)
            for cue in cues:
                # Any of its signs would find it, so it goes where it has the least company.
                places = [self._by_sign[sign] for sign in cue or [None]]
                min(places, key=len).append((cue, number))

    def __len__(self) -> int:
        return len(self._items)

    @property
    def signs(self) -> Iterable[Hashable]:
        return self._by_sign.keys()

    def given(self, signs: Set[Hashable]) -> list[Item]:
        """Return the items that have a cue among these signs, in their order."""
        filed = (entry for sign in (None, *signs) for entry in self._by_sign.get(sign, ()))
        return [self._items[n] for n in sorted({number for cue, number in filed if cue <= signs})]
