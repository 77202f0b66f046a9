"""Running one part of the benchmark, in a process that leaves nothing behind."""

import gc
import importlib
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.faults.children import apart
from benchmarks.faults.crowd import crowd
from benchmarks.faults.failures import endure
from benchmarks.faults.fuzzing import fuzz
from benchmarks.faults.jobs import write_sources
from benchmarks.faults.kills import kill
from benchmarks.faults.places import new_place
from benchmarks.faults.sabotage import SABOTAGES

PARTS: dict[str, Callable[..., dict[str, Any]]] = {
    "kills": kill,
    "writers": crowd,
    "failures": endure,
    "fuzz": fuzz,
}


def measure(part: str, server: str | None, sabotage: str | None = None, **sizes: Any) -> Any:
    """On SQLite, or with the URL of a PostgreSQL server on which it may make databases."""
    if server:
        for module in ("etude.store.postgres", "sqlalchemy.dialects.postgresql.psycopg"):
            importlib.import_module(module)
    _warm_up()

    def run(scratch: str) -> dict[str, Any]:
        Path(scratch).chmod(0o755)  # Some of the work is done as another user
        tempfile.tempdir = scratch  # since a killed process does not tidy up
        if sabotage:
            SABOTAGES[sabotage]()
        return PARTS[part](server, **sizes)

    with tempfile.TemporaryDirectory(prefix="etude-faults-") as scratch:
        return apart(run, scratch)


@cache
def _warm_up() -> None:
    """Etude imports much only when it is first needed, which each child would do again."""
    with new_place(None) as place:
        apart(write_sources, place)
        place.do("learn", place.root / "first.jsonl")
        place.do("add", place.root / "old")
        place.do("export", place.root / "out")
        place.do("facts", "add", "The shop is open.")
        place.open().teach("When a parcel is late, offer a voucher")
        gc.collect()  # which closes the library
    gc.freeze()
