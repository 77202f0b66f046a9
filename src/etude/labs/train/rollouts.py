"""One pass of a writer along a chain. What it writes is read and run as `etude learn` would.

This does no inference: it gives each question, and is told the reply, so chains run side by side.
"""

from dataclasses import dataclass, field

from etude.episodes.episode import Episode
from etude.errors import EtudeError
from etude.labs.train.chains import Chain
from etude.labs.train.reward import ScoredAttempt
from etude.learn.names import SkillNames
from etude.learn.programs import plain
from etude.learn.programs.namespace import Bundle, Namespace
from etude.learn.programs.repair import Repairer
from etude.learn.programs.replies import Reader
from etude.learn.programs.signatures import Signatures, of_functions
from etude.llm.prompt_text import ModelRequest, request_for
from etude.progress import silently
from etude.runtime.sandbox.linker import link
from etude.runtime.sandbox.programs import Returned
from etude.settings import Settings
from etude.tools.environment import Task, World
from etude.verify.cases import ProgramCase
from etude.verify.postconditions import Bench


@dataclass
class Rollout:
    chain: Chain
    world: World
    settings: Settings
    attempts: list[ScoredAttempt] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """For each attempt, why it did not solve its task."""
    _namespace: Namespace = field(default_factory=lambda: Namespace([], {}))

    def request(self) -> ModelRequest:
        """Return the request for the next task."""
        skills, tokens = (
            map(self._namespace.shown, self._told()),
            self.settings.budget.prompt_tokens,
        )
        return request_for(plain.question([self._run()], self._tools(), skills, tokens))

    def take(self, reply: str) -> None:
        attempt, remark = self._attempt(reply)
        self.attempts.append(attempt)
        self.remarks.append(remark)

    def _attempt(self, reply: str) -> tuple[ScoredAttempt, str]:
        namespace, tools, run = self._namespace, self._tools(), self._run()
        try:
            read = Reader(namespace, tools).induced(
                reply, plain.call_in(reply), self._told(), [run]
            )
        except EtudeError as flaw:
            return ScoredAttempt(), str(flaw)
        names = SkillNames([], set(namespace.catalogue.skills), frozenset())
        bundle = Bundle(run.id, {}, names.choose, frozenset())
        bench = Bench(self.world.policy, self.settings.programs, self.world)
        functions, call = Repairer(bundle, namespace, tools, bench, silently).named(*read)
        written = bundle.skills(functions, namespace)
        grown = namespace.with_skills(written)
        linked = link(grown.callable[call.name], grown.catalogue, {}, tools.stubs)
        outcome = bench.run(linked, ProgramCase(call, self._task), tools.stubs)
        if not isinstance(outcome.end, Returned):
            return ScoredAttempt(), outcome.why
        # In use there is no check to ask, so whatever ran to its end is kept.
        self._namespace = grown
        added = frozenset(skill.name for skill in written)
        reused = frozenset(outcome.end.entered).intersection(namespace.catalogue.skills)
        return ScoredAttempt(outcome.verdict == "right", added, reused), outcome.why

    @property
    def _task(self) -> Task:
        return self.chain.tasks[len(self.attempts)]

    def _run(self) -> Episode:
        return (not self.attempts and self.chain.run) or plain.only_asked(self._task.request)

    def _tools(self) -> Signatures:
        return of_functions(self.world.start(self._task))

    def _told(self) -> list[str]:
        return self._namespace.nearest(self._task.request, but=())
