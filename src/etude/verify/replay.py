"""The one evaluator: skills run against what an agent recorded, in place of live tools.

A request goes through the dispatcher and the stepper, as a live one does. The gate and `forecast`
both judge whole tasks with `replay_task`, and reads and single steps with `replay_conversation`.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from etude.dsl.terms import Term, is_op
from etude.episodes.episode import Call, Episode, Turn
from etude.episodes.redaction import MARKER
from etude.runtime.checks import STAND_INS
from etude.runtime.dispatch import Dispatcher, PipelineMatch, PipelineMove, Runnable
from etude.runtime.holes import Hole, ValueHole
from etude.runtime.stepper import UNRECORDED, Done, NextCalls, doubts_the_request, step
from etude.skills.pipeline import Pipeline, steps_in
from etude.text.tokens import fold
from etude.tools.policy import Policy
from etude.verify.gate import Verdict

MAX_ROUNDS = 30
ANY_TEXT = "\0any text"


class Recording:
    """Answers calls as the tools did in one run. A recorded write is given out once."""

    def __init__(self, calls: Sequence[Call], policy: Policy) -> None:
        self._calls, self.policy = calls, policy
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
        """Return the recorded call that matches, with its result, or None."""
        key = call.key
        same = [index for index, other in enumerate(self._keys) if other == key]
        fresh = [index for index in same if index not in self._taken]
        if self.policy.is_write(call.name):
            if not fresh:
                return None
            self.is_in_order &= fresh[0] > self._written_at
            self._written_at = max(self._written_at, fresh[0])
            self._owed[key] -= 1
        if not same:
            return None
        since_the_write = [index for index in fresh if index >= self._written_at]
        place = (since_the_write or fresh or same[-1:])[0]
        self._taken.add(place)
        return self._calls[place].model_copy(update={"result": self._calls[place].result or ""})

    def answer_to_similar(self, read: Call) -> Call | None:
        """Return the last recorded read of the same tool that shares an argument with this one."""
        same_tool = [call for call in self._calls if call.name == read.name and not call.failed]
        for call in reversed(same_tool):
            both = call.arguments.keys() & read.arguments.keys()
            if any(fold(str(call.arguments[k])) == fold(str(read.arguments[k])) for k in both):
                return call
        return None


@dataclass(frozen=True)
class Replay:
    """How a pipeline for a whole task did on one run."""

    verdict: Verdict | None
    """None if the run cannot tell, as when the agent took another route."""
    made: Sequence[Call] = ()
    """The calls that the recording answered."""
    match: PipelineMatch | None = None


def match_of(dispatcher: Dispatcher, episode: Episode) -> PipelineMatch | None:
    """Return the pipeline that clearly matches a run's first request, if any."""
    asked = next((at for at, turn in enumerate(episode.turns) if turn.role == "user"), -1)
    return dispatcher.clear_match(episode.turns[: asked + 1], episode.scope, episode.day)


def replay_task(dispatcher: Dispatcher, episode: Episode, loosely: bool = False) -> Replay:
    """Return how the pipeline that matches a run's request does on it. With none, it hands back."""
    if match := match_of(dispatcher, episode):
        return replay_match(match, episode, dispatcher.policy, loosely)
    return Replay("handed back")


def replay_match(
    match: PipelineMatch, episode: Episode, policy: Policy, loosely: bool = False
) -> Replay:
    """Return how a matched pipeline does on a run, with the recording in place of the tools.

    It is right if it makes the writes that the agent made before it spoke, and no others. Against a
    failed run it is wrong to do the same, and nothing follows from doing otherwise.

    Read `loosely`, a read is answered by a recorded one that had more arguments or fewer. That
    shows what a request means, but is no evidence for the gate.
    """
    pipeline, policy = match.skill.pipeline, Policy(policy.read_only, may_write=("*",))
    known = {**match.known, STAND_INS: MARKER.findall(episode.task)}
    comparison = _Comparison(pipeline)
    recorded = [comparison.plain(call) for call in _answering_the_request(episode, policy)]
    recording = Recording(recorded, policy)
    made: list[Call] = []
    answers: dict[Hole, Term] = {}
    verdict: Verdict | None = None
    while verdict is None:
        decision = step(pipeline, known, made, policy, answers)
        if isinstance(decision, ValueHole) and decision.is_composed:
            answers[decision] = ANY_TEXT
        elif isinstance(decision, NextCalls):
            verdict = _answer_all(decision.calls, recording, comparison, loosely, made)
        elif isinstance(decision, Done):
            verdict = _verdict_at_the_end(recording, recorded, made, policy)
        else:
            verdict = "handed back"
    if verdict == "handed back" and _was_declined_unread(pipeline, recorded, policy):
        verdict = "handed back" if doubts_the_request(pipeline, known, policy) else "wrong"
    return Replay(_as_evidence(verdict, made, episode, policy), made, match)


