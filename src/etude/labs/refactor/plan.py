"""The plan: one fragment after another, each kept only if its users still replay."""

import hashlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from etude.dsl.phrases import listed
from etude.errors import EtudeError
from etude.labs.refactor.extract import CodeFragment, fragments_in, size
from etude.labs.refactor.names import FragmentNamer
from etude.labs.refactor.rewrite import fragment_source, user_source
from etude.labs.refactor.search import shared_places
from etude.lifecycle.admission import propose, submit
from etude.lifecycle.approval import REFACTORING
from etude.llm.models import Models
from etude.progress import Progress, silently
from etude.runtime.sandbox.linker import Catalogue, link
from etude.skills.call_graph import program_of
from etude.skills.program import FILE_NAME, function_name
from etude.skills.skill import PERSON, Draft, Evidence, Skill, skill_markdown
from etude.store.database import Store
from etude.text.tokens import counted
from etude.tools.policy import Policy
from etude.verify.cases import FAILURES, ProgramCase, load_suites
from etude.verify.postconditions import Bench
from etude.verify.programs import tools_in
from etude.workdir.working_copy import changing_skills

MAX_FRAGMENTS = 20
MIN_SAVING = 5
"""In nodes of the syntax tree. Less is not worth a name that a reader has to learn."""


@dataclass(frozen=True)
class PlannedExtraction:
    skill: Skill
    key: str
    saving: int
    users: dict[str, int]
    """For each, the number of its episodes that replayed alike."""


@dataclass
class RefactorPlan:
    revision: int
    programs: int
    size: int
    extractions: list[PlannedExtraction] = field(default_factory=list)
    rewrites: dict[str, Skill] = field(default_factory=dict)
    proposed: set[str] = field(default_factory=set)
    """The skills that a person holds, whose rewrites wait for them."""
    left: dict[str, str] = field(default_factory=dict)
    """Why a skill that shares a fragment is not rewritten."""
    notes: list[str] = field(default_factory=list)


def plan_refactoring(
    store: Store, policy: Policy, models: Models, progress: Progress = silently
) -> RefactorPlan:
    with store.reading() as db:
        skills = Catalogue(db.skills.load(state="active")).skills
        programs = {name: skill for name, skill in skills.items() if skill.form == "program"}
        heads = {name: db.versions.head(name) for name in programs}
        plan = RefactorPlan(db.skills.revision(), len(programs), sum(map(_size, programs.values())))
        namer = FragmentNamer(db, models, programs.values())
    held = {n for n, head in heads.items() if programs[n].author == PERSON or (head and head.held)}
    cases = [c for suite, cases in load_suites(store).items() if suite != FAILURES for c in cases]
    planner = _Planner(plan, skills, held, cases, Bench(policy, store.settings.programs), namer)
    for done in range(MAX_FRAGMENTS):
        progress("Finding shared code", done, MAX_FRAGMENTS)
        if not any(map(planner.extract, planner.candidates())):
            break
    plan.proposed, plan.notes = held & plan.rewrites.keys(), namer.notes
    plan.left = {name: why for name, why in plan.left.items() if name not in plan.rewrites}
    return plan


def carry_out(store: Store, plan: RefactorPlan) -> list[str]:
    """Store the plan, and return the names of the skills that have a new proposal."""
    with changing_skills(store) as db:
        if db.skills.revision() != plan.revision:
            raise EtudeError("The library changed while the plan was made. Run this again.")
        stored = {skill.name: skill for skill in db.skills.load(form="program")}
        sources = {name: db.skills.sources_of(stored[name]) for name in plan.rewrites}
        for extraction in plan.extractions:
            if (
                extraction.skill.name not in stored
                or stored[extraction.skill.name].state != "active"
            ):
                episodes = frozenset().union(*(sources[name] for name in extraction.users))
                submit(db, [Draft(extraction.skill, extraction.key, episodes)])
        waiting = []
        for name, skill in plan.rewrites.items():
            if name in plan.proposed:
                change = propose(db, replace(skill, author=REFACTORING, evidence=None)).change
                if change == "proposed":
                    waiting.append(name)
            elif head := db.versions.head(name):
                submit(db, [Draft(skill, head.key or "", sources[name])])

    return waiting


