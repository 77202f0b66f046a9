"""`learn` on a folder of logs, from nothing: reading, redacting, storing, compiling and the gate.

The logs mix every kind of task in benchmarks/worlds, in one scope. A round compiles from a sample
of a large library, so each size also says from how many episodes that was.
"""

import random
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path

import etude
from benchmarks.speed import Figure, cache, peak_mb, say, timed
from benchmarks.worlds import WORLDS
from etude.learn.sample import samples_of
from examples.recording import record, write_log

FILES = 10
APPENDED = 10
KINDS = [kind for world in WORLDS.values() for kind in world.kinds.values()]
READ_ONLY = sorted({glob for world in WORLDS.values() for glob in world.read_only})


def logs_of(count):
    folder = cache(f"worlds-{len(KINDS)}-kinds-{count}")
    if not folder.exists():
        say(f"Writing {count:,} runs")
        draft, rng = Path(tempfile.mkdtemp(dir=folder.parent)), random.Random(0)
        for number in range(FILES):
            tasks = (rng.choice(KINDS)(rng) for _ in range(count // FILES))
            write_log(draft / f"{number}.jsonl", map(record, tasks))
        draft.rename(folder)
    return folder


def learned(count):
    with tempfile.TemporaryDirectory() as folder:
        logs = shutil.copytree(logs_of(count), Path(folder, "logs"))
        library = etude.Library(Path(folder, "library"), "none", READ_ONLY, ["*"])
        first, peak = timed(library.learn, logs), peak_mb()
        with library._store.reading() as db:
            sampled = sum(len(sample.runs) for sample in samples_of(db))
        again = timed(library.learn, logs)
        if count > 5000:
            return first, peak, sampled, again, None
        rng = random.Random(1)
        more = write_log(Path(folder, "more"), (record(KINDS[0](rng)) for _ in range(APPENDED)))
        with (logs / "0.jsonl").open("ab") as log:
            log.write(more.read_bytes())
        return first, peak, sampled, again, timed(library.learn, logs)


def measure(quick):
    seconds = {}
    for count in (50, 500) if quick else (500, 5000, 50_000):
        logs_of(count)
        say(f"Learning from {count:,} runs")
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            first, peak, sampled, again, appended = process.submit(learned, count).result()
        key, seconds[count] = f"learn_{count}", first
        yield Figure(f"{key}_s", f"Learning {count:,} episodes of {len(KINDS)} kinds", first, "s")
        yield Figure(f"{key}_per_s", "  in episodes", count / first, "a second", at_least=200)
        yield Figure(f"{key}_sampled", "  all are stored; skills come from", sampled, "episodes")
        yield Figure(f"{key}_mb", "  memory at its peak", peak, "MB", at_most=1000)
        yield Figure(f"{key}_again_s", "  again, with nothing new", again, "s")
        if appended:
            work = f"  again, with {APPENDED} more of one kind"
            yield Figure(f"{key}_appended_s", work, appended, "s")
    for few, many in pairwise(seconds):
        work, ratio = f"Learning {many:,} against {few:,}", seconds[many] / seconds[few]
        yield Figure(f"learn_{many}_ratio", work, ratio, "times", at_most=12)
