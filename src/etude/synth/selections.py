"""Explaining a value as a field of one item of a list: the one that matches, or the least."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from etude.dsl.functions import Value, same
from etude.dsl.terms import Expr, Term, expr, substitute, walk
from etude.language.values import to_rank
from etude.synth.column import MISSING, Column
from etude.synth.guards import Guard, learn_guard, simplest
from etude.synth.table import Table, value_in
from etude.synth.targets import Targets, conversion, converted, covered, fits

MAX_COST = 7.5


def select(table: Table, targets: Targets) -> Term | None:
    found = []
    for collection in table.lists:
        if collection.cost > 1 or any(
            not isinstance(collection.values[row], list) for row in targets
        ):
            continue
        inner = table.items(collection)
        members = defaultdict(list)
        for index, row in enumerate(inner.rows):
            members[row.parent].append(index)
        for field, to, chosen in _fields_with(inner, members, targets):
            among = {item: members[row] for row, item in chosen.items()}
            for pick in chain(_picks(collection, inner, among), _counted(collection, inner, among)):
                term = conversion(substitute(field.term, expr("item", inner.item), pick.term), to)
                if _never_wrong(term, table, targets):
                    found.append(Guard(term, pick.cost + field.cost + collection.cost))
    best = simplest(found)
    return best.term if best and best.cost <= MAX_COST else None


def select_by_name(table: Table, targets: Targets) -> Term | None:
    """The one value of all the targets, taken from the item that has it."""
    value = next(iter(targets.values()))
    for collection in sorted(table.lists, key=lambda one: one.cost):
        inner = table.items(collection)
        for field in (one for one in inner.own if not one.cost and value in one.values):
            pick = expr("first", collection.term, inner.item, expr("equal", field.term, value))
            if fits(term := substitute(field.term, expr("item", inner.item), pick), table, targets):
                return term
    return None


def _never_wrong(term: Term, table: Table, targets: Targets) -> bool:
    """It may be unsure of a few, such as ties that the agent settled by taking either."""
    right = set(covered(term, table, targets))
    others = [row for row in targets if row not in right]
    unsure = all(value_in(term, table.rows[row]) is MISSING for row in others)
    return unsure and len(right) >= 0.6 * len(targets)


def _fields_with(
    inner: Table, members: dict[int, list[int]], targets: Targets
) -> Iterator[tuple[Column, str | None, dict[int, int]]]:
    """The fields in which every target is found, and the item, where only one has it."""
    for field in chain(inner.own, inner.words_like(next(iter(targets.values())))):
        for to in (None, "number", "string"):
            chosen = {}
            for row, target in targets.items():
                having = [i for i in members[row] if same(converted(field.values[i], to), target)]
                if not having:
                    break
                if len(having) == 1:
                    chosen[row] = having[0]
            else:
                if len(chosen) >= len(targets) / 2:
                    yield field, to, chosen
                break


def _picks(collection: Column, inner: Table, among: dict[int, list[int]]) -> Iterator[Guard]:
    """Each way to pick the chosen items: an order, and a filter for whatever would beat them."""
    chosen = list(among)

    def pick(op: str, beaten_by: list[int], cost: float, *key: Term) -> Iterator[Guard]:
        guard = learn_guard(inner, chosen, beaten_by, own_only=True)
        if guard:
            yield Guard(expr(op, collection.term, inner.item, guard.term, *key), cost + guard.cost)

    only = list(pick("only", [i for c in chosen for i in among[c] if i != c], 0))
    yield from only
    if (only and only[0].cost < 1.5) or not inner.cut_short.isdisjoint(walk(collection.term)):
        return
    for key in inner.own:
        ranks: list[Value] = [to_rank(value) for value in key.values]
        if (
            any(ranks[c] is None for c in chosen)
            or len({type(r) is str for r in ranks if r is not None}) > 1
        ):
            continue
        rivals = [(i, c) for c in chosen for i in among[c] if ranks[i] is not None]
        cost = 1.3 + key.cost + (0.6 if key.is_identity else 0)
        yield from pick("least", [i for i, c in rivals if ranks[i] < ranks[c]], cost, key.term)
        yield from pick("greatest", [i for i, c in rivals if ranks[i] > ranks[c]], cost, key.term)
    for op, rivals_of in (("first", int.__lt__), ("last", int.__gt__)):
        for guard in pick(op, [i for c in chosen for i in among[c] if rivals_of(i, c)], 1.6):
            yield _tie_or_order(guard, inner, among)


def _counted(collection: Column, inner: Table, among: dict[int, list[int]]) -> Iterator[Guard]:
    """The item at the place that the request names, in the list or among those of one sort."""
    for place in inner.places_asked_for():
        tests: list[Term] = [t for field in inner.own if not field.cost for t in field.sorts()]
        for test in [True, *tests]:
            if all(value_in(test, inner.rows[chosen]) is True for chosen in among):
                items = expr("each", collection.term, inner.item, test, expr("item", inner.item))
                counted = expr("nth", collection.term if test is True else items, place)
                yield Guard(counted, 1 + (test is not True) / 2)


def _tie_or_order(guard: Guard, inner: Table, among: dict[int, list[int]]) -> Guard:
    """If the filter nearly always left one item, taking the first was the agent breaking a tie."""
    assert isinstance(guard.term, Expr)
    wanted = guard.term.args[2]
    passing = [
        sum(value_in(wanted, inner.rows[i]) is True for i in rows) for rows in among.values()
    ]
    if wanted is not True and sum(count > 1 for count in passing) <= len(passing) / 4:
        return Guard(Expr("only", guard.term.args), guard.cost)
    return guard
