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
    """Return a skill's parameters in order, with whether each is required."""
    if skill.form == "program":
        return {
            parameter.name: parameter.default is None for parameter in program_of(skill).parameters
        }
    return {name: slot.required for name, slot in _slots(skill).items()}


def check_arguments(skill: Skill, given: Mapping[str, Value]) -> None:
    """Raise `EtudeError` unless the skill can be called with these arguments."""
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
    """Return the arguments in `NAME=VALUE` texts. A value is JSON only where that may be taken."""
    if skill.form == "program":
        kinds = {
            parameter.name: parameter.annotation or "" for parameter in program_of(skill).parameters
        }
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
    """Return a pipeline's arguments as the values of its slots."""
    slots = _slots(skill)
    return {
        expr("slot", name): _slot_value(skill, name, slots[name], value)
        for name, value in given.items()
        if value is not None or slots[name].required
    }


def called_by_name(pipeline: Pipeline) -> Pipeline:
    """Return the pipeline for a call that has arguments and no request.

    An argument that might also have been read from a request is then just the argument.
    """

    def without_request(term: Expr) -> Term:
        if term.op != "agree":
            return term
        rest = [p for p in term.args if all(part.op not in ("said", "request") for part in walk(p))]
        return joined("agree", rest or term.args)

    return rewritten(pipeline, without_request) if pipeline.request else pipeline


def _slots(skill: Skill) -> Mapping[str, Slot]:
    request = pipeline_of(skill).request
    return request.slots if request else {}


def _slot_value(skill: Skill, name: str, slot: Slot, value: Value) -> Value:
    """Return an argument as text, as a request would give it. Raise `EtudeError` for a misfit."""
    if slot.field and not slot.choices:  # a field of JSON keeps its type
        return value
    values = list(value) if slot.many and isinstance(value, list | tuple) else [value]
    for item in values:
        if isinstance(item, bool) or not isinstance(item, str | int | float):
            raise EtudeError(f"{skill.name}: {name} must be text or a number, and is {item!r}.")
        if slot.choices and fold(str(item)) not in slot.choices:
            raise EtudeError(
                f"{skill.name}: {name} must be {listed(slot.choices, 'or')}, and is {item!r}."
            )
        if skill.author != PERSON and not _is_like_the_examples(slot, str(item)):
            raise EtudeError(f"{skill.name}: {name} is {item!r}, which is unlike its examples.")
    if slot.field:
        return value
    return list(map(str, values)) if slot.many else str(value)


def _is_like_the_examples(slot: Slot, text: str) -> bool:
    """Return whether a value has its slot's form.

    Words need no check, since an argument's end is known. Numbers and addresses do.
    """
    has_a_form = set(slot.kinds) <= {"number", "email"}
    return bool(text) and (not has_a_form or slot_value(slot, text, 0, len(text)) is not None)
