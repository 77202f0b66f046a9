"""Replaying whole conversations, to judge reads made ahead and single steps."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from etude.episodes.episode import Call, Episode, Turn
from etude.runtime.dispatch import Dispatcher
from etude.runtime.runnable import PipelineMove, Runnable
from etude.tools.limits import Limits, breach, per_hour
from etude.tools.policy import Policy

MAX_ROUNDS = 30


class ProposedCall(NamedTuple):
    """A call that a skill made in a replayed conversation."""

    skill: Runnable
    key: str
    chance: float
    was_used: bool


class ReplayedTurn(NamedTuple):
    """One of the agent's turns, by its place in the episode, and what skills did to it."""

    place: int
    made: tuple[Call, ...]
    """The calls that skills made just before it. A needed one is the episode's own object."""
    left: tuple[Call, ...]
    """Its own calls that no skill had made."""


@dataclass
class ReplaySavings:
    """What proposing calls before each of an agent's turns would have come to."""

    turns: int = 0
    saved_turns: int = 0
    used: int = 0
    writes: int = 0
    """Of those used."""
    writes_in_failed_runs: int = 0
    """Of those writes. The agent made them too, and they may be why it failed."""
    detours: int = 0
    wrong_writes: int = 0
    replayed: list[ReplayedTurn] = field(default_factory=list)
    """The turns of the latest conversation, from which its bill is worked out."""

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
    dispatcher: Dispatcher,
    episode: Episode,
    results: Mapping[str, str],
    total: ReplaySavings,
    start: int = 0,
    limits: Limits | None = None,
) -> list[ProposedCall]:
    """Return the calls proposed before each of the agent's turns, and add their worth to the tally.

    A read is used if the agent makes it before its next write, and a write if the agent makes it
    before it next speaks. A write that a failed run lacks is not judged. The turns before
    `start` are replayed and not counted. A turn with an argument past its limit is the model's.
    """
    replay = _Conversation(dispatcher, episode, results, total, limits or {})
    total.replayed = []
    ahead = [_Ahead(turn, list(turn.calls)) for turn in episode.turns]
    for index, now in enumerate(ahead):
        turn = now.turn
        if turn.role == "assistant" and not turn.by_etude:
            tally = replay.tally = total if index >= start else ReplaySavings()
            length = len(replay.history)
            replay.propose_before(ahead[index:])
            made = tuple(call for own in replay.history[length:] for call in own.calls)
            total.replayed.append(ReplayedTurn(index, made, tuple(now.calls)))
            tally.turns += 1
            tally.saved_turns += bool(turn.calls) and not now.calls
        if now.calls or not turn.calls:
            replay.history.append(turn.model_copy(update={"calls": tuple(now.calls)}))
    return replay.attempts


@dataclass
class _Conversation:
    dispatcher: Dispatcher
    episode: Episode
    results: Mapping[str, str]
    tally: ReplaySavings
    limits: Limits
    history: list[Turn] = field(default_factory=list)
    attempts: list[ProposedCall] = field(default_factory=list)

    def propose_before(self, ahead: list[_Ahead]) -> None:
        """Add to the history the calls that skills would make before the agent's next turn."""
        for _ in range(MAX_ROUNDS):
            if ahead[0].turn.calls and not ahead[0].calls:
                return
            episode = self.episode
            moves = self.dispatcher.moves(tuple(self.history), episode.scope, episode.day)
            if any(self._is_past_a_limit(call) for move in moves for call in move.calls):
                return
            answered = [self._answer(move, call, ahead) for move in moves for call in move.calls]
            if made := tuple(filter(None, answered)):
                self.history.append(Turn(role="assistant", calls=made))
            if not answered or None in answered:
                return

    def _is_past_a_limit(self, call: Call) -> bool:
        if not (self.limits and self.dispatcher.policy.is_write(call.name)):
            return False
        tools = {other.name for other in (call, *self.episode.calls)}
        tools.update(tool.name for tool in self.episode.tools)
        return per_hour(self.limits, call.name) == 0 or bool(breach(self.limits, call, tools))

    def _answer(self, move: PipelineMove, call: Call, ahead: list[_Ahead]) -> Call | None:
        """Tally a proposed call, and return it answered, or None for a write never made."""
        is_write = self.dispatcher.policy.is_write
        turns = takewhile(lambda later: later.turn.calls, ahead) if is_write(call.name) else ahead
        for turn, other in ((later, other) for later in turns for other in later.calls):
            if other.name == call.name and other.key == call.key:
                turn.calls.remove(other)
                self.tally.used += 1
                if is_write(call.name):
                    self.tally.writes += 1
                    self.tally.writes_in_failed_runs += self.episode.success is False
                if not turn.turn.by_etude:  # Agreeing with itself is no evidence
                    self.attempts.append(ProposedCall(move.skill, call.key, move.chance, True))
                return other
            if is_write(other.name) and not is_write(call.name):
                break
        if is_write(call.name) and self.episode.success is False:
            return None
        self.attempts.append(ProposedCall(move.skill, call.key, move.chance, False))
        if is_write(call.name):
            self.tally.wrong_writes += 1
            return None
        self.tally.detours += 1
        # What this run saw at another moment is nearer the truth than what another run saw.
        own = (c.result for c in self.episode.calls if c.name == call.name and c.key == call.key)
        return call.model_copy(update={"result": next(own, self.results.get(call.key, "{}"))})
