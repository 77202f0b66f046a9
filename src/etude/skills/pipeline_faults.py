"""The static check of a pipeline: its references, its types and the order of its bounds.

It runs when a folder or an edit is taken in. Reading a stored pipeline does not run it, so that
whatever an older Etude accepted still opens.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Literal

from etude.dsl.functions import meaning, show
from etude.dsl.operators import OPERATORS
from etude.dsl.terms import PICKS, Expr, Term, expr, is_op
from etude.errors import EtudeError
from etude.skills.pipeline import FILE_NAME, Loop, Pipeline, Step, nodes_in
from etude.skills.preconditions import Shape
from etude.skills.skill import Skill
from etude.skills.thresholds import bounds_fault, changed_bounds_fault
from etude.text.values import to_number, to_rank

TermType = Literal["condition", "number", "number or date", "text", "list", "object", "null"]

ANSWER = "answer"
"""The place of a fault that cannot change a call."""

_OF_A_STEP = ("result", "error", "pages")
_OVER_A_LIST = ("each", "sorted", *PICKS)
_ARITHMETIC = ("add", "subtract", "multiply", "smaller", "larger", "round", "round_half_up")
_CONDITIONS = ("not", "and", "or", "present", "one_of", "says", "mentioned", "just_after")

_GIVES: dict[str, TermType] = {
    **{name: "condition" for name, operator in OPERATORS.items() if operator.negated},
    **dict.fromkeys(_CONDITIONS, "condition"),
    **dict.fromkeys((*_ARITHMETIC, "count", "sum", "weekday", "days_between"), "number"),
    **dict.fromkeys(("list", "each", "sorted", "entries", "flat", "lines", "words"), "list"),
    **dict.fromkeys(("pages", "rounds", "earlier", "cells", "tree"), "list"),
    **dict.fromkeys(("text", "request", "gist"), "text"),
    "object": "object",
}
"""The type of an operator's value. That of any other is only known when it runs."""

_TAKES: dict[str, tuple[TermType | None, ...]] = {
    **dict.fromkeys(_ARITHMETIC, ("number", "number")),
    **dict.fromkeys(("count", "sum", "flat", "tree", "sorted"), ("list",)),
    **dict.fromkeys(("each", *PICKS), ("list", None, "condition")),
    **dict.fromkeys(("one_of", "says"), (None, "list", "list")),
    **dict.fromkeys(("not", "if"), ("condition",)),
    "above": ("number or date",),
    "less": ("number or date", "number or date"),
    "among": ("list", "list"),
    "nth": ("list", "number"),
    "lookup": (None, "object"),
    "add_days": (None, "number"),
    "add_minutes": (None, "number"),
    "mentioned": (None, None, "number"),
}
"""The types that an operator's first arguments must have. None takes any."""


@dataclass(frozen=True)
class PipelineFault:
    place: str
    """As in `step refund_item, when`."""
    cause: str

    def __str__(self) -> str:
        return f"{self.place:.200}: {self.cause:.400}"


def check_pipeline(pipeline: Pipeline, file: str) -> None:
    """Raise EtudeError with the place and the cause of a pipeline's first fault, if it has one."""
    for fault in faults_in(pipeline):
        raise EtudeError(f"{file}: {fault}. Correct it.")


def check_change(old: Skill, new: Skill, folder: str) -> None:
    """Raise EtudeError if an edit of a pipeline changed a threshold unevenly, or left it no gap."""
    if old.form != "pipeline" or new.form != "pipeline":
        return
    before, after = (json.loads(skill.files[FILE_NAME]) for skill in (old, new))
    if cause := changed_bounds_fault(before, after):
        raise EtudeError(
            f"{folder}/{FILE_NAME}: {cause}. Correct it, or undo this and "
            f"use `etude edit {new.name}`, which changes each threshold in one place."
        )


def faults_in(pipeline: Pipeline) -> Iterator[PipelineFault]:
    """Yield the faults in the order of the file, by a walk that tracks the names in scope."""
    slots = pipeline.request.slots if pipeline.request else ()
    everywhere = frozenset().union(*map(_made_known_by, nodes_in(pipeline.steps)))
    start = _Context("", frozenset(expr("slot", name) for name in slots), everywhere)
    yield from _block_faults(pipeline.steps, start)
    yield from _term_faults(pipeline.answer, start.after(*pipeline.steps).at(ANSWER))
    for tool, shape in (pipeline.preconditions.results or {}).items():
        yield from _shape_faults(shape, f"preconditions, {tool}")
    yield from _shape_faults(pipeline.preconditions.request or {}, "preconditions, request")


@dataclass(frozen=True)
class _Context:
    """A place in a pipeline, and the references that have a value there."""

    place: str
    known: frozenset[Expr]
    everywhere: frozenset[Expr]
    """Those that some step or loop makes known, at any place."""

    def at(self, place: str) -> "_Context":
        return replace(self, place=place)

    def after(self, *nodes: Step | Loop) -> "_Context":
        return replace(self, known=self.known.union(*map(_made_known_by, nodes)))

    def with_item(self, name: Term) -> "_Context":
        return replace(self, known=self.known | {expr("item", name)})


def _made_known_by(node: Step | Loop) -> set[Expr]:
    if isinstance(node, Loop):
        return {expr("rounds", node.each)}
    return {expr(op, node.name) for op in _OF_A_STEP}


