"""A skill in words, told from the file that runs."""

from collections.abc import Callable

from etude.skills import workflow
from etude.skills.call_graph import pipeline_of
from etude.skills.prose import explain
from etude.skills.skill import Skill

IsWrite = Callable[[str], bool]


def in_words(skill: Skill, is_write: IsWrite) -> str:
    """Return the steps of a pipeline or a workflow, as Markdown. Empty for any other form."""
    if skill.form == "pipeline":
        return explain(pipeline_of(skill), is_write)
    if skill.form == "workflow":
        return workflow.parse_workflow(skill.files[workflow.FILE_NAME], skill.name).explain()
    return ""
