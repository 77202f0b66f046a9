"""Inferring the shape of results: what stayed the same at each path, as Daikon does for variables.

This module walks the data. The values at one path go to `closed_sets`, `ranges` or `prose`.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from statistics import median
from typing import Any, NamedTuple

from etude.dsl.functions import Value
from etude.episodes.episode import Call
from etude.episodes.redaction import is_redacted
from etude.runtime.checks import HEADROOM
from etude.runtime.preconditions import (
    ANY_KEY,
    OTHER_LINES,
    KnownWords,
    given_for,
    quantity_in,
    segment_of,
    structure_of,
    type_of,
)
from etude.skills.preconditions import Invariant, Shape
from etude.synth.preconditions.closed_sets import (
    MAX_OTHER_VALUES,
    ObservedValue,
    closed_forms,
    closed_set,
    count_tasks,
    is_label,
    tasks_by_value,
)
from etude.synth.preconditions.prose import text_invariants
from etude.synth.preconditions.ranges import allowed_range, date_invariants, is_whole_number
from etude.synth.preconditions.significance import MIN_SUPPORT
from etude.text.stemming import stems
from etude.text.tokens import HAN
from etude.text.values import DATE, day_in
from etude.tools.policy import LIBRARY_TOOLS

MAX_SAMPLES = 3000
MAX_ECHO = 200
"""The characters of a value that are looked for in the request."""


class ObservedRun(NamedTuple):
    task: str
    request: str
    today: str | None
    calls: Sequence[Call]


def shapes_of(runs: Iterable[ObservedRun], tools: Iterable[str] = ()) -> dict[str, Shape]:
    """Return the shape of each tool's results. One of `tools` that never answered has none."""
    samples: dict[str, list[ObservedValue]] = {tool: [] for tool in tools}
    numbers: dict[str, set[int]] = {}
    for task, request, today, calls in runs:
        for call in (call for call in calls if call.name not in LIBRARY_TOOLS):
            own = samples.setdefault(call.name, [])
            passed = {value for value in call.arguments.values() if type(value) is int}
            numbers[call.name] = numbers.get(call.name, passed) & passed
            if call.result is not None and not call.failed:
                given = given_for(call, request, today)
                own.append(ObservedValue(task, structure_of(call.result), given))
    shapes: dict[str, Shape] = {tool: {} for tool in sorted(samples)}
    for tool, shape in shapes.items():
        _infer(samples[tool], "", samples[tool], shape)
        shape.update(_under_their_limit(shape, numbers.get(tool, ())))
    return shapes


def _under_their_limit(shape: Shape, passed: Collection[int]) -> Shape:
    """Return the lists that never reached a number which every call passed, held under it.

    That number may be a limit, and then a list so long was cut short.
    """
    held = {}
    for path, invariant in shape.items():
        allowed = invariant.longest or 0
        limits = [number for number in passed if allowed / HEADROOM < number <= allowed]
        if limits and "list" in invariant.types and "[]" not in path:
            held[path] = invariant.model_copy(update={"longest": min(limits) - 1})
    return held


def shape_of_requests(runs: Iterable[ObservedRun], used: Collection[str]) -> Shape:
    """Return the shape of JSON requests. Of a path that is `used`, only the type is kept."""
    shape = shape_of(
        (r.task, structure_of(r.request), KnownWords(frozenset(), r.today)) for r in runs
    )
    for path in shape.keys() & used:
        shape[path] = Invariant(types=shape[path].types, optional=shape[path].optional)
    return shape


def shape_of(values: Iterable[tuple[str, Value, KnownWords]]) -> Shape:
    """Return the shape of some data, each given with its task."""
    samples = [ObservedValue(*value) for value in values]
    shape: Shape = {}
    _infer(samples, "", samples, shape)
    return shape


