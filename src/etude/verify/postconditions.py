"""Running one test of a program. That it raised nothing never makes a run right."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

from etude.dsl.functions import Value
from etude.episodes.episode import Call, Episode, Scope
from etude.episodes.results import data_in
from etude.runtime.checks import leaves
from etude.runtime.sandbox.linker import Linked
from etude.runtime.sandbox.programs import (
    Failed,
    Parameters,
    ProgramEnding,
    Returned,
    drive,
    run_linked,
)
from etude.runtime.stepper import HandBack
from etude.settings import Limits
from etude.text.templates import pieces
from etude.text.values import to_number
from etude.tools.environment import Task, World
from etude.tools.policy import Policy
from etude.tools.toolbox import Toolbox, as_result
from etude.verify.cases import ProgramCase, written
from etude.verify.gate import Verdict, task_of
from etude.verify.replay import Recording

INJECTED = "Error: unavailable for the moment"
MAX_FACT = 200  # characters


@dataclass(frozen=True)
class CaseOutcome:
    case: ProgramCase
    task: str
    """Equal for tests that are one piece of evidence between them."""
    end: ProgramEnding
    made: Sequence[Call]
    verdict: Verdict = "handed back"
    why: str = ""
    """Why it is not right."""
    is_telling: bool = False
    """Whether doing nothing would have failed."""

    @property
    def crashed(self) -> bool:
        return isinstance(self.end, Failed) and self.end.is_bug

    @property
    def answer(self) -> str:
        if isinstance(self.end, Returned):
            return "" if self.end.result is None else as_result(self.end.result)
        return self.end.reason


@dataclass
class Bench:
    """Where tests run: on recorded results, or in an environment. Never on a user's live tools."""

    policy: Policy
    limits: Limits
    world: World | None = None
    scope: Scope = field(default_factory=dict)
    """Whose episodes the environment stands for."""
    _ran: dict[tuple[object, ...], CaseOutcome] = field(default_factory=dict)

    def run(self, linked: Linked, case: ProgramCase, tools: Collection[str]) -> CaseOutcome:
        if isinstance(run := case.ground, Episode):
            return self._replay(linked, case, run, [c for c in run.calls if c.name in tools])
        # An environment is slow, and each round of a practice asks for the same tests again.
        versions = [skill.digest for skill in (linked.skill, *linked.skills.values())]
        if (key := (case.request, case.call.key, *versions)) not in self._ran:
            self._ran[key] = self._rehearse(linked, case, run)
        return replace(self._ran[key], case=case)

    def task_in(self, ground: Episode | Task) -> str:
        if isinstance(ground, Episode):
            return task_of(ground, Policy(self._read_only))
        return ground.request

    def policy_for(self, case: ProgramCase) -> Policy:
        """Return the policy for a replay, which allows every write since none is real."""
        return Policy((*self._read_only, *case.read_only), may_write=("*",))

    @property
    def _read_only(self) -> tuple[str, ...]:
        return (*self.policy.read_only, *(self.world.policy.read_only if self.world else ()))

    def hides_failure(self, linked: Linked, passed: CaseOutcome, tool: str) -> bool:
        """Return whether a run that passed still ends as if all were well when this tool fails."""
        recording = Recording(passed.made, self.policy_for(passed.case))

        def answer(call: Call) -> Call | HandBack:
            if call.name == tool:
                return call.model_copy(update={"result": INJECTED, "failed": True})
            return recording.answer(call) or HandBack("it tried another way")

        end, _ = self._drive(linked, passed.case, _parameters(passed.made), answer)
        return isinstance(end, Returned)

    def _drive(
        self,
        linked: Linked,
        case: ProgramCase,
        parameters: Parameters,
        answer: Callable[[Call], Call | HandBack],
        policy: Policy | None = None,
    ) -> tuple[ProgramEnding, list[Call]]:
        policy = policy or self.policy_for(case)
        return drive(
            run_linked(linked, case.call.arguments, parameters, policy, self.limits), answer
        )

    def _replay(
        self, linked: Linked, case: ProgramCase, run: Episode, calls: Sequence[Call]
    ) -> CaseOutcome:
        policy = self.policy_for(case)
        recording, strange = Recording(calls, policy), []

        def answer(call: Call) -> Call | HandBack:
            if answered := recording.answer(call):
                return answered
            strange.append(call)
            return HandBack(f"it called {written(call)}, and the recorded run did not")

        ran = self._drive(linked, case, _parameters(calls), answer)
        outcome = CaseOutcome(case, self.task_in(run), *ran)
        if not isinstance(outcome.end, Returned) or case.is_failure:
            is_wrong = not case.is_failure and any(policy.is_write(call.name) for call in strange)
            verdict: Verdict = "wrong" if is_wrong else "handed back"
            return replace(outcome, verdict=verdict, why=outcome.answer)
        if owed := recording.owed:
            return replace(outcome, verdict="wrong", why=f"it never called {written(owed[0])}")
        if not outcome.made or not recording.is_in_order:
            why = "its writes were in another order" if outcome.made else "it called no tool"
            return replace(outcome, why=why)
        if not any(map(policy.is_write, linked.tools)):
            return _by_answer(outcome, run)
        wrote = any(policy.is_write(call.name) for call in outcome.made)
        return replace(outcome, verdict="right", is_telling=wrote)

    def _rehearse(self, linked: Linked, case: ProgramCase, task: Task) -> CaseOutcome:
        world = self.world
        assert world
        toolbox = Toolbox(world.start(task))
        needs_work = not world.check(task, "")
        ran = self._drive(linked, case, toolbox.parameters, toolbox.call, world.policy)
        outcome = CaseOutcome(case, self.task_in(task), *ran)
        passed = world.check(task, outcome.answer)
        if not isinstance(outcome.end, Returned):
            # Only the check can vouch for a write, and one that was refused was still attempted.
            writes = [call for call in outcome.made if world.policy.is_write(call.name)]
            is_wrong = any(call.failed or not passed for call in writes)
            verdict: Verdict = "wrong" if is_wrong else "handed back"
            return replace(outcome, verdict=verdict, why=outcome.answer)
        if not passed:
            why = f"it returned {outcome.answer[:MAX_FACT]!r}, and the task's check failed"
            return replace(outcome, verdict="wrong", why=why)
        if not outcome.made:
            return replace(outcome, why="it called no tool")
        return replace(outcome, verdict="right", is_telling=needs_work)


