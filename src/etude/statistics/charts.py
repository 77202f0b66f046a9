"""Curves side by side, as one SVG that needs no script, font or other file."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from itertools import accumulate

# Okabe and Ito's colours, which colour-blind readers can tell apart. Dashes show lines that meet.
COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("none", "8 4", "2 3")
PANEL, HEIGHT = 320, 270
LEFT, RIGHT, TOP, BOTTOM = 56, 304, 40, 222
LEGEND_ROW = 22
MAX_POINTS = 400


@dataclass(frozen=True)
class Panel:
    title: str
    curves: Sequence[Mapping[int, float]]
    unit: str = ""
    top: float | None = None


def chart(title: str, panels: Sequence[Panel], names: Sequence[str], across: str) -> str:
    """Return the panels as one SVG document.

    `names` are those of the curves, which are in the same order in each panel.
    """
    width, height = PANEL * len(panels), HEIGHT + LEGEND_ROW * math.ceil(len(names) / len(panels))
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" role="img" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#333">',
        f"<title>{escape(title)}</title>",
        f'<rect width="{width}" height="{height}" fill="white"/>',
    ]
    for index, panel in enumerate(panels):
        parts += [
            f'<g transform="translate({index * PANEL} 0)">',
            *_draw_panel(panel, across),
            "</g>",
        ]
    for index, name in enumerate(names):
        row, column = divmod(index, len(panels))
        x, y = LEFT + column * PANEL, HEIGHT + 6 + row * LEGEND_ROW
        parts += [_line([(x, y), (x + 30, y)], index), _text(x + 38, y + 4, name, "start")]
    return "\n".join([*parts, "</svg>\n"])


def moving_average(values: Sequence[float], window: int) -> dict[int, float]:
    """Return the moving average, by the number of the last value in each full window."""
    totals = [0, *accumulate(values)]
    return {at: (totals[at] - totals[at - window]) / window for at in range(window, len(totals))}


def _draw_panel(panel: Panel, across: str) -> Iterator[str]:
    curves, last = panel.curves, max(panel.curves[0])
    values = [0, *(value for curve in curves for value in curve.values())]
    highest = panel.top or max(values) or 1
    step = _round_step((highest - min(values)) / 5)
    ticks = range(math.floor(min(values) / step), math.ceil(highest / step) + 1)

    def place(at: float, value: float) -> tuple[float, float]:
        up = (value / step - ticks[0]) / (len(ticks) - 1)
        return LEFT + at / last * (RIGHT - LEFT), BOTTOM - up * (BOTTOM - TOP)

    yield f'<text x="{LEFT}" y="22" font-weight="bold">{escape(panel.title)}</text>'
    for tick in ticks:
        _, y = place(0, tick * step)
        yield f'<path d="M{LEFT} {y:.1f}H{RIGHT}" stroke="{"#e4e4e4" if tick else "#888"}"/>'
        yield _text(LEFT - 8, y + 4, _tick_label(tick * step) + panel.unit, "end")
    for at in range(0, last + 1, math.ceil(_round_step(last / 6))):
        yield _text(place(at, 0)[0], BOTTOM + 17, _tick_label(at))
    yield _text((LEFT + RIGHT) / 2, BOTTOM + 34, across)
    for index, curve in enumerate(curves):
        points = [place(at, value) for at, value in curve.items()]
        yield _line([*points[:: math.ceil(len(points) / MAX_POINTS)], points[-1]], index)
        x, y = points[-1]
        yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3" fill="{COLOURS[index % len(COLOURS)]}"/>'


def _round_step(least: float) -> float:
    """Return the smallest of 1, 2 or 5 times a power of ten that is at least `least`."""
    unit = 10.0 ** math.floor(math.log10(least))
    return next(unit * times for times in (1, 2, 5, 10) if unit * times >= least)


def _tick_label(value: float) -> str:
    if value >= 1e6:
        return f"{value / 1e6:g}M"
    if value >= 1e3:
        return f"{value / 1e3:g}k"
    return f"{value:g}"


def _line(points: Sequence[tuple[float, float]], index: int) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    colour, dashes = COLOURS[index % len(COLOURS)], DASHES[index % len(DASHES)]
    return (
        f'<polyline points="{path}" fill="none" stroke="{colour}" '
        f'stroke-width="2" stroke-linejoin="round" stroke-dasharray="{dashes}"/>'
    )


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'
