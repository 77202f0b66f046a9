"""Fitting one pipeline to some examples: its slots, a route, a procedure, and its wordings."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from etude.dsl.terms import expr, walk
from etude.episodes.episode import Episode
from etude.match.clauses import content_of
from etude.runtime.dispatch import Dispatcher
from etude.runtime.preconditions import segment_of
from etude.runtime.runnable import Runnable
from etude.skills.pipeline import Pipeline, Step, exprs_in, nodes_in, steps_in, with_steps
from etude.skills.preconditions import Preconditions
from etude.skills.request import Request
from etude.synth.examples import Example
from etude.synth.grouping.routes import routes_among
from etude.synth.preconditions.definitions import by_definitions
from etude.synth.preconditions.shapes import ObservedRun, shape_of_requests, shapes_of
from etude.synth.procedure.induction import induce
from etude.synth.procedure.state import Procedure
from etude.synth.requests.slots import name_slots, wording_key
from etude.synth.requests.wordings import request_of
from etude.synth.traceability import untraceable
from etude.text.lexicon import CONDITIONS, words_among
from etude.tools.policy import Policy
from etude.verify.gate import ENOUGH_TASKS
from etude.verify.replay import Replay, replay_task

# A large kind is learned from a sample, which the examples that it does not fit then join.
SAMPLE = 120
SAMPLE_BYTES = 1_000_000
PROBE = 8
FEW_BRANCHES = 3
TASKS_A_BRANCH = 3
MAX_ROUNDS = 3
ADDED_A_ROUND = 30

MAX_OUTLIERS = 0.4
"""The share of a route's runs that may be set aside while learning. They are still replayed."""
MAX_CONTRADICTING = 0.1
"""The share of runs that may contradict a procedure which is still taken for their kind's."""

MAX_WORDINGS_A_TASK = 0.8
MIN_SHARED_WORDS = 0.15
MIN_UNLIKE_TASKS = 5
"""Fewer tasks than this that share no wording, and few words, are taken for different kinds."""

NO_OTHER = "no other task was like it"
UNTESTED_CONDITION = "its requests set a condition, and no run shows what to do when that fails"


@dataclass(frozen=True)
class Context:
    """What a kind of task needs to know of its scope."""

    policy: Policy
    small_talk: Sequence[str] = ()
    moment_of: Callable[[Episode], float] = lambda run: 0
    """When a stored run took place."""


@dataclass
class Fit:
    """A pipeline that was fitted to some examples, and how it did when replayed on each."""

    examples: Sequence[Example]
    pipeline: Pipeline | None
    flaw: str | None = None
    trials: dict[Example, Replay] = field(default_factory=dict)
    unconfirmed: Sequence[Example] = ()
    """Those whose wording no replay shows to mean this procedure. It does not answer them."""

    mixes_routes: bool = False
    """Whether some of the runs that taught it did without one of its reads."""

    @cached_property
    def contradicting(self) -> list[Example]:
        return [example for example, trial in self.trials.items() if trial.verdict == "wrong"]

    @property
    def right(self) -> list[Replay]:
        return [trial for trial in self.trials.values() if trial.verdict == "right"]

    @property
    def is_sound(self) -> bool:
        return not self.flaw and len(self.contradicting) <= MAX_CONTRADICTING * len(self.examples)

    @property
    def can_refit_unchecked(self) -> bool:
        """Whether all its examples took one route and replayed, so that any fold of them would."""
        verdicts = {trial.verdict for trial in self.trials.values()}
        return (
            not self.unconfirmed and not self.mixes_routes and verdicts <= {"right", "handed back"}
        )

    @property
    def merit(self) -> tuple[bool, int, int, bool]:
        right = {example.task for example, trial in self.trials.items() if trial.verdict == "right"}
        return self.is_sound, -len(self.contradicting), len(right), not self.mixes_routes


