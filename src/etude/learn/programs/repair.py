"""Testing the functions of one kind of task, and having them corrected, a few times at most."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from etude.episodes.episode import Call, Episode
from etude.learn.lessons.risks import DELETION
from etude.learn.programs.bindings import Binder
from etude.learn.programs.code import Functions, renamed
from etude.learn.programs.namespace import Bundle, Namespace
from etude.learn.programs.signatures import Signatures
from etude.learn.programs.writer import ProgramWriter
from etude.learn.prose_risks import risks_in_prose, waits_for
from etude.llm.errors import ModelError
from etude.progress import Progress
from etude.skills.call_graph import program_of
from etude.skills.program import Program
from etude.skills.skill import Evidence, Skill
from etude.tools.environment import Task
from etude.verify.cases import ProgramCase
from etude.verify.gate import ENOUGH_TASKS
from etude.verify.postconditions import Bench, CaseOutcome
from etude.verify.programs import Proof, prove

REVISIONS = 3
MAX_REHEARSED = 30


@dataclass(frozen=True)
class ProgramVersion:
    functions: Functions
    skills: list[Skill]
    proof: Proof

    @cached_property
    def evidence(self) -> dict[str, Evidence]:
        """By the name of the skill. They call each other, so they are admitted together."""
        running = [skill for skill in self.skills if not program_of(skill).is_abstract]
        found = {skill.name: self.proof.evidence(skill.name) for skill in running}
        weakest = min(found, key=lambda name: (not found[name].lacks, found[name].support))
        lacks = found[weakest].lacks
        if lacks and not all(evidence.lacks for evidence in found.values()):
            lacks = f"it goes with {weakest}, of which {lacks}"
        for skill in self.skills:
            # Its docstring goes into prompts. What it deletes is for may_write to allow.
            risks = [r for r in risks_in_prose(program_of(skill).docstring) if r.kind != DELETION]
            lacks = lacks or waits_for(risks, skill.name)
        return {
            skill.name: found.get(skill.name, found[weakest]).model_copy(update={"lacks": lacks})
            for skill in self.skills
        }

    @property
    def is_admitted(self) -> bool:
        return not any(evidence.lacks for evidence in self.evidence.values())

    @property
    def crashes(self) -> list[CaseOutcome]:
        return [outcome for outcome in self.proof.outcomes if outcome.crashed]

    @property
    def fault(self) -> CaseOutcome | None:
        """The run to correct it by. More tests, and not a correction, cure a want of evidence."""
        if self.proof.flaw or self.crashes:
            return self.proof.fault or next(iter(self.crashes), None)
        tests = [outcome for outcome in self.proof.outcomes if not outcome.case.is_seen]
        unfinished = [outcome for outcome in tests if outcome.verdict != "right"]
        is_weak = len(tests) >= ENOUGH_TASKS and 2 * len(unfinished) > len(tests)
        return unfinished[0] if is_weak and not self.is_admitted else None


@dataclass
class Tests:
    """A program's tests, written on demand, so that one that fails early costs no more of them."""

    first: ProgramCase
    grounds: Sequence[Episode | Task]
    binder: Binder
    bench: Bench
    seen: set[str]
    """The tasks that the writer was shown."""
    failures: Sequence[ProgramCase] = ()

    def __iter__(self) -> Iterator[ProgramCase]:
        first, rehearsed = self.first, 0
        live = (g for g in self.grounds if isinstance(g, Task) and g.request == first.request)
        yield (first := replace(first, ground=next(live, first.ground), is_seen=True))
        for ground in self.grounds:
            if isinstance(ground, Episode):
                call = self.binder.call_for(ground.task, ground.id)
            else:
                call = self.binder.call_for(ground.request)
            if call and ground != first.ground:
                is_seen = self.bench.task_in(ground) in self.seen
                yield ProgramCase(call, ground, is_seen, first.read_only)
                rehearsed += isinstance(ground, Task)
            if rehearsed >= MAX_REHEARSED:
                break
        yield from self.failures


@dataclass
class Repairer:
    bundle: Bundle
    namespace: Namespace
    tools: Signatures
    bench: Bench
    progress: Progress

    def named(self, functions: Functions, call: Call) -> tuple[Functions, Call]:
        called = self.bundle.named(functions, self.namespace, self.tools.stubs)
        functions = {
            called[k]: renamed(program, called[k], called) for k, program in functions.items()
        }
        return functions, call.model_copy(update={"name": called.get(call.name, call.name)})

    def entry(self, functions: Functions, call: Call) -> Program:
        """Return what a test calls: one of these, or a composite that is in use."""
        name = call.name
        return functions.get(name) or renamed(program_of(self.namespace.callable[name]), name)

    def tested(self, functions: Functions, tests: Tests) -> ProgramVersion:
        def cases() -> Iterator[ProgramCase]:
            for done, case in enumerate(tests):
                self.progress(f"Testing {tests.first.call.name}", done, len(tests.grounds) + 1)
                yield case

        skills = self.bundle.skills(functions, self.namespace)
        catalogue, scope = self.namespace.with_skills(skills).catalogue, self.namespace.scope
        proof = prove(skills, catalogue, scope, self.tools.stubs, cases(), self.bench)
        return ProgramVersion(functions, skills, proof)

    def repaired(
        self, version: ProgramVersion, tests: Tests, writer: ProgramWriter
    ) -> ProgramVersion:
        """Return the best version that was admitted, or else the last. Each is tested afresh."""
        best = version
        for _ in range(REVISIONS):
            if (fault := version.fault) is None:
                break
            tests.seen |= {fault.task, fault.case.request}
            try:
                revised = writer.revise(version.functions, tests.first.call, fault)
            except ModelError:  # Its evidence says what is still wrong
                break
            version = self.tested(self.named(revised, tests.first.call)[0], tests)
            is_better = version.is_admitted and len(version.crashes) < len(best.crashes)
            best = version if is_better or not best.is_admitted else best
        return best
