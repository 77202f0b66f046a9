"""A program that is in use is tested on what is new. If it fails, it is repaired or taken out."""

from collections.abc import Sequence

from etude.episodes.episode import Episode
from etude.learn.programs.bindings import Binder
from etude.learn.programs.code import renamed
from etude.learn.programs.namespace import Bundle
from etude.learn.programs.repair import ProgramVersion, Tests
from etude.learn.programs.workshop import Workshop
from etude.learn.programs.writer import ProgramWriter
from etude.skills.call_graph import implements, program_of
from etude.skills.program import function_name
from etude.tools.environment import Task
from etude.verify.cases import ProgramCase
from etude.verify.gate import ENOUGH_TASKS


def keep_up(
    shop: Workshop,
    suite: str,
    cases: Sequence[ProgramCase],
    failures: Sequence[ProgramCase],
    kinds: Sequence[Sequence[Episode]],
) -> None:
    first, keys = cases[0], {old.name: old.key for old in shop.learned[suite]}
    sources = {id for old in shop.learned[suite] for id in old.sources}
    kind = [run for alike in kinds if any(run.id in sources for run in alike) for run in alike]
    if shop.was_rehearsed(keys):  # An agent may reach the same end by other calls
        kind = []
    runs = list({run.id: run for run in [*(case.run for case in cases), *kind]}.values())
    grounds, tools = shop.grounds_for(first.request, runs)
    repairer = shop.repairer(suite, runs, tools, within=first.run.scope)
    namespace, reached = repairer.namespace, repairer.namespace.reached_from(first.call.name)
    own = {
        k: skill for k, skill in namespace.callable.items() if k in reached and skill.name in keys
    }
    if not own or not namespace.missing.keys().isdisjoint(reached):
        return
    repairer.bundle.names, repairer.bundle.keys = {k: skill.name for k, skill in own.items()}, keys
    functions = {called: renamed(program_of(skill), called) for called, skill in own.items()}
    names = {function_name(skill.name) for skill in own.values()}
    shown = [case for case in cases if case.is_seen]
    tests = Tests(
        first,
        grounds,
        Binder(repairer.entry(functions, first.call), cases, shop.models, first.run.id, tools),
        shop.bench,
        seen={key for case in shown for key in (shop.bench.task_in(case.ground), case.request)},
        failures=[case for case in failures if case.call.name in names],
    )
    best = old = repairer.tested(functions, tests)
    if shop.models:
        best = repairer.repaired(
            old, tests, ProgramWriter(shop.models, namespace, tools, [first.run, *kind[-1:]])
        )
    # Evidence from an environment is not replaced by that of a replay.
    is_fresher = isinstance(grounds[0], Task) or not shop.was_rehearsed(keys)
    is_news = best.is_admitted and (best is not old or is_fresher)
    if not (is_news and shop.hand_in(repairer.bundle, best, best.skills, sources)):
        _take_out_if_wrong(shop, repairer.bundle, old, sources)
    if best.crashes and old.is_admitted:
        cause = best.crashes[0].why
        shop.findings.refusals.append(f"{first.call.name} crashed, and is not repaired: {cause}.")


def _take_out_if_wrong(
    shop: Workshop, bundle: Bundle, old: ProgramVersion, sources: set[str]
) -> None:
    if not _is_disproved(old):
        return
    # A composite may still be right on other sites, and cannot run here without these.
    failing = [skill for skill in old.skills if implements(skill)] or old.skills
    shop.hand_in(bundle, old, failing, sources)
    shop.findings.refusals += [
        f"{skill.name} stays in use, as a person edited it, but {old.evidence[skill.name].lacks}."
        for skill in failing
        if skill.name in shop.held
    ]


def _is_disproved(version: ProgramVersion) -> bool:
    """Return whether a test refutes it. Tests that went with their episodes disprove nothing."""
    fault, tests = version.fault, len(version.proof.outcomes)
    if version.is_admitted or not fault or fault.case.is_failure:
        return False
    return fault.verdict != "right" or tests > ENOUGH_TASKS
