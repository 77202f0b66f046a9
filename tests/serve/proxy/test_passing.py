import asyncio
import gzip
import json
import socket
import threading
import zlib
from pathlib import Path

import httpx2
import openai
import pytest
import pyzstd
from starlette.responses import Response, StreamingResponse

from benchmarks.sdk_agents import KEY, Chat
from etude import EtudeError
from etude.library.traffic.wire.bodies import MAX_BODY
from etude.serve.proxy.upstream import Upstream
from examples import teacher

CHAT = "/v1/chat/completions"
ASKED = (
    '{ "model":"m", "novel": [1.0, 1e3],\n"messages":[{"role":"user","content":"你好"}]}'.encode()
)
SAID = b'{"choices": [{"message": {"role": "assistant", "content": "Hi"}}],  "novel": 1.50}'
COMPRESSORS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": pyzstd.compress}


def replying(*args, **options):
    async def respond(request):
        return Response(*args, **options)

    return respond


def raw(server, method, target, **options):
    request = httpx2.Request(method, server.url + target, **options)
    response = server.http.send(request, stream=True)
    return response, b"".join(response.iter_raw())


@pytest.mark.parametrize("mode", ["record", "shadow", "act"])
def test_everything_passes_through_unchanged(mode, proxy, empty, provider):
    server = proxy(empty, mode)
    sent = {"authorization": f"Bearer {KEY}", "anthropic-beta": "a,b", "x-novel": "1"}
    for method, target, body, status in [
        ("POST", f"{CHAT}?api-version=1&a=b%20c+d&e", ASKED, 200),
        ("POST", CHAT, ASKED, 429),
        ("POST", CHAT, b"not JSON \xff", 400),
        ("POST", CHAT, b"[" * 100_000, 200),
        ("POST", CHAT, b'{"messages": 7, "tools": "some"}', 200),
        ("POST", "/v1/responses", b'{"input": 7, "tools": [7], "x": "fc_etude_"}', 200),
        ("POST", "/v1/messages?beta=true", b'{"messages": [7], "tools": [7]}', 529),
        ("POST", "/v1/messages/count_tokens", ASKED, 200),
        ("POST", "/v1/files", bytes(range(256)), 201),
        ("GET", "/v1/models/a%2Fb", b"", 307),
        ("DELETE", "/v1/responses/resp_1", b"", 200),
    ]:
        back = {"Retry-After": "7", "Set-Cookie": "a=1", "Location": "/v1/elsewhere"}
        provider.instead = replying(SAID, status, back)
        own = {
            "X-Etude-Scope": "user=42",
            "X-Etude-Conversation": "c",
            "X-Etude-Outcome": "success",
        }
        response, content = raw(server, method, target, content=body, headers=sent | own)
        [seen], provider.seen = provider.seen, []
        assert (seen.method, seen.target, seen.body) == (method, target, body)
        assert seen.headers.pop("host") == provider.url.removeprefix("http://")
        assert seen.headers == sent | ({"content-length": str(len(body))} if body else {})
        assert (response.status_code, content) == (status, SAID)
        expected = {name.lower(): value for name, value in back.items()}
        assert dict(response.headers) == expected | {"content-length": str(len(SAID))}


@pytest.mark.parametrize("coding", COMPRESSORS)
def test_compressed_bodies_pass_as_they_are_and_are_recorded(
    coding, proxy, empty, provider, stored
):
    server, headers = proxy(empty), {"content-encoding": coding}
    asked, said = map(COMPRESSORS[coding], (ASKED, SAID))
    provider.instead = replying(said, headers=headers)
    accept = {"accept-encoding": f"br, {coding};q=0.5"}
    assert raw(server, "POST", CHAT, content=asked, headers=headers | accept)[1] == said
    assert provider.seen[0].body == asked
    assert provider.seen[0].headers["accept-encoding"] == f"{coding};q=0.5"
    server.stop()
    assert [turn.text for turn in stored(empty)[0].turns] == ["你好", "Hi"]


def test_a_stream_is_not_buffered_and_ends_when_the_client_leaves(proxy, empty, provider):
    ended = threading.Event()

    async def frames():
        try:
            yield b": ping\n\n"
            await asyncio.sleep(600)
        finally:
            ended.set()

    async def endless(request):
        return StreamingResponse(frames(), media_type="text/event-stream")

    provider.instead = endless
    with proxy(empty).http.stream("POST", CHAT, content=ASKED) as response:
        chunks = response.iter_raw()
        assert next(chunks) == b": ping\n\n"
        assert not ended.is_set()
    assert ended.wait(60)


