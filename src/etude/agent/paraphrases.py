"""A model's ruling that a request, worded unlike any example, means what a pipeline's examples do.

Code decides whatever it can. The model is not even asked about a request that negates, excludes
or adds a condition, every value is copied from the request, and no value is left over.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any, Literal

from pydantic import BaseModel, Field, create_model

from etude.dsl.evaluate import evaluate
from etude.dsl.functions import Unsure, Value
from etude.dsl.terms import expr
from etude.episodes.episode import Turn
from etude.llm.errors import BadReply
from etude.llm.questions import Question
from etude.match.slots import place_of, slot_value
from etude.runtime.conversation import bindings_for
from etude.runtime.matching import clock
from etude.runtime.runnable import PipelineMatch, Runnable
from etude.skills.pipeline import exprs_in
from etude.skills.request import Slot, pieces_of
from etude.text.idioms import in_plain_words, without_its_reason
from etude.text.requests import (
    Place,
    is_an_inquiry,
    lacks_a_superlative,
    qualifiers,
    superlatives,
    values_in,
)
from etude.text.tokens import fold, tokenize, words
from etude.tools.effects import Work
from etude.tools.policy import Policy

WORDINGS_SHOWN = 2
USUAL = 4
"""Of the commonest so many wordings, the shortest is taken for the plainest."""
NONE = "none"

_NAME_BEFORE = re.compile(r"(?<=[a-z,] )([A-Z]\w+)(?:,| and| &)? $")
_NAME_AFTER = re.compile(r"(?:,| and| &)? ([A-Z]\w+)")


class ParaphraseRuling(BaseModel):
    """Asked only yes or no, a small model gives every pair the same answer."""

    request: str
    command: str
    same: bool


@dataclass(frozen=True)
class Option:
    """A pipeline or, where its wordings lead to different branches, one of those branches."""

    name: str
    skill: Runnable
    wordings: list[str]
    writes: bool

    @property
    def slots(self) -> dict[str, Slot]:
        assert self.skill.pipeline.request
        return self.skill.pipeline.request.slots


def options_for(request: str, skills: Sequence[Runnable], policy: Policy) -> dict[str, Option]:
    """Return the options that code cannot rule out, by name."""
    return {o.name: o for s in skills for o in _options(s, policy) if _may_mean(request, o)}


def interpret(request: str, options: dict[str, Option]) -> Work[PipelineMatch | None]:
    """Return the pipeline that a model picks for a request, and confirms if it writes.

    If its pick is found to differ, the model picks once more, and that is always confirmed.
    """
    try:
        for is_second in (False, True):
            if not options or not (picked := (yield from _pick(request, options))):
                return None
            option, wording, values = picked
            if option.writes or is_second:
                data = {"request": request, "command": _fill_wording(wording, values)}
                ruling = yield Question("compare", "agent", data, ParaphraseRuling, max_tokens=200)
                if not ruling.same:
                    options = {
                        name: other for name, other in options.items() if other is not option
                    }
                    continue
            turns = [Turn(role="user", text=request)]
            return PipelineMatch(
                option.skill, bindings_for(values, _fill_wording(wording, {}), turns, clock())
            )
    except BadReply:
        pass
    return None


def _pick(
    request: str, options: dict[str, Option]
) -> Work[tuple[Option, str, dict[str, Value]] | None]:
    """Return the model's option, its plainest wording, and the request's values for that."""
    shown = (
        f"{offer.name}: {' / '.join(offer.wordings[:WORDINGS_SHOWN])}" for offer in options.values()
    )
    data = {"procedures": "\n".join(shown), "request": request}
    choice = (yield Question("interpret", "agent", data, _output(options), max_tokens=500)).use
    if (option := options.get(choice.procedure)) is None:
        return None
    if (values := _values(request, option, choice.model_dump(by_alias=True))) is None:
        return None
    fitting = [wording for wording in option.wordings if _slots_in(wording) == values.keys()]
    return (option, min(fitting[:USUAL], key=len), values) if fitting else None


def _options(skill: Runnable, policy: Policy) -> Iterator[Option]:
    pipeline = skill.pipeline
    tests = list(dict.fromkeys(part for part in exprs_in(pipeline.steps) if part.op == "says"))
    branches: dict[tuple[Value, ...], list[str]] = {}
    for wording in pipeline.request.wordings if pipeline.request else ():
        try:
            said = tuple(evaluate(t, {expr("request"): _fill_wording(wording, {})}) for t in tests)
        except Unsure:
            continue
        branches.setdefault(said, []).append(wording)
    for number, wordings in enumerate(branches.values(), 1):
        name = skill.name if number == 1 else f"{skill.name}/{number}"
        yield Option(name, skill, wordings, any(map(policy.is_write, pipeline.tools)))


def _may_mean(request: str, option: Option) -> bool:
    known = [in_plain_words(_fill_wording(wording, {})) for wording in option.wordings]
    request = without_its_reason(in_plain_words(request), known)
    if option.writes and is_an_inquiry(request) and not any(map(is_an_inquiry, known)):
        return False
    if superlatives(request, known) or lacks_a_superlative(request, known):
        return False
    return not qualifiers(request, known)


def _output(options: dict[str, Option]) -> type[BaseModel]:
    """Return a reply type with each pipeline's own slots, so that one reply picks and fills."""

    def use(name: str, slots: dict[str, Slot]) -> type[BaseModel]:
        fields: dict[str, Any] = {"procedure": (Literal[name], ...)}
        for at, (key, slot) in enumerate(slots.items()):
            kind: Any = list[str] if slot.many else str
            fields[f"slot_{at}"] = (kind if slot.required else kind | None, Field(alias=_key(key)))
        return create_model(re.sub(r"\W", "_", name), **fields)

    uses = [use(name, option.slots) for name, option in options.items()]
    choice: Any = reduce(or_, uses, use(NONE, {}))
    return create_model("Interpretation", use=(choice, ...))


