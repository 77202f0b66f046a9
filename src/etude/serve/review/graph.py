"""Laying out a pipeline's automaton.

A pipeline is nested blocks, so each is laid out by itself and no edges cross. The main line runs
down, "no" goes round on the right, and a loop returns on the left.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from rich.cells import cell_len, chop_cells

from etude.dsl.phrases import condition, phrase, spoken
from etude.dsl.terms import PICKS, Expr, Term, is_op, walk
from etude.skills.outline import Branch, OutlineEntry, OutlinePlace, outline
from etude.skills.pipeline import Loop, Pipeline, Step
from etude.text.tokens import HAN
from etude.verify.traffic import START, Branching, Traffic

WIDTH, LINE, PADDING = 232, 17, 9  # of a state, a line of its text, and the space round that
HALF = WIDTH // 2
GAP, JOIN, LANE, CORNER = 38, 18, 30, 9
LABEL_ROOM = 76
COLUMNS, TOOL_COLUMNS, MAX_LINES = 31, 28, 6
MARGIN = 8

Point = tuple[float, float]

_INK = rf"[^\s{HAN}]"
_BREAKABLE = re.compile(rf"(?:[{HAN}]|{_INK}{{1,{TOOL_COLUMNS}}}(?!{_INK})|{_INK}*?_+|{_INK}+)\s*")
"""A word or, where it is too long for a line, its part up to an underscore."""


@dataclass(frozen=True)
class GraphNode:
    kind: str
    text: str
    lines: list[str]
    notes: list[str]
    stopped: int
    x: float = 0
    """Of its middle."""
    y: float = 0
    """Of its top."""

    @property
    def height(self) -> int:
        return 2 * PADDING + LINE * (len(self.lines) + len(self.notes) + bool(self.stopped))

    @property
    def outline(self) -> str:
        """Its SVG path. A test has pointed sides, and the others are rounded."""
        if self.kind == "test":
            side, half = HALF - 14, self.height / 2
            return f"M{-side} 0H{side}L{HALF} {half}L{side} {self.height}H{-side}L{-HALF} {half}Z"
        r = 17 if self.kind == "end" else 7
        arc, side = f"a{r} {r} 0 0 1", HALF - r
        return (
            f"M{side} 0{arc} {r} {r}V{self.height - r}{arc} {-r} {r}"
            f"H{-side}{arc} {-r} {-r}V{r}{arc} {r} {-r}Z"
        )

    def baseline(self, line: int) -> int:
        return PADDING + LINE * line + 13


@dataclass(frozen=True)
class Edge:
    points: Sequence[Point]
    count: int | None
    is_arrow: bool = True

    @property
    def path(self) -> str:
        """Its SVG path, with round corners, and room at the end for an arrowhead."""
        *points, last = self.points
        points.append(_towards(last, points[-1], 7) if self.is_arrow else last)
        parts = ["M{:g} {:g}".format(*points[0])]
        for before, corner, after in zip(points, points[1:], points[2:], strict=False):
            curve = (*_towards(corner, before, CORNER), *corner, *_towards(corner, after, CORNER))
            parts.append("L{:g} {:g}Q{:g} {:g} {:g} {:g}".format(*curve))
        return "".join([*parts, "L{:g} {:g}".format(*points[-1])])


@dataclass(frozen=True)
class GraphLabel:
    text: str
    count: int | None
    x: float
    y: float
    anchor: str = "start"


@dataclass
class Figure:
    """It is entered at (0, 0), and left at (0, height)."""

    states: list[GraphNode] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    labels: list[GraphLabel] = field(default_factory=list)
    left: float = HALF
    right: float = HALF
    height: float = 0

    def put(self, part: "Figure", x: float, y: float) -> float:
        """Add a part at a point, and return where it ends."""
        self.states += [replace(node, x=node.x + x, y=node.y + y) for node in part.states]
        self.labels += [replace(label, x=label.x + x, y=label.y + y) for label in part.labels]
        for edge in part.edges:
            self.edges.append(replace(edge, points=[(a + x, b + y) for a, b in edge.points]))
        self.left, self.right = max(self.left, part.left - x), max(self.right, part.right + x)
        self.height = max(self.height, y + part.height)
        return y + part.height

    def then(self, part: "Figure", count: int | None, word: str = "") -> float:
        """Add a part on the main line, and return where it ends."""
        top = self.height
        self.edges.append(Edge([(0, top), (0, top + GAP)], count))
        self.labels.append(GraphLabel(word, count, 10, top + 21))
        return self.put(part, 0, top + GAP)

    @property
    def box(self) -> tuple[float, float, float, float]:
        across, down = self.left + self.right + 2 * MARGIN, self.height + 2 * MARGIN
        return -self.left - MARGIN, -MARGIN, across, down

    def thickness(self, count: int | None) -> float:
        most = max(edge.count or 0 for edge in self.edges)
        return round(1.2 + 3.3 * (count or 0) / (most or 1), 1)


def draw(pipeline: Pipeline, is_write: Callable[[str], bool], traffic: Traffic) -> Figure:
    artist, entries = _Artist(is_write, traffic), outline(pipeline.steps)
    opening = pipeline.request.wordings[0] if pipeline.request else "Any point in a conversation"
    figure = artist.state("end", opening, START)
    figure.then(artist.block(entries, START), artist.count((0,), "in"))
    figure.then(artist.state("end", "Done"), artist.leaving(entries, START))
    return figure


class _Artist:
    def __init__(self, is_write: Callable[[str], bool], traffic: Traffic) -> None:
        self._is_write, self._traffic = is_write, traffic

    def count(self, place: OutlinePlace, way: Branching) -> int | None:
        count = self._traffic.passes[place, way]
        if self._traffic.reads and way == "no":  # Moments with no read were not counted
            return count or None
        return count if self._traffic.episodes else None

    def leaving(self, entries: Sequence[OutlineEntry], within: OutlinePlace) -> int | None:
        return self.count((*within, len(entries) - 1), "out")

    def state(
        self, kind: str, text: str, place: OutlinePlace | None = None, note: str = ""
    ) -> Figure:
        stopped = 0 if place is None else self._traffic.passes[place, "stop"]
        lines = _wrapped(text, TOOL_COLUMNS if kind in ("read", "write") else COLUMNS)
        state = GraphNode(kind, text, lines, _wrapped(note), stopped)
        return Figure([state], height=state.height)

    def block(self, entries: Sequence[OutlineEntry], within: OutlinePlace) -> Figure:
        figure = Figure()
        for index, entry in enumerate(entries):
            place = (*within, index)
            match entry:
                case Branch():
                    part = self._branch(entry, place)
                case Loop():
                    part = self._loop(entry, place)
                case Step():
                    part = self._step(entry, place)
            if index:
                figure.then(part, self.count(place, "in"))
            else:
                figure = part
        return figure

    def _step(self, step: Step, place: OutlinePlace) -> Figure:
        repeats = [f"retried up to {step.retries} times"] if step.retries else []
        if step.again:
            repeats.append(f"again while {_said(condition, step.again.when)}")
        kind = "write" if self._is_write(step.tool) else "read"
        figure = self.state(kind, step.tool, place, "; ".join([kind, *repeats]))
        if repeats:
            count, middle, lane = self.count(place, "again"), figure.height / 2, -HALF - 22
            turn = [(-HALF, middle + 12), (lane, middle + 12), (lane, middle - 12)]
            figure.edges.append(Edge([*turn, (-HALF, middle - 12)], count))
            figure.labels.append(GraphLabel("", count, lane - 7, middle + 4, "end"))
            figure.left = 34 - lane
        return figure

    def _branch(self, branch: Branch, place: OutlinePlace) -> Figure:
        figure = self._test(branch.test, place)
        top, no = figure.height, self.count(place, "no")
        figure.then(self.block(branch.then, (*place, 0)), self.count(place, "yes"), "yes")
        yes = figure.height, self.leaving(branch.then, (*place, 0))
        figure.labels.append(GraphLabel("no", no, HALF + 9, top / 2 - 9))
        if not branch.otherwise:
            self._go_round(figure, top / 2, no, *yes)
            return figure
        other = self.block(branch.otherwise, (*place, 1))
        x = figure.right + 24 + other.left
        figure.edges.append(Edge([(HALF, top / 2), (x, top / 2), (x, top + GAP)], no))
        end = figure.put(other, x, top + GAP)
        self._join(figure, [(x, end)], self.leaving(branch.otherwise, (*place, 1)), *yes)
        return figure

    def _loop(self, loop: Loop, place: OutlinePlace) -> Figure:
        body, inside = outline(loop.steps), (*place, 0)
        figure = self.state("loop", _heading(loop), place)
        middle = figure.height / 2
        end = figure.then(self.block(body, inside), self.count(place, "round"), "each")
        lane, returning = -figure.left - LANE, self.leaving(body, inside)
        if loop.until is None:
            start = [(0, end), (0, end + JOIN), (lane, end + JOIN)]
            figure.height += JOIN
            left = self.count(place, "out")
            figure.labels.append(GraphLabel("end", left, HALF + 9, middle - 9))
            self._go_round(figure, middle, left)
        else:
            test = self._test(loop.until, None)
            level = figure.then(test, returning) - test.height / 2
            lane, returning = min(lane, -HALF - LABEL_ROOM), self.count(place, "no")
            start = [(-HALF, level), (lane, level)]
            figure.labels.append(GraphLabel("no", returning, -HALF - 9, level - 9, "end"))
            top, left = figure.height, self.count(place, "yes")
            figure.edges.append(Edge([(0, top), (0, top + JOIN)], left, is_arrow=False))
            figure.labels.append(GraphLabel("yes", None, -10, top + 16, "end"))
            figure.height += JOIN
        figure.edges.append(Edge([*start, (lane, middle), (-HALF, middle)], returning))
        figure.left = -lane
        return figure

    def _test(self, test: Term, place: OutlinePlace | None) -> Figure:
        text = _said(condition, test)
        return self.state("test", f"{text}?", place)

    def _go_round(
        self,
        figure: Figure,
        level: float,
        count: int | None,
        main_end: float | None = None,
        main_count: int | None = None,
    ) -> None:
        x = figure.right = max(figure.right + LANE, HALF + LABEL_ROOM)
        self._join(figure, [(HALF, level), (x, level)], count, main_end, main_count)

    def _join(
        self,
        figure: Figure,
        route: list[Point],
        count: int | None,
        main_end: float | None,
        main_count: int | None,
    ) -> None:
        """Lead a route back to the main line, below all that the figure holds."""
        level = figure.height + JOIN
        end = figure.height = level + CORNER
        figure.edges.append(
            Edge([*route, (route[-1][0], level), (0, level), (0, end)], count, False)
        )
        if main_end is not None:
            figure.edges.append(Edge([(0, main_end), (0, end)], main_count, False))


def _heading(loop: Loop) -> str:
    if isinstance(loop.of, Expr) and loop.of.op == "earlier":
        return f"For each result of {loop.of.name}"
    items = _said(phrase, loop.of)
    if is_op(loop.of, "find"):
        return f"For each {items.removeprefix('the ')}"
    return f"For each {spoken(loop.each)} in {items}"


def _said(say: Callable[[Term, dict[Expr, str]], str], term: Term) -> str:
    """Return a term in words, only naming a picked item: the steps say how it is picked."""
    names = {
        pick: f"the chosen {spoken(str(pick.args[1]))}"
        for pick in walk(term)
        if pick.op in PICKS and pick.args[2] is not True and not is_op(pick.args[0], "find")
    }
    text = say(term, names)
    is_clear = len(set(names.values())) == len(names) or text.count("the chosen") < 2
    return text if is_clear else say(term, {})


def _wrapped(text: str, columns: int = COLUMNS) -> list[str]:
    """Return lines wrapped by a count of columns, since the reader's font is not known here."""
    lines: list[str] = []
    for word in _BREAKABLE.findall(" ".join(text[:1000].split())):
        if lines and cell_len((lines[-1] + word).rstrip()) <= columns:
            lines[-1] += word
        else:
            lines += chop_cells(word, columns)
    if len(lines) > MAX_LINES:
        lines[MAX_LINES - 1 :] = [f"{lines[MAX_LINES - 1].rstrip()}…"]
    return [line.strip() for line in lines if line.strip()]


def _towards(start: Point, end: Point, distance: float) -> Point:
    share = min(distance / (math.dist(start, end) or 1), 1)
    return start[0] + (end[0] - start[0]) * share, start[1] + (end[1] - start[1]) * share
