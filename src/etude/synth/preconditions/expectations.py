"""The conditions that a write expects: what held whenever it was made, and hardly by chance.

This is dynamic invariant detection, as in Daikon. `KINDS` lists every kind of condition that is
looked for. To add one, write a function like those, and put it in the list.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from etude.dsl.evaluate import is_present
from etude.dsl.terms import Term, is_op, walk
from etude.synth.preconditions.bounds import (
    allowances,
    hidden_amounts,
    limits_within_items,
    limits_within_results,
    stated_limits,
    sums_and_products,
)
from etude.synth.preconditions.dates import (
    days_of_the_week,
    deadlines,
    order_of_dates,
    sides_of_today,
    spans_of_dates,
    times_of_day,
)
from etude.synth.preconditions.labels import (
    amounts_with_labels,
    labels_in_lists,
    labels_never_together,
    labels_seen,
    side_of_a_gap,
)
from etude.synth.preconditions.lists import among_the_chosen, equal_lists, never_empty, within_lists
from etude.synth.preconditions.memberships import memberships
from etude.synth.preconditions.observations import (
    FEW_VALUES,
    ExpectationKind,
    ObservedWrite,
    where_present,
)
from etude.synth.preconditions.relations import equalities, never_equal, request_and_results
from etude.synth.preconditions.splits import by_label, by_wording
from etude.synth.values.column import MISSING

MAX_SUBSETS = 6


def expectations(write: ObservedWrite) -> tuple[Term, ...]:
    """Return the conditions of every kind, each once, in the order of `KINDS`."""
    return tuple(dict.fromkeys(condition for infer in KINDS for condition in infer(write)))


def _where_given(write: ObservedWrite) -> Iterator[Term]:
    """Yield what held of a value that was sometimes null or left out, whenever it was there."""
    optional = defaultdict(list)
    for column in write.table.columns:
        if not column.cost and is_op(column.term, "slot", "get"):
            values = ((row, column.values[row]) for row in write.rows)
            given = tuple(row for row, v in values if v is not MISSING and is_present(v))
            if FEW_VALUES < len(given) < len(write.rows):
                optional[given].append(column.term)
    for given in sorted(optional, key=len, reverse=True)[:MAX_SUBSETS]:
        subset = replace(write, rows=given)
        for test in (test for infer in RELATIONS for test in infer(subset)):
            if about := [term for term in optional[given] if term in walk(test)]:
                yield where_present(about, test)


def _where_worded(write: ObservedWrite) -> Iterator[Term]:
    return by_wording(write, (side_of_a_gap, memberships, *RELATIONS))


def _where_labelled(write: ObservedWrite) -> Iterator[Term]:
    return by_label(write, (memberships, *RELATIONS))


KINDS: tuple[ExpectationKind, ...] = (
    labels_seen,  # the status is "paid"
    side_of_a_gap,  # the total is under what it was in the runs that did not write
    request_and_results,  # the order's email is the one in the request
    sides_of_today,  # the date is not in the past
    equalities,  # the order's owner is the one signed in
    never_equal,  # the approver is not the submitter
    limits_within_results,  # what is used is within the quota
    limits_within_items,  # each line's quantity is within its stock
    sums_and_products,  # the price times the quantity is within the budget
    order_of_dates,  # the change came before its approval
    _where_given,  # the owner, if there is one, is the one signed in
    never_empty,  # the list of ids to delete is not empty
    hidden_amounts,  # the chosen item's price is not far over those seen
    memberships,  # the user is among the admins
    among_the_chosen,  # the charge to refund is one of two alike
    stated_limits,  # the total is within the limit in the system prompt
    allowances,  # the total is within this user's allowance, which the system prompt gives
    deadlines,  # the last day in the system prompt has not come
    days_of_the_week,  # the delivery is not on a Sunday
    times_of_day,  # the meeting is not at night
    spans_of_dates,  # the leave ends soon after it starts
    within_lists,  # all the charges have one currency
    equal_lists,  # the invoice's lines are the order's
    labels_never_together,  # it is not both "large" and "not approved"
    labels_in_lists,  # some review is "approved"
    amounts_with_labels,  # if it is not approved, it is small
    _where_worded,  # if the request says "euros", the currency is EUR
    _where_labelled,  # if the user is no admin, they are the owner
)
"""In the order in which a step stores its conditions."""

RELATIONS: tuple[ExpectationKind, ...] = (
    request_and_results,
    sides_of_today,
    equalities,
    never_equal,
    limits_within_results,
    order_of_dates,
)
"""The kinds that are tried again on parts of the rows."""
