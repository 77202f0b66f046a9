"""Replaying a whole task: a pipeline runs against what an agent recorded, in place of live tools.

A request goes through the dispatcher and the stepper, as a live one does. The gate and `forecast`
both judge whole tasks with `replay_task`.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from etude.dsl.terms import is_op
from etude.episodes.episode import Call, Episode
from etude.episodes.redaction import MARKER
from etude.episodes.results import data_in
from etude.runtime.checks import STAND_INS, leaves
from etude.runtime.dispatch import Dispatcher
from etude.runtime.driver import PipelineRun, run_pipeline
from etude.runtime.holes import ValueHole
from etude.runtime.runnable import PipelineMatch
from etude.runtime.stepper import UNRECORDED, Done, NextCalls, doubts_the_request
from etude.skills.pipeline import Pipeline, steps_in
from etude.text.lexicon import CAUTION, words_among
from etude.text.tokens import fold
from etude.text.values import is_distinctive
from etude.tools.policy import Policy
from etude.verify.gate import Verdict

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
    refutes: bool = False
    """Whether a successful run did otherwise. One such is enough."""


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
    comparison = CallComparison(pipeline)
    recorded = [comparison.plain(call) for call in _answering_the_request(episode, policy)]
    recording = Recording(recorded, policy)
    made: list[Call] = []

    def answer(call: Call) -> Call | None:
        """Return the call with its recorded outcome, or None for a write that was never made."""
        found = recording.answer(comparison.plain(call))
        if found is None and policy.is_write(call.name):
            return None
        if found is None and loosely:
            found = recording.answer_to_similar(call)
        if found is None:
            made.append(call.model_copy(update={"result": UNRECORDED}))
        else:
            made.append(call.model_copy(update={"result": found.result, "failed": found.failed}))
        return made[-1]

    run = run_pipeline(pipeline, known, policy, fills_holes=True)
    verdict = _drive(run, answer) or _verdict_at_the_end(recording, recorded, made, policy)
    if verdict == "handed back" and _was_declined_unread(pipeline, recorded, policy):
        verdict = "handed back" if doubts_the_request(pipeline, known, policy) else "wrong"
    refutes = verdict == "wrong" and bool(episode.success)
    return Replay(_as_evidence(verdict, made, episode, policy), made, match, refutes)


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


def _drive(run: PipelineRun, answer: Callable[[Call], Call | None]) -> Verdict | None:
    """Return the verdict that stops a run early, or None if it comes to its end."""
    reply: object = None
    while True:
        try:
            need = run.send(reply)
        except StopIteration as end:
            return None if isinstance(end.value, Done) else "handed back"
        if isinstance(need, NextCalls):
            reply = answered = list(map(answer, need.calls))
            if not all(answered):
                return "wrong"
        elif isinstance(need, ValueHole) and need.is_composed:
            reply = ANY_TEXT
        else:
            return "handed back"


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
    if verdict == "right" and wrote and _was_taken_back(episode, made, policy):
        return "wrong"
    if verdict == "handed back" and any(call.result == UNRECORDED for call in made):
        return None
    if episode.success is None:
        has_ended = episode.turns[-1].role == "assistant" and not episode.turns[-1].calls
        return "wrong" if verdict == "wrong" and has_ended else None
    return verdict


def _was_taken_back(episode: Episode, made: Sequence[Call], policy: Policy) -> bool:
    """Return whether the user objected next, and the agent then wrote to the same record again."""
    asked = [at for at, turn in enumerate(episode.turns) if turn.role == "user"]
    if len(asked) < 2 or not words_among(episode.turns[asked[1]].text, CAUTION):
        return False
    own = [[c.arguments, data_in(c.result or "")] for c in made if policy.is_write(c.name)]
    about = [value for _, value in leaves(own)]
    later = (call for turn in episode.turns[asked[1] :] for call in turn.calls)
    written = (value for c in later if policy.is_write(c.name) for _, value in leaves(c.arguments))
    return any(is_distinctive(value) and value in about for value in written)


def _answering_the_request(episode: Episode, policy: Policy) -> list[Call]:
    """Return the calls before the user spoke again. A later write was one that had to be agreed."""
    asked = [at for at, turn in enumerate(episode.turns) if turn.role == "user"]
    calls = episode.calls
    if len(asked) < 2:
        return calls
    first = sum(len(turn.calls) for turn in episode.turns[: asked[1]])
    return [*calls[:first], *takewhile(lambda call: not policy.is_write(call.name), calls[first:])]


class CallComparison:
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
