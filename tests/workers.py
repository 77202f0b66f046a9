"""Real workers, for tests and benchmarks."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import etude

PATHS = [Path(etude.__file__).parents[1], Path(__file__).parents[1]]


@contextmanager
def running(location, *arguments):
    """A command's process, which is killed at the end."""
    variables = {"ETUDE_LIBRARY": str(location), "PYTHONPATH": os.pathsep.join(map(str, PATHS))}
    command = [sys.executable, "-m", "etude", *arguments]
    with subprocess.Popen(
        command, env=os.environ | variables, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def working(location, *options):
    """A worker's process, once it is taking jobs."""
    with running(location, "worker", *options) as worker:
        until_said(worker, "is taking jobs")
        yield worker


def until_said(worker, words):
    """All that a worker says, up to the line that has these words."""
    said = ""
    while words not in said:
        line = worker.stdout.readline()
        assert line, f"The worker ended, having said: {said}"
        said += line
    return said