def _block_faults(nodes: Sequence[Step | Loop], context: _Context) -> Iterator[PipelineFault]:
    for node in nodes:
        if isinstance(node, Loop):
            yield from _loop_faults(node, context)
        else:
            yield from _step_faults(node, context)
        context = context.after(node)


def _loop_faults(loop: Loop, context: _Context) -> Iterator[PipelineFault]:
    place, inside = f"the loop over {loop.each}", context.with_item(loop.each)
    yield from _term_faults(loop.when, context.at(f"{place}, when"), "condition")
    yield from _term_faults(loop.of, context.at(f"{place}, of"), "list")
    yield from _block_faults(loop.steps, inside)
    if loop.until is not None:
        at_its_end = inside.after(*loop.steps).at(f"{place}, until")
        yield from _term_faults(loop.until, at_its_end, "condition")


def _step_faults(step: Step, context: _Context) -> Iterator[PipelineFault]:
    place = f"step {step.name}"
    yield from _term_faults(step.when, context.at(f"{place}, when"), "condition")
    yield from _argument_faults(step.arguments, context.at(place))
    if step.again:
        again = context.after(step).at(f"{place}, again")
        yield from _term_faults(step.again.when, again, "condition")
        yield from _argument_faults(step.again.arguments, again)
    for expected in step.expects:
        yield from _term_faults(expected, context.at(f"{place}, expects"), "condition")
    for record in step.records:
        yield from _term_faults(record.of, context.at(f"{place}, records"))
        yield from _shape_faults(record.shape, f"{place}, records")
    for path, seen in step.amounts.items():
        if seen.largest < 0 or not set(seen.signs) <= {-1, 0, 1}:
            cause = '"largest" must be 0 or more, and each of "signs" -1, 0 or 1'
            yield PipelineFault(f"{place}, amounts, {path}", cause)


def _argument_faults(arguments: Mapping[str, Term], context: _Context) -> Iterator[PipelineFault]:
    for name, term in arguments.items():
        yield from _term_faults(term, context.at(f"{context.place}, argument {name}"))


def _term_faults(
    term: Term, context: _Context, wanted: TermType | None = None
) -> Iterator[PipelineFault]:
    if wanted and not _may_be(term, wanted):
        given = f"what {term.op!r} gives" if isinstance(term, Expr) else show(term)
        yield PipelineFault(context.place, f"{given} stands where it needs {_a(wanted)}")
    if not isinstance(term, Expr):
        return
    if cause := _reference_fault(term, context) or _operator_fault(term):
        yield PipelineFault(context.place, cause)
    takes = _TAKES.get(term.op, ())
    if term.op in ("and", "or"):
        takes = tuple("condition" for _ in term.args)
    for index, argument in enumerate(term.args):
        sees_the_item = term.op in _OVER_A_LIST and index > 1
        inner = context.with_item(term.args[1]) if sees_the_item else context
        yield from _term_faults(argument, inner, takes[index] if index < len(takes) else None)


def _a(wanted: TermType) -> str:
    return "an object" if wanted == "object" else f"a {wanted}"


def _may_be(term: Term, wanted: TermType) -> bool:
    """Return False only where the term can never be of the wanted type."""
    if isinstance(term, Expr):
        given = _GIVES.get(term.op)
        if wanted == "condition":  # A count or a list may be tested for being empty
            return True
        if wanted in ("number", "number or date"):
            return given in (None, "number", "text")
        return given in (None, wanted)
    if wanted == "number":
        return to_number(term) is not None
    if wanted == "number or date":
        return to_rank(term) is not None
    return wanted == "condition" and isinstance(term, bool)


def _reference_fault(term: Expr, context: _Context) -> str | None:
    if term.op not in ("slot", "item", "rounds", *_OF_A_STEP) or term in context.known:
        return None
    if term in context.everywhere:
        return f"{term.name!r} comes later, or is inside a loop, so it has no {term.op} here"
    noun = {"slot": "slot", "item": "item", "rounds": "loop"}.get(term.op, "step")
    names = sorted(reference.name for reference in context.known if reference.op == term.op)
    near = get_close_matches(term.name, names, n=1, cutoff=0.5)
    return f"there is no {noun} named {term.name!r}" + (f", but {near[0]!r}" if near else " here")


def _operator_fault(term: Expr) -> str | None:
    """Return what is wrong with an operator's arguments, taken together."""
    match term:
        case Expr("above", (_, low, high)) if not any(isinstance(b, Expr) for b in (low, high)):
            is_one_point = low == high and to_rank(low) is not None  # as format 1 allowed
            return None if is_one_point else bounds_fault(low, high)
        case Expr("one_of", (_, Expr("list", yes), Expr("list", no))):
            refused = [meaning(value) for value in no]
            both = [v for v in yes if not isinstance(v, Expr) and meaning(v) in refused]
            return f"{show(both[0])} counts both as yes and as no" if both else None
    if is_op(term, "object") and len(term.args) % 2:
        return "an object needs a value for each key"
    return None


def _shape_faults(shape: Shape, place: str) -> Iterator[PipelineFault]:
    for path, invariant in shape.items():
        for name, bounds in (("range", invariant.range), ("age", invariant.age)):
            low, high = bounds or (None, None)
            if low is not None and high is not None and low > high:
                cause = f"its {name} is out of order: {low:.10g} is more than {high:.10g}"
                yield PipelineFault(f"{place}, {path or 'the whole'}", cause)
