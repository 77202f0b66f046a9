"""The warm start's examples: episodes, and the verified programs that came from them."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from etude.episodes.episode import Call, Episode
from etude.errors import EtudeError
from etude.learn.programs import plain
from etude.learn.programs.code import Functions, abstract, renamed
from etude.learn.programs.kinds import to_show
from etude.learn.programs.namespace import Namespace, program_skill
from etude.learn.programs.replies import Reader
from etude.learn.programs.signatures import of_calls
from etude.learn.tasks import NAME as COMPILER
from etude.lifecycle.active import runnable
from etude.lifecycle.admission import learned_by
from etude.llm.prompt_text import request_for
from etude.progress import Progress
from etude.runtime.codegen.function import as_python
from etude.runtime.dispatch import Dispatcher
from etude.runtime.runnable import PipelineMatch
from etude.runtime.sandbox.linker import Catalogue, link
from etude.skills.call_graph import pipeline_of, program_of
from etude.skills.program import function_name
from etude.skills.skill import Skill
from etude.store.database import Store
from etude.tools.policy import Policy
from etude.verify.cases import FAILURES, ProgramCase, load_suites
from etude.verify.postconditions import Bench

RUNS_OF_A_SKILL = 20


@dataclass(frozen=True)
class Pair:
    """In TRL's conversational prompt-completion format."""

    prompt: list[dict[str, str]]
    completion: list[dict[str, str]]


@dataclass(frozen=True)
class _Source:
    code: str
    cases: Sequence[ProgramCase]


def pairs_in(store: Store, policy: Policy, progress: Progress) -> tuple[list[Pair], list[str]]:
    """Return for each run an example of writing its program and of calling it, and what was left.

    A pair is kept only if `etude learn` would accept the program, and it replays that run.
    """
    sources = dict([*_pipelines(store, policy), *_programs(store)])
    pairs, left_out, bench = [], [], Bench(policy, store.settings.programs)
    for done, (name, source) in enumerate(sources.items()):
        progress("Making examples", done, len(sources))
        flaws = []
        for case in source.cases:
            try:
                pairs += _pairs(source, case, bench, store.settings.budget.prompt_tokens)
            except EtudeError as flaw:
                flaws.append(str(flaw).rstrip("."))
        if flaws:
            left_out.append(f"{name}: {len(flaws)} of {len(source.cases)} runs, as {flaws[0]}.")
    return pairs, left_out


def _pairs(source: _Source, case: ProgramCase, bench: Bench, tokens: int) -> list[Pair]:
    def pair(runs: Sequence[Episode], skills: Sequence[str], written: Functions) -> Pair:
        prompt = request_for(plain.question(runs, tools, skills, tokens)).chat
        return Pair(prompt, [{"role": "assistant", "content": plain.answer(written, call)}])

    kind = [other.run for other in source.cases]
    runs = [case.run, *(run for run in to_show([case.run, *kind]) if run is not case.run)]
    tools, reply = of_calls(c for run in kind for c in run.calls), plain.answer({}, case.call)
    functions, call = Reader(Namespace([], {}), tools).induced(source.code, reply, [], runs)
    skills = Catalogue(program_skill(name, code, {}) for name, code in functions.items())
    linked = link(skills.skills[call.name], skills, {}, tools.stubs)
    outcome = bench.run(linked, replace(case, call=call), tools.stubs)
    if outcome.verdict != "right":
        raise EtudeError(outcome.why)
    stub = abstract(functions[call.name]).source.strip()
    return [pair(runs, [], functions), pair([plain.only_asked(case.request)], [stub], {})]


def _pipelines(store: Store, policy: Policy) -> Iterator[tuple[str, _Source]]:
    with store.reading() as db:
        sources = {old.name: sorted(old.sources) for old in learned_by(db, COMPILER)}
        for skill in db.skills.load(state="active", form="pipeline"):
            ids = sources.get(skill.name, [])
            ids = random.Random(skill.name).sample(ids, min(len(ids), RUNS_OF_A_SKILL))
            if cases := list(_calls_of(skill, list(db.episodes.load(ids)), policy)):
                named = replace(skill, name=cases[0].call.name)
                yield skill.name, _Source(as_python(named, policy.is_write), cases)


def _calls_of(skill: Skill, runs: Sequence[Episode], policy: Policy) -> Iterator[ProgramCase]:
    name, dispatcher = function_name(skill.name), Dispatcher([runnable(skill)], policy)
    name += "_task" if name in pipeline_of(skill).tools else ""
    for run in runs:
        match = dispatcher.match(plain.only_asked(run.task).turns, run.scope)
        if isinstance(match, PipelineMatch):
            slots = {ref.name: value for ref, value in match.known.items() if ref.op == "slot"}
            arguments = {function_name(key): slots[key] for key in sorted(slots)}
            yield ProgramCase(Call(name=name, arguments=arguments), run)


def _programs(store: Store) -> Iterator[tuple[str, _Source]]:
    """Yield each program with those that it calls."""
    active = store.skills.load(state="active", form="program")
    for suite, cases in load_suites(store).items():
        namespace, entry = Namespace(active, cases[0].run.scope), cases[0].call.name
        if suite != FAILURES and entry in namespace.callable:
            called = [
                name
                for name in reversed(namespace.reached_from(entry))
                if name in namespace.callable
            ]
            code = "\n".join(renamed(program_of(namespace.callable[n]), n).source for n in called)
            yield namespace.callable[entry].name, _Source(code, cases[:RUNS_OF_A_SKILL])
