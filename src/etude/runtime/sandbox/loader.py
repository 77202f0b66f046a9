"""A program's source, made ready to share a sandbox with the programs that it calls."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from etude.runtime.sandbox.builtins import INSIDE, MODULE, PREFIX
from etude.skills.program import Program
from etude.text.python import module_in

TOO_DEEP = "_etude_too_deep"

ENTERED = "_etude_entered"

PRELUDE = f"""\
{ENTERED} = dict()
_etude_depth_error = RecursionError
ToolError = {PREFIX}ToolError = RuntimeError
{INSIDE}"""


@dataclass(frozen=True)
class Loaded:
    name: str
    code: str
    lines: Mapping[int, int]
    """For each line of the code, the line of the source that it came from."""
    raises: frozenset[int]
    """The lines of the code that raise an error on purpose."""


@lru_cache(maxsize=512)
def loaded(program: Program, called: str) -> Loaded:
    """Return code that defines `_load_CALLED()`, which runs the file in a scope of its own."""
    body = _Enclosed().visit(module_in(program.source)).body
    for node in body:
        if isinstance(node, ast.FunctionDef) and node.name == program.name:
            node.body[:0] = module_in(f"{ENTERED}[{called!r}] = True").body
    tree = module_in(f"def _load_{called}():\n    return {program.name}")
    loader = tree.body[0]
    assert isinstance(loader, ast.FunctionDef)
    loader.body[:0] = body
    code = ast.unparse(ast.fix_missing_locations(tree))
    pairs = list(zip(_statements(module_in(code)), _statements(tree), strict=True))
    raises = frozenset(new.lineno for new, _ in pairs if isinstance(new, ast.Raise | ast.Assert))
    return Loaded(program.name, code, {new.lineno: old.lineno for new, old in pairs}, raises)


def _statements(tree: ast.AST) -> list[ast.stmt]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]


class _Enclosed(ast.NodeTransformer):
    """Rewrites a module's statements so that they can be the body of a function."""

    def visit_Global(self, node: ast.Global) -> ast.stmt:
        return ast.copy_location(ast.Nonlocal(node.names), node)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt:
        if node.module == MODULE:
            names = ast.Tuple([ast.Name(alias.asname or alias.name) for alias in node.names])
            values = ast.Tuple([ast.Name(PREFIX + alias.name) for alias in node.names])
            return ast.copy_location(ast.Assign([names], values), node)
        return ast.copy_location(ast.Pass(), node) if node.module == "__future__" else node

    def visit_Try(self, node: ast.Try) -> ast.stmt:
        self.generic_visit(node)
        node.body, node.orelse = _within_depth(node.body), _within_depth(node.orelse)
        for handler in node.handlers:
            handler.body = _within_depth(handler.body)
        return node

    def visit_With(self, node: ast.With) -> ast.stmt:
        self.generic_visit(node)
        node.body = _within_depth(node.body)
        return node


def _within_depth(block: list[ast.stmt]) -> list[ast.stmt]:
    """Return the block inside a `try` that ends the run if recursion goes too deep.

    Of the sandbox's limits, only that on depth can be caught. So Etude catches it first.
    """
    if not block:
        return block
    stop = ast.Expr(ast.Call(ast.Name(TOO_DEEP), [], []))
    handler = ast.ExceptHandler(ast.Name("_etude_depth_error"), None, [stop])
    return [ast.copy_location(ast.Try(block, [handler], [], []), block[0])]
