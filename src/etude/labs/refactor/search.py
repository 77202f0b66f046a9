"""Asking Stitch which fragments most shorten the programs, and finding where they stand."""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from etude.labs.refactor.dataflow import own_names
from etude.skills.program import Program

PATTERNS = 10
MAX_HOLES = 3
MAX_BLOCK = 200
"""Stitch recurses along a block, so longer ones are searched only this far."""

Tree = str | tuple["Tree", ...]


@dataclass(frozen=True)
class CodePlace:
    """Statements that follow each other in one block, or one expression."""

    skill: str
    nodes: tuple[ast.stmt | ast.expr, ...]


def shared_places(programs: Mapping[str, Program]) -> Iterator[list[CodePlace]]:
    """Yield the places that fit each pattern that Stitch finds, best first."""
    from stitch_core import compress

    encoder = _Encoder()
    trees = [encoder.function(skill, program) for skill, program in programs.items()]
    found = compress(
        list(map(_written, trees)),
        iterations=PATTERNS,
        max_arity=MAX_HOLES,
        tasks=list(programs),  # so that it rejects what only one program repeats
        no_curried_bodies=True,
        no_curried_metavars=True,
    )
    patterns: dict[str, Tree] = {}
    for abstraction in found.abstractions:
        pattern = patterns[abstraction.name] = _expanded(_parsed(abstraction.body), patterns)
        length = max(_statements_in(pattern), 1)
        yield [
            CodePlace(place.skill, place.nodes[:length])
            for tree, place in encoder.places
            if _fits(pattern, tree)
        ]


@dataclass
class _Encoder:
    """Python as s-expressions. Variables all look alike, so that their names do not matter."""

    symbols: dict[str, str] = field(default_factory=dict)
    places: list[tuple[Tree, CodePlace]] = field(default_factory=list)
    skill: str = ""
    variables: frozenset[str] = frozenset()

    def function(self, skill: str, program: Program) -> Tree:
        self.skill, self.variables = skill, own_names(program)
        return self._tree(program.function.body[bool(program.docstring) :])

    def _tree(self, part: object) -> Tree:
        if isinstance(part, list) and part and isinstance(part[0], ast.stmt):
            tree: Tree = "end"
            for at in reversed(range(min(len(part), MAX_BLOCK))):
                tree = ("then", self._tree(part[at]), tree)
                self.places.append((tree, CodePlace(self.skill, tuple(part[at:]))))
            return tree
        if isinstance(part, list):
            return (f"list{len(part)}", *map(self._tree, part)) if part else "list0"
        if isinstance(part, ast.Name):
            return "variable" if part.id in self.variables else self._symbol(f"name {part.id}")
        if isinstance(part, ast.arg | ast.Constant):
            return "variable" if isinstance(part, ast.arg) else self._symbol(repr(part.value))
        if not isinstance(part, ast.AST):
            return self._symbol(repr(part))
        parts = (
            value for key, value in ast.iter_fields(part) if key not in ("ctx", "type_comment")
        )
        children = tuple(map(self._tree, parts))
        tree = (type(part).__name__, *children) if children else type(part).__name__
        if isinstance(part, ast.stmt) or (
            isinstance(part, ast.expr) and not isinstance(part, _NOT_A_VALUE)
        ):
            self.places.append((tree, CodePlace(self.skill, (part,))))
        return tree

    def _symbol(self, text: str) -> str:
        """Return a symbol for the text, so that no text of a program's reaches Stitch's parser."""
        return self.symbols.setdefault(text, f"s{len(self.symbols)}")


_NOT_A_VALUE = (ast.Starred, ast.Slice, ast.FormattedValue, ast.GeneratorExp, ast.Lambda)


def _written(tree: Tree) -> str:
    return tree if isinstance(tree, str) else f"({' '.join(map(_written, tree))})"


def _parsed(text: str) -> Tree:
    open_: list[list[Tree]] = [[]]
    for token in re.findall(r"[()]|[^\s()]+", text):
        if token == "(":
            open_.append([])
        else:
            done = tuple(open_.pop()) if token == ")" else token
            open_[-1].append(done)
    return open_[0][0]


def _expanded(tree: Tree, patterns: Mapping[str, Tree], given: tuple[Tree, ...] = ()) -> Tree:
    """Return a pattern with the earlier ones that it uses written out."""
    if isinstance(tree, str):
        if tree.startswith("#") and int(tree[1:]) < len(given):
            return given[int(tree[1:])]
        return patterns.get(tree, tree)
    parts = tuple(_expanded(part, patterns, given) for part in tree)
    is_use = isinstance(tree[0], str) and tree[0] in patterns
    return _expanded(parts[0], {}, parts[1:]) if is_use else parts


def _statements_in(pattern: Tree) -> int:
    return 1 + _statements_in(pattern[2]) if pattern[:1] == ("then",) and pattern[2:] else 0


def _fits(pattern: Tree, tree: Tree) -> bool:
    if isinstance(pattern, str):
        return pattern.startswith("#") or pattern == tree
    return isinstance(tree, tuple) and len(tree) == len(pattern) and all(map(_fits, pattern, tree))
