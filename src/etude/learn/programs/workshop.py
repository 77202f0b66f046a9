"""What writing a program and repairing one both need, for one scope in one round."""

import ast
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from etude.episodes.episode import Episode, Scope
from etude.learn.learner import LearnerInput, LearnerResult, shared_scope
from etude.learn.programs.kinds import tasks_like
from etude.learn.programs.namespace import AUTHOR, Bundle, Namespace
from etude.learn.programs.repair import ProgramVersion, Repairer
from etude.learn.programs.signatures import Signatures, of_calls, of_functions
from etude.learn.studies.selection import chosen
from etude.lifecycle.admission import learned_by
from etude.llm.models import Models
from etude.runtime.decision_point import today_of
from etude.runtime.sandbox.linker import Catalogue
from etude.skills import preconditions
from etude.skills.call_graph import implements, program_of
from etude.skills.skill import Draft, Skill
from etude.store.database import Store
from etude.store.skills import LearnedVersion
from etude.synth.preconditions.shapes import ObservedRun, shapes_of
from etude.tools.environment import Task
from etude.verify.cases import ProgramCase, add_cases, episode_of
from etude.verify.gate import ENOUGH_TASKS
from etude.verify.postconditions import Bench, CaseOutcome
from etude.verify.programs import tools_in

MAX_REPLAYED = 60
MAX_TASKS = 2000


def writers_of(inputs: LearnerInput) -> Models | None:
    models = inputs.models
    return models if models and (models.has("learner") or models.has("writer")) else None


def is_asked_for(inputs: LearnerInput) -> bool:
    """Return whether programs are wanted from logs alone. To name a writer is to want them."""
    has_writer = bool(inputs.models and inputs.models.has("writer"))
    return has_writer or "program" in inputs.learning.forms


