"""Explaining a value by a lookup table: a constant for each value of another column."""

from etude.dsl.functions import Value
from etude.dsl.terms import Term, constant, expr, is_op
from etude.synth import costs
from etude.synth.arguments.targets import Targets, fits, turns_up
from etude.synth.costs import Explanation, simplest
from etude.synth.requests.choices import is_member_name
from etude.synth.values.column import MAX_CATEGORIES, Column, is_scalar
from etude.synth.values.table import Table
from etude.text.stemming import stems
from etude.text.values import is_plain

MIN_USES_OF_AN_ENTRY = 3


def lookup_table(table: Table, targets: Targets) -> Term | None:
    """Return a constant for each value of a category, such as a queue for each language."""
    if turns_up(table, targets):
        return None
    found = [_looked_up(c, table, targets) for c in table.columns if c.is_category]
    best = simplest([lookup for lookup in found if lookup])
    return best.term if best else None


def renaming(table: Table, targets: Targets) -> Term | None:
    """Return a lookup from the request's few words to the values that are passed, or None.

    Each word must name its value, or else most of them must be passed on as they are.
    """
    for column in (column for column in table.columns if is_op(column.term, "slot", "item")):
        pairs = [(column.values[row], value) for row, value in targets.items()]
        are_names = len(column.distinct) <= MAX_CATEGORIES and all(_is_named(*p) for p in pairs)
        if are_names and (found := _looked_up(column, table, targets, uses=1)):
            return found.term
        kept = {column.meanings[row] for row, v in targets.items() if column.values[row] == v}
        is_few = len(column.distinct) <= min(2 * len(kept) - 1, MAX_CATEGORIES)
        if is_few and (found := _looked_up(column, table, targets)):
            return found.term
    return None


def _is_named(phrase: Value, value: Value) -> bool:
    """Return whether words name a member of a closed set.

    For instance, "engaged users" names `user_engaged`.
    """
    if not isinstance(phrase, str) or not isinstance(value, str) or not is_member_name(value):
        return False
    return is_plain(phrase) and not set(stems(phrase)).isdisjoint(stems(value))


def _looked_up(
    column: Column, table: Table, targets: Targets, uses: int = MIN_USES_OF_AN_ENTRY
) -> Explanation | None:
    """Return the lookup by one column, if its entries were used `uses` times each, on average."""
    keys, values = [column.values[row] for row in targets], list(targets.values())
    if not all(isinstance(key, str) for key in keys) or not all(map(is_scalar, values)):
        return None
    pairs = dict(zip(keys, values, strict=True))
    term = expr("lookup", column.term, constant(dict(sorted(pairs.items()))))
    is_shown = uses * len(pairs) <= len(targets) and fits(term, table, targets)
    return Explanation(term, column.cost + costs.LOOKUP_ENTRY * len(pairs)) if is_shown else None
