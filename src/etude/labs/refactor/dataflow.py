"""Which variables a piece of a function needs, and which it sets."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from etude.skills.program import Program

_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def names_in(nodes: Iterable[ast.AST]) -> Iterator[tuple[ast.AST, str, bool]]:
    """Yield each node that names a variable, with that name and whether it sets it."""
    for node in (part for root in nodes for part in ast.walk(root)):
        if isinstance(node, ast.Name):
            yield node, node.id, not isinstance(node.ctx, ast.Load)
        elif isinstance(node, ast.arg):
            yield node, node.arg, True
        elif isinstance(node, ast.ExceptHandler) and node.name:
            yield node, node.name, True


def own_names(program: Program) -> frozenset[str]:
    """Return the function's variables, and the file's constants."""
    holders = [n for n in program.tree.body if isinstance(n, ast.Assign | ast.AnnAssign)]
    return frozenset(name for _, name, sets in names_in([program.function, *holders]) if sets)


@dataclass
class Flow:
    """Follows statements in order. What one branch or a loop sets is not certain after it."""

    needed: dict[str, None] = field(default_factory=dict)
    """Read where they may not have been set. Like `changed`, it is an ordered set."""
    changed: dict[str, None] = field(default_factory=dict)
    certain_at: dict[ast.AST, frozenset[str]] = field(default_factory=dict)

    def through(self, nodes: Sequence[ast.AST], certain: frozenset[str]) -> frozenset[str]:
        for node in nodes:
            self.certain_at[node] = certain
            certain = self._after(node, certain)
        return certain

    def _after(self, node: ast.AST, certain: frozenset[str]) -> frozenset[str]:
        match node:
            case ast.Name(name, ast.Load()):
                self.needed |= dict.fromkeys({name} - certain)
            case ast.Name(name):
                self.changed[name] = None
                return certain | {name}
            case ast.Assign(targets, value):
                return self.through([value, *targets], certain)
            case ast.Tuple(parts, ast.Store()):
                return self.through(parts, certain)
            case ast.AnnAssign(target, _, value):
                return self.through([value, target], certain) if value else certain
            case ast.AugAssign(target, _, value):
                read = [ast.Name(target.id, ast.Load())] if isinstance(target, ast.Name) else []
                return self.through([*read, value, target], certain)
            case ast.If(test, then, otherwise):
                certain = self.through([test], certain)
                return self.through(then, certain) & self.through(otherwise, certain)
            case ast.For(target, items, body, otherwise):
                self.through([items, target, *body], certain)
                self.through(otherwise, certain)
            case ast.Try(body, handlers, otherwise, final):
                ends = [self.through([*body, *otherwise], certain)]
                ends += [self.through([handler], certain) for handler in handlers]
                return self.through(final, certain).union(frozenset.intersection(*ends))
            case ast.ExceptHandler(kind, name, body):
                inside = certain | {name} if name else certain
                return self.through([*filter(None, [kind]), *body], inside) - {name}
            case ast.While(test, body, otherwise):
                self.through([test, *body], certain)
                self.through(otherwise, certain)
            case ast.Lambda(given, body):
                self.through([*given.defaults], certain)
                self.through([body], certain | {argument.arg for argument in given.args})
            case _ if isinstance(node, _Comprehension):
                self._comprehension(node, certain)
            case _:
                for child in ast.iter_child_nodes(node):
                    self.through([child], certain)
        return certain

    def _comprehension(self, node: _Comprehension, certain: frozenset[str]) -> None:
        for clause in node.generators:
            self.through([clause.iter], certain)
            certain |= {name for _, name, _ in names_in([clause.target])}
            self.through(clause.ifs, certain)
        self.through(
            [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt], certain
        )
