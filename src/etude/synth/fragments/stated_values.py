"""Explaining a value that only the agent's statement gives, by the words around it.

In "from $200 to $350" it is the number after "to $". Each wording has its own words, so the terms
are chosen by greedy set cover, among those that are never wrong.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product

from etude.dsl.functions import same
from etude.dsl.terms import Expr, Term, expr
from etude.synth.arguments.targets import UNEXPLAINED, Targets, conversion, converted
from etude.synth.costs import MIN_TASKS_SHARING
from etude.synth.values.column import MISSING
from etude.synth.values.table import Row, Table
from etude.text.extraction import FORMS, surroundings

STATEMENT = expr("statement")
CONVERSIONS = {
    "day of the year": (None,),
    "date": (None,),
    "time of day": (None, "24-hour time"),
    "number": ("number",),
    "code": (None,),
    "text": (None,),
}
"""For each form, those that it may need. The table works a day of the year out by itself."""
MAX_PLACES = 40  # of each form
MAX_WORDINGS = 6


def by_place(rows: list[Row], targets: Targets) -> Term:
    """Return a term that tries each of the value's usual places in turn, or UNEXPLAINED."""
    right = dict(_precise_terms(rows, targets))
    terms: list[Term] = []
    left = set(targets)
    while right and len(terms) < MAX_WORDINGS:
        best = max(right, key=lambda term: len(right[term] & left))
        if len(right[best] & left) < MIN_TASKS_SHARING:
            break
        terms.append(best)
        left -= right[best]
    return first_present(terms)


def first_present(terms: Sequence[Term]) -> Term:
    """Return a term for the first of these that has a value."""
    choice = terms[-1] if terms else UNEXPLAINED
    for term in reversed(terms[:-1]):
        choice = expr("if", expr("present", term), term, choice)
    return choice


def _precise_terms(rows: list[Row], targets: Targets) -> Iterator[tuple[Term, set[int]]]:
    """Yield each term that gives the target wherever it gives anything, with those rows."""
    for form, conversions in CONVERSIONS.items():
        table = Table(rows)
        for place in _places(rows, form, targets):
            table.add(place)
        for column in table.own:
            for to in conversions:
                values = {row: converted(column.values[row], to) for row in targets}
                given = {row for row in targets if values[row] is not MISSING}
                if all(same(values[row], targets[row]) for row in given):
                    yield conversion(column.term, to), given


def _places(rows: list[Row], form: str, targets: Targets) -> Iterator[Expr]:
    """Yield terms for the value of a form at each of the places where one most often stands."""
    counts = Counter[tuple[str, str]]()
    for row, target in targets.items():
        statement = rows[row].known[STATEMENT]
        values = [str(target)] if form == "text" else re.findall(FORMS[form], statement)
        counts.update({place for value in values for place in surroundings(statement, value)})
    usual = sorted(counts, key=lambda place: (-counts[place], len("".join(place)), place))
    places = [place for place in usual[:MAX_PLACES] if counts[place] >= MIN_TASKS_SHARING]
    # A wording that is unlike the examples' is refused, so "the last" keeps its meaning.
    for pick, place in product(("only", "last"), places):
        yield expr(pick, expr("find", STATEMENT, form, *place, "", 0), "value", True)
