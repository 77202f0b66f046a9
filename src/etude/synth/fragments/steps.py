"""Learning single steps: "when a result shows this, make that write".

Runs that are never alike as wholes can still share these. A rule must have no counter-example: in
every run that did not fail, the agent made the write before it next spoke. It must also be what the
agent was answering to, so the sign names what the write acts on, and the write soon followed.
A sign is one thing that the latest result shows, such as a line or a field with its value.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from etude.dsl.functions import OMITTED, occurs
from etude.dsl.terms import Expr, Term, expr, joined, negation, walk
from etude.episodes.episode import Call, call_key
from etude.runtime.read_ahead import fits_setting
from etude.skills.pipeline import Pipeline, Step
from etude.skills.preconditions import Preconditions, Shape
from etude.skills.request import Asides
from etude.synth.arguments.search import explain
from etude.synth.arguments.targets import UNEXPLAINED
from etude.synth.costs import MIN_TASKS_SHARING
from etude.synth.fragments.decisions import RecordedDecision, tasks_with_each
from etude.synth.preconditions.bounds import amount_ranges
from etude.synth.preconditions.definitions import commonest, templates_for
from etude.synth.preconditions.shapes import ObservedRun, shapes_of
from etude.synth.requests.asides import setting_of
from etude.synth.values.table import Row, Table
from etude.text.stemming import singular, stems
from etude.text.tokens import name_words
from etude.text.values import is_distinctive

MIN_TASKS = MIN_TASKS_SHARING
MIN_COMPANY = 2
MAX_DELAY = 2
MIN_PROMPT_SHARE = 0.5
"""Of the runs that showed the sign, those in which it was among the agent's next two writes."""
MAX_BASE_RATE = 0.8
"""A write that more of the tasks make needs no sign, so no sign is what calls for it."""
MAX_FAILED = 0.5
MAX_TRIGGERS = 4


class StepExample(NamedTuple):
    decision: RecordedDecision
    write: Call | None


def kind_of_write(call: Call) -> str:
    """Return what is equal for writes that differ only in ids and amounts."""
    plain = {k: v for k, v in call.arguments.items() if isinstance(v, str | bool)}
    return call_key(
        call.name, {k: v for k, v in plain.items() if not is_distinctive(v) or "_" in str(v)}
    )


