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
from etude.runtime.checks import check_repeats, check_write, error_of, leaves
from etude.runtime.holes import Answers, Hole, filled, fork_at
from etude.runtime.preconditions import check_records, check_request, check_results
from etude.skills.pipeline import Loop, Pipeline, Step, steps_in, with_templates
from etude.tools.policy import Policy

UNRECORDED = "\0unrecorded"
"""In a replay, the result of a read that the recorded agent did not make."""


@dataclass(frozen=True)
class Make:
    """Any number of reads, or one write."""

    calls: list[Call]


@dataclass(frozen=True)
class Done:
    result: Value
    """Of the last step that ran; a list if that is a loop, or read many pages."""
    answer: Value


@dataclass(frozen=True)
class HandBack:
    reason: str
    is_final: bool = False
    """Whether a model would be stopped at the same place."""


class Situation(NamedTuple):
    step: Step
    known: dict[Expr, Value]


class _Forbidden(Unsure):
    pass


StepperResult = Make | Done | HandBack | Hole


def step(
    pipeline: Pipeline,
    known: Bindings,
    made: Sequence[Call],
    policy: Policy,
    answers: Answers | None = None,
) -> StepperResult:
    """What the pipeline leaves open is a hand-back or, if there can be `answers`, a question."""
    walk = Walk(made, policy, answers)
    line = Frame(dict(known))
    try:
        walk.follow(pipeline.steps, line)
    except Unsure as doubt:
        if not walk.reads or walk.strange_writes():
            return HandBack(str(doubt), is_final=isinstance(doubt, _Forbidden))
    if strange := walk.strange_writes():
        return HandBack(f"{strange[0].name} was called, which is not this procedure's next write")
    if not walk.reads and (anomaly := _anomaly(pipeline, known, made)):
        return HandBack(anomaly)
    if pipeline.preconditions.unknown and walk.writes and not walk.reads:
        return HandBack(
            "it was learned without preconditions, and its episodes are gone. "
            "Learn it again, or read it and `etude approve` it"
        )
    if walk.question:
        return walk.question
    if walk.reads or walk.writes:
        return Make(list(walk.reads.values()) or walk.writes[:1])
    answer = None
    with suppress(Unsure):
        answer = evaluate(pipeline.answer, line.known)
    return Done(line.result, answer)


def _anomaly(pipeline: Pipeline, known: Bindings, made: Sequence[Call]) -> str | None:
    """Return how a result is unlike the examples'. Asked before each write, and at the end."""
    if (shapes := pipeline.preconditions.results) is None:
        return None
    asked = [known.get(expr("said"), ""), *(v for ref, v in known.items() if ref.op == "slot")]
    today = known.get(expr("today"))
    try:
        if (fields := pipeline.preconditions.request) and (said := known.get(expr("said"))):
            check_request(fields, said[0], today)
        check_results(shapes, made, " ".join(str(value) for _, value in leaves(asked)), today)
    except Unsure as doubt:
        return str(doubt)
    return None


def doubts_the_request(pipeline: Pipeline, known: Bindings, policy: Policy) -> bool:
    """Return whether it would hand back before a write, whatever its reads gave."""
    try:
        Walk((), policy, None).follow(pipeline.steps, Frame(dict(known)))
    except Unsure:
        return True
    return False


