"""Dropping the reads that an agent only sometimes made, and that nothing depends on."""

from collections.abc import Sequence

from etude.dsl.terms import walk
from etude.skills.pipeline import Loop, Step


def without_strays(nodes: Sequence[Step | Loop], wanted: set[str]) -> tuple[Step | Loop, ...]:
    return _kept(nodes, set(wanted))


def _kept(nodes: Sequence[Step | Loop], wanted: set[str]) -> tuple[Step | Loop, ...]:
    """From the last node back, adding to `wanted` whatever a kept node refers to."""
    kept: list[Step | Loop] = []
    for node in reversed(nodes):
        if isinstance(node, Loop):
            node = node.model_copy(update={"steps": _kept(node.steps, wanted)})
        if (node.steps or node.each in wanted) if isinstance(node, Loop) else node.name in wanted:
            kept.append(node)
            for part in (part for term in node.terms for part in walk(term)):
                # After a loop, its steps are reached as the fields of its rounds.
                if part.op in ("result", "error", "pages", "rounds", "get"):
                    wanted.add(str(part.args[-1]))
    return tuple(reversed(kept))
