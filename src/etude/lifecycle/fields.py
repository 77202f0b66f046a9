"""The values of a pipeline or a strategy that a person may change in a labelled field.

A field knows each place at which its value stands in the skill's JSON file, so one change reaches
them all.
"""

import csv
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial, reduce
from operator import getitem
from typing import Any

from etude.dsl.phrases import listed, spoken
from etude.dsl.syntax import from_json
from etude.dsl.terms import field_name
from etude.errors import EtudeError
from etude.lifecycle.field_values import (
    ABSENT,
    are_plain,
    as_typed,
    as_typed_list,
    parse_bound,
    parse_limit,
    parse_number,
    parse_open_bound,
    parse_template,
    parse_value,
    parse_values,
    parse_words,
)
from etude.runtime.checks import HEADROOM
from etude.skills import pipeline
from etude.skills.json_layout import format_json
from etude.skills.skill import Skill
from etude.skills.thresholds import name_thresholds
from etude.text.decoding import decode_text

JsonPath = tuple[str | int, ...]
Steps = Sequence[tuple[JsonPath, dict[str, Any]]]


@dataclass(frozen=True)
class SkillField:
    key: str
    """Its name on the command line, as in `price.at_most`."""
    group: str
    label: str
    text: str
    """Its value now, as a person would type it."""
    paths: tuple[JsonPath, ...]
    parse: Callable[[str], Any]
    """Returns the JSON value for a text, or raises ValueError with what is wrong."""
    hint: str = ""


def fields_of(skill: Skill) -> list[SkillField]:
    """Return a skill's fields, group by group. Only a pipeline and a strategy have any."""
    return _fields(skill, _data(skill)) if skill.form in ("pipeline", "strategy") else []


def texts_with(skill: Skill, values: Mapping[str, str]) -> dict[str, str]:
    """Return the skill's JSON file by its path, with these fields changed. Empty if none differs.

    Raises EtudeError for a key that is no field's, or a text that its field cannot take.
    """
    fields = {field.key: field for field in fields_of(skill)}
    if unknown := [key for key in values if key not in fields]:
        near = get_close_matches(unknown[0], fields, n=1)
        advice = f"Did you mean {near[0]}?" if near else f"`etude edit {skill.name}` lists them."
        raise EtudeError(f"{skill.name} has no field {unknown[0]!r}. {advice}")
    changed = {
        key: text for key, text in values.items() if text.strip() != fields[key].text.strip()
    }
    if not changed:
        return {}
    data = _data(skill)
    for key, text in changed.items():
        field = fields[key]
        try:
            value = field.parse(text.strip())
        except (ValueError, csv.Error) as error:
            raise EtudeError(f"{field.label} ({key}): “{text:.80}” {error}. Correct it.") from None
        for path in field.paths:
            _put(data, path, value)
    if skill.form == "strategy":
        return {"strategy.json": json.dumps(data, indent=2, ensure_ascii=False) + "\n"}
    return {pipeline.FILE_NAME: format_json(data)}


def _data(skill: Skill) -> dict[str, Any]:
    data: dict[str, Any] = json.loads(decode_text(skill.files[f"{skill.form}.json"]))
    if skill.form == "strategy":
        return data
    del data["format"]
    return {"format": pipeline.FORMAT} | name_thresholds(data)


def _put(data: dict[str, Any], path: JsonPath, value: object) -> None:
    *way, name, last = ("file", *path)
    outer: Any = reduce(getitem, way, {"file": data})
    parent = outer.setdefault(name, {}) if isinstance(outer, dict) else outer[name]
    if value is ABSENT:
        parent.pop(last, None)
    else:
        parent[last] = value


def _fields(skill: Skill, data: dict[str, Any]) -> list[SkillField]:
    if skill.form == "strategy":
        return list(_strategy_fields(data))
    steps = list(_steps(data["steps"], ("steps",)))
    found = [*_thresholds(data, steps), *_choices(data, ())]
    for kind in (_limits, _templates, _constants):
        found += (field for path, step in steps for field in kind(step, path))
    return _merged([*found, *_preconditions(data, steps)])


