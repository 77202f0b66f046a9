"""Connections that end or change, and SIGHUP: the proxy goes on, and its log stays clean."""

import asyncio
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest
from starlette.responses import StreamingResponse

import etude

ASKED = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}], "stream": True}
FRAME = b'data: {"choices": [{"delta": {"content": "Hal"}}]}\n\n'
HANDSHAKE = {
    "Connection": "Upgrade",
    "Upgrade": "WebSocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
}


def streaming(count, then):
    async def frames():
        for _ in range(count):
            yield FRAME
        await then()

    async def respond(request):
        return StreamingResponse(frames(), media_type="text/event-stream")

    return respond


async def reset():
    raise ConnectionResetError


def test_a_websocket_handshake_gets_426_and_goes_no_further(proxy, empty, provider):
    reply = proxy(empty).http.get("/v1/responses", headers=HANDSHAKE)
    assert (reply.status_code, provider.seen) == (426, [])


@pytest.mark.slow
def test_each_is_at_most_one_plain_line_in_the_log(provider):
    flags = ["--library", "library", "--port", "0", "--upstream", provider.url, "--mode", "act"]
    environment = os.environ | {"PYTHONPATH": str(Path(etude.__file__).parents[1])}
    command = [sys.executable, "-m", "etude", "proxy", *flags, "--read-only", "get_*"]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:

        def reloaded(settings):
            Path("library/etude.toml").write_text(settings)
            process.send_signal(signal.SIGHUP)
            return process.stderr.readline()

        try:
            greeting = [process.stderr.readline() for _ in range(3)]
            url = re.search(r"http://127.0.0.1:\d+$", greeting[0])[0] + "/v1/chat/completions"
            assert greeting[-1] == "Etude makes no write.\n"
            assert "Reloaded. Etude may write with refund" in reloaded('may_write = ["refund"]')
            provider.instead = streaming(500, lambda: asyncio.sleep(600))
            with httpx2.stream("POST", url, json=ASKED) as reply:
                next(reply.iter_raw())
            provider.instead = streaming(1, reset)
            with pytest.raises(httpx2.RemoteProtocolError):
                httpx2.post(url, json=ASKED)
            assert process.stderr.readline().startswith("etude: A request to")
            httpx2.get(url, headers=HANDSHAKE)
            assert "is not valid TOML" in reloaded("may_write = [")
            assert "Etude makes no turn" in process.stderr.readline()
        finally:
            process.terminate()
        assert process.stderr.read() == ""
    assert process.returncode == 0
