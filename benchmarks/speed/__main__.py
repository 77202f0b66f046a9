"""Etude's speed, each figure beside its target. With no part named, all of them run.

Set-up that is costly is kept in ~/.cache/etude-bench, which is safe to delete.
"""

import argparse
import json
import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.speed import figures_of, say

PARTS = {
    "beside_mem0": "recall among 10,000 skills, beside mem0",
    "recall": "recall among 100,000 skills",
    "pipelines": "next_calls among 1,000 pipelines",
    "startup": "importing Etude, its help, and opening a library",
    "learning": "learning from 500, 5,000 and 50,000 episodes",
    "workers": "two workers against one",
    "sizing": "storing in PostgreSQL, and a round on a million episodes",
}


def rounded(value):
    return round(value) if abs(value) >= 100 else float(f"{value:.3g}")


def show(figures):
    width = max(len(figure.work) for figure in figures)
    for figure in figures:
        verdict = "MISSED" if figure.is_missed else "holds" if figure.target else ""
        value = f"{rounded(figure.value):>9,g} {figure.unit:<11}"
        print(f"{figure.work:<{width}}  {value} {figure.target:<14} {verdict}".rstrip())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for part, about in PARTS.items():
        parser.add_argument(f"--{part.replace('_', '-')}", action="store_true", help=about)
    parser.add_argument("--quick", action="store_true", help="small sizes, which prove no target")
    options = parser.parse_args()
    figures = []
    for part in [part for part in PARTS if getattr(options, part)] or PARTS:
        say(f"Measuring {PARTS[part]}")
        # A new process for each, so that no part inherits another's memory or warm caches.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            figures += process.submit(figures_of, part, options.quick).result()
    show(figures)
    missed = [figure.key for figure in figures if figure.is_missed]
    about = {"cores": os.cpu_count(), "quick": options.quick, "missed": missed}
    print(json.dumps({figure.key: rounded(figure.value) for figure in figures} | about))


if __name__ == "__main__":
    main()
