"""Running a pipeline that starts in mid-conversation. It only reads, so doubt just skips a read."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeGuard

from etude.dsl.evaluate import Bindings, evaluate
from etude.dsl.functions import Unsure, Value, as_list
from etude.dsl.operators import FUNCTIONS
from etude.dsl.terms import PICKS, Expr, Term, expr
from etude.episodes.episode import Call, Turn
from etude.episodes.results import data_in
from etude.run.policy import Policy
from etude.skills.pipeline import Loop, Pipeline, Step


@dataclass(frozen=True)
class Conversation:
    """What has been said and done so far, as such a pipeline sees it."""

    known: Bindings = field(default_factory=lambda: {expr("said"): []})
    made: frozenset[str] = frozenset()

    def after(self, turns: Sequence[Turn], policy: Policy) -> "Conversation":
        known: dict[Expr, Value] = {
            ref: list(v) if isinstance(v, list) else v for ref, v in self.known.items()
        }
        known[expr("said")] += [turn.text for turn in turns if turn.role == "user"]
        calls = [call for turn in turns for call in turn.calls]
        for call in calls:
            if policy.is_write(call.name):
                known[expr("has_written")] = True
            if call.result is not None and not call.failed:
                known[expr("called", call.name)] = True
                known.setdefault(expr("earlier", call.name), []).append(data_in(call.result))
        if spoken := [turn for turn in turns if turn.role != "system"]:
            known = {ref: value for ref, value in known.items() if ref.op != "just_after"}
            for name in [call.name for call in spoken[-1].calls] or [""]:
                known[expr("just_after", name)] = True
        return Conversation(known, self.made | {call.key for call in calls})


def read_ahead(pipeline: Pipeline, conversation: Conversation) -> list[Call]:
    calls = _follow(pipeline.steps, conversation.known)
    return list({call.key: call for call in calls if call.key not in conversation.made}.values())


def cues_of(pipeline: Pipeline) -> set[frozenset[Expr]]:
    """Sets of references and mentions. It reads nothing unless a conversation has a whole set."""
    return {frozenset(_needed_by(node)) for node in pipeline.steps}


def is_mention(term: object) -> TypeGuard[Expr]:
    """Whether it asks if the user said a given word, which many pipelines may ask alike."""
    match term:
        case Expr("mentioned", (str(), Expr("said"), 1 as share)):
            return type(share) is int
    return False


def _needed_by(node: Step | Loop) -> set[Expr]:
    if isinstance(node, Step):
        return _to_hold(node.when).union(*map(_to_evaluate, node.arguments.values()))
    inside = [_needed_by(step) for step in node.steps] or [set()]
    return _to_hold(node.when) | _to_evaluate(node.of) | set.intersection(*inside)


def _to_hold(term: Term) -> set[Expr]:
    """What a conversation must have for a condition to be true."""
    match term:
        case Expr("called" | "just_after" | "has_written"):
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
    """What must be known for a term to have a value."""
    match term:
        case Expr("earlier"):
            return {term}
        case Expr(op, parts) if op in FUNCTIONS or op == "agree":
            return set().union(*map(_to_evaluate, parts))
        case Expr(op, parts) if op in ("if", "each", "sorted", *PICKS):
            return _to_evaluate(parts[0])
    return set()


def _follow(nodes: Sequence[Step | Loop], known: Bindings) -> Iterator[Call]:
    for node in nodes:
        with suppress(Unsure):
            if not evaluate(node.when, known):
                continue
            if isinstance(node, Step):
                arguments = {name: evaluate(term, known) for name, term in node.arguments.items()}
                yield Call(name=node.tool, arguments=arguments)
                continue
            for item in as_list(evaluate(node.of, known)):
                yield from _follow(node.steps, {**known, expr("item", node.each): item})
