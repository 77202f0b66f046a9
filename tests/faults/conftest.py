from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest
from engines import server_url

from benchmarks.faults import parts


@pytest.fixture(scope="session")
def measure():
    """Runs a part of the benchmark. It forks, which is only safe where no test has left threads."""
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        yield lambda *given, **sizes: fresh.submit(parts.measure, *given, **sizes).result()


@pytest.fixture(params=["sqlite", "postgres"])
def server(request):
    return server_url() if request.param == "postgres" else None
