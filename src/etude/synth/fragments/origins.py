"""Choosing the origins in which to look for a read's argument, by greedy set cover."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from etude.dsl.functions import OMITTED, Value
from etude.episodes.redaction import is_redacted
from etude.runtime.candidates import key_of, written
from etude.runtime.checks import leaves
from etude.runtime.decision_point import MAX_TURNS, DecisionPoint
from etude.runtime.mentions import neighbours
from etude.skills.odds import ArgumentOrigin, Choice
from etude.synth.costs import MIN_TASKS_SHARING
from etude.synth.fragments.decisions import RecordedDecision
from etude.text.tokens import has_han
from etude.text.values import DATE, is_distinctive

MAX_ORIGINS = 6
MAX_FIXED = 12
MIN_TASKS = 2
COPIED_SHARE = 0.9
"""An argument that stood somewhere this often is data, and no closed set."""


class ArgumentUse(NamedTuple):
    """A value that the agent passed, and everywhere that it stood before."""

    task: str
    instructions: str
    value: Value
    origins: frozenset[ArgumentOrigin]


def use_of(value: Value, decision: RecordedDecision) -> ArgumentUse:
    """Return a value that was passed at a decision, with everywhere that it stood before."""
    origins = frozenset(_origins_of(value, decision.point))
    return ArgumentUse(decision.task, decision.instructions, value, origins)


def choices_for(uses: Sequence[ArgumentUse]) -> list[Choice]:
    """Return few origins that hold most of the values, and the values that many tasks share."""
    tasks = defaultdict(set)
    for use in uses:
        tasks[key_of(use.value)].add(use.task)
    chosen = [Choice(origin=origin) for origin in _cover(uses)]
    fixed = {}
    for use in uses:
        is_shared = len(tasks[key := key_of(use.value)]) >= MIN_TASKS_SHARING
        if is_shared and _may_be_fixed(use.value, uses):
            fixed[key] = use.value
    for key in sorted(fixed, key=lambda key: (-len(tasks[key]), key))[:MAX_FIXED]:
        is_omitted = fixed[key] is OMITTED
        origin = ArgumentOrigin(source="omitted" if is_omitted else "fixed")
        chosen.append(Choice(origin=origin, value=None if is_omitted else fixed[key]))
    return chosen


def _cover(uses: Sequence[ArgumentUse]) -> Iterator[ArgumentOrigin]:
    """Yield the origins that hold the most values not yet covered, by greedy set cover."""
    left = list(uses)
    for _ in range(MAX_ORIGINS):
        covered = defaultdict(list)
        for use in left:
            for origin in use.origins:
                covered[origin].append(use.task)
        common = [origin for origin, tasks in covered.items() if len(set(tasks)) >= _fewest(origin)]
        if not common:
            return
        best = max(
            common, key=lambda origin: (len(covered[origin]), _is_direct(origin), repr(origin))
        )
        yield best
        left = [use for use in left if best not in use.origins]


def _fewest(origin: ArgumentOrigin) -> int:
    """Return the tasks that must show an origin: more if it holds someone's words."""
    return MIN_TASKS_SHARING if origin.between else MIN_TASKS


def _is_direct(origin: ArgumentOrigin) -> tuple[bool, ...]:
    """Return a sort key that is greater for a likelier origin.

    What the user said or a result held is a likelier origin than the agent's echo of it.
    """
    return origin.written == "as it is", origin.source not in ("agent", "argument"), not origin.form


def _may_be_fixed(value: Value, uses: Sequence[ArgumentUse]) -> bool:
    """Return whether a value may be a constant: not if the conversation or clock may give it."""
    texts = [leaf for _, leaf in leaves(value) if isinstance(leaf, str)]
    if any(is_redacted(text) or re.search(DATE, text) for text in texts):
        return False
    same = [use for use in uses if use.value == value]
    if texts and {use.instructions for use in same} != {use.instructions for use in uses}:
        return False  # it is one agent's own
    is_given = 2 * sum(bool(use.origins) for use in same) > len(same)
    is_instructed = any(origin.source == "instructions" for use in same for origin in use.origins)
    is_copied = sum(bool(use.origins) for use in uses) >= COPIED_SHARE * len(uses)
    is_data = is_distinctive(value) or (is_instructed if len(same) == len(uses) else is_copied)
    return not (is_given and is_data)


def _origins_of(value: Value, point: DecisionPoint) -> Iterator[ArgumentOrigin]:
    """Yield each place in the conversation that holds the value, and how it is written there."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return
    is_a_phrase = isinstance(value, str) and (" " in value or has_han(value))
    if is_a_phrase:
        for text in point.said[-MAX_TURNS:]:
            if words := neighbours(text, str(value)):
                yield ArgumentOrigin(source="user", between=words)
    cores = {str(value).lower(): ("", "")}
    if isinstance(value, str) and value[1:2].isalnum() and not value[0].isalnum():
        cores[value[1:].lower()] = value[0], ""
    if isinstance(value, str) and (day := re.match(r"\d{4}-\d\d-\d\d(?=[T ])", value)):
        cores[day[0]] = "", value[day.end() :]
    for source, tool, places in point.all_places():
        for (path, form), mentions in places.items():
            for found in (m.value for m in mentions if str(m.value).lower() in cores):
                prefix, suffix = cores[str(found).lower()]
                plain = ArgumentOrigin(
                    source=source, tool=tool, path=path, form=form, prefix=prefix, suffix=suffix
                )
                ways = ("as it is", "title case", "lower case", "number", "string")
                origins = (plain.model_copy(update={"written": way}) for way in ways)
                yield from [o for o in origins if key_of(written(found, o)) == key_of(value)][:1]
