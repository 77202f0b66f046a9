"""From the code that a model wrote to one file for each function. It is parsed, and never run."""

import ast
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence

from etude.episodes.episode import Call
from etude.errors import EtudeError
from etude.skills.program import Program, parse_program
from etude.text.python import module_in

MAX_CODE = 20_000  # characters
MAX_FUNCTIONS = 8

Functions = dict[str, Program]
"""By the name that each is called by."""


def functions_in(code: str, tools: Mapping[str, Sequence[str]]) -> Functions:
    """Return each function with the imports and constants that it uses, or raise EtudeError.

    A tool's arguments are given their names, since a recording does not show their order.
    """
    if len(code) > MAX_CODE:
        raise EtudeError(f"the code is over {MAX_CODE:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = module_in(unfenced(code))
    except SyntaxError as error:
        raise EtudeError(f"line {error.lineno} is not Python: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError):
        raise EtudeError("the code is not Python") from None
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name(name), given) if len(given) <= len(tools.get(name, ())):
                if not any(isinstance(arg, ast.Starred) for arg in given):
                    node.keywords[:0] = map(ast.keyword, tools.get(name, ()), given)
                    node.args = []
    shared = [n for n in tree.body if isinstance(n, ast.Import | ast.ImportFrom | ast.Assign)]
    defined = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    return {node.name: _program(_with_needs(node, shared), node.name) for node in defined}


def reachable(functions: Functions, names: Iterable[str]) -> Functions:
    found = [name for name in dict.fromkeys(names) if name in functions]
    for name in found:
        found += [c for c in functions[name].callees if c in functions and c not in found]
    if len(found) > MAX_FUNCTIONS:
        raise EtudeError(f"write at most {MAX_FUNCTIONS} functions")
    return {name: program for name, program in functions.items() if name in found}


def renamed(program: Program, name: str, callees: Mapping[str, str] | None = None) -> Program:
    """Return the program with a new name, and new names for some of the functions it calls."""
    tree, callees = module_in(program.source), callees or {}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node in tree.body and node.name == program.name:
            node.name = name
        elif isinstance(node, ast.Name) and node.id in program.callees:
            node.id = callees.get(node.id, node.id)
    return _program(tree.body, name)


def abstract(program: Program) -> Program:
    """Return its signature and docstring alone: a method of an interface."""
    function = module_in(ast.unparse(program.function)).body[0]
    assert isinstance(function, ast.FunctionDef)
    function.body = [*function.body[: bool(program.docstring)], ast.Expr(ast.Constant(...))]
    return _program([function], program.name)


def text_of(programs: Collection[Program]) -> str:
    return "\n".join(program.source for program in programs).strip()


def lacks_argument(call: Call, program: Program) -> str | None:
    needed = (p.name for p in program.parameters if p.default is None)
    return next((f"the call lacks {name}" for name in needed if name not in call.arguments), None)


def _program(body: list[ast.stmt], name: str) -> Program:
    source = ast.unparse(ast.Module(body, [])) + "\n"
    return parse_program(source.encode(errors="replace"), name, name)


def _with_needs(function: ast.FunctionDef, shared: Sequence[ast.stmt]) -> list[ast.stmt]:
    body: list[ast.stmt] = [function]
    for statement in reversed(shared):
        used = {node.id for kept in body for node in ast.walk(kept) if isinstance(node, ast.Name)}
        if not used.isdisjoint(_bound_by(statement)):
            body.insert(0, statement)
    return body


def _bound_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {node.id for node in names if isinstance(node.ctx, ast.Store)}


def unfenced(code: str) -> str:
    return "\n".join(line for line in code.split("\n") if not line.startswith("```"))
