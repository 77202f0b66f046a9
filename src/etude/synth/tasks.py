"""Compiling one kind of task, and testing the result on tasks that it was not learned from."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass

from etude.episodes.episode import Episode
from etude.skills.pipeline import Pipeline
from etude.skills.skill import Evidence
from etude.synth.examples import Example
from etude.synth.fit import Context, Fit, dispatcher_of, fit, fit_unchecked, sample_of
from etude.synth.grouping.clusters import clusters_of
from etude.synth.habits import DatedTrial, change_of_habit
from etude.synth.preconditions.counter_examples import guarded_against, kept_away_from
from etude.synth.privacy import private_terms, without_terms
from etude.tools.policy import Policy
from etude.verify.gate import ENOUGH_TASKS, FOLDS, Verdict, folds, judge_tasks, more_tasks
from etude.verify.replay import Replay, replay_task

FEWER_FOLDS = 3
TASKS_TO_SPARE = 21
"""Two thirds of this many are about as much to learn from as four fifths of fifteen."""

Rivals = Mapping[str, Sequence[Episode]]
"""By task, the runs that are no examples of a kind, and that its pipeline might take up."""

_Trial = tuple[str, Episode, Replay]
"""A task, one of its runs, and how a pipeline did on that."""


@dataclass
class Compiled:
    examples: Sequence[Example]
    pipeline: Pipeline | None
    evidence: Evidence
    flawed: bool
    wordings: int = 0
    """Of a flawed pipeline, how many its requests had, with those that it leaves out."""


def compile_kind(
    examples: Sequence[Example], rivals: Rivals, context: Context, rare_words: Set[str]
) -> Iterator[Compiled]:
    """Yield a kind's pipeline with its evidence, or several if it is really several kinds.

    `rare_words` are those of its requests that few others in the scope had.
    """
    for cluster in clusters_of(examples, context):
        compiled = _tested(cluster, _rivals_of(cluster, examples, rivals), context, rare_words)
        if compiled.flawed and (usual := _usual_branch(cluster, context)):
            alone = _tested(usual, _rivals_of(usual, examples, rivals), context, rare_words)
            compiled = compiled if alone.evidence.lacks else alone
        yield compiled


def _rivals_of(found: Fit, kind: Sequence[Example], rivals: Rivals) -> Rivals:
    """Return a kind's rivals, with those of its own examples that were not fitted."""
    others = defaultdict(list, {task: list(runs) for task, runs in rivals.items()})
    own = {id(example.episode) for example in found.examples}
    for example in (e for e in kind if id(e.episode) not in own):
        others[example.task].append(example.episode)
    return others


def _usual_branch(found: Fit, context: Context) -> Fit | None:
    """Return the fit of the runs with the commonest writes, if there are enough and not all.

    An agent refuses for many rare reasons, which no one guard explains. Its usual task is still
    learned if the preconditions hand back every one of those runs.
    """
    [(writes, count)] = Counter(example.writes for example in found.examples).most_common(1)
    if not writes or not ENOUGH_TASKS <= count < len(found.examples):
        return None
    return fit([example for example in found.examples if example.writes == writes], context)


def _tested(found: Fit, rivals: Rivals, context: Context, rare_words: Set[str]) -> Compiled:
    """Return a fit's pipeline with the gate's evidence, less what only a few tasks had.

    If it passes only with that, it is left whole, and so is kept out of `skills/`.
    """
    tasks = len({example.task for example in found.examples})
    if found.pipeline is None:
        return Compiled(found.examples, None, Evidence(support=tasks, lacks=found.flaw), True)
    runs = [example.stored for example in found.examples]
    private = private_terms(found.pipeline, runs, rare_words)
    if found.flaw:
        assert found.pipeline.request
        flawed, wordings = without_terms(found.pipeline, private), found.pipeline.request.wordings
        evidence = Evidence(support=tasks, lacks=found.flaw)
        return Compiled(found.examples, flawed, evidence, True, len(wordings))
    guarded = _guarded_against_rivals(found, rivals, context.policy)
    compiled = _judged(found, guarded, rivals, context, private)
    if compiled.evidence.lacks and tasks >= ENOUGH_TASKS and compiled.pipeline != guarded:
        whole = _judged(found, guarded, rivals, context, frozenset())
        return compiled if whole.evidence.lacks else whole
    return compiled


