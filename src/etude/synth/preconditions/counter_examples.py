"""Learning from counter-examples: runs that a pipeline would take up, and get wrong.

The agent wrote something else there, asked first, refused, or failed. If something simple sets
those runs apart from the examples, the pipeline hands back wherever that holds.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice

from etude.dsl.evaluate import PENDING
from etude.dsl.terms import Expr, Term, expr, is_op, walk
from etude.runtime.checks import leaves
from etude.runtime.stepper import WriteSituation, before_writes
from etude.skills.pipeline import Pipeline, Step, steps_in, with_steps
from etude.synth.arguments.selections import remember_choices
from etude.synth.costs import AGE, MIN_TASKS_SHARING, THRESHOLD
from etude.synth.guards import learn_guard
from etude.synth.preconditions.closed_sets import is_label
from etude.synth.preconditions.observations import at_most
from etude.synth.preconditions.ranges import is_counter
from etude.synth.values.table import Row, Table
from etude.text.stemming import stems
from etude.tools.policy import Policy
from etude.verify.replay import Replay

MAX_COST = 3
MAX_ROWS = 120
MIN_SHARE_EXPLAINED = 0.25
"""A word is reserved only if this share of the wrong tasks had it."""

_EVIDENCE = ("slot", "result", "item", "today")


def guarded_against(
    pipeline: Pipeline, right: Sequence[Replay], wrong: Mapping[str, Replay], policy: Policy
) -> Pipeline:
    """Return the pipeline with what keeps it from going wrong. `wrong` is by task."""
    assert pipeline.request
    reserved = _reserved_words(right, wrong)
    if reserved:
        request = pipeline.request.model_copy(update={"reserved": tuple(sorted(reserved))})
        pipeline = pipeline.model_copy(update={"request": request})
    left = [trial for trial in wrong.values() if reserved.isdisjoint(_slot_words(trial))]
    return _restrained(pipeline, right, left, policy, _what_sets_apart)


def kept_away_from(
    pipeline: Pipeline, right: Sequence[Replay], wrong: Sequence[Replay], policy: Policy
) -> Pipeline:
    """Return the pipeline, handing back wherever a wrong run lay beyond all the right ones.

    One run makes no rule, so this explains nothing and must come after the gate. But each such
    bound costs only the rare task that is beyond every example too.
    """
    return _restrained(pipeline, right, wrong, policy, _beyond_the_right)


def _restrained(
    pipeline: Pipeline,
    right: Sequence[Replay],
    wrong: Sequence[Replay],
    policy: Policy,
    conditions: Callable[[Table, range, range], Iterable[Term]],
) -> Pipeline:
    """Return the pipeline with the conditions that a table of right and wrong writes gives."""
    before_wrong = [situation for trial in wrong for situation in _situations(trial, policy)[-1:]]
    before_right = [
        situation for trial in right[:MAX_ROWS] for situation in _situations(trial, policy)
    ]
    reads = (step for step in steps_in(pipeline.steps) if not policy.is_write(step.tool))
    keys = (part for read in reads for term in read.arguments.values() for part in walk(term))
    # What a record is looked up by is an id, and ids set any two groups apart by their size.
    looked_up = {part for part in keys if part.op == "slot"}

    def restrain(step: Step) -> Step:
        yes, no = (
            [s for s in some if s.step.name == step.name] for some in (before_right, before_wrong)
        )
        if not yes or not no:
            return step
        table = _table_of(step, yes, no, looked_up)
        found = conditions(table, range(len(yes)), range(len(yes), len(table.rows)))
        return step.model_copy(update={"expects": tuple(dict.fromkeys([*step.expects, *found]))})

    return with_steps(pipeline, restrain)


def _reserved_words(right: Sequence[Replay], wrong: Mapping[str, Replay]) -> set[str]:
    """Return the words that slots keep taking from requests for another task, by greedy cover."""
    ours = {word for trial in right for word in _slot_words(trial)}
    tasks = defaultdict(set)
    for task, trial in wrong.items():
        for word in _slot_words(trial) - ours:
            tasks[word].add(task)
    reserved: set[str] = set()
    fewest = max(MIN_TASKS_SHARING, MIN_SHARE_EXPLAINED * len(wrong))
    while tasks:
        best = max(sorted(tasks), key=lambda word: len(tasks[word]))
        if len(tasks[best]) < fewest:
            break
        reserved.add(best)
        covered = tasks.pop(best)
        tasks = defaultdict(set, {word: own - covered for word, own in tasks.items()})
    return reserved


def _slot_words(trial: Replay) -> set[str]:
    assert trial.match
    values = [value for ref, value in trial.match.known.items() if ref.op == "slot"]
    return {word for _, value in leaves(values) for word in stems(str(value)) if word.isalpha()}


def _situations(trial: Replay, policy: Policy) -> list[WriteSituation]:
    assert trial.match
    return before_writes(trial.match.skill.pipeline, trial.match.known, trial.made, policy)


def _table_of(
    step: Step,
    yes: Sequence[WriteSituation],
    no: Sequence[WriteSituation],
    looked_up: Collection[Term],
) -> Table:
    """Return what was known before each right write, and then before each wrong one."""
    rows = [
        Row(at, {ref: value for ref, value in situation.known.items() if value is not PENDING})
        for at, situation in enumerate((*yes, *no))
    ]
    table = Table(rows)
    for reference in dict.fromkeys(ref for row in rows for ref in row.known if ref.op in _EVIDENCE):
        if reference in looked_up or not any(reference in situation.known for situation in no):
            continue
        table.add(reference)
    for term in step.arguments.values():
        remember_choices(table, term)
    return table


def _what_sets_apart(table: Table, right: range, wrong: range) -> list[Term]:
    """Return a simple condition that held before each right write and no wrong one, if any does."""
    if len(wrong) < 2:
        return []
    guard = learn_guard(table, right, wrong)
    most = MAX_COST if len(wrong) >= MIN_TASKS_SHARING else THRESHOLD + AGE
    if guard and guard.cost <= most and expr("request") not in walk(guard.term):
        return [guard.term]
    return list(islice(_labels_of_only_the_wrong(table, right, wrong), 1))


def _beyond_the_right(table: Table, right: range, wrong: range) -> Iterator[Term]:
    """Yield a bound on each amount or age that some wrong run passed, and each label of its own."""
    for row in wrong:
        yield from _labels_of_only_the_wrong(table, right, range(row, row + 1))
    for column in table.columns:
        seen = [number for row in right if (number := column.numbers[row]) is not None]
        odd = [number for row in wrong if (number := column.numbers[row]) is not None]
        is_plain = column.cost <= AGE and is_op(column.term, "slot", "get", "days_between")
        if (
            is_plain
            and column.is_amount
            and odd
            and len(seen) == len(right)
            and not is_counter(seen)
        ):
            if max(odd) > max(seen):
                yield at_most(column.term, max(seen))
            if min(odd) < min(seen):
                yield at_most(min(seen), column.term)


def _labels_of_only_the_wrong(table: Table, right: range, wrong: range) -> Iterator[Expr]:
    """Yield a test against each label that all the wrong runs had, and no right one."""
    for column in table.columns:
        label, labels = column.values[wrong[0]], {column.meanings[row] for row in wrong}
        is_shared = not column.cost and len(labels) == 1 and isinstance(label, str)
        is_new = labels.isdisjoint(column.meanings[row] for row in right)
        is_closed = column.is_category or len(wrong) > 1
        if is_shared and is_new and is_closed and is_label(label) and column.gaps.isdisjoint(right):
            yield expr("not", expr("equal", column.term, label))