def _merged(fields: Sequence[SkillField]) -> list[SkillField]:
    """Return one field for those with the same key and value, and a key of its own for each."""
    paths: dict[tuple[str, str], list[JsonPath]] = {}
    for field in fields:
        paths.setdefault((field.key, field.text), []).extend(field.paths)
    merged: dict[str, SkillField] = {}
    for field in fields:
        if own := paths.pop((field.key, field.text), None):
            key, count = field.key, 1
            while key in merged:
                key, count = f"{field.key}.{count + 1}", count + 1
            merged[key] = replace(field, key=key, paths=tuple(own))
    return list(merged.values())


def _strategy_fields(data: dict[str, Any]) -> Iterator[SkillField]:
    about = {
        "when": ("When", "The situation that calls it to mind."),
        "do": ("Do", "If you change this, change its words too."),
        "words": ("In a prompt", "The whole strategy, which is what a model reads."),
    }
    for key, (label, hint) in about.items():
        if "\n" not in data[key]:
            yield SkillField(key, "Strategy", label, data[key], ((key,),), parse_words, hint)


def _steps(nodes: list[Any], path: JsonPath) -> Iterator[tuple[JsonPath, dict[str, Any]]]:
    for index, node in enumerate(nodes):
        if "each" in node:
            yield from _steps(node["steps"], (*path, index, "steps"))
        else:
            yield (*path, index), node


def _thresholds(data: dict[str, Any], steps: Steps) -> Iterator[SkillField]:
    sides = {"at_most": ("counts as low up to", False), "at_least": ("counts as high from", True)}
    for name, bounds in data.get("thresholds", {}).items():
        for side, (words, is_high) in sides.items():
            if not isinstance(bounds, dict) or side not in bounds:
                continue
            tools = [s["tool"] for _, s in steps if is_high in _sides_needed(s.get("when"), name)]
            hints = [f"Then it may call {listed(list(dict.fromkeys(tools)))}."] if tools else []
            if is_high:
                hints.append("Between the two, it hands back.")
            yield SkillField(
                f"{name}.{side}",
                "Thresholds",
                f"The {spoken(name)} {words}",
                str(bounds[side]),
                (("thresholds", name, side),),
                parse_bound,
                " ".join(hints),
            )


def _sides_needed(guard: Any, threshold: str) -> set[bool]:
    """Return True if a guard needs a value to be above a threshold, and False if below it."""
    match guard:
        case {"above": [_, {"threshold": [name]}]} if name == threshold:
            return {True}
        case {"not": [{"above": _} as test]}:
            return {not side for side in _sides_needed(test, threshold)}
        case {"and": parts}:
            return {side for part in parts for side in _sides_needed(part, threshold)}
    return set()


def _choices(data: Any, path: JsonPath) -> Iterator[SkillField]:
    """Yield the two lists of values of each `one_of` in the steps and the answer."""
    match data:
        case {"one_of": [value, {"list": list(yes)}, {"list": list(no)}]} if are_plain(yes + no):
            name = field_name(from_json(value)) or "value"
            sides = [("yes", yes, ""), ("no", no, "For any other, it hands back.")]
            for index, (side, values, hint) in enumerate(sides, 1):
                label, place = f"The {spoken(name)} counts as {side} if it is", (index, "list")
                paths, parse = ((*path, "one_of", *place),), partial(parse_values, yes + no)
                text = as_typed_list(values)
                yield SkillField(f"{name}.{side}", "Choices", label, text, paths, parse, hint)
    if isinstance(data, dict | list):
        for key, part in data.items() if isinstance(data, dict) else enumerate(data):
            if path or key in ("steps", "answer"):
                yield from _choices(part, (*path, key))


