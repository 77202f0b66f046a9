"""Preconditions in a few lines of plain words."""

from collections.abc import Collection, Iterable, Iterator

from etude.dsl.functions import show
from etude.dsl.phrases import listed, phrase
from etude.skills.pipeline import Step
from etude.skills.preconditions import Invariant, Preconditions, Range, Shape

MAX_FIELDS_SHOWN = 6
MAX_OTHER_TOOLS_SHOWN = 3


def lines_of_preconditions(preconditions: Preconditions, own: Collection[str]) -> Iterator[str]:
    """Yield what must hold, as a list. `own` are the tools that the skill itself calls."""
    if preconditions.instructions == ("",):
        yield "- In a conversation, no instruction comes after the request."
    elif preconditions.instructions is not None:
        yield "- In a conversation, the system prompt is the examples', but for what varied in it."
    if preconditions.descriptions:
        yield "- Where tools are offered with descriptions, those of its tools are the examples'."
    if preconditions.request:
        yield "- The request's other fields have values like the examples'."
    if preconditions.results is None:
        return
    yield "- No other tool has been called, and each result has the examples' fields and types."
    others = [tool for tool in preconditions.results if tool not in own]
    unsaid = others if len(others) > MAX_OTHER_TOOLS_SHOWN else []
    for tool, shape in preconditions.results.items():
        if tool not in unsaid and (summary := _summary(shape)):
            yield f"- From {tool}: {summary}."
    if unsaid:
        yield f"- The results of {len(unsaid)} other tools are like the examples'."


def lines_of_records(steps: Iterable[Step]) -> Iterator[str]:
    """Yield what must hold, just before each write, of the records that it rests on."""
    for step in steps:
        for record in step.records:
            if summary := _summary(record.shape):
                yield f"- Before {step.tool}, in {phrase(record.of)}: {summary}."


def in_words(bounds: Range) -> str:
    """Return a range as "1 to 5", "5 or less", "1 or more" or "any"."""
    low, high = (None if bound is None else f"{bound:,.10g}" for bound in bounds)
    if low is None:
        return "any" if high is None else f"{high} or less"
    return f"{low} or more" if high is None else f"{low} to {high}"


def _summary(shape: Shape) -> str:
    """Return the first few invariants of a shape in words, and how many more there are."""
    said = [
        f"{path_in_words(path)} {about}"
        for path, invariant in shape.items()
        if (about := _about(invariant))
    ]
    if len(said) > MAX_FIELDS_SHOWN:
        said[MAX_FIELDS_SHOWN:] = [f"and {len(said) - MAX_FIELDS_SHOWN} more"]
    return "; ".join(said)


def path_in_words(path: str) -> str:
    return f"`{path.removeprefix('.')}`" if path.strip(".~") else "the text"


def _about(invariant: Invariant) -> str | None:
    """Return the most telling part of an invariant in words, or None if it is only a type."""
    if invariant.values or invariant.digests:
        others = ["as in the examples"] if invariant.digests else []
        return f"is {listed([*map(show, invariant.values), *others], 'or')}"
    if invariant.includes and "text" in invariant.types:
        return "has the words and numbers that every example had"
    if invariant.includes:
        return f"includes {listed(list(map(show, invariant.includes)))}"
    if invariant.fewest:
        return f"has at least {invariant.fewest} items"
    if invariant.age:
        return f"is {in_words(invariant.age)} days ago"
    if invariant.range and invariant.range[1] is not None:
        units = [unit for unit in invariant.units if unit != "#"]
        written = f", written as {listed(units, 'or')}" if units else ""
        return f"is {in_words(invariant.range)}{written}"
    if invariant.novelty == 1:
        return "has no new word of caution"
    return "is worded like the examples" if invariant.novelty is not None else None
