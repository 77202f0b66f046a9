"""One thing that a step could refer to, with its value each time that the step could run."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from etude.dsl.functions import Value, meaning
from etude.dsl.terms import Expr, Term, constant, expr, field_name, is_op
from etude.text.lexicon import names_a_status, names_an_identity
from etude.text.stemming import stems
from etude.text.values import day_in, kinds_in, to_number, to_rank

MISSING: Value = type("Missing", (), {"__repr__": lambda self: "MISSING"})()

MAX_CATEGORIES = 8
MAX_LABEL = 60

_SCALARS = str | int | float


@dataclass(eq=False)
class Column:
    """A term, and its value in each row of a table."""

    term: Expr
    values: list[Value]
    cost: float = 0
    """How far-fetched it is, as an explanation. A plain field costs nothing."""

    @cached_property
    def meanings(self) -> list[Value]:
        return [meaning(v) if is_scalar(v) else MISSING for v in self.values]

    @cached_property
    def distinct(self) -> Counter[Value]:
        return Counter(value for value in self.meanings if value is not MISSING)

    @cached_property
    def gaps(self) -> frozenset[int]:
        """The rows that have no plain value."""
        return frozenset(row for row, value in enumerate(self.meanings) if value is MISSING)

    @cached_property
    def wholes(self) -> list[str]:
        """One value `contains` another exactly if the other's part is in its whole."""
        return [_spaced(value) if isinstance(value, str) else "" for value in self.meanings]

    @cached_property
    def parts(self) -> list[str]:
        texts = (_spaced(v) if type(v) in (str, int) else "" for v in self.meanings)
        return [text if text.strip() else "\0" for text in texts]

    @cached_property
    def numbers(self) -> list[int | float | None]:
        """All None unless the column holds numbers throughout."""
        numbers = [to_number(value) for value in self.values]
        given = sum(value is not MISSING and value is not None for value in self.values)
        return numbers if given == len(numbers) - numbers.count(None) else [None] * len(numbers)

    @cached_property
    def is_amount(self) -> bool:
        is_numeric = any(number is not None for number in self.numbers)
        return is_numeric and not self.is_identity and not self.is_timestamp

    @cached_property
    def is_timestamp(self) -> bool:
        """Whether it holds Unix times, or dates written as one number."""
        given = [value for value in self.values if value is not MISSING and value is not None]
        return bool(given) and all(to_number(value) and day_in(value) for value in given)

    @cached_property
    def is_identity(self) -> bool:
        return not is_op(self.term, "count", "sum") and names_an_identity(self.name)

    @cached_property
    def is_category(self) -> bool:
        """Whether a column holds a few recurring labels, which are nobody's own data."""
        counts = self.distinct
        if is_op(self.term, "error"):
            return True
        if not counts or len(counts) > MAX_CATEGORIES or is_op(self.term, "count", "sum"):
            return False
        if expr("said") in self.term.args:
            return False
        if is_op(self.term, "gist"):
            return min(counts.values()) > 1
        if names_a_status(self.name):
            return True
        if self.is_amount:
            return len(counts) <= 2
        texts = [value for value in set(filter(is_scalar, self.values)) if isinstance(value, str)]
        is_data = any(
            kinds_in(text) & {"email", "number", "date"} or "://" in text for text in texts
        )
        is_data = is_data or self.is_dated or any(len(text) > MAX_LABEL for text in texts)
        return not is_data and not self.is_identity and counts.total() >= 2 * len(counts)

    @cached_property
    def ranks(self) -> list[Value]:
        """Numbers, or ISO dates; None throughout if the column is neither."""
        if self.is_amount:
            return self.numbers
        first = next((value for value in self.values if isinstance(value, str)), None)
        if not isinstance(to_rank(first), str):
            return [None] * len(self.values)
        return [rank if isinstance(rank := to_rank(v), str) else None for v in self.values]

    @cached_property
    def orders(self) -> list[Value]:
        """What each value is sorted by, ids included; None throughout if they are of two sorts."""
        ranks = [to_rank(value) for value in self.values]
        is_mixed = len({type(rank) is str for rank in ranks if rank is not None}) > 1
        return [None] * len(ranks) if is_mixed else ranks

    @cached_property
    def is_dated(self) -> bool:
        return any(isinstance(rank, str) and rank[4:5] == "-" for rank in self.ranks)

    def members(self, rows: Iterable[int]) -> Term:
        distinct = {self.meanings[row]: self.values[row] for row in rows}
        return constant(sorted(distinct.values(), key=repr))

    def category_tests(self) -> Iterator[Expr]:
        """Yield a test for each of its values, if it is a category."""
        rows = {value: row for row, value in enumerate(self.meanings) if value is not MISSING}
        if not self.is_category or len(rows) < 2:
            return
        for row in rows.values():
            others = self.members(other for other in rows.values() if other != row)
            yield expr("one_of", self.term, self.members([row]), others)

    @property
    def name(self) -> str:
        return field_name(self.term)


def _spaced(value: Value) -> str:
    return f" {' '.join(stems(str(value)))} "


def is_scalar(value: Value) -> bool:
    return value is None or isinstance(value, _SCALARS)
