"""The stepper: from a pipeline and what has happened, the next calls, a question or an end.

It keeps no state and performs no I/O. Each time it walks the pipeline from the top, finding the
calls that were already made. It walks on past a call that is still to be made, so that whatever
can be doubted is doubted before the first write.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from etude.dsl.evaluate import PENDING, ROUNDS, Bindings, Pending, evaluate, rounds_within
from etude.dsl.functions import OMITTED, Missing, Unsure, Value, as_list
from etude.dsl.phrases import condition, spoken
from etude.dsl.terms import Expr, Term, expr
from etude.episodes.episode import Call
from etude.episodes.results import data_in
from etude.runtime.causes import Cause, CheckFailed, cause_of
from etude.runtime.checks import check_repeats, check_write, error_of
from etude.runtime.holes import Answers, Hole, branch_hole_at, with_holes_filled
from etude.runtime.preconditions import check_before_write, check_records
from etude.skills.pipeline import Loop, Pipeline, Step, steps_in, with_templates
from etude.tools.policy import Policy

MAX_ERROR_SHOWN = 300  # characters

UNRECORDED = "\0unrecorded"
"""In a replay, the result of a read that the recorded agent did not make."""


@dataclass(frozen=True)
class NextCalls:
    """Any number of reads, or one write."""

    calls: list[Call]


@dataclass(frozen=True)
class Done:
    result: Value
    """Of the last step that ran; a list if that is a loop, or read many pages."""
    answer: Value


@dataclass(frozen=True)
class HandBack:
    """The skill stops, and the task goes back to the model or the caller."""

    reason: str
    is_final: bool = False
    """Whether a model would be stopped at the same place."""
    cause: Cause = Cause.UNSURE


class WriteSituation(NamedTuple):
    """A write, with what was known just before it."""

    step: Step
    known: dict[Expr, Value]


StepperResult = NextCalls | Done | HandBack | Hole


def step(
    pipeline: Pipeline,
    known: Bindings,
    made: Sequence[Call],
    policy: Policy,
    answers: Answers | None = None,
) -> StepperResult:
    """Return the next calls, a hole to fill, or the end, given the calls made so far.

    A hole is returned only if there can be `answers`. Otherwise it is a hand-back.
    """
    walk = Walk(made, policy, answers)
    frame = Frame(dict(known))
    try:
        walk.follow(pipeline.steps, frame)
    except Unsure as doubt:
        if not walk.reads or walk.unexpected_writes():
            cause = cause_of(doubt)
            return HandBack(str(doubt), is_final=cause is Cause.WRITE_NOT_ALLOWED, cause=cause)
    if unexpected := walk.unexpected_writes():
        reason = f"{unexpected[0].name} was called, which is not this procedure's next write"
        return HandBack(reason, cause=Cause.UNEXPECTED_WRITE)
    if not walk.reads:
        try:
            check_before_write(pipeline.preconditions, known, made)
        except Unsure as doubt:
            return HandBack(str(doubt), cause=Cause.PRECONDITION_FAILED)
    if pipeline.preconditions.unknown and walk.writes and not walk.reads:
        return HandBack(
            "it was learned without preconditions, and its episodes are gone. "
            "Learn it again, or read it and `etude approve` it",
            cause=Cause.PRECONDITION_FAILED,
        )
    if walk.question:
        return walk.question
    if walk.reads or walk.writes:
        return NextCalls(list(walk.reads.values()) or walk.writes[:1])
    answer = None
    with suppress(Unsure):
        answer = evaluate(pipeline.answer, frame.known)
    return Done(frame.result, answer)


def doubts_the_request(pipeline: Pipeline, known: Bindings, policy: Policy) -> bool:
    """Return whether it would hand back before a write, whatever its reads gave."""
    try:
        Walk((), policy, None).follow(pipeline.steps, Frame(dict(known)))
    except Unsure:
        return True
    return False


def before_writes(
    pipeline: Pipeline, known: Bindings, made: Sequence[Call], policy: Policy
) -> list[WriteSituation]:
    """Return what was known before each write that was made, and before the next one."""
    walk = Walk(made, Policy(policy.read_only, ("*",)), None)
    with suppress(Unsure):
        walk.follow(pipeline.steps, Frame(dict(known)))
    return walk.situations[: len(walk.found) + 1]


@dataclass
class Frame:
    """One line of work: the task as a whole, or one round of a loop."""

    known: dict[Expr, Value]
    written_at: float = -1
    """Where its latest write stands among the calls made; infinite while one is still to come."""
    result: Value = None
    unrecorded: bool = False


@dataclass
class Walk:
    """One pass over a pipeline, which collects the `reads` and `writes` that are still due."""

    made: Sequence[Call]
    policy: Policy
    answers: Answers | None
    question: Hole | None = None
    """The first hole that has no answer."""
    reads: dict[str, Call] = field(default_factory=dict)
    writes: list[Call] = field(default_factory=list)
    written_at: float = -1
    found: set[int] = field(default_factory=set)
    """The places in `made` of the writes that the pipeline accounts for."""
    asked: dict[str, set[str]] = field(default_factory=dict)
    """By the key of each call that was reached, the steps that make it as a write."""
    times: Counter[str] = field(default_factory=Counter)
    situations: list[WriteSituation] = field(default_factory=list)
    rereads: int = 0
    """Retries, further pages and polls."""

    def __post_init__(self) -> None:
        self.places: dict[str, list[int]] = {}
        for index, call in enumerate(self.made):
            self.places.setdefault(call.key, []).append(index)

    def unexpected_writes(self) -> list[Call]:
        """Return the writes that were made, and that no step accounts for."""
        others = (call for index, call in enumerate(self.made) if index not in self.found)
        return [call for call in others if self.policy.is_write(call.name)]

    def follow(self, nodes: Sequence[Step | Loop], frame: Frame) -> None:
        """Enter each node whose guard holds, and walk on past any that has to wait."""
        for at, node in enumerate(nodes):
            try:
                hole = None if self.answers is None else branch_hole_at(nodes, at, frame.known)
                if hole:
                    is_taken = self._answer(hole) == node.when
                else:
                    is_taken = evaluate(node.when, frame.known)
                if is_taken:
                    self.enter(node, frame)
            except Pending:
                self._wait_for(node, frame)

    def enter(self, node: Step | Loop, frame: Frame) -> None:
        """Run a node whose guard holds. Raise `Pending` at a call that is still to be made."""
        if isinstance(node, Loop):
            return self._loop(node, frame)
        node = with_templates(node) if node.templates else node
        if self.answers is not None:
            node = with_holes_filled(node, frame.known, self._answer)
        if self.policy.is_write(node.tool):
            return self._write(node, frame)
        return self._read(node, frame)

    def _answer(self, hole: Hole) -> Term:
        """Return a hole's answer, or raise `Pending`.

        It is asked once every call before it is made, since their results may decide it.
        """
        if self.answers and hole in self.answers:
            return self.answers[hole]
        if not (self.reads or self.writes or self.question):
            self.question = hole
        raise Pending

    def _wait_for(self, node: Step | Loop, frame: Frame) -> None:
        """Mark all that a node would make known as pending."""
        for inner in steps_in([node]):
            frame.known |= {expr(op, inner.name): PENDING for op in ("result", "error", "pages")}
            if self.policy.is_write(inner.tool):
                frame.written_at = self.written_at = float("inf")
        if isinstance(node, Loop):
            frame.known[expr("rounds", node.each)] = PENDING

    def _loop(self, loop: Loop, frame: Frame) -> None:
        """Follow the body once for each item, each round in a frame of its own."""
        rounds, results = [], []
        entered_at = frame.written_at
        items = as_list(evaluate(loop.of, frame.known))
        known = {**frame.known, ROUNDS: rounds_within(items, frame.known)}
        for item in items:
            inner = Frame({**known, expr("item", loop.each): item}, entered_at)
            try:
                self.follow(loop.steps, inner)
            except Missing:
                if not inner.unrecorded:
                    raise
            frame.written_at = max(frame.written_at, inner.written_at)
            if not inner.unrecorded:
                rounds.append(round_of(loop, inner.known))
            if inner.result is not None:
                results.append(inner.result)
            if loop.until is not None and evaluate(loop.until, inner.known):
                break
        else:
            if loop.until is not None:
                raise Unsure(f"there is no {spoken(loop.each)} for which {condition(loop.until)}")
        waiting = any(value is PENDING for parts in rounds for value in parts.values())
        frame.known[expr("rounds", loop.each)] = PENDING if waiting else rounds
        frame.result = results

    def _read(self, node: Step, frame: Frame) -> None:
        """Bind a read's result, through its retries and pages, or note the call that is due."""
        first = _arguments(node.arguments, frame.known)
        call = Call(name=node.tool, arguments=first)
        # A round's reads need not wait for the writes of other rounds, unless it reads the same.
        after = self.written_at if call.key in self.asked else frame.written_at
        self.asked.setdefault(call.key, set())
        pages: list[Call] = []
        retries = 0
        while True:
            index = next((i for i in self.places.get(call.key, []) if i > after), None)
            if index is None:
                if after != float("inf"):
                    self.reads[call.key] = call
                raise Pending
            if not node.again and not self.made[index].failed:
                index = self._freshest(index)
            made, after = self.made[index], index
            if made.result == UNRECORDED:
                frame.unrecorded = True
                return
            if made.failed and retries < node.retries and error_of(made) in node.retry_on:
                retries, self.rereads = retries + 1, self.rereads + 1
                continue
            pages.append(made)
            self._bind_outcome(node, pages, frame)
            if made.failed or not node.again or not evaluate(node.again.when, frame.known):
                return
            check_repeats(node.tool, len(pages) + 1, node.again.most_seen)
            changed = _arguments(node.again.arguments, frame.known)
            call, retries = Call(name=node.tool, arguments=first | changed), 0
            self.rereads += 1

    def _freshest(self, index: int) -> int:
        """Return the place of a read's last repeat before the next write, since that counts."""
        reads = takewhile(
            lambda i: not self.policy.is_write(self.made[i].name), range(index, len(self.made))
        )
        return max(set(reads).intersection(self.places[self.made[index].key]))

    def _write(self, node: Step, frame: Frame) -> None:
        """Check a write, and then bind its result or note that it is due."""
        if not self.policy.allows(node.tool):
            raise CheckFailed(
                f"{node.tool} is a write, and may_write does not name it", Cause.WRITE_NOT_ALLOWED
            )
        self.situations.append(WriteSituation(node, dict(frame.known)))
        self.times[node.name] += 1
        check_repeats(node.tool, self.times[node.name], node.most_seen)
        check_write(node, frame.known)
        check_records(node, frame.known)
        call = Call(name=node.tool, arguments=_arguments(node.arguments, frame.known))
        steps_asking = self.asked.setdefault(call.key, set())
        if node.name in steps_asking:
            raise CheckFailed(
                f"{node.tool} would be called twice with the same arguments", Cause.WRITE_REPEATED
            )
        steps_asking.add(node.name)
        index = next((i for i in self.places.get(call.key, []) if i not in self.found), None)
        if index is None:
            self.writes.append(call)
            raise Pending
        self.found.add(index)
        frame.written_at = max(frame.written_at, index)
        self.written_at = max(self.written_at, index)
        self._bind_outcome(node, [self.made[index]], frame)

    def _bind_outcome(self, node: Step, pages: list[Call], frame: Frame) -> None:
        """Make a step's result known, unless it is lost or is an error that was not foreseen."""
        last = pages[-1]
        if last.result is None:
            raise CheckFailed(
                f"{node.tool} was called, and whether it took effect is not known",
                Cause.OUTCOME_UNKNOWN,
            )
        if last.failed and error_of(last) not in node.errors:
            raise CheckFailed(
                f"{node.tool} failed: {last.result[:MAX_ERROR_SHOWN]}", Cause.TOOL_FAILED
            )
        frame.known |= outcome_of(node.name, pages)
        paged = node.again and node.again.arguments and not last.failed
        frame.result = frame.known[expr("pages", node.name)] if paged else data_in(last.result)


def outcome_of(name: str, pages: Sequence[Call]) -> dict[Expr, Value]:
    """Return what the calls of one step make known."""
    if pages[-1].failed:
        return {expr("error", name): error_of(pages[-1])}
    results = [data_in(page.result or "") for page in pages]
    return {
        expr("error", name): None,
        expr("result", name): results[-1],
        expr("pages", name): results,
    }


def round_of(loop: Loop, known: Bindings) -> dict[str, Value]:
    """Return one round of a loop as later steps see it: the item, and each step's result."""
    return {name: known[part] for name, part in loop.round_parts.items() if part in known}


def _arguments(terms: Mapping[str, Term], known: Bindings) -> dict[str, Value]:
    """Return the arguments' values.

    Every argument is tried, so that a doubt about one is not hidden by waiting for another.
    """
    values = {}
    for name, term in terms.items():
        with suppress(Pending):
            values[name] = evaluate(term, known)
    if len(values) < len(terms):
        raise Pending
    return {name: value for name, value in values.items() if value is not OMITTED}
