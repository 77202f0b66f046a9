"""Making a function of the places that share a fragment, where that cannot change what they do."""

import ast
import copy
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from etude.labs.refactor.dataflow import Flow, names_in, own_names
from etude.labs.refactor.search import MAX_HOLES, CodePlace
from etude.skills.program import CALL_TOOL, Program, function_name, is_plain_name
from etude.text.python import module_in

MAX_STATEMENTS = 12

_IMMOVABLE = (
    *(ast.Global, ast.Nonlocal, ast.Import, ast.ImportFrom, ast.Delete, ast.NamedExpr, ast.Match),
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Yield, ast.YieldFrom, ast.Await),
)


@dataclass(frozen=True)
class FragmentUse:
    """A place, and what calling a function there would take."""

    place: CodePlace
    program: Program

    @property
    def nodes(self) -> Sequence[ast.stmt | ast.expr]:
        return self.place.nodes

    @cached_property
    def parts(self) -> list[ast.AST]:
        return [part for node in self.nodes for part in ast.walk(node)]

    @cached_property
    def variables(self) -> list[str]:
        """Two uses of one fragment have theirs in the same order."""
        own = own_names(self.program)
        return list(dict.fromkeys(name for _, name, _ in names_in(self.nodes) if name in own))

    @cached_property
    def constants(self) -> list[ast.Constant]:
        """Those that could be arguments: not a piece of an f-string, nor a tool's name."""
        fixed = [part for p in self.parts if isinstance(p, ast.JoinedStr) for part in ast.walk(p)]
        for part in self.parts:
            if isinstance(part, ast.Call) and CALL_TOOL in map(
                ast.unparse, [part.func, *part.args]
            ):
                fixed += part.args[:2]
        return [p for p in self.parts if isinstance(p, ast.Constant) and p not in fixed]

    @cached_property
    def imports(self) -> list[str]:
        used, found = {name for _, name, _ in names_in(self.nodes)}, []
        for node in self.program.tree.body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                kept = copy.copy(node)
                kept.names = [a for a in node.names if (a.asname or a.name.split(".")[0]) in used]
                if kept.names:
                    found.append(ast.unparse(kept))
        return found

    @cached_property
    def shape(self) -> str:
        """Equal for places that differ only in their variables' names and in their constants."""
        names = {name: f"_{at}" for at, name in enumerate(self.variables)}
        blanks = dict.fromkeys(range(len(self.constants)), "_")
        kind = "value" if isinstance(self.nodes[0], ast.expr) else "statements"
        return "\n".join([kind, *self.imports, *map(ast.unparse, self.copied(names, blanks))])

    @cached_property
    def flow(self) -> tuple[Flow, frozenset[str]]:
        flow = Flow()
        return flow, flow.through(self.nodes, frozenset())

    @property
    def inputs(self) -> list[str]:
        return [name for name in self.flow[0].needed if name in self.variables]

    @cached_property
    def outputs(self) -> list[str]:
        """What it sets that is read elsewhere, or by itself in a later round of a loop."""
        inside = set(self.parts)
        function = self.program.function
        read = {
            name for node, name, sets in names_in([function]) if not sets and node not in inside
        }
        read |= {
            ast.unparse(node.target)
            for node in ast.walk(function)
            if isinstance(node, ast.AugAssign) and node not in inside
        }
        if self.returns:
            return []
        return [name for name in self.flow[0].changed if name in read or name in self.inputs]

    @property
    def returns(self) -> bool:
        return any(isinstance(part, ast.Return) for part in self.parts)

    @cached_property
    def is_movable(self) -> bool:
        return self._stands_alone() and self._keeps_its_jumps() and self._keeps_its_values()

    def _stands_alone(self) -> bool:
        """Return whether it needs no other function of its file, and a call can replace it."""
        first, tree = self.nodes[0], self.program.tree
        own = {n.name for n in tree.body if isinstance(n, ast.FunctionDef | ast.ClassDef)}
        line = self.program.source.split("\n")[first.lineno - 1]
        return not (
            any(isinstance(part, _IMMOVABLE) for part in _below(self.program.function))
            or any(name in own for _, name, _ in names_in(self.nodes))
            or self._is_within(ast.JoinedStr)
            or not isinstance(getattr(first, "ctx", ast.Load()), ast.Load)
            or (isinstance(first, ast.If) and line.lstrip().startswith("elif"))
        )

    def _keeps_its_jumps(self) -> bool:
        loops = (part for part in self.parts if isinstance(part, ast.For | ast.While))
        looped = {part for loop in loops for line in loop.body for part in ast.walk(line)}
        jumps = {part for part in self.parts if isinstance(part, ast.Break | ast.Continue)}
        last = self.nodes[-1]
        ends = isinstance(last, ast.Return) or last is self.program.function.body[-1]
        return jumps <= looped and (ends or not self.returns)

    def _keeps_its_values(self) -> bool:
        body, whole = self.program.function.body, Flow()
        constants = own_names(self.program) - {name for _, name, sets in names_in(body) if sets}
        whole.through(body, constants | {p.name for p in self.program.parameters})
        # An error would undo the assignments before it, which a handler may count on.
        is_undone = self.outputs and self._is_within(ast.Try, ast.With)
        is_given = whole.certain_at.get(self.nodes[0], frozenset()).issuperset(self.inputs)
        return is_given and self.can_give(self.outputs) and not is_undone

    def can_give(self, variables: Iterable[str]) -> bool:
        return self.flow[1].union(self.inputs).issuperset(variables)

    def _is_within(self, *kinds: type[ast.AST]) -> bool:
        around = (node for node in _below(self.program.function) if isinstance(node, kinds))
        return any(self.nodes[0] in _below(node) for node in around)

    def copied(self, names: Mapping[str, str], holes: Mapping[int, str]) -> list[ast.AST]:
        """Return a copy with variables renamed, and with some constants replaced by variables."""
        memo: dict[int, object] = {
            id(self.constants[at]): ast.Name(name, ast.Load()) for at, name in holes.items()
        }
        nodes: list[ast.AST] = copy.deepcopy(list(self.nodes), memo)
        for node, name, _ in names_in(nodes):
            key = {ast.Name: "id", ast.arg: "arg"}.get(type(node), "name")
            setattr(node, key, names.get(name, name))
        return nodes


