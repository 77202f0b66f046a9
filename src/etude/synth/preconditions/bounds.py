"""The bounds that amounts stayed within whenever a write was made."""

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations, product
from math import comb
from operator import add, mul

from etude.dsl.terms import Term, expr, is_op, negation, substitute, walk
from etude.episodes.episode import Call
from etude.match.instructions import sentences_of
from etude.runtime.checks import HEADROOM, leaves, sign_of
from etude.runtime.preconditions import quantity_in
from etude.skills.pipeline import AmountRange
from etude.synth import costs
from etude.synth.preconditions.observations import (
    FEW_VALUES,
    MAX_COLUMNS_COMPARED,
    ObservedWrite,
    amounts_in,
    at_most,
    items_in,
    observed_lists,
    some_item,
    where_present,
)
from etude.synth.preconditions.ranges import is_counter
from etude.synth.preconditions.significance import (
    ALPHA_AMONG_MANY,
    LIMIT_ALPHA,
    MIN_SUPPORT,
    is_a_limit,
)
from etude.synth.values.column import MISSING, Column
from etude.synth.values.table import Rows, Table, value_in
from etude.text.extraction import labels_in
from etude.text.lexicon import names_an_identity
from etude.text.values import to_number

MAX_COLUMNS_COMBINED = 8
CENTS = 2  # decimal places

_COMBINATIONS = {"multiply": mul, "add": add}


def amount_ranges(calls: Sequence[Call]) -> dict[str, AmountRange]:
    """Return the greatest size and the signs of each numeric argument that is no id."""
    numbers: dict[str, list[int | float | None]] = {}
    for call in calls:
        for path, value in leaves(call.arguments):
            numbers.setdefault(path, []).append(to_number(value))
    found = {}
    for path, given in numbers.items():
        seen = [number for number in given if number is not None]
        if len(seen) == len(given) and not names_an_identity(path):
            signs = tuple(sorted(set(map(sign_of, seen))))
            found[path] = AmountRange(largest=max(map(abs, seen)), signs=signs)
    return found


def hidden_amounts(write: ObservedWrite) -> Iterator[Term]:
    """Yield bounds on amounts that a write stands for without passing them.

    Such an amount is inside a text, or is the price of the item that was chosen.
    """
    table, rows, arguments = write.table, write.rows, write.arguments
    hidden: list[Term] = []
    for part in (part for term in arguments for part in walk(term)):
        if part.op == "one_value":
            hidden += [p for p in walk(part) if p.op != "convert"][1:2]
        elif part.op in ("least", "greatest"):
            hidden.append(substitute(part.args[3], expr("item", part.args[1]), part))
    for column in (column for column in table.columns if column.term in hidden):
        numbers = [column.numbers[row] for row in rows]
        seen = [number for number in numbers if number is not None]
        if column.is_amount and seen and len(seen) == len(rows) and min(seen) >= 0:
            yield at_most(column.term, round(HEADROOM * max(seen), 2))
            yield expr("less", 0, column.term) if min(seen) else at_most(0, column.term)


def stated_limits(write: ObservedWrite) -> Iterator[Term]:
    """Yield each limit in the instructions that an amount or age came near and never passed."""
    table, rows = write.table, write.rows
    prompts = {value_in(expr("instructions"), table.rows[row]) for row in rows}
    if len(rows) < MIN_SUPPORT or MISSING in prompts:
        return
    stated = set.intersection(*map(_numbers_in, prompts))
    if not stated:
        return
    for column in table.columns:
        seen = [number for row in rows if (number := column.numbers[row]) is not None]
        is_plain = is_op(column.term, "slot", "get", "days_between") and column.cost <= costs.AGE
        if is_plain and column.is_amount and len(seen) == len(rows) and len(set(seen)) > FEW_VALUES:
            reach = (max(seen) - min(seen)) / 2
            above = [limit for limit in stated if 0 <= limit - max(seen) <= reach]
            if above and not is_counter(seen):
                yield negation(expr("less", min(above), column.term))


def allowances(write: ObservedWrite) -> Iterator[Term]:
    """Yield checks that an amount is within one that each run's own instructions gave."""
    table, rows = write.table, write.rows
    prompts = [value_in(expr("instructions"), table.rows[row]) for row in rows]
    if len(rows) < MIN_SUPPORT or MISSING in prompts or len(set(prompts)) <= FEW_VALUES:
        return
    own_lines = set(prompts[0].splitlines()) - set(max(set(prompts) - {prompts[0]}).splitlines())
    labels = {label for line in own_lines for label in labels_in(line) if label[0] == "number"}
    amounts = _varied_amounts(table, rows)
    for label in sorted(labels)[:MAX_COLUMNS_COMPARED]:
        term = expr("only", expr("find", expr("instructions"), *label, "", 0), "value", True)
        allowed = table.column_for(term)
        if any(allowed.numbers[row] is None for row in rows):
            continue
        for column, numbers in amounts.items():
            if is_a_limit(numbers, amounts_in(allowed, rows), ALPHA_AMONG_MANY):
                yield where_present([expr("instructions")], at_most(column.term, term))