def _judged(
    found: Fit, guarded: Pipeline, rivals: Rivals, context: Context, private: Set[str]
) -> Compiled:
    """Return the guarded pipeline without the private terms, and the gate's verdict on that."""
    tasks = len({example.task for example in found.examples})
    pipeline = without_terms(guarded, private)
    against = list(_trials(pipeline, rivals, context.policy))
    if objection := _objection(pipeline, found, against, context):
        evidence = Evidence(support=tasks, lacks=objection)
    elif tasks < ENOUGH_TASKS:
        evidence = Evidence(support=tasks, lacks=more_tasks(tasks))
    else:
        verdicts = _cross_validated(found, guarded, rivals, context, private)
        # Among its rivals, only a run that it gets wrong says something new.
        for task in (task for task, _, trial in against if trial.verdict == "wrong"):
            verdicts.setdefault(task, []).append("wrong")
        evidence = judge_tasks(verdicts)
    if wrong := [trial for _, _, trial in against if trial.verdict == "wrong"]:
        pipeline = kept_away_from(pipeline, found.right, wrong, context.policy)
    return Compiled(found.examples, pipeline, evidence, flawed=False)


def _trials(pipeline: Pipeline, runs: Rivals, policy: Policy) -> Iterator[_Trial]:
    """Yield a trial for each run that the pipeline takes up."""
    dispatcher = dispatcher_of(pipeline, policy)
    for task, attempts in runs.items():
        for run in attempts:
            if (trial := replay_task(dispatcher, run)).match:
                yield task, run, trial


def _guarded_against_rivals(found: Fit, rivals: Rivals, policy: Policy) -> Pipeline:
    assert found.pipeline
    trials = _trials(found.pipeline, rivals, policy)
    wrong = {task: trial for task, _, trial in trials if trial.verdict == "wrong"}
    return guarded_against(found.pipeline, found.right, wrong, policy) if wrong else found.pipeline


def _objection(
    pipeline: Pipeline, found: Fit, against: Sequence[_Trial], context: Context
) -> str | None:
    """Return why the pipeline is refuted, or None.

    One successful run that did otherwise is enough, and so are all the newest runs. Other runs
    count in the gate's share.
    """
    runs = [example.stored for example in found.contradicting]
    runs += [run for _, run, trial in against if trial.refutes]
    if not runs:
        trials = [(example.stored, trial) for example, trial in found.trials.items()]
        trials += [(run, trial) for _, run, trial in against]
        dated = (DatedTrial(context.moment_of(run), run, trial) for run, trial in trials)
        return change_of_habit(pipeline, dated, context.policy)
    more = f", nor as {len(runs) - 1} more" if len(runs) > 1 else ""
    return f"it does not make the same writes as the run {runs[0].id}{more}"


def _cross_validated(
    found: Fit, pipeline: Pipeline, rivals: Rivals, context: Context, private: Set[str]
) -> dict[str, list[Verdict]]:
    """Return each task's verdicts, by k-fold cross-validation of slots, wordings and steps."""
    verdicts: defaultdict[str, list[Verdict]] = defaultdict(list)
    sample = sorted(sample_of(found.examples), key=lambda example: sorted(example.writes))
    count = FEWER_FOLDS if len({example.task for example in sample}) >= TASKS_TO_SPARE else FOLDS
    refit = fit_unchecked if found.can_refit_unchecked and pipeline is found.pipeline else fit
    for known, unseen in folds(sample, lambda example: example.task, count):
        held_out = {example.task for example in unseen}
        learned, dispatcher = refit(known, context), None
        if learned.pipeline and not learned.flaw:
            seen = {task: runs for task, runs in rivals.items() if task not in held_out}
            guarded = _guarded_against_rivals(learned, seen, context.policy)
            dispatcher = dispatcher_of(without_terms(guarded, private), context.policy)
        for example in unseen:
            if dispatcher is None:
                verdicts[example.task].append("handed back")
            elif verdict := replay_task(dispatcher, example.episode).verdict:
                verdicts[example.task].append(verdict)
    return dict(verdicts)
