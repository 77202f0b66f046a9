"""Explaining a value that never varied, which may still be a copy, a date or someone's data."""

import re

from etude.dsl.functions import Value
from etude.dsl.terms import PICKS, Term, expr, is_op, joined, walk
from etude.episodes.redaction import is_redacted
from etude.synth import costs
from etude.synth.arguments.selections import select, select_by_name
from etude.synth.arguments.targets import UNEXPLAINED, Targets, copies_of, turns_up
from etude.synth.arguments.texts import extract, template
from etude.synth.arguments.times import shifts
from etude.synth.costs import Explanation, simplest
from etude.synth.values.column import Column
from etude.synth.values.table import Table
from etude.text.dates import DAY_OF_YEAR
from etude.text.tokens import name_words, words
from etude.text.values import DATE, is_caption, is_distinctive

MAX_DOUBTS = 3
"""How many columns that always had the value a constant must go on agreeing with."""


def explain_constant(table: Table, targets: Targets, name: str) -> Term:
    """Return a term for a scalar that every row has: a constant only if it came from nowhere."""
    value = next(iter(targets.values()))
    copies = copies_of(table, targets)
    related = [copy for copy, field in copies if _is_the_source(copy, field, name, value)]
    if best := simplest(related):
        return best.term
    if isinstance(value, str) and (term := template(table, targets)):
        return term
    if isinstance(value, str) and (re.search(DATE, value) or DAY_OF_YEAR.search(value)):
        # It may have come from the clock.
        found = simplest(list(shifts(table, targets)))
        return found.term if found else _found_again(table, targets, name)
    if is_distinctive(value) and turns_up(table, targets):
        return _found_again(table, targets, name)
    if isinstance(value, str) and (is_redacted(value) or _is_someones(table, name, value)):
        return UNEXPLAINED
    if isinstance(value, str) and (term := _listed_among_others(table, targets)):
        return term
    if isinstance(value, bool):
        return value
    doubts = [c.term for c, _ in copies if c.cost < costs.SUMMARY and value not in (None, "")]
    return joined("agree", [value, *doubts[:MAX_DOUBTS]])


def _is_the_source(copy: Explanation, field: str, name: str, value: Value) -> bool:
    """Return whether a column has the value for a reason: as an id, a slot or a namesake."""
    if is_distinctive(value):
        return True
    if not copy.cost and any(part.op == "slot" for part in walk(copy.term)):
        return True
    if value is None or copy.cost > costs.SUMMARY:
        return False
    return name_words(name)[-1:] == name_words(field)[-1:]


def _found_again(table: Table, targets: Targets, name: str) -> Term:
    """Return a term that finds the value in what was known, or UNEXPLAINED.

    A caption may be chosen for what it says. It must then be on offer, as it always was.
    """
    value, chosen = next(iter(targets.values())), select(table, targets)
    fixed = {column.term for column in _fixed_slots(table)}
    is_asked_for = not fixed.isdisjoint(walk(chosen))
    if is_caption(value) and not is_asked_for and not _is_someones(table, name, value):
        if chosen is not None and not _is_by_elimination(chosen):
            return expr("agree", value, chosen)
        chosen = select_by_name(table, targets) or chosen
    return chosen or extract(table, targets) or UNEXPLAINED


def _is_by_elimination(choice: Term) -> bool:
    """Return whether the item is chosen for being unlike one that was chosen before.

    That says less than a caption does.
    """
    denied = (inner for part in walk(choice) if part.op == "not" for inner in walk(part))
    return any(part.op in PICKS for part in denied)


def _fixed_slots(table: Table) -> list[Column]:
    return [c for c in table.columns if is_op(c.term, "slot") and len(c.distinct) == 1]


def _is_someones(table: Table, name: str, value: str) -> bool:
    """Return whether the value may be one person's data.

    Examples that are all about one person make that person's data look like constants.
    """
    theirs = {
        word for c in _fixed_slots(table) for word in words(str(c.values[0])) if len(word) > 2
    }
    is_a_person = not {"user", "customer"}.isdisjoint(name_words(name)) and is_distinctive(value)
    return is_a_person or not theirs.isdisjoint(words(value))


def _listed_among_others(table: Table, targets: Targets) -> Term | None:
    """Return a term for a plain word that was always the item to choose, or None.

    At run time it must be both that word and that item.
    """
    chosen = select(table, targets) if turns_up(table, targets) else None
    if chosen is None or any(part.op in ("first", "last") for part in walk(chosen)):
        return None
    return expr("agree", next(iter(targets.values())), chosen)
