"""The learner of skills that start in the middle of a conversation: reads ahead, and steps."""

from collections.abc import Sequence
from itertools import pairwise

from etude.episodes.episode import Episode
from etude.learn.learner import Learner, LearnerInput, LearnerResult
from etude.learn.pipeline_drafts import draft_pipeline
from etude.skills.pipeline import Pipeline, steps_in
from etude.skills.prose import summary_of_fragment
from etude.synth.requests.marks import UNEXPECTED
from etude.text.assent import assent_in
from etude.text.tokens import name_words

NAME = "read-compiler"
# An even sample of this many model turns, or of this much of their results, is learned from.
MAX_TURNS = 1800
MAX_BYTES = 6_000_000
MAX_FURTHER_RUNS = 300
"""Beyond the sample, in which the user assented. Few do, and a step needs many."""


def learn_fragments(inputs: LearnerInput) -> LearnerResult:
    from etude.synth.fragments.compile import compile_fragments  # numpy is slow to import

    runs = [e for e in inputs.episodes if not all(t.by_etude for t in e.turns if t.calls)]
    has_reads = any(not inputs.policy.is_write(call.name) for run in runs for call in run.calls)
    if not has_reads and not any(run.success for run in runs):
        return LearnerResult()  # A step needs a run that is vouched for
    sample = _sample(runs)
    sampled = set(map(id, sample))
    further = [run for run in runs if id(run) not in sampled and _has_assent(run)]
    further = further[-MAX_FURTHER_RUNS:]
    try:
        fragments, refusals = compile_fragments(
            sample, further, inputs.policy, inputs.learning.trust_judge, inputs.progress
        )
    except UNEXPECTED as error:
        return LearnerResult(refusals=[f"No reads ahead or steps were learned: {error!r:.120}."])
    drafts = [
        draft_pipeline(
            inputs,
            fragment.pipeline,
            author=NAME,
            wish=_name_for(fragment.pipeline),
            key=fragment.key,
            description=summary_of_fragment(fragment.pipeline),
            evidence=fragment.evidence,
            sources=fragment.sources,
            learned_from=[*sample, *further],
        )
        for fragment in fragments
    ]
    return LearnerResult(drafts, refusals)


def _has_assent(run: Episode) -> bool:
    return any(
        (first.role, second.role) == ("assistant", "user") and assent_in(second.text, first.text)
        for first, second in pairwise(run.turns)
    )


def _sample(episodes: Sequence[Episode]) -> list[Episode]:
    turns = sum(turn.role == "assistant" for episode in episodes for turn in episode.turns)
    size = sum(len(call.result or "") for episode in episodes for call in episode.calls)
    step = max(turns / MAX_TURNS, size / MAX_BYTES, 1)
    count = max(int(len(episodes) / step), 1) if episodes else 0
    return [episodes[int(at * step)] for at in range(count)]


def _name_for(pipeline: Pipeline) -> list[str]:
    step = next(steps_in(pipeline.steps))
    name = name_words(step.tool.rpartition("__")[2])
    if pipeline.statement:
        return [*name, "after", "yes"]
    if pipeline.setting is None:
        return [*name, "ahead"]
    fixed = [value for value in step.arguments.values() if isinstance(value, str)]
    last = name_words(fixed[-1]) if len(fixed) > 1 else []
    return [*name, *(word for word in last if word.isalpha() and len(word) > 2), "step"]


FRAGMENTS = Learner(NAME, learn_fragments, withdraws=True)
