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
from etude.runtime.causes import Cause
from etude.runtime.conversation import with_ids
from etude.runtime.sandbox.linker import Linked
from etude.runtime.sandbox.programs import Failed, ProgramEnding, run_linked
from etude.runtime.stepper import Done, HandBack
from etude.skills.call_graph import program_of
from etude.store.database import Store
from etude.text.tokens import estimate_tokens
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
    executor: CallExecutor,
    scope: Scope,
    earlier: Sequence[Call] = (),
) -> Work[ProgramEnding]:
    """Run a skill with live tools, and return how it ends.

    `earlier` has the task's writes so far, which this must not repeat even in other words.
    """
    policy = executor.proposal_policy
    steps = run_linked(
        linked, arguments, executor.toolbox.parameters, policy, store.settings.programs
    )
    made: list[Call] = []
    with closing(steps):
        try:
            call = next(steps)
            while True:
                if repeated_by(call, earlier, policy, loosely=True):
                    reason = f"{call.name} was already called, and is never repeated"
                    return HandBack(reason, cause=Cause.WRITE_REPEATED)
                # The last turn's id follows from those before it, so it stands for them all.
                [call] = with_ids([call], executor.turns[-1:], executor.conversation)
                answered = yield from executor.for_skill(call)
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


def offer_programs(context: TaskContext, goal: str, executor: CallExecutor) -> list[ToolSpec]:
    """Let the model call the programs that bear on a goal."""
    found = context.programs(goal, executor.toolbox.functions, executor.policy)
    executor.programs = {
        name: partial(_for_model, context, linked, executor) for name, linked in found.items()
    }
    specs = [_spec(name, linked) for name, linked in found.items()]
    context.credits.show(None, sum(estimate_tokens(str(vars(spec))) for spec in specs))
    return specs


def _for_model(
    context: TaskContext, linked: Linked, executor: CallExecutor, call: Call
) -> Work[Call]:
    """Run a program for the model. If it may write, it must pass the same guardrails as a write."""
    if any(map(executor.policy.is_write, linked.tools)) and (refusal := executor.challenge(call)):
        return _failed(call, refusal)
    start = len(executor.made)
    earlier = [made for made in executor.made if made not in executor.unclaimed]
    store = context.indexes.store
    work = call_skill(store, linked, call.arguments, executor, context.scope, earlier)
    context.credits.admits(linked.skill.name, linked.skill.version)
    end = yield from context.credits.running(linked.skill.name, executor, work, model_turns=1)
    if not isinstance(end, Done):
        error = f"Error: it stopped: {end.reason}."
        if len(executor.made) > start:
            error += " The calls above were made. Go on from there, and repeat no write."
        return _failed(call, error)
    executor.digested |= {
        made.id for made in executor.made[start:] if not executor.policy.is_write(made.name)
    }
    return call.model_copy(update={"result": as_result(end.result)})


def _failed(call: Call, error: str) -> Call:
    return call.model_copy(update={"result": error, "failed": True})


def _spec(name: str, linked: Linked) -> ToolSpec:
    program = program_of(linked.skill)
    given = (*program.function.args.args, *program.function.args.kwonlyargs)
    parameters = {
        "type": "object",
        "properties": {parameter.arg: _schema(parameter.annotation) for parameter in given},
        "required": [
            parameter.name for parameter in program.parameters if parameter.default is None
        ],
        "additionalProperties": False,
    }
    return ToolSpec(name, (program.docstring or linked.skill.description)[:1024], parameters)


def _schema(annotation: ast.expr | None) -> dict[str, Any]:
    """Return an annotation's JSON schema, from its text, since programs' are never evaluated."""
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
