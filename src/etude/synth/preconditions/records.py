"""The shapes of the records that a write rests on."""

from collections.abc import Collection, Sequence

from etude.dsl.functions import Value
from etude.dsl.terms import PICKS, field_name, is_op, walk
from etude.runtime.preconditions import as_structure, given_in
from etude.skills.pipeline import RecordShape, Step
from etude.synth.preconditions.memberships import rows_named
from etude.synth.preconditions.shapes import shape_of
from etude.synth.preconditions.significance import MIN_SUPPORT
from etude.synth.values.column import MISSING
from etude.synth.values.table import Rows, Table


def record_shapes(
    table: Table, rows: Rows, step: Step, tasks: Sequence[str], mixed: Collection[str]
) -> tuple[RecordShape, ...]:
    """Return the shapes of the results and items that the write rests on, as they were before it.

    A tool's results as a whole may be far more varied: an order is read again once it is refunded.
    `mixed` names the steps whose tool also answered at other times. `tasks` is by example.
    """
    if len({tasks[table.rows[row].example] for row in rows}) < MIN_SUPPORT:
        return ()
    # A threshold stands in one place, so that a person can move it.
    tested = (part.args[0] for part in walk(step.when) if part.op == "above")
    limited = {field_name(part) for term in tested for part in walk(term)}
    found = []
    named = rows_named(table, rows, list(step.arguments.values()))
    for column in (*table.objects, *table.lists, *table.columns, *named):
        term, values = column.term, [column.values[row] for row in rows]
        is_an_item = is_op(term, "item", "record_in", *PICKS) and all(map(_is_a_record, values))
        is_mixed = is_op(term, "result") and term.name in mixed
        is_among_others = term.op != "only" or term.args[2] is not True
        if (is_mixed or (is_an_item and is_among_others)) and not any(v is MISSING for v in values):
            samples = []
            for row, value in zip(rows, values, strict=True):
                example, known, _ = table.rows[row]
                samples.append((tasks[example], as_structure(value), given_in(known)))
            shape = shape_of(samples)
            for path in (path for path in shape if path.rpartition(".")[2] in limited):
                shape[path] = shape[path].model_copy(update={"range": None, "age": None})
            found.append(RecordShape(of=term, shape=shape))
    return tuple({record.of: record for record in found}.values())


def _is_a_record(value: Value) -> bool:
    return isinstance(value, dict) or (isinstance(value, str) and " " in value)