def _numbers_in(prompt: str) -> set[int | float]:
    values = (value for sentence in sentences_of(prompt) for value in sentence.values)
    quantities = (quantity_in(value) for value in values)
    return {quantity.number for quantity in quantities if quantity}


def limits_within_results(write: ObservedWrite) -> Iterator[Term]:
    """Yield checks that what is used is within a quota, and what is asked for within the rest."""
    table, rows = write.table, write.rows
    if len(rows) < MIN_SUPPORT:
        return
    amounts = _varied_amounts(table, rows)
    asked = [column for column in amounts if is_op(column.term, "slot")]
    read = [column for column in amounts if column not in asked][:MAX_COLUMNS_COMPARED]
    alpha = LIMIT_ALPHA / max(comb(len(read), 2), 1)  # Bonferroni's correction
    for used, quota in permutations(read, 2):
        left = [whole - part for part, whole in zip(amounts[used], amounts[quota], strict=True)]
        is_a_quota = any(left) and is_a_limit(amounts[used], amounts[quota], alpha)
        if is_a_quota or _is_a_part(amounts[used], amounts[quota]):
            yield (
                expr("less", used.term, quota.term) if all(left) else at_most(used.term, quota.term)
            )
        for slot in asked:
            fits = all(amount <= rest for amount, rest in zip(amounts[slot], left, strict=True))
            if fits and (is_a_quota or is_a_limit(amounts[slot], left, LIMIT_ALPHA)):
                yield at_most(slot.term, expr("subtract", quota.term, used.term))


def _is_a_part(part: Sequence[float], whole: Sequence[float]) -> bool:
    """Return whether an amount that was often nothing was otherwise a share of another.

    What has been refunded of a total is such. It never came near, so a shuffle shows no limit.
    """
    shares = [a / b for a, b in zip(part, whole, strict=True) if a > 0 and b > 0]
    is_often_nothing = part.count(0) > FEW_VALUES and min(whole) > 0
    return is_often_nothing and bool(shares) and 1 / HEADROOM < max(shares) < 1


def limits_within_items(write: ObservedWrite) -> Iterator[Term]:
    """Yield checks that in each item one amount is within another, as a line is in its stock."""
    table, rows = write.table, write.rows
    for whole in observed_lists(table.own_lists, rows):
        inner, places = table.items(whole), [at for at, _ in items_in(table, rows, whole)]
        if len(places) < MIN_SUPPORT:
            continue
        amounts = _varied_amounts(inner, places, own_only=True)
        for small, large in permutations(list(amounts)[:MAX_COLUMNS_COMPARED], 2):
            differ = amounts[small] != amounts[large]
            if differ and is_a_limit(amounts[small], amounts[large], ALPHA_AMONG_MANY):
                yield negation(some_item(whole, inner, expr("less", large.term, small.term)))


def sums_and_products(write: ObservedWrite) -> Iterator[Term]:
    """Yield checks that a total is the price times the quantity, or that this is within a budget.

    Likewise for the sum of two amounts.
    """
    if len(write.rows) < MIN_SUPPORT:
        return
    amounts = _varied_amounts(write.table, write.rows)
    factors = list(amounts)[:MAX_COLUMNS_COMBINED]
    alpha = ALPHA_AMONG_MANY / max(comb(len(factors), 2), 1)
    for (first, second), (op, compute) in product(combinations(factors, 2), _COMBINATIONS.items()):
        pairs = zip(amounts[first], amounts[second], strict=True)
        results = [round(compute(a, b), CENTS) for a, b in pairs]
        combined = expr("round", expr(op, first.term, second.term), CENTS)
        for total in (column for column in factors if column not in (first, second)):
            if results == amounts[total]:
                yield expr("equal", total.term, combined)
            elif op == "multiply" and is_a_limit(results, amounts[total], alpha):
                yield at_most(combined, total.term)


def _varied_amounts(table: Table, rows: Rows, own_only: bool = False) -> dict[Column, list[float]]:
    """Return the plain amounts and totals that every row has, and that took many values."""
    return {
        column: amounts_in(column, rows)
        for column in (table.own if own_only else table.columns)
        if column.is_amount and len(column.distinct) > FEW_VALUES
        if not column.cost or _is_a_total(column)
        if all(column.numbers[row] is not None for row in rows)
    }


def _is_a_total(column: Column) -> bool:
    is_a_length = is_op(column.term, "count") and is_op(column.term.args[0], "get")
    return is_a_length or is_op(column.term, "sum")
