"""Learning that a read is made again: for the next page, or until something is ready."""

from collections.abc import Mapping, Sequence

from etude.dsl.functions import OMITTED, Value, same
from etude.dsl.terms import Term, expr, walk
from etude.episodes.episode import Call
from etude.runtime.stepper import outcome_of
from etude.skills.pipeline import Again
from etude.synth.arguments.search import explain
from etude.synth.arguments.targets import UNEXPLAINED
from etude.synth.guards import learn_guard
from etude.synth.values.table import Row, Table

MAX_COST = 4.5


def learn_repetition(outer: Table, name: str, chains: Mapping[int, Sequence[Call]]) -> Again | None:
    """Return when a read is made again, and with which arguments, or None.

    `chains` has, for each row, the first call and the later calls of the same tool.
    """
    if sum(len(chain) > 1 for chain in chains.values()) < 2:
        return None
    rows: list[Row] = []
    following: dict[int, tuple[Call, Call]] = {}
    for parent, chain in chains.items():
        for count, call in enumerate(chain, 1):
            if call.failed:
                break
            if count < len(chain):
                following[len(rows)] = chain[0], chain[count]
            known = outer.rows[parent].known | outcome_of(name, chain[:count])
            rows.append(Row(outer.rows[parent].example, known, parent))
    table = Table(rows, outer)
    table.add(expr("result", name))
    table.add(expr("pages", name))
    last_pages = [row for row in range(len(rows)) if row not in following]
    guard = learn_guard(table, list(following), last_pages, own_only=True)
    if not guard or guard.cost > MAX_COST or not _looks_at_results(guard.term, name):
        return None
    arguments: dict[str, Term] = {}
    for key in dict.fromkeys(key for _, call in following.values() for key in call.arguments):
        values = {row: call.arguments.get(key, OMITTED) for row, (_, call) in following.items()}
        firsts = {row: first.arguments.get(key, OMITTED) for row, (first, _) in following.items()}
        if not all(same(values[row], firsts[row]) for row in following):
            term = explain(table, values, key, cases=1)
            arguments[key] = _counted_on(name, [*firsts.values()], [*values.values()]) or term
    if UNEXPLAINED in arguments.values():
        return None
    return Again(when=guard.term, arguments=arguments, most_seen=max(map(len, chains.values())))


def _counted_on(name: str, firsts: list[Value], seconds: list[Value]) -> Term:
    """Return a term that counts pages, if no example went past a second, or None.

    The second page's number is then a step, and not a constant.
    """
    if not all(type(n) is int for n in (*firsts, *seconds)) or len({*firsts, *seconds}) != 2:
        return None
    pages, stride = expr("count", expr("pages", name)), seconds[0] - firsts[0]
    return expr("add", pages if stride == 1 else expr("multiply", pages, stride), firsts[0])


def _looks_at_results(guard: Term, name: str) -> bool:
    """Return whether a guard reads the results, and does not merely count them.

    Two reads for two purposes could pass for paging, "while there are fewer than two".
    """
    pages = expr("pages", name)
    counted = sum(part == expr("count", pages) for part in walk(guard))
    return sum(part in (pages, expr("result", name)) for part in walk(guard)) > counted
