"""`make bench-faults`: every part, on SQLite and PostgreSQL side by side.

It uses the server that ETUDE_TEST_POSTGRES names, or else starts one with the `initdb` on the PATH.
It exits with 1 if it finds a problem.
"""

import argparse
import json
import os
import sys
import time
from contextlib import ExitStack

from benchmarks.faults import say
from benchmarks.faults.children import Child, Tell
from benchmarks.faults.hardships import ROOMS
from benchmarks.faults.jobs import JOBS
from benchmarks.faults.machines import own_server, server_programs
from benchmarks.faults.parts import PARTS, measure
from benchmarks.faults.sabotage import SABOTAGES

KILLS = 50  # for each job
ROUNDS = 12
INPUTS = {"logs": 4000, "learning": 100, "skills": 500, "pipelines": 300, "requests": 1500}
ENGINES = ("sqlite", "postgresql")
MOST_SHOWN = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for part in PARTS:
        parser.add_argument(f"--{part}", action="store_true", help="this part; by default, all")
    parser.add_argument("--engine", choices=ENGINES, help="by default, both")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1, help="a share of the full size")
    parser.add_argument("--input", metavar="TARGET:NUMBER", help="fuzz with this one alone")
    parser.add_argument("--sabotage", choices=SABOTAGES, help="break Etude, to see a check fail")
    options, started = parser.parse_args(), time.monotonic()

    with ExitStack() as stack:
        engines = [options.engine] if options.engine else ENGINES
        servers = {name: _server(stack) if name != "sqlite" else None for name in engines}
        children = {name: Child(_on, name, url, options) for name, url in servers.items()}
        endings = {name: child.wait() for name, child in children.items()}
    figures = {name: dict(ending.finished()) for name, ending in endings.items()}
    problems = sum(part["problems"] for engine in figures.values() for part in engine.values())
    wall_s = round(time.monotonic() - started)
    print(json.dumps({**figures, "problems": problems, "seed": options.seed, "wall_s": wall_s}))
    sys.exit(bool(problems))


def _server(stack: ExitStack) -> str:
    if url := os.environ.get("ETUDE_TEST_POSTGRES"):
        return url
    if not (programs := server_programs(None)):
        sys.exit("Put PostgreSQL's initdb on the PATH, or give --engine sqlite.")
    return stack.enter_context(own_server(programs)).url


def _on(tell: Tell, engine: str, server: str | None, options: argparse.Namespace) -> None:
    def scaled(count: int) -> int:
        return max(1, round(count * options.scale))

    seed = {"seed": options.seed}
    sizes = {
        "kills": {"counts": dict.fromkeys(JOBS, scaled(KILLS)), **seed},
        "writers": {"rounds": scaled(ROUNDS), **seed},
        "failures": {"rooms": scaled(len(ROOMS))},
        "fuzz": {"counts": {target: scaled(count) for target, count in INPUTS.items()}, **seed},
    }
    if options.input:
        target, _, number = options.input.partition(":")
        sizes = {"fuzz": {"counts": {target: 1}, "first": int(number), **seed}}
    for part in [part for part in sizes if getattr(options, part)] or sizes:
        started = time.monotonic()
        figures = measure(part, server, options.sabotage, **sizes[part])
        problems = figures.pop("problems")
        figures |= {"problems": len(problems), "wall_s": round(time.monotonic() - started)}
        say("\n  ".join([f"{engine}, {part}: {json.dumps(figures)}", *problems[:MOST_SHOWN]]))
        tell((part, figures))


if __name__ == "__main__":
    main()
