"""Wrapping a compiled pipeline as a skill."""

from collections.abc import Sequence

from etude.episodes.episode import Episode
from etude.learn.learner import LearnerInput, shared_scope
from etude.skills.pipeline import FILE_NAME, Pipeline, dump_pipeline
from etude.skills.prose import explain
from etude.skills.skill import Draft, Evidence, Skill, skill_markdown

MAX_NAME = 56  # the standard allows 64, and a number may be added


def draft_pipeline(
    inputs: LearnerInput,
    pipeline: Pipeline,
    *,
    author: str,
    wish: Sequence[str],
    key: str,
    description: str,
    evidence: Evidence,
    sources: Sequence[Episode],
    learned_from: Sequence[Episode] = (),
) -> Draft:
    """Return a draft, scoped to what its episodes share. `wish` is the words of its name."""
    ids = frozenset(episode.id for episode in sources)
    scope = shared_scope([episode.scope for episode in learned_from or sources])
    shared = "".join(f" {k}={v}" for k, v in sorted(scope.items()) if k != "user")
    name = inputs.name(wish_from(wish), key + shared, ids)
    files = {
        "SKILL.md": skill_markdown(name, description, explain(pipeline, inputs.policy.is_write)),
        FILE_NAME: dump_pipeline(pipeline),
    }
    skill = Skill(name, description, "pipeline", files, author, scope, evidence=evidence)
    return Draft(skill, key + shared, ids)


def wish_from(words: Sequence[str]) -> str:
    return "-".join(words)[:MAX_NAME].strip("-") or "task"
