"""Wrapping a workflow as a skill."""

from etude.learn.prose_risks import risks_in_prose
from etude.learn.text_skills import SkillText, name_from
from etude.skills.request import pieces_of
from etude.skills.workflow import FILE_NAME, Workflow

MAX_STEPS = 20


def as_text(workflow: Workflow) -> SkillText:
    """Return its text. A step may delete or force without approval only if the goal asks for it."""
    wording = " ".join(text for text, _ in pieces_of(workflow.goal))
    asked = {risk.kind for risk in risks_in_prose(workflow.goal)}
    return SkillText(
        wish=f"plan-{name_from(wording, 'task')}",
        description=" ".join(workflow.goal.split()),
        form="workflow",
        explanation=workflow.explain(),
        files={FILE_NAME: workflow.to_bytes()},
        risks={r for step in workflow.steps for r in risks_in_prose(step) if r.kind not in asked},
    )
