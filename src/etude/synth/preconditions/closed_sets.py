"""Telling a closed set of values from an id, a clock or a counter.

The test is the share of values that only one task had, which is the Good-Turing estimate of the
chance of meeting a new one.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from etude.dsl.functions import Value
from etude.runtime.preconditions import KnownWords, digest_of
from etude.synth.costs import MIN_TASKS_SHARING

FEW_LABELS = 8
MAX_LABELS = 16
MAX_OTHER_VALUES = 3
"""Numbers, names and ids make a closed set only if there are this few."""
MAX_RARE_LABELS = 0.2
MAX_RARE_AMONG_MANY = 0.05
MAX_FORMS = 4
MAX_RARE_FORMS = 0.02

_LABEL = re.compile(r"[^\W\d]+(?:[ ._-][^\W\d]+){0,7}[.!。]?")
_FULL_NAME = re.compile(r"[A-Z][a-z]+ [A-Z][a-z]+")


class ObservedValue(NamedTuple):
    task: str
    value: Value
    given: KnownWords


def count_tasks(samples: Sequence[ObservedValue]) -> int:
    """Return how many distinct tasks the samples come from."""
    return len({sample.task for sample in samples})


def tasks_by_value(samples: Iterable[ObservedValue]) -> dict[Any, set[str]]:
    """Return for each value the tasks that had it."""
    tasks: defaultdict[Hashable, set[str]] = defaultdict(set)
    for sample in samples:
        tasks[sample.value].add(sample.task)
    return tasks


def closed_set(samples: Sequence[ObservedValue]) -> dict[str, Any]:
    """Return an invariant's fields for the values, if a new one is unlikely, or else nothing.

    A value that may be someone's own is stored only as a digest.
    """
    tasks = tasks_by_value(samples)
    uses = sum(map(len, tasks.values()))
    rare = sum(len(own) == 1 for own in tasks.values())
    labels = [value for value in tasks if is_label(value)]
    if len(labels) == len(tasks):
        most_rare = MAX_RARE_LABELS if len(tasks) <= FEW_LABELS else MAX_RARE_AMONG_MANY
        is_closed = len(tasks) <= MAX_LABELS and rare <= most_rare * uses
    else:
        # The items of one list may have several values, and are still one task's evidence.
        is_shown = count_tasks(samples) >= MIN_TASKS_SHARING * len(tasks)
        is_closed = len(tasks) <= MAX_OTHER_VALUES and is_shown and not rare
    if not is_closed:
        return {}
    shown = [v for v in tasks if not isinstance(v, str) or (v in labels and len(tasks[v]) > 1)]
    hidden = (digest_of(value) for value in tasks if value not in shown)
    return {"values": tuple(sorted(shown, key=repr)), "digests": tuple(sorted(hidden))}


def closed_forms(
    samples: Sequence[ObservedValue], form_of: Callable[[Value], str]
) -> tuple[str, ...]:
    """Return the forms that the values took, if a new form is unlikely, or else nothing."""
    tasks = tasks_by_value(sample._replace(value=form_of(sample.value)) for sample in samples)
    rare = sum(len(own) == 1 for own in tasks.values())
    is_closed = len(tasks) <= MAX_FORMS and rare <= MAX_RARE_FORMS * len(samples)
    return tuple(sorted(tasks)) if is_closed else ()


def is_label(value: Value) -> bool:
    """Return whether a value is like `on hold`, `PAID` or "Event deleted.", and no name or id."""
    if not isinstance(value, str):
        return isinstance(value, bool)
    return not value or bool(_LABEL.fullmatch(value) and not _FULL_NAME.search(value))
