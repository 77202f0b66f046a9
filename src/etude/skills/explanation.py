"""A skill in words, told from the file that runs."""

from collections.abc import Callable
from dataclasses import replace

from etude.skills import workflow
from etude.skills.call_graph import pipeline_of
from etude.skills.prose import explain
from etude.skills.skill import Skill, skill_markdown
from etude.skills.standard import MAIN_FILE


def in_words(skill: Skill, is_write: Callable[[str], bool]) -> str:
    """Return the steps of a pipeline or a workflow, as Markdown. Empty for any other form."""
    if skill.form == "pipeline":
        return explain(pipeline_of(skill), is_write)
    if skill.form == "workflow":
        return workflow.parse_workflow(skill.files[workflow.FILE_NAME], skill.name).explain()
    return ""


def with_updated_markdown(base: Skill, edit: Skill, is_write: Callable[[str], bool]) -> Skill:
    """Return the edit with `SKILL.md` following its steps, unless a person wrote in that file."""
    old, new = (
        skill_markdown(skill.name, skill.description, in_words(skill, is_write))
        for skill in (base, edit)
    )
    if edit.files[MAIN_FILE] != old:
        return edit
    return replace(edit, files={**edit.files, MAIN_FILE: new})
