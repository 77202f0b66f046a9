"""What a change to a pipeline would do: the recorded episodes in which its writes would differ."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from etude.dsl.functions import Unsure
from etude.episodes.episode import Call, Episode, applies
from etude.episodes.goals import subepisodes
from etude.episodes.redaction import MARKER
from etude.progress import Progress, silently
from etude.runtime.checks import STAND_INS
from etude.runtime.dispatch import Dispatcher
from etude.runtime.runnable import PipelineMove, Runnable
from etude.runtime.stepper import UNRECORDED, Frame, Walk
from etude.skills.call_graph import pipeline_of
from etude.skills.pipeline import rewritten
from etude.skills.skill import Skill
from etude.store.episodes import EpisodeSummary
from etude.store.transaction import Transaction
from etude.tools.policy import Policy
from etude.verify.conversations import ReplaySavings, replay_conversation
from etude.verify.replay import ANY_TEXT, match_of, replay_match

MAX_REPLAYED = 500
"""Of the episodes that the skill came from or served, and as many again of all the others."""
MAX_REPLAYED_BYTES = 10_000_000

A_MODELS_TEXT = "(a model's text)"


@dataclass(frozen=True)
class ChangedEpisode:
    """An episode with the writes that each version would make in it, and those that were made."""

    id: str
    task: str
    before: Sequence[Call]
    after: Sequence[Call]
    recorded: Sequence[Call]

    @property
    def departs(self) -> bool:
        """Whether the new version would make a write that was never made."""
        made = {call.name for call in self.recorded}
        return any(call.name not in made for call in self.after)


@dataclass(frozen=True)
class Impact:
    replayed: int
    written_in: int
    """The episodes in which either version would write."""
    changed: list[ChangedEpisode]
    """Those in which the new version departs from the record come first."""


def impact_of(
    db: Transaction, old: Skill, new: Skill, policy: Policy, progress: Progress = silently
) -> Impact | None:
    """Return how two versions differ on the newest episodes, or None if neither can write.

    Each goes through the gate's replay, as if `may_write` named every tool.
    """
    policy = Policy(policy.read_only, may_write=("*",))
    pipelines = [pipeline_of(skill) for skill in (old, new) if skill.form == "pipeline"]
    if not any(policy.is_write(tool) for pipeline in pipelines for tool in pipeline.tools):
        return None
    versions = [_ListeningDispatcher(skill, policy) for skill in (old, new)]
    ids, written_in, changed = _to_replay(db, old, new), 0, []
    for done, (id, episode) in enumerate(db.episodes.load_with_ids(ids)):
        progress("Replaying episodes", done, len(ids))
        before, after = (_writes_in(episode, dispatcher) for dispatcher in versions)
        written_in += bool(before or after)
        if [call.key for call in before] != [call.key for call in after]:
            recorded = [call for call in episode.calls if policy.is_write(call.name)]
            changed.append(ChangedEpisode(id, episode.task, before, after, recorded))
    return Impact(len(ids), written_in, sorted(changed, key=lambda found: not found.departs))


def _to_replay(db: Transaction, old: Skill, new: Skill) -> list[str]:
    """Return the skill's own episodes, and then others, which new wordings may take up."""
    _, own = db.episodes.search(0, MAX_REPLAYED, source_of=new.name, used_by=new.name)
    newest = db.episodes.summaries(count=MAX_REPLAYED)
    runs: dict[str, EpisodeSummary] = {
        run.id: run
        for run in [*own, *newest]
        if applies(old.scope, run.scope) or applies(new.scope, run.scope)
    }
    before = accumulate((run.size for run in runs.values()), initial=0)
    return [id for id, size in zip(runs, before, strict=False) if size < MAX_REPLAYED_BYTES]


class _ListeningDispatcher(Dispatcher):
    """A dispatcher of one version, which keeps the writes that it proposes in a conversation."""

    def __init__(self, skill: Skill, policy: Policy) -> None:
        is_pipeline = skill.form == "pipeline"
        ready = [Runnable(skill.name, pipeline_of(skill), skill.scope)] if is_pipeline else []
        super().__init__(ready, policy)
        self.is_a_step = any(runnable.pipeline.request is None for runnable in ready)
        self.writes: dict[str, Call] = {}

    def moves(self, *arguments: Any, **options: Any) -> list[PipelineMove]:
        moves = super().moves(*arguments, **options)
        calls = (call for move in moves for call in move.calls)
        self.writes |= {call.key: call for call in calls if self.policy.is_write(call.name)}
        return moves


def _writes_in(episode: Episode, dispatcher: _ListeningDispatcher) -> list[Call]:
    if dispatcher.is_a_step:
        dispatcher.writes = {}
        replay_conversation(dispatcher, episode, {}, ReplaySavings())
        return list(dispatcher.writes.values())
    return [_shown(write) for write in _writes_of_a_task(episode, dispatcher)]


def _writes_of_a_task(episode: Episode, dispatcher: Dispatcher) -> Iterator[Call]:
    """Yield the writes that the recording answers, and then any others that would be due.

    The replay stops at the first write that was never made. The stepper's walk goes on past it,
    and so shows a second one too.
    """
    policy = dispatcher.policy
    for part in (episode, *subepisodes(episode)):
        if not (match := match_of(dispatcher, part)):
            continue
        trial = replay_match(match, part.model_copy(update={"success": True}), policy)
        yield from (call for call in trial.made if policy.is_write(call.name))
        if trial.verdict == "wrong" and all(call.result != UNRECORDED for call in trial.made):
            filled = rewritten(
                match.skill.pipeline, lambda e: ANY_TEXT if e.op == "composed" else e
            )
            walk = Walk(trial.made, policy, None)
            with suppress(Unsure):
                known = {**match.known, STAND_INS: MARKER.findall(part.task)}
                walk.follow(filled.steps, Frame(known))
                yield from walk.writes
        return


def _shown(write: Call) -> Call:
    arguments = {k: A_MODELS_TEXT if v == ANY_TEXT else v for k, v in write.arguments.items()}
    return Call(name=write.name, arguments=arguments)
