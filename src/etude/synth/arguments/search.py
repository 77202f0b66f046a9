"""Explaining an argument by where it came from: one best-first search over families of terms.

Each family proposes the terms that fit every example, and one cost model ranks them all. A family
is tried unless even its cheapest term would lose. Terms that are about as cheap as the best are all
kept, and at run time they must agree, so a coincidence can cause a hand-back but no wrong write.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from etude.dsl.functions import OMITTED, Value, same
from etude.dsl.terms import (
    PICKS,
    Expr,
    Term,
    constant,
    expr,
    free_items,
    is_op,
    joined,
    walk,
)
from etude.episodes.redaction import is_redacted
from etude.match.slots import is_prose
from etude.runtime.checks import leaves
from etude.synth import costs
from etude.synth.arguments.alignment import pair_up
from etude.synth.arguments.arithmetic import calculations
from etude.synth.arguments.selections import select, select_by_name, selections
from etude.synth.arguments.targets import Targets, conversion, conversions, covered, fits
from etude.synth.arguments.texts import extract, template
from etude.synth.arguments.times import shifts
from etude.synth.costs import Explanation, simplest
from etude.synth.guards import learn_guard
from etude.synth.predicates import words_of
from etude.synth.requests.choices import is_member_name
from etude.synth.values.column import MAX_CATEGORIES, Column, is_scalar
from etude.synth.values.table import Table
from etude.text.dates import DAY_OF_YEAR
from etude.text.tokens import name_words, stems, words
from etude.text.values import DATE, is_caption, is_distinctive, is_plain

UNEXPLAINED = expr("open", "nothing in the request or the results explains it")

MAX_CASES = 4
MAX_GUESSES = 30
MAX_QUICK_GUESSES = 4
MAX_GUARD_COST = 5
ROWS_A_UNIT = 5
"""With few rows, some intricate guard tells any two sets of them apart."""


class _Family(NamedTuple):
    cost: float
    """What any of its terms costs at least."""
    propose: Callable[[Table, Targets, str], Iterable[Explanation]]


def explain(table: Table, targets: Targets, name: str, cases: int = MAX_CASES) -> Term:
    """Return a term that gives every target, or UNEXPLAINED."""
    values = list(targets.values())
    if all(same(value, values[0]) for value in values):
        return _unvarying(table, targets, name)
    families = [] if OMITTED in values else _formulas(values)
    if cases > 1:
        families.append(_Family(costs.LOOKUP, lambda *given: _plain(_by_table(*given[:2]))))
        families.append(_Family(costs.CASES, lambda a, b, c: _plain(_by_cases(a, b, c, cases))))
    return _search(families, table, targets, name)


def _search(families: Sequence[_Family], table: Table, targets: Targets, name: str) -> Term:
    found: list[Explanation] = []
    for family in sorted(families, key=lambda one: one.cost):
        if found and family.cost > min(one.cost for one in found) + costs.MARGIN:
            break
        proposed = family.propose(table, targets, name)
        found += [Explanation(term, family.cost + cost) for term, cost in proposed]
    best = simplest(found)
    return best.term if best else UNEXPLAINED


def _formulas(values: Sequence[Value]) -> list[_Family]:
    """Return the families that work a value out, as opposed to listing cases."""
    copies = _Family(costs.COPY, lambda table, targets, _: (e for e, _ in _copied(table, targets)))
    if all(isinstance(value, dict) for value in values):
        return [copies, _Family(costs.STRUCTURE, lambda *given: _plain(_object(*given[:2])))]
    if all(isinstance(value, list) for value in values):
        return [copies, _Family(costs.STRUCTURE, lambda *given: _plain(_list(*given)))]
    if not all(map(is_scalar, values)):
        return [copies]
    return [
        copies,
        _Family(costs.SELECTION, lambda *given: selections(*given[:2])),
        _Family(costs.RENAMING, lambda *given: _plain(_renamed(*given[:2]))),
        _Family(costs.ARITHMETIC, lambda *given: calculations(*given[:2])),
        _Family(costs.ARITHMETIC, lambda *given: shifts(*given[:2])),
        _Family(costs.EXTRACTION, lambda *given: _plain(extract(*given[:2]))),
        _Family(costs.TEMPLATE, lambda *given: _plain(template(*given[:2]))),
    ]


def _plain(term: Term) -> list[Explanation]:
    """For a family whose terms all cost the same, and which gives its first that fits."""
    return [] if term is None or term is UNEXPLAINED else [Explanation(term, 0)]


def best_guess(
    table: Table, targets: Targets, name: str, quickly: bool = False
) -> tuple[Term, list[int]]:
    """Return the explanation that gives the most targets, and their rows, as RANSAC would."""
    best: tuple[Term, list[int]] = (UNEXPLAINED, [])
    # Where texts are long and all differ, a few guesses show whether any has a pattern.
    texts = {value for value in targets.values() if isinstance(value, str) and is_prose(value)}
    subsets = chain(_alike(table, targets), _neighbours(targets))
    if quickly or 2 * len(texts) > len(targets):
        subsets = chain(islice(_neighbours(targets), MAX_QUICK_GUESSES))
    for rows in subsets:
        if 2 * len(best[1]) > len(targets) + 2 and len(rows) < len(best[1]):
            break
        if set(rows) <= set(best[1]):
            continue
        if not table.effort.allows_a_guess():
            break
        guess = explain(table, {row: targets[row] for row in rows}, name, cases=1)
        for term in guess.args if isinstance(guess, Expr) and guess.op == "agree" else [guess]:
            if term is not UNEXPLAINED and len(right := covered(term, table, targets)) > len(
                best[1]
            ):
                best = term, right
    if best[1]:
        again = explain(table, {row: targets[row] for row in best[1]}, name, cases=1)
        return best if again is UNEXPLAINED else (again, best[1])
    return best


def remember_choices(table: Table, term: Term) -> None:
    """Once an item has been chosen, later arguments and guards can use its other fields."""
    first = term.args[0] if isinstance(term, Expr) and term.op == "agree" else term
    bound = {ref for row in table.rows for ref in row.known}
    for part in walk(first):
        if part.op == "nth" and free_items(part) <= bound:
            table.add(part, cost=0.1)
        if (
            part.op in ("each", *PICKS)
            and not is_op(part.args[0], "find")
            and free_items(part) <= bound
        ):
            table.add(expr("count", expr("each", *part.args[:3], True)), cost=0.3)
            if part.op != "each":
                table.add(part, cost=0.1)


def _copied(table: Table, targets: Targets) -> list[tuple[Explanation, str]]:
    first = next(iter(targets.values()))
    columns = table.columns if is_scalar(first) else table.lists + table.objects
    return [
        (
            Explanation(conversion(column.term, to), column.cost + 0.1 * is_op(column.term, "get")),
            column.name,
        )
        for column in columns
        for to in conversions(column, targets)
    ]


def _unvarying(table: Table, targets: Targets, name: str) -> Term:
    """A value that never changed is a constant only if it did not come from anywhere."""
    value = next(iter(targets.values()))
    if value is OMITTED:
        return expr("omit")
    if not is_scalar(value):
        return _search(_formulas([value]), table, targets, name) if value else constant(value)
    copies = _copied(table, targets)
    related = [
        guard
        for guard, field in copies
        if is_distinctive(value)
        or any(part.op == "slot" for part in walk(guard.term) if not guard.cost)
        or (
            value is not None
            and not guard.cost > 0.5
            and name_words(name)[-1:] == name_words(field)[-1:]
        )
    ]
    if best := simplest(related):
        return best.term
    if isinstance(value, str) and (term := template(table, targets)):
        return term
    if isinstance(value, str) and (re.search(DATE, value) or DAY_OF_YEAR.search(value)):
        # It may have come from the clock.
        found = simplest(list(shifts(table, targets)))
        return found.term if found else _found_again(table, targets, name)
    if is_distinctive(value) and _turns_up(table, targets):
        return _found_again(table, targets, name)
    if isinstance(value, str) and (is_redacted(value) or _is_someones(table, name, value)):
        return UNEXPLAINED
    if isinstance(value, str) and (term := _listed_among_others(table, targets)):
        return term
    doubts = [guard.term for guard, _ in copies if guard.cost < 0.5 and value not in (None, "")]
    return value if isinstance(value, bool) else joined("agree", [value, *doubts[:3]])


def _found_again(table: Table, targets: Targets, name: str) -> Term:
    """A caption may be chosen for what it says. It must then be on offer, as it always was."""
    value, chosen = next(iter(targets.values())), select(table, targets)
    fixed = {column.term for column in _fixed_slots(table)}
    is_asked_for = not fixed.isdisjoint(walk(chosen))
    if is_caption(value) and not is_asked_for and not _is_someones(table, name, value):
        if chosen is not None and not _is_by_elimination(chosen):
            return expr("agree", value, chosen)
        chosen = select_by_name(table, targets) or chosen
    return chosen or extract(table, targets) or UNEXPLAINED


def _is_by_elimination(choice: Term) -> bool:
    """Being unlike an item that was chosen before says less than a caption does."""
    denied = (inner for part in walk(choice) if part.op == "not" for inner in walk(part))
    return any(part.op in PICKS for part in denied)


def _fixed_slots(table: Table) -> list[Column]:
    return [c for c in table.columns if is_op(c.term, "slot") and len(c.distinct) == 1]


def _is_someones(table: Table, name: str, value: str) -> bool:
    """Examples that are all about one person make that person's data look like constants."""
    theirs = {
        word for c in _fixed_slots(table) for word in words(str(c.values[0])) if len(word) > 2
    }
    is_a_person = not {"user", "customer"}.isdisjoint(name_words(name)) and is_distinctive(value)
    return is_a_person or not theirs.isdisjoint(words(value))


