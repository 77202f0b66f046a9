"""`etude learn --queue` with one worker and with two, from the command's start to its end.

The library is on the server that ETUDE_TEST_POSTGRES names, or else in a folder. The workers are
started beforehand. A server on this machine shares its cores with them.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack

from benchmarks.speed import Figure, say
from benchmarks.speed.learning import READ_ONLY, logs_of
from etude.store.database import Store
from tests.engines import new_database
from tests.workers import working

SERVER = os.environ.get("ETUDE_TEST_POSTGRES")


def learned(logs, workers):
    with ExitStack() as stack:
        location = stack.enter_context(
            new_database(SERVER) if SERVER else tempfile.TemporaryDirectory()
        )
        for _ in range(workers):
            stack.enter_context(working(location))
        command = [sys.executable, "-m", "etude", "learn", logs, "--queue", "--json"]
        command += ["--read-only", ",".join(READ_ONLY), "--may-write", "*"]
        started = time.perf_counter()
        output = subprocess.check_output(command, env=os.environ | {"ETUDE_LIBRARY": location})
        seconds = time.perf_counter() - started
        return seconds, (json.loads(output), Store(location).skills.load())


def measure(quick):
    count, results = 500 if quick else 5000, {}
    for workers, name in ((1, "one worker"), (2, "two workers")):
        say(f"Learning from {count:,} runs with {name}")
        results[workers] = learned(logs_of(count), workers)
        work = f"Learning {count:,} episodes with {name}, {'PostgreSQL' if SERVER else 'SQLite'}"
        yield Figure(f"workers_{workers}_s", work, results[workers][0], "s")
    if results[1][1] != results[2][1]:
        raise SystemExit("Two workers did not learn what one did.")
    ratio = results[1][0] / results[2][0]
    yield Figure("workers_ratio", "Two workers against one", ratio, "times", at_least=1.6)
