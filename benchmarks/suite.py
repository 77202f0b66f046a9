"""The referee's replay of eight sets of public runs, and the cost of learning and of `next_calls`.

python -m benchmarks.suite [SET...]
"""

import json
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.referee import RUNS, referee

MOST_RUNS_TIMED = 60


def replayed(name):
    suite = referee("suite")
    return suite.score(runs_of(name), *suite.SETS[name])


def runs_of(name):
    return [json.loads(line) for line in (RUNS / f"{name}.jsonl").read_bytes().splitlines()]


def opened(name, folder):
    import etude

    return etude.Library(folder, "none", referee("suite").SETS[name][0], ["*"])


def learning(name, folder):
    """Of the whole file. Imports are included, as for a person who runs `etude learn`."""
    start = time.perf_counter()
    opened(name, folder).learn(RUNS / f"{name}.jsonl")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "whole_file_seconds": round(time.perf_counter() - start, 1),
        "peak_mb": round(peak * (1 if sys.platform == "darwin" else 1024) / 1e6),
    }


def next_calls(name, folder):
    """Asked before each recorded model turn, with the whole conversation so far."""
    library, times = opened(name, folder), []
    for messages in (run["messages"] for run in runs_of(name)[:MOST_RUNS_TIMED]):
        for place, message in enumerate(messages):
            if message["role"] == "assistant":
                start = time.perf_counter()
                library.next_calls(messages[:place])
                times.append((time.perf_counter() - start) * 1000)
    return {"next_calls_median_ms": round(statistics.median(times), 2)}


def apart(work, *arguments):
    """In a new process, since peak memory never goes down and caches would be warm."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


def main():
    suite, results = referee("suite"), {}
    for name in sys.argv[1:] or suite.SETS:
        with tempfile.TemporaryDirectory(prefix="etude-bench-suite-") as scratch:
            folder = Path(scratch, "library")
            results[name] = apart(replayed, name)
            results[name] |= apart(learning, name, folder) | apart(next_calls, name, folder)
        print(f"{name}: {', '.join(f'{k} {v}' for k, v in results[name].items())}", flush=True)
    print(json.dumps(suite.summary(results) | {"sets": results}))


if __name__ == "__main__":
    main()
