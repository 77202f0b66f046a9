"""The one place where a task's calls are made, whoever asks: permitted, journaled, made once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from etude.agent.guardrails import objection_to, repeated_by
from etude.agent.staleness import outside_change
from etude.episodes.episode import Call, Turn
from etude.lifecycle.controls import Controls
from etude.lifecycle.journal import Journal
from etude.lifecycle.restraints import EarlierTasks
from etude.runtime.causes import Cause
from etude.runtime.stepper import HandBack
from etude.tools.effects import Confirm, Permission, ToolUse, Work
from etude.tools.policy import LIBRARY_TOOLS, Policy
from etude.tools.toolbox import Tool, Toolbox

UNKNOWN_OUTCOME = (
    "Error: this call was started, and its result was lost. It may have taken effect. "
    "Check before doing anything else, and do not simply repeat it."
)
DIGESTED = "[Read by a program, whose result follows.]"


class HandedBack(Exception):
    """The task cannot go on here, with or without a model."""

    def __init__(self, reason: str, cause: Cause | None = None) -> None:
        super().__init__(reason)
        self.cause = cause


@dataclass
class CallExecutor:
    task: str
    toolbox: Toolbox
    controls: Controls
    journal: Journal | None
    """None only for a run by name with no key, which nothing could resume."""
    confirm: Confirm | None = None
    conversation: str | None = None
    policy: Policy = field(init=False)
    """As it was when the task began. Each write is put to `controls` afresh."""
    made: list[Call] = field(init=False)
    """The calls that reached a tool, in this run or in an earlier one with the same key."""
    turns: list[Turn] = field(init=False)
    unclaimed: list[Call] = field(init=False)
    """The earlier run's calls that no pipeline has asked for again."""
    earlier: list[Turn] = field(default_factory=list, kw_only=True)
    """The conversation before this task, in which an id may have been given or read."""
    earlier_tasks: EarlierTasks = field(default_factory=EarlierTasks, kw_only=True)
    _challenged: set[str] = field(default_factory=set, init=False)
    """The keys of the model's calls that were met with an objection, which it may insist on."""
    programs: Mapping[str, Callable[[Call], Work[Call]]] = field(default_factory=dict)
    """Those that the model is offered, beside the tools."""
    digested: set[str] = field(default_factory=set)
    """The ids of the reads that a program made on its way to a result. The model needs none."""
    _keys: set[str] = field(init=False)
    """Of the calls made."""
    _resumed: list[Call] = field(init=False)
    """The earlier run's calls, until its reads have been checked."""

    def __post_init__(self) -> None:
        self.policy = self.controls.read().policy
        self._read_journal()

    @property
    def has_written(self) -> bool:
        return any(self.policy.is_write(call.name) for call in self.made)

    @property
    def proposal_policy(self) -> Policy:
        """The policy for skills. With a person at hand to confirm it, any write may be proposed."""
        return Policy(self.policy.read_only, ("*",)) if self.confirm else self.policy

    @property
    def conversation_so_far(self) -> list[Turn]:
        """The turns, each call with a result: APIs require one, and a model might repeat it."""
        return [
            turn.model_copy(update={"calls": tuple(map(self._as_told, turn.calls))})
            for turn in self.turns
        ]

    def _as_told(self, call: Call) -> Call:
        if call.result is None:
            return call.model_copy(update={"result": UNKNOWN_OUTCOME})
        return call.model_copy(update={"result": DIGESTED}) if call.id in self.digested else call

    def lend(self, tools: Mapping[str, Tool]) -> None:
        """Add Etude's own tools. A user's tool of the same name comes first."""
        lent = {name: tool for name, tool in tools.items() if name not in self.toolbox.functions}
        self.toolbox = Toolbox(self.toolbox.functions | lent)
        harmless = (name for name in lent if name in LIBRARY_TOOLS)
        self.policy = Policy((*self.policy.read_only, *harmless), self.policy.may_write)

    def note(self, text: str) -> None:
        self.turns.append(Turn(role="system", text=text))

    def for_skill(self, call: Call) -> Work[Call | HandBack]:
        """Make a pipeline's or a program's call, and return it with its result, or a hand-back."""
        if earlier := next((old for old in self.unclaimed if old.key == call.key), None):
            self.unclaimed.remove(earlier)
            return earlier
        if self.policy.is_write(call.name):
            if unexpected := [old for old in self.unclaimed if self.policy.is_write(old.name)]:
                name = unexpected[0].name
                reason = f"{name} was called, which is not this procedure's next write"
                return HandBack(reason, cause=Cause.UNEXPECTED_WRITE)
            if call.key in self._keys:
                reason = f"{call.name} would be called twice with the same arguments"
                return HandBack(reason, cause=Cause.WRITE_REPEATED)
            if repeat := self.earlier_tasks.repeat(call):
                return repeat
            if change := (yield from self._change_since_resuming()):
                reason = f"{change}, which it was not when this task began"
                return HandBack(reason, cause=Cause.PRECONDITION_FAILED)
        made = yield from self._make(call)
        self.turns.append(Turn(role="assistant", calls=(made,)))
        return made

    def _change_since_resuming(self) -> Work[str | None]:
        """Repeat the earlier run's reads, and return any change: someone else may have gone on."""
        resumed, self._resumed = self._resumed, []
        writes = [call for call in resumed if self.policy.is_write(call.name)]
        reads = {call.key: call for call in resumed if not self.policy.is_write(call.name)}
        for then in reads.values():
            now = yield ToolUse(self.toolbox, Call(name=then.name, arguments=then.arguments))
            if change := outside_change(then, now, writes):
                return change
        return None

    def for_model(self, turn: Turn) -> Work[None]:
        """Make a model's calls. A refused one has the reason as its result, to go on from."""
        calls: list[Call] = []
        try:
            for call in turn.calls:
                if program := self.programs.get(call.name):
                    if calls:  # The program's own calls come next
                        self.turns.append(turn.model_copy(update={"calls": tuple(calls)}))
                        turn, calls = Turn(role="assistant"), []
                    calls.append((yield from program(call)))
                elif refusal := self._refusal(call):
                    calls.append(call.model_copy(update={"result": refusal, "failed": True}))
                else:
                    calls.append((yield from self._make(call)))
        finally:
            if calls:
                self.turns.append(turn.model_copy(update={"calls": tuple(calls)}))

    def _refusal(self, call: Call) -> str | None:
        if not self.policy.is_write(call.name):
            return None
        if earlier := repeated_by(call, self.made, self.policy, loosely=True):
            result = UNKNOWN_OUTCOME if earlier.result is None else earlier.result[:500]
            return f"Error: not done, since a write is never repeated. The first gave: {result}"
        return self.challenge(call)

    def challenge(self, call: Call) -> str | None:
        """Return the guardrails' refusal of a model's call that may write, if they have one."""
        reads = {name for name in self.toolbox.functions if not self.policy.is_write(name)}
        turns = [*self.earlier, *self.turns]
        objection = objection_to(call, turns, reads, insisted=call.key in self._challenged)
        self._challenged.add(call.key)
        return objection and f"Error: not done, since {objection}."

    def _make(self, call: Call) -> Work[Call]:
        is_write = self.policy.is_write(call.name)
        if is_write:
            yield from self._admit(call)
        journal = self.journal if is_write else None
        if journal and not journal.begin([*self.made, call]):
            self._read_journal()
            raise HandedBack("another run with the same key is making the writes")
        made: Call = yield ToolUse(self.toolbox, call)
        self.made.append(made)
        self._keys.add(made.key)
        if journal:
            journal.finish(made)
        return made

    def _admit(self, write: Call) -> Work[None]:
        """Raise HandedBack unless the controls admit a write, if need be with a person's word."""
        tools = self.toolbox.functions
        hold = self.controls.admit(write, tools)
        if hold and hold.cause is Cause.WRITE_NOT_ALLOWED and self.confirm:
            if not (yield Permission(self.confirm, write)):
                raise HandedBack(f"{write.name} is a write, and it was not confirmed")
            hold = self.controls.admit(write, tools, is_confirmed=True)
        if hold:
            raise HandedBack(hold.reason, hold.cause)

    def _read_journal(self) -> None:
        self.made = self.journal.read() if self.journal else []
        self._keys = {call.key for call in self.made}
        self.unclaimed, self._resumed = list(self.made), list(self.made)
        self.turns = [Turn(role="user", text=self.task)]
        self.turns += [Turn(role="assistant", calls=(call,)) for call in self.made]
