"""The referees in ../shared, which score Etude through its public API alone."""

import sys
from importlib import import_module
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"
RUNS = SHARED / "data" / "runs"


def referee(name):
    if not RUNS.is_dir():
        sys.exit("This benchmark needs the public data and the referees in ../shared.")
    sys.dont_write_bytecode = True
    if (folder := str(SHARED / "referee")) not in sys.path:
        sys.path.append(folder)
    return import_module(name)