def before_writes(
    pipeline: Pipeline, known: Bindings, made: Sequence[Call], policy: Policy
) -> list[Situation]:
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
    made: Sequence[Call]
    policy: Policy
    answers: Answers | None
    question: Hole | None = None
    reads: dict[str, Call] = field(default_factory=dict)
    writes: list[Call] = field(default_factory=list)
    written_at: float = -1
    found: set[int] = field(default_factory=set)
    asked: dict[str, set[str]] = field(default_factory=dict)
    times: Counter[str] = field(default_factory=Counter)
    situations: list[Situation] = field(default_factory=list)
    rereads: int = 0
    """Retries, further pages and polls."""

    def __post_init__(self) -> None:
        self.places: dict[str, list[int]] = {}
        for index, call in enumerate(self.made):
            self.places.setdefault(call.key, []).append(index)

    def strange_writes(self) -> list[Call]:
        others = (call for index, call in enumerate(self.made) if index not in self.found)
        return [call for call in others if self.policy.is_write(call.name)]

    def follow(self, nodes: Sequence[Step | Loop], line: Frame) -> None:
        for at, node in enumerate(nodes):
            try:
                fork = None if self.answers is None else fork_at(nodes, at, line.known)
                taken = self._answer(fork) == node.when if fork else evaluate(node.when, line.known)
                if taken:
                    self.enter(node, line)
            except Pending:
                self._wait_for(node, line)

    def enter(self, node: Step | Loop, line: Frame) -> None:
        """Past its guard. Raises Pending at a call that is still to be made."""
        if isinstance(node, Loop):
            return self._loop(node, line)
        node = with_templates(node) if node.templates else node
        if self.answers is not None:
            node = filled(node, line.known, self._answer)
        return (self._write if self.policy.is_write(node.tool) else self._read)(node, line)

    def _answer(self, opening: Hole) -> Term:
        """It is asked once every call before it is made, since their results may decide it."""
        if self.answers and opening in self.answers:
            return self.answers[opening]
        if not (self.reads or self.writes or self.question):
            self.question = opening
        raise Pending

    def _wait_for(self, node: Step | Loop, line: Frame) -> None:
        for inner in steps_in([node]):
            line.known |= {expr(op, inner.name): PENDING for op in ("result", "error", "pages")}
            if self.policy.is_write(inner.tool):
                line.written_at = self.written_at = float("inf")
        if isinstance(node, Loop):
            line.known[expr("rounds", node.each)] = PENDING

    def _loop(self, loop: Loop, line: Frame) -> None:
        rounds, results = [], []
        entered_at = line.written_at
        items = as_list(evaluate(loop.of, line.known))
        known = {**line.known, ROUNDS: rounds_within(items, line.known)}
        for item in items:
            inner = Frame({**known, expr("item", loop.each): item}, entered_at)
            try:
                self.follow(loop.steps, inner)
            except Missing:
                if not inner.unrecorded:
                    raise
            line.written_at = max(line.written_at, inner.written_at)
            rounds += [] if inner.unrecorded else [round_of(loop, inner.known)]
            results += [] if inner.result is None else [inner.result]
            if loop.until is not None and evaluate(loop.until, inner.known):
                break
        else:
            if loop.until is not None:
                raise Unsure(f"there is no {spoken(loop.each)} for which {condition(loop.until)}")
        waiting = any(value is PENDING for one in rounds for value in one.values())
        line.known[expr("rounds", loop.each)] = PENDING if waiting else rounds
        line.result = results

    def _read(self, node: Step, line: Frame) -> None:
        first = _arguments(node.arguments, line.known)
        call = Call(name=node.tool, arguments=first)
        # A round's reads need not wait for the writes of other rounds, unless it reads the same.
        after = self.written_at if call.key in self.asked else line.written_at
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
                line.unrecorded = True
                return
            if made.failed and retries < node.retries and error_of(made) in node.retry_on:
                retries, self.rereads = retries + 1, self.rereads + 1
                continue
            pages.append(made)
            self._take(node, pages, line)
            if made.failed or not node.again or not evaluate(node.again.when, line.known):
                return
            check_repeats(node.tool, len(pages) + 1, node.again.most_seen)
            changed = _arguments(node.again.arguments, line.known)
            call, retries = Call(name=node.tool, arguments=first | changed), 0
            self.rereads += 1

    def _freshest(self, index: int) -> int:
        """If the same read was made again before the next write, the later answer counts."""
        reads = takewhile(
            lambda i: not self.policy.is_write(self.made[i].name), range(index, len(self.made))
        )
        return max(set(reads).intersection(self.places[self.made[index].key]))

    def _write(self, node: Step, line: Frame) -> None:
        if not self.policy.allows(node.tool):
            raise _Forbidden(f"{node.tool} is a write, and may_write does not name it")
        self.situations.append(Situation(node, dict(line.known)))
        self.times[node.name] += 1
        check_repeats(node.tool, self.times[node.name], node.most_seen)
        check_write(node, line.known)
        check_records(node, line.known)
        call = Call(name=node.tool, arguments=_arguments(node.arguments, line.known))
        steps_asking = self.asked.setdefault(call.key, set())
        if node.name in steps_asking:
            raise Unsure(f"{node.tool} would be called twice with the same arguments")
        steps_asking.add(node.name)
        index = next((i for i in self.places.get(call.key, []) if i not in self.found), None)
        if index is None:
            self.writes.append(call)
            raise Pending
        self.found.add(index)
        line.written_at = max(line.written_at, index)
        self.written_at = max(self.written_at, index)
        self._take(node, [self.made[index]], line)

    def _take(self, node: Step, pages: list[Call], line: Frame) -> None:
        last = pages[-1]
        if last.result is None:
            raise Unsure(f"{node.tool} was called, and whether it took effect is not known")
        if last.failed and error_of(last) not in node.errors:
            raise Unsure(f"{node.tool} failed: {last.result[:300]}")
        line.known |= outcome_of(node.name, pages)
        paged = node.again and node.again.arguments and not last.failed
        line.result = line.known[expr("pages", node.name)] if paged else data_in(last.result)


def outcome_of(name: str, pages: Sequence[Call]) -> dict[Expr, Value]:
    """What the calls of one step make known."""
    if pages[-1].failed:
        return {expr("error", name): error_of(pages[-1])}
    results = [data_in(page.result or "") for page in pages]
    return {
        expr("error", name): None,
        expr("result", name): results[-1],
        expr("pages", name): results,
    }


def round_of(loop: Loop, known: Bindings) -> dict[str, Value]:
    """One round of a finished loop, as later steps see it: the item, and each step's result."""
    parts = {loop.each: expr("item", loop.each)}
    for node in loop.steps:
        if isinstance(node, Loop):
            parts[node.each] = expr("rounds", node.each)
        else:
            parts[node.name] = expr("pages" if node.again else "result", node.name)
    return {name: known[part] for name, part in parts.items() if part in known}


def _arguments(terms: Mapping[str, Term], known: Bindings) -> dict[str, Value]:
    """Every argument is tried, so that a doubt about one is not hidden by waiting for another."""
    values = {}
    for name, term in terms.items():
        with suppress(Pending):
            values[name] = evaluate(term, known)
    if len(values) < len(terms):
        raise Pending
    return {name: value for name, value in values.items() if value is not OMITTED}
