"""Bringing the skills of an older library up to today's rules.

Pipelines of format 1 had no preconditions, and any learned skill may hold a customer's words.
"""

from collections.abc import Sequence
from dataclasses import replace

from etude.episodes.episode import Episode
from etude.episodes.goals import subepisodes
from etude.runtime.decision_point import today_of
from etude.skills.call_graph import OPENINGS_OF_FORMAT_1, lacks_preconditions, pipeline_of
from etude.skills.pipeline import FILE_NAME, Pipeline, dump_pipeline
from etude.skills.preconditions import Preconditions
from etude.skills.prose import explain
from etude.skills.skill import Skill, skill_markdown
from etude.skills.standard import MAIN_FILE
from etude.store.database import Store
from etude.store.transaction import Transaction
from etude.tools.policy import Policy
from etude.workdir.clearance import check_skills
from etude.workdir.working_copy import changing_skills, sync

MAX_EPISODES = 200


def upgrade_pipelines(store: Store, policy: Policy) -> None:
    """Upgrade each pipeline whose episodes are still stored, and check all learned text.

    What still holds private text then leaves `skills/`.
    """
    _add_versions(store, policy)
    if store.clearances.unchecked():
        check_skills(store)
        sync(store)


def _add_versions(store: Store, policy: Policy) -> None:
    with store.reading() as db:
        names = db.skills.learned_pipelines_opening_with(OPENINGS_OF_FORMAT_1)
        old = db.skills.load(among=names) if names else []
        derived = [(skill, new) for skill in old if (new := _upgraded(db, skill, policy))]
    if not derived:
        return
    with changing_skills(store) as db:
        for skill, new in derived:
            head = db.versions.head(skill.name)
            if head and head.version == skill.version:  # unless another process came first
                new = db.versions.add(new, "learning")
                db.versions.set_sources(new, db.skills.sources_of(skill))
                db.versions.move_head(head, replace(head, version=new.version))


def _upgraded(db: Transaction, skill: Skill, policy: Policy) -> Skill | None:
    """Return a pipeline of format 1 with preconditions, and without what only a few tasks had."""
    if not lacks_preconditions(skill) or not (sources := db.skills.sources_of(skill)):
        return None
    # The compiler is slow to import.
    from etude.synth.names import describe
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
    whole = pipeline.model_copy(update={"preconditions": found})
    pipeline = _cleaned(whole, runs, policy)
    is_as_worded = pipeline.request == whole.request
    description = skill.description if is_as_worded else describe(pipeline, ())
    text = skill_markdown(skill.name, description, explain(pipeline, policy.is_write))
    files = {**skill.files, MAIN_FILE: text, FILE_NAME: dump_pipeline(pipeline)}
    return replace(skill, description=description, files=files)


def _cleaned(whole: Pipeline, runs: Sequence[Episode], policy: Policy) -> Pipeline:
    """Return the pipeline less its private text, if it then does the same or hands back.

    Its evidence is kept, so it may only become stricter. It must also stay of use.
    """
    from etude.synth.fit import dispatcher_of
    from etude.synth.privacy import private_terms, rarely_said, without_terms
    from etude.verify.gate import MIN_DONE
    from etude.verify.replay import replay_task

    cleaned = without_terms(whole, private_terms(whole, runs, rarely_said(runs)))
    if cleaned == whole:
        return whole
    assert cleaned.request and whole.request
    if cleaned.request.wordings != whole.request.wordings:
        # An aside could not have a word of any wording. Now it may have no new word at all.
        asides = cleaned.request.asides.model_copy(update={"novelty": 0})
        request = cleaned.request.model_copy(update={"asides": asides})
        cleaned = cleaned.model_copy(update={"request": request})
    dispatchers = [dispatcher_of(pipeline, policy) for pipeline in (whole, cleaned)]
    verdicts = [[replay_task(each, run).verdict for each in dispatchers] for run in runs]
    is_stricter = all(after in (before, "handed back", None) for before, after in verdicts)
    done = sum(after == "right" for _, after in verdicts)
    return cleaned if is_stricter and done >= MIN_DONE * len(runs) else whole
