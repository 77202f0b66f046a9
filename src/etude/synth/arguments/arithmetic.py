"""Explaining a number as a sum, a difference, a product or a share of other numbers."""

from collections.abc import Iterator
from itertools import combinations, product

from etude.dsl.terms import EXACT, Term, expr, is_op, negation
from etude.synth import costs
from etude.synth.arguments.targets import Targets, fits
from etude.synth.costs import Explanation
from etude.synth.values.column import Column
from etude.synth.values.table import Table

MAX_OPERANDS = 16
MAX_LONG_OPERANDS = 7
MAX_FACTORS = 5
PERCENT = 0.01


def calculations(table: Table, targets: Targets) -> list[Explanation]:
    """Return the formulas of the shortest sort that has any which fit."""
    if len(set(targets.values())) < 2 or not all(type(v) in (int, float) for v in targets.values()):
        return []
    usable = [
        c for c in table.columns if c.is_amount and all(c.numbers[r] is not None for r in targets)
    ]
    operands = sorted(usable, key=lambda column: column.cost)[:MAX_OPERANDS]
    places = 0 if all(isinstance(value, int) for value in targets.values()) else 2
    for formulas in (_short(operands, targets), _totals(table), _long(operands)):
        found = []
        for formula, cost in formulas:
            fitting = [term for term in _roundings(formula, places) if fits(term, table, targets)]
            # With rounding, many a wrong formula fits a few small numbers.
            is_rough = places == 0 and expr("round", formula, EXACT) not in fitting
            if is_rough:
                cost += costs.ROUGH_ROUNDING
            found += [Explanation(term, cost) for term in fitting]
        if found:
            return found
    return []


def _roundings(formula: Term, places: int) -> list[Term]:
    """Return the ways to round a formula.

    Rounded comes first, since 0.1 + 0.2 is written as 0.3.
    """
    if is_op(formula, "smaller", "larger"):
        return [formula]
    ways = (("round", places), ("round_half_up", places), ("round", EXACT))
    return [expr(op, formula, digits) for op, digits in ways]


def _short(operands: list[Column], targets: Targets) -> Iterator[tuple[Term, float]]:
    """Yield each formula of one operator, with its cost. Constants are solved from one row."""
    row, target = max(targets.items(), key=lambda pair: abs(pair[1]))
    for a in operands:
        value = a.numbers[row] or 0
        yield expr("add", a.term, _tidy(target - value)), costs.OPERATOR + a.cost
        if value:
            for digits in (2, 3, 4):
                factor = _tidy(target / value, digits)
                yield expr("multiply", a.term, factor), costs.DIGIT_OF_A_FACTOR * digits + a.cost
        # A cap is only believed if it was reached more than once.
        for op, edge in (("smaller", max(targets.values())), ("larger", min(targets.values()))):
            if list(targets.values()).count(edge) > 1:
                yield expr(op, a.term, edge), costs.CAP + a.cost
    for a, b in combinations(operands, 2):
        for op in ("add", "subtract", "multiply", "smaller", "larger"):
            yield expr(op, a.term, b.term), costs.OPERATOR + a.cost + b.cost
        yield expr("subtract", b.term, a.term), costs.OPERATOR + a.cost + b.cost


def _totals(table: Table) -> Iterator[tuple[Term, float]]:
    """Yield the sums and counts over each list, perhaps of only the items in one category."""
    for collection in table.lists:
        inner = table.items(collection)
        amounts = [column.term for column in inner.own if column.is_amount and not column.cost]
        values: list[Term] = [
            *amounts,
            *(expr("multiply", a, b) for a, b in combinations(amounts[:MAX_FACTORS], 2)),
        ]
        for wanted, cost in _filters(inner):
            items = expr("each", collection.term, inner.item, wanted, True)
            yield expr("count", items), cost
            for value in values:
                yield expr("sum", expr("each", collection.term, inner.item, wanted, value)), cost


def _filters(inner: Table) -> Iterator[tuple[Term, float]]:
    """Yield the tests that may choose which items of a list count, with their costs."""
    yield True, 0
    slots = inner.slots
    for column in inner.own:
        for slot in slots:
            if column.distinct.keys() & slot.distinct.keys():
                yield expr("equal", column.term, slot.term), costs.FILTER
        for test in column.category_tests():
            yield test, costs.FILTER
            if len(column.distinct) > 2:
                yield negation(test), costs.FILTER


def _long(operands: list[Column]) -> Iterator[tuple[Term, float]]:
    """Yield the formulas of several operators, such as a price less a percentage of it."""
    plain = [column.term for column in operands if not column.cost][:MAX_LONG_OPERANDS]
    for a, b in combinations(plain, 2):
        yield expr("multiply", expr("multiply", a, b), PERCENT), costs.OPERATOR
        for (whole, percent), op in product(((a, b), (b, a)), ("add", "subtract")):
            yield (
                expr(op, whole, expr("multiply", expr("multiply", whole, percent), PERCENT)),
                costs.OPERATOR,
            )
        for c in (other for other in plain if other not in (a, b)):
            yield expr("add", expr("multiply", a, b), c), costs.OPERATOR
            yield expr("subtract", expr("multiply", a, b), c), costs.OPERATOR
            yield expr("subtract", c, expr("add", a, b)), costs.OPERATOR
            yield expr("subtract", expr("add", a, b), c), costs.OPERATOR


def _tidy(number: float, digits: int = 6) -> int | float:
    rounded = round(number, digits)
    return int(rounded) if rounded == int(rounded) else rounded
