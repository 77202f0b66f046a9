"""Everything that a step could refer to, as a table: a row for each time that it could run."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from etude.dsl.evaluate import evaluate
from etude.dsl.functions import Unsure, Value, contains
from etude.dsl.phrases import noun_for
from etude.dsl.terms import Expr, Term, expr, is_op, substitute
from etude.synth import costs
from etude.synth.values.column import MISSING, Column, is_scalar
from etude.synth.values.text_parts import text_parts
from etude.text.dates import DURATION, READINGS, RELATIVE_DATE
from etude.text.values import CHUNK, to_ordinal

MAX_COLUMNS = 300
MAX_ITEMS = 50_000
MAX_DEPTH = 6
MAX_NESTING = 3
MANY_ROWS = 30
MAX_GUESSES = 40
MAX_ROWS_SCANNED = 50
MAX_RECORD_WIDTH = 30
MAX_CATEGORIES_COUNTED = 4
ENOUGH_MATCHES = 3
MAX_HITS_A_LIST = 1.2
"""A test that finds no more items than this in a list, on average, picks one item."""

_WHOLE = expr("item", "")


Rows = Sequence[int]
"""Some rows of a table, by position."""


class Row(NamedTuple):
    """One time that a step could run: its example, what was known, and the row it is inside."""

    example: int
    known: dict[Expr, Value]
    parent: int = 0


def value_in(term: Term, row: Row) -> Value:
    """Return a term's value in a row, or MISSING where it is unsure."""
    try:
        return evaluate(term, row.known)
    except Unsure:
        return MISSING


class GuessBudget:
    """A budget for the searches over subsets of rows, which noisy runs could make without end."""

    def __init__(self) -> None:
        self._guesses_left = MAX_GUESSES

    def allows_a_guess(self) -> bool:
        self._guesses_left -= 1
        return self._guesses_left >= 0


