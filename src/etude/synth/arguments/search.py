"""Explaining an argument by where it came from: one best-first search over families of terms.

Each family proposes the terms that fit every example, and one cost model ranks them all. A family
is tried unless even its cheapest term would lose. Terms that are about as cheap as the best are all
kept, and at run time they must agree, so a coincidence can cause a hand-back but no wrong write.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from etude.dsl.functions import OMITTED, Value, same
from etude.dsl.terms import (
    Expr,
    Term,
    constant,
    expr,
)
from etude.match.slots import is_prose
from etude.synth import costs
from etude.synth.arguments.alignment import align
from etude.synth.arguments.arithmetic import calculations
from etude.synth.arguments.constants import explain_constant
from etude.synth.arguments.lookups import lookup_table, renaming
from etude.synth.arguments.selections import remember_choices, selections
from etude.synth.arguments.targets import (
    UNEXPLAINED,
    Targets,
    copies_of,
    covered,
)
from etude.synth.arguments.texts import extract, template
from etude.synth.arguments.times import shifts
from etude.synth.costs import Explanation, simplest
from etude.synth.guards import learn_guard
from etude.synth.predicates import words_of
from etude.synth.values.column import is_scalar
from etude.synth.values.table import Table

MAX_CASES = 4
MAX_QUICK_GUESSES = 4
MIN_LISTS_RIGHT = 0.9
MAX_GUARD_COST = 5
ROWS_A_UNIT = 5
"""With few rows, some intricate guard tells any two sets of them apart."""
# The subsets of rows that `best_guess` starts from.
MAX_GUESSES = 30
MIN_SUBSET = 3
MAX_AMOUNTS_SORTED = 4
ROWS_AT_AN_END = 4


class _Family(NamedTuple):
    cost: float
    """What any of its terms costs at least."""
    propose: Callable[[Table, Targets], Iterable[Explanation]]


def explain(table: Table, targets: Targets, name: str, cases: int = MAX_CASES) -> Term:
    """Return a term that gives every target, or UNEXPLAINED.

    `name` is the argument's, and `cases` is the most branches that the term may have.
    """
    values = list(targets.values())
    if all(same(value, values[0]) for value in values):
        return _unvarying(table, targets, name)
    families = [] if OMITTED in values else _formulas(values, name)
    if cases > 1:
        families.append(_single(costs.LOOKUP, lookup_table))
        families.append(_single(costs.CASES, partial(_by_cases, name=name, cases=cases)))
    return _search(families, table, targets)


def _unvarying(table: Table, targets: Targets, name: str) -> Term:
    """Return a term for a value that is the same in every row."""
    value = next(iter(targets.values()))
    if value is OMITTED:
        return expr("omit")
    if is_scalar(value):
        return explain_constant(table, targets, name)
    return _search(_formulas([value], name), table, targets) if value else constant(value)


def _search(families: Sequence[_Family], table: Table, targets: Targets) -> Term:
    """Return the cheapest terms that the families propose, trying the cheapest family first."""
    found: list[Explanation] = []
    for family in sorted(families, key=lambda family: family.cost):
        if found and family.cost > min(kept.cost for kept in found) + costs.MARGIN:
            break
        proposed = family.propose(table, targets)
        found += [Explanation(term, family.cost + cost) for term, cost in proposed]
    best = simplest(found)
    return best.term if best else UNEXPLAINED


def _formulas(values: Sequence[Value], name: str) -> list[_Family]:
    """Return the families that work a value out, as opposed to listing cases."""
    copies = _Family(costs.COPY, _copies)
    if all(isinstance(value, dict) for value in values):
        return [copies, _single(costs.STRUCTURE, _object)]
    if all(isinstance(value, list) for value in values):
        return [copies, _single(costs.STRUCTURE, partial(_list, name=name))]
    if not all(map(is_scalar, values)):
        return [copies]
    return [
        copies,
        _Family(costs.SELECTION, selections),
        _single(costs.RENAMING, renaming),
        _Family(costs.ARITHMETIC, calculations),
        _Family(costs.ARITHMETIC, shifts),
        _single(costs.EXTRACTION, extract),
        _single(costs.TEMPLATE, template),
    ]


def _single(cost: float, find: Callable[[Table, Targets], Term]) -> _Family:
    """Return a family whose terms all cost the same, and which proposes its first that fits."""

    def propose(table: Table, targets: Targets) -> list[Explanation]:
        term = find(table, targets)
        return [] if term is None or term is UNEXPLAINED else [Explanation(term, 0)]

    return _Family(cost, propose)


def _copies(table: Table, targets: Targets) -> list[Explanation]:
    return [copy for copy, _ in copies_of(table, targets)]


def best_guess(
    table: Table, targets: Targets, name: str, quickly: bool = False
) -> tuple[Term, list[int]]:
    """Return the explanation that gives the most targets, and their rows, as RANSAC would."""
    best: Term = UNEXPLAINED
    inliers: list[int] = []
    # Where texts are long and all differ, a few guesses show whether any has a pattern.
    texts = {value for value in targets.values() if isinstance(value, str) and is_prose(value)}
    subsets = chain(_alike(table, targets), _neighbours(targets))
    if quickly or 2 * len(texts) > len(targets):
        subsets = chain(islice(_neighbours(targets), MAX_QUICK_GUESSES))
    for rows in subsets:
        if 2 * len(inliers) > len(targets) + 2 and len(rows) < len(inliers):
            break
        if set(rows) <= set(inliers):
            continue
        if not table.budget.allows_a_guess():
            break
        guess = explain(table, {row: targets[row] for row in rows}, name, cases=1)
        for term in guess.args if isinstance(guess, Expr) and guess.op == "agree" else [guess]:
            right = [] if term is UNEXPLAINED else covered(term, table, targets)
            if len(right) > len(inliers):
                best, inliers = term, right
    if inliers:
        again = explain(table, {row: targets[row] for row in inliers}, name, cases=1)
        if again is not UNEXPLAINED:
            best = again
    return best, inliers


def _object(table: Table, targets: Targets) -> Term:
    """Return a term that builds an object, with each of its fields explained, or UNEXPLAINED."""
    parts: list[Term] = []
    for key in dict.fromkeys(key for value in targets.values() for key in value):
        term = explain(table, {row: v.get(key, OMITTED) for row, v in targets.items()}, key)
        if term is UNEXPLAINED:
            return term
        remember_choices(table, term)
        parts += [key, term]
    return expr("object", *parts)


def _list(table: Table, targets: Targets, name: str) -> Term:
    """Return a term that builds a list, or UNEXPLAINED.

    It tries a map and filter over a known list, then a known list with one more item, and then a
    list of fixed length whose items are each explained.
    """
    for collection in table.lists:
        if any(not isinstance(collection.values[row], list) for row in targets):
            continue
        inner = table.items(collection)
        owners = [row.parent for row in inner.rows]
        chosen = {i: targets[owners[i]][at] for i, at in align(inner, owners, targets).items()}
        if not chosen or len(chosen) < sum(map(len, targets.values())):
            continue
        others = [i for i, owner in enumerate(owners) if owner in targets and i not in chosen]
        wanted = learn_guard(inner, list(chosen), others, own_only=True)
        value = explain(inner, chosen, name) if wanted else UNEXPLAINED
        if wanted and value is not UNEXPLAINED:
            term = expr("each", collection.term, inner.item, wanted.term, value)
            if len(covered(term, table, targets)) >= MIN_LISTS_RIGHT * len(targets):
                return term
    for collection in table.lists:  # a list that was read, with one more item
        if all(
            value and same(value[:-1], collection.values[row]) for row, value in targets.items()
        ):
            added = explain(table, {row: value[-1] for row, value in targets.items()}, name)
            if added is not UNEXPLAINED:
                return expr("flat", expr("list", collection.term, expr("list", added)))
    lengths = {len(value) for value in targets.values()}
    if len(lengths) > 1:
        return UNEXPLAINED
    items = [
        explain(table, {row: value[at] for row, value in targets.items()}, name)
        for at in range(lengths.pop())
    ]
    return UNEXPLAINED if UNEXPLAINED in items else expr("list", *items)


def _by_cases(table: Table, targets: Targets, name: str, cases: int) -> Term:
    """Return "if this, then one term, else another", or UNEXPLAINED.

    This is divide and conquer: the best guess takes some rows, the rest are explained by
    themselves, and a guard must tell the two apart.
    """
    if len(targets) < 2 * ROWS_A_UNIT:
        return UNEXPLAINED
    first, right = best_guess(table, targets, name)
    rest = {row: value for row, value in targets.items() if row not in right}
    if len(right) < max(MIN_SUBSET, len(targets) / (cases + 1)) or len(rest) < 2:
        return UNEXPLAINED
    second = explain(table, rest, name, cases - 1)
    if second is UNEXPLAINED:
        return second
    either = set(covered(second, table, targets))
    guard = learn_guard(table, [row for row in right if row not in either], list(rest))
    if (
        not guard
        or guard.cost > min(MAX_GUARD_COST, len(targets) / ROWS_A_UNIT)
        or guard.term is False
    ):
        return UNEXPLAINED
    return expr("if", guard.term, first, second)


def _alike(table: Table, targets: Targets) -> Iterator[list[int]]:
    """Yield sets of rows that may share an explanation: alike in value, category, words or size."""
    groups: defaultdict[Value, list[int]] = defaultdict(list)
    categories = [column for column in table.columns if column.is_category]
    for row, value in targets.items():
        groups[None if value is OMITTED else json.dumps(value)].append(row)
        for key in (*sorted(words_of(table, row)), *((c, c.meanings[row]) for c in categories)):
            groups["shared", key].append(row)
    rows = list(targets)
    for column in [c for c in table.columns if c.is_amount and not c.cost][:MAX_AMOUNTS_SORTED]:
        ordered = sorted(rows, key=lambda row: column.numbers[row] or 0)
        groups["least", column], groups["greatest", column] = (
            ordered[:ROWS_AT_AN_END],
            ordered[-ROWS_AT_AN_END:],
        )
    subsets = list(
        dict.fromkeys(tuple(g) for g in groups.values() if MIN_SUBSET <= len(g) < len(rows))
    )
    yield from map(list, sorted(subsets, key=len, reverse=True)[:MAX_GUESSES])


def _neighbours(targets: Targets) -> Iterator[list[int]]:
    rows = list(targets)
    return (
        rows[start : start + MIN_SUBSET]
        for start in range(0, min(len(rows) - 2, MAX_GUESSES), MIN_SUBSET)
    )
