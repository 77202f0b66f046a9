"""One round of learning: store and judge the episodes, run each learner, and admit its drafts."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from etude.episodes.episode import Episode, scope_key
from etude.learn.cache import SELF_CONTAINED, PartCache
from etude.learn.executor import Executor, LocalExecutor
from etude.learn.facts import learn_facts
from etude.learn.judge import judge_stored
from etude.learn.learner import Learner, LearnerInput, LearnerResult
from etude.learn.names import SkillNames
from etude.learn.programs import PROGRAMS
from etude.learn.report import Report
from etude.learn.sample import EpisodeLoader, EpisodeSample, SampledRun, samples_of
from etude.learn.sketches import SKETCHES
from etude.learn.studies.lessons import MODEL_LESSONS
from etude.learn.studies.workflows import MODEL_WORKFLOWS
from etude.lifecycle.admission import learned_by, names_in_use, submit, withdraw
from etude.lifecycle.outcomes import add_episodes
from etude.llm.errors import ModelError
from etude.llm.models import Models
from etude.progress import Progress, silently
from etude.settings import Learning
from etude.store import rounds
from etude.store.database import Store
from etude.store.transaction import Transaction
from etude.tools.policy import Policy
from etude.verify.postconditions import Bench
from etude.workdir.clearance import check_skills
from etude.workdir.working_copy import sync

__all__ = ["Report", "learn"]

LEARNERS: tuple[Learner, ...] = (
    *SELF_CONTAINED,
    MODEL_LESSONS,
    MODEL_WORKFLOWS,
    SKETCHES,
    PROGRAMS,
)


def learn(
    store: Store,
    episodes: Iterable[Episode],
    policy: Policy,
    report: Report,
    progress: Progress = silently,
    *,
    models: Models | None = None,
    learning: Learning | None = None,
    bench: Bench | None = None,
    executor: Executor | None = None,
) -> Report:
    """Store the episodes, then derive the skills again from all that the library holds."""
    report.policy = policy
    report.episodes += add_episodes(store, episodes)
    sync(store)
    learning, models = learning or store.settings.learning, models and models.for_learning()
    if models and models.has("judge"):
        # A backlog of episodes to judge must leave the learners something to spend.
        share = models.halved("The judge's half of the budget") if models.has("learner") else models
        report.judging = judge_stored(store, share, progress)
    this = _Round(
        store, policy, learning, models, bench, progress, executor or LocalExecutor(store, progress)
    )
    while True:
        with suppress(rounds.Outdated):
            this.run(report)
            break
    check_skills(store, again=True)
    report.private = store.clearances.private()
    sync(store)
    if models and models.has("learner") and learning.facts:
        report.facts = learn_facts(store, models, progress)
    if models:
        report.spent, report.stopped_by = models.spent_by_purpose, models.stopped_by
        report.is_dry, report.failure = models.is_dry, models.failure
    return report


@dataclass(frozen=True)
class _Round:
    store: Store
    policy: Policy
    learning: Learning
    models: Models | None
    bench: Bench | None
    progress: Progress
    executor: Executor

    def run(self, report: Report) -> None:
        """Run the learners and admit their drafts, or raise Outdated having changed nothing."""
        store, started, number = self.store, time.time(), 0
        # Programs that are in use are looked after, whether or not new ones are wanted.
        learners = [
            each for each in LEARNERS if each.form in self.learning.forms or each is PROGRAMS
        ]
        divided = [learner for learner in learners if learner in SELF_CONTAINED]
        if set(self.learning.forms) >= set(store.settings.learning.forms):
            number = store.rounds.begin()
        with store.reading() as db:
            samples = [_as_if_passed(sample, report.judging.not_asked) for sample in samples_of(db)]
            sampled = frozenset(run.id for sample in samples for run in sample.runs)
            found = LearnerResult(refusals=list(self._remarks(samples, db.episodes.count())))
            parts = PartCache(store, self.executor, db.rounds.erasures())
        parts.derive(samples, divided, self.policy, self.learning.trust_judge)
        with store.reading() as db:
            known = names_in_use(db)
            taken = set(known)
            names = {
                each: SkillNames(learned_by(db, each.name), taken, sampled) for each in learners
            }
        for sample in samples:
            self._gather(sample, names, parts, found)
        gone = [old.name for each in learners if each.withdraws for old in names[each].unclaimed]
        with store.writing() as db:
            db.rounds.check_no_erasure(parts.erasures)
            if taken != known and _any_learned_since(db, learners, known):
                raise rounds.Outdated  # A name that is new here may be for the same skill
            report.admissions = submit(db, found.drafts) + withdraw(db, gone)
            db.rounds.drop_derived([learner.name for learner in divided], parts.used, started)
            db.rounds.end(number)
        report.refusals += found.refusals
        report.near_misses += found.near_misses
        report.no_task += found.no_task
        report.tools = {tool for sample in samples for tool in sample.tools}

    def _gather(
        self,
        sample: EpisodeSample,
        names: dict[Learner, SkillNames],
        parts: PartCache,
        found: LearnerResult,
    ) -> None:
        loader = EpisodeLoader(self.store)
        for learner, own in names.items():
            inputs = LearnerInput(
                episodes=_Unloaded(loader, sample.runs, by_id=True),
                newest_first=_Unloaded(loader, sample.runs, by_id=False),
                scope=sample.scope,
                policy=self.policy,
                name=own.choose,
                progress=self.progress,
                store=self.store,
                models=self.models,
                learning=self.learning,
                drafted=found.drafts,
                bench=self.bench,
            )
            try:
                if learner in SELF_CONTAINED:
                    findings = parts.findings(sample, learner, own.choose)
                else:
                    findings = learner.learn(inputs)
            except ModelError as error:  # What it did not get to must not be taken for disproved
                own.unclaimed.clear()
                findings = LearnerResult(refusals=[str(error)])
            found.drafts += findings.drafts
            found.refusals += findings.refusals
            found.near_misses += findings.near_misses
            found.no_task += findings.no_task

    def _remarks(self, samples: Sequence[EpisodeSample], stored: int) -> Iterator[str]:
        if (sampled := sum(len(sample.runs) for sample in samples)) < stored:
            yield (
                f"{stored - sampled:,} older episodes are stored and were not needed: "
                f"skills come from {sampled:,} newer ones."
            )
        if self.bench and all(sample.scope != scope_key(self.bench.scope) for sample in samples):
            yield (
                "The environment was not used, since no episode has its scope. "
                "Give that with --scope."
            )


def _any_learned_since(db: Transaction, learners: Sequence[Learner], known: set[str]) -> bool:
    new = names_in_use(db) - known
    return bool(new) and any(
        old.name in new for learner in learners for old in learned_by(db, learner.name)
    )


def _as_if_passed(sample: EpisodeSample, ids: set[str]) -> EpisodeSample:
    """Return the sample as if the judge had passed these, so a dry run counts what would follow."""
    runs = [r._replace(success=True, judged_by="model") if r.id in ids else r for r in sample.runs]
    return replace(sample, runs=runs)


class _Unloaded(Sequence[Episode]):
    """Episodes loaded on first use. With no model, the remaining learners seldom look at one."""

    def __init__(self, loader: EpisodeLoader, runs: Sequence[SampledRun], by_id: bool) -> None:
        self._loader, self._runs, self._by_id = loader, runs, by_id

    def __len__(self) -> int:
        return len(self._episodes)

    def __getitem__(self, index: Any) -> Any:
        return self._episodes[index]

    @cached_property
    def _episodes(self) -> list[Episode]:
        return list(self._loader.load(sorted(self._runs) if self._by_id else self._runs).values())
