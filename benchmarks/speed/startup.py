"""Starting up. Each figure is the median of whole processes, the interpreter's start included."""

import statistics
import subprocess
import sys
import tempfile

from benchmarks.speed import Figure, timed


def measure(quick):
    def seconds(*arguments):
        command = [sys.executable, *arguments]
        subprocess.check_output(command)  # which compiles the modules, as an install does
        runs = range(3 if quick else 11)
        return statistics.median(timed(subprocess.check_output, command) for _ in runs)

    yield Figure("import_s", "import etude", seconds("-c", "import etude"), "s", at_most=0.3)
    yield Figure("help_s", "etude --help", seconds("-m", "etude", "--help"), "s", at_most=0.3)
    imported = "from etude import Library"
    yield Figure("import_library_s", imported, seconds("-c", imported), "s")
    with tempfile.TemporaryDirectory() as folder:
        opened = seconds("-c", f"{imported}; Library({folder!r})")
    yield Figure("open_empty_s", "The same, and opening an empty library", opened, "s")
