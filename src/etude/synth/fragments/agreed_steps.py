"""Learning the steps whose trigger is assent: "when the user has agreed to this, make that write".

The agent's statement takes the place of a request. It gives the arguments (`stated_arguments`), and
must be like the examples' (`statements`). As with any step, there may be no counter-example: every
run that did not fail, and in which the step would write, made that write before the agent spoke.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache

from etude.dsl.functions import occurs
from etude.dsl.naming import is_identifier
from etude.dsl.terms import Expr, Term, expr, is_op, joined, walk
from etude.episodes.episode import Call, call_key
from etude.runtime.preconditions import as_structure, given_in
from etude.runtime.read_ahead import read_ahead
from etude.runtime.statements import form_of
from etude.skills.pipeline import Pipeline, RecordShape, Step, with_steps
from etude.synth.arguments.targets import UNEXPLAINED, gives
from etude.synth.fragments.decisions import RecordedDecision
from etude.synth.fragments.stated_arguments import (
    explain_stated,
    record_of,
    rows_for,
    table_for,
)
from etude.synth.fragments.stated_values import STATEMENT
from etude.synth.fragments.statements import Agreement, is_always_stated, labels_of, statement_of
from etude.synth.fragments.steps import MAX_FAILED, MIN_TASKS, result_shapes, step_preconditions
from etude.synth.guards import learn_guard
from etude.synth.preconditions.bounds import amount_ranges
from etude.synth.preconditions.closed_sets import MAX_FORMS
from etude.synth.preconditions.expectations import expectations
from etude.synth.preconditions.observations import FEW_VALUES, ObservedWrite
from etude.synth.preconditions.shapes import shape_of
from etude.synth.values.column import MISSING
from etude.synth.values.table import Row, Table, value_in
from etude.text.assent import says_yes
from etude.text.values import is_distinctive

MAX_EXAMPLES = 120


class _NoStep(Exception):
    """The message says why a kind of write has no step."""


def learn_agreed_steps(
    decisions: Sequence[RecordedDecision], kinds: Collection[str] | None = None
) -> tuple[dict[str, Pipeline], list[str]]:
    """Return a pipeline for each kind of write that assent determines, and why others have none.

    With `kinds`, only those are tried.
    """
    agreements = defaultdict(list)
    for decision in decisions:
        point, writes = decision.point, decision.next_writes
        if not (decision.is_vouched_for and writes and point.statement):
            continue
        is_next = writes[0] in decision.ahead[0].calls and not writes[0].failed
        if is_next and (point.assent or says_yes(point.said[-1])):
            agreements[_kind_of(writes[0])].append(Agreement(decision, writes[0]))
    shapes = cache(lambda: result_shapes([d for d in decisions if d.is_vouched_for]))
    learned, refusals = {}, []
    for kind in sorted(agreements if kinds is None else agreements.keys() & kinds):
        examples = _single_actions(agreements[kind])
        if not _are_enough(examples):
            continue
        try:
            pipeline = _rule(examples, decisions)
            held = step_preconditions([example.decision for example in examples], shapes())
            pipeline = pipeline.model_copy(update={"preconditions": held})
            learned[kind] = _restrained(pipeline, [d for d in decisions if d.point.assent])
        except _NoStep as reason:
            refusals.append(f"{examples[0].write.name} is not made after a yes: {reason}.")
    return learned, refusals


def _kind_of(write: Call) -> str:
    """Return what is equal for writes with one tool, the same arguments and the same flags."""
    flags = {k: v if isinstance(v, bool) else None for k, v in write.arguments.items()}
    return f"after yes: {call_key(write.name, flags)}"


def _single_actions(examples: Sequence[Agreement]) -> list[Agreement]:
    """Return those in which the agent did just what it usually did, and each thing once."""
    plans = [tuple(write.name for write in e.decision.next_writes) for e in examples]
    counts = Counter(plan for plan in plans if len(set(plan)) == len(plan))
    usual = max(counts, key=counts.__getitem__, default=None)
    return [e for e, plan in zip(examples, plans, strict=True) if plan == usual][-MAX_EXAMPLES:]


def _are_enough(examples: Sequence[Agreement]) -> bool:
    return len({example.task for example in examples if example.point.assent}) >= MIN_TASKS


def _rule(examples: list[Agreement], decisions: Sequence[RecordedDecision]) -> Pipeline:
    """Return the pipeline for one kind of write, if the statements determine it."""
    tool = examples[0].write.name
    writes = [
        (decision.task, call)
        for decision in decisions
        for call in decision.ahead[0].calls
        if decision.point.policy.is_write(call.name)
    ]
    labels = labels_of(examples, [(task, call) for task, call in writes if call.name == tool])
    table = table_for(examples)
    arguments: dict[str, Term] = {}
    for name in examples[0].write.arguments:
        arguments[name] = explain_stated(table, examples, name, labels.get(name, {}))
        if UNEXPLAINED in walk(arguments[name]):
            raise _NoStep(f"the agent's statements do not determine its {name}")
    explained = [
        example
        for row, example in enumerate(examples)
        if all(gives(t, table, row, example.write.arguments[k]) for k, t in arguments.items())
    ]
    if not _are_enough(explained):
        raise _NoStep("too few of the agent's statements give all of its arguments")
    statement = statement_of(examples, explained, labels, {call.name for _, call in writes})
    if not statement:
        raise _NoStep("the agent's statements have no word for it in common")
    statement = statement.model_copy(update={"forms": dict(_forms(explained, arguments))})
    return Pipeline(statement=statement, steps=(_step(explained, arguments),))


def _forms(
    examples: Sequence[Agreement], arguments: dict[str, Term]
) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yield each text that is cut out of the statement with its forms, if it had only a few."""
    for name, term in arguments.items():
        values = [example.write.arguments[name] for example in examples]
        if _is_cut_out(term) and all(isinstance(value, str) for value in values):
            forms = Counter(map(form_of, values))
            if len(forms) <= MAX_FORMS and min(forms.values()) > 1:
                yield name, tuple(sorted(forms))


