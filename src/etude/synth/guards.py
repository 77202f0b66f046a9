"""Learning a guard: the simplest condition that tells the rows where a step ran from the rest."""

from collections.abc import Iterator
from itertools import combinations

from etude.dsl.terms import Term, conjuncts, joined, negation
from etude.synth import costs
from etude.synth.costs import Explanation, simplest
from etude.synth.predicates import Predicate, tests_for
from etude.synth.values.column import MISSING
from etude.synth.values.table import Rows, Table, value_in

MAX_TESTS = 40


def learn_guard(table: Table, yes: Rows, no: Rows, own_only: bool = False) -> Explanation | None:
    if not no or not yes:
        return Explanation(bool(yes), 0)
    found = list(_conjunctions(table, yes, no, own_only))
    if not found or min(guard.cost for guard in found) > 2:
        # "A or B" is "not (not A and not B)".
        opposite = _conjunctions(table, no, yes, own_only)
        found += [
            Explanation(negation(guard.term), guard.cost + costs.NEGATION) for guard in opposite
        ]
    return simplest(found) or _by_category(table, yes, no, own_only)


def _by_category(table: Table, yes: Rows, no: Rows, own_only: bool) -> Explanation | None:
    """A test of its own for each of a few categories, such as a limit for each tier."""
    for column in table.own if own_only else table.columns:
        tests = list(column.sorts()) if len(column.distinct) <= 3 and not column.cost else []
        clauses: list[Term] = []
        for test in tests:
            inside = [
                [r for r in rows if value_in(test, table.rows[r]) is True] for rows in (yes, no)
            ]
            parts = [Explanation(bool(inside[0]), 0)]
            if all(inside):
                parts = list(_conjunctions(table, inside[0], inside[1], own_only))
            guard = simplest([part for part in parts if part.cost <= 2])
            if not guard or sum(map(len, inside)) < 8:
                break
            clauses += [joined("and", [test, *conjuncts(guard.term)])] if guard.term else []
        else:
            if clauses and MISSING not in (column.values[row] for row in (*yes, *no)):
                return Explanation(joined("or", clauses), 2 * len(tests) + 1)
    return None


def _conjunctions(table: Table, yes: Rows, no: Rows, own_only: bool) -> Iterator[Explanation]:
    tests = sorted(tests_for(table, yes, no, own_only), key=lambda test: test.cost)
    whole = [test for test in tests if len(test.rules_out) == len(no)]
    yield from (Explanation(test.build(no), test.cost) for test in whole)
    partial = [test for test in tests if len(test.rules_out) < len(no)]
    partial.sort(key=lambda test: test.cost / len(test.rules_out))
    best = whole[0].cost if whole else float("inf")
    for size in (2, 3):
        if best <= 1.5 * size:
            return
        for parts in _covers(partial[: MAX_TESTS if size == 2 else MAX_TESTS // 2], size, len(no)):
            cost = sum(part.cost for part in parts) + costs.CONJUNCT * (size - 1)
            best = min(best, cost)
            yield Explanation(
                joined("and", [part.build(_alone(part, parts)) for part in parts]), cost
            )


def _covers(tests: list[Predicate], size: int, rows: int) -> Iterator[tuple[Predicate, ...]]:
    for parts in combinations(sorted(tests, key=lambda test: test.cost), size):
        if sum(len(part.rules_out) for part in parts) < rows:
            continue
        ruled_out = frozenset[int]().union(*(part.rules_out for part in parts))
        if len(ruled_out) == rows and all(_alone(part, parts) for part in parts):
            yield parts


def _alone(test: Predicate, parts: tuple[Predicate, ...]) -> list[int]:
    """The rows that only this test rules out. The others say nothing about where its line is."""
    return sorted(test.rules_out.difference(*(p.rules_out for p in parts if p is not test)))
