"""What is wrong with a program that can be seen without running it."""

import ast
from collections.abc import Collection, Iterator, Sequence

from etude.episodes.episode import Call, Episode
from etude.learn.recorded import Recorded
from etude.learn.variables import codes_in, full_names, stands_in
from etude.runtime.checks import leaves
from etude.skills.program import Program
from etude.text.templates import pieces
from etude.text.tokens import fold
from etude.text.values import is_distinctive, to_number
from etude.verify.postconditions import facts_of


def lints(program: Program, call: Call, runs: Sequence[Episode]) -> list[str]:
    """Return its flaws. Its writer saw `runs`, and `call` does the task of the first."""
    found = [*_unclear(program), *_hidden_errors(program), *_recorded(program, call, runs)]
    return [f"{program.name}: {flaw}" for flaw in dict.fromkeys(found)]


def foreknown(call: Call, run: Episode) -> list[str]:
    """Return a flaw for each argument that came from a result: a caller has only the request."""
    recorded = Recorded(run)
    return [
        f"the call gives {value!r}, which is not in the request. The code must look it up"
        for _, value in leaves(call.arguments)
        if _is_particular(value)
        and not stands_in(fold(str(value)), fold(run.task))
        and to_number(value) not in _numbers_in(run.task)
        and recorded.was_given(str(value))
    ]


def _unclear(program: Program) -> Iterator[str]:
    if program.is_abstract:
        yield "it has no body"
    if not program.docstring:
        yield "it has no docstring"
    body = (node for statement in program.function.body for node in ast.walk(statement))
    read = {n.id for n in body if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
    for parameter in program.parameters:
        if parameter.name not in read:
            yield f"the parameter {parameter.name} is never used"
        elif not parameter.annotation:
            yield f"the parameter {parameter.name} has no type annotation"


def _hidden_errors(program: Program) -> Iterator[str]:
    for node in ast.walk(program.tree):
        if not isinstance(node, ast.Try):
            continue
        if _calls_out(node.body, program) and not all(_has([h], ast.Raise) for h in node.handlers):
            yield "an `except` swallows the error. Remove it, or raise what it does not recognise"
        if _has(node.finalbody, ast.Return):
            yield "a `return` in `finally` swallows errors"


def _calls_out(block: Sequence[ast.stmt], program: Program) -> bool:
    names = {
        node.id for statement in block for node in ast.walk(statement) if isinstance(node, ast.Name)
    }
    return not names.isdisjoint({*program.callees, "call_tool"})


def _has(block: Sequence[ast.AST], kind: type[ast.AST]) -> bool:
    return any(isinstance(node, kind) for statement in block for node in ast.walk(statement))


def _recorded(program: Program, call: Call, runs: Sequence[Episode]) -> Iterator[str]:
    constants = _constants([program.tree])
    text = "\n".join(map(str, constants))
    in_body = _constants(program.function.body[bool(program.docstring) :])
    for name, value in leaves(call.arguments):
        is_word = isinstance(value, str) and len(value) > 2 and value in in_body
        is_left = is_word or (_is_particular(value) and stands_in(str(value), text))
        if is_left and _varies(str(value), runs):
            yield f"{value!r} is left as a constant, where {name} should be used"
    codes = [code.bare for code in codes_in(text) if code.is_telling]
    returns = [node for node in ast.walk(program.tree) if isinstance(node, ast.Return)]
    returned = "\n".join(map(str, _constants(returns)))
    for run in runs:
        recorded = Recorded(run)
        left = [code for code in codes if _is_particular(code) and recorded.was_given(code)]
        left += [name for name in full_names(text) if stands_in(name, run.task)]
        for constant in left:
            if _varies(constant, runs):
                yield f"{constant!r} is a value of one run. Take it from a parameter or a result"
        for fact in facts_of(run):
            if _is_particular(fact) and stands_in(str(fact), returned) and _varies(str(fact), runs):
                yield f"it returns {fact!r}, the answer of one run. Return what the tools gave"


def _varies(value: str, runs: Collection[Episode]) -> bool:
    """Return whether some run lacks the value. One that several all have is the procedure's."""
    return len(runs) < 2 or not all(Recorded(run).holds(value) for run in runs)


def _is_particular(value: object) -> bool:
    number = to_number(value)
    return is_distinctive(value if number is None else number) and len(str(value)) > 2


def _numbers_in(text: str) -> set[float]:
    return {number for piece in pieces(text) if (number := to_number(piece.text)) is not None}


def _constants(nodes: Sequence[ast.AST]) -> list[object]:
    found = (part for node in nodes for part in ast.walk(node) if isinstance(part, ast.Constant))
    return [part.value for part in found if type(part.value) in (str, int, float)]