def fit(examples: Sequence[Example], context: Context) -> Fit:
    """Return the fit of all the examples or, if that has a flaw, the best of any one route."""
    if len({example.task for example in examples}) < 2:
        return Fit(examples, None, NO_OTHER)
    if is_erratic(examples):
        return Fit(examples, None, "hardly two runs make the same writes")
    if lost := untraceable(examples):
        return Fit(examples, None, f"the log does not show where {lost} comes from")
    examples = name_slots(examples)
    if _never_recur(examples):
        if len({e.task for e in examples}) < MIN_UNLIKE_TASKS and not _share_words(examples):
            return Fit(examples, None, NO_OTHER)
        probe = induce(examples[:PROBE], with_reply=False) if len(examples) > 2 * PROBE else None
        if probe and probe.is_hopeless:
            return Fit(examples, None, probe.flaw)
    fits = []
    for taught in _teaching_sets(examples):
        fits.append(_fit_to(taught, examples, context))
        if fits[-1].is_sound and not fits[-1].contradicting and not fits[-1].mixes_routes:
            break
    return max(fits, key=lambda candidate: candidate.merit)


def fit_unchecked(examples: Sequence[Example], context: Context) -> Fit:
    """Return the fit of some of a kind's examples, where all of them took one route and replayed.

    It saves replaying them again for each fold of the gate.
    """
    examples = name_slots(examples)
    procedure = induce(examples, with_reply=False)
    pipeline = pipeline_of(procedure, examples, context.small_talk) if procedure.steps else None
    return Fit(examples, pipeline, procedure.flaw)


def dispatcher_of(pipeline: Pipeline, policy: Policy) -> Dispatcher:
    """Return a dispatcher that has only this pipeline, to replay it with."""
    return Dispatcher([Runnable("", pipeline, {})], policy)


def pipeline_of(
    procedure: Procedure, examples: Sequence[Example], small_talk: Sequence[str] = ()
) -> Pipeline:
    """Return the procedure as a pipeline, with the examples' wordings and the shapes of results."""
    parts = [*exprs_in(procedure.steps), *walk(procedure.answer)]
    used = {part.name for part in parts if part.op == "slot"}
    request = request_of(examples, used, small_talk)
    return Pipeline(
        request=request,
        steps=procedure.steps,
        answer=procedure.answer,
        preconditions=_preconditions(sample_of(examples), procedure, request, used),
    )


def _preconditions(
    examples: Sequence[Example], procedure: Procedure, request: Request, used: Collection[str]
) -> Preconditions:
    """Return the shapes that results and requests must keep, and the instructions.

    One run cannot show what varies, so a pipeline that a model sketched from one has none.
    """
    if len({example.task for example in examples}) < 2:
        return Preconditions()
    runs = [
        ObservedRun(e.task, e.request, e.today, [move.call for move in e.moves]) for e in examples
    ]
    tools = [step.tool for step in steps_in(procedure.steps)]
    # The values that are passed on have their own checks, as slots and as amounts.
    passed = [slot.field for name, slot in request.slots.items() if name in used]
    paths = {"".join(f".{segment_of(key)}" for key in field) for field in passed}
    [(described, _), *_] = by_definitions(examples)
    return Preconditions(
        results=shapes_of(runs, tools),
        request=shape_of_requests(runs, paths) if request.is_json else None,
        instructions=(examples[0].instructions,),
        descriptions={tool: described[tool] for tool in sorted(described.keys() & tools)},
    )


def sample_of(examples: Sequence[Example]) -> list[Example]:
    """Return examples from each branch in turn, with every attempt at a task that is taken."""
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
        tasks.add(example.task)
        size += sum(len(move.call.result or "") for move in example.moves)
    return [example for example in examples if example.task in tasks]


def is_erratic(examples: Sequence[Example]) -> bool:
    """Return whether the runs write in so many ways that too few tasks show each."""
    tasks = len({example.task for example in examples})
    return len({example.writes for example in examples}) > max(FEW_BRANCHES, tasks / TASKS_A_BRANCH)


def _never_recur(examples: Sequence[Example]) -> bool:
    """Return whether hardly two tasks are worded alike, as questions for a database are not."""
    wordings = {wording_key(example) for example in examples}
    return len(wordings) > MAX_WORDINGS_A_TASK * len({example.task for example in examples})


def _share_words(examples: Sequence[Example]) -> bool:
    said = [set(content_of(" ".join(wording_key(example)))) for example in examples]
    return len(set.intersection(*said)) >= MIN_SHARED_WORDS * len(set.union(*said))


def _teaching_sets(examples: Sequence[Example]) -> Iterator[Sequence[Example]]:
    yield examples
    yield from (route for route in routes_among(examples) if len({e.task for e in route}) > 1)


