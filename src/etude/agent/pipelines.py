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
from etude.runtime.conversation import with_ids
from etude.runtime.driver import run_pipeline
from etude.runtime.holes import BranchHole, Hole, ValueHole
from etude.runtime.runnable import PipelineMatch
from etude.runtime.stepper import Done, HandBack, NextCalls
from etude.text.values import to_number
from etude.tools.effects import Work

UNSURE = "cannot tell"
NO_EDGE = "none"


class HoleValue(BaseModel):
    value: str | None


def follow(
    match: PipelineMatch, executor: CallExecutor, prompt_tokens: int | None = None
) -> Work[Done | HandBack]:
    """Run a pipeline with live tools, and return how it ends.

    Without `prompt_tokens` there is no model, and a hole is a hand-back.
    """
    run = run_pipeline(
        match.skill.pipeline, match.known, executor.proposal_policy, fills_holes=bool(prompt_tokens)
    )
    made: list[Call] = []
    answer: list[Call] | Term = None
    while True:
        try:
            need = run.send(answer)
        except StopIteration as stop:
            end: Done | HandBack = stop.value
            break
        if isinstance(need, NextCalls):
            start = len(made)
            for call in with_ids(need.calls, executor.turns, executor.conversation):
                outcome = yield from executor.for_skill(call)
                if isinstance(outcome, HandBack):
                    return outcome
                made.append(outcome)
            answer = made[start:]
        else:
            assert prompt_tokens
            try:
                answer = yield from _fill_hole(need, made, executor, prompt_tokens)
            except (Unsure, BadReply) as doubt:
                return HandBack(str(doubt).rstrip("."))
    if isinstance(end, HandBack) and end.is_final:
        raise HandedBack(end.reason, end.cause)
    return end


def _fill_hole(
    hole: Hole, made: list[Call], executor: CallExecutor, prompt_tokens: int
) -> Work[Term]:
    turns = (executor.turns[0], Turn(role="assistant", calls=tuple(made)))
    data = {"so_far": transcript(Episode(turns=turns), prompt_tokens)}
    if hole.items:
        data["current_item"] = hole.items
    if isinstance(hole, BranchHole):
        return (yield from _choose_branch(hole, data))
    return (yield from _fill_value(hole, data, executor))


def _choose_branch(hole: BranchHole, data: dict[str, str]) -> Work[Term]:
    guards = {chr(ord("A") + at): guard for at, (guard, _) in enumerate(hole.edges)}
    lines = (
        f"{letter}: if {guard.name}, call {listed(tools)}"
        for letter, (guard, tools) in zip(guards, hole.edges, strict=True)
    )
    letters = Literal[(*guards, NO_EDGE, UNSURE)]  # type: ignore[valid-type]
    output = create_model("Choice", edge=(letters, ...))
    reply = yield Question("choose", "agent", data | {"edges": "\n".join(lines)}, output)
    if reply.edge == UNSURE:
        raise Unsure(f"the model cannot tell whether {hole.edges[0][0].name}")
    return guards.get(reply.edge)


def _fill_value(hole: ValueHole, data: dict[str, str], executor: CallExecutor) -> Work[Term]:
    wanted = f"{hole.argument} for {hole.tool}"
    must_be_copied = executor.policy.is_write(hole.tool) and not hole.is_composed
    rule = "Copy it word for word from the user's request." if must_be_copied else "Work it out."
    data = data | {"wanted": f"The {wanted}: {hole.hint}. {rule}"}
    value: str | None = (yield Question("fill", "agent", data, HoleValue)).value
    if not value:
        raise Unsure(f"the model found no {wanted}")
    if must_be_copied:
        if not (place := place_of(value, executor.task)):
            raise Unsure(f"the {wanted} is not in the request, and a write takes no invented value")
        value = executor.task[slice(*place)]
    number = to_number(value)
    return number if hole.is_amount and number is not None else value