def _is_cut_out(term: Term) -> bool:
    """Return whether a term takes a piece of a text."""
    return any(part.op == "find" for part in walk(term))


def _step(examples: Sequence[Agreement], arguments: dict[str, Term]) -> Step:
    """Return the step, with what always held of its records as its preconditions."""
    table = Table(rows_for([example.point for example in examples]))
    # What the agent always did first may be a check that it relied on, even after the yes.
    common = set.intersection(*(set(example.point.references) for example in examples))
    checks = sorted(ref for ref in common if ref.op in ("called", "just_after"))
    tools = [check.name for check in checks if check.op == "called"]
    records = list(_records(tools, list(arguments.values()), table.rows))
    for record in records:
        table.add(record)
    when = joined("and", [expr("assented"), *checks])
    write = ObservedWrite(table, range(len(examples)), when, list(arguments.values()))
    expects = [*_always_said(table, examples, arguments), *expectations(write)]
    return Step(
        name="step",
        tool=examples[0].write.name,
        when=when,
        arguments=arguments,
        expects=tuple(dict.fromkeys(expects)),
        records=tuple(_shape(record, table.rows, examples) for record in records),
        amounts=amount_ranges([example.write for example in examples]),
    )


def _records(tools: Sequence[str], terms: Sequence[Term], rows: Sequence[Row]) -> Iterator[Expr]:
    """Yield the call of each tool that the write rests on, and the items chosen from them."""
    parts = list(dict.fromkeys(part for term in terms for part in walk(term)))

    def is_always_there(term: Expr) -> bool:
        return all(isinstance(value_in(term, row), dict) for row in rows)

    for tool in tools:
        chosen = [p for p in parts if p.op == "only" and p.args[0] == expr("calls", tool)]
        usable = list(filter(is_always_there, record_of(tool, rows)))
        usual = ([record for record in usable if record in parts] or usable)[:1]
        yield from list(filter(is_always_there, chosen)) or usual
    for part in parts:
        is_an_item = (
            part.op == "only" and part.args[1] != "call" and not is_op(part.args[0], "find")
        )
        if is_an_item and is_always_there(part):
            yield part


