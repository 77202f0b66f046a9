"""Giving preconditions to the pipelines that were learned in format 1, which had none."""

from dataclasses import replace

from etude.episodes.goals import subepisodes
from etude.runtime.decision_point import today_of
from etude.skills.call_graph import OPENINGS_OF_FORMAT_1, lacks_preconditions, pipeline_of
from etude.skills.pipeline import FILE_NAME, dump_pipeline
from etude.skills.preconditions import Preconditions
from etude.skills.prose import explain
from etude.skills.skill import Skill, skill_markdown
from etude.skills.standard import MAIN_FILE
from etude.store.database import Store
from etude.store.transaction import Transaction
from etude.tools.policy import Policy
from etude.workdir.working_copy import changing_skills

MAX_EPISODES = 200


def upgrade_pipelines(store: Store, policy: Policy) -> None:
    """Add a version with preconditions from each one's episodes, where those are still stored."""
    with store.reading() as db:
        names = db.skills.learned_pipelines_opening_with(OPENINGS_OF_FORMAT_1)
        old = db.skills.load(among=names) if names else []
        derived = [(skill, new) for skill in old if (new := _with_preconditions(db, skill, policy))]
    if not derived:
        return
    with changing_skills(store) as db:
        for skill, new in derived:
            head = db.versions.head(skill.name)
            if head and head.version == skill.version:  # unless another process came first
                new = db.versions.add(new, "learning")
                db.versions.set_sources(new, db.skills.sources_of(skill))
                db.versions.move_head(head, replace(head, version=new.version))


def _with_preconditions(db: Transaction, skill: Skill, policy: Policy) -> Skill | None:
    if not lacks_preconditions(skill) or not (sources := db.skills.sources_of(skill)):
        return None
    # The compiler is slow to import.
    from etude.synth.preconditions.instructions import instruction_templates
    from etude.synth.preconditions.shapes import ObservedRun, shapes_of
    from etude.verify.gate import tasks_of

    pipeline = pipeline_of(skill)
    stored = db.episodes.load(sorted(sources)[:MAX_EPISODES])
    leaves = (leaf for episode in stored for leaf in subepisodes(episode) or [episode])
    runs = [leaf for leaf in leaves if any(call.name in pipeline.tools for call in leaf.calls)]
    tasks = tasks_of(runs, policy)
    if len(set(tasks)) < 2:
        return None
    examples = [
        ObservedRun(task, run.task, today_of(run.turns, run.day), run.calls)
        for task, run in zip(tasks, runs, strict=True)
    ]
    found = Preconditions(
        results=shapes_of(examples, pipeline.tools),
        instructions=tuple(sorted(set(instruction_templates(runs, tasks)))),
    )
    pipeline = pipeline.model_copy(update={"preconditions": found})
    text = skill_markdown(skill.name, skill.description, explain(pipeline, policy.is_write))
    files = {**skill.files, MAIN_FILE: text, FILE_NAME: dump_pipeline(pipeline)}
    return replace(skill, files=files)
