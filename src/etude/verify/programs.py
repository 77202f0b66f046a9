"""Putting a program through its tests, and through the gate."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from etude.episodes.episode import OWN_CALL_PREFIX, Episode, Scope
from etude.runtime.sandbox.linker import Catalogue, Linked, link
from etude.runtime.sandbox.programs import Returned
from etude.skills.call_graph import program_of
from etude.skills.skill import Evidence, Skill
from etude.store.database import Store
from etude.tools.policy import LIBRARY_TOOLS, Policy
from etude.verify.cases import FAILURES, ProgramCase, load_suites
from etude.verify.gate import Verdict, judge_program
from etude.verify.postconditions import Bench, CaseOutcome


@dataclass
class Proof:
    """What the tests of one version showed. Nothing carries over from an earlier version."""

    outcomes: list[CaseOutcome] = field(default_factory=list)
    flaw: str | None = None
    """What bars it, however many tests it passes. It is stored, so it names no value of a run."""
    fault: CaseOutcome | None = None
    """The run that shows the flaw."""

    @property
    def is_clean(self) -> bool:
        """Whether every test passed, however few there were."""
        runs = [outcome for outcome in self.outcomes if not outcome.case.is_failure]
        return not self.flaw and all(outcome.verdict == "right" for outcome in runs)

    def evidence(self, skill: str) -> Evidence:
        """Return the gate's ruling. A run that returned says nothing of a skill it never called."""
        verdicts: defaultdict[str, list[Verdict]] = defaultdict(list)
        telling = set()
        seen = {outcome.task for outcome in self.outcomes if outcome.case.is_seen}
        unseen = [outcome for outcome in self.outcomes if outcome.task not in seen]
        for outcome in unseen:
            if not isinstance(outcome.end, Returned) or skill in outcome.end.entered:
                verdicts[outcome.task].append(outcome.verdict)
                if outcome.is_telling:
                    telling.add(outcome.task)
        is_live = any(not isinstance(o.case.ground, Episode) for o in unseen or self.outcomes)
        return judge_program(verdicts, len(telling), is_live, self.flaw)

    def found(self, flaw: str, fault: CaseOutcome | None) -> "Proof":
        self.flaw, self.fault = flaw, fault
        return self


def prove(
    skills: Collection[Skill],
    catalogue: Catalogue,
    scope: Scope,
    tools: Collection[str],
    cases: Iterable[ProgramCase],
    bench: Bench,
) -> Proof:
    """Test these skills, which the catalogue holds. The first case is the run that they came from.

    One wrong run is enough to refuse them, so it ends the testing.
    """
    proof, links = Proof(), {}
    for case in cases:
        if (name := case.call.name) not in links:
            entry = catalogue.resolve(name, scope)
            links[name] = entry and link(entry, catalogue, scope, tools)
        if not (linked := links[name]) or linked.missing:
            return proof.found(f"it needs {linked.missing[0] if linked else name}", None)
        proof.outcomes.append(outcome := bench.run(linked, case, tools))
        if outcome.verdict == "wrong":
            return proof.found(_went_wrong(case), outcome)
        if len(proof.outcomes) == 1 and case.is_seen and outcome.verdict != "right":
            return proof.found("it does not do the task that it was written from", outcome)
    return _probed(proof, skills, {k: v for k, v in links.items() if v}, bench)


def retest(store: Store, policy: Policy, name: str) -> Evidence | None:
    """Replay a program's stored tests, with the skills as they are now. None if it has no tests.

    It asks no model, and calls no tool.
    """
    with store.reading() as db:
        catalogue = Catalogue([*db.skills.load(state="active"), *db.skills.load(name=name)])
    skill, bench = catalogue.skills.get(name), Bench(policy, store.settings.programs)
    proofs = []
    for suite, cases in load_suites(store).items():
        runs = [case.run for case in cases]
        tools, scope = tools_in(runs, catalogue), runs[0].scope
        entry = catalogue.resolve(cases[0].call.name, scope)
        if not skill or not entry or suite == FAILURES:
            continue
        linked = link(entry, catalogue, scope, tools)
        lacks_a_method = any(map(catalogue.answering, linked.missing))
        if skill in (entry, *linked.skills.values()) and not lacks_a_method:
            proofs.append(prove([skill], catalogue, scope, {*tools, *linked.missing}, cases, bench))
    if not proofs:
        return None
    if broken := [proof for proof in proofs if not proof.is_clean and proof.evidence(name).lacks]:
        return broken[0].evidence(name)
    return proofs[0].evidence(name).model_copy(update={"lacks": None})


def tools_in(runs: Iterable[Episode], catalogue: Catalogue) -> set[str]:
    """Return the tools called. An agent's call of a program follows that program's own calls."""
    tools = set()
    for run in runs:
        follows_own = False
        for call in run.calls:
            is_own = call.id.startswith(OWN_CALL_PREFIX)
            is_program = any(skill.form == "program" for skill in catalogue.answering(call.name))
            if is_own or not (follows_own and is_program):
                tools.add(call.name)
            follows_own |= is_own
    return tools.difference(LIBRARY_TOOLS)


def _went_wrong(case: ProgramCase) -> str:
    if isinstance(case.ground, Episode):
        return f"it does not do what the run {case.ground.source or case.ground.id} did"
    return "it went wrong on a task of the environment"


def _probed(
    proof: Proof, skills: Collection[Skill], links: dict[str, Linked], bench: Bench
) -> Proof:
    """Return the proof, flawed if it hides an injected error or has a write that no test made."""
    right = [outcome for outcome in reversed(proof.outcomes) if outcome.verdict == "right"]
    used = {call.name: outcome for outcome in right for call in outcome.made if not call.failed}
    for tool, passed in used.items():
        if bench.hides_failure(links[passed.case.call.name], passed, tool):
            flaw = f"it hides its errors: when {tool} fails, it returns as if all were well"
            return proof.found(flaw, replace(passed, why=flaw))
    tools = {tool for linked in links.values() for tool in linked.tools}
    for program in (program_of(skill) for skill in skills if skill.form == "program"):
        for tool in (*program.callees, *program.named_tools):
            is_untried = right and tool in tools and tool not in used
            if is_untried and bench.policy_for(right[-1].case).is_write(tool):
                flaw = f"it may call {tool}, a write that no passing test made"
                return proof.found(flaw, replace(right[-1], why=flaw))
    return proof
