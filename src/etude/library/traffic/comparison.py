"""Comparing a task's writes: Etude's with the model's. Audits and shadow reports both use it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from etude.episodes.episode import Call, Turn
from etude.episodes.redaction import Redactor
from etude.library.traffic.exchange import Exchange
from etude.lifecycle.active import ActivePipelines
from etude.lifecycle.occasions import turn_keys
from etude.runtime.runnable import Runnable
from etude.skills.pipeline import Loop, steps_in
from etude.store.audits import Agreement
from etude.tools.policy import Policy
from etude.tools.toolbox import format_call
from etude.verify.replay import CallComparison, Recording

MAX_SHOWN = 300  # characters of a call


@dataclass(frozen=True)
class ModelTurn:
    """A conversation that ends with the model's reply."""

    exchange: Exchange
    turns: Sequence[Turn]

    @cached_property
    def ends_the_task(self) -> bool:
        """Whether the model has answered the user, and was not merely cut off."""
        if self.turns[-1].calls:
            return False
        return not self.exchange.wire.was_cut(self.exchange.reply() or {})

    def keys(self) -> dict[str, int]:
        """Return the place of each turn since the user last spoke, by a key for all before it."""
        labels = self.exchange.labels
        return turn_keys(self.turns, labels.scope, labels.conversation)


@dataclass(frozen=True)
class Comparison:
    skills: list[str]
    etude: list[Call]
    model: list[Call]
    is_write: bool
    agreement: Agreement

    def as_json(self, redactor: Redactor) -> dict[str, object]:
        etude, model = _shown(self.etude, redactor), _shown(self.model, redactor)
        return vars(self) | {"etude": etude, "model": model}

    def described(self, redactor: Redactor) -> str:
        """Return it as a line for the log."""
        etude, model = (", ".join(_shown(calls, redactor)) for calls in (self.etude, self.model))
        if self.agreement == "same":
            its_part = "did the same"
        elif model:
            its_part = f"called {model}"
        else:
            its_part = "made no write" if self.is_write else "called nothing"
        return f"{' and '.join(self.skills)} would call {etude}. The model {its_part}."


@dataclass
class _Rehearsal:
    """What one skill would have written, and how much of that the model did."""

    skill: Runnable
    recording: Recording
    writes: list[Call] = field(default_factory=list)
    matched: int = 0
    is_done: bool = False


def compare_writes(
    pipelines: ActivePipelines, seen: ModelTurn, start: int, tools: Mapping[str, object] | None
) -> Comparison | None:
    """Return how the writes that Etude would have made from turn `start` compare with the model's.

    None means that it is too early to tell, or that there is nothing to compare. Until the task
    ends, a later turn may change the answer. It cannot wait for the end, since some agents never
    ask the model again after their last call.
    """
    policy, since = pipelines.controls.rules.policy, seen.turns[start:]
    written = [(t, call) for t in since for call in t.calls if policy.is_write(call.name)]
    if any(turn.by_etude for turn, _ in written):
        return None  # A write of Etude's is no evidence for Etude.
    if not (written or seen.ends_the_task):
        return None
    found = _rehearse(pipelines, seen, start, tools)
    if not (found and found.writes):
        return None
    others = found.recording.owed
    agreement: Agreement
    if found.matched == len(found.writes):
        # After a hand-back the model goes on, so only a finished task can lack a write.
        agreement = "partly" if found.is_done and others else "same"
    elif seen.ends_the_task or not all(_may_come_later(c, found.skill, policy) for c in others):
        agreement = "partly" if found.matched else "different"
    else:
        return None
    return Comparison([found.skill.name], found.writes, [c for _, c in written], True, agreement)


def _rehearse(
    pipelines: ActivePipelines, seen: ModelTurn, start: int, tools: Mapping[str, object] | None
) -> _Rehearsal | None:
    """Replay a skill against the results that the model got, up to a call that has none.

    Calls are matched as in the gate, so neither their order nor the model's other reads matter.
    """
    scope, policy = seen.exchange.labels.scope, pipelines.controls.rules.policy
    history = list(seen.turns[:start])
    proposal = pipelines.rehearse(history, scope, tools)
    if not proposal.calls:
        return None
    skill = proposal.makers[proposal.calls[0].id]
    plain = CallComparison(skill.pipeline).plain
    made = [plain(call) for turn in seen.turns[start:] for call in turn.calls]
    found = _Rehearsal(skill, Recording(made, policy))
    while {maker.name for maker in proposal.makers.values()} == {skill.name}:
        answered = []
        for call in proposal.calls:
            answer = found.recording.answer(plain(call))
            if policy.is_write(call.name):
                found.writes.append(call)
                found.matched += answer is not None
            if not (answer and answer.result):
                return found
            outcome = {"result": answer.result, "failed": answer.failed}
            answered.append(call.model_copy(update=outcome))
        history.append(Turn(role="assistant", calls=tuple(answered)))
        proposal = pipelines.rehearse(history, scope, tools)
    found.is_done = any(use.ending == "done" for use in proposal.idle)
    return found


def _may_come_later(write: Call, skill: Runnable, policy: Policy) -> bool:
    """Return whether a write of the model's may be one of the skill's, made in another order."""
    steps = skill.pipeline.steps
    writes = sum(policy.is_write(step.tool) for step in steps_in(steps))
    has_several = writes > 1 or any(isinstance(node, Loop) for node in steps)
    return has_several and write.name in skill.tools


def _shown(calls: Sequence[Call], redactor: Redactor) -> list[str]:
    return [format_call(redactor.call(call))[:MAX_SHOWN] for call in calls]
