"""The simple tests that hold on every row where a step ran. Guards are made of these."""

import operator
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import permutations

from etude.dsl.evaluate import is_present
from etude.dsl.functions import Value, meaning
from etude.dsl.terms import Term, expr, is_op, negation
from etude.synth import costs
from etude.synth.values.column import MAX_CATEGORIES, MISSING, Column, is_scalar
from etude.synth.values.table import Rows, Table, value_in
from etude.text.lexicon import GRAMMAR, names_a_status
from etude.text.tokens import words
from etude.text.values import kinds_in

MAX_COMPARED = 24
MAX_OPERANDS_COST = 1
REQUESTS_A_WORD = 3


@dataclass(frozen=True)
class Predicate:
    """A test that holds wherever a step ran, and the other rows that it rules out."""

    rules_out: frozenset[int]
    cost: float
    column: Column | None
    build: Callable[[Rows], Term]
    """The condition, given the rows that it alone must rule out. It is unsure of all between."""


def predicates_for(table: Table, yes: Rows, no: Rows, own_only: bool = False) -> list[Predicate]:
    """Return the predicates that hold in every `yes` row, and rule out some `no` row.

    With `own_only`, they are just those that look at the row's own item.
    """
    columns = table.own if own_only else table.columns
    tests = [
        test
        for column in columns
        for make in (_presence, _category, _threshold)
        for test in make(column, yes, no)
    ]
    for collection in table.own_lists if own_only else table.lists:
        tests += _presence(collection, yes, no)
        tests += _membership(table, collection, yes, no)
    for column in table.own_objects if own_only else table.objects:
        if not is_op(column.term, "result"):
            tests += _presence(column, yes, no)
    tests += _comparisons(table, yes, no, own_only)
    if not own_only:
        tests += _wording(table, yes, no)
    return [test for test in tests if test.rules_out]


def _fixed(rules_out: Rows, cost: float, column: Column | None, term: Term) -> Predicate:
    return Predicate(frozenset(rules_out), cost, column, lambda rows: term)


def _presence(column: Column, yes: Rows, no: Rows) -> Iterator[Predicate]:
    """Yield a test of whether a value is there: failed or not, empty or not, given or not."""
    term = column.term
    if not is_op(term, "error", "slot", "get", "result", "item", "flat", "only"):
        return

    def there(row: int) -> bool:
        return column.values[row] is not MISSING and is_present(column.values[row])

    wanted = there(yes[0])
    if all(there(row) == wanted for row in yes):
        others = [row for row in no if there(row) != wanted]
        # What is missing because its step did not run is better told by that step's guard.
        borrowed = any(column.values[row] is MISSING for row in (others if wanted else yes))
        cost = costs.FAILURE if is_op(term, "error") else costs.PRESENCE
        if borrowed:
            cost = costs.PRESENCE_BY_ANOTHER_GUARD
        test = expr("present", term)
        yield _fixed(others, cost + column.cost, column, test if wanted else negation(test))


def _category(column: Column, yes: Rows, no: Rows) -> Iterator[Predicate]:
    """Yield a test that a label is among those of the `yes` rows."""
    if not column.is_category or MISSING in (seen := {column.meanings[row] for row in yes}):
        return
    others = [row for row in no if column.meanings[row] not in seen and row not in column.gaps]

    def build(rows: Rows) -> Term:
        return expr("one_of", column.term, column.members(yes), column.members(others))

    variety = len(seen) + len({column.meanings[row] for row in others}) - 2
    is_error, is_status = is_op(column.term, "error"), names_a_status(column.name)
    cost = costs.CATEGORY + column.cost
    cost += variety * (costs.FURTHER_STATUS if is_error or is_status else costs.FURTHER_LABEL)
    if is_error:
        cost += costs.ERROR_TEXT
    elif column.is_amount:
        cost += costs.NUMBER_AS_LABEL
    if is_status:
        cost -= costs.STATUS_DISCOUNT
    yield Predicate(frozenset(others), cost, column, build)


