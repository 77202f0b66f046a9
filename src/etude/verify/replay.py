"""Running pipelines against what an agent recorded, in place of live tools."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from etude.dsl.evaluate import Bindings
from etude.episodes.episode import Call, Episode, Turn
from etude.run.policy import Policy
from etude.run.stepper import UNRECORDED, Done, Make, step
from etude.skills.pipeline import Pipeline
from etude.verify.gate import Verdict

MAX_ROUNDS = 30


class Recording:
    """Answers calls as the tools did in one run. A recorded write is given out once."""

    def __init__(self, calls: Sequence[Call], policy: Policy) -> None:
        self._calls, self._policy = calls, policy
        self._keys = [call.key for call in calls]
        self._owed = Counter(
            key
            for c, key in zip(calls, self._keys, strict=True)
            if policy.is_write(c.name) and not c.failed
        )
        self._taken: set[int] = set()
        self._written_at = -1
        self.is_in_order = True

    @property
    def owed(self) -> list[Call]:
        """The writes that took effect in the run, and have not been asked for."""
        return [c for c, key in zip(self._calls, self._keys, strict=True) if self._owed[key] > 0]

    def answer(self, call: Call) -> Call | None:
        key = call.key
        same = [index for index, other in enumerate(self._keys) if other == key]
        fresh = [index for index in same if index not in self._taken]
        if self._policy.is_write(call.name):
            if not fresh:
                return None
            self.is_in_order &= fresh[0] > self._written_at
            self._written_at = max(self._written_at, fresh[0])
            self._owed[key] -= 1
        for place in [i for i in fresh if i >= self._written_at] or fresh or same[-1:]:
            self._taken.add(place)
            return self._calls[place].model_copy(update={"result": self._calls[place].result or ""})
        return None


def replay_task(pipeline: Pipeline, known: Bindings, episode: Episode, policy: Policy) -> Verdict:
    """Right if the pipeline makes the recorded writes and no others, and reaches its end."""
    return replay_calls(pipeline, known, episode, policy)[0]


def replay_calls(
    pipeline: Pipeline, known: Bindings, episode: Episode, policy: Policy
) -> tuple[Verdict, list[Call]]:
    """The verdict, and the calls that the recording answered on the way to it."""
    policy = Policy(policy.read_only, may_write=("*",))
    recorded = episode.calls
    recording = Recording(recorded, policy)
    made: list[Call] = []
    while isinstance(decision := step(pipeline, known, made, policy), Make):
        for call in decision.calls:
            answered = recording.answer(call)
            if answered is None and policy.is_write(call.name):
                return "wrong", made
            made.append(answered or call.model_copy(update={"result": UNRECORDED}))
    if not isinstance(decision, Done):
        return "handed back", made
    if not any(policy.is_write(call.name) for call in recorded):
        is_answered = any(call.result != UNRECORDED for call in made[-1:])
        return "right" if is_answered else "handed back", made
    return "wrong" if recording.owed else "right", made


@dataclass
class Savings:
    """What proposing calls before each of an agent's turns would have come to."""

    turns: int = 0
    saved_turns: int = 0
    tokens: int = 0
    saved_tokens: int = 0
    """Net of the results of detours, which every later turn has to read."""
    estimated: bool = False
    used: int = 0
    detours: int = 0
    wrong_writes: int = 0

    @property
    def made(self) -> int:
        return self.used + self.detours + self.wrong_writes


@dataclass
class _Ahead:
    turn: Turn
    calls: list[Call] = field(default_factory=list)


def replay_conversation(
    episode: Episode,
    propose: Callable[[Sequence[Turn]], list[Call]],
    policy: Policy,
    tally: Savings,
) -> None:
    """A read is used if the agent makes it before its next write; a write, only if it is next."""
    ahead = [_Ahead(turn, list(turn.calls)) for turn in episode.turns]
    sizes = [_size(call) for call in episode.calls] or [0]
    history: list[Turn] = []
    context = detoured = 0
    for index, now in enumerate(ahead):
        turn = now.turn
        if turn.role == "assistant" and not turn.by_etude:
            before = tally.detours
            _propose_before(ahead[index:], history, propose, policy, tally)
            detoured += (tally.detours - before) * sum(sizes) // len(sizes)
            cost = _cost(turn, context)
            saved = bool(turn.calls) and not now.calls
            tally.turns += 1
            tally.saved_turns += saved
            tally.tokens += cost
            tally.saved_tokens += cost if saved else -detoured
            tally.estimated |= turn.usage is None
        if now.calls or not turn.calls:
            history.append(turn.model_copy(update={"calls": tuple(now.calls)}))
        context += _tokens(turn.text) + sum(map(_size, turn.calls))


def _propose_before(
    ahead: list[_Ahead],
    history: list[Turn],
    propose: Callable[[Sequence[Turn]], list[Call]],
    policy: Policy,
    tally: Savings,
) -> None:
    for _ in range(MAX_ROUNDS):
        if ahead[0].turn.calls and not ahead[0].calls:
            return
        calls = propose(history)
        made = [one for call in calls if (one := _take(call, ahead, policy, tally))]
        if made:
            history.append(Turn(role="assistant", calls=tuple(made)))
        if not calls or len(made) < len(calls):
            return


def _take(call: Call, ahead: list[_Ahead], policy: Policy, tally: Savings) -> Call | None:
    is_write = policy.is_write(call.name)
    coming = ((turn, other) for turn in (ahead[:1] if is_write else ahead) for other in turn.calls)
    for turn, other in coming:
        if other.key == call.key:
            turn.calls.remove(other)
            tally.used += 1
            return other
        if is_write or policy.is_write(other.name):
            break
    if is_write:
        tally.wrong_writes += 1
        return None
    tally.detours += 1
    return call.model_copy(update={"result": "{}"})


def _cost(turn: Turn, context: int) -> int:
    if turn.usage:
        return turn.usage.input_tokens + turn.usage.output_tokens
    return context + _tokens(turn.text) + sum(_tokens(call.key) for call in turn.calls)


def _size(call: Call) -> int:
    return _tokens(call.key) + _tokens(call.result or "")


def _tokens(text: str) -> int:
    return len(text.encode(errors="replace")) // 4
