"""The bounds that amounts stayed within whenever a write was made."""

from collections.abc import Iterator, Sequence
from itertools import permutations
from math import comb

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
)
from etude.synth.preconditions.ranges import is_counter
from etude.synth.preconditions.significance import LIMIT_ALPHA, MIN_SUPPORT, is_a_limit
from etude.synth.values.column import MISSING, Column
from etude.synth.values.table import value_in
from etude.text.lexicon import names_an_identity
from etude.text.values import to_number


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


def _numbers_in(prompt: str) -> set[int | float]:
    values = (value for sentence in sentences_of(prompt) for value in sentence.values)
    quantities = (quantity_in(value) for value in values)
    return {quantity.number for quantity in quantities if quantity}


def limits_within_results(write: ObservedWrite) -> Iterator[Term]:
    """Yield checks that what is used is within a quota, and what is asked for within the rest."""
    table, rows = write.table, write.rows
    if len(rows) < MIN_SUPPORT:
        return
    amounts = {
        column: amounts_in(column, rows)
        for column in table.columns
        if column.is_amount and len(column.distinct) > FEW_VALUES
        if not column.cost or _is_a_total(column)
        if all(column.numbers[row] is not None for row in rows)
    }
    asked = [column for column in amounts if is_op(column.term, "slot")]
    read = [column for column in amounts if column not in asked][:MAX_COLUMNS_COMPARED]
    alpha = LIMIT_ALPHA / max(comb(len(read), 2), 1)  # Bonferroni's correction
    for used, quota in permutations(read, 2):
        left = [whole - part for part, whole in zip(amounts[used], amounts[quota], strict=True)]
        is_a_quota = any(left) and is_a_limit(amounts[used], amounts[quota], alpha)
        if is_a_quota:
            yield (
                expr("less", used.term, quota.term) if all(left) else at_most(used.term, quota.term)
            )
        for slot in asked:
            fits = all(amount <= rest for amount, rest in zip(amounts[slot], left, strict=True))
            if fits and (is_a_quota or is_a_limit(amounts[slot], left, LIMIT_ALPHA)):
                yield at_most(slot.term, expr("subtract", quota.term, used.term))


def _is_a_total(column: Column) -> bool:
    is_a_length = is_op(column.term, "count") and is_op(column.term.args[0], "get")
    return is_a_length or is_op(column.term, "sum")
