"""The arguments of a skill that is called by name."""

import json
import re
from collections.abc import Iterable, Mapping

from etude.dsl.functions import Value
from etude.dsl.phrases import listed
from etude.dsl.terms import Expr, Term, expr, joined, walk
from etude.errors import EtudeError
from etude.match.slots import slot_value
from etude.skills.call_graph import pipeline_of, program_of
from etude.skills.pipeline import Pipeline, rewritten
from etude.skills.request import Slot
from etude.skills.skill import PERSON, Skill
from etude.text.tokens import fold


def parameters_of(skill: Skill) -> dict[str, bool]:
    """In order, with whether each is required."""
    if skill.form == "program":
        return {one.name: one.default is None for one in program_of(skill).parameters}
    return {name: slot.required for name, slot in _slots(skill).items()}


def check_arguments(skill: Skill, given: Mapping[str, Value]) -> None:
    if skill.form == "pipeline" and pipeline_of(skill).request is None:
        raise EtudeError(f"{skill.name} reads ahead inside a conversation. Use `next_calls`.")
    takes = parameters_of(skill)
    if not {name for name in takes if takes[name]} <= given.keys() <= takes.keys():
        raise EtudeError(
            f"{skill.name} takes {listed(list(takes)) or 'no arguments'}, "
            f"and was given {listed(list(given)) or 'none'}."
        )
    if skill.form == "pipeline":
        slot_bindings(skill, given)


def typed_arguments(skill: Skill, typed: Iterable[str]) -> dict[str, Value]:
    """`NAME=VALUE` as a person types it. A value is JSON only where the skill may take that."""
    if skill.form == "program":
        kinds = {one.name: one.annotation or "" for one in program_of(skill).parameters}
    else:
        kinds = {name: "list" if slot.many else "str" for name, slot in _slots(skill).items()}
    given: dict[str, Value] = {}
    for text in typed:
        name, has_value, value = text.partition("=")
        if not has_value or name in given:
            raise EtudeError(f"{text!r} is not NAME=VALUE, or repeats a name. Try order_id=42.")
        kind = kinds.get(name, "")
        try:
            given[name] = value if re.match(r"str\b|Optional\[str", kind) else json.loads(value)
        except ValueError:
            if kind in ("int", "float", "bool") or kind.startswith("dict"):
                raise EtudeError(
                    f"{name} takes {kind}, written as JSON, and is {value!r}."
                ) from None
            given[name] = value
        if kind.startswith("list") and not isinstance(given[name], list):
            raise EtudeError(f"""{name} takes a list. Write it as JSON: {name}='["a", "b"]'.""")
    return given


def slot_bindings(skill: Skill, given: Mapping[str, Value]) -> dict[Expr, Value]:
    slots = _slots(skill)
    return {
        expr("slot", name): _slot_value(skill, name, slots[name], value)
        for name, value in given.items()
        if value is not None or slots[name].required
    }


def called_by_name(pipeline: Pipeline) -> Pipeline:
    """With no request, an argument that might also have been read from one is just the argument."""

    def without_request(term: Expr) -> Term:
        if term.op != "agree":
            return term
        rest = [p for p in term.args if all(one.op not in ("said", "request") for one in walk(p))]
        return joined("agree", rest or term.args)

    return rewritten(pipeline, without_request) if pipeline.request else pipeline


def _slots(skill: Skill) -> Mapping[str, Slot]:
    request = pipeline_of(skill).request
    return request.slots if request else {}


def _slot_value(skill: Skill, name: str, slot: Slot, value: Value) -> Value:
    """As text, which is how a request would have given it."""
    if slot.field and not slot.choices:  # a field of JSON keeps its type
        return value
    values = list(value) if slot.many and isinstance(value, list | tuple) else [value]
    for one in values:
        if isinstance(one, bool) or not isinstance(one, str | int | float):
            raise EtudeError(f"{skill.name}: {name} must be text or a number, and is {one!r}.")
        if slot.choices and fold(str(one)) not in slot.choices:
            raise EtudeError(
                f"{skill.name}: {name} must be {listed(slot.choices, 'or')}, and is {one!r}."
            )
        if skill.author != PERSON and not _is_like_the_examples(slot, str(one)):
            raise EtudeError(f"{skill.name}: {name} is {one!r}, which is unlike its examples.")
    if slot.field:
        return value
    return list(map(str, values)) if slot.many else str(value)


def _is_like_the_examples(slot: Slot, text: str) -> bool:
    """Words need no check, since an argument's end is known. Numbers and addresses do."""
    has_a_form = set(slot.kinds) <= {"number", "email"}
    return bool(text) and (not has_a_form or slot_value(slot, text, 0, len(text)) is not None)
