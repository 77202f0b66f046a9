"""Routes to a goal, and the most particular route that covers two of them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

from etude.learn.variables import free_name
from etude.learn.workflows.templates import TemplateLine, TemplatePart, Variable
from etude.skills.request import escape
from etude.skills.workflow import Workflow
from etude.text.templates import is_value
from etude.text.tokens import fold
from etude.text.values import is_distinctive

CONSTANT_AFTER = 3
"""A small number or a plain word that is the same in so many tasks belongs to the procedure."""
FAMILY = 3
"""So many routes of one shape are a family, even though their steps name different things."""
MAX_COMPARED = 50  # routes of one shape


@dataclass(frozen=True)
class RouteUse:
    """One goal that was reached."""

    episode: str
    task: str
    is_confirmed: bool
    """Whether the whole task succeeded. If not, there is only the agent's word for the goal."""


@dataclass(frozen=True)
class Route:
    lines: tuple[TemplateLine, ...]
    """The goal, and then the steps."""
    uses: frozenset[RouteUse]

    @property
    def tasks(self) -> int:
        return len({use.task for use in self.uses})

    @cached_property
    def open(self) -> set[Variable]:
        return _variables(self.lines[1:]) - _variables(self.lines[:1])

    @cached_property
    def workflow(self) -> Workflow:
        names: dict[Variable, str] = {}

        def written(item: str | Variable) -> str:
            if isinstance(item, str):
                return escape(item)
            if item in self.open and len(item.values) == 1 and self.tasks >= CONSTANT_AFTER:
                (value,) = item.values
                if not is_distinctive(value):
                    return escape(value)
            if item not in names:
                names[item] = free_name(item.name, names.values())
            return f"{{{names[item]}}}"

        goal, *steps = ("".join(gap + written(item) for gap, item in line) for line in self.lines)
        return Workflow(goal=goal, steps=tuple(steps))


def generalised(routes: Iterable[Route]) -> list[Route]:
    """Return fewer routes that cover the same uses.

    A merge that leaves a step's variable open costs the planner a model call, so it is made only
    among routes that had one already.
    """
    shapes: defaultdict[tuple[str, ...], list[Route]] = defaultdict(list)
    for route in sorted(routes, key=lambda route: route.workflow.to_bytes()):
        shapes[tuple(_sign(line[0]) for line in route.lines)].append(route)
    found = []
    for alike in shapes.values():
        merged = [route for route, _ in _groups(alike, may_open=False)]
        found += [route for route in merged if not route.workflow.open]
        for route, members in _groups([r for r in merged if r.workflow.open], may_open=True):
            found += [route] if len(members) >= FAMILY else members
    return found


def _groups(routes: Sequence[Route], may_open: bool) -> list[tuple[Route, list[Route]]]:
    groups: list[tuple[Route, list[Route]]] = []
    for route in routes:
        for at in reversed(range(len(groups))[-MAX_COMPARED:]):
            if both := _covering(groups[at][0], route, may_open):
                groups[at] = both, [*groups[at][1], route]
                break
        else:
            groups.append((route, [route]))
    return groups


def _covering(left: Route, right: Route, may_open: bool) -> Route | None:
    """Return two routes' anti-unification: each pair that differs becomes one variable."""
    variables: dict[tuple[object, object], Variable] = {}
    were_open: set[Variable] = set()
    new_words: set[Variable] = set()
    lines = []
    for mine, theirs in zip(left.lines, right.lines, strict=True):
        parts = []
        for a, b in _aligned(mine, theirs):
            if len(a) == len(b) == 1 and isinstance(a[0].item, str) and _sign(a[0]) == _sign(b[0]):
                parts.append(a[0])
                continue
            if not (made := _variable_for(a, b)):
                return None
            variable = variables.setdefault((_identity(a), _identity(b)), made)
            if a[0].item in left.open and b[0].item in right.open and len(a) == len(b) == 1:
                were_open.add(variable)
            if any(isinstance(part.item, str) for part in (*a, *b)):
                new_words.add(variable)
            parts.append(TemplatePart(a[0].gap, variable))
        lines.append(tuple(parts))
    both = Route(tuple(lines), left.uses | right.uses)
    recurs = new_words <= _variables(lines[1:])
    return both if recurs and (may_open or both.open <= were_open) else None


def _aligned(
    left: TemplateLine, right: TemplateLine
) -> Iterator[tuple[TemplateLine, TemplateLine]]:
    """Yield equal parts one by one, and each stretch that differs as a whole."""
    matcher = SequenceMatcher(None, list(map(_sign, left)), list(map(_sign, right)), autojunk=False)
    for change, i, i_end, j, j_end in matcher.get_opcodes():
        if change == "equal":
            yield from (((a,), (b,)) for a, b in zip(left[i:i_end], right[j:j_end], strict=True))
        else:
            yield left[i:i_end], right[j:j_end]


def _variable_for(left: TemplateLine, right: TemplateLine) -> Variable | None:
    if _is_wording(left) and _is_wording(right):
        return Variable("item", is_wording=True)
    match left, right:
        case [TemplatePart(_, Variable() as a)], [TemplatePart(_, Variable() as b)]:
            if a.is_wording == b.is_wording:
                return Variable(b.name if a.name == "number" else a.name, a.values | b.values)
    return None


def _is_wording(stretch: TemplateLine) -> bool:
    text = "".join(
        gap + (item if isinstance(item, str) else "thing" if item.is_wording else "?")
        for gap, item in stretch
    )
    return is_value(text.lower())


def _sign(part: TemplatePart) -> str:
    """Return what is compared of a part: any value is like any other."""
    if isinstance(part.item, str):
        return fold(part.item)
    return "{words}" if part.item.is_wording else "{value}"


def _identity(stretch: TemplateLine) -> tuple[str | Variable, ...]:
    return tuple(fold(item) if isinstance(item, str) else item for _, item in stretch)


def _variables(lines: Iterable[TemplateLine]) -> set[Variable]:
    return {item for line in lines for _, item in line if isinstance(item, Variable)}
