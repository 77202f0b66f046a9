"""Thresholds in `pipeline.json`. Each stands once, under a name, however many guards test it.

In the file, a guard is `{"above": [value, {"threshold": ["price"]}]}`. Reading the file puts the
two bounds back, so that nothing else needs to know of names.
"""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from etude.dsl.functions import Unsure, less, show
from etude.dsl.syntax import from_json
from etude.dsl.terms import field_name
from etude.text.values import to_rank


class BadThreshold(Exception):
    pass


def name_thresholds(pipeline: dict[str, Any]) -> dict[str, Any]:
    """Return a dumped pipeline with its thresholds gathered at the top."""
    thresholds: dict[str, dict[str, Any]] = dict(pipeline.get("thresholds", {}))

    def gather(data: Any) -> Any:
        match data:
            case {"above": [value, low, high]} if not bounds_fault(low, high):
                bounds = {"at_most": low, "at_least": high}
                stem = field_name(from_json(value)) or "limit"
                names = [stem, *(f"{stem}_{n}" for n in range(2, len(thresholds) + 2))]
                name = next(name for name in names if thresholds.get(name, bounds) == bounds)
                thresholds[name] = bounds
                return {"above": [gather(value), {"threshold": [name]}]}
            case dict():
                return {key: gather(value) for key, value in data.items()}
        return [gather(item) for item in data] if isinstance(data, list) else data

    terms = {key: gather(pipeline[key]) for key in ("steps", "answer") if key in pipeline}
    if not thresholds:
        return pipeline | terms
    named = {"thresholds": thresholds}
    return named | pipeline | terms | named


def expand_thresholds(pipeline: dict[str, Any]) -> dict[str, Any]:
    """Return a pipeline's data with the bounds in place of each name, or raise BadThreshold."""
    thresholds = pipeline.get("thresholds", {})
    if not isinstance(thresholds, dict):
        raise BadThreshold("it must be an object")

    def expand(data: Any) -> Any:
        match data:
            case {"above": [value, {"threshold": [str(name)]}]}:
                return {"above": [expand(value), *_bounds(name, thresholds.get(name))]}
            case dict():
                return {key: expand(value) for key, value in data.items()}
        return [expand(item) for item in data] if isinstance(data, list) else data

    if "thresholds" not in pipeline:
        return pipeline
    return {key: expand(value) for key, value in pipeline.items() if key != "thresholds"}


def bounds_fault(low: object, high: object) -> str | None:
    """Return why these cannot be the two bounds of a threshold, or None if they can."""
    for bound in (low, high):
        if to_rank(bound) is None or not any(map(str.isdigit, str(bound))):
            return f"the bound {show(bound)} is not a number, or a date such as 2030-01-31"
    try:
        is_in_order = less(low, high)
    except Unsure:
        return f"the bounds {show(low)} and {show(high)} must be two numbers or two dates"
    if not is_in_order:
        return f"the bounds are out of order: {show(low)} must be less than {show(high)}"
    return None


def changed_bounds_fault(old: dict[str, Any], new: dict[str, Any]) -> str | None:
    """Return what is wrong with the bounds that an edit changed in place, if anything.

    If it changed only some copies, two guards that were each other's opposite could both hold. One
    who names a second threshold means to have two, so that is no fault.
    """
    before, after = (Counter(_comparisons(expand_thresholds(data))) for data in (old, new))
    for value, low, high in _comparisons(new):
        if (value, low, high) in before:
            continue
        if low == high:
            return bounds_fault(json.loads(low), json.loads(high))
        for (other, old_low, old_high), copies in before.items():
            if other == value and 0 < after[other, old_low, old_high] < copies:
                return (
                    f"the bounds {old_low} and {old_high} stand in {copies} places, and only some "
                    f"became {low} and {high}, so two branches could both run"
                )
    return None


def _comparisons(data: Any) -> Iterator[tuple[str, ...]]:
    """Yield the value and the bounds, as JSON, of each `above` whose bounds are in place."""
    match data:
        case {"above": [value, low, high]}:
            yield tuple(json.dumps(part, ensure_ascii=False) for part in (value, low, high))
    if isinstance(data, dict | list):
        for part in data.values() if isinstance(data, dict) else data:
            yield from _comparisons(part)


def _bounds(name: str, given: object) -> tuple[Any, Any]:
    if not isinstance(given, dict) or given.keys() != {"at_most", "at_least"}:
        raise BadThreshold(f'{name!r} must be there, with "at_most" and "at_least"')
    if fault := bounds_fault(given["at_most"], given["at_least"]):
        raise BadThreshold(f"{name}: {fault}")
    return given["at_most"], given["at_least"]