def learn_steps(decisions: Sequence[RecordedDecision]) -> dict[str, Pipeline]:
    """Return a pipeline for each kind of write that has a rule."""
    after_results = [
        decision
        for decision in decisions
        if decision.point.latest and len(decision.point.said) == 1
    ]
    showing = defaultdict(list)
    for decision in after_results:
        for sign in decision.point.shown:
            showing[sign].append(decision)
    # Only a sign that came just before a write can be its trigger.
    prompted: defaultdict[str, defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for decision in after_results:
        if not decision.is_vouched_for:
            continue
        for write in decision.next_writes[:MAX_DELAY]:
            for sign in decision.point.shown:
                if _is_about(sign, write):
                    prompted[kind_of_write(write)][sign].add(decision.task)
    requests = list({(decision.task, decision.episode.task) for decision in decisions})
    common = {
        p for p, some in showing.items() if len({decision.task for decision in some}) >= MIN_TASKS
    }
    learned = {}
    for kind, signs in sorted(prompted.items()):
        triggers = {p: showing[p] for p in sorted(signs) if len(signs[p]) >= MIN_TASKS}
        if triggers and (pipeline := _rule(kind, triggers, after_results, requests, common)):
            learned[kind] = pipeline
    return learned


def _is_about(sign: str, write: Call) -> bool:
    """Return whether a sign names what a write acts on. Any other may fit a few tasks by luck."""
    subject = [singular(word) for word in name_words(write.name.rpartition("__")[2])[1:]]
    return 2 * len(set(subject).intersection(stems(sign))) >= max(len(subject), 1)


def _rule(
    kind: str,
    triggers: dict[str, list[RecordedDecision]],
    decisions: Sequence[RecordedDecision],
    requests: Sequence[tuple[str, str]],
    common: set[str],
) -> Pipeline | None:
    """Return the pipeline for one kind of write, or None if no sign is a sound trigger for it."""
    writing = {
        decision.episode.task
        for decision in decisions
        if decision.is_vouched_for and _write(decision, kind)
    }
    setting = setting_of(writing, requests)
    at_home = {text for _, text in requests if fits_setting(text, setting)}
    vouched = [
        decision
        for decision in decisions
        if decision.is_vouched_for and decision.episode.task in at_home
    ]
    tasks = {decision.task for decision in vouched}
    if len({decision.task for decision in vouched if _write(decision, kind)}) > MAX_BASE_RATE * len(
        tasks
    ):
        return None
    sound = {
        sign: cases
        for sign, showing in triggers.items()
        if (
            cases := _cases_if_sound(
                kind, [decision for decision in showing if decision.episode.task in at_home]
            )
        )
    }
    signs = list(_covering(sound))
    shown = list(dict.fromkeys(case.decision for sign in signs for case in sound[sign]))
    # A sign may mean something else in other company, as "no data" does beside "no signal".
    at_once = [decision for decision in shown if _write(decision, kind) in decision.ahead[0].calls]
    beside = tasks_with_each((decision.task, decision.point.shown) for decision in at_once)
    company = {sign for sign in beside if len(beside[sign]) >= MIN_COMPANY} & common
    signs = [sign for sign in signs if sign in company]
    pipeline = _pipeline(kind, signs, company, shown, setting) if signs else None
    return pipeline and pipeline.model_copy(
        update={"preconditions": step_preconditions(shown, result_shapes(vouched))}
    )


def result_shapes(vouched: Sequence[RecordedDecision]) -> dict[str, Shape]:
    """Return the shapes of the results in these decisions' runs."""
    episodes = {id(decision.episode): decision for decision in vouched}.values()
    runs = [ObservedRun(d.task, d.episode.task, d.point.today, d.episode.calls) for d in episodes]
    return shapes_of(runs)


def step_preconditions(
    cases: Sequence[RecordedDecision], shapes: dict[str, Shape]
) -> Preconditions:
    """Return those shapes, with what the cases' agents were told."""
    instructions = tuple(sorted({decision.instructions for decision in cases}))
    tools = {write.name: True for decision in cases for write in decision.next_writes[:1]}
    described = [(decision.task, decision.episode) for decision in cases if decision.episode.tools]
    descriptions = commonest(templates_for(described, tools))
    return Preconditions(results=shapes, instructions=instructions, descriptions=descriptions)


def _cases_if_sound(kind: str, showing: Sequence[RecordedDecision]) -> list[StepExample]:
    """Return the first time in each run that a sign was shown, unless it is no rule."""
    due = [
        decision for decision in showing if kind not in map(kind_of_write, decision.point.writes)
    ]
    first = list({id(decision.episode): decision for decision in reversed(due)}.values())[::-1]
    cases = [StepExample(decision, _write(decision, kind)) for decision in first]
    if any(write is None for decision, write in cases if decision.episode.success is not False):
        return []
    made = [case for case in cases if case.write]
    vouched = [case for case in made if case.decision.is_vouched_for]
    failed = sum(case.decision.episode.success is False for case in made)
    prompt = sum(case.write in case.decision.next_writes[:MAX_DELAY] for case in vouched)
    is_sound = (
        len({case.decision.task for case in vouched}) >= MIN_TASKS
        and prompt >= MIN_PROMPT_SHARE * len(vouched)
        and failed <= MAX_FAILED * len(made)
    )
    return vouched if is_sound else []


def _covering(sound: dict[str, list[StepExample]]) -> Iterator[str]:
    """Yield the signs that cover the most cases, each adding some that the others miss."""
    left = {sign: {case.decision for case in cases} for sign, cases in sound.items()}
    for _ in range(MAX_TRIGGERS):
        best = max(sorted(left), key=lambda sign: len(left[sign]), default=None)
        if best is None or not left[best]:
            return
        yield best
        left = {sign: own - left[best] for sign, own in left.items()}


def _pipeline(
    kind: str,
    signs: Collection[str],
    company: Collection[str],
    cases: Sequence[RecordedDecision],
    setting: Asides,
) -> Pipeline | None:
    """Return the step that writes when a result shows one of `signs`, or None if unexplained."""
    writes = [call for decision in cases if (call := _write(decision, kind))]
    called = set.intersection(*({call.name for call in decision.point.calls} for decision in cases))
    table = Table([Row(at, decision.point.references) for at, decision in enumerate(cases)])
    for tool in sorted(called):
        table.add(expr("get", expr("earlier", tool), -1))
    table.add(expr("get", expr("said"), 0))
    arguments: dict[str, Term] = {}
    for name in dict.fromkeys(name for call in writes for name in call.arguments):
        targets = {at: call.arguments.get(name, OMITTED) for at, call in enumerate(writes)}
        arguments[name] = explain(table, targets, name, cases=1)
        if UNEXPLAINED in walk(arguments[name]):
            return None
    # What the agent always did first may be a check that it relied on.
    checks = [expr("called", tool) for tool in sorted(called)]
    trigger = joined("or", [expr("shows", sign) for sign in signs])
    request = expr("get", expr("said"), 0)
    named = [  # The model may have read another record than the one that was asked about
        expr("occurs", term, request)
        for name, term in arguments.items()
        if isinstance(term, Expr) and all(_names(case, _write(case, kind), name) for case in cases)
    ]
    is_once = all(call.name != writes[0].name for case in cases for call in case.point.calls)
    once = [negation(expr("called", writes[0].name))] if is_once else []
    step = Step(
        name="step",
        tool=writes[0].name,
        when=joined("and", [trigger, *checks]),
        arguments=arguments,
        expects=(expr("among", expr("shown"), expr("list", *sorted(company))), *named, *once),
        amounts=amount_ranges(writes),
    )
    return Pipeline(setting=setting, steps=(step,))


def _names(decision: RecordedDecision, write: Call | None, argument: str) -> bool:
    """Return whether the request gives this argument of the write."""
    value = write.arguments.get(argument) if write else None
    return is_distinctive(value) and occurs(value, decision.episode.task)


def _write(decision: RecordedDecision, kind: str) -> Call | None:
    done = (call for call in decision.next_writes if not call.failed)
    return next((call for call in done if kind_of_write(call) == kind), None)