def _shape(record: Expr, rows: Sequence[Row], examples: Sequence[Agreement]) -> RecordShape:
    is_a_call = record.op == "get" or record.args[1] == "call"
    term = expr("get", record, "result") if is_a_call else record
    samples = (
        (example.task, as_structure(value_in(term, row)), given_in(row.known))
        for example, row in zip(examples, rows, strict=True)
    )
    return RecordShape(of=term, shape=shape_of(samples))


def _always_said(
    table: Table, examples: Sequence[Agreement], arguments: dict[str, Term]
) -> Iterator[Term]:
    """Yield checks that a value is in the statement, or came from the user, if it always was.

    The second is how an order is known to be this user's, where they gave their own id or address.
    It also shows where a text that is cut out of the statement ends.
    """
    terms = [term for term in arguments.values() if isinstance(term, Expr)]
    fields = [column for column in table.columns if not column.cost and is_op(column.term, "get")]
    varied = [field for field in fields if len(field.distinct) > FEW_VALUES]
    seen = set()
    for column in (*map(table.column_for, terms), *varied):
        if MISSING in column.values or (key := repr(column.values)) in seen:
            continue
        seen.add(key)
        if is_always_stated(column.values, examples):
            yield expr("states", STATEMENT, column.term)
        is_cut_out = _is_cut_out(column.term)
        is_personal = all(
            (is_identifier(column.name, v) and is_distinctive(v)) or (is_cut_out and type(v) is str)
            for v in column.values
        )
        pairs = zip(column.values, examples, strict=True)
        if is_personal and all(occurs(value, example.point.said) for value, example in pairs):
            yield expr("occurs", column.term, expr("said"))


def _restrained(pipeline: Pipeline, assents: Sequence[RecordedDecision]) -> Pipeline:
    """Return the pipeline, with a guard such as a limit if some runs contradict it."""
    right, contrary = _replayed(pipeline, assents)
    failed = sum(decision.episode.success is False for decision in right)
    if len({decision.task for decision in right}) < MIN_TASKS:
        raise _NoStep("too few of the agent's statements are alike")
    if failed > MAX_FAILED * len(right):
        raise _NoStep(f"{failed} of the {len(right)} runs that made it then failed")
    if not contrary:
        return pipeline
    table = Table(rows_for([decision.point for decision in (*right, *contrary)]))
    for step in pipeline.steps:
        for record in step.records if isinstance(step, Step) else ():
            if isinstance(record.of, Expr):
                table.add(record.of)
    guard = learn_guard(table, range(len(right)), range(len(right), len(table.rows)))
    tasks = len({decision.task for decision in contrary})
    if not guard or tasks < MIN_TASKS or not guard.is_shown_by(tasks):
        id = contrary[-1].episode.id
        raise _NoStep(
            f"in episode {id}, the agent did something else after such a yes. "
            f"If that was its mistake, run `etude episodes outcome {id} failure`"
        )
    return with_steps(
        pipeline, lambda s: s.model_copy(update={"expects": (*s.expects, guard.term)})
    )


def _replayed(
    pipeline: Pipeline, assents: Sequence[RecordedDecision]
) -> tuple[list[RecordedDecision], list[RecordedDecision]]:
    """Return the decisions at which it would write, by whether the agent did too."""
    right, contrary = [], []
    for decision in assents:
        if decision.instructions not in (pipeline.preconditions.instructions or ()):
            continue
        for call, _ in read_ahead(pipeline, decision.point):
            if call.key in (write.key for write in decision.next_writes):
                right.append(decision)
            elif decision.episode.success is not False:
                contrary.append(decision)
    return right, contrary
