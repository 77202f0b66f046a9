"""Keeping writes in the order in which the examples made them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise

from etude.dsl.functions import Value
from etude.dsl.terms import Term
from etude.synth.values.table import Table
from etude.text.values import to_rank

Positions = Mapping[int, Iterable[int]]
"""For each row of a loop, where its writes stand in the example."""


def in_order(table: Table, positions: Positions, ranks: list[Value] | None = None) -> bool:
    """Whether going through the rows, as listed or by rank, makes the writes as they were made."""
    made: defaultdict[int, list[int]] = defaultdict(list)
    for row in sorted(positions, key=lambda row: (ranks[row] if ranks else 0, row)):
        made[table.rows[row].example] += positions[row]
    return all(a < b for sequence in made.values() for a, b in pairwise(sequence))


def sort_key(table: Table, positions: Positions) -> tuple[Term, bool, list[int]] | None:
    """A field that the rows were taken in order of, whether downwards, and each row's rank."""
    for column in sorted(table.own, key=lambda column: (column.is_identity, column.cost)):
        values: list[Value] = [to_rank(value) for value in column.values]
        if None in values or len({isinstance(value, str) for value in values}) > 1:
            continue
        for downwards in (False, True):
            place = {value: n for n, value in enumerate(sorted(set(values), reverse=downwards))}
            if in_order(table, positions, ranks := [place[value] for value in values]):
                return column.term, downwards, ranks
    return None
