"""Compiling the skills that start in the middle of a conversation, and passing them to the gate.

They are tested together, since each call that one makes changes what the others see.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from etude.episodes.episode import Episode
from etude.progress import Progress
from etude.runtime.dispatch import Dispatcher
from etude.runtime.runnable import Runnable
from etude.skills.pipeline import Pipeline
from etude.skills.skill import Evidence
from etude.synth.fragments.agreed_steps import learn_agreed_steps
from etude.synth.fragments.decisions import RecordedDecision, decisions_in
from etude.synth.fragments.reads import ReadLearner
from etude.synth.fragments.steps import learn_steps
from etude.synth.preconditions.instructions import instruction_templates
from etude.synth.privacy import PrivateTerms
from etude.tools.policy import Policy
from etude.verify.bill_changes import BilledReplay, CallSizes
from etude.verify.conversations import ReplaySavings, recorded_reads, replay_conversation
from etude.verify.gate import (
    ENOUGH_READ_TASKS,
    ENOUGH_TASKS,
    Reads,
    folds,
    judge_reads,
    judge_step,
    tasks_of,
)
from etude.verify.prices import USUAL_PRICE

FOLDS = 3
STEP_FOLDS = 4
MANY_TASKS = 200
CHANCES = (0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
"""Those that a read may be made at. The one that gains most on unseen tasks is chosen."""
DETOUR_COSTS = (0.3, 0.5, 0.7, 1, 1.5, 2)
"""As a share of the turn that a read saves. Every later turn has to read a detour's result."""
TARGET_PRECISION = 0.78
"""The lowest of those costs is taken at which this share of all the reads are used."""
COSTS_MORE = "its early and unused results add more to the bill than it saves"

_Run = tuple[str, Episode]
"""A run, with its task."""


@dataclass(frozen=True)
class Fragment:
    key: str
    pipeline: Pipeline
    evidence: Evidence
    sources: Sequence[Episode]


class _Outcome(NamedTuple):
    task: str
    chance: float
    was_used: bool
    money: float
    """What it saved on the bill, or lost. It is 0 if the log does not show the bill."""


def compile_fragments(
    sample: Sequence[Episode],
    further: Sequence[Episode],
    policy: Policy,
    trust_judge: bool,
    progress: Progress,
) -> tuple[list[Fragment], list[str]]:
    """Return the reads to make ahead and the single steps, and why any other is not one.

    The `further` runs teach steps alone, which need more runs than reads do.
    """
    episodes = [*sample, *further]
    runs = list(zip(tasks_of(episodes, policy), episodes, strict=True))
    policies = instruction_templates(episodes, [task for task, _ in runs])
    decisions = [
        decision
        for (task, run), instructions in zip(runs, policies, strict=True)
        for decision in decisions_in(run, task, instructions, policy, trust_judge)
    ]
    tasks = {decision.task for decision in decisions}
    private = PrivateTerms(episodes)
    sampled = set(map(id, sample))
    learner = ReadLearner([d for d in decisions if id(d.episode) in sampled], private)
    reads = {tool: learner.learn(tool, tasks) for tool in learner.tools}
    steps, refusals = _steps(decisions, private)
    tools = [tool for tool in reads if reads[tool]]
    outcomes: defaultdict[str, list[_Outcome]] = defaultdict(list)
    if tools or steps:
        results, sizes = recorded_reads(episodes, policy), CallSizes(episodes)
        tested = runs if steps else runs[: len(sample)]
        splits = folds(sorted(tested, key=lambda run: run[0]), lambda run: run[0], FOLDS)
        for done, (known, unseen) in enumerate(splits):
            progress("Testing reads and steps on unseen tasks", done, FOLDS)
            read_skills = list(_reads(learner, tools, {task for task, _ in known}))
            for held_out, step_skills in _step_folds(decisions, steps, unseen, private):
                skills = [*read_skills, *step_skills]
                dispatcher = Dispatcher(skills, Policy(policy.read_only, ("*",)))
                for task, run in held_out:
                    for name, outcome in _replayed(dispatcher, task, run, results, sizes):
                        outcomes[name].append(outcome)
    fragments = []
    cost = _detour_cost([outcomes[tool] for tool in tools], len(tasks))
    for tool, odds in reads.items():
        least, _, evidence = _best_chance(outcomes[tool], cost, len(tasks))
        if odds is None:
            refusals.append(f"{tool} is not read ahead: the log does not show its arguments.")
        elif reason := _why_not(evidence, len(tasks)):
            refusals.append(f"{tool} is not read ahead: {reason}.")
        else:
            pipeline = learner.pipeline(tool, odds, least)
            fragments.append(Fragment(tool, pipeline, evidence, _calling(tool, episodes)))
    for kind, pipeline in steps.items():
        evidence = judge_step(_by_task(outcomes[kind]), len(tasks))
        fragments.append(Fragment(kind, pipeline, evidence, _calling(pipeline.tools[0], episodes)))
    return fragments, refusals