def _key(slot: str) -> str:
    return "procedure_name" if slot == "procedure" else slot


def _values(request: str, option: Option, given: dict[str, Any]) -> dict[str, Value] | None:
    vocabulary = {word for wording in option.wordings for word in words(_fill_wording(wording, {}))}
    values: dict[str, Value] = {}
    places: list[Place] = []
    for name, slot in option.slots.items():
        copied = given[_key(name)]
        if not copied:
            continue
        found = []
        for text in copied if isinstance(copied, list) else [copied]:
            if not (place := _locate(request, text, slot, vocabulary, places)):
                return None
            places.append(place)
            found.append(request[slice(*place)])
        values[name] = found if slot.many else found[0]
    return None if _leaves_a_value(request, places, vocabulary) else values


def _locate(
    request: str, text: str, slot: Slot, vocabulary: set[str], taken: list[Place]
) -> Place | None:
    """Return where a copied value stands, less any wording that came with it, as in "order #7"."""
    tokens = list(tokenize(text))
    while tokens:
        place = place_of(text[tokens[0].start : tokens[-1].end], request, taken)
        is_wording = [t.text in vocabulary or not t.text.isalnum() for t in (tokens[0], tokens[-1])]
        if place and slot_value(slot, request, *place) is not None:
            return place
        if not any(is_wording):
            break
        tokens.pop(0 if is_wording[0] else -1)
    return None


def _leaves_a_value(request: str, places: list[Place], vocabulary: set[str]) -> bool:
    """Return whether a second order, a limit or the rest of an address would be dropped."""
    for start, end in values_in(request):
        rest = [t for t in tokenize(request) if start <= t.start < end and t.text.isalnum()]
        if any(t.text not in vocabulary and not _is_in(t.start, places) for t in rest):
            return True
    for start, end in places:
        for name in (_NAME_BEFORE.search(request, 0, start), _NAME_AFTER.match(request, end)):
            if name and fold(name[1]) not in vocabulary and not _is_in(name.start(1), places):
                return True
    return False


def _is_in(position: int, places: list[Place]) -> bool:
    return any(start <= position < end for start, end in places)


def _slots_in(wording: str) -> set[str]:
    return {slot for _, slot in pieces_of(wording) if slot}


def _fill_wording(wording: str, values: dict[str, Value]) -> str:
    texts = {k: ", ".join(v) if isinstance(v, list) else v for k, v in values.items()}
    return "".join(
        text + (texts.get(slot, " ") if slot else "") for text, slot in pieces_of(wording)
    )
