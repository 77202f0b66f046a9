"""Following a pipeline to its end. A model, if there is one, supplies only what it leaves open."""

from typing import Literal

from pydantic import BaseModel, create_model

from etude.agent.executor import CallExecutor, HandedBack
from etude.dsl.functions import Unsure
from etude.dsl.phrases import listed
from etude.dsl.terms import Term
from etude.episodes.episode import Call, Episode, Turn
from etude.llm.errors import BadReply
from etude.llm.questions import Question
from etude.llm.transcripts import transcript
from etude.match.slots import place_of
from etude.runtime.dispatch import PipelineMatch, with_ids
from etude.runtime.holes import BranchHole, Hole, ValueHole
from etude.runtime.stepper import Done, HandBack, NextCalls, step
from etude.text.values import to_number
from etude.tools.effects import Work
from etude.tools.policy import Policy

UNSURE = "cannot tell"
NO_EDGE = "none"


class HoleValue(BaseModel):
    value: str | None


def follow(
    match: PipelineMatch, actor: CallExecutor, prompt_tokens: int | None = None
) -> Work[Done | HandBack]:
    """Without `prompt_tokens` there is no model, and what is open is a hand-back."""
    # With a person at hand to confirm it, any write may be proposed.
    policy = Policy(actor.policy.read_only, ("*",)) if actor.confirm else actor.policy
    answers: dict[Hole, Term] | None = {} if prompt_tokens else None
    made: list[Call] = []
    while True:
        decision = step(match.skill.pipeline, match.known, made, policy, answers)
        if isinstance(decision, HandBack) and decision.is_final:
            raise HandedBack(decision.reason)
        if isinstance(decision, Done | HandBack):
            return decision
        if isinstance(decision, NextCalls):
            for call in with_ids(decision.calls, actor.turns, actor.conversation):
                if isinstance(answered := (yield from actor.for_pipeline(call)), str):
                    return HandBack(answered)
                made.append(answered)
            continue
        assert answers is not None and prompt_tokens
        turns = (actor.turns[0], Turn(role="assistant", calls=tuple(made)))
        data = {"so_far": transcript(Episode(turns=turns), prompt_tokens)}
        data |= {"current_item": decision.items} if decision.items else {}
        try:
            if isinstance(decision, BranchHole):
                answers[decision] = yield from _chosen(decision, data)
            else:
                answers[decision] = yield from _filled(decision, data, actor)
        except (Unsure, BadReply) as doubt:
            return HandBack(str(doubt).rstrip("."))


def _chosen(fork: BranchHole, data: dict[str, str]) -> Work[Term]:
    guards = {chr(ord("A") + at): guard for at, (guard, _) in enumerate(fork.edges)}
    lines = (
        f"{letter}: if {guard.name}, call {listed(tools)}"
        for letter, (guard, tools) in zip(guards, fork.edges, strict=True)
    )
    letters = Literal[(*guards, NO_EDGE, UNSURE)]  # type: ignore[valid-type]
    output = create_model("Choice", edge=(letters, ...))
    reply = yield Question("choose", "agent", data | {"edges": "\n".join(lines)}, output)
    if reply.edge == UNSURE:
        raise Unsure(f"the model cannot tell whether {fork.edges[0][0].name}")
    return guards.get(reply.edge)


def _filled(blank: ValueHole, data: dict[str, str], actor: CallExecutor) -> Work[Term]:
    wanted = f"{blank.argument} for {blank.tool}"
    must_be_copied = actor.policy.is_write(blank.tool) and not blank.is_composed
    rule = "Copy it word for word from the user's request." if must_be_copied else "Work it out."
    data = data | {"wanted": f"The {wanted}: {blank.hint}. {rule}"}
    value: str | None = (yield Question("fill", "agent", data, HoleValue)).value
    if not value:
        raise Unsure(f"the model found no {wanted}")
    if must_be_copied:
        if not (place := place_of(value, actor.task)):
            raise Unsure(f"the {wanted} is not in the request, and a write takes no invented value")
        value = actor.task[slice(*place)]
    number = to_number(value)
    return number if blank.is_amount and number is not None else value
