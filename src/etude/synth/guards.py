"""Learning a guard: the simplest condition that tells the rows where a step ran from the rest."""

from collections.abc import Iterator
from itertools import combinations

from etude.dsl.terms import Term, conjuncts, joined, negation
from etude.synth import costs
from etude.synth.costs import Explanation, simplest
from etude.synth.predicates import Predicate, predicates_for
from etude.synth.values.column import MISSING
from etude.synth.values.table import Rows, Table, value_in

MAX_TESTS = 40
SIMPLE_COST = 2
"""A guard this cheap is about one test, and no disjunction is sought in its place."""
LEAST_COST_A_PART = 1.5
"""No conjunction is sought once the best guard costs less than this for each of its parts."""
MANY_ROWS = 16
MIN_ROWS_AN_ALTERNATIVE = 3
MAX_CATEGORIES_SPLIT = 3
MIN_ROWS_A_CATEGORY = 8


def learn_guard(table: Table, yes: Rows, no: Rows, own_only: bool = False) -> Explanation | None:
    """Return the cheapest condition that holds in the `yes` rows and in no `no` row, or None.

    It enumerates conjunctions of up to three predicates, then disjunctions, and then a test for
    each of a few categories. With `own_only`, it looks only at the row's own item.
    """
    if not no or not yes:
        return Explanation(bool(yes), 0)
    found = list(_conjunctions(table, yes, no, own_only))
    if not found or min(guard.cost for guard in found) > SIMPLE_COST:
        # "A or B" is "not (not A and not B)".
        # Some alternative lets in the one item that an agent chose by a slip.
        fewest = MIN_ROWS_AN_ALTERNATIVE if own_only and len(yes) >= MANY_ROWS else 1
        opposite = _conjunctions(table, no, yes, own_only, fewest)
        found += [
            Explanation(negation(guard.term), guard.cost + costs.NEGATION) for guard in opposite
        ]
    return simplest(found) or _by_category(table, yes, no, own_only)


def _by_category(table: Table, yes: Rows, no: Rows, own_only: bool) -> Explanation | None:
    """Return a guard with a test for each of a few categories, such as a limit for each tier."""
    for column in table.own if own_only else table.columns:
        if column.cost or len(column.distinct) > MAX_CATEGORIES_SPLIT:
            continue
        tests = list(column.category_tests())
        clauses: list[Term] = []
        for test in tests:
            inside = [
                [r for r in rows if value_in(test, table.rows[r]) is True] for rows in (yes, no)
            ]
            parts = [Explanation(bool(inside[0]), 0)]
            if all(inside):
                parts = list(_conjunctions(table, inside[0], inside[1], own_only))
            guard = simplest([part for part in parts if part.cost <= SIMPLE_COST])
            if not guard or sum(map(len, inside)) < MIN_ROWS_A_CATEGORY:
                break
            if guard.term:
                clauses.append(joined("and", [test, *conjuncts(guard.term)]))
        else:
            if clauses and MISSING not in (column.values[row] for row in (*yes, *no)):
                return Explanation(joined("or", clauses), SIMPLE_COST * len(tests) + costs.CATEGORY)
    return None


def _conjunctions(
    table: Table, yes: Rows, no: Rows, own_only: bool, fewest: int = 1
) -> Iterator[Explanation]:
    """Yield the conjunctions of one to three predicates that rule out every `no` row.

    Each predicate must be the only one to rule out at least `fewest` of them.
    """
    tests = sorted(predicates_for(table, yes, no, own_only), key=lambda test: test.cost)
    whole = [test for test in tests if len(test.rules_out) == len(no)]
    yield from (Explanation(test.build(no), test.cost) for test in whole)
    partial = [test for test in tests if len(test.rules_out) < len(no)]
    partial.sort(key=lambda test: test.cost / len(test.rules_out))
    best = whole[0].cost if whole else float("inf")
    for size in (2, 3):
        if best <= LEAST_COST_A_PART * size:
            return
        for parts in _covers(partial[: MAX_TESTS if size == 2 else MAX_TESTS // 2], size, len(no)):
            if fewest > 1 and any(len(_ruled_out_alone(part, parts)) < fewest for part in parts):
                continue
            cost = sum(part.cost for part in parts) + costs.CONJUNCT * (size - 1)
            best = min(best, cost)
            yield Explanation(
                joined("and", [part.build(_ruled_out_alone(part, parts)) for part in parts]), cost
            )


def _covers(tests: list[Predicate], size: int, rows: int) -> Iterator[tuple[Predicate, ...]]:
    """Yield each set of so many predicates that rules out all the rows, and needs all of them."""
    for parts in combinations(sorted(tests, key=lambda test: test.cost), size):
        if sum(len(part.rules_out) for part in parts) < rows:
            continue
        ruled_out = frozenset[int]().union(*(part.rules_out for part in parts))
        if len(ruled_out) == rows and all(_ruled_out_alone(part, parts) for part in parts):
            yield parts


def _ruled_out_alone(test: Predicate, parts: tuple[Predicate, ...]) -> list[int]:
    """Return the rows that only this test rules out. The others do not show where its line is."""
    return sorted(test.rules_out.difference(*(p.rules_out for p in parts if p is not test)))