class Table:
    """The values that a step could use: a column for each term, a row for each time it could run.

    The table of a whole task has a row for each example. Inside it, a list has a table with a row
    for each item, which inherits the outer columns.
    """

    def __init__(self, rows: list[Row], outer: "Table | None" = None, item: str = "") -> None:
        self.rows = rows
        self.outer = outer
        self.item = item
        self.budget: GuessBudget = outer.budget if outer else GuessBudget()
        self.nesting: int = outer.nesting + 1 if outer else 0
        self.own: list[Column] = []
        """Its columns of plain values, apart from those of the table that it is inside."""
        self.own_lists: list[Column] = []
        self.own_objects: list[Column] = []
        self.cut_short: set[Expr] = outer.cut_short if outer else set()
        """Lists of which the examples read only the start, so that order says nothing."""
        self._terms: set[Expr] = set()
        self._inner: dict[Expr, Table] = {}
        self._inherited: dict[Column, Column] = {}

    @property
    def columns(self) -> list[Column]:
        return self.own + self._inherit(self.outer.columns if self.outer else [])

    @property
    def lists(self) -> list[Column]:
        return self.own_lists + self._inherit(self.outer.lists if self.outer else [])

    @property
    def objects(self) -> list[Column]:
        return self.own_objects + self._inherit(self.outer.objects if self.outer else [])

    @property
    def slots(self) -> list[Column]:
        return [column for column in self.columns if is_op(column.term, "slot")]

    def add(self, term: Expr, cost: float = 0) -> None:
        """Add a term's column, and those of all that is inside its values."""
        self._expand(term, [value_in(term, row) for row in self.rows], cost, 0)

    def column_for(self, term: Expr) -> Column:
        """Return a term's column, without adding it to the table."""
        return Column(term, [value_in(term, row) for row in self.rows])

    @contextmanager
    def provisionally(self) -> Iterator[None]:
        """Drop, on leaving the context, the columns that were added inside it."""
        kinds = (self.own, self.own_lists, self.own_objects)
        sizes, terms = list(map(len, kinds)), set(self._terms)
        yield
        for columns, size in zip(kinds, sizes, strict=True):
            del columns[size:]
        self._terms = terms

    def items(self, collection: Column, name: str = "", fresh: bool = False) -> "Table":
        """Return the table with a row for each item of a list.

        A fresh one is the caller's to extend.
        """
        if not fresh and collection.term in self._inner:
            return self._inner[collection.term]
        item = expr("item", name or self.name_for(collection.term))
        rows = [
            Row(row.example, {**row.known, item: value}, index)
            for index, (row, values) in enumerate(zip(self.rows, collection.values, strict=True))
            if isinstance(values, list)
            for value in values
        ]
        inner = Table(rows if len(rows) <= MAX_ITEMS else [], self, item.name)
        if is_op(collection.term, "tree"):  # what is under an item is an item itself
            inner._terms.add(expr("get", item, collection.term.args[1]))
        inner.add(item)
        if not fresh:
            self._inner[collection.term] = inner
        return inner

    def places_asked_for(self) -> list[Term]:
        """Return the slots that name a place in an order, as "3rd" does, each as its number."""
        return [
            expr("convert", slot.term, "ordinal")
            for slot in self.slots
            if len(slot.distinct) > 1 and all(to_ordinal(str(value)) for value in slot.values)
        ]

    def words_like(self, target: Value) -> Iterator[Column]:
        """Yield, of each text that holds this word, its last word and the one counted to."""
        if not re.fullmatch(CHUNK, str(target)):
            return
        for column in self.own:
            texts = (text for text in column.values if isinstance(text, str) and " " in text)
            if column.cost < costs.WORD_OF_A_TEXT and any(str(target) in text for text in texts):
                said = expr("words", column.term)
                counted = (expr("nth", said, place) for place in self.places_asked_for())
                for pick in (expr("get", said, -1), *counted):
                    yield Column(
                        pick, self._values_of(pick, column), column.cost + costs.WORD_OF_A_TEXT
                    )

    def name_for(self, collection: Term) -> str:
        """Return an unused name for the items of a list."""
        taken = {
            ref.name
            for row in self.rows[:MAX_ROWS_SCANNED]
            for ref in row.known
            if ref.op == "item"
        }
        noun = re.sub(r"\W", "_", noun_for(collection))
        return next(n for n in (noun, f"other_{noun}", f"{noun}_{self.nesting}") if n not in taken)

    def _inherit(self, columns: list[Column]) -> list[Column]:
        for column in columns:
            if column not in self._inherited:
                values = [column.values[row.parent] for row in self.rows]
                self._inherited[column] = Column(column.term, values, column.cost)
        return [self._inherited[column] for column in columns]

    def _expand(self, term: Expr, values: list[Value], cost: float, depth: int) -> None:
        """Add a column and, by bottom-up enumeration, those that can be worked out from it."""
        given = [value for value in values if value is not MISSING]
        if not given or term in self._terms or depth > MAX_DEPTH or len(self._terms) > MAX_COLUMNS:
            return
        self._terms.add(term)
        column = Column(term, values, cost)
        objects = [value for value in given if isinstance(value, dict)]
        lists = [value for value in given if isinstance(value, list)]
        parts: list[tuple[Expr, float]] = []
        if objects:
            self.own_objects.append(column)
            parts += self._fields(term, objects)
        if lists and not is_op(term, "tree") and (key := _key_of_branches(lists)):
            parts.append((expr("tree", term, key), 0))
        elif lists and _is_record(term, lists):
            parts += [(expr("get", term, index), 0) for index in range(len(lists[0]))]
        elif lists:
            self.own_lists.append(column)
            parts += self._summaries(column, lists)
        if not objects and not lists:
            self.own.append(column)
            texts = [value for value in given if isinstance(value, str)]
            parts += text_parts(term, texts)
            if is_op(term, "slot") or _is_stated(term):
                parts += self._times(column, texts)
            is_a_date = column.is_dated or column.is_timestamp
            if is_a_date and is_op(term, "get") and expr("today") in self.rows[0].known:
                parts.append((expr("days_between", term, expr("today")), costs.AGE))
        elif any(isinstance(value, str) for value in given):
            parts.append((expr("gist", term), costs.SUMMARY))
        for part, extra in parts:
            self._expand(part, self._values_of(part, column), cost + extra, depth + 1)

    def _times(self, slot: Column, texts: list[str]) -> Iterator[tuple[Expr, float]]:
        """Yield the days or minutes that a slot, or a piece of the statement, names.

        Readings that no row tells apart must agree.
        """
        if texts and all(map(DURATION.fullmatch, texts)):
            yield expr("convert", slot.term, "minutes"), 0
        if not any(map(RELATIVE_DATE.fullmatch, texts)):
            return
        readings = defaultdict(list)
        for reading in READINGS:
            day = expr("date_from", slot.term, reading, expr("today"))
            if (days := self._values_of(day, slot)).count(MISSING) == slot.values.count(MISSING):
                readings[tuple(days)].append(day)
        for alike in readings.values():
            yield expr("agree", *alike) if len(alike) > 1 else alike[0], 0

    def _values_of(self, part: Expr, whole: Column) -> list[Value]:
        """Return a part's values from the whole's, which may have taken a long search to find."""
        if part.op == "get" and part.args[0] == whole.term and isinstance(key := part.args[1], str):
            return [v.get(key, MISSING) if isinstance(v, dict) else MISSING for v in whole.values]
        short = substitute(part, whole.term, _WHOLE)
        return [
            value if value is MISSING else value_in(short, Row(0, {**row.known, _WHOLE: value}))
            for row, value in zip(self.rows, whole.values, strict=True)
        ]

    def _fields(self, term: Expr, objects: list[dict[str, Value]]) -> Iterator[tuple[Expr, float]]:
        """Yield the fields of some objects, and their entries if the keys are data."""
        keys = Counter(key for record in objects for key in record)
        varies = len(keys) > 2 * max(map(len, objects)) + 2
        is_data = [key for key in keys if varies or re.search(r"\d\d|@", key)]
        yield from ((expr("get", term, key), 0) for key in keys if key not in is_data)
        asked_for = any(
            is_op(column.term, "slot")
            and 2 * len(keys.keys() & set(column.values)) > len(column.distinct)
            for column in self.columns
        )
        alike = len({type(value) for record in objects for value in record.values()}) == 1
        if is_data or (alike and len(keys) > 1 and asked_for):
            yield expr("entries", term), 0

    def _summaries(self, column: Column, lists: list[list[Value]]) -> Iterator[tuple[Expr, float]]:
        """Yield what can be said of a list as a whole, and the items that the request points to."""
        term = column.term
        yield expr("count", term), costs.SUMMARY
        if self.nesting >= MAX_NESTING or is_op(term, "find"):
            return
        inner = self.items(column)
        if max(map(len, lists)) == 1:
            yield expr("only", term, inner.item, True), costs.SOLE_ITEM
            return
        for nested in inner.own_lists:
            if not nested.cost and not is_op(nested.term, "find"):
                wanted = expr("present", nested.term) if MISSING in nested.values else True
                yield expr("flat", expr("each", term, inner.item, wanted, nested.term)), 0
        for field in inner.own:
            if field.is_amount and not field.cost:
                yield expr("sum", expr("each", term, inner.item, True, field.term)), costs.TOTAL
            if not field.cost and not field.is_identity and None not in field.ranks:
                for op in ("least", "greatest"):
                    extreme = expr(op, term, inner.item, True, field.term)
                    value = substitute(field.term, expr("item", inner.item), extreme)
                    assert isinstance(value, Expr)
                    yield value, costs.EXTREME_VALUE
            if field.cost < costs.SOLE_ITEM and len(field.distinct) <= MAX_CATEGORIES_COUNTED:
                for test in field.category_tests():
                    matching = expr("each", term, inner.item, test, True)
                    yield expr("count", matching), costs.COUNT_IN_CATEGORY
        for match, unique in _matches(inner, len(lists)):
            yield expr("count", expr("each", term, inner.item, match, True)), costs.SUMMARY
            if unique:
                yield expr("only", term, inner.item, match), costs.MATCHED_ITEM


