"""What the parts of the speed benchmark share. A part is a module with `measure(quick)`."""

import os
import resource
import statistics
import sys
import time
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Figure:
    key: str
    """Its name in the JSON."""
    work: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None

    @property
    def target(self):
        if self.at_most is not None:
            return f"at most {self.at_most:,g}"
        return "" if self.at_least is None else f"at least {self.at_least:,g}"

    @property
    def is_missed(self):
        too_high = self.at_most is not None and self.value > self.at_most
        return too_high or (self.at_least is not None and self.value < self.at_least)


def figures_of(part, quick):
    return list(import_module(f"benchmarks.speed.{part}").measure(quick))


def cache(name):
    """A path for costly set-up, which later runs reuse. Whoever fills it says when it is whole."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "etude-bench")
    folder.mkdir(parents=True, exist_ok=True)
    return folder / name


def say(text):
    print(text, file=sys.stderr, flush=True)


def timed(work, *arguments, **options):
    """In seconds on the wall clock."""
    started = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - started


def median_ms(seconds):
    return 1000 * statistics.median(seconds)


def peak_mb():
    """Of this process. Each part has one of its own."""
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit
