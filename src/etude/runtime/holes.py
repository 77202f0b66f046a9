"""What a pipeline leaves open for a model: the value of an argument, or the edge to take."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from etude.dsl.evaluate import Bindings
from etude.dsl.terms import Expr, Term, is_op
from etude.skills.pipeline import Loop, Step, steps_in


@dataclass(frozen=True)
class ValueHole:
    """An argument that the examples did not explain."""

    step: str
    tool: str
    argument: str
    hint: str
    is_amount: bool
    items: str
    """The items of the loops that it is in, since each round has its own answer."""
    is_composed: bool = False
    """Whether the examples' agent wrote it in its own words, as a note is."""


@dataclass(frozen=True)
class BranchHole:
    """Neighbouring steps whose guards are rules in words. At most one rule is taken."""

    edges: tuple[tuple[Expr, tuple[str, ...]], ...]
    """Each guard, with the tools that it leads to."""
    items: str


Hole = ValueHole | BranchHole
Answers = Mapping[Hole, Term]
"""For a value hole its value, and for a branch hole the guard that holds, or None."""


def branch_hole_at(nodes: Sequence[Step | Loop], at: int, known: Bindings) -> BranchHole | None:
    """Return the choice that the node at this place is part of, if its guard is a rule in words."""

    def is_open(node: Step | Loop) -> bool:
        return is_op(node.when, "open")

    if not is_open(nodes[at]):
        return None
    start = at - len(list(takewhile(is_open, reversed(nodes[:at]))))
    edges: dict[Expr, tuple[str, ...]] = {}
    for node in takewhile(is_open, nodes[start:]):
        assert isinstance(node.when, Expr)
        edges[node.when] = (*edges.get(node.when, ()), *(step.tool for step in steps_in([node])))
    return BranchHole(tuple(edges.items()), _items(known))


def with_holes_filled(step: Step, known: Bindings, answer: Callable[[Hole], Term]) -> Step:
    """Return the step with an answer in place of each argument that was left open."""
    answered = {
        name: answer(_value_hole(step, name, term, known))
        for name, term in step.arguments.items()
        if isinstance(term, Expr) and term.op in ("open", "composed")
    }
    return step.model_copy(update={"arguments": step.arguments | answered}) if answered else step


def _value_hole(step: Step, name: str, term: Expr, known: Bindings) -> ValueHole:
    is_amount, is_composed = name in step.amounts, term.op == "composed"
    return ValueHole(step.name, step.tool, name, term.name, is_amount, _items(known), is_composed)


def _items(known: Bindings) -> str:
    """Return the current item of each loop, as text."""
    return "; ".join(f"{ref.name} {value!r}" for ref, value in known.items() if ref.op == "item")
