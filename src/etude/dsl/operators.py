"""Every operator of the language: its signature, what it computes, and how it is said.

The docstring of `etude.dsl` says how to add one.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from etude.dsl import arithmetic, functions, naming, predicates, strings, structures
from etude.dsl.functions import Value, as_list, as_number, as_text
from etude.text.dates import READINGS
from etude.text.extraction import FORMS, cells
from etude.text.values import CHUNK


@dataclass(frozen=True)
class Operator:
    signature: str
    """A letter for each argument: `t` is any term, `s` a literal text, and `*` repeats the last."""
    function: Callable[..., Value] | None = None
    """Of its arguments' values. A reference has none, since its value is bound from outside.
    Nor has a form such as `if`, which `evaluate` works out without evaluating every argument."""
    phrase: str = ""
    """`{0}` is the first argument in words, `{raw}` as written, and `{name}` as spoken.
    It is empty where the words depend on the arguments, and `phrases` chooses them."""
    negated: str = ""
    """For a condition: the phrase for when it does not hold."""
    variants: tuple[str, ...] = ()
    """The values that its second argument may have."""


def _binary(compute: Callable[[float, float], float], phrase: str) -> Operator:
    """Return an operator that computes a number from two numbers."""
    return Operator("tt", lambda a, b: as_number(compute(as_number(a), as_number(b))), phrase)


OPERATORS = {
    # References: to the request, to steps, and to the conversation.
    "slot": Operator("s", None, "the {name} in the request"),
    "result": Operator("s", None, "the result of {raw}"),
    "error": Operator("s", None, "the error from {raw}"),
    "pages": Operator("s", None, "the pages of {raw}"),
    "item": Operator("s", None, "that {name}"),
    "rounds": Operator("s", None, "what was read for each {name}"),
    "request": Operator("", None, "the request"),
    "instructions": Operator("", None, "the system prompt"),
    "today": Operator("", None, "today"),
    "said": Operator("", None, "what the user said"),
    "earlier": Operator("s", None, "the results of {raw}"),
    "called": Operator("s", None, "{raw} has been called", "{raw} has not been called"),
    "just_after": Operator("s"),
    "has_written": Operator("", None, "something has been written", "nothing has been written yet"),
    "shows": Operator(
        "s", None, "the latest result shows {0}", "the latest result does not show {0}"
    ),
    "shown": Operator("", None, "what the latest result shows"),
    "calls": Operator("s", None, "the calls to {raw}"),
    "statement": Operator("", None, "the statement"),
    "assented": Operator(
        "",
        None,
        "the user has just agreed to that statement",
        "the user has not just agreed",
    ),
    # Data.
    "get": Operator("tt", structures.get),
    "nth": Operator("tt", structures.nth, "the one at {1}, among {0}"),
    "record_in": Operator("tt", structures.record_in, "the record of {1} in {0}"),
    "entries": Operator("t", structures.entries, "the entries of {0}"),
    "named": Operator("tt", naming.named, "those of {0} that {1} names"),
    "flat": Operator("t", structures.flat, "{0}"),
    "tree": Operator("ts", structures.tree, "{0} at any depth"),
    "count": Operator("t", lambda items: len(as_list(items)), "the number of {0}"),
    "sum": Operator("t", arithmetic.total, "the sum of {0}"),
    "list": Operator("t*", lambda *items: list(items)),
    "object": Operator("t*", structures.object_of),
    # Over a list: the list, a name for its item, a filter, and a value or a key.
    # `sorted` has a key, and then whether the greatest comes first.
    "each": Operator("tstt"),
    "sorted": Operator("tstt"),
    "only": Operator("tst"),
    "first": Operator("tst"),
    "last": Operator("tst"),
    "least": Operator("tstt"),
    "greatest": Operator("tstt"),
    # Text.
    "text": Operator("t*", lambda *parts: "".join(map(as_text, parts))),
    "one_value": Operator("ts", strings.one_value, "{0}"),
    "convert": Operator(
        "ts",
        lambda value, to: functions.CONVERTERS[to](as_text(value)),
        variants=tuple(functions.CONVERTERS),
    ),
    "lines": Operator("t", strings.lines, "the lines of {0}"),
    "words": Operator("t", lambda text: re.findall(CHUNK, as_text(text)), "the words of {0}"),
    "cells": Operator("t", lambda line: cells(as_text(line)), "the columns of {0}"),
    "find": Operator("tsssst", strings.find_in, variants=tuple(FORMS)),
    "yaml": Operator("t", structures.from_yaml, "{0}"),
    "gist": Operator("t", strings.without_names, "the message in {0}"),
    # Numbers.
    "add": _binary(lambda a, b: a + b, "{0} plus {1}"),
    "subtract": _binary(lambda a, b: a - b, "{0} minus {1}"),
    "multiply": _binary(lambda a, b: a * b, "{0} times {1}"),
    "smaller": _binary(min, "the smaller of {0} and {1}"),
    "larger": _binary(max, "the larger of {0} and {1}"),
    "round": Operator("tt", arithmetic.rounded),
    "round_half_up": Operator("tt", arithmetic.rounded_half_up, "{0}, rounded to {1} places"),
    # Time.
    "date_from": Operator("tst", functions.date_from, variants=READINGS),
    "day_of": Operator("t", functions.day_of, "the day of {0}"),
    "weekday": Operator("t", arithmetic.weekday, "the day of the week (Monday is 1) of {0}"),
    "add_days": Operator("tt", arithmetic.add_days),
    "add_minutes": Operator("tt", arithmetic.add_minutes, "{0} plus {1}"),
    "days_between": Operator("tt", functions.days_between, "the days from {0} to {1}"),
    # Conditions.
    "not": Operator("t", lambda condition: not condition),
    "and": Operator("t*"),
    "or": Operator("t*"),
    "present": Operator("t"),
    "equal": Operator("tt", predicates.equal, "{0} is {1}", "{0} is not {1}"),
    "identical": Operator("tt", functions.same, "{0} is exactly {1}", "{0} is not exactly {1}"),
    "less": Operator("tt", functions.less, "{0} is less than {1}", "{0} is at least {1}"),
    "contains": Operator("tt", functions.contains, "{0} includes {1}", "{0} does not include {1}"),
    "occurs": Operator("tt", functions.occurs, "{0} is somewhere in {1}", "{0} is nowhere in {1}"),
    "states": Operator("tt", naming.states, "{0} gives {1}", "{0} does not give {1}"),
    "ends_with": Operator("tt", predicates.ends_with, "{0} ends in {1}", "{0} does not end in {1}"),
    "masks": Operator(
        "tt", predicates.masks, "{0} is {1}, partly hidden", "{0} is not {1}, partly hidden"
    ),
    "among": Operator(
        "tt",
        lambda items, known: all(item in as_list(known) for item in as_list(items)),
        "{0} is all among {1}",
        "{0} has anything but {1}",
    ),
    "one_of": Operator("ttt", predicates.one_of),
    "above": Operator("ttt", predicates.above, "{0} is {2} or more", "{0} is {1} or less"),
    "says": Operator("ttt", predicates.says),
    "mentioned": Operator("ttt", functions.mentioned),
    "mentioned_within": Operator(
        "ttt",
        predicates.mentioned_within,
        "{0} is part of a longer one that the user mentions",
        "{0} is not just part of a longer one that the user mentions",
    ),
    # Choices.
    "if": Operator("ttt", None, "{1} if {0}, otherwise {2}"),
    "lookup": Operator("tt", structures.lookup),
    "agree": Operator("tt*"),
    "omit": Operator("", lambda: functions.OMITTED, "left out"),
    # Holes: what only a model or a person can supply.
    "open": Operator("s", functions.left_open, "not known ({raw})"),
    "composed": Operator(
        "s", functions.left_open, "a text that a model writes, or a template of yours"
    ),
}

FUNCTIONS = {name: operator.function for name, operator in OPERATORS.items() if operator.function}

ABOUT_FIRST_ARGUMENT = ("one_of", "above", "says", "lookup")
"""The operators whose reasons for being unsure begin "is …" or "does …", and need a subject."""
