"""Choosing what to practise next, from what has succeeded and failed.

Tasks come from the environment, since only those have a check. Code leaves out what is mastered
or hopeless, and a model chooses among what is left.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from pydantic import BaseModel

from etude.episodes.episode import Scope, Turn
from etude.learn.programs.bindings import Wordings
from etude.learn.programs.namespace import Namespace
from etude.lifecycle.active import runnable
from etude.llm.errors import BadReply
from etude.llm.models import Models
from etude.llm.questions import Question
from etude.runtime.dispatch import Dispatcher
from etude.runtime.runnable import PipelineMatch
from etude.store.database import Store
from etude.tools.environment import Task
from etude.tools.policy import Policy
from etude.verify.cases import FAILURES, load_suites

TRIES = 3
"""After so many tasks of a kind have given no skill, it is left alone."""
SHORTLIST = 8
RECALLED = 8


class NextExercise(BaseModel):
    task: int


@dataclass(frozen=True)
class Standing:
    """What the library can and cannot do in an environment."""

    skills: list[str]
    missing: list[str]
    """The methods of an interface that have no implementation in this scope."""
    mastered: set[str]
    """The requests that a pipeline or a program does."""
    blocked: set[str]
    """The requests that a program would do, but for a missing method."""


def standing_in(store: Store, scope: Scope, tasks: Sequence[Task]) -> Standing:
    active = store.skills.load(state="active")
    namespace = Namespace(active, scope)
    match = Dispatcher((runnable(s) for s in active if s.form == "pipeline"), Policy()).match
    asked = (Turn(role="user", text=task.request) for task in tasks)
    compiled = {turn.text for turn in asked if isinstance(match([turn], scope), PipelineMatch)}
    standing = Standing(sorted(namespace.callable), sorted(namespace.missing), compiled, set())
    for suite, cases in load_suites(store).items():
        name = cases[0].call.name
        is_blocked = not namespace.missing.keys().isdisjoint(namespace.reached_from(name))
        if suite != FAILURES and (name in namespace.callable or name in namespace.missing):
            wordings = Wordings(cases)
            fitting = (task.request for task in tasks if wordings.call_for(task.request))
            (standing.blocked if is_blocked else standing.mastered).update(fitting)
    return standing


@dataclass
class Curriculum:
    tasks: Sequence[Task]
    tried: dict[str, bool]
    """Whether each request was solved, oldest first."""
    known_kinds: set[str] = field(default_factory=set)
    """Those that turned out to need no model."""

    def shortlist(self, standing: Standing) -> list[Task]:
        """Return one task of each open kind, the least tried and then the shortest first."""
        tries = Counter(task.kind for task in self.tasks if task.request in self.tried)
        closed = self.known_kinds | {kind for kind in tries if tries[kind] >= TRIES}
        closed |= {task.kind for task in self.tasks if task.request in standing.mastered}
        done = standing.mastered | self.tried.keys()
        left = [t for t in self.tasks if t.request not in done and t.kind not in closed - {""}]
        left = [task for task in left if task.request in standing.blocked] or left
        firsts = {task.kind or _opening(task): task for task in reversed(left)}
        return sorted(firsts.values(), key=lambda t: (tries[t.kind], len(t.request)))[:SHORTLIST]

    def next_task(self, standing: Standing, models: Models) -> Task | None:
        def check(choice: NextExercise) -> str | None:
            return None if 1 <= choice.task <= len(tasks) else f"choose from 1 to {len(tasks)}"

        if len(tasks := self.shortlist(standing)) < 2:
            return tasks[0] if tasks else None
        data = {
            "skills": _lines(standing.skills),
            "solved": _lines([request for request, won in self.tried.items() if won][-RECALLED:]),
            "failed": _lines([r for r, won in self.tried.items() if not won][-RECALLED:]),
            "tasks": _lines([f"{number}. {task.request}" for number, task in enumerate(tasks, 1)]),
        }
        try:
            choice = models.ask(Question("curriculum", "learner", data, NextExercise, check, 100))
        except BadReply:
            return tasks[0]
        return tasks[choice.task - 1]


def _opening(task: Task) -> str:
    """Return how a request begins, which keeps a shortlist varied where no kinds are named."""
    return task.request.casefold()[:4]


def _lines(texts: Collection[str]) -> str:
    return "\n".join(" ".join(text.split())[:300] for text in texts) or "none"
