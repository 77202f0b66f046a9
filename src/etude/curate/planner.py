"""Making the plan. Each skill is in one step at most, so steps can be taken or left one by one."""

from etude.curate.generalise import generalise
from etude.curate.inventory import load_members
from etude.curate.merge.groups import merge
from etude.curate.merge.subsumption import drop_covered
from etude.curate.plan import CurationPlan
from etude.curate.restore import restore
from etude.curate.retire import retire_harmful, trim
from etude.errors import EtudeError
from etude.lifecycle.curation import file_plan
from etude.llm.models import Models
from etude.progress import Progress, silently
from etude.store.curations import CurationStep
from etude.store.database import Store
from etude.tools.policy import Policy
from etude.workdir.working_copy import changing_skills, sync


def make_plan(
    store: Store, policy: Policy, models: Models, progress: Progress = silently, again: bool = False
) -> tuple[list[CurationStep], CurationPlan]:
    """Plan and store the steps, in place of any planned before. Nothing that is in use changes.

    What a person has rejected or undone is left out, unless `again` is set.
    """
    sync(store, progress)
    progress("Reading skills", 0, 1)
    with store.reading() as db:
        members, past, seen = load_members(db), db.curations.load(), db.skills.revision()
        plan = CurationPlan(store, policy, models.for_learning(), members, progress)
        for step in past:
            if not again and step.status in ("rejected", "undone"):
                plan.spare(step)
        restore(db, plan, past, again)
        retire_harmful(db, plan)
    drop_covered(plan)
    generalise(plan)
    merge(plan)
    with store.reading() as db:
        trim(db, plan, past)
    progress("Storing the plan", 0, 1)
    with changing_skills(store) as db:
        if db.skills.revision() != seen:  # A model may have taken minutes.
            for member in plan.taken:
                if db.skills.find(member.name) != member.skill:
                    raise EtudeError(f"{member.name} changed meanwhile. Run `etude curate` again.")
        steps = file_plan(db, plan.intents)

    return steps, plan
