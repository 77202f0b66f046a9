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
from etude.agent.planner import GoalNode, Repair, checking, planning, repairing
from etude.agent.react import react
from etude.agent.skill_calls import offer_programs
from etude.dsl.functions import contains
from etude.episodes.episode import HAND_BACK_NOTE, PART_NOTE, Episode
from etude.episodes.goals import draw_goal_tree, successful_leaves
from etude.llm.errors import BadReply
from etude.llm.questions import ToolSpec, spec_of
from etude.llm.transcripts import transcript
from etude.match.parts import needs_a_plan
from etude.memory.dialogue import Dialogue
from etude.runtime.causes import Cause
from etude.runtime.checks import leaves
from etude.runtime.dispatch import Dispatcher, PipelineMatch, Runnable, check_tools_offered
from etude.runtime.stepper import Done, HandBack
from etude.text.requests import qualifiers
from etude.text.tokens import counted
from etude.tools.effects import Work
from etude.tools.toolbox import as_result

MAX_REPAIRS = 3


@dataclass
class Agent:
    actor: CallExecutor
    dialogue: Dialogue
    dispatcher: Dispatcher
    memory: TaskContext
    approach: Approach
    prompt_tokens: int | None
    """None without a model."""
    notes: Sequence[str] = ()
    """What went wrong in earlier tries."""
    repairs: int = 0
    was_planned: bool = False
    root: GoalNode = field(init=False)
    matcher: Matcher = field(init=False)

    def __post_init__(self) -> None:
        self.root = GoalNode(self.actor.task, is_users_own=True)
        self.matcher = Matcher(self.dispatcher, self.memory, self.actor)

    def run(self) -> Work[None]:
        yield from self._pursue(self.root)
        if self.root.status == "failed" and not self.root.children:
            yield from self._repair(self.root, None)

    def how_it_was_reached(self) -> str:
        if self.root.children:
            return f"its plan reached {counted(len(successful_leaves(self.root.frozen())), 'goal')}"
        if self.actor.turns[-1].text and self.actor.turns[-1].role == "assistant":
            return "the model finished it"
        return f"{self.root.skill} reached its end"

    def _pursue(self, goal: GoalNode) -> Work[None]:
        goal.status = "failed"  # until it is reached, since the task may be handed back before
        match = self.matcher.by_wording(goal.text)
        if isinstance(match, HandBack) and not self.prompt_tokens:
            goal.children = _own(self.matcher.known_parts(goal.text))
            if not goal.children:
                raise HandedBack(match.reason, match.cause)
            return (yield from self._through_children(goal))
        if isinstance(match, HandBack) or not self._may_follow(match, goal):
            if goal is self.root and self.approach.plans and (yield from self._plan(goal)):
                return (yield from self._through_children(goal))
            match = (yield from self._interpret(goal)) or HandBack("no pipeline fits")
        may_plan = isinstance(match, HandBack) and goal is self.root and self.approach.plans
        if may_plan and self.memory.workflows(goal.text) and (yield from self._ask_for_plan(goal)):
            return (yield from self._through_children(goal))
        start = len(self.actor.turns)
        try:
            if isinstance(match, HandBack) or not (yield from self._follow(match, goal)):
                yield from self._react(goal, start)
        finally:
            goal.turns = (1 if goal is self.root else start, max(start, len(self.actor.turns)))

    def _may_follow(self, match: PipelineMatch, goal: GoalNode) -> bool:
        """A restated goal may have lost the user's "unless", or gained a value of its own."""
        if goal.is_users_own or not any(
            map(self.actor.policy.is_write, match.skill.pipeline.tools)
        ):
            return True
        seen = [self.actor.task, *(call.result or "" for call in self.actor.made)]
        return not qualifiers(self.actor.task) and all(
            any(contains(text, value) for text in seen) for _, value in leaves(slot_values(match))
        )

    def _interpret(self, goal: GoalNode) -> Work[PipelineMatch | None]:
        if not goal.is_users_own and qualifiers(self.actor.task):
            return None
        match = yield from self.matcher.by_ruling(goal.text)
        if not (match and self._may_follow(match, goal)):
            return None
        goal.paraphrased = True
        return match

    def _follow(self, match: PipelineMatch, goal: GoalNode) -> Work[bool]:
        skill, credits = match.skill, self.memory.credits
        if obstacle := self._obstacle(skill):
            if not self.prompt_tokens:
                raise HandedBack(obstacle.reason, obstacle.cause)
            return False
        goal.skill = skill.name
        work = follow(match, self.actor, self.prompt_tokens)
        end = yield from credits.running(skill.name, self.actor, work)
        if isinstance(end, Done):
            goal.status, goal.note = "done", as_result(end.answer or end.result)
        elif not self.prompt_tokens:
            raise HandedBack(end.reason, end.cause)
        else:
            self.actor.note(
                f"{HAND_BACK_NOTE} since {end.reason}. "
                "Go on from here, and do not repeat a call that changed something."
            )
        return isinstance(end, Done)

    def _obstacle(self, skill: Runnable) -> HandBack | None:
        credits = self.memory.credits
        if lack := check_tools_offered(skill, self.actor.toolbox.functions):
            return lack
        if change := credits.misfit(skill.name, skill.version, skill.pipeline, self.actor):
            reason = f"{skill.name} is suspended, since {change}"
            return HandBack(reason, cause=Cause.NO_PIPELINE)
        if not credits.admits(skill.name, skill.version, skill.is_learned):
            reason = f"{skill.name} is withheld from this conversation, to measure its effect"
            return HandBack(reason, cause=Cause.NO_PIPELINE)
        return None

    def _react(self, goal: GoalNode, start: int) -> Work[None]:
        if goal is not self.root:
            wanted = "".join(f"\n- {milestone}" for milestone in goal.milestones)
            wanted = wanted and f"\nIt is done when:{wanted}"
            self.actor.note(f"{PART_NOTE} {goal.text}{wanted}")
        self.actor.earlier = self.dialogue.earlier
        with self.memory.credits.in_each_prompt(self.actor):
            reminders = self.memory.reminders(goal.text)
            reminders |= {"earlier_tries": "\n".join(self.notes)} if self.notes else {}
            tools = [*self._tools, *offer_programs(self.memory, goal.text, self.actor)]
            reached, goal.note = yield from react(self.actor, self.dialogue, tools, reminders)
        if reached and goal.milestones and (missed := (yield from self._missed(goal, start))):
            reached, goal.note = False, f"it missed: {'; '.join(missed)}"
        goal.status = "done" if reached else "failed"

    @cached_property
    def _tools(self) -> list[ToolSpec]:
        self.actor.lend(self.memory.tools())
        return [spec_of(name, tool) for name, tool in self.actor.toolbox.functions.items()]

    def _missed(self, goal: GoalNode, start: int) -> Work[list[str]]:
        data = {"goal": goal.text, "milestones": goal.milestones, "work": self._told(start + 1)}
        try:
            missed: list[str] = (yield checking(data)).missed
        except BadReply:
            return []
        return missed

    def _plan(self, goal: GoalNode) -> Work[bool]:
        goal.children = _own(self.matcher.known_parts(goal.text))
        for name, workflow in () if goal.children else self.memory.workflows(goal.text).items():
            if steps := workflow.instantiate(goal.text):
                goal.skill, goal.children = name, [GoalNode(step) for step in steps]
                break
        goal.children = goal.children or _own((yield from self.matcher.ruled_parts(goal.text)))
        if not goal.children and needs_a_plan(goal.text, self.matcher.understands):
            return (yield from self._ask_for_plan(goal))
        return bool(goal.children)

    def _ask_for_plan(self, goal: GoalNode) -> Work[bool]:
        """A plan of one goal is no plan. It is asked for once."""
        if self.was_planned:
            return False
        self.was_planned = True
        data = {
            **self._background(goal.text),
            "workflow": self.memory.workflow_text(goal.text),
            "already_done": self._told(1),
            "task": goal.text,
        }
        try:
            goals = (yield planning(data)).goals
        except BadReply:
            return False
        if len(goals) > 1:
            goal.skill = next(iter(self.memory.workflows(goal.text)), None)
            goal.children = [one.node() for one in goals]
        return bool(goal.children)

    def _through_children(self, goal: GoalNode) -> Work[None]:
        for child in goal.children:  # a repair may add to the list
            yield from self._pursue(child)
            if child.status == "failed" and not (yield from self._repair(child, goal)):
                goal.note = f'"{child.text}" failed: {child.note}'
                return
        goal.status = "done"
        goal.note = "\n".join(child.note for child in goal.children if child.status == "done")

    def _repair(self, goal: GoalNode, parent: GoalNode | None) -> Work[bool]:
        """Whether the plan can go on: the goal was reached in parts, or others go round it."""
        if not self.approach.plans or self.repairs >= MAX_REPAIRS:
            return False
        self.repairs += 1
        data = {
            **self._background(goal.text),
            "workflow_for_the_goal": self.memory.workflow_text(goal.text),
            "workflow_for_its_parent": parent and self.memory.workflow_text(parent.text),
            "plan": "\n".join(draw_goal_tree(self.root.frozen(), limit=300)),
            "work": self._told(goal.turns[0] if goal.turns else 1),
            "failed_goal": goal.text,
        }
        try:
            repair: Repair = yield repairing(data)
        except BadReply:
            return False
        goals = [one.node() for one in repair.goals]
        if repair.action == "give up" or not goals:
            return False
        if repair.action == "add" and parent:
            after = next(at for at, child in enumerate(parent.children, 1) if child is goal)
            parent.children[after:after] = goals
            return True
        goal.children = goals
        yield from self._through_children(goal)
        return goal.status == "done"

    def _background(self, text: str) -> dict[str, str]:
        return {
            "tools": ", ".join(self.actor.toolbox.functions),
            "known_goals": "\n".join(self.matcher.known_goals(text)),
            "lessons": self.memory.lessons(text),
            "earlier_tries": "\n".join(self.notes),
            **self.dialogue.background(text),
        }

    def _told(self, start: int) -> str:
        turns = tuple(self.actor.conversation_so_far[start:])
        return transcript(Episode(turns=turns), self.prompt_tokens or 0) if turns else ""


def _own(parts: Sequence[str]) -> list[GoalNode]:
    return [GoalNode(part, is_users_own=True) for part in parts]