def _limits(step: dict[str, Any], path: JsonPath) -> Iterator[SkillField]:
    for name, seen in step.get("amounts", {}).items():
        label, paths = (
            f"The largest {name} for {step['tool']}",
            ((*path, "amounts", name, "largest"),),
        )
        key, text = f"{step['name']}.{name}.limit", as_typed(HEADROOM * float(seen["largest"]))
        yield SkillField(
            key, "Limits", label, text, paths, parse_limit, "Over this, it hands back."
        )
    if step.get("retries"):
        label, paths = f"Times to try {step['tool']} again", ((*path, "retries"),)
        key, text = f"{step['name']}.retries", str(step["retries"])
        yield SkillField(key, "Limits", label, text, paths, parse_number)


def _templates(step: dict[str, Any], path: JsonPath) -> Iterator[SkillField]:
    templates, arguments = step.get("templates", {}), step.get("arguments", {})
    holes = [
        name for name, term in arguments.items() if isinstance(term, dict) and "composed" in term
    ]
    hint = (
        "A name in braces is a slot or another argument. If it is empty, a model writes the text."
    )
    for name in dict.fromkeys([*holes, *templates]):
        key, label = f"{step['name']}.{name}.template", f"The {name} for {step['tool']}"
        text, paths = templates.get(name, ""), ((*path, "templates", name),)
        if "\n" not in text:
            yield SkillField(key, "Templates", label, text, paths, parse_template, hint)


def _constants(step: dict[str, Any], path: JsonPath) -> Iterator[SkillField]:
    for name, value in step.get("arguments", {}).items():
        if are_plain([value]) and name not in step.get("templates", {}):
            key, label = f"{step['name']}.{name}", f"The {name} for {step['tool']}"
            paths, parse = ((*path, "arguments", name),), partial(parse_value, [value])
            yield SkillField(key, "Fixed arguments", label, as_typed(value), paths, parse)


def _preconditions(data: dict[str, Any], steps: Steps) -> Iterator[SkillField]:
    """Yield the fields of each shape. A step's own copy of a result's invariant shares its key."""
    preconditions = data.get("preconditions", {})
    request = preconditions.get("request") or {}
    general = list(_invariants(request, "request", "in the request", ("preconditions", "request")))
    for tool, shape in (preconditions.get("results") or {}).items():
        general += _invariants(shape, tool, f"from {tool}", ("preconditions", "results", tool))
    yield from general
    known = {(field.key, field.text) for field in general}
    tools = {step["name"]: step["tool"] for _, step in steps}
    for path, step in steps:
        for index, record in enumerate(step.get("records", ())):
            match record["of"]:
                case {"result": [name]} if name in tools:
                    owner, where = tools[name], f"from {tools[name]}, before {step['tool']},"
                case _:
                    owner, where = "record", f"of the record that {step['tool']} acts on"
            place = (*path, "records", index, "shape")
            for field in _invariants(record["shape"], owner, where, place):
                is_a_copy = (field.key, field.text) in known
                yield field if is_a_copy else replace(field, key=f"{step['name']}.{field.key}")


def _invariants(
    shape: dict[str, Any], owner: str, where: str, path: JsonPath
) -> Iterator[SkillField]:
    for place, invariant in shape.items():
        key = owner + place.replace("[]", "").replace(".*", "")  # which a shell would expand
        subject = f"The {place.strip('.~') or 'result'} {where}"
        field = partial(SkillField, group="Preconditions")
        if (values := invariant.get("values")) and are_plain(values):
            others = "Some rare values, which are not shown, pass as well."
            yield field(
                f"{key}.values",
                label=f"{subject} is one of",
                text=as_typed_list(values),
                paths=((*path, place, "values"),),
                parse=partial(parse_values, values),
                hint=others if invariant.get("digests") else "",
            )
        for name, unit in (("range", ""), ("age", ", in days ago,")):
            for index, bound in enumerate(invariant.get(name) or ()):
                side = ("least", "most")[index]
                yield field(
                    f"{key}.{name}.at_{side}",
                    label=f"{subject}{unit} is at {side}",
                    text="" if bound is None else as_typed(bound),
                    paths=((*path, place, name, index),),
                    parse=parse_open_bound,
                )
