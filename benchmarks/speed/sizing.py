"""What docs/scale.md needs, on the server that ETUDE_TEST_POSTGRES names.

Writers store episodes in batches, as proxies do, and share this machine's cores with the server.
For the round of learning, the server then pads the library with older copies of its episodes.
"""

import os
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from multiprocessing import get_context

import etude
from benchmarks.speed import Figure, peak_mb, say, timed
from benchmarks.speed.learning import READ_ONLY, logs_of
from etude.learn.sample import samples_of
from etude.lifecycle.outcomes import add_episodes
from etude.store.database import Store
from etude.store.schema import episodes
from tests.engines import execute, new_database

BATCH = 10
WRITERS = 4


def write(url, logs):
    """When it began and ended, and how many episodes it stored."""
    store, runs = Store(url), [run for log in logs for run in etude.read_episodes(log)]
    started = time.time()
    for start in range(0, len(runs), BATCH):
        add_episodes(store, runs[start : start + BATCH])
    return started, time.time(), len(runs)


def rate(url, shares):
    with ProcessPoolExecutor(len(shares), get_context("spawn")) as writers:
        starts, ends, counts = zip(*writers.map(write, repeat(url), shares), strict=True)
    return sum(counts) / (max(ends) - min(starts))


def pad(url, copies):
    changed = {"id": "left(md5(id || n), 16)", "moment": "moment - n * 3600"}
    values = ", ".join(changed.get(column.name, column.name) for column in episodes.c)
    names = ", ".join(column.name for column in episodes.c)
    source = f"episodes, generate_series(1, {copies}) n"
    execute(url, f"INSERT INTO episodes ({names}) SELECT {values} FROM {source}")
    execute(url, "VACUUM ANALYZE episodes")


def measure(quick):
    if not (server := os.environ.get("ETUDE_TEST_POSTGRES")):
        say("Skipped: ETUDE_TEST_POSTGRES names no server.")
        return
    count, copies = (500, 3) if quick else (50_000, 19)
    logs = sorted(logs_of(count).iterdir())
    with new_database(server) as url:
        library = etude.Library(url, "none", READ_ONLY, ["*"])
        size = "SELECT pg_database_size(current_database())"
        [(empty,)] = execute(url, size)
        alone = rate(url, [logs[:2]])
        yield Figure("store_1_per_s", "Storing in PostgreSQL, one writer", alone, "a second")
        together = rate(url, [logs[2 + n :: WRITERS] for n in range(WRITERS)])
        yield Figure(f"store_{WRITERS}_per_s", f"  {WRITERS} writers", together, "a second")
        stored, logged = execute(url, size)[0][0] - empty, sum(f.stat().st_size for f in logs)
        yield Figure("log_bytes", "  an episode in its log", logged / count, "bytes")
        yield Figure("stored_bytes", "  in the database, with indexes", stored / count, "bytes")
        say("Padding the library, and learning from it")
        pad(url, copies)
        [(total,)] = execute(url, "SELECT count(*) FROM episodes")
        yield Figure("round_s", f"A round on {total:,} episodes", timed(library.learn), "s")
        yield Figure("round_mb", "  memory at its peak", peak_mb(), "MB")
        with library._store.reading() as db:
            started = time.perf_counter()
            sampled = sum(len(sample.runs) for sample in samples_of(db))
            yield Figure("sampling_s", "  choosing its sample", time.perf_counter() - started, "s")
        yield Figure("round_sampled", "  skills come from", sampled, "episodes")
