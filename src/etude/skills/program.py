"""A program: one Python function, which calls tools and other skills as plain functions.

Its source is only parsed here. It is run nowhere but in the sandbox.
"""

import ast
import builtins
import keyword
import re
import symtable
import unicodedata
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from etude.errors import EtudeError
from etude.text.decoding import decode_text
from etude.text.python import module_in

FILE_NAME = "scripts/skill.py"
MAX_BYTES = 200_000

HAND_BACK = "HandBack"
"""`raise HandBack("why")` ends a run. Nothing can catch it."""
CALL_TOOL = "call_tool"
"""`call_tool("get-user", id=1)` calls a tool whose name cannot be written as a function's."""

# `site` adds the last of these to an interpreter. A tool may well be called `exit` or `help`.
RESERVED = frozenset({HAND_BACK, CALL_TOOL, "ToolError", *dir(builtins)}) - {
    *("copyright", "credits", "exit", "help", "license", "quit", "_")
}


@dataclass(frozen=True)
class Parameter:
    name: str
    annotation: str | None = None
    default: str | None = None
    """As source text, like the annotation."""


@dataclass(frozen=True)
class Program:
    name: str
    """The function's."""
    source: str
    parameters: tuple[Parameter, ...]
    returns: str | None
    docstring: str
    callees: tuple[str, ...]
    """The names that it uses and does not define: skills, or else tools."""
    named_tools: tuple[str, ...]
    """Those that it calls through `call_tool`."""
    tree: ast.Module = field(compare=False, repr=False)
    """Shared between callers, who must not change it."""

    @property
    def function(self) -> ast.FunctionDef:
        return _functions(self.tree)[self.name]

    @property
    def is_abstract(self) -> bool:
        """Whether its body is `...`: a method of an interface, which each scope implements."""
        body = self.function.body[1:] if self.docstring else self.function.body
        return [ast.unparse(statement) for statement in body] == ["..."]

    @property
    def signature(self) -> str:
        returns = f" -> {self.returns}" if self.returns else ""
        return f"{self.name}({ast.unparse(self.function.args)}){returns}"


def function_name(skill: str) -> str:
    """Return the skill's name with underscores, and one more wherever Python needs it."""
    name = re.sub(r"\W", "_", unicodedata.normalize("NFKC", skill))
    name = name if name.isidentifier() else f"_{name}"
    return f"{name}_" if keyword.iskeyword(name) else name


def is_plain_name(tool: str) -> bool:
    """Return whether a program can call a tool of this name without `call_tool`."""
    return tool == function_name(tool) and tool.isidentifier() and tool not in RESERVED


def is_script(content: bytes, skill: str) -> bool:
    """Return whether the file is a guide's script that only shares a program's file name."""
    try:
        tree = _parse_quietly(decode_text(content))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    runs_on_import = any(
        isinstance(node, ast.If | ast.For | ast.With | ast.Try)
        or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Call))
        for node in tree.body
    )
    return runs_on_import and function_name(skill) not in _functions(tree)


@lru_cache(maxsize=512)
def parse_program(content: bytes, skill: str, place: str = FILE_NAME) -> Program:
    """Return the program in a file, without running it.

    Raises EtudeError unless the file defines the function that is named as the skill.
    """
    if len(content) > MAX_BYTES:
        limit = f"{MAX_BYTES // 1000} kB"
        raise EtudeError(f"{place} is over the limit of {limit}. Split it into several skills.")
    try:
        source = decode_text(content)
        tree = _parse_quietly(source)
        with warnings.catch_warnings(action="ignore"):
            compile(tree, place, "exec", dont_inherit=True)  # finds a stray `return`
            free = _free_names(symtable.symtable(source, place, "exec"))
    except SyntaxError as error:
        line = f":{error.lineno}" if error.lineno else ""
        raise EtudeError(f"{place}{line}: {error.msg}. Correct it.") from None
    except ValueError:
        raise EtudeError(f"{place} is not UTF-8 text. Save it as UTF-8.") from None
    except (RecursionError, MemoryError):
        raise EtudeError(f"{place} is nested too deeply. Simplify it.") from None
    name = function_name(skill)
    if not (function := _functions(tree).get(name)):
        is_async = any(isinstance(n, ast.AsyncFunctionDef) and n.name == name for n in tree.body)
        advice = "Remove `async`." if is_async else f"Name it as the skill: `def {name}(...)`."
        raise EtudeError(f"{place} defines no plain function {name}. {advice}")
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
            raise EtudeError(f"{place}:{node.lineno}: list the names to import, in place of `*`.")
    used = sorted(_names_used(tree), key=lambda node: (node.lineno, node.col_offset))
    return Program(
        name=name,
        source=source,
        parameters=tuple(_parameters(function, place)),
        returns=ast.unparse(function.returns) if function.returns else None,
        docstring=ast.get_docstring(function) or "",
        callees=tuple(dict.fromkeys(n.id for n in used if n.id in free - RESERVED)),
        named_tools=tuple(dict.fromkeys(_named_tools(tree, place))),
        tree=tree,
    )


def _parse_quietly(source: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return module_in(source)


def _functions(tree: ast.Module) -> dict[str, ast.FunctionDef]:
    return {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}


def _free_names(module: symtable.SymbolTable) -> set[str]:
    """Return the global names that a module uses and does not bind."""
    used: set[str] = set()
    defined: set[str] = set()
    tables = [module]
    for table in tables:
        tables += table.get_children()
        for symbol in table.get_symbols():
            if table is module or (symbol.is_global() and not symbol.is_parameter()):
                is_bound = symbol.is_assigned() or symbol.is_imported()
                (defined if is_bound else used).add(symbol.get_name())
    return used - defined


def _names_used(tree: ast.AST) -> list[ast.Name]:
    """Return the names outside annotations. Those are never evaluated, so theirs need not exist."""
    in_annotations: set[ast.AST] = set()
    for node in ast.walk(tree):
        for annotation in (getattr(node, "annotation", None), getattr(node, "returns", None)):
            if annotation:
                in_annotations.update(ast.walk(annotation))
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    return [name for name in names if name not in in_annotations]


def _named_tools(tree: ast.Module, place: str) -> Iterator[str]:
    """Yield the tools called through `call_tool`. Raises EtudeError for a computed name."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name("call_tool"), [ast.Constant(str(name)), *_]):
                yield name
            case ast.Call(_, [ast.Name("call_tool"), ast.Constant(str(name)), *_]):  # `partial`
                yield name
            case ast.Call(ast.Name("call_tool")):
                raise EtudeError(
                    f"{place}:{node.lineno}: {CALL_TOOL} needs the tool's name in quotes, "
                    "so that what a program may call is known before it runs."
                )


def _parameters(function: ast.FunctionDef, place: str) -> Iterator[Parameter]:
    given = function.args
    if given.posonlyargs or given.vararg or given.kwarg:
        raise EtudeError(
            f"{place}:{function.lineno}: {function.name} is given its arguments by name. "
            "List each one, without `/`, `*args` or `**kwargs`."
        )
    missing: list[ast.expr | None] = [None] * (len(given.args) - len(given.defaults))
    defaults = [*missing, *given.defaults, *given.kw_defaults]
    for argument, default in zip([*given.args, *given.kwonlyargs], defaults, strict=True):
        written = (ast.unparse(part) if part else None for part in (argument.annotation, default))
        yield Parameter(argument.arg, *written)