def _was_declined_unread(pipeline: Pipeline, recorded: Sequence[Call], policy: Policy) -> bool:
    """Return whether the agent refused, asked or did something else, without the pipeline's reads.

    It went by the request, or by a check that the pipeline lacks, so no result that the pipeline
    might have read would have stopped it.
    """
    writes = {tool for tool in pipeline.tools if policy.is_write(tool)}
    called = {call.name for call in recorded}
    has_written = any(map(policy.is_write, called))
    has_read = bool(recorded) and not policy.is_write(recorded[0].name)
    return bool(writes) and called.isdisjoint(pipeline.tools) and not (has_read and has_written)


def _answer_all(
    calls: Sequence[Call],
    recording: Recording,
    comparison: "_Comparison",
    loosely: bool,
    made: list[Call],
) -> Verdict | None:
    """Append the calls to `made` with their results, or return "wrong" at an unrecorded write."""
    for call in calls:
        answered = recording.answer(comparison.plain(call))
        if answered is None and recording.policy.is_write(call.name):
            return "wrong"
        if answered is None and loosely:
            answered = recording.answer_to_similar(call)
        if answered is None:
            made.append(call.model_copy(update={"result": UNRECORDED}))
        else:
            outcome = {"result": answered.result, "failed": answered.failed}
            made.append(call.model_copy(update=outcome))
    return None


def _verdict_at_the_end(
    recording: Recording, recorded: Sequence[Call], made: Sequence[Call], policy: Policy
) -> Verdict:
    if any(policy.is_write(call.name) for call in recorded):
        return "wrong" if recording.owed else "right"
    return "right" if any(call.result != UNRECORDED for call in made[-1:]) else "handed back"


def _as_evidence(
    verdict: Verdict, made: Sequence[Call], episode: Episode, policy: Policy
) -> Verdict | None:
    """Return what a verdict proves, given the run's own outcome, or None if it proves nothing."""
    wrote = any(policy.is_write(call.name) for call in made)
    if episode.success is False:
        return "wrong" if verdict == "right" and wrote else None
    if verdict == "handed back" and any(call.result == UNRECORDED for call in made):
        return None
    if episode.success is None:
        has_ended = episode.turns[-1].role == "assistant" and not episode.turns[-1].calls
        return "wrong" if verdict == "wrong" and has_ended else None
    return verdict


def _answering_the_request(episode: Episode, policy: Policy) -> list[Call]:
    """Return the calls before the user spoke again. A later write was one that had to be agreed."""
    asked = [at for at, turn in enumerate(episode.turns) if turn.role == "user"]
    calls = episode.calls
    if len(asked) < 2:
        return calls
    first = sum(len(turn.calls) for turn in episode.turns[: asked[1]])
    return [*calls[:first], *takewhile(lambda call: not policy.is_write(call.name), calls[first:])]


class _Comparison:
    """How a pipeline's calls are compared with recorded ones.

    An argument that it leaves out or leaves to a model may be anything. One that it copies from the
    request may be in another case.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        self._free: set[tuple[str, str]] = set()
        self._copied: set[tuple[str, str]] = set()
        for node in steps_in(pipeline.steps):
            for name, term in node.arguments.items():
                if is_op(term, "omit", "composed") or name in node.templates:
                    self._free.add((node.tool, name))
                elif is_op(term, "slot", "item"):
                    self._copied.add((node.tool, name))

    def plain(self, call: Call) -> Call:
        """Return the call without its free arguments, and with the copied ones in one case."""
        arguments = {
            name: fold(value) if (call.name, name) in self._copied and type(value) is str else value
            for name, value in call.arguments.items()
            if (call.name, name) not in self._free
        }
        if arguments == call.arguments:
            return call
        return call.model_copy(update={"arguments": arguments})


class ProposedCall(NamedTuple):
    """A call that a skill made in a replayed conversation."""

    skill: Runnable
    chance: float
    was_used: bool


@dataclass
class ReplaySavings:
    """What proposing calls before each of an agent's turns would have come to."""

    turns: int = 0
    saved_turns: int = 0
    tokens: int = 0
    saved_tokens: int = 0
    """Net of the results of detours, which every later turn has to read."""
    estimated: bool = False
    used: int = 0
    writes: int = 0
    """Of those used."""
    detours: int = 0
    wrong_writes: int = 0

    @property
    def made(self) -> int:
        return self.used + self.detours + self.wrong_writes


