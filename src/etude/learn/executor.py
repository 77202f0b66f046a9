"""Who does the work that can be divided: this process, or a queue's workers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from etude.progress import Progress
from etude.store.database import Store


class Sized(Protocol):
    @property
    def size(self) -> int:
        """A measure of how long it takes."""


Item = TypeVar("Item", bound=Sized)
Result = TypeVar("Result")


@dataclass(frozen=True)
class DividedWork(Generic[Item, Result]):
    """Its items are plain data, and may be done in any order, in any process, and twice."""

    name: str
    activity: str
    lot: type[list[Item]]
    results: type[list[Result]]
    do: Callable[[Store, Sequence[Item], Progress], list[Result]]
    least: int
    """Smaller items are handed out together, up to this size."""
    is_derived: bool = False
    """Whether its items or results may quote an episode."""


class Executor(Protocol):
    def do(self, work: DividedWork[Item, Result], items: Sequence[Item]) -> list[Result]:
        """Return the results in the order of the items."""


@dataclass(frozen=True)
class LocalExecutor:
    store: Store
    progress: Progress

    def do(self, work: DividedWork[Item, Result], items: Sequence[Item]) -> list[Result]:
        return work.do(self.store, items, self.progress)


def bundles(items: Sequence[Item], least: int) -> Iterator[list[Item]]:
    bundle: list[Item] = []
    size = 0
    for item in items:
        bundle.append(item)
        if (size := size + item.size) >= least:
            yield bundle
            bundle, size = [], 0
    if bundle:
        yield bundle