def _replayed(
    dispatcher: Dispatcher, task: str, run: Episode, results: Mapping[str, str], sizes: CallSizes
) -> Iterator[tuple[str, _Outcome]]:
    """Yield each call that a skill makes in a run, by the skill's name."""
    tally = ReplaySavings()
    if proposed := replay_conversation(dispatcher, run, results, tally):
        gains = defaultdict[str, float](float)
        # Without the provider's counts, the saving is only a lower bound, and proves no loss.
        if any(turn.usage and turn.usage.cached_tokens is not None for turn in run.turns):
            gains = BilledReplay(run, tally.replayed, sizes).gains(USUAL_PRICE)
        times = Counter(call.key for call in proposed)
        for skill, key, chance, was_used in proposed:
            yield skill.name, _Outcome(task, chance, was_used, gains[key] / times[key])


def _step_folds(
    decisions: Sequence[RecordedDecision],
    kinds: Collection[str],
    unseen: list[_Run],
    private: PrivateTerms,
) -> Iterator[tuple[list[_Run], list[Runnable]]]:
    """Yield some of the unseen runs at a time, with the steps that are learned without them.

    Steps are rare, so unless tasks are many, fewer are held out from them than from reads.
    """
    if not kinds:
        yield unseen, []
        return
    parts = [held_out for _, held_out in folds(unseen, lambda run: run[0], STEP_FOLDS)]
    are_many = len({decision.task for decision in decisions}) >= MANY_TASKS
    for held_out in [unseen] if are_many else parts:
        tasks = {task for task, _ in held_out}
        known = [decision for decision in decisions if decision.task not in tasks]
        steps, _ = _steps(known, private, kinds)
        yield held_out, [Runnable(kind, steps[kind], {}) for kind in kinds if kind in steps]


def _steps(
    decisions: Sequence[RecordedDecision],
    private: PrivateTerms,
    kinds: Collection[str] | None = None,
) -> tuple[dict[str, Pipeline], list[str]]:
    """Return the steps that answer to a result or to assent, and why a write has none."""
    agreed, refusals = learn_agreed_steps(decisions, kinds)
    steps = learn_steps(decisions) | agreed
    return {kind: private.left_out_of(step) for kind, step in steps.items()}, refusals


def _reads(learner: ReadLearner, tools: Sequence[str], tasks: set[str]) -> Iterator[Runnable]:
    for tool in tools:
        if odds := learner.learn(tool, tasks):
            yield Runnable(tool, learner.pipeline(tool, odds, min(CHANCES)), {})


def _best_chance(
    outcomes: Sequence[_Outcome], detour_cost: float, tasks: int
) -> tuple[float, list[_Outcome], Evidence]:
    """Return the least chance at which a read gains most, its calls there, and their evidence."""
    options = []
    for least in CHANCES:
        made = [outcome for outcome in outcomes if outcome.chance >= least]
        gain = sum(1 if outcome.was_used else -detour_cost for outcome in made)
        evidence = judge_reads(_by_task(made), tasks)
        pays = gain > 0 and sum(outcome.money for outcome in made) >= 0
        if not (pays or evidence.lacks):
            evidence = evidence.model_copy(update={"lacks": COSTS_MORE})
        options.append(((not evidence.lacks, gain, least), made, evidence))
    (_, _, least), made, evidence = max(options, key=lambda option: option[0])
    return least, made, evidence


def _detour_cost(outcomes: Sequence[Sequence[_Outcome]], tasks: int) -> float:
    """Return the lowest cost of a detour at which the reads reach the target precision."""
    for cost in DETOUR_COSTS:
        chosen = (_best_chance(own, cost, tasks) for own in outcomes)
        used = [
            outcome.was_used
            for _, made, evidence in chosen
            if not evidence.lacks
            for outcome in made
        ]
        if sum(used) >= TARGET_PRECISION * len(used):
            break
    return cost


def _why_not(evidence: Evidence, tasks: int) -> str | None:
    """Return why a read is not even a candidate, which more tasks might bring through the gate."""
    if not evidence.lacks or tasks < ENOUGH_TASKS:
        return None
    if evidence.support < ENOUGH_READ_TASKS:
        return "the agent is seldom likely enough to call it"
    if evidence.lacks == COSTS_MORE:
        return f"on unseen tasks, {COSTS_MORE}"
    return "on unseen tasks, too few of the reads made ahead were used"


def _by_task(outcomes: Sequence[_Outcome]) -> Mapping[str, Reads]:
    used = defaultdict(list)
    for outcome in outcomes:
        used[outcome.task].append(outcome.was_used)
    return {task: Reads(sum(own), len(own)) for task, own in used.items()}


def _calling(tool: str, episodes: Sequence[Episode]) -> list[Episode]:
    return [run for run in episodes if any(call.name == tool for call in run.calls)]
