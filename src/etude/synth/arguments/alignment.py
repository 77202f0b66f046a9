"""Finding which item of a list each call, or each element of an argument, was for."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from etude.dsl.functions import Value, contains, meaning
from etude.runtime.checks import leaves
from etude.synth import costs
from etude.synth.requests.choices import is_member_name
from etude.synth.values.column import MISSING
from etude.synth.values.table import Table
from etude.text.stemming import stems

MAX_PAIRS = 400_000
MIN_LINKED = 0.3
"""The share of the values that the best link must reach."""
NEARLY_AS_MANY = 0.9


def align(
    table: Table, owners: Sequence[int], wanted: Mapping[int, Sequence[Value]]
) -> dict[int, int]:
    """Return for each row that was acted on the position of its value among its owner's.

    This is greedy bipartite matching. A row and a value belong together when they share fields.
    Only the fields that are shared most often count, so a quantity that happens to equal an id does
    not.
    """
    rows_of = defaultdict(list)
    for row, owner in enumerate(owners):
        rows_of[owner].append(row)
    if sum(len(rows_of[owner]) * len(values) for owner, values in wanted.items()) > MAX_PAIRS:
        return {}
    links = _links(table, rows_of, wanted, within=False)
    if not links:
        links = _links(table, rows_of, wanted, within=True)
    scores: Counter[tuple[int, int]] = Counter(pair for pairs in links for pair in pairs)
    paired: dict[int, int] = {}
    taken = set()
    for row, position in sorted(scores, key=lambda pair: (-scores[pair], pair)):
        if row not in paired and (owners[row], position) not in taken:
            paired[row] = position
            taken.add((owners[row], position))
    return dict(sorted(paired.items()))


def _links(
    table: Table,
    rows_of: Mapping[int, list[int]],
    wanted: Mapping[int, Sequence[Value]],
    within: bool,
) -> list[list[tuple[int, int]]]:
    """Return the rows and positions that each good pairing of a column and a field links."""
    links: defaultdict[tuple[int, str], list[tuple[int, int]]] = defaultdict(list)
    reached: defaultdict[tuple[int, str], set[tuple[int, int]]] = defaultdict(set)
    columns = [
        c
        for c in table.own
        if c.cost < costs.SUMMARY and len(c.distinct.keys() - {"True", "False", None}) > 1
    ]
    for owner, values in wanted.items():
        for position, value in enumerate(values):
            for path, leaf in leaves(value):
                sought = meaning(leaf)
                for index, column in enumerate(columns):
                    for row in rows_of[owner]:
                        held = column.meanings[row]
                        if _is_within(held, leaf) if within else held == sought:
                            links[index, path].append((row, position))
                            reached[index, path].add((owner, position))
    total = sum(map(len, wanted.values()))
    most = max(map(len, reached.values()), default=0)
    if most < MIN_LINKED * total:
        return []
    return [links[key] for key in links if len(reached[key]) >= NEARLY_AS_MANY * most]


def _is_within(held: Value, text: Value) -> bool:
    if isinstance(held, str) and is_member_name(text):
        return 2 * len(set(stems(held)) & set(stems(text))) > len(stems(text))
    return (
        isinstance(text, str) and held is not MISSING and held is not None and contains(text, held)
    )
