"""Testing a program again when a skill that it calls has changed, by whatever way."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from etude.episodes.episode import Frozen
from etude.errors import EtudeError
from etude.runtime.sandbox.linker import Catalogue
from etude.runtime.sandbox.typecheck import skill_stub, type_errors
from etude.skills.call_graph import calls_among, program_of
from etude.skills.skill import PERSON, Evidence, Skill
from etude.store.database import Store
from etude.store.transaction import Transaction
from etude.tools.policy import Policy
from etude.verify.programs import retest
from etude.workdir.working_copy import changing_skills

KIND = "callees"


class Retest(Frozen):
    """What one version of a program was last tested with."""

    callees: dict[str, str]
    """The digest of each skill that it may reach."""
    read_only: tuple[str, ...]
    """For a later test by a command, which may not be told."""
    earlier: Evidence | None = None
    """If that test took it out of use, the evidence that it had before."""


def retest_callers(store: Store, policy: Policy) -> dict[str, list[str]]:
    """Retest each program whose callees have changed, and return its faults by its name.

    A learned program that fails becomes a candidate, until they change again and it passes.
    """
    with store.reading() as db:
        if (seen := db.skills.revision()) == db.skills.retested_revision():
            return {}
        programs = [skill for skill in db.skills.load(form="program") if skill.state != "retired"]
        if not programs:
            return {}
        active = [s for s in programs if s.state == "active"]
        catalogue = Catalogue([*active, *db.skills.load(state="active", form="pipeline")])
        tested = {
            at: Retest.model_validate(body) for at, body in db.versions.findings(KIND).items()
        }
    graph, found = calls_among([*programs, *catalogue.skills.values()]), {}
    for skill in programs:
        last = tested.get((skill.name, skill.version))
        callees = _reached(skill.name, graph, catalogue)
        is_watched = skill.state == "active" or (last and last.earlier)
        if not is_watched or callees == (last.callees if last else {}):
            continue
        read_only = policy.read_only or (last.read_only if last else ())
        faults = list(misfits(skill, catalogue))
        if skill.author != PERSON and not faults:
            faults = _failures(store, Policy(read_only), skill)
        now = Retest(callees=callees, read_only=read_only, earlier=last.earlier if last else None)
        with changing_skills(store, only=()) as db:
            _settle(db, skill, now, faults)
        if last or faults:
            found[skill.name] = faults
    store.skills.set_retested_revision(seen)
    return found


def misfits(skill: Skill, catalogue: Catalogue) -> Iterator[str]:
    """Yield the calls of a program that do not fit the skills that they reach, in any scope."""
    program = program_of(skill)
    loose = {name: f"def {name}(*a: Any, **k: Any) -> Any: ..." for name in program.callees}
    called = [(name, callee) for name in program.callees for callee in catalogue.answering(name)]
    # A learned skill gives way to a tool of its name, which a person's program may have meant.
    called = [pair for pair in called if skill.author != PERSON or pair[1].author == PERSON]
    own = set(type_errors(program, loose.values())) if called else set()
    for name, callee in called:
        stubs = loose | {name: skill_stub(name, callee)}
        for error in type_errors(program, stubs.values()):
            if error not in own:
                yield f"it does not fit {callee.name}: {error}"


def _reached(name: str, graph: Mapping[str, list[str]], catalogue: Catalogue) -> dict[str, str]:
    found = [name]
    for reached in found:
        found += [c for c in graph[reached] if c in catalogue.skills and c not in found]
    return {callee: catalogue.skills[callee].digest for callee in found[1:]}


def _failures(store: Store, policy: Policy, skill: Skill) -> list[str]:
    try:
        result = retest(store, policy, skill.name)
    except EtudeError as error:  # a cycle, or a tie between two implementations
        return [str(error).rstrip(".")]
    was_short = skill.state == "active" and skill.evidence and skill.evidence.lacks
    if not result or not result.lacks or (was_short and result.lacks == was_short):
        return []
    return [result.lacks]


def _settle(db: Transaction, skill: Skill, now: Retest, faults: list[str]) -> None:
    """Store the test's result, and demote or restore the skill, unless a person vouches for it."""
    head = db.versions.head(skill.name)
    if not head or head.version != skill.version:
        return
    if head.state_set_by != PERSON and skill.author != PERSON and (faults or now.earlier):
        earlier = now.earlier or skill.evidence or Evidence()
        lacks = f"since a skill that it calls changed, {faults[0]}" if faults else earlier.lacks
        db.versions.set_evidence(
            replace(skill, evidence=earlier.model_copy(update={"lacks": lacks}))
        )
        db.versions.move_head(head, replace(head, state="candidate" if faults else "active"))
        now = now.model_copy(update={"earlier": earlier if faults else None})
    db.versions.set_finding(skill.name, skill.version, KIND, now.model_dump(mode="json"))
