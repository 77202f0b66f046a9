"""What a library's pipelines would save, measured on tasks that they were not learned from."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from etude.episodes.episode import Episode, scope_key
from etude.errors import EtudeError
from etude.learn.fragments import FRAGMENTS
from etude.learn.learner import LearnerInput
from etude.learn.names import SkillNames
from etude.learn.repeats import SharedHistory
from etude.learn.tasks import TASKS
from etude.lifecycle.active import runnable
from etude.progress import Progress, silently
from etude.runtime.dispatch import Dispatcher
from etude.runtime.runnable import Runnable
from etude.store.database import Store
from etude.tools.limits import Limits
from etude.tools.policy import Policy
from etude.verify.bill_changes import CallSizes
from etude.verify.conversations import ReplaySavings, recorded_reads, replay_conversation
from etude.verify.gate import FOLDS, Verdict, folds, tasks_of
from etude.verify.replay import replay_task
from etude.verify.replayed_bills import ReplayedBills

MAX_EPISODES = 2000
MIN_UNSEEN = 0.9  # the share of a log that must be new, for it to test the library's own skills


@dataclass
class Forecast:
    runs: int
    bills: ReplayedBills
    savings: ReplaySavings = field(default_factory=ReplaySavings)
    whole_tasks: Counter[Verdict] = field(default_factory=Counter)
    """The gate's verdicts on the runs that a pipeline took up as a whole."""
    folds: int = 0
    """Into how many parts the log was split; 0 if the library's own skills were replayed."""


def forecast(
    store: Store | None, episodes: Sequence[Episode], policy: Policy, progress: Progress = silently
) -> Forecast:
    """Replay the library's skills on a log that it has not seen, or else cross-validate."""
    found = Forecast(len(episodes), ReplayedBills(CallSizes(episodes)))
    skills, seen = _library(store)
    unseen = [episode for episode in episodes if episode.task[:200] not in seen]
    limits = store.settings.limits if store else {}
    replay = partial(_replay, recorded_reads(episodes, policy), SharedHistory(), limits, found)
    if skills and len(unseen) >= MIN_UNSEEN * len(episodes):
        found.runs = len(unseen)
        replay(Dispatcher(skills, policy), unseen)
        return found
    runs = sorted(zip(tasks_of(episodes, policy), episodes, strict=True), key=lambda run: run[0])
    splits = list(folds(runs, lambda run: run[0]))
    if not splits:
        raise EtudeError(
            "The log holds a single task, and a forecast needs unseen ones. Give more runs."
        )
    for done, (known, held_out) in enumerate(splits):
        progress("Learning from part of the log, and replaying the rest", done, FOLDS)
        dispatcher = Dispatcher(_learned([run for _, run in known], policy), policy)
        replay(dispatcher, [run for _, run in held_out])
    found.folds = len(splits)
    return found


def _library(store: Store | None) -> tuple[list[Runnable], set[str]]:
    if store is None:
        return [], set()
    with store.reading() as db:
        skills = db.skills.load(state="active", form="pipeline")
        return list(map(runnable, skills)), {summary.task for summary in db.episodes.summaries()}


def _learned(episodes: Sequence[Episode], policy: Policy) -> list[Runnable]:
    names = SkillNames([], set(), frozenset())
    skills = []
    for key in {scope_key(episode.scope) for episode in episodes}:
        alike = [episode for episode in episodes if scope_key(episode.scope) == key]
        inputs = LearnerInput(alike, policy, names.choose, silently)
        skills += [
            draft.skill for learner in (TASKS, FRAGMENTS) for draft in learner.learn(inputs).drafts
        ]
    return [runnable(skill) for skill in skills if skill.evidence and not skill.evidence.lacks]


def _replay(
    results: Mapping[str, str],
    history: SharedHistory,
    limits: Limits,
    found: Forecast,
    dispatcher: Dispatcher,
    episodes: Sequence[Episode],
) -> None:
    for episode in episodes:
        start = history.add(episode)
        replay_conversation(dispatcher, episode, results, found.savings, start, limits)
        found.bills.add(episode, found.savings.replayed, start, dispatcher.policy)
        if start and not any(turn.calls for turn in episode.turns[start:]):
            continue  # Its task was done before it forked.
        trial = replay_task(dispatcher, episode)
        is_allowed = trial.match and all(map(dispatcher.policy.allows, trial.match.skill.tools))
        if is_allowed and trial.verdict:
            found.whole_tasks[trial.verdict] += 1
