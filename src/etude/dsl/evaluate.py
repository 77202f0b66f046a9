"""Evaluating terms. A term gives a value or raises `Unsure`; it never guesses."""

from collections.abc import Callable, Mapping
from functools import partial

from etude.dsl.functions import Missing, Unsure, Value, as_list, less, same, show
from etude.dsl.operators import ABOUT_FIRST_ARGUMENT, FUNCTIONS
from etude.dsl.phrases import phrase
from etude.dsl.terms import PICKS, Expr, Term, expr
from etude.text.values import to_rank

Bindings = Mapping[Expr, Value]
"""What each reference, such as `slot("id")` or `result("find_user")`, stands for."""

PENDING = object()
"""Bound to the result of a call that has not been made yet."""

ROUNDS = expr("all_rounds")
"""Bound to the product of the lengths of the loops around a term."""
MAX_ROUNDS = 100_000

_ANSWERED_NO_IF_UNBOUND = ("called", "just_after", "has_written", "shows", "assented")
_UNBOUND = object()


class Pending(Exception):
    """The value depends on a call that has not been made yet."""


def evaluate(term: Term, known: Bindings) -> Value:
    """Return a term's value.

    Raise `Unsure` at a doubt, and `Pending` if it must wait for a call.
    """
    if not isinstance(term, Expr):
        return term
    if function := FUNCTIONS.get(term.op):
        values = [evaluate(arg, known) if isinstance(arg, Expr) else arg for arg in term.args]
        try:
            return function(*values)
        except Unsure as doubt:
            if term.op in ABOUT_FIRST_ARGUMENT and not isinstance(doubt, Missing):
                raise Unsure(f"{phrase(term.args[0])} {doubt}") from None
            raise
    if form := _FORMS.get(term.op):
        return form(term, known)
    if (value := known.get(term, _UNBOUND)) is _UNBOUND:
        if term.op in _ANSWERED_NO_IF_UNBOUND:
            return False
        raise Missing(lambda: f"{phrase(term)} is not available")
    if value is PENDING:
        raise Pending
    return value


def rounds_within(items: list[Value], known: Bindings) -> int:
    """Return what ROUNDS stands for inside a loop over these items."""
    if (rounds := len(items) * int(known.get(ROUNDS, 1))) > MAX_ROUNDS:
        raise Unsure(f"its loops would go round more than {MAX_ROUNDS:,} times, which is the limit")
    return rounds


def is_present(value: Value) -> bool:
    return value is not None and value not in ("", [], {})


def _present(term: Expr, known: Bindings) -> bool:
    try:
        return is_present(evaluate(term.args[0], known))
    except Missing:
        return False


def _connective(term: Expr, known: Bindings) -> bool:
    """Return the value of `and` or `or`, in Kleene's three-valued logic.

    One part that settles the matter outweighs doubt about another.
    """
    settles = term.op == "or"
    doubt: Exception | None = None
    for part in term.args:
        try:
            if bool(evaluate(part, known)) == settles:
                return settles
        except Pending as pending:
            doubt = pending
        except Unsure as unsure:
            doubt = doubt or unsure
    if doubt:
        raise doubt
    return not settles


def _if(term: Expr, known: Bindings) -> Value:
    condition, then, otherwise = term.args
    return evaluate(then if evaluate(condition, known) else otherwise, known)


def _agree(term: Expr, known: Bindings) -> Value:
    """Return the value of explanations that the examples could not tell apart, if they agree."""
    first, *others = term.args
    value = evaluate(first, known)
    for other in others:
        if not same(value, evaluate(other, known)):
            raise Unsure(partial(_disagreement, first, other))
    return value


def _disagreement(first: Term, other: Term) -> str:
    return (
        f"the examples do not say whether to go by {phrase(first)} "
        f"or by {phrase(other)}, and here they differ"
    )


def _items(term: Expr, known: Bindings) -> list[tuple[Value, Bindings]]:
    """Return each item of a term's list, with the bindings in which it is the current item."""
    name, items = expr("item", term.args[1]), as_list(evaluate(term.args[0], known))
    rounds = rounds_within(items, known)
    return [(item, {**known, name: item, ROUNDS: rounds}) for item in items]


def _each(term: Expr, known: Bindings) -> list[Value]:
    _, _, wanted, value = term.args
    return [evaluate(value, inner) for _, inner in _items(term, known) if evaluate(wanted, inner)]


def _sorted(term: Expr, known: Bindings) -> list[Value]:
    collection, name, key, downwards = term.args
    order = expr("greatest" if downwards is True else "least", collection, name, True, key)
    return [item for rank in _ranks(order, _items(term, known)) for item, _ in rank]


def _pick(term: Expr, known: Bindings) -> Value:
    """Return the best item that passes the filter.

    A tie is a doubt. Items are tried from the best down, so doubt about one that cannot win does
    not matter.
    """
    for rank in _ranks(term, _items(term, known)):
        best = [item for item, inner in rank if evaluate(term.args[2], inner)]
        if any(not same(item, best[0]) for item in best[1:]):
            raise Unsure(partial(_tie, term, best))
        if best:
            return best[0]
    raise Missing(lambda: f"nothing fits {phrase(term)}")


def _tie(term: Expr, best: list[Value]) -> str:
    return f"there is a tie for {phrase(term)}: {show(best[0])} and {show(best[-1])}"


def _ranks(term: Expr, items: list[tuple[Value, Bindings]]) -> list[list[tuple[Value, Bindings]]]:
    """Return the items in groups of equal rank, the best first.

    An item that has no key is left out, unless it passes the filter, which is a doubt.
    """
    if term.op == "only":
        return [items]
    if term.op in ("first", "last"):
        return [[item] for item in (items if term.op == "first" else reversed(items))]
    ranks: dict[Value, list[tuple[Value, Bindings]]] = {}
    for item, inner in items:
        try:
            key = evaluate(term.args[3], inner)
            less(key, next(iter(ranks), key))
        except Missing:
            if evaluate(term.args[2], inner):
                raise
        else:
            ranks.setdefault(to_rank(key), []).append((item, inner))
    return [ranks[key] for key in sorted(ranks, reverse=term.op == "greatest")]


_FORMS: dict[str, Callable[[Expr, Bindings], Value]] = {
    "present": _present,
    "and": _connective,
    "or": _connective,
    "if": _if,
    "agree": _agree,
    "each": _each,
    "sorted": _sorted,
    **dict.fromkeys(PICKS, _pick),
}
