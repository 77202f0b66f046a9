"""The agent's loop. Each goal is tried in the cheapest way that may reach it.

That is a pipeline, then a plan that needs no model, then pipelines that a model rules to fit the
goal or its parts, then a model's plan, and last the model alone. A goal that fails is repaired.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from etude.agent.approach import Approach
from etude.agent.context import TaskContext
from etude.agent.executor import CallExecutor, HandedBack
from etude.agent.matcher import Matcher, slot_values
from etude.agent.pipelines import follow
from etude.agent.planner import (
    GoalNode,
    Repair,
    milestones_question,
    plan_question,
    repair_question,
)
from etude.agent.react import react
from etude.agent.skill_calls import offer_programs
from etude.dsl.functions import contains
from etude.episodes.episode import HAND_BACK_NOTE, PART_NOTE, Episode
from etude.episodes.goals import draw_goal_tree, successful_leaves
from etude.lifecycle.restraints import TaughtRules
from etude.llm.errors import BadReply
from etude.llm.questions import ToolSpec, spec_of
from etude.llm.transcripts import transcript
from etude.match.parts import needs_a_plan
from etude.memory.dialogue import Dialogue
from etude.runtime.causes import Cause
from etude.runtime.checks import leaves
from etude.runtime.dispatch import Dispatcher
from etude.runtime.runnable import PipelineMatch, Runnable, check_tools_offered
from etude.runtime.stepper import Done, HandBack
from etude.strategies.preferences import hear_preferences, preferences_text, without_overruled
from etude.text.requests import qualifiers
from etude.text.tokens import counted
from etude.tools.effects import Work
from etude.tools.toolbox import as_result

MAX_REPAIRS = 3


@dataclass
class Agent:
    executor: CallExecutor
    dialogue: Dialogue
    dispatcher: Dispatcher
    taught: TaughtRules
    context: TaskContext
    approach: Approach
    prompt_tokens: int | None
    """None without a model."""
    notes: Sequence[str] = ()
    """What went wrong in earlier tries."""
    preferences: Sequence[str] = ()
    """The user's own, with any that the task gives."""
    repairs: int = 0
    was_planned: bool = False
    root: GoalNode = field(init=False)
    matcher: Matcher = field(init=False)

    def __post_init__(self) -> None:
        self.root = GoalNode(self.executor.task, is_users_own=True)
        self.matcher = Matcher(self.dispatcher, self.context, self.executor)

    def run(self) -> Work[None]:
        store, scope = self.context.indexes.store, self.context.scope
        task, conversation = self.executor.task, self.executor.conversation
        self.preferences = hear_preferences(store, [task], scope, conversation).standing
        yield from self._pursue(self.root)
        if self.root.status == "failed" and not self.root.children:
            yield from self._repair(self.root, None)

    def how_it_was_reached(self) -> str:
        if self.root.children:
            return f"its plan reached {counted(len(successful_leaves(self.root.frozen())), 'goal')}"
        if self.executor.turns[-1].text and self.executor.turns[-1].role == "assistant":
            return "the model finished it"
        return f"{self.root.skill} reached its end"

    def _pursue(self, goal: GoalNode) -> Work[None]:
        goal.status = "failed"  # until it is reached, since the task may be handed back before
        match = self.matcher.by_wording(goal.text)
        if isinstance(match, HandBack) and not self.prompt_tokens:
            goal.children = _users_goals(self.matcher.known_parts(goal.text))
            if not goal.children:
                raise HandedBack(match.reason, match.cause)
            return (yield from self._pursue_children(goal))
        if isinstance(match, HandBack) or not self._may_follow(match, goal):
            if goal is self.root and self.approach.plans and (yield from self._plan(goal)):
                return (yield from self._pursue_children(goal))
            match = (yield from self._interpret(goal)) or HandBack("no pipeline fits")
        may_plan = isinstance(match, HandBack) and goal is self.root and self.approach.plans
        if may_plan and self.context.workflows(goal.text) and (yield from self._ask_for_plan(goal)):
            return (yield from self._pursue_children(goal))
        start = len(self.executor.turns)
        try:
            if isinstance(match, HandBack) or not (yield from self._follow(match, goal)):
                yield from self._react(goal, start)
        finally:
            goal.turns = (1 if goal is self.root else start, max(start, len(self.executor.turns)))

    def _may_follow(self, match: PipelineMatch, goal: GoalNode) -> bool:
        """Return whether it is safe: a restated goal may lose an "unless", or gain a value."""
        if goal.is_users_own or not any(
            map(self.executor.policy.is_write, match.skill.pipeline.tools)
        ):
            return True
        seen = [self.executor.task, *(call.result or "" for call in self.executor.made)]
        return not qualifiers(self.executor.task) and all(
            any(contains(text, value) for text in seen) for _, value in leaves(slot_values(match))
        )

    def _interpret(self, goal: GoalNode) -> Work[PipelineMatch | None]:
        if not goal.is_users_own and qualifiers(self.executor.task):
            return None
        match = yield from self.matcher.by_ruling(goal.text)
        if not (match and self._may_follow(match, goal)):
            return None
        goal.paraphrased = True
        return match

    def _follow(self, match: PipelineMatch, goal: GoalNode) -> Work[bool]:
        skill, credits = match.skill, self.context.credits
        if obstacle := self._obstacle(skill):
            if not self.prompt_tokens:
                raise HandedBack(obstacle.reason, obstacle.cause)
            return False
        goal.skill = skill.name
        work = follow(match, self.executor, self.prompt_tokens)
        end = yield from credits.running(skill.name, self.executor, work)
        if isinstance(end, Done):
            goal.status, goal.note = "done", as_result(end.answer or end.result)
        elif not self.prompt_tokens:
            raise HandedBack(end.reason, end.cause)
        else:
            self.executor.note(
                f"{HAND_BACK_NOTE} since {end.reason}. "
                "Go on from here, and do not repeat a call that changed something."
            )
        return isinstance(end, Done)

    def _obstacle(self, skill: Runnable) -> HandBack | None:
        credits = self.context.credits
        if lack := check_tools_offered(skill, self.executor.toolbox.functions):
            return lack
        if change := credits.misfit(skill.name, skill.version, skill.pipeline, self.executor):
            reason = f"{skill.name} is suspended, since {change}"
            return HandBack(reason, cause=Cause.NO_PIPELINE)
        policy = self.executor.policy
        scope, conversation = self.context.scope, self.executor.conversation
        if objection := self.taught.objection(skill, scope, policy, conversation):
            return objection
        if any(map(policy.is_write, skill.tools)) and (
            denial := self.executor.earlier_tasks.denial()
        ):
            return denial
        if not credits.admits(skill.name, skill.version, skill.is_learned):
            reason = f"{skill.name} is withheld from this conversation, to measure its effect"
            return HandBack(reason, cause=Cause.NO_PIPELINE)
        return None

    def _react(self, goal: GoalNode, start: int) -> Work[None]:
        if goal is not self.root:
            wanted = "".join(f"\n- {milestone}" for milestone in goal.milestones)
            wanted = wanted and f"\nIt is done when:{wanted}"
            self.executor.note(f"{PART_NOTE} {goal.text}{wanted}")
        self.executor.earlier = self.dialogue.earlier
        with self.context.credits.in_each_prompt(self.executor):
            reminders = self.context.reminders(goal.text)
            if self.preferences and (wishes := self._preferences_text):
                reminders["preferences"] = wishes
            if self.notes:
                reminders["earlier_tries"] = "\n".join(self.notes)
            tools = [*self._tools, *offer_programs(self.context, goal.text, self.executor)]
            reached, goal.note = yield from react(self.executor, self.dialogue, tools, reminders)
        if reached and goal.milestones and (missed := (yield from self._missed(goal, start))):
            reached, goal.note = False, f"it missed: {'; '.join(missed)}"
        goal.status = "done" if reached else "failed"

    @cached_property
    def _preferences_text(self) -> str:
        store, scope = self.context.indexes.store, self.context.scope
        return preferences_text(without_overruled(store, self.preferences, scope))

    @cached_property
    def _tools(self) -> list[ToolSpec]:
        self.executor.lend(self.context.tools())
        return [spec_of(name, tool) for name, tool in self.executor.toolbox.functions.items()]

    def _missed(self, goal: GoalNode, start: int) -> Work[list[str]]:
        data = {
            "goal": goal.text,
            "milestones": goal.milestones,
            "work": self._transcript_from(start + 1),
        }
        try:
            missed: list[str] = (yield milestones_question(data)).missed
        except BadReply:
            return []
        return missed

    def _plan(self, goal: GoalNode) -> Work[bool]:
        goal.children = _users_goals(self.matcher.known_parts(goal.text))
        if goal.children:
            return True
        for name, workflow in self.context.workflows(goal.text).items():
            if steps := workflow.instantiate(goal.text):
                goal.skill, goal.children = name, [GoalNode(step) for step in steps]
                return True
        goal.children = _users_goals((yield from self.matcher.ruled_parts(goal.text)))
        if not goal.children and needs_a_plan(goal.text, self.matcher.understands):
            return (yield from self._ask_for_plan(goal))
        return bool(goal.children)

    def _ask_for_plan(self, goal: GoalNode) -> Work[bool]:
        """Ask a model for a plan, once in a task, and return whether it has more than one goal."""
        if self.was_planned:
            return False
        self.was_planned = True
        data = {
            **self._background(goal.text),
            "workflow": self.context.workflow_text(goal.text),
            "already_done": self._transcript_from(1),
            "task": goal.text,
        }
        try:
            goals = (yield plan_question(data)).goals
        except BadReply:
            return False
        if len(goals) > 1:
            goal.skill = next(iter(self.context.workflows(goal.text)), None)
            goal.children = [subgoal.node() for subgoal in goals]
        return bool(goal.children)

    def _pursue_children(self, goal: GoalNode) -> Work[None]:
        for child in goal.children:  # a repair may add to the list
            yield from self._pursue(child)
            if child.status == "failed" and not (yield from self._repair(child, goal)):
                goal.note = f'"{child.text}" failed: {child.note}'
                return
        goal.status = "done"
        goal.note = "\n".join(child.note for child in goal.children if child.status == "done")

    def _repair(self, goal: GoalNode, parent: GoalNode | None) -> Work[bool]:
        """Return whether the plan can go on: the goal was reached in parts, or worked round."""
        if not self.approach.plans or self.repairs >= MAX_REPAIRS:
            return False
        self.repairs += 1
        data = {
            **self._background(goal.text),
            "workflow_for_the_goal": self.context.workflow_text(goal.text),
            "workflow_for_its_parent": parent and self.context.workflow_text(parent.text),
            "plan": "\n".join(draw_goal_tree(self.root.frozen(), limit=300)),
            "work": self._transcript_from(goal.turns[0] if goal.turns else 1),
            "failed_goal": goal.text,
        }
        try:
            repair: Repair = yield repair_question(data)
        except BadReply:
            return False
        goals = [subgoal.node() for subgoal in repair.goals]
        if repair.action == "give up" or not goals:
            return False
        if repair.action == "add" and parent:
            after = next(at for at, child in enumerate(parent.children, 1) if child is goal)
            parent.children[after:after] = goals
            return True
        goal.children = goals
        yield from self._pursue_children(goal)
        return goal.status == "done"

    def _background(self, text: str) -> dict[str, str]:
        return {
            "tools": ", ".join(self.executor.toolbox.functions),
            "known_goals": "\n".join(self.matcher.known_goals(text)),
            "lessons": self.context.lessons(text),
            "earlier_tries": "\n".join(self.notes),
            **self.dialogue.background(text),
        }

    def _transcript_from(self, start: int) -> str:
        turns = tuple(self.executor.conversation_so_far[start:])
        return transcript(Episode(turns=turns), self.prompt_tokens or 0) if turns else ""


def _users_goals(parts: Sequence[str]) -> list[GoalNode]:
    return [GoalNode(part, is_users_own=True) for part in parts]