def _fit_to(taught: Sequence[Example], examples: Sequence[Example], context: Context) -> Fit:
    """Return the pipeline that `taught` teaches, replayed on all the examples.

    This is counterexample-guided synthesis: it learns from a sample, adds the examples that the
    result does not get right, and learns again.
    """
    sample = sample_of(taught)
    for rounds_left in reversed(range(MAX_ROUNDS)):
        procedure = _without_outliers(sample)
        if not procedure.steps:
            return Fit(examples, None, procedure.flaw)
        pipeline = pipeline_of(procedure, examples, context.small_talk)
        if procedure.flaw:
            return Fit(examples, pipeline, procedure.flaw)
        trials = _replayed(pipeline, examples, context.policy)
        verdicts = {id(example.episode): trial.verdict for example, trial in trials.items()}
        sampled = set(sample)
        missed = [e for e in taught if verdicts[id(e.episode)] != "right" and e not in sampled]
        if not missed or not rounds_left:
            break
        missed.sort(key=lambda example: verdicts[id(example.episode)] != "wrong")
        sample += missed[:ADDED_A_ROUND]
    if _ignores_a_condition(pipeline, examples, context.policy):
        return Fit(examples, _handing_back(pipeline, context.policy), UNTESTED_CONDITION)
    confirmed = _confirmed(pipeline, trials, context.policy)
    if not confirmed:
        return Fit(examples, pipeline, "it finishes none of its own examples")
    unconfirmed = [example for example in examples if example not in confirmed]
    if unconfirmed:
        assert pipeline.request
        request = request_of(list(confirmed), pipeline.request.slots, context.small_talk)
        slots = pipeline.request.slots | request.slots
        request = request.model_copy(update={"slots": slots})
        pipeline = pipeline.model_copy(update={"request": request})
        trials = _replayed(pipeline, examples, context.policy)
    return Fit(examples, pipeline, None, trials, unconfirmed, bool(procedure.outliers))


def _without_outliers(sample: Sequence[Example]) -> Procedure:
    """Return the sample's procedure, learned without its few outliers if that mends a flaw."""
    procedure = induce(sample)
    if procedure.flaw and 0 < len(procedure.outliers) <= MAX_OUTLIERS * len(sample):
        rest = [example for example in sample if example not in procedure.outliers]
        if len({example.task for example in rest}) > 1 and not (again := induce(rest)).flaw:
            return again
    return procedure


def _replayed(
    pipeline: Pipeline, examples: Sequence[Example], policy: Policy
) -> dict[Example, Replay]:
    dispatcher = dispatcher_of(pipeline, policy)
    return {example: replay_task(dispatcher, example.episode) for example in examples}


def _confirmed(
    pipeline: Pipeline, trials: dict[Example, Replay], policy: Policy
) -> dict[Example, None]:
    """Return the examples whose wording some run shows to mean this procedure, in their order."""
    dispatcher = dispatcher_of(pipeline, policy)
    shown = {wording_key(example) for example, trial in trials.items() if trial.verdict == "right"}
    for example, trial in trials.items():
        is_open = trial.verdict is None and wording_key(example) not in shown
        if is_open and replay_task(dispatcher, example.episode, loosely=True).verdict == "right":
            shown.add(wording_key(example))
    return dict.fromkeys(example for example in trials if wording_key(example) in shown)


def _ignores_a_condition(pipeline: Pipeline, examples: Sequence[Example], policy: Policy) -> bool:
    """Return whether requests say "if", and the procedure writes whatever it finds."""
    assert pipeline.request
    if not any(map(policy.is_write, pipeline.tools)) or pipeline.request.is_json:
        return False
    nodes = list(nodes_in(pipeline.steps))
    picks = any(part.op in ("if", "only", "first", "least", "greatest") for part in exprs_in(nodes))
    if picks or any(node.when is not True for node in nodes):
        return False
    wordings = pipeline.request.wordings
    return 2 * sum(bool(words_among(wording, CONDITIONS)) for wording in wordings) > len(wordings)


def _handing_back(pipeline: Pipeline, policy: Policy) -> Pipeline:
    def stopped(step: Step) -> Step:
        doubt = {"expects": (expr("open", UNTESTED_CONDITION),)}
        return step.model_copy(update=doubt) if policy.is_write(step.tool) else step

    return with_steps(pipeline, stopped)