def _threshold(column: Column, yes: Rows, no: Rows) -> Iterator[Predicate]:
    """Yield tests that an amount is at least, and at most, what the `yes` rows had."""
    ranks = column.ranks
    if ranks[yes[0]] is None or column.is_dated or column.is_timestamp:
        # A date is old or new only beside today's
        return
    seen = [ranks[row] for row in yes]
    if None in seen or names_a_status(column.name):
        return
    low, high = min(seen), max(seen)
    under = [row for row in no if ranks[row] is not None and ranks[row] < low]
    over = [row for row in no if ranks[row] is not None and ranks[row] > high]

    def at_least(rows: Rows) -> Term:
        edge = max(ranks[row] for row in rows)
        if is_op(column.term, "count") and (edge, low) == (0, 1):
            return expr("present", column.term.args[0])
        return expr("above", column.term, edge, low)

    def at_most(rows: Rows) -> Term:
        edge = min(ranks[row] for row in rows)
        if is_op(column.term, "count") and (high, edge) == (0, 1):
            return negation(expr("present", column.term.args[0]))
        return negation(expr("above", column.term, high, edge))

    for rows, build in ((under, at_least), (over, at_most)):
        # None against some is a likelier line to draw than any other.
        at_zero = high == 0 if build is at_most else all(ranks[row] == 0 for row in rows)
        at_zero = at_zero and not is_op(column.term, "days_between")
        cost = costs.THRESHOLD_AT_ZERO if at_zero else costs.THRESHOLD
        yield Predicate(frozenset(rows), cost + column.cost, column, build)


def _comparisons(table: Table, yes: Rows, no: Rows, own_only: bool = False) -> Iterator[Predicate]:
    """Yield the tests between two columns: of order, and of matching."""
    columns = sorted((c for c in table.columns if len(c.distinct) > 0), key=lambda c: c.cost)
    own = set(table.own if own_only else columns)
    ranked = [(c, c.ranks) for c in columns]
    ranked = [(c, ranks) for c, ranks in ranked if ranks[yes[0]] is not None][:MAX_COMPARED]
    for (a, left), (b, right) in permutations(ranked, 2):
        are_comparable = isinstance(left[yes[0]], str) == isinstance(right[yes[0]], str)
        if (a in own or b in own) and are_comparable:
            yield from _orders(a, b, left, right, yes, no)
    for index, a in enumerate(columns):
        for b in columns[:index]:
            if (a in own or b in own) and a.cost + b.cost <= MAX_OPERANDS_COST:
                yield from _matches(*((b, a) if is_op(a.term, "slot") else (a, b)), yes, no)


def _orders(
    a: Column, b: Column, left: list[Value], right: list[Value], yes: Rows, no: Rows
) -> Iterator[Predicate]:
    """Yield tests that `a` is under `b`.

    Both `<` and `≤` are kept until the examples show a draw.
    """
    if any(left[row] is None or right[row] is None or left[row] > right[row] for row in yes):
        return
    both = [row for row in no if left[row] is not None and right[row] is not None]
    is_given = any(is_op(column.term, "slot", "today", "date_from", "agree") for column in (a, b))
    cost = costs.ORDER + (a.cost + b.cost) / 2
    if not is_given:
        cost += costs.NOT_ASKED_FOR + (a.cost + b.cost) / 2
    strictly, at_most = expr("less", a.term, b.term), negation(expr("less", b.term, a.term))
    if all(left[row] < right[row] for row in yes) and not is_op(a.term, "today"):
        yield _fixed([row for row in both if left[row] >= right[row]], cost, a, strictly)
    yield _fixed([row for row in both if left[row] > right[row]], cost, a, at_most)


