import signal
import subprocess
import sys

import httpx2
import pytest
from starlette.responses import PlainTextResponse

from etude import EtudeError
from etude.serve.server import LOOPBACK, bind, serving

SERVER = """
from contextlib import asynccontextmanager
from starlette.applications import Starlette
from etude.serve.server import bind, serve

@asynccontextmanager
async def lifespan(app):
    yield
    print("closed")

serve(Starlette(lifespan=lifespan), bind("127.0.0.1", 0), "At {address}")
"""


def test_a_taken_port_is_named():
    with bind(LOOPBACK, 0) as taken, pytest.raises(EtudeError, match=r"is taken.*--port"):
        bind(LOOPBACK, taken.getsockname()[1])


def test_a_number_that_is_no_port():
    with pytest.raises(EtudeError, match="70000 is not a port"):
        bind(LOOPBACK, 70000)


def test_serving_from_a_thread():
    async def app(scope, receive, send):
        if scope["type"] == "http":
            await PlainTextResponse("here")(scope, receive, send)

    with serving(app) as url:
        assert httpx2.get(url, trust_env=False, timeout=60).text == "here"


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_it_cleanly(stop):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SERVER], **pipes) as server:
        try:
            url = server.stderr.readline().removeprefix("At ").strip()
            assert httpx2.get(url, trust_env=False, timeout=60).status_code == 404
        finally:
            server.send_signal(stop)
        assert server.communicate(timeout=60) == ("closed\n", "")
    assert server.returncode == 0