def _is_stated(term: Expr) -> bool:
    """Return whether a term cuts one value out of the agent's statement."""
    found = term.args[0] if is_op(term, "only", "last") else None
    return isinstance(found, Expr) and found.op == "find" and found.args[0] == expr("statement")


def _matches(inner: Table, lists: int) -> Iterator[tuple[Expr, bool]]:
    """Yield each test that matches a list's items to an outer value, and if it finds just one."""
    keys = [c for c in inner.columns[len(inner.own) :] if is_op(c.term, "slot") or c.is_identity]
    for key in (key for key in keys if not key.cost):
        is_asked = is_op(key.term, "slot")
        # Whether it is there at all may be the question.
        fewest = min(lists / 2, ENOUGH_MATCHES) if is_asked and not key.is_amount else lists / 2
        for field in (field for field in inner.own if not field.cost):
            pairs = list(enumerate(zip(field.meanings, key.meanings, strict=True)))
            equal = [row for row, (a, b) in pairs if a == b and a is not MISSING]
            tests = [("equal", equal, fewest)]
            exact = [row for row in equal if field.values[row] == key.values[row]]
            spellings = {value for value in field.values if isinstance(value, str)}
            if is_asked and (len(exact) < len(equal) or len(spellings) > len(field.distinct)):
                tests.append(("identical", exact, fewest))
            if is_asked and len({inner.rows[row].parent for row in equal}) < lists / 2:
                texts = [(r, a, b) for r, (a, b) in pairs if type(a) is type(b) is str]
                tests.append(("contains", [r for r, a, b in texts if contains(a, b)], lists / 2))
            for test, hits, enough in tests:
                found_in = len({inner.rows[row].parent for row in hits})
                if found_in >= enough and len(hits) < len(pairs):
                    yield expr(test, field.term, key.term), len(hits) <= MAX_HITS_A_LIST * found_in


def _key_of_branches(lists: Sequence[list[Value]]) -> str | None:
    """Return the key under which items hold more of their own sort, as folders hold folders."""
    items = [item for values in lists for item in values if isinstance(item, dict)]
    usual = set.intersection(*map(set, items)) if items else set()
    for key in dict.fromkeys(key for item in items for key in item):
        below = [child for item in items if isinstance(item.get(key), list) for child in item[key]]
        if not below or not all(isinstance(child, dict) for child in below):
            continue
        if all(usual - {key} <= child.keys() for child in below) and (
            key not in usual or any(key in child for child in below)
        ):
            return str(key)
    return None


def _is_record(term: Expr, lists: Sequence[list[Value]]) -> bool:
    """Return whether the places in these lists have meanings, as a database row's do."""
    if len({len(values) for values in lists}) > 1 or not 0 < len(lists[0]) <= MAX_RECORD_WIDTH:
        return False
    is_row = is_op(term, "get") and is_op(term.args[0], "item") and len(lists) >= MANY_ROWS
    mixed = len({isinstance(value, str) for value in lists[0]}) > 1
    return all(map(is_scalar, lists[0])) and (mixed or is_op(term, "item", "only") or is_row)