def _listed_among_others(table: Table, targets: Targets) -> Term | None:
    """A plain word that was always the item to choose: it must be both that word and that item."""
    chosen = select(table, targets) if _turns_up(table, targets) else None
    if chosen is None or any(part.op in ("first", "last") for part in walk(chosen)):
        return None
    return expr("agree", next(iter(targets.values())), chosen)


def _turns_up(table: Table, targets: Targets) -> bool:
    """Whether the value stands in what was known, in most of the examples."""
    sample = list(targets.items())[:10]
    found = 0
    for row, value in sample:
        known = [data for ref, data in table.rows[row].known.items() if ref.op != "request"]
        found += any(
            same(leaf, value) or (isinstance(leaf, str) and str(value) in leaf)
            for _, leaf in leaves(known)
        )
    return found > len(sample) / 2


def _object(table: Table, targets: Targets) -> Term:
    parts: list[Term] = []
    for key in dict.fromkeys(key for value in targets.values() for key in value):
        term = explain(table, {row: v.get(key, OMITTED) for row, v in targets.items()}, key)
        if term is UNEXPLAINED:
            return term
        remember_choices(table, term)
        parts += [key, term]
    return expr("object", *parts)


def _list(table: Table, targets: Targets, name: str) -> Term:
    for collection in table.lists:
        if any(not isinstance(collection.values[row], list) for row in targets):
            continue
        inner = table.items(collection)
        owners = [row.parent for row in inner.rows]
        chosen = {i: targets[owners[i]][at] for i, at in pair_up(inner, owners, targets).items()}
        if not chosen or len(chosen) < sum(map(len, targets.values())):
            continue
        others = [i for i, owner in enumerate(owners) if owner in targets and i not in chosen]
        wanted = learn_guard(inner, list(chosen), others, own_only=True)
        value = explain(inner, chosen, name) if wanted else UNEXPLAINED
        if wanted and value is not UNEXPLAINED:
            term = expr("each", collection.term, inner.item, wanted.term, value)
            if len(covered(term, table, targets)) >= 0.9 * len(targets):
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


