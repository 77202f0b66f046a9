"""Choosing names for the values that a program keeps."""

from collections.abc import Callable

from etude.dsl.phrases import subject_of
from etude.dsl.terms import PICKS, Expr, expr, field_name, is_op
from etude.runtime.codegen.variables import Variables
from etude.skills.pipeline import Loop, Pipeline, Step, exprs_in, nodes_in, steps_in

OUTCOMES = ("result", "error", "pages")
"""The references to what a step gave."""


def name_outcomes(pipeline: Pipeline, is_write: Callable[[str], bool], writer: Variables) -> None:
    """Name each outcome that something uses."""
    used = set(exprs_in(pipeline.steps))
    for loop in (node for node in nodes_in(pipeline.steps) if isinstance(node, Loop)):
        if (rounds := expr("rounds", loop.each)) in used:
            writer.names[rounds] = writer.fresh(f"{loop.each}_rounds")
            used |= {expr("rounds", n.each) for n in loop.steps if isinstance(n, Loop)}
            used |= {expr("result", n.name) for n in loop.steps if isinstance(n, Step)}
    items = {str(p.args[1]) for p in used if p.op in (*PICKS, "each", "sorted")}
    items |= {node.each for node in nodes_in(pipeline.steps) if isinstance(node, Loop)}
    for step in steps_in(pipeline.steps):
        result, error, pages = (expr(op, step.name) for op in OUTCOMES)
        if not (used & {result, pages} or step.again or step.errors):
            continue
        subject = "_".join(subject_of(step.tool).split()) or "found"
        subject = f"{subject}_result" if is_write(step.tool) else subject
        is_free = writer.fresh(subject, items) == subject
        name = writer.fresh(subject if is_free else f"{subject}_details", items)
        writer.names[result] = name
        if step.again or pages in used:
            writer.names[pages] = writer.fresh("pages")
        if step.errors:
            writer.names[error] = writer.fresh(f"{name}_error")


def name_for(term: Expr) -> str:
    """Return a variable's name for a computed value, from the field or the item that it is."""
    if term.op in PICKS:
        label = field_name(term.args[0]) if is_op(term.args[0], "find") else ""
        noun = str(term.args[1]).strip("_")
        return label if len(label) > 2 and label.isidentifier() else f"chosen_{noun or 'value'}"
    if term.op in ("each", "sorted", "flat", "tree"):
        return "items"
    if term.op == "round":
        return "amount"
    values = term.args[1:] if term.op == "if" else term.args
    named = (field_name(part) for part in values if is_op(part, "get", "slot"))
    return next(filter(None, named), "value")