def _infer(
    samples: Sequence[ObservedValue], path: str, among: Sequence[ObservedValue], shape: Shape
) -> None:
    """Add to `shape` the invariant of one path, and those of all the paths under it.

    `among` are the values that this place was looked for in.
    """
    if not samples:
        return
    types = tuple(sorted({type_of(sample.value) for sample in samples}))
    plain = [sample for sample in samples if not isinstance(sample.value, dict | list | None)]
    wholes = [sample for sample in samples if isinstance(sample.value, list)]
    never_empty = count_tasks(wholes) >= MIN_SUPPORT and all(sample.value for sample in wholes)
    is_rare = 2 * count_tasks([sample for sample in plain if sample.value != ""]) < count_tasks(
        among
    )
    about = (
        _value_invariants(plain[:: len(plain) // MAX_SAMPLES + 1], path, is_rare) if plain else {}
    )
    if never_empty:
        held = ({item for item in sample.value if isinstance(item, str)} for sample in wholes)
        about["includes"] = tuple(sorted(filter(is_label, set.intersection(*held))))
        lengths = [len(sample.value) for sample in wholes]
        if min(lengths) == median(lengths) == 2:  # a pair, such as a charge and its double
            about["fewest"] = 2
    if count_tasks(wholes) >= MIN_SUPPORT:
        about["longest"] = HEADROOM * max(1, *(len(sample.value) for sample in wholes))
    optional = len(samples) < len(among) or path.endswith(f".{ANY_KEY}")
    shape[path] = Invariant(types=types, optional=optional, never_empty=never_empty, **about)
    items = [sample._replace(value=item) for sample in wholes for item in sample.value]
    _infer(items, f"{path}[]", items, shape)
    objects = [sample for sample in samples if isinstance(sample.value, dict)]
    fields, is_data = defaultdict(list), _keys_that_are_data(objects)
    for sample in objects:
        for key, value in sample.value.items():
            fields[ANY_KEY if key in is_data else segment_of(key)].append(
                sample._replace(value=value)
            )
    for key in sorted(fields):
        _infer(fields[key], f"{path}.{key}", objects, shape)


def _keys_that_are_data(objects: Sequence[ObservedValue]) -> set[str]:
    """Return the keys that are ids or names, as a map's are, and not the fields of a record."""
    keys = {key for sample in objects for key in sample.value} - {OTHER_LINES}
    widest = max((len(sample.value) for sample in objects), default=0)
    tasks = tasks_by_value(
        ObservedValue(sample.task, key, sample.given) for sample in objects for key in sample.value
    )
    rare = {key for key in keys if len(tasks[key]) == 1}
    asked = {
        key for sample in objects for key in sample.value if set(stems(key)) <= sample.given.words
    }
    if len(keys) > 2 * widest + 2 or (len(rare) > MAX_OTHER_VALUES < count_tasks(objects)):
        return {key for key in keys if len(tasks[key]) < count_tasks(objects)}
    return {key for key in keys if re.search(r"\d\d|@", key) or key in rare & asked}


def _value_invariants(samples: Sequence[ObservedValue], path: str, is_rare: bool) -> dict[str, Any]:
    """Return an invariant's fields for plain values: as dates, a closed set, amounts or texts."""
    if any(isinstance(sample.value, str) and is_redacted(sample.value) for sample in samples):
        return {}
    repeating = {sample.task for sample in samples if _repeats_the_request(sample)}
    is_asked_about = 2 * len(repeating) > count_tasks(samples) and len(tasks_by_value(samples)) > 1
    if all(day_in(sample.value) and not _goes_on_in_words(sample.value) for sample in samples):
        return date_invariants(samples)
    if not is_asked_about and (closed := closed_set(samples)):
        return closed
    quantities = [quantity_in(sample.value) for sample in samples]
    if all(quantities):
        numbers = [quantity.number for quantity in quantities if quantity]
        units = closed_forms(samples, lambda value: (quantity_in(value) or (0, ""))[1])
        is_id = is_asked_about and all(map(is_whole_number, numbers))
        return {
            "units": units if units != ("#",) else (),
            "range": None if is_id else allowed_range(numbers),
        }
    texts = [sample for sample in samples if isinstance(sample.value, str)]
    found = text_invariants(texts, path, is_rare) if texts else {}
    if is_asked_about:  # It is written as the request writes it
        found.pop("patterns", None)
    if is_asked_about and all(is_label(text.value) and " " not in text.value for text in texts):
        found.pop("novelty", None)  # The button "No" is the one that was asked for
        found.pop("words", None)
    return found


def _goes_on_in_words(value: Value) -> bool:
    """Return whether a text that opens with a date is more than one, as a line of a log is."""
    rest = re.sub(DATE, "", str(value), count=1)
    return bool(re.search(rf" [A-Z]?[a-z]{{3}}|[{HAN}]{{3}}", rest))


def _repeats_the_request(sample: ObservedValue) -> bool:
    own = stems(str(sample.value)[:MAX_ECHO])
    return not isinstance(sample.value, bool) and bool(own) and sample.given.words.issuperset(own)