def _by_table(table: Table, targets: Targets) -> Term | None:
    """A constant for each value of a category, such as a queue for each language."""
    if _turns_up(table, targets):
        return None
    found = [_looked_up(c, table, targets) for c in table.columns if c.is_category]
    best = simplest([guard for guard in found if guard])
    return best.term if best else None


def _renamed(table: Table, targets: Targets) -> Term | None:
    """One of the request's few words, most of which are passed on as they are."""
    for column in (column for column in table.columns if is_op(column.term, "slot", "item")):
        pairs = [(column.values[row], value) for row, value in targets.items()]
        are_names = len(column.distinct) <= MAX_CATEGORIES and all(_is_named(*p) for p in pairs)
        if are_names and (found := _looked_up(column, table, targets, uses=1)):
            return found.term
        kept = {column.meanings[row] for row, v in targets.items() if column.values[row] == v}
        is_few = len(column.distinct) <= min(2 * len(kept) - 1, MAX_CATEGORIES)
        if is_few and (found := _looked_up(column, table, targets)):
            return found.term
    return None


def _is_named(phrase: Value, value: Value) -> bool:
    """Whether words name a member of a closed set, as "engaged users" names `user_engaged`."""
    if not isinstance(phrase, str) or not isinstance(value, str) or not is_member_name(value):
        return False
    return is_plain(phrase) and not set(stems(phrase)).isdisjoint(stems(value))


