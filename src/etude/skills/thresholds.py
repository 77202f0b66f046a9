"""Thresholds in `pipeline.json`. Each stands once, under a name, however many guards test it.

In the file, a guard is `{"above": [value, {"threshold": ["price"]}]}`. Reading the file puts the
two bounds back, so that nothing else needs to know of names.
"""

from typing import Any

from etude.dsl.functions import Unsure, less
from etude.dsl.syntax import from_json
from etude.dsl.terms import field_name


class BadThreshold(Exception):
    pass


def name_thresholds(pipeline: dict[str, Any]) -> dict[str, Any]:
    """Return a dumped pipeline with its thresholds gathered at the top."""
    thresholds: dict[str, dict[str, Any]] = {}

    def gather(data: Any) -> Any:
        match data:
            case {"above": [value, int() | float() | str() as low, high]} if _in_order(low, high):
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
    return {"thresholds": thresholds} | pipeline | terms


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


def _bounds(name: str, given: object) -> tuple[Any, Any]:
    if not isinstance(given, dict) or given.keys() != {"at_most", "at_least"}:
        raise BadThreshold(f'{name!r} must be there, with "at_most" and "at_least"')
    if not _in_order(given["at_most"], given["at_least"]):
        raise BadThreshold(
            f'{name!r} needs two numbers or two dates, with "at_most" less than "at_least"'
        )
    return given["at_most"], given["at_least"]


def _in_order(low: Any, high: Any) -> bool:
    try:
        return less(low, high)
    except Unsure:
        return False
