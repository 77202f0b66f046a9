"""Explaining the arguments of a write that the user agreed to.

The search is the usual one. What is new is its table, whose records are chosen by the statement,
and its standard: a term need not fit every example, since a statement may say too little or too
much. It is the whole step, with its checks of the statement, that may never be wrong.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import islice

from etude.dsl.functions import occurs, same
from etude.dsl.naming import is_identifier, states
from etude.dsl.terms import Expr, Term, expr, is_op, joined, substitute, walk
from etude.runtime.decision_point import DecisionPoint
from etude.runtime.statements import label_of
from etude.synth import costs
from etude.synth.arguments.search import best_guess, explain
from etude.synth.arguments.targets import UNEXPLAINED, Targets
from etude.synth.fragments.stated_values import MAX_WORDINGS, STATEMENT, by_place, first_present
from etude.synth.fragments.statements import Agreement
from etude.synth.values.column import MISSING, Column, is_scalar
from etude.synth.values.table import Row, Table, value_in

MAX_NAMINGS = 2
"""A record that the statement names, and then an item in that record."""
WRONG_COST = 2
"""In the examples that a term gets right."""
MIN_COVERAGE = 0.5
"""Of the replies that were only assent, those for which a term must give the argument."""


def rows_for(points: Sequence[DecisionPoint]) -> list[Row]:
    return [Row(at, p.references | p.references_of_reply) for at, p in enumerate(points)]


def named_one(items: Term, noun: str) -> Expr:
    """Return the term for the one item of a list that the statement is about."""
    return expr("only", expr("named", items, STATEMENT), noun, True)


def record_of(tool: str, rows: Sequence[Row]) -> list[Expr]:
    """Return the call that the statement names, and the latest call if that is ever another."""
    named, latest = named_one(expr("calls", tool), "call"), expr("get", expr("calls", tool), -1)
    differ = any(value_in(named, row) is not value_in(latest, row) for row in rows)
    return [named, latest] if differ else [named]


def table_for(examples: Sequence[Agreement]) -> Table:
    """Return the table of what the statements name, in the tools that most examples called."""
    table = Table(rows_for([example.point for example in examples]))
    table.add(STATEMENT)
    called = Counter(tool for example in examples for tool in example.point.records)
    for tool in sorted(called):
        if called[tool] >= MIN_COVERAGE * len(examples):
            for record in record_of(tool, table.rows):
                part = Table(table.rows)  # Each record gets the full number of columns
                _add_record(part, record)
                table.own += part.own
                table.own_lists += part.own_lists
                table.own_objects += part.own_objects
    return table


def _add_record(table: Table, record: Expr) -> None:
    """Add a record's fields and, from each of its lists, the items that the statement names."""
    table.add(record)
    for whole in table.own_lists:  # It grows as items are added
        namings = sum(part.op == "named" for part in walk(whole.term))
        if (
            whole.cost
            or namings >= MAX_NAMINGS + is_op(record, "only")
            or is_op(whole.term, "flat")
        ):
            continue
        inner = table.items(whole)
        noun = "item" if whole.name == "result" else inner.item
        table.add(named_one(whole.term, noun), costs.CHOSEN_ITEM)
        chosen = table.column_for(expr("named", whole.term, STATEMENT))
        for field in (field for field in inner.own if field.is_identity and not field.cost):
            values = table.column_for(expr("each", chosen.term, inner.item, True, field.term))
            table.own_lists.append(Column(values.term, values.values, costs.CHOSEN_ITEM))