class Workshop:
    def __init__(self, inputs: LearnerInput, store: Store, bench: Bench | None) -> None:
        self._inputs, self._store, self.findings = inputs, store, LearnerResult()
        self.models, self.may_replay = writers_of(inputs), is_asked_for(inputs)
        self.bench = bench or Bench(inputs.policy, store.settings.programs)
        world = self.bench.world
        self.tasks = world.tasks(MAX_TASKS) if world else []
        self._live = of_functions(world.start(self.tasks[0])) if world else None
        self.learned: defaultdict[str, list[LearnedVersion]] = defaultdict(list)
        """The skills that were written together, by their suite."""
        with store.reading() as db:
            for old in learned_by(db, AUTHOR):
                self.learned[old.key.split()[-1]].append(old)
            self._stored = {skill.name: skill for skill in db.skills.load(form="program")}
            self.held = {
                name for name in self._stored if (at := db.versions.head(name)) and at.held
            }
            self.active = db.skills.load(state="active", form="pipeline")
        self.active += [skill for skill in self._stored.values() if skill.state == "active"]

    def tools_in(self, runs: Iterable[Episode]) -> set[str]:
        return tools_in(runs, Catalogue(self._stored.values()))

    def has_tools_of(self, runs: Iterable[Episode]) -> bool:
        """Return whether there is an environment, and it has every tool that these runs used."""
        return bool(self._live and self.tools_in(runs) <= self._live.stubs.keys())

    def was_rehearsed(self, names: Iterable[str]) -> bool:
        """Return whether an environment's check, and not a replay, vouches for these programs."""
        found = (self._stored[name].evidence for name in names if name in self._stored)
        return any(evidence and evidence.verified_by == "environment" for evidence in found)

    def is_settled(self, kind: Sequence[Episode]) -> bool:
        """Return whether these runs have a program that is in use, or that a person has retired."""
        ids = {run.id for run in kind}
        for learned in self.learned.values():
            skills = [self._stored[old.name] for old in learned if old.name in self._stored]
            needed = [skill for skill in skills if implements(skill)] or skills
            if any(old.sources & ids for old in learned):
                return any(skill.state != "candidate" for skill in needed)
        return False

    def grounds_for(
        self, request: str, runs: Sequence[Episode]
    ) -> tuple[Sequence[Episode | Task], Signatures]:
        """Return the environment's tasks if it has these runs' tools, or else the runs."""
        names, tasks = self.tools_in(runs), tasks_like(request, self.tasks)
        if self._live and self.has_tools_of(runs) and len(tasks) > ENOUGH_TASKS:
            return tasks, self._live
        calls = [call for run in runs for call in run.calls if call.name in names]
        return chosen(runs[::-1], MAX_REPLAYED), of_calls(calls)

    def repairer(
        self, suite: str, runs: Sequence[Episode], tools: Signatures, within: Scope | None = None
    ) -> Repairer:
        """Return a repairer, whose skills apply where all of the runs did."""
        scope = shared_scope([run.scope for run in runs])
        bundle = Bundle(suite, scope, self._inputs.name, frozenset(run.id for run in runs))
        namespace = Namespace(self.active, within or scope)
        return Repairer(bundle, namespace, tools, self.bench, self._inputs.progress)

    def hand_in(
        self,
        bundle: Bundle,
        version: ProgramVersion,
        skills: Sequence[Skill],
        sources: Collection[str],
    ) -> bool:
        """Add the drafts. Return False if a person holds one, so that they are only a proposal."""
        outcomes, skills = version.proof.outcomes, list(map(self._as_stored, skills))
        runs = [
            outcome.case.ground for outcome in outcomes if isinstance(outcome.case.ground, Episode)
        ]
        ids = frozenset({*sources, *(run.id for run in runs)})
        held = [skill for skill in skills if skill.name in self.held]
        proposed = [skill for skill in held if skill.files != self._stored[skill.name].files]
        skills = proposed or [skill for skill in skills if skill not in held]
        learned = {} if proposed else _preconditions_of(outcomes)
        # What one site's pages were like says nothing of another's, so its methods hold them.
        guarded = [skill for skill in skills if implements(skill)] or skills
        for skill in skills:
            evidence, guard = version.evidence[skill.name], learned if skill in guarded else {}
            tested = replace(skill, files={**skill.files, **guard}, evidence=evidence)
            self.findings.drafts.append(Draft(tested, bundle.keys[skill.name], ids))
        if proposed:
            return False
        names = {skill.name for skill in skills}
        self.active = [skill for skill in self.active if skill.name not in names]
        if version.is_admitted:
            self.active += skills  # Later programs of this round may call them
            # One that passed comes first, in case the run that it was written from is forgotten.
            best_first = sorted(outcomes, key=lambda outcome: outcome.verdict != "right")
            cases = [
                case for outcome in best_first if (case := self._to_keep(outcome, bundle.scope))
            ]
            add_cases(self._store, bundle.suite, cases, replaces=True)
        return True

    def _as_stored(self, skill: Skill) -> Skill:
        """Return the skill with its stored comments and explanation, if its code is the same."""
        stored = self._stored.get(skill.name)
        if stored and ast.dump(program_of(stored).tree) == ast.dump(program_of(skill).tree):
            return replace(skill, files=stored.files, description=stored.description)
        return skill

    def _to_keep(self, outcome: CaseOutcome, scope: Scope) -> ProgramCase | None:
        """Return the case to store. A run that passed in an environment becomes a recording."""
        case = outcome.case
        if isinstance(case.ground, Task) and outcome.verdict == "right":
            case = replace(
                case, ground=episode_of(case.request, outcome.made, outcome.answer, scope)
            )
        if isinstance(case.ground, Task) or case.is_failure:
            return None
        world = self.bench.world
        return replace(case, read_only=world.policy.read_only) if world else case


def _preconditions_of(outcomes: Sequence[CaseOutcome]) -> dict[str, bytes]:
    """Return the file that says what results were like in the tests that a program passed.

    A run that it once crashed on, and was repaired for, is one of them.
    """
    runs = []
    for outcome in outcomes:
        if outcome.verdict != "right" and (outcome.crashed or not outcome.case.is_failure):
            continue
        run = outcome.case.ground
        today = today_of(run.turns, run.day) if isinstance(run, Episode) else None
        runs.append(ObservedRun(outcome.task, outcome.case.request, today, outcome.made))
    if len({run.task for run in runs}) < ENOUGH_TASKS:
        return {}
    found = preconditions.Preconditions(results=shapes_of(runs))
    return {preconditions.FILE_NAME: preconditions.dump_preconditions(found)}
