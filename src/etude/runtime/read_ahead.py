"""Running a pipeline that starts in the middle of a conversation. Doubt just skips a call."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TypeGuard

from etude.dsl.evaluate import Bindings, evaluate
from etude.dsl.functions import Unsure, as_list
from etude.dsl.operators import FUNCTIONS
from etude.dsl.terms import PICKS, Expr, Term, expr
from etude.episodes.episode import Call
from etude.match.clauses import clauses_of, courtesies, is_like_asides
from etude.match.parser import MAX_CHARACTERS
from etude.runtime.candidates import likely_calls
from etude.runtime.checks import check_write
from etude.runtime.decision_point import DecisionPoint, references_to
from etude.runtime.mentions import parts_of
from etude.runtime.preconditions import check_records, check_results
from etude.runtime.statements import check_agreement, names_the_action
from etude.skills.pipeline import Loop, Pipeline, Step
from etude.skills.request import Asides


def read_ahead(pipeline: Pipeline, point: DecisionPoint) -> list[tuple[Call, float]]:
    """Return the calls that are due and not yet made, each with its chance."""
    if pipeline.statement and not names_the_action(pipeline.statement, point.statement):
        return []
    views = [point.references]
    if pipeline.setting is not None and len(point.latest) > 1:  # a step answers to one result
        rest = {ref: value for ref, value in point.references.items() if ref.op != "shows"}
        views = [rest | references_to(parts_of(call.result or "")) for call in point.latest]
    found = [proposal for known in views for proposal in _follow(pipeline.steps, known, point)]
    try:
        if found and (shapes := pipeline.preconditions.results) is not None:
            check_results(shapes, point.calls, " ".join(point.said), point.today)
        if pipeline.statement:
            for call, _ in found:
                check_agreement(pipeline.statement, call, point)
    except Unsure:
        return []
    return list({call.key: (call, chance) for call, chance in found}.values())


def fits_setting(request: str | None, setting: Asides | None) -> bool:
    """Return whether a request is like those under which a step's examples made its write."""
    if request is None or setting is None or len(request) > MAX_CHARACTERS:
        return False
    clauses = clauses_of(request)
    said = set(clauses) - courtesies(request, clauses)
    return bool(said) and all(is_like_asides(request, place, setting) for place in said)


def cues_of(pipeline: Pipeline) -> set[frozenset[Expr]]:
    """Return sets of references and mentions, of which one must be complete for it to read."""
    return {frozenset(_needed_by(node)) for node in pipeline.steps}


def is_mention(term: object) -> TypeGuard[Expr]:
    """Return whether it asks if the user said a given word, which many pipelines may ask alike."""
    match term:
        case Expr("mentioned", (str(), Expr("said"), 1 as share)):
            return type(share) is int
    return False


def _needed_by(node: Step | Loop) -> set[Expr]:
    """Return what a conversation must have for a step or a loop to make any call."""
    if isinstance(node, Step):
        return _to_hold(node.when).union(*map(_to_evaluate, node.arguments.values()))
    inside = [_needed_by(step) for step in node.steps] or [set()]
    return _to_hold(node.when) | _to_evaluate(node.of) | set.intersection(*inside)


def _to_hold(term: Term) -> set[Expr]:
    """Return what a conversation must have for a condition to be true."""
    match term:
        case Expr("called" | "just_after" | "has_written" | "shows" | "assented"):
            return {term}
        case Expr() if is_mention(term):
            return {term}
        case Expr("and", parts):
            return set().union(*map(_to_hold, parts))
        case Expr("or", parts) if parts:
            return set.intersection(*map(_to_hold, parts))
        case Expr("present", (value,)):
            return _to_evaluate(value)
    return _to_evaluate(term)


def _to_evaluate(term: Term) -> set[Expr]:
    """Return what must be known for a term to have a value."""
    match term:
        case Expr("earlier"):
            return {term}
        case Expr(op, parts) if op in FUNCTIONS or op == "agree":
            return set().union(*map(_to_evaluate, parts))
        case Expr(op, parts) if op in ("if", "each", "sorted", *PICKS):
            return _to_evaluate(parts[0])
    return set()


def _follow(
    nodes: Sequence[Step | Loop], known: Bindings, point: DecisionPoint
) -> Iterator[tuple[Call, float]]:
    """Yield each call whose guard holds, with its chance. A doubt skips the node that it is in."""
    for node in nodes:
        with suppress(Unsure):
            if not evaluate(node.when, known):
                continue
            if isinstance(node, Loop):
                for item in as_list(evaluate(node.of, known)):
                    yield from _follow(node.steps, {**known, expr("item", node.each): item}, point)
            elif node.odds:
                yield from likely_calls(node.tool, node.odds, point)
            else:
                check_write(node, known)
                check_records(node, known)
                arguments = {name: evaluate(term, known) for name, term in node.arguments.items()}
                call = Call(name=node.tool, arguments=arguments)
                if all(call.key != made.key for made in point.calls if made.name == call.name):
                    yield call, 1
