"""The geometry of the charts of savings."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import accumulate

LEFT, RIGHT, TOP, BOTTOM = 52, 452, 10, 170
MIN_DAYS, MAX_BARS = 14, 60


@dataclass(frozen=True)
class Period:
    start: date
    saved: float
    spent: float


@dataclass(frozen=True)
class Scale:
    ticks: Sequence[float]
    slots: int

    def y(self, value: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        return round(BOTTOM - (value - low) / (high - low) * (BOTTOM - TOP), 1)

    def x(self, slot: float) -> float:
        return round(LEFT + slot / self.slots * (RIGHT - LEFT), 1)


@dataclass(frozen=True)
class Charts:
    days_each: int
    last: date
    periods: Sequence[Period]
    bars: Scale
    running: Sequence[float]
    """The net total before the first period, and after each."""
    line: Scale


def charts(days: Mapping[date, tuple[float, float]]) -> Charts:
    """Return charts of what each day saved and spent. A long history has several days to a bar."""
    last = max(days)
    span = max((last - min(days)).days + 1, MIN_DAYS)
    each = math.ceil(span / MAX_BARS)
    count = math.ceil(span / each)
    first = last - timedelta(count * each - 1)
    saved, spent = [0.0] * count, [0.0] * count
    for day, (gain, cost) in days.items():
        saved[(day - first).days // each] += gain
        spent[(day - first).days // each] += cost
    periods = [Period(first + timedelta(n * each), saved[n], spent[n]) for n in range(count)]
    running = list(accumulate((period.saved - period.spent for period in periods), initial=0.0))
    bars, line = _ticks(-max(spent), max(saved)), _ticks(min(running), max(running))
    return Charts(each, last, periods, Scale(bars, count), running, Scale(line, count))


def _ticks(low: float, high: float) -> list[float]:
    least = (high - low or 4) / 4
    unit = 10.0 ** math.floor(math.log10(least))
    step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= least)
    first = math.floor(low / step)
    return [n * step for n in range(first, max(math.ceil(high / step), first + 1) + 1)]
