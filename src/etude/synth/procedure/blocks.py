"""A block under construction: the task as a whole, or the body of a loop."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from etude.dsl.functions import Value
from etude.dsl.terms import Term, conjuncts, expr, joined, negation, substitute, walk
from etude.episodes.episode import Call
from etude.runtime.stepper import outcome_of, round_of
from etude.skills.pipeline import Loop, Step
from etude.synth import costs
from etude.synth.arguments.selections import remember_choices
from etude.synth.costs import Explanation
from etude.synth.guards import learn_guard
from etude.synth.values.column import MISSING
from etude.synth.values.table import Rows, Table, value_in
from etude.text.values import to_rank

CASES_TRIED = 4
MAX_UNTIL_COST = 3
Positions = Mapping[int, Iterable[int]]
"""For each row of a loop, where its writes stand in the example."""


@dataclass
class Block:
    table: Table
    over: Term = None
    """The list, if this is the body of a loop."""
    nodes: list[Step | Loop] = field(default_factory=list)
    cases: dict[Term, frozenset[int]] = field(default_factory=dict)
    """The branches so far, with their rows. A later guard usually narrows one of them."""
    active: set[int] = field(default_factory=set)
    """The rows in which some step ran."""
    when: Term = True
    written: dict[int, list[int]] = field(default_factory=dict)
    """For each row, where its writes so far stand in the example."""
    ranks: list[int] | None = None
    """The order of the rows, if the list is sorted first."""
    unreached: set[int] = field(default_factory=set)
    """If the loop stops once it has found something, the rows that come after that."""
    until: Term = None

    def guard_for(self, yes: Rows, no: Rows | None = None) -> Explanation | None:
        """Return the cheapest guard for a step that ran in these rows, or None.

        It first tries to narrow a branch that an earlier step made.
        """
        wanted = set(yes)
        reached = set(range(len(self.table.rows))) - self.unreached
        unwanted = reached - wanted if no is None else set(no)
        if not unwanted:
            return Explanation(True, 0)
        holding = sorted((t for t in self.cases if wanted <= self.cases[t]), key=self._narrowness)
        best = None
        for base in [*holding[:CASES_TRIED], True]:
            left = unwanted if base is True else unwanted & self.cases[base]
            if rest := learn_guard(self.table, yes, sorted(left)):
                cost = rest.cost + costs.INHERITED_CONJUNCT * len(conjuncts(base))
                if not best or cost < best.cost:
                    best = Explanation(joined("and", conjuncts(base) + conjuncts(rest.term)), cost)
                if not left:
                    break
        return best and Explanation(self._with_rival(best.term, wanted, unwanted), best.cost)

    def _with_rival(self, guard: Term, yes: set[int], no: set[int]) -> Term:
        """Return the guard, which must agree with its other reading if that fits too.

        The cheapest "if it is free" and the cheapest "that is free" can look the same.
        """
        pick = next((part for part in walk(guard) if part.op in ("least", "greatest")), None)
        if pick is None:
            return guard
        collection, name, wanted, _ = pick.args
        test = joined(
            "and", conjuncts(wanted) + conjuncts(substitute(guard, pick, expr("item", name)))
        )
        rival = expr("present", expr("each", collection, name, test, True))
        fits = all(value_in(rival, self.table.rows[row]) is (row in yes) for row in yes | no)
        return expr("agree", guard, rival) if fits else guard

    def add_step(self, step: Step, calls: dict[int, Sequence[Call]]) -> None:
        """Append a step, and add its results to the table for later steps to use."""
        self.nodes.append(step)
        self.active |= calls.keys()
        for row, made in calls.items():
            self.table.rows[row].known.update(outcome_of(step.name, made))
        self._add_cases(step.when)
        if step.errors:
            self.table.add(expr("error", step.name))
            self._add_cases(
                joined("and", [*conjuncts(step.when), expr("present", expr("error", step.name))])
            )
        if step.again and step.again.arguments:
            self.table.add(expr("pages", step.name))
            self.table.add(expr("result", step.name), cost=costs.SINGLE_PAGE)
        else:
            self.table.add(expr("result", step.name))
        for term in step.arguments.values():
            remember_choices(self.table, term)

    def learn_until(self) -> bool:
        """Set `until` to what held only after each run's last round.

        Return whether anything did.
        """
        last = list({self.table.rows[row].parent: row for row in sorted(self.active)}.values())
        guard = learn_guard(self.table, last, sorted(self.active - set(last)), own_only=True)
        if guard is None or guard.term is True or guard.cost > MAX_UNTIL_COST:
            return False
        # Items that were passed over have no results to look at.
        self.until = joined("and", conjuncts(self.nodes[0].when) + conjuncts(guard.term))
        return True

    def add_loop(self, body: "Block") -> None:
        """Append a finished loop, and add the results of its rounds to the table."""
        steps, each = tuple(body.nodes), body.table.item
        loop = Loop(each=each, of=body.over, when=body.when, steps=steps, until=body.until)
        self.nodes.append(loop)
        self._add_cases(loop.when)
        rounds = expr("rounds", loop.each)
        for row in self.table.rows:
            if value_in(loop.when, row) is True and value_in(loop.of, row) is not MISSING:
                row.known[rounds] = []
        for index, inner in enumerate(body.table.rows):
            unread = rounds in self.table.cut_short and index not in body.active
            if not unread and index not in body.unreached:
                known = self.table.rows[inner.parent].known
                known.setdefault(rounds, []).append(round_of(loop, inner.known))
        self.active |= {body.table.rows[index].parent for index in body.active}
        for index in sorted(
            body.written, key=lambda row: (body.ranks[row] if body.ranks else 0, row)
        ):
            self.written.setdefault(body.table.rows[index].parent, []).extend(
                sorted(body.written[index])
            )
        self.table.add(rounds)

    def _add_cases(self, guard: Term) -> None:
        """Record the branches that a guard makes: each of its prefixes, and their opposites."""
        parts = conjuncts(guard)
        for length in range(len(parts)):
            head = parts[:length]
            for tail in (
                parts[length],
                negation(parts[length]),
                negation(joined("and", parts[length:])),
            ):
                case = joined("and", [*head, tail])
                if case not in self.cases:
                    rows = enumerate(self.table.rows)
                    self.cases[case] = frozenset(
                        i for i, row in rows if value_in(case, row) is True
                    )

    def _narrowness(self, case: Term) -> tuple[int, int]:
        return len(self.cases[case]), len(repr(case))


def in_order(table: Table, positions: Positions, ranks: list[Value] | None = None) -> bool:
    """Return whether going through the rows, as listed or by rank, keeps the writes in order."""
    made: defaultdict[int, list[int]] = defaultdict(list)
    for row in sorted(positions, key=lambda row: (ranks[row] if ranks else 0, row)):
        made[table.rows[row].example] += positions[row]
    return all(a < b for sequence in made.values() for a, b in pairwise(sequence))


def sort_key(table: Table, positions: Positions) -> tuple[Term, bool, list[int]] | None:
    """Return a field that the rows were taken in order of, whether downwards, and their ranks."""
    for column in sorted(table.own, key=lambda column: (column.is_identity, column.cost)):
        values: list[Value] = [to_rank(value) for value in column.values]
        if None in values or len({isinstance(value, str) for value in values}) > 1:
            continue
        for downwards in (False, True):
            place = {value: n for n, value in enumerate(sorted(set(values), reverse=downwards))}
            if in_order(table, positions, ranks := [place[value] for value in values]):
                return column.term, downwards, ranks
    return None