def facts_of(run: Episode) -> list[Value]:
    """Return what the reply told that the request had not: values it read, or else numbers."""
    reply = next((turn.text for turn in reversed(run.turns) if turn.role == "assistant"), "")
    told, asked = _Text(reply), _Text(run.task)
    read = [value for call in run.calls for _, value in leaves(data_in(call.result or ""))]
    for values in (read, told.numbers):
        if facts := [value for value in values if value in told and value not in asked]:
            return list(dict.fromkeys(facts))
    return []


def _by_answer(outcome: CaseOutcome, run: Episode) -> CaseOutcome:
    """Judge a program that only reads: it must return what the agent told the user."""
    facts, returned = facts_of(run), _Text(outcome.answer)
    if not facts:
        return replace(outcome, why="the recorded reply has no value to check its result by")
    if not (lacking := [fact for fact in facts if fact not in returned]):
        return replace(outcome, verdict="right", is_telling=True)
    why = f"it returned {outcome.answer[:MAX_FACT]!r}, which lacks {lacking[0]!r}"
    return replace(outcome, verdict="wrong" if lacking == facts else "handed back", why=why)


class _Text:
    """Holds a value if it has it whole, in any case, and a number however it is written."""

    def __init__(self, text: str) -> None:
        parts = [piece.text for piece in pieces(text)]
        self._spaced = f" {' '.join(parts)} "
        written_out = (to_number(part) for part in parts if any(map(str.isdigit, part)))
        self.numbers: list[Value] = [round(n, 6) for n in written_out if n is not None]

    def __contains__(self, value: Value) -> bool:
        if isinstance(value, str):
            parts = [piece.text for piece in pieces(value)] if len(value) <= MAX_FACT else []
            return bool(parts) and f" {' '.join(parts)} " in self._spaced
        return type(value) in (int, float) and round(value, 6) in self.numbers


def _parameters(calls: Sequence[Call]) -> Parameters:
    return {call.name: list(call.arguments) for call in calls}
