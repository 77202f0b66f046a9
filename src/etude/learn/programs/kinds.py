"""Which episodes are worth a program, and which tasks would test it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from etude.episodes.episode import OWN_CALL_PREFIX, Episode
from etude.learn.learner import LearnerInput
from etude.skills.call_graph import pipeline_of
from etude.skills.skill import Skill
from etude.synth.examples import Example, examples_in
from etude.synth.fit import dispatcher_of
from etude.synth.grouping.kinds import kinds_of
from etude.synth.requests.marks import marked
from etude.text.stemming import stems
from etude.tools.environment import Task
from etude.verify.replay import replay_task

MAX_SHOWN = 3


def uncovered_kinds(
    inputs: LearnerInput, tools: Collection[str], active: Iterable[Skill], tasks: Sequence[Task]
) -> list[list[Episode]]:
    """Return the runs that could teach a pipeline and that none does, by kind, oldest first."""
    policy, trust_judge = inputs.policy, inputs.learning.trust_judge
    compiled = {
        id
        for draft in inputs.drafted
        if draft.skill.form == "pipeline" and pipeline_of(draft.skill).request
        if draft.skill.evidence and not draft.skill.evidence.lacks
        for id in draft.sources
    }
    runs = [run for run in inputs.newest_first if run.id not in compiled and _acts(run, tools)]
    whole = (run.model_copy(update={"goal": None}) for run in reversed(runs))
    found = (example for run in whole for example in examples_in(run, policy, trust_judge))
    examples = [example for example in found if isinstance(example, Example)]
    named, by_name = {task.request: task.kind for task in tasks}, defaultdict(list)
    for example in examples:
        by_name[named.get(example.request, "")].append(example)
    kinds = [*kinds_of(marked(by_name.pop("", []), policy)[0]), *by_name.values()]
    pipelines = [pipeline_of(skill) for skill in active if skill.form == "pipeline"]
    for pipeline in (pipeline for pipeline in pipelines if pipeline.request):
        dispatcher = dispatcher_of(pipeline, policy)
        done = [
            [replay_task(dispatcher, example.episode).verdict for example in k[:20]] for k in kinds
        ]
        kinds = [k for k, d in zip(kinds, done, strict=True) if 2 * d.count("right") <= len(d)]
    place = {example.stored.id: index for index, kind in enumerate(kinds) for example in kind}
    in_order = defaultdict(list)
    for run in reversed(runs):
        in_order[place.get(run.id)].append(run)
    return [kind for index, kind in in_order.items() if index is not None]


def to_show(kind: Sequence[Episode]) -> list[Episode]:
    """Return the oldest run of each branch, fullest first, so later runs change no question."""
    branches: dict[frozenset[str], Episode] = {}
    for run in kind:
        branches.setdefault(frozenset(call.name for call in run.calls if not call.failed), run)
    return [branches[tools] for tools in sorted(branches, key=len, reverse=True)][:MAX_SHOWN]


def tasks_like(request: str, tasks: Sequence[Task]) -> list[Task]:
    """Return the tasks of its kind or, where no kinds are named, all with the most alike first."""

    def nearness(task: Task) -> tuple[bool, float]:
        return task.request == request, likeness(request, task.request)

    distinct = list({task.request: task for task in reversed(tasks)}.values())[::-1]
    if not distinct or not (kind := max(distinct, key=nearness).kind):
        return sorted(distinct, key=nearness, reverse=True)
    return [task for task in distinct if task.kind == kind]


def likeness(request: str, other: str) -> float:
    """Return the Jaccard similarity of two requests' words."""
    ours, theirs = set(stems(request)), set(stems(other))
    return len(ours & theirs) / len(ours | theirs or {""})


def _acts(run: Episode, tools: Collection[str]) -> bool:
    """Return whether the agent called some tool itself, and not only through skills."""
    return any(c.name in tools and not c.id.startswith(OWN_CALL_PREFIX) for c in run.calls)