def explain_stated(
    table: Table, examples: Sequence[Agreement], name: str, labels: Mapping[str, tuple[str, ...]]
) -> Term:
    """Return the term that gives an argument most often, and wrongly least after plain assent.

    After a reply that says more, the agent may have had reason to pass something else. Records and
    labels are tried before the statement's own text, since a record can be checked.
    """
    targets = {at: example.write.arguments[name] for at, example in enumerate(examples)}
    plain = {at: targets[at] for at, example in enumerate(examples) if example.point.assent}

    @cache
    def score(term: Term) -> int:
        values = [value_in(term, row) for row in table.rows]
        right = {at for at in targets if same(values[at], targets[at])}
        wrong = [at for at in plain.keys() - right if values[at] is not MISSING]
        picks = (part for part in walk(term) if part.op in ("first", "last"))
        is_by_position = any(not is_op(pick.args[0], "find") for pick in picks)
        if is_by_position or len(plain.keys() & right) < MIN_COVERAGE * len(plain):
            return 0
        return max(len(right) - WRONG_COST * len(wrong), 0)

    # Which of two records was read last is an accident, so the statement's words come first.
    if chosen := next(filter(score, _among_several(table, examples, plain)), None):
        return chosen
    copies = [
        *_copies(table, targets, plain, name),
        *islice(filter(score, _labels(targets, labels)), 1),
    ]
    if score(best := max(copies, key=score, default=UNEXPLAINED)):
        return joined(
            "agree", [term for term in dict.fromkeys(copies) if score(term) == score(best)]
        )
    recorded = sum(
        is_identifier(name, value) and occurs(value, examples[at].point.records)
        for at, value in plain.items()
    )
    if recorded >= MIN_COVERAGE * len(plain) or not all(map(is_scalar, plain.values())):
        return UNEXPLAINED
    worked_out = max(_by_wording(table, plain, name), by_place(table.rows, plain), key=score)
    return worked_out if score(worked_out) else UNEXPLAINED


def _among_several(table: Table, examples: Sequence[Agreement], targets: Targets) -> Iterator[Term]:
    """Yield terms for the id of one of several records that the statement names.

    In "from M1 to M2", only the words around an id tell the sender from the recipient.
    """
    tools = sorted({tool for example in examples for tool in example.point.records})
    lists = [table.column_for(expr("calls", tool)) for tool in tools]
    lists += [whole for whole in table.own_lists if not whole.cost and is_op(whole.term, "get")]
    stated = cache(lambda: by_place(table.rows, targets))
    for whole in lists:
        inner = table.items(whole)
        for field in (field for field in inner.own if not field.cost):
            quoted = defaultdict(set)
            for row, value in zip(inner.rows, field.values, strict=True):
                if is_identifier(field.name, value) and states(row.known[STATEMENT], value):
                    quoted[row.parent].add(value)
            rivalled = [
                at for at in targets if len(quoted[at]) > 1 and targets[at] in [*quoted[at]]
            ]
            if len(rivalled) >= MIN_COVERAGE * len(targets):
                chosen = expr("only", whole.term, inner.item, expr("equal", field.term, stated()))
                yield substitute(field.term, expr("item", inner.item), chosen)


def _copies(table: Table, targets: Targets, plain: Targets, name: str) -> Iterator[Term]:
    """Yield an explanation for each set of rows in which a column, or one value, is the target."""
    first = next(iter(plain.values()))
    subsets = [tuple(row for row, target in targets.items() if same(target, first))]
    for column in (*table.columns, *table.lists, *table.objects):
        subsets.append(tuple(row for row in targets if same(column.values[row], targets[row])))
    for rows in dict.fromkeys(subsets):
        if len(plain.keys() & rows) >= MIN_COVERAGE * len(plain):
            yield explain(table, {row: targets[row] for row in rows}, name, cases=1)


def _labels(targets: Targets, labels: Mapping[str, tuple[str, ...]]) -> Iterator[Term]:
    """Yield terms that choose among a few values: by their own words, or by telling ones."""
    spellings: dict[str, set[str]] = {label: set() for label in labels}
    for value in (value for value in targets.values() if label_of(value) in labels):
        spellings[label_of(value)].add(value)
    if len(labels) < 2 or any(len(own) != 1 for own in spellings.values()):
        return
    values = {label: own.pop() for label, own in spellings.items()}
    yield named_one(expr("list", *values.values()), "value")
    choice: Term = expr("open", "the statement does not say which")
    for label in (label for label in reversed(list(labels)) if labels[label]):
        is_said = expr("or", *(expr("states", STATEMENT, word) for word in labels[label]))
        choice = expr("if", is_said, values[label], choice)
    yield choice


def _by_wording(table: Table, targets: Targets, name: str) -> Term:
    """Return the best guess and, where that finds nothing, the best guess for the other rows.

    A value that stands only in the statement has other words around it in each of its wordings.
    """
    terms: list[Term] = []
    left = dict(targets)
    while len(left) >= costs.MIN_TASKS_SHARING and len(terms) < MAX_WORDINGS:
        term = explain(table, left, name, cases=1)
        if term is UNEXPLAINED:
            term, _ = best_guess(table, left, name)
        if not isinstance(term, Expr) or term is UNEXPLAINED:
            break
        terms.append(term)
        left = {row: left[row] for row in left if value_in(term, table.rows[row]) is MISSING}
    return first_present(terms)
