"""The learners that need only episodes, in parts that any process can do and a later round reuse.

A part is one learner on one scope, or the compiler on one kind of task. It is known by a digest of
all that it depends on, so a kept result is the one that doing it again would give.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from etude.learn.build import build_id
from etude.learn.executor import DividedWork, Executor
from etude.learn.fragments import FRAGMENTS
from etude.learn.learner import Learner, LearnerInput, LearnerResult, Namer
from etude.learn.lessons import LESSONS
from etude.learn.names import as_wished, named
from etude.learn.sample import EpisodeLoader, EpisodeSample, SampledRun
from etude.learn.tasks import TASKS, Piece, TaskKind, assemble, compile_pieces, divide
from etude.learn.workflows.consolidation import PLANS
from etude.progress import Progress, silently
from etude.serialisation import as_json, packed, unpacked
from etude.settings import Learning
from etude.store.database import Store
from etude.tools.policy import Policy

SELF_CONTAINED = (TASKS, FRAGMENTS, LESSONS, PLANS)

_BY_NAME = {learner.name: learner for learner in SELF_CONTAINED}
_CODE = "episodes text dsl learn match runtime skills statistics synth verify"
"""The packages whose code a part's result depends on."""


@dataclass(frozen=True)
class LearningPart:
    learner: str
    runs: tuple[SampledRun, ...]
    policy: Policy
    trust_judge: bool
    kind: TaskKind | None = None

    @property
    def size(self) -> int:
        return sum(run.size for run in self.runs)


@dataclass
class Derived:
    """A part's result. Its drafts have provisional names, since real ones depend on the library."""

    findings: LearnerResult = field(default_factory=LearnerResult)
    kinds: list[TaskKind] = field(default_factory=list)
    """What the compiler divided a scope into."""
    pieces: list[Piece] = field(default_factory=list)
    """What it made of one of those."""


@dataclass
class PartCache:
    """The parts of one round, each computed or taken from the store."""

    store: Store
    executor: Executor
    erasures: int
    used: set[str] = field(default_factory=set)
    """Their keys."""
    _results: dict[tuple[str, str], Derived] = field(default_factory=dict)

    def derive(
        self,
        samples: Sequence[EpisodeSample],
        learners: Sequence[Learner],
        policy: Policy,
        trust: bool,
    ) -> None:
        wholes = {
            (sample.scope, learner.name): LearningPart(
                learner.name, tuple(sorted(sample.runs)), policy, trust
            )
            for sample in samples
            for learner in learners
        }
        self._results = dict(zip(wholes, self._done(list(wholes.values())), strict=True))
        kinds = [
            (result, part)
            for place, result in self._results.items()
            for part in _kinds_of(wholes[place], result)
        ]
        for (whole, _), result in zip(kinds, self._done([part for _, part in kinds]), strict=True):
            whole.pieces += result.pieces

    def findings(self, sample: EpisodeSample, learner: Learner, name: Namer) -> LearnerResult:
        result = self._results.pop((sample.scope, learner.name))
        if learner is TASKS:
            moments = {run.id: run.moment for run in sample.runs}
            return assemble(result.findings, result.pieces, name, moments)
        return replace(result.findings, drafts=[named(d, name) for d in result.findings.drafts])

    def _done(self, parts: Sequence[LearningPart]) -> list[Derived]:
        keys = list(map(_key_of, parts))
        self.used.update(keys)
        kept = self.store.rounds.load_derived(keys)
        if due := {key: part for key, part in zip(keys, parts, strict=True) if key not in kept}:
            work = replace(COMPILING, activity=_activity_of(parts[0]))
            results = self.executor.do(work, list(due.values()))
            kept |= {key: packed(Derived, result) for key, result in zip(due, results, strict=True)}
            with self.store.writing() as db:
                db.rounds.check_no_erasure(self.erasures)
                db.rounds.save_derived(
                    {key: (part.learner, kept[key]) for key, part in due.items()}
                )
        return [unpacked(Derived, kept[key]) for key in keys]


def _key_of(part: LearningPart) -> str:
    inputs = f"{build_id(*_CODE.split())} {as_json(LearningPart, part)}"
    return hashlib.sha256(inputs.encode()).hexdigest()[:32]


def _activity_of(part: LearningPart) -> str:
    return "Compiling tasks" if part.kind else "Sorting through the episodes"


def _kinds_of(whole: LearningPart, result: Derived) -> Iterator[LearningPart]:
    runs = {run.id: run for run in whole.runs} if result.kinds else {}
    for kind in result.kinds:
        yield replace(whole, runs=tuple(runs[id] for id in kind.episodes), kind=kind)


def _do_parts(store: Store, parts: Sequence[LearningPart], progress: Progress) -> list[Derived]:
    loader, results, done, total = EpisodeLoader(store), [], 0, sum(part.size for part in parts)
    for part in parts:
        progress(_activity_of(part), done, total)
        episodes = loader.load(part.runs)
        learning = Learning(trust_judge=part.trust_judge)
        inputs = LearnerInput(
            [*episodes.values()], part.policy, as_wished, silently, learning=learning
        )
        if part.kind:
            moments = {run.id: run.moment for run in part.runs}
            results.append(Derived(pieces=compile_pieces(part.kind, episodes, inputs, moments)))
        elif part.learner == TASKS.name:
            results.append(Derived(*divide(episodes, inputs)))
        else:
            results.append(Derived(_BY_NAME[part.learner].learn(inputs)))
        done += part.size
    return results


COMPILING = DividedWork(
    "compile",
    "Compiling",
    list[LearningPart],
    list[Derived],
    _do_parts,
    least=20_000,
    is_derived=True,
)
