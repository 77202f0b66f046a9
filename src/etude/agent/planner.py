"""The tree of goals as it grows, and the questions that make, check and mend it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, Field

from etude.episodes.episode import Goal
from etude.llm.questions import Question

MAX_GOALS = 8


@dataclass
class GoalNode:
    text: str
    milestones: tuple[str, ...] = ()
    is_users_own: bool = False
    """Whether the text is the request or a whole part of it, and not someone's restatement."""
    status: Literal["done", "failed", "skipped"] = "skipped"
    children: list["GoalNode"] = field(default_factory=list)
    turns: tuple[int, int] | None = None
    note: str = ""
    skill: str | None = None
    paraphrased: bool = False

    def frozen(self) -> Goal:
        return Goal(
            text=self.text,
            milestones=self.milestones,
            status=self.status,
            children=tuple(child.frozen() for child in self.children),
            turns=self.turns,
            note=self.note,
            skill=self.skill,
            paraphrased=self.paraphrased,
        )


class Subgoal(BaseModel):
    goal: str = Field(min_length=1)
    milestones: list[str] = Field(max_length=3)

    def node(self) -> GoalNode:
        return GoalNode(self.goal.strip(), tuple(filter(None, self.milestones)))


class TaskPlan(BaseModel):
    goals: list[Subgoal] = Field(min_length=1, max_length=MAX_GOALS)


class Repair(BaseModel):
    action: Literal["split", "add", "give up"]
    goals: list[Subgoal] = Field(max_length=MAX_GOALS)


class ProgressCheck(BaseModel):
    missed: list[str] = Field(max_length=3)


class Reflection(BaseModel):
    note: str = Field(min_length=1)


def plan_question(data: Mapping[str, object]) -> Question[TaskPlan]:
    return Question("plan", "agent", _given(data), TaskPlan, max_tokens=1000)


def repair_question(data: Mapping[str, object]) -> Question[Repair]:
    return Question("repair", "agent", _given(data), Repair, max_tokens=1000)


def milestones_question(data: Mapping[str, object]) -> Question[ProgressCheck]:
    return Question("milestones", "agent", _given(data), ProgressCheck, max_tokens=400)


def reflection_question(data: Mapping[str, object]) -> Question[Reflection]:
    return Question("reflect", "agent", _given(data), Reflection, max_tokens=400)


def _given(data: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in data.items() if value}