def _looked_up(column: Column, table: Table, targets: Targets, uses: int = 3) -> Explanation | None:
    """A table is believed if its entries were each used that often, on average."""
    keys, values = [column.values[row] for row in targets], list(targets.values())
    if not all(isinstance(key, str) for key in keys) or not all(map(is_scalar, values)):
        return None
    pairs = dict(zip(keys, values, strict=True))
    term = expr("lookup", column.term, constant(dict(sorted(pairs.items()))))
    is_shown = uses * len(pairs) <= len(targets) and fits(term, table, targets)
    return Explanation(term, column.cost + len(pairs) / 2) if is_shown else None


def _by_cases(table: Table, targets: Targets, name: str, cases: int) -> Term:
    if len(targets) < 2 * ROWS_A_UNIT:
        return UNEXPLAINED
    first, right = best_guess(table, targets, name)
    rest = {row: value for row, value in targets.items() if row not in right}
    if len(right) < max(3, len(targets) / (cases + 1)) or len(rest) < 2:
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
    """Rows that may well share an explanation: alike in value, category, wording or size."""
    groups: defaultdict[Value, list[int]] = defaultdict(list)
    categories = [column for column in table.columns if column.is_category]
    for row, value in targets.items():
        groups[None if value is OMITTED else json.dumps(value)].append(row)
        for key in (*sorted(words_of(table, row)), *((c, c.meanings[row]) for c in categories)):
            groups["shared", key].append(row)
    rows = list(targets)
    for column in [c for c in table.columns if c.is_amount and not c.cost][:4]:
        ordered = sorted(rows, key=lambda row: column.numbers[row] or 0)
        groups["least", column], groups["greatest", column] = ordered[:4], ordered[-4:]
    subsets = list(dict.fromkeys(tuple(g) for g in groups.values() if 3 <= len(g) < len(rows)))
    yield from map(list, sorted(subsets, key=len, reverse=True)[:MAX_GUESSES])


def _neighbours(targets: Targets) -> Iterator[list[int]]:
    rows = list(targets)
    return (rows[start : start + 3] for start in range(0, min(len(rows) - 2, MAX_GUESSES), 3))
