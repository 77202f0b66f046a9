"""Choosing when to make a source's reads: the guard whose used reads most outweigh its detours."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from etude.dsl.terms import Term, joined
from etude.learn.reads.chances import Chances, Condition, Row

DETOUR = 1.5
"""What a wasted read costs, against a saved turn. A read is then made at odds of 3 to 2."""
PRICES = (10, 5, 2.5)
"""The turns that a condition must save to be worth its place. Unseen tasks choose among them."""
BEAM = 4
MAX_CONDITIONS = 3
MAX_CLAUSES = 3

Clause = tuple[Condition, ...]


@dataclass(frozen=True)
class Rule:
    chances: Chances
    clauses: tuple[Clause, ...]
    rows: int

    @property
    def guard(self) -> Term:
        return joined("or", [joined("and", [c.term for c in clause]) for clause in self.clauses])


def learn_rules(sources: Sequence[Chances], tasks: Collection[str], price: float) -> list[Rule]:
    """From these tasks alone. Each rule is credited only with what earlier rules leave to it."""
    rules: list[Rule] = []
    left = list(sources)
    while left:
        found = [_best(chances, open_rows(chances, tasks, rules), price) for chances in left]
        gain, rule = max(found, key=lambda pair: pair[0])
        if gain <= 0:
            break
        rules.append(rule)
        left.remove(rule.chances)
    return rules


def proposals(rules: Sequence[Rule], tasks: Collection[str]) -> list[list[Row]]:
    """The calls that each rule makes in these tasks."""
    return [
        rule.chances.listed(
            rule.chances.firsts(rule.rows & open_rows(rule.chances, tasks, rules[:index]))
        )
        for index, rule in enumerate(rules)
    ]


def worth_of(made: Iterable[Row]) -> float:
    return sum(1 if row.key in row.moment.coming else -DETOUR for row in made)


def open_rows(chances: Chances, tasks: Collection[str], earlier: Sequence[Rule]) -> int:
    made = {
        (row.moment.episode, row.key) for rule in earlier for row in rule.chances.listed(rule.rows)
    }
    return chances.where(
        bool(row and row.moment.task in tasks and (row.moment.episode, row.key) not in made)
        for row in chances.rows
    )


def _best(chances: Chances, allowed: int, price: float) -> tuple[float, Rule]:
    def worth(rows: int) -> float:
        made = chances.firsts(rows & allowed)
        used = (made & chances.used).bit_count()
        return used - DETOUR * (made.bit_count() - used)

    # With more to go on, a condition must earn more, or the guard would grow without end.
    price = max(price, chances.firsts(chances.used & allowed).bit_count() / 100)
    clauses: list[Clause] = []
    covered, gain = 0, 0.0
    while len(clauses) < MAX_CLAUSES:
        base = worth(covered)
        beam: list[tuple[float, Clause, int]] = [
            (worth(chances.every) - base - 1, (), chances.every)
        ]
        best = beam[0]
        for _ in range(MAX_CONDITIONS):
            longer = {
                rows & condition.rows: (*clause, condition)
                for _, clause, rows in reversed(beam)
                for condition in sorted(chances.conditions, key=lambda c: -c.cost)
            }
            scored = [
                (worth(covered | rows) - base - price * sum(c.cost for c in clause), clause, rows)
                for rows, clause in longer.items()
                if (rows & ~covered & chances.used & allowed).bit_count() >= 3
            ]
            beam = sorted(scored, key=lambda one: -one[0])[:BEAM]
            best = max([best, *beam], key=lambda one: one[0])
        if best[0] <= 0:
            break
        clauses = [*clauses, best[1]] if best[1] else [()]
        covered, gain = covered | best[2], gain + best[0]
    return gain, Rule(chances, tuple(clauses), covered)
