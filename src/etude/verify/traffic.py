"""Which ways recorded episodes take through a pipeline."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Literal

from etude.dsl.evaluate import Bindings, Pending, evaluate
from etude.dsl.functions import Unsure
from etude.dsl.terms import Term
from etude.episodes.episode import Call, Episode
from etude.episodes.goals import subepisodes
from etude.runtime.decision_point import DecisionPoint
from etude.runtime.dispatch import Dispatcher
from etude.runtime.read_ahead import read_ahead
from etude.runtime.runnable import Runnable
from etude.runtime.stepper import Frame, Walk
from etude.skills.call_graph import pipeline_of
from etude.skills.outline import Branch, OutlineEntry, OutlinePlace, outline
from etude.skills.pipeline import Loop, Pipeline, Step
from etude.skills.skill import Skill
from etude.store.transaction import Transaction
from etude.tools.policy import Policy
from etude.verify.gate import Verdict
from etude.verify.replay import match_of, replay_match

Branching = Literal["in", "out", "yes", "no", "round", "again", "stop"]

START: OutlinePlace = ()
MAX_EPISODES, MAX_BYTES = 100, 3_000_000


@dataclass
class Traffic:
    episodes: int = 0
    passes: Counter[tuple[OutlinePlace, Branching]] = field(default_factory=Counter)
    """A run stops at the start if its request is not understood."""
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    """By episode, for a pipeline that does a whole task."""
    reads: int = 0
    """Made by a pipeline that reads ahead. Its passes count the moments when it made some."""


def replayed(db: Transaction, skill: Skill, policy: Policy, share: float = 1) -> Traffic:
    """Return the traffic of the newest episodes that it served, up to a share of the limits."""
    count, name = int(share * MAX_EPISODES), skill.name
    _, newest = db.episodes.search(0, count, source_of=name, used_by=name)
    sizes = zip(newest, accumulate((run.size for run in newest), initial=0), strict=False)
    ids = [run.id for run, before in sizes if before < share * MAX_BYTES]
    episodes, stopped = dict(db.episodes.load_with_ids(ids)), db.uses.handed_back_in(name, ids)
    return traffic(pipeline_of(skill), episodes, policy, stopped)


def traffic(
    pipeline: Pipeline,
    episodes: Mapping[str, Episode],
    policy: Policy,
    stopped: Collection[str] = (),
) -> Traffic:
    """Return how the episodes pass through it. In those that are `stopped`, it had handed back."""
    found = Traffic(len(episodes))
    dispatcher = Dispatcher([Runnable("", pipeline, {})], policy)
    for id, episode in episodes.items():
        if pipeline.request:
            found.verdicts[id] = _follow_task(dispatcher, episode, found, id in stopped)
        else:
            _follow_conversation(pipeline, episode, policy, found)
    return found


def _follow_task(
    dispatcher: Dispatcher, episode: Episode, found: Traffic, was_stopped: bool
) -> Verdict:
    for part in (episode, *subepisodes(episode)):
        if match := match_of(dispatcher, part):
            # This shows whether it does as the agent did, whatever came of that.
            as_recorded = part.model_copy(update={"success": True})
            trial = replay_match(match, as_recorded, dispatcher.policy)
            _Trace(found, trial.made, dispatcher.policy).count(match.skill.pipeline, match.known)
            if was_stopped and _has_no_other_write(part, trial.made, dispatcher.policy):
                return "right" if trial.verdict == "right" else "handed back"
            return trial.verdict or "handed back"
    found.passes[START, "stop"] += 1
    return "handed back"


def _has_no_other_write(episode: Episode, made: Sequence[Call], policy: Policy) -> bool:
    replayed = {call.key for call in made}
    return all(call.key in replayed for call in episode.calls if policy.is_write(call.name))


def _follow_conversation(
    pipeline: Pipeline, episode: Episode, policy: Policy, found: Traffic
) -> None:
    ahead = set[str]()
    for at, turn in enumerate(episode.turns):
        if turn.role == "assistant":
            point = DecisionPoint(episode.turns[:at], policy, episode.day)
            new = {call.key for call, _ in read_ahead(pipeline, point)} - ahead
            if new:
                ahead |= new
                found.reads += len(new)
                _Trace(found, None, policy).count(pipeline, point.references)


class _Trace(Walk):
    """The stepper's walk, taken along the outline so that each branch is counted once.

    With no calls to follow, it is reading ahead, where doubt only skips a step.
    """

    def __init__(self, found: Traffic, made: Sequence[Call] | None, policy: Policy) -> None:
        super().__init__(made or (), Policy(policy.read_only, may_write=("*",)), None)
        self._passes, self._reads_ahead = found.passes, made is None
        self._at = START
        self._loops: list[tuple[OutlinePlace, Loop]] = []

    def count(self, pipeline: Pipeline, known: Bindings) -> None:
        try:
            self._block(outline(pipeline.steps), START, Frame(dict(known)))
        except (Unsure, Pending):
            self._passes[self._at, "stop"] += 1

    def follow(self, nodes: Sequence[Step | Loop], line: Frame) -> None:
        """Count and follow one round of the innermost loop."""
        place, loop = self._loops[-1]
        self._passes[place, "round"] += 1
        self._block(outline(nodes), (*place, 0), line)
        if loop.until is not None:
            self._test(loop.until, place, line)

    def _block(self, entries: Sequence[OutlineEntry], within: OutlinePlace, line: Frame) -> None:
        for index, entry in enumerate(entries):
            place = self._at = (*within, index)
            self._passes[place, "in"] += 1
            with suppress(Unsure) if self._reads_ahead else nullcontext():
                self._entry(entry, place, line)
            self._passes[place, "out"] += 1

    def _entry(self, entry: OutlineEntry, place: OutlinePlace, line: Frame) -> None:
        if isinstance(entry, Branch):
            holds = self._test(entry.test, place, line)
            self._block(entry.then if holds else entry.otherwise, (*place, int(not holds)), line)
        elif isinstance(entry, Loop):
            self._loops.append((place, entry))
            try:
                self.enter(entry, line)
            finally:
                self._loops.pop()
        elif not self._reads_ahead:
            self.rereads = 0
            try:
                self.enter(entry, line)
            finally:
                self._passes[place, "again"] += self.rereads

    def _test(self, test: Term, place: OutlinePlace, line: Frame) -> bool:
        self._at = place
        try:
            holds = bool(evaluate(test, line.known))
        except Unsure:
            self._passes[place, "no"] += self._reads_ahead
            raise
        self._passes[place, "yes" if holds else "no"] += 1
        return holds
