"""Calling a program, or a pipeline by name, with live tools: for a person, or for the model."""

import ast
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from etude.agent.context import TaskContext
from etude.agent.executor import CallExecutor, HandedBack
from etude.agent.guardrails import repeated_by
from etude.dsl.functions import Value
from etude.episodes.episode import Call, Scope
from etude.llm.questions import ToolSpec
from etude.llm.transcripts import estimate_tokens
from etude.runtime.causes import Cause
from etude.runtime.dispatch import with_ids
from etude.runtime.sandbox.linker import Linked
from etude.runtime.sandbox.programs import Failed, ProgramEnding, run_linked
from etude.runtime.stepper import Done, HandBack
from etude.skills.call_graph import program_of
from etude.store.database import Store
from etude.tools.effects import Work
from etude.tools.toolbox import as_result
from etude.verify.cases import note_failure

_JSON_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "dict": "object",
    "None": "null",
}


def call_skill(
    store: Store,
    linked: Linked,
    arguments: Mapping[str, Value],
    actor: CallExecutor,
    scope: Scope,
    earlier: Sequence[Call] = (),
) -> Work[ProgramEnding]:
    """`earlier` has the task's writes so far, which this must not repeat even in other words."""
    policy = actor.proposal_policy
    steps = run_linked(linked, arguments, actor.toolbox.parameters, policy, store.settings.programs)
    made: list[Call] = []
    with closing(steps):
        try:
            call = next(steps)
            while True:
                if repeated_by(call, earlier, policy, loosely=True):
                    reason = f"{call.name} was already called, and is never repeated"
                    return HandBack(reason, cause=Cause.WRITE_REPEATED)
                # The last turn's id follows from those before it, so it stands for them all.
                [call] = with_ids([call], actor.turns[-1:], actor.conversation)
                answered = yield from actor.for_skill(call)
                if isinstance(answered, HandBack):
                    return answered
                made.append(answered)
                call = steps.send(answered)
        except StopIteration as stop:
            end: ProgramEnding = stop.value
    if isinstance(end, Failed):
        note_failure(store, linked.skill, arguments, made, end, scope)
    if isinstance(end, HandBack) and end.is_final:
        raise HandedBack(end.reason, end.cause)
    return end


def offer_programs(memory: TaskContext, goal: str, actor: CallExecutor) -> list[ToolSpec]:
    """Let the model call the programs that bear on a goal."""
    found = memory.programs(goal, actor.toolbox.functions, actor.policy)
    actor.programs = {
        name: partial(_for_model, memory, linked, actor) for name, linked in found.items()
    }
    specs = [_spec(name, linked) for name, linked in found.items()]
    memory.credits.show(None, sum(estimate_tokens(str(vars(spec))) for spec in specs))
    return specs


def _for_model(memory: TaskContext, linked: Linked, actor: CallExecutor, call: Call) -> Work[Call]:
    """A program that may write takes no made-up subject, just as a write takes none."""
    if any(map(actor.policy.is_write, linked.tools)) and (refusal := actor.challenge(call)):
        return _failed(call, refusal)
    start = len(actor.made)
    earlier = [one for one in actor.made if one not in actor.unclaimed]
    store = memory.shelves.store
    work = call_skill(store, linked, call.arguments, actor, memory.scope, earlier)
    memory.credits.admits(linked.skill.name, linked.skill.version)
    end = yield from memory.credits.running(linked.skill.name, actor, work, model_turns=1)
    if not isinstance(end, Done):
        error = f"Error: it stopped: {end.reason}."
        if len(actor.made) > start:
            error += " The calls above were made. Go on from there, and repeat no write."
        return _failed(call, error)
    actor.digested |= {one.id for one in actor.made[start:] if not actor.policy.is_write(one.name)}
    return call.model_copy(update={"result": as_result(end.result)})


def _failed(call: Call, error: str) -> Call:
    return call.model_copy(update={"result": error, "failed": True})


def _spec(name: str, linked: Linked) -> ToolSpec:
    program = program_of(linked.skill)
    given = (*program.function.args.args, *program.function.args.kwonlyargs)
    parameters = {
        "type": "object",
        "properties": {one.arg: _schema(one.annotation) for one in given},
        "required": [one.name for one in program.parameters if one.default is None],
        "additionalProperties": False,
    }
    return ToolSpec(name, (program.docstring or linked.skill.description)[:1024], parameters)


def _schema(annotation: ast.expr | None) -> dict[str, Any]:
    """Read from the text, since a program's annotations are never evaluated."""
    match annotation:
        case ast.Name("list"):
            return {"type": "array", "items": {}}
        case ast.Subscript(ast.Name("list"), item):
            return {"type": "array", "items": _schema(item)}
        case ast.Subscript(ast.Name("Literal"), choices):
            values = [n.value for n in ast.walk(choices) if isinstance(n, ast.Constant)]
            return {"enum": [value for value in values if isinstance(value, str | int)]}
        case ast.Subscript(ast.Name("dict"), _):
            return {"type": "object"}
        case ast.BinOp(left, ast.BitOr(), right):
            return {"anyOf": [_schema(left), _schema(right)]}
    kind = _JSON_TYPES.get(ast.unparse(annotation)) if annotation else None
    return {"type": kind} if kind else {}
