"""Workflows from successful runs that had no tree of goals. Failures make bad ones."""

import re
from collections.abc import Sequence

from pydantic import BaseModel, Field

from etude.episodes.episode import Episode
from etude.learn.recorded import Recorded, values_left
from etude.learn.studies.study import MAX_NOTES, Subject
from etude.learn.studies.votes import StudyNote
from etude.learn.text_skills import SkillText
from etude.learn.variables import stands_in
from etude.learn.workflows.drafts import MAX_STEPS, as_text
from etude.llm.models import Models
from etude.llm.questions import Question
from etude.llm.transcripts import transcript
from etude.skills.body import Phrase
from etude.skills.request import pieces_of
from etude.skills.skill import Skill
from etude.skills.workflow import FILE_NAME, Workflow, parse_workflow, variables_in
from etude.text.lexicon import is_content
from etude.text.tokens import fold, words

MIN_STEPS = 2
MAX_LENGTH = 300  # characters of a goal or a step
NUMBERING = re.compile(r"(?i)^(?:step )?\d+[.):]\s+(?=\S)")
DOUBLED = re.compile(r"\{(\{\w+\})\}")


class DrawnWorkflow(BaseModel):
    goal: Phrase
    steps: list[Phrase] = Field(min_length=MIN_STEPS, max_length=MAX_STEPS)

    @property
    def workflow(self) -> Workflow:
        goal, *steps = (
            DOUBLED.sub(r"\1", NUMBERING.sub("", " ".join(text.split())))
            for text in (self.goal, *self.steps)
        )
        return Workflow(goal=goal, steps=tuple(steps))


class DrawnWorkflows(BaseModel):
    workflows: list[DrawnWorkflow] = Field(max_length=MAX_NOTES)


def _ask(models: Models, episodes: Sequence[Episode]) -> list[StudyNote]:
    (episode,) = episodes

    def check(reply: DrawnWorkflows) -> str | None:
        return "; ".join(
            filter(None, (_flaw(drawn.workflow, episode) for drawn in reply.workflows))
        )

    data, sources = {"success": transcript(episode, models.prompt_tokens)}, frozenset({episode.id})
    reply = models.ask(
        Question("workflows", "learner", data, DrawnWorkflows, check, sources=sources)
    )
    workflows = [routine.workflow for routine in reply.workflows]
    return [StudyNote(text=_in_a_line(w), body=w.to_bytes().decode()) for w in workflows]


def _flaw(workflow: Workflow, episode: Episode) -> str | None:
    texts = [workflow.goal, *workflow.steps]
    goal, *steps = (" ".join(text for text, _ in pieces_of(whole)) for whole in texts)
    if max(map(len, texts)) > MAX_LENGTH:
        return f"a goal or a step is longer than {MAX_LENGTH} characters"
    if re.search("[{}]", goal + "".join(steps)):
        return "braces may hold only a variable's name, such as {order_id}"
    if not any(map(is_content, words(goal))):
        return "a goal must say what is to be done"
    recorded = Recorded(episode)
    # A step is taken at its word, so even a plain word that this run was given must not stay in it.
    given = [
        value
        for value in recorded.arguments
        if any(stands_in(fold(value), fold(step)) for step in steps)
        and not stands_in(fold(value), fold(goal))
        and recorded.was_given(value)
    ]
    if left := sorted({*given, *values_left("\n".join([goal, *steps]), [episode])}):
        return f"put a variable in braces in place of each of these values: {', '.join(left)}"
    if unused := [v for v in workflow.given if v not in variables_in("\n".join(workflow.steps))]:
        return f"the goal has {{{unused[0]}}}, and no step uses it"
    return None


def _in_a_line(workflow: Workflow) -> str:
    return f"To {workflow.goal.rstrip('.')}: {'; '.join(s.rstrip('.') for s in workflow.steps)}"


def _written(note: StudyNote) -> SkillText:
    return as_text(parse_workflow(note.body.encode(), FILE_NAME))


def _text_of(skill: Skill) -> str:
    return _in_a_line(parse_workflow(skill.files[FILE_NAME], skill.name))


def _suits(episode: Episode) -> bool:
    """Return whether to ask. A tree of goals gives workflows free, and a pipeline needs none."""
    is_planned = episode.goal is not None and bool(episode.goal.children)
    own_calls = sum(len(turn.calls) for turn in episode.turns if not turn.by_etude)
    is_long = len(episode.calls) >= MIN_STEPS
    return bool(episode.success and own_calls) and is_long and not is_planned


MODEL_WORKFLOWS = Subject("routines", "workflow", _suits, _ask, _written, _text_of).learner