def test_leaving_before_the_reply_begins_cancels_the_call(proxy, empty, provider, until):
    ended = threading.Event()

    async def thinking(request):
        assert (await request.receive())["type"] == "http.disconnect"
        ended.set()
        return Response()

    provider.instead, url = thinking, httpx2.URL(proxy(empty).url)
    with socket.create_connection((url.host, url.port)) as client:
        client.sendall(f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\n".encode())
        client.sendall(b"Content-Length: 2\r\n\r\n{}")
        until(lambda: provider.seen)
    assert ended.wait(60)


def test_a_stream_that_breaks_off_is_not_passed_as_whole(proxy, empty, provider, stored):
    async def frames():
        yield b'data: {"choices": [{"delta": {"content": "Hal"}}]}\n\n'
        raise ConnectionResetError

    async def breaking(request):
        return StreamingResponse(frames(), media_type="text/event-stream")

    server, provider.instead = proxy(empty), breaking
    with pytest.raises(httpx2.RemoteProtocolError):
        server.http.post(CHAT, content=ASKED)
    server.stop()
    assert stored(empty) == []


def test_an_upstream_that_is_down_gives_an_error_that_sdks_retry(proxy, empty):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}/v1"
        client = Chat.client(proxy(empty, upstream=f"{url}?key={KEY}").url)
        with pytest.raises(openai.InternalServerError, match=f"no answer from {url}: "):
            Chat("Hello", teacher.TOOLS).run(client)


def test_a_body_past_the_limit_is_refused_before_it_is_sent(proxy, empty, provider):
    url = httpx2.URL(proxy(empty).url)
    with socket.create_connection((url.host, url.port)) as client:
        head = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {MAX_BODY + 1}\r\n\r\n"
        client.sendall(head.encode())
        assert client.recv(4096).startswith(b"HTTP/1.1 413")
    assert provider.seen == []


def test_the_token_stays_here_and_the_key_goes_on(proxy, empty, provider):
    server, agent = proxy(empty, token="open-sesame"), Chat("Hello", teacher.TOOLS)
    with pytest.raises(openai.AuthenticationError, match="X-Etude-Token"):
        agent.run(Chat.client(server.url))
    agent.run(Chat.client(server.url, default_headers={"X-Etude-Token": "open-sesame"}))
    [seen] = provider.seen
    assert seen.headers["authorization"] == f"Bearer {KEY}"
    assert "open-sesame" not in str(seen)
    assert server.http.get("/etude/health").json() == {"status": "ok", "mode": "record"}
    assert server.http.get("/etude/metrics").status_code == 401


def test_no_key_is_stored_or_logged(proxy, empty, stored, caplog):
    caplog.set_level("DEBUG", "etude")
    server = proxy(empty, "shadow")
    Chat(f"My key is {KEY}", teacher.TOOLS).run(Chat.client(server.url, default_query={"key": KEY}))
    server.settle()
    metrics = server.http.get("/etude/metrics").text
    server.stop()
    [episode] = stored(empty)
    files = b"".join(path.read_bytes() for path in Path("library").rglob("*") if path.is_file())
    assert KEY not in episode.model_dump_json() + caplog.text + metrics + files.decode("latin-1")
    assert 'etude_turns_total{answered_by="model",protocol="chat"} 1.0' in metrics


@pytest.mark.parametrize(
    ("base", "asked", "sent"),
    [
        ("/v1", "/v1/responses", "/v1/responses"),
        ("/v1/", "/responses", "/v1/responses"),
        ("", "/v1/messages", "/v1/messages"),
        ("/openai/v1", "/v1/responses", "/openai/v1/responses"),
        ("/openai/v1", "/openai/v1/responses", "/openai/v1/responses"),
        ("/anthropic", "/v1/messages", "/anthropic/v1/messages"),
        ("/v1beta/openai/?a=1", "/chat/completions?b=2", "/v1beta/openai/chat/completions?b=2&a=1"),
    ],
)
def test_a_path_is_joined_to_the_upstreams(base, asked, sent):
    path, _, query = asked.encode().partition(b"?")
    assert Upstream(f"http://localhost{base}").url_for(path, query) == f"http://localhost{sent}"


@pytest.mark.parametrize(
    "base", ["localhost:8000", "", "ftp://a", "http://me:secret@a", "http://a:b"]
)
def test_a_bad_upstream_is_refused(base):
    with pytest.raises(EtudeError, match="--upstream") as refusal:
        Upstream(base)
    assert "secret" not in json.dumps(str(refusal.value))
