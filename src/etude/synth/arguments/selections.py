"""Explaining a value as a field of one item of a list: the one that matches, or the least."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

from etude.dsl.functions import Value, same
from etude.dsl.terms import PICKS, Expr, Term, expr, free_items, is_op, substitute, walk
from etude.synth import costs
from etude.synth.arguments.targets import Targets, conversion, converted, fits
from etude.synth.costs import Explanation, simplest
from etude.synth.guards import learn_guard
from etude.synth.values.column import MISSING, Column
from etude.synth.values.table import Table, value_in

MAX_COST = 7.5
PLAIN_FILTER = 1.5
"""A filter this cheap that leaves one item needs no order."""
MANY_CHOICES = 16
COST_A_RUN = 0.75
MIN_SURE = 0.6
MAX_TIES = 0.25


def select(table: Table, targets: Targets) -> Term | None:
    """Return the cheapest term that takes every target from an item of a list, or None."""
    best = simplest(selections(table, targets))
    return best.term if best else None


class _Plan(NamedTuple):
    """A way to pick the chosen items: an order, and the items that a filter must then rule out."""

    op: str
    cost: float
    beaten_by: list[int]
    key: tuple[Term, ...] = ()

    @property
    def least_cost(self) -> float:
        return self.cost + (costs.MATCH_TO_REQUEST if self.beaten_by else 0)


def selections(table: Table, targets: Targets) -> list[Explanation]:
    """Return each way to get the targets as a field of one item of a list, with its cost."""
    found: list[Explanation] = []
    for collection in table.lists:
        if collection.cost > costs.MAX_LIST or any(
            not isinstance(collection.values[row], list) for row in targets
        ):
            continue
        inner = table.items(collection)
        members = defaultdict(list)
        for index, row in enumerate(inner.rows):
            members[row.parent].append(index)
        for field, to, chosen in _fields_with(inner, members, targets):
            among = {item: members[row] for row, item in chosen.items()}
            extra = field.cost + collection.cost

            def budget(extra: float = extra) -> float:
                best = min((kept.cost for kept in found), default=MAX_COST)
                return min(best + costs.MARGIN, MAX_COST) - extra

            picks = _picks(collection, inner, among, budget)
            for pick in chain(_counted(collection, inner, among), picks):
                term = conversion(substitute(field.term, expr("item", inner.item), pick.term), to)
                if pick.cost <= budget() and _never_wrong(term, table, targets):
                    found.append(Explanation(term, pick.cost + extra))
    return found


def select_by_name(table: Table, targets: Targets) -> Term | None:
    """Return a term that takes the one value of all the targets from the item that has it."""
    value = next(iter(targets.values()))
    for collection in sorted(table.lists, key=lambda column: column.cost):
        inner = table.items(collection)
        for field in (column for column in inner.own if not column.cost and value in column.values):
            pick = expr("first", collection.term, inner.item, expr("equal", field.term, value))
            if fits(term := substitute(field.term, expr("item", inner.item), pick), table, targets):
                return term
    return None


def _never_wrong(term: Term, table: Table, targets: Targets) -> bool:
    """Return whether a term gives most targets, and no wrong value.

    It may be unsure of a few, such as ties that the agent settled by taking either.
    """
    right = 0
    for row, target in targets.items():
        value = value_in(term, table.rows[row])
        if value is not MISSING and not same(value, target):
            return False
        right += value is not MISSING
    return right >= MIN_SURE * len(targets)


def _fields_with(
    inner: Table, members: dict[int, list[int]], targets: Targets
) -> Iterator[tuple[Column, str | None, dict[int, int]]]:
    """Yield each field that holds every target, its conversion, and the item for each row.

    A row has an item only where no other item holds its target.
    """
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


def _picks(
    collection: Column, inner: Table, among: dict[int, list[int]], budget: Callable[[], float]
) -> Iterator[Explanation]:
    """Yield each way to pick the chosen items, by branch and bound."""
    for plan in sorted(_plans(collection, inner, among), key=lambda plan: plan.least_cost):
        if plan.least_cost > budget():
            return
        guard = learn_guard(inner, list(among), plan.beaten_by, own_only=True)
        if guard and _is_shown(guard, inner, among, plan):
            term = expr(plan.op, collection.term, inner.item, guard.term, *plan.key)
            pick = Explanation(term, plan.cost + guard.cost)
            yield _tie_or_order(pick, inner, among) if plan.op in ("first", "last") else pick
            if plan.op == "only" and guard.cost < PLAIN_FILTER:
                return


def _is_shown(guard: Explanation, inner: Table, among: dict[int, list[int]], plan: _Plan) -> bool:
    """Return whether enough runs needed a filter. Some filter excuses any few lapses among many."""
    needing = len({inner.rows[item].example for item in plan.beaten_by})
    if len(among) < MANY_CHOICES:
        return guard.is_shown_by(needing)
    return guard.cost <= max(COST_A_RUN * needing, PLAIN_FILTER)


def _plans(collection: Column, inner: Table, among: dict[int, list[int]]) -> Iterator[_Plan]:
    """Yield each order in which the chosen items might come first.

    `among` has, for each chosen item, all the items of its list.
    """
    yield _Plan("only", 0, [i for c in among for i in among[c] if i != c])
    if not inner.cut_short.isdisjoint(walk(collection.term)):
        return
    for key in (key for key in inner.own if not is_op(key.term, "days_between")):
        ranks: list[Value] = key.orders
        if any(ranks[c] is None for c in among):
            continue
        rivals = [(i, c) for c in among for i in among[c] if ranks[i] is not None]
        cost = key.cost + (costs.EXTREME_ID if key.is_identity else costs.EXTREME)
        yield _Plan("least", cost, [i for i, c in rivals if ranks[i] < ranks[c]], (key.term,))
        yield _Plan("greatest", cost, [i for i, c in rivals if ranks[i] > ranks[c]], (key.term,))
    yield _Plan("first", costs.BY_POSITION, [i for c in among for i in among[c] if i < c])
    yield _Plan("last", costs.BY_POSITION, [i for c in among for i in among[c] if i > c])


def _counted(
    collection: Column, inner: Table, among: dict[int, list[int]]
) -> Iterator[Explanation]:
    """Yield picks of the item at the place that the request names, as in "the 3rd open one"."""
    for place in inner.places_asked_for():
        tests: list[Term] = [
            t for field in inner.own if not field.cost for t in field.category_tests()
        ]
        for test in [True, *tests]:
            if all(value_in(test, inner.rows[chosen]) is True for chosen in among):
                items = expr("each", collection.term, inner.item, test, expr("item", inner.item))
                counted = expr("nth", collection.term if test is True else items, place)
                cost = costs.BY_ORDINAL if test is True else costs.BY_ORDINAL_IN_CATEGORY
                yield Explanation(counted, cost)


def _tie_or_order(pick: Explanation, inner: Table, among: dict[int, list[int]]) -> Explanation:
    """Return the pick, as "the only one" if its filter nearly always left one item.

    Taking the first was then the agent breaking a tie.
    """
    assert isinstance(pick.term, Expr)
    wanted = pick.term.args[2]
    passing = [
        sum(value_in(wanted, inner.rows[i]) is True for i in rows) for rows in among.values()
    ]
    if wanted is not True and sum(count > 1 for count in passing) <= MAX_TIES * len(passing):
        return Explanation(Expr("only", pick.term.args), pick.cost)
    return pick


def remember_choices(table: Table, term: Term) -> None:
    """Add the items that a term chooses to the table, for later arguments and guards to use."""
    first = term.args[0] if isinstance(term, Expr) and term.op == "agree" else term
    bound = {ref for row in table.rows for ref in row.known}
    for part in walk(first):
        if part.op == "nth" and free_items(part) <= bound:
            table.add(part, cost=costs.CHOSEN_ITEM)
        if (
            part.op in ("each", *PICKS)
            and not is_op(part.args[0], "find")
            and free_items(part) <= bound
        ):
            table.add(
                expr("count", expr("each", *part.args[:3], True)), cost=costs.COUNT_OF_CHOICES
            )
            if part.op != "each":
                table.add(part, cost=costs.CHOSEN_ITEM)
