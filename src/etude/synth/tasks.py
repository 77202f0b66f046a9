"""Compiling one kind of task, and testing the result on tasks that it was not learned from."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from etude.dsl.evaluate import Bindings
from etude.dsl.terms import walk
from etude.episodes.redaction import MARKER
from etude.run.checks import STAND_INS
from etude.run.dispatch import Dispatcher, Match, Runnable
from etude.run.policy import Policy
from etude.skills.pipeline import Pipeline, exprs_in
from etude.skills.skill import Evidence
from etude.synth.examples import Example
from etude.synth.kinds import splits_of
from etude.synth.procedure import Procedure, bindings_of, induce
from etude.synth.wordings import request_of
from etude.verify.gate import ENOUGH_TASKS, Verdict, folds, judge_tasks, more_tasks, task_of
from etude.verify.replay import replay_task

FEWEST_EXAMPLES = 2
MAX_DEPTH = 3
FEWEST_APART = 8

# A large kind is learned from a sample, which the examples that it does not fit then join.
SAMPLE = 120
SAMPLE_BYTES = 1_000_000
MAX_ROUNDS = 3
ADDED_A_ROUND = 30


@dataclass
class Compiled:
    examples: Sequence[Example]
    pipeline: Pipeline | None
    evidence: Evidence
    flawed: bool


def compile_kind(
    examples: Sequence[Example], policy: Policy, depth: int = MAX_DEPTH
) -> Iterator[Compiled]:
    """More than one, if the examples turn out to be of several kinds."""
    if len(examples) < FEWEST_EXAMPLES:
        yield Compiled(examples, None, Evidence(lacks="no other run was like it"), flawed=True)
        return
    sample, procedure, verdicts = _fit(examples, policy)
    if procedure.misfits and depth and (parts := _parted(examples, procedure.misfits)):
        for part in parts:
            yield from compile_kind(part, policy, depth - 1)
        return
    tasks = len({task_of(example.episode) for example in examples})
    if procedure.flaw or tasks < ENOUGH_TASKS:
        evidence = Evidence(support=tasks, lacks=procedure.flaw or more_tasks(tasks))
    else:
        by_task = defaultdict(list)
        for example, verdict in (verdicts | _cross_validated(sample, policy)).items():
            by_task[task_of(example.episode)].append(verdict)
        evidence = judge_tasks(by_task)
    pipeline = pipeline_of(procedure, examples) if procedure.steps else None
    yield Compiled(examples, pipeline, evidence, flawed=bool(procedure.flaw))


def _parted(examples: Sequence[Example], misfits: list[Example]) -> list[list[Example]]:
    """Two kinds that both compile; or else one that does, if it holds none of the misfits.

    Any part of an erratic agent's runs may compile by luck, so less than that is not believed.
    """
    odd = {example.episode.id for example in misfits}
    fallback: list[list[Example]] = []
    for parts in splits_of(examples, misfits) if len(examples) > ENOUGH_TASKS else ():
        sound = [part for part in parts if not induce(_sample(part)).flaw]
        if len(sound) == 2 and min(map(len, parts)) >= FEWEST_APART:
            return parts
        if any(
            len(part) >= ENOUGH_TASKS and {e.episode.id for e in part}.isdisjoint(odd)
            for part in sound
        ):
            fallback = fallback or parts
    return fallback


def _fit(
    examples: Sequence[Example], policy: Policy
) -> tuple[list[Example], Procedure, dict[Example, Verdict]]:
    """The finished pipeline, wordings and all, must not go wrong on any example."""
    sample = _sample(examples)
    verdicts: dict[Example, Verdict] = {}
    for rounds_left in reversed(range(MAX_ROUNDS)):
        procedure = induce(sample)
        if procedure.flaw:
            return sample, procedure, {}
        verdicts = replayed(pipeline_of(procedure, examples), examples, policy)
        missed = [e for e in examples if verdicts[e] != "right" and e not in sample]
        if not missed or not rounds_left:
            break
        sample += sorted(missed, key=lambda example: verdicts[example] != "wrong")[:ADDED_A_ROUND]
    procedure.misfits = [example for example in examples if verdicts[example] == "wrong"]
    if procedure.misfits:
        run = procedure.misfits[0].stored
        procedure.flaw = f"it does not make the same writes as the run {run.source or run.id}"
    return sample, procedure, verdicts


def _sample(examples: Sequence[Example]) -> list[Example]:
    """Taken from each branch in turn, with every attempt at a task that it takes."""
    seen: Counter[frozenset[str]] = Counter()
    turn = {}
    for example in examples:
        seen[example.writes] += 1
        turn[example] = seen[example.writes]
    tasks: set[str] = set()
    size = 0
    for example in sorted(examples, key=turn.__getitem__):
        if len(tasks) >= SAMPLE or (size > SAMPLE_BYTES and len(tasks) >= 2 * ENOUGH_TASKS):
            break
        tasks.add(task_of(example.episode))
        size += sum(len(move.call.result or "") for move in example.moves)
    return [example for example in examples if task_of(example.episode) in tasks]


def pipeline_of(procedure: Procedure, examples: Sequence[Example]) -> Pipeline:
    parts = [*exprs_in(procedure.steps), *walk(procedure.answer)]
    request = request_of(examples, used={part.name for part in parts if part.op == "slot"})
    return Pipeline(request=request, steps=procedure.steps, answer=procedure.answer)


def replayed(
    pipeline: Pipeline, examples: Sequence[Example], policy: Policy
) -> dict[Example, Verdict]:
    dispatcher = Dispatcher([Runnable("", pipeline, {})], policy)
    verdicts: dict[Example, Verdict] = dict.fromkeys(examples, "handed back")
    for example in examples:
        turns = example.episode.turns
        match = dispatcher.match(turns[: [turn.role for turn in turns].index("user") + 1], {})
        if isinstance(match, Match):
            verdicts[example] = _replay(pipeline, match.known, example, policy)
    return verdicts


def _replay(pipeline: Pipeline, known: Bindings, example: Example, policy: Policy) -> Verdict:
    stand_ins = {STAND_INS: MARKER.findall(example.request)}
    return replay_task(pipeline, {**known, **stand_ins}, example.episode, policy)


def _cross_validated(examples: Sequence[Example], policy: Policy) -> dict[Example, Verdict]:
    verdicts: dict[Example, Verdict] = dict.fromkeys(examples, "handed back")
    by_branch = sorted(examples, key=lambda example: sorted(example.writes))
    for known, unseen in folds(by_branch, lambda example: task_of(example.episode)):
        procedure = induce(known)
        if not procedure.flaw:
            pipeline = Pipeline(request=request_of(known), steps=procedure.steps)
            for one in unseen:
                verdicts[one] = _replay(pipeline, bindings_of(one), one, policy)
    return verdicts