def _matches(a: Column, b: Column, yes: Rows, no: Rows) -> Iterator[Predicate]:
    """Yield tests that two values are equal or that one holds the other, or the opposite.

    A relation that holds on no row can rule none out, and most are such.
    """
    asked = is_op(b.term, "slot")
    if not asked and (a.distinct.keys() | b.distinct.keys()) <= {"True", "False", None, 0, 1}:
        return
    if any(gaps and not gaps.isdisjoint(yes) for gaps in (a.gaps, b.gaps)):
        return
    cost = (costs.MATCH_TO_REQUEST if asked else costs.MATCH) + a.cost + b.cost
    relations: list[tuple[Term, float, list[bool]]] = []
    if not a.distinct.keys().isdisjoint(b.distinct):
        equal = list(map(operator.eq, a.meanings, b.meanings))
        relations.append((expr("equal", a.term, b.term), cost, equal))
    if asked:
        for whole, part, extra in ((a, b, costs.INCLUDES), (b, a, costs.IS_INCLUDED)):
            if any(inside := list(map(operator.contains, whole.wholes, part.parts))):
                relations.append((expr("contains", whole.term, part.term), cost + extra, inside))
    for term, price, holds in relations:
        wanted = holds[yes[0]]
        if all(holds[row] is wanted for row in yes):
            others = [r for r in no if holds[r] is not wanted and not (r in a.gaps or r in b.gaps)]
            if wanted:
                yield _fixed(others, price, a, term)
            else:
                yield _fixed(others, price + costs.MISMATCH, a, negation(term))


def _membership(table: Table, collection: Column, yes: Rows, no: Rows) -> Iterator[Predicate]:
    """Yield tests that a value is in a list, as a tag among an item's tags."""
    sets = [
        {meaning(item) for item in items}
        if isinstance(items, list) and all(map(is_scalar, items))
        else None
        for items in collection.values
    ]
    everything = Counter(item for members in sets if members for item in members)
    if not everything or any(sets[row] is None for row in yes):
        return
    parts: list[tuple[Term, list[Value], float]] = [
        (c.term, c.meanings, costs.MEMBERSHIP + c.cost)
        for c in table.columns
        if everything.keys() & c.distinct.keys()
    ]
    if len(everything) <= 2 * MAX_CATEGORIES and not is_op(collection.term, "slot"):
        tags = sorted(
            t for t in everything if isinstance(t, str) and kinds_in(t) <= {"word", "chinese"}
        )
        parts += [(tag, [tag] * len(sets), costs.TAG) for tag in tags]
    for part, values, cost in parts:
        inside = [
            None if members is None or v is MISSING else v in members
            for v, members in zip(values, sets, strict=True)
        ]
        wanted = inside[yes[0]]
        if wanted is not None and all(inside[row] is wanted for row in yes):
            term = expr("contains", collection.term, part)
            others = [row for row in no if inside[row] is (not wanted)]
            yield _fixed(others, cost, collection, term if wanted else negation(term))


def words_of(table: Table, row: int) -> set[str]:
    """Return the words of a row's request, without those of grammar."""
    said = value_in(expr("request"), table.rows[row])
    return set() if said is MISSING else set(words(said)) - GRAMMAR


def _wording(table: Table, yes: Rows, no: Rows) -> Iterator[Predicate]:
    """Yield a test for the words that only one side's requests have."""
    by_example = {table.rows[row].example: row for row in (*yes, *no)}
    said = {example: words_of(table, row) for example, row in by_example.items()}
    sides = [
        [said[e] for e in sorted({table.rows[row].example for row in rows})] for rows in (yes, no)
    ]
    for_yes, for_no = _telling(sides[0], sides[1]), _telling(sides[1], sides[0])
    count = max(len(for_yes), len(for_no))
    # Words that each explain one or two requests are memorised, not learned.
    if not count or len(for_yes) + len(for_no) > len(said) / REQUESTS_A_WORD:
        return
    if for_yes:
        term: Term = expr("says", expr("request"), expr("list", *for_yes), expr("list", *for_no))
    else:
        term = negation(expr("says", expr("request"), expr("list", *for_no), expr("list")))
    yield _fixed(no, costs.WORDING + costs.FURTHER_WORD * count, None, term)


def _telling(these: list[set[str]], those: list[set[str]]) -> list[str]:
    """Return a few words that cover `these` requests and none of `those`, by greedy cover."""
    shared = set().union(*those)
    left = [said - shared for said in these]
    chosen = []
    while left:
        if not all(left):
            return []
        counts = Counter(word for said in left for word in said)
        chosen.append(max(sorted(counts), key=lambda word: (counts[word], len(word))))
        left = [said for said in left if chosen[-1] not in said]
    return chosen
