"""`make bench-faults`: every part, on SQLite and PostgreSQL side by side.

It makes databases on the server that ETUDE_TEST_POSTGRES names, as `.ci/postgres` sets it.
It exits with 1 if it finds a problem.
"""

import argparse
import json
import os
import sys
import time

from benchmarks.faults import say
from benchmarks.faults.children import Child, Tell
from benchmarks.faults.hardships import ROOMS
from benchmarks.faults.parts import PARTS, measure
from benchmarks.faults.sabotage import SABOTAGES

KILLS = {"creating": 16, "learning": 50, "editing": 50, "exporting": 50, "solving": 50}
ROUNDS = 6
INPUTS = {"logs": 3200, "skills": 300, "pipelines": 240, "requests": 1200}
ROUNDS_OF_LEARNING = 210  # from spoiled logs. The learners know no engine, so SQLite does them all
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

    servers = {"sqlite": None, "postgresql": os.environ.get("ETUDE_TEST_POSTGRES")}
    if options.engine != "sqlite" and not servers["postgresql"]:
        sys.exit("Set ETUDE_TEST_POSTGRES to a superuser's URL, or give --engine sqlite.")
    engines = [options.engine] if options.engine else ENGINES
    children = {name: Child(_on, name, servers[name], options) for name in engines}
    endings = {name: child.wait() for name, child in children.items()}
    figures = {name: dict(ending.finished()) for name, ending in endings.items()}
    problems = sum(part["problems"] for engine in figures.values() for part in engine.values())
    wall_s = round(time.monotonic() - started)
    print(json.dumps({**figures, "problems": problems, "seed": options.seed, "wall_s": wall_s}))
    sys.exit(bool(problems))


def _on(tell: Tell, engine: str, server: str | None, options: argparse.Namespace) -> None:
    def scaled(count: int) -> int:
        return max(1, round(count * options.scale))

    inputs = INPUTS | ({} if server else {"learning": ROUNDS_OF_LEARNING})
    seed = {"seed": options.seed}
    sizes = {
        "kills": {"counts": {job: scaled(count) for job, count in KILLS.items()}, **seed},
        "writers": {"rounds": scaled(ROUNDS), **seed},
        "failures": {"rooms": scaled(len(ROOMS))},
        "fuzz": {"counts": {target: scaled(count) for target, count in inputs.items()}, **seed},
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
