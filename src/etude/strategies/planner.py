"""Planning: working out ahead of time how to reach a goal, and keeping that as strategies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from pydantic import BaseModel, Field

from etude.errors import EtudeError
from etude.llm.models import Models
from etude.llm.questions import Question
from etude.memory.facts import Facts
from etude.progress import Progress, silently
from etude.skills.body import Phrase
from etude.skills.strategy import Stored, Strategy
from etude.strategies.inheritance import ways_to
from etude.strategies.motivation import Motivation
from etude.strategies.normalise import worded
from etude.strategies.parse import SentenceParts, as_strategy
from etude.strategies.reconcile import StrategyKeeper, StrategyOrigin
from etude.text import lexicon

MAX_GOAL = 300  # characters
MAX_TACTIC = 600


class Background(BaseModel):
    questions: list[Phrase] = Field(max_length=3)
    parents: list[Phrase] = Field(max_length=2)


class Tactic(BaseModel):
    when: Phrase
    do: Phrase


class Tactics(BaseModel):
    approach: Phrase
    tactics: list[Tactic] = Field(max_length=5)


@dataclass
class StrategyPlan:
    goal: str
    parents: list[str] = field(default_factory=list)
    background: list[str] = field(default_factory=list)
    unanswered: list[str] = field(default_factory=list)
    inherited: list[Stored] = field(default_factory=list)
    strategies: list[Stored] = field(default_factory=list)
    """The new ones, its parents' included."""


@dataclass(frozen=True)
class Planner:
    keeper: StrategyKeeper
    models: Models
    facts: Facts
    motivation: Motivation
    answer: Callable[[str], str] = lambda question: ""
    """Puts a question to the person. The answer is empty if there is none."""
    progress: Progress = silently

    def plan(
        self,
        goal: str,
        parents: Sequence[str] = (),
        background: Sequence[str] = (),
        *,
        parents_first: bool = False,
    ) -> StrategyPlan:
        """Return a plan for a goal. Only the parents that a person names are stored."""
        plan = StrategyPlan(_checked(goal), list(map(_checked, parents)), list(background))
        self.progress("Finding what is lacking", 0, 1)
        data = {"goal": plan.goal, "known": "\n".join(background) or "Nothing."}
        lacking = self.models.ask(Question("background", "learner", data, Background, None, 300))
        for question in lacking.questions[: self.motivation.questions]:
            self._find_out(question, plan)
        for parent in plan.parents:
            self.keeper.tell(_link(plan.goal, parent))
        known = ways_to(
            plan.goal, self.keeper.index, self.keeper.scope, self.motivation.generations
        )
        plan.parents = plan.parents or known.parents or lacking.parents
        for parent in plan.parents:
            if parents_first and not self._ways(parent):
                plan.inherited += self._work_out(StrategyPlan(parent), plan)
            else:
                plan.inherited += self._ways(parent)
        own = [entry.strategy for entry, _ in known.found]
        plan.inherited = list(
            {strategy.name: strategy for strategy in [*own, *plan.inherited]}.values()
        )
        self._work_out(plan, plan)
        return plan

    def _find_out(self, question: str, plan: StrategyPlan) -> None:
        found = self.facts.search(question, 2, self.keeper.scope)
        if facts := [fact.dated for fact in found if fact.author != "agent"]:
            plan.background += [fact for fact in facts if fact not in plan.background]
        elif answer := self.answer(question).strip():
            plan.background.append(f"{question} {answer}")
        else:
            plan.unanswered.append(question)

    def _ways(self, goal: str) -> list[Stored]:
        ways = ways_to(goal, self.keeper.index, self.keeper.scope, self.motivation.generations)
        return [entry.strategy for entry, _ in ways.found[: self.motivation.breadth]]

    def _work_out(self, plan: StrategyPlan, whole: StrategyPlan) -> list[Stored]:
        """Store and return new strategies. If there are none, retry as motivation allows."""
        self.progress(f"Planning to {plan.goal}", 0, 1)
        most = self.motivation.breadth
        origin = StrategyOrigin("planning", "Planned ahead. Not tested.")
        known, new = [strategy.words for strategy in plan.inherited], list[Stored]()
        for _ in range(1 + self.motivation.retries):
            given = {"background": plan.background, "known_strategies": known}
            data = {name: "\n".join(lines) for name, lines in given.items() if lines}
            data |= {"goal": plan.goal, "most_tactics": str(most)}
            reply = self.models.ask(Question("strategise", "learner", data, Tactics, _flaw, 600))
            drafts = [worded(plan.goal, reply.approach, is_goal=False)]
            drafts += [worded(tactic.when, tactic.do) for tactic in reply.tactics[:most]]
            if new := list(filter(None, (self.keeper.offer(draft, origin) for draft in drafts))):
                break
            known = list(dict.fromkeys([*known, *(draft.words for draft in drafts)]))
        whole.strategies += new
        return new


def _checked(goal: str) -> str:
    goal = " ".join(goal.split()).strip(".。").removeprefix("to ").removeprefix("To ")
    if not any(map(str.isalpha, goal)) or len(goal) > MAX_GOAL:
        raise EtudeError(
            f'Give a goal in 1 to {MAX_GOAL} characters, such as "persuade an investor".'
        )
    return goal


def _link(goal: str, parent: str) -> Strategy:
    words = lexicon.phrases_like(goal)["is_a_case_of"].format(goal, parent)
    return as_strategy(words, SentenceParts(goal, parent, "parent"))


def _flaw(reply: Tactics) -> str | None:
    longest = max(
        [len(reply.approach), *(len(tactic.when + tactic.do) for tactic in reply.tactics)]
    )
    return f"keep each under {MAX_TACTIC} characters" if longest > MAX_TACTIC else None