@dataclass
class _Planner:
    plan: RefactorPlan
    skills: dict[str, Skill]
    """As they will be."""
    held: Collection[str]
    cases: list[ProgramCase]
    bench: Bench
    namer: FragmentNamer

    def candidates(self) -> Iterator[CodeFragment]:
        programs = {
            name: program_of(skill)
            for name, skill in self.skills.items()
            if skill.form == "program" and skill.author != REFACTORING
        }
        patterns = shared_places(programs) if len(programs) > 1 else ()
        found = [fragment for places in patterns for fragment in fragments_in(places, programs)]
        return iter(sorted(filter(_is_worthwhile, found), key=lambda fragment: -fragment.saving))

    def extract(self, fragment: CodeFragment) -> bool:
        """Plan a fragment if it replays.

        A stand-in name is tried first, so a model names no other.
        """
        passed = self._replayed(fragment, self._as_skill(fragment, "etude-fragment", "A fragment."))
        kept = CodeFragment(tuple(use for use in fragment.uses if use.place.skill in passed))
        if not kept.uses or not _is_worthwhile(kept):
            return False
        key = hashlib.sha256(kept.function("f").encode()).hexdigest()[:16]
        if not (naming := self.namer.name(kept, key)):
            return False
        skill = self._as_skill(kept, *naming)
        if (users := self._replayed(kept, skill)).keys() != passed.keys():
            return False
        runs = sum(users.values())
        waits = all(name in self.held for name in users)
        summary = f"Taken out of {listed(list(users))}."
        if runs:
            summary += f" With it, {counted(runs, 'episode')} of theirs replayed alike."
        evidence = Evidence(
            support=max(users.values()),
            summary=summary,
            verified_by="recordings" if runs else None,
            lacks="it comes into use when a rewrite that calls it is approved" if waits else None,
        )
        skill = replace(skill, evidence=evidence)
        rewrites = {name: self._rewritten(kept, skill, name) for name in users}
        self.skills |= rewrites | {skill.name: skill}
        self.plan.rewrites |= rewrites
        self.plan.extractions.append(PlannedExtraction(skill, key, kept.saving, users))
        return True

    def _replayed(self, fragment: CodeFragment, new: Skill) -> dict[str, int]:
        """Return the users that may be rewritten, each with the number of its episodes."""
        passed, before = {}, Catalogue(self.skills.values())
        for name in fragment.skills:
            after = Catalogue([*self.skills.values(), new, self._rewritten(fragment, new, name)])
            runs = [(old, case) for case in self.cases if (old := self._run(before, case, name))]
            if changed := [case for old, case in runs if self._run(after, case, name) != old]:
                self.plan.left[name] = (
                    f"rewritten, it differs on {counted(len(changed), 'episode')}"
                )
            elif runs or name in self.held:
                passed[name] = len(runs)
            else:
                self.plan.left[name] = "it has no episode to replay here"
        return passed

    def _run(self, catalogue: Catalogue, case: ProgramCase, name: str) -> object:
        """Return what a stored test does, if it reaches this skill."""
        scope, tools = case.run.scope, tools_in([case.run], catalogue)
        entry = catalogue.resolve(case.call.name, scope)
        linked = entry and link(entry, catalogue, scope, tools)
        if not linked or name not in (s.name for s in (linked.skill, *linked.skills.values())):
            return None
        tools.update(linked.missing)  # of a branch that this episode did not take
        outcome = self.bench.run(link(linked.skill, catalogue, scope, tools), case, tools)
        answer = outcome.answer if outcome.verdict == "right" else None
        return outcome.verdict, answer, [call.key for call in outcome.made]

    def _as_skill(self, fragment: CodeFragment, name: str, description: str) -> Skill:
        source = fragment_source(fragment, function_name(name), description)
        body = f"The program is in [{FILE_NAME}]({FILE_NAME}). Other skills call it."
        files = {"SKILL.md": skill_markdown(name, description, body), FILE_NAME: source.encode()}
        labels = set.intersection(*(set(self.skills[n].scope.items()) for n in fragment.skills))
        return Skill(name, description, "program", files, REFACTORING, dict(sorted(labels)))

    def _rewritten(self, fragment: CodeFragment, new: Skill, name: str) -> Skill:
        source = user_source(fragment, function_name(new.name), name)
        return replace(
            self.skills[name], files={**self.skills[name].files, FILE_NAME: source.encode()}
        )


def _is_worthwhile(fragment: CodeFragment) -> bool:
    return fragment.is_sound and fragment.saving >= MIN_SAVING


def _size(skill: Skill) -> int:
    return size(program_of(skill).tree.body)
