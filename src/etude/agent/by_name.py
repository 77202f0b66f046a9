"""Running a pipeline or a program by name."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass

from etude.agent.credits import Credits
from etude.agent.executor import CallExecutor, HandedBack
from etude.agent.skill_calls import call_skill
from etude.agent.solver import Solver
from etude.dsl.functions import Value
from etude.dsl.phrases import listed
from etude.episodes.episode import Call, Scope, applies, checked_scope
from etude.errors import EtudeError
from etude.lifecycle.journal import Journal
from etude.lifecycle.monitor import suspensions
from etude.lifecycle.occasions import at_task
from etude.runtime.arguments import check_arguments, parameters_of
from etude.runtime.sandbox.linker import Catalogue, Linked, link
from etude.runtime.stepper import Done, HandBack
from etude.skills.call_graph import pipeline_of
from etude.skills.program import function_name
from etude.skills.skill import Skill
from etude.store.database import Store
from etude.tools.effects import Confirm, Work, perform
from etude.tools.toolbox import Toolbox, format_call

WRITES_SHOWN = 10


@dataclass(frozen=True)
class NamedRun:
    result: Value
    calls: list[Call]


def run_by_name(
    solver: Solver,
    name: str,
    toolbox: Toolbox,
    arguments: Mapping[str, Value],
    scope: Scope | None = None,
) -> Value:
    toolbox.require_plain()
    if scope is not None and _takes_scope(solver.store, name):
        arguments, scope = {**arguments, "scope": scope}, None
    work = running(solver, name, toolbox, arguments, checked_scope(scope))
    return perform(work, solver.models).result


def running(
    solver: Solver,
    name: str,
    toolbox: Toolbox,
    arguments: Mapping[str, Value],
    scope: Scope,
    confirm: Confirm | None = None,
    key: str | None = None,
) -> Work[NamedRun]:
    """Run a skill and return its result and calls, or raise EtudeError if it stops.

    Whatever can be refused before the first call is refused then.
    """
    catalogue = solver.indexes.catalogue(solver.controls.read().policy)
    skill = chosen(solver.store, catalogue, name, scope)
    scope = {**scope, **skill.scope}
    check_arguments(skill, arguments)
    linked = link(skill, catalogue, scope, toolbox.functions)
    if linked.missing:
        raise EtudeError(_explain_missing(solver.store, catalogue, linked))
    task = f"{name} {sorted(arguments.items())!r}"
    journal = Journal(solver.store, key, task, scope) if key else None
    executor = CallExecutor(task, toolbox, solver.controls, journal, confirm)
    credits = Credits(solver.store, at_task("run", task, scope, key))
    pipeline = pipeline_of(skill) if skill.form == "pipeline" else None
    if change := pipeline and credits.misfit(skill.name, skill.version, pipeline, executor):
        raise EtudeError(f"{skill.name} is suspended, since {change}. No call was made.")
    credits.admits(skill.name, skill.version)
    work = call_skill(solver.store, linked, arguments, executor, scope)
    try:
        end = yield from credits.running(skill.name, executor, work)
    except (HandedBack, EtudeError) as stop:
        if isinstance(stop, EtudeError) and not executor.has_written:
            raise
        end = HandBack(str(stop).rstrip("."))
    credits.record()
    if isinstance(end, Done):
        return NamedRun(copy.deepcopy(end.result), executor.made)
    writes = [
        _describe_write(call) for call in executor.made if executor.policy.is_write(call.name)
    ]
    if len(writes) > WRITES_SHOWN:
        tools = listed(list(dict.fromkeys(w.partition("(")[0] for w in writes[WRITES_SHOWN:])))
        writes[WRITES_SHOWN:] = [f"{len(writes) - WRITES_SHOWN:,} more to {tools}"]
    raise EtudeError(
        f"{skill.name} stopped: {end.reason}. Writes already made: {listed(writes) or 'none'}."
    )


def chosen(store: Store, catalogue: Catalogue, name: str, scope: Scope) -> Skill:
    """Return the skill that a name means here. To name a skill is to stand in its scope."""
    named = catalogue.skills.get(name)
    if named and not applies(named.scope, {**named.scope, **scope}):
        raise EtudeError(f"{name} is only for {_labels(named.scope)}. Run it in that scope.")
    if skill := catalogue.resolve(name, {**named.scope, **scope} if named else scope):
        return skill
    if named or catalogue.answering(name):
        raise EtudeError(f"{_elsewhere(catalogue, name)}.")
    with store.reading() as db:
        skill, why = db.skills.find(name), suspensions(db).get(name)
    if why:
        raise EtudeError(f"{name} is suspended: {why}. `etude approve {name}` resumes it.")
    if skill.form not in ("pipeline", "program"):
        raise EtudeError(f"{name} is a {skill.form}, which is read and not run.")
    raise EtudeError(f"{name} is not active: its state is {skill.state}. See `etude show {name}`.")


def _takes_scope(store: Store, name: str) -> bool:
    skills = [s for s in store.skills.load(name=name) if s.form in ("pipeline", "program")]
    return any("scope" in parameters_of(skill) for skill in skills)


def _explain_missing(store: Store, catalogue: Catalogue, linked: Linked) -> str:
    stored = {function_name(skill.name): skill for skill in store.skills.load()}
    notes = []
    for name in linked.missing:
        skill = stored.get(name)
        if catalogue.answering(name) or (skill and skill.name in catalogue.skills):
            notes.append(_elsewhere(catalogue, name))
        elif skill:
            notes.append(f"{skill.name} is a {skill.state} {skill.form}, which cannot be called")
    verb = "was" if len(linked.missing) == 1 else "were"
    first = f"{linked.skill.name} needs {listed(linked.missing)}, which {verb} not given"
    advice = notes or ["Pass each as a tool (with --tools, on the command line)"]
    return f"{'. '.join([first, *advice])}. No call was made."


def _elsewhere(catalogue: Catalogue, name: str) -> str:
    scopes = [_labels(skill.scope) for skill in catalogue.answering(name)]
    if not scopes:
        return f"{name} has no implementation yet. Write one, or try `etude practise`"
    return f"{name} has no implementation in this scope, only for {listed(scopes[:5], 'or')}"


def _labels(scope: Scope) -> str:
    return " ".join(f"{label}={value}" for label, value in scope.items())


def _describe_write(call: Call) -> str:
    text = format_call(call)
    text = text if len(text) <= 120 else f"{text[:118]}…)"
    return f"{text} (which failed)" if call.failed else text