@dataclass
class _Ahead:
    turn: Turn
    calls: list[Call] = field(default_factory=list)


def recorded_reads(episodes: Iterable[Episode], policy: Policy) -> dict[str, str]:
    """Return what reads gave before anything was written, to answer detours with."""
    results: dict[str, str] = {}
    for episode in episodes:
        for call in takewhile(lambda call: not policy.is_write(call.name), episode.calls):
            results.setdefault(call.key, call.result or "")
    return results


def replay_conversation(
    dispatcher: Dispatcher, episode: Episode, results: Mapping[str, str], tally: ReplaySavings
) -> list[ProposedCall]:
    """Return the calls proposed before each of the agent's turns, and add their worth to the tally.

    A read is used if the agent makes it before its next write, and a write if the agent makes it
    before it next speaks. A write that a failed run lacks is not judged.
    """
    replay = _Conversation(dispatcher, episode, results, tally)
    ahead = [_Ahead(turn, list(turn.calls)) for turn in episode.turns]
    sizes = [_size(call) for call in episode.calls] or [0]
    context = detoured = 0
    for index, now in enumerate(ahead):
        turn = now.turn
        if turn.role == "assistant" and not turn.by_etude:
            before = tally.detours
            replay.propose_before(ahead[index:])
            detoured += (tally.detours - before) * sum(sizes) // len(sizes)
            cost = _cost(turn, context)
            saved = bool(turn.calls) and not now.calls
            tally.turns += 1
            tally.saved_turns += saved
            tally.tokens += cost
            tally.saved_tokens += cost if saved else -detoured
            tally.estimated |= turn.usage is None
        if now.calls or not turn.calls:
            replay.history.append(turn.model_copy(update={"calls": tuple(now.calls)}))
        context += _tokens(turn.text) + sum(map(_size, turn.calls))
    return replay.attempts


@dataclass
class _Conversation:
    dispatcher: Dispatcher
    episode: Episode
    results: Mapping[str, str]
    tally: ReplaySavings
    history: list[Turn] = field(default_factory=list)
    attempts: list[ProposedCall] = field(default_factory=list)

    def propose_before(self, ahead: list[_Ahead]) -> None:
        """Add to the history the calls that skills would make before the agent's next turn."""
        for _ in range(MAX_ROUNDS):
            if ahead[0].turn.calls and not ahead[0].calls:
                return
            episode = self.episode
            moves = self.dispatcher.moves(tuple(self.history), episode.scope, episode.day)
            answered = [self._answer(move, call, ahead) for move in moves for call in move.calls]
            if made := tuple(filter(None, answered)):
                self.history.append(Turn(role="assistant", calls=made))
            if not answered or None in answered:
                return

    def _answer(self, move: PipelineMove, call: Call, ahead: list[_Ahead]) -> Call | None:
        """Tally a proposed call, and return it answered, or None for a write never made."""
        is_write = self.dispatcher.policy.is_write
        turns = takewhile(lambda later: later.turn.calls, ahead) if is_write(call.name) else ahead
        for turn, other in ((later, other) for later in turns for other in later.calls):
            if other.name == call.name and other.key == call.key:
                turn.calls.remove(other)
                self.tally.used += 1
                self.tally.writes += is_write(call.name)
                self.attempts.append(ProposedCall(move.skill, move.chance, True))
                return other
            if is_write(other.name) and not is_write(call.name):
                break
        if is_write(call.name) and self.episode.success is False:
            return None
        self.attempts.append(ProposedCall(move.skill, move.chance, False))
        if is_write(call.name):
            self.tally.wrong_writes += 1
            return None
        self.tally.detours += 1
        # What this run saw at another moment is nearer the truth than what another run saw.
        own = (c.result for c in self.episode.calls if c.name == call.name and c.key == call.key)
        return call.model_copy(update={"result": next(own, self.results.get(call.key, "{}"))})


def _cost(turn: Turn, context: int) -> int:
    if turn.usage:
        return turn.usage.input_tokens + turn.usage.output_tokens
    return context + _tokens(turn.text) + sum(_tokens(call.key) for call in turn.calls)


def _size(call: Call) -> int:
    return _tokens(call.key) + _tokens(call.result or "")


def _tokens(text: str) -> int:
    return len(text.encode(errors="replace")) // 4
