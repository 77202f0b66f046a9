"""Pages of a long list."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Pagination:
    total: int
    size: int
    wanted: int

    @property
    def last(self) -> int:
        return max(math.ceil(self.total / self.size), 1)

    @property
    def number(self) -> int:
        return min(max(self.wanted, 1), self.last)

    @property
    def is_past_the_end(self) -> bool:
        return self.wanted > self.last

    def of(self, index: int) -> int:
        """Return the page that an item is on."""
        return index // self.size + 1

    @property
    def part(self) -> slice:
        return slice((self.number - 1) * self.size, min(self.number * self.size, self.total))
