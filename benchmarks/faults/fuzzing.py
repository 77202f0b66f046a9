"""Spoiled inputs, each of which must be read or clearly refused, within caps on time and memory.

A seed and a number give an input, so `--input TARGET:NUMBER` tries one again.
"""

import faulthandler
import resource
import signal
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random
from tempfile import TemporaryFile
from typing import IO

from benchmarks.faults.children import Child, Tell, apart
from benchmarks.faults.inputs import TARGETS, Target, prepare
from benchmarks.faults.places import Place, complaints, new_place
from etude import EtudeError

CPU_SECONDS = 10
MEMORY_MB = 1000
BATCH = 250  # inputs that share a process and a library
LONGEST_REFUSAL = 5000  # characters


def fuzz(
    server: str | None, counts: dict[str, int], seed: int = 0, first: int = 0
) -> dict[str, object]:
    """`counts` says how many inputs each target gets."""
    figures: dict[str, object] = {}
    problems: list[str] = []
    with new_place(server) as place:
        apart(prepare, place)
        place.save()
        for name, count in counts.items():
            numbers = range(first, first + count)
            figures[name] = _fuzz(place, name, seed, numbers, problems)
    return figures | {"problems": problems}


def _fuzz(
    place: Place, name: str, seed: int, numbers: Sequence[int], problems: list[str]
) -> dict[str, float]:
    outcomes: Counter[str] = Counter()
    slowest = peak = 0.0
    while numbers:
        place.restore()
        with TemporaryFile("w+") as stack:
            ending = Child(_try_each, place, name, seed, numbers[:BATCH], stack).wait()
            results = ending.told
            if ending.error:
                raise RuntimeError(ending.error)
            if ending.killed_by:
                stack.seek(0)
                is_slow = ending.killed_by == signal.SIGPROF
                cause = f"over {CPU_SECONDS} s" if is_slow else ending.killed_by.name
                results.append(("failed", 0, "".join([f"{cause}\n", *stack.readlines()[1:7]])))
        for number, (outcome, seconds, detail) in zip(numbers, results, strict=False):
            outcomes[outcome] += 1
            slowest = max(slowest, seconds)
            if outcome == "failed":
                problems.append(f"{name} {number}: {detail}")
        numbers, peak = numbers[len(results) :], max(peak, ending.peak_mb)
    return {
        **{outcome: outcomes[outcome] for outcome in ("read", "refused", "failed")},
        "slowest_cpu_s": round(slowest, 2),
        "peak_mb": round(peak),
    }


def _try_each(
    tell: Tell, place: Place, name: str, seed: int, numbers: Sequence[int], stack: IO[str]
) -> None:
    warnings.simplefilter("ignore")
    target: Target = TARGETS[name](place)
    _cap_memory()
    faulthandler.register(signal.SIGPROF, stack, chain=True)  # which then ends the process
    with complaints():
        for number in numbers:
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
            started = time.process_time()
            outcome, detail = _outcome(target, Random(f"{name} {seed} {number}"), number)
            tell((outcome, time.process_time() - started, detail))


def _outcome(target: Target, rng: Random, number: int) -> tuple[str, str]:
    """A target offers one input, and returns a function that puts what was read to use."""
    use: Callable[[], None] | None = None
    try:
        use = target(rng, number)
        use()
    except Exception as error:
        if isinstance(error, EtudeError) and not use and 0 < len(str(error)) <= LONGEST_REFUSAL:
            return "refused", ""
        places = traceback.format_tb(error.__traceback__)[-3:]
        return "failed", "".join([f"{type(error).__name__}: {str(error)[:300]!a}\n", *places])
    return "read", ""


def _cap_memory() -> None:
    """Only Linux enforces it. Elsewhere the peak is still reported."""
    if (status := Path("/proc/self/statm")).exists():
        cap = int(status.read_text().split()[0]) * resource.getpagesize() + MEMORY_MB * 2**20
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
