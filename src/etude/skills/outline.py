"""A block's guarded steps as the branches that a person would write."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile

from etude.dsl.terms import Term, conjuncts, joined, negation
from etude.skills.pipeline import Loop, Step

Guarded = tuple[tuple[Term, ...], Step | Loop]
"""A node, and the parts of its guard that no branch around it has tested."""


@dataclass
class Branch:
    test: Term
    then: list["OutlineEntry"]
    otherwise: list["OutlineEntry"]


OutlineEntry = Step | Loop | Branch

OutlinePlace = tuple[int, ...]
"""Where an entry is. The first inside entry `i` is at `(i, 0, 0)`, or after "else", `(i, 1, 0)`."""


def outline(nodes: Sequence[Step | Loop]) -> list[OutlineEntry]:
    """Return the nodes as nested branches, by factoring out the common prefixes of their guards."""
    return _outline([(conjuncts(node.when), node) for node in nodes])


def _outline(nodes: Sequence[Guarded]) -> list[OutlineEntry]:
    entries: list[OutlineEntry] = []
    for head, grouped in groupby(nodes, key=lambda guarded: guarded[0][:1]):
        group = list(grouped)
        if not head:
            entries += [node for _, node in group]
            continue
        columns = zip(*(parts for parts, _ in group), strict=False)
        shared = tuple(column[0] for column in takewhile(lambda c: len(set(c)) == 1, columns))
        last = entries[-1] if entries else None
        if isinstance(last, Branch) and not last.otherwise:
            opposite = conjuncts(negation(last.test))
            if shared[: len(opposite)] == opposite:
                last.otherwise = _outline_after(len(opposite), group)
                continue
            if head == (negation(conjuncts(last.test)[0]),):
                first, *rest = conjuncts(last.test)
                inner = Branch(joined("and", rest), last.then, [])
                entries[-1] = Branch(first, [inner], _outline_after(1, group))
                continue
        entries.append(Branch(joined("and", shared), _outline_after(len(shared), group), []))
    return entries


def _outline_after(tested: int, group: list[Guarded]) -> list[OutlineEntry]:
    """Return the outline of nodes of whose guards the first `tested` parts are known to hold."""
    return _outline([(parts[tested:], node) for parts, node in group])