@dataclass(frozen=True)
class CodeFragment:
    uses: tuple[FragmentUse, ...]

    @property
    def skills(self) -> list[str]:
        return list(dict.fromkeys(use.place.skill for use in self.uses))

    @cached_property
    def holes(self) -> dict[int, str]:
        """The parameter for each constant that differs. Those that always agree share one."""
        first = self.uses[0]
        labels = {id(p.value): p.arg for p in first.parts if isinstance(p, ast.keyword) and p.arg}
        taken = {name for _, name, _ in names_in(first.nodes)}
        names: dict[tuple[str, ...], str] = {}
        holes: dict[int, str] = {}
        for at, constant in enumerate(first.constants):
            values = tuple(repr(use.constants[at].value) for use in self.uses)
            if len(set(values)) > 1:
                name = function_name(labels.get(id(constant), "value"))
                while values not in names and (name in taken or not is_plain_name(name)):
                    name += "_"
                taken.add(holes.setdefault(at, names.setdefault(values, name)))
        return holes

    @cached_property
    def outputs(self) -> list[int]:
        """As places among a use's variables."""
        return sorted({use.variables.index(name) for use in self.uses for name in use.outputs})

    @property
    def is_sound(self) -> bool:
        first = self.uses[0]
        is_set = first.can_give(first.variables[n] for n in self.outputs)
        return len(self.skills) > 1 and len(set(self.holes.values())) <= MAX_HOLES and is_set

    @cached_property
    def saving(self) -> int:
        """In nodes of the syntax tree, net of the new function."""
        calls = (size(use.nodes) - size(module_in(self.call(use, "f")).body) for use in self.uses)
        return sum(calls) - size(module_in(self.function("f")).body)

    def function(self, name: str) -> str:
        first = self.uses[0]
        body = list(map(ast.unparse, first.copied({}, self.holes)))
        if isinstance(first.nodes[0], ast.expr):
            body = [f"return {body[0]}"]
        elif self.outputs:
            body.append(f"return {', '.join(first.variables[at] for at in self.outputs)}")
        types = {p.name: p.annotation for p in first.program.parameters}
        parameters = [f"{n}: {types[n]}" if self._agree(n) else n for n in first.inputs]
        parameters += dict.fromkeys(self.holes.values())
        lines = "\n".join(body).replace("\n", "\n    ")
        return f"def {name}({', '.join(parameters)}):\n    {lines}"

    def call(self, use: FragmentUse, name: str) -> str:
        constants = {key: ast.unparse(use.constants[at]) for at, key in self.holes.items()}
        call = f"{name}({', '.join([*use.inputs, *(f'{k}={v}' for k, v in constants.items())])})"
        targets = ", ".join(use.variables[at] for at in self.outputs)
        if use.returns:
            return f"return {call}"
        return f"{targets} = {call}" if targets else call

    def _agree(self, variable: str) -> bool:
        """Return whether it is a parameter of one type in every use."""
        at = self.uses[0].variables.index(variable)
        types = {
            next(
                (p.annotation for p in use.program.parameters if p.name == use.variables[at]), None
            )
            for use in self.uses
        }
        return types in ({"str"}, {"int"}, {"float"}, {"bool"}, {"list[str]"}, {"dict"}, {"list"})


def fragments_in(
    places: Iterable[CodePlace], programs: Mapping[str, Program]
) -> Iterator[CodeFragment]:
    """Yield the shared fragments. A hole may hold what is no argument, so each stretch is tried."""
    alike: defaultdict[str, list[FragmentUse]] = defaultdict(list)
    for place in places:
        for start in range(len(place.nodes)):
            for end in range(start + 1, min(len(place.nodes), start + MAX_STATEMENTS) + 1):
                use = FragmentUse(
                    CodePlace(place.skill, place.nodes[start:end]), programs[place.skill]
                )
                alike[use.shape].append(use)
    for uses in alike.values():
        if len({use.place.skill for use in uses}) < 2:
            continue
        apart: list[FragmentUse] = []
        covered: set[ast.AST] = set()
        for use in sorted(uses, key=lambda use: (use.place.skill, use.nodes[0].lineno)):
            if covered.isdisjoint(use.nodes) and use.is_movable:
                apart.append(use)
                covered.update(use.parts)
        if apart and (fragment := CodeFragment(tuple(apart))).is_sound:
            yield fragment


def _below(node: ast.AST) -> list[ast.AST]:
    return list(ast.walk(node))[1:]


def size(nodes: Iterable[ast.AST]) -> int:
    return sum(isinstance(part, ast.stmt | ast.expr) for node in nodes for part in ast.walk(node))
