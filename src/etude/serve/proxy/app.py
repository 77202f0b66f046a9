"""The proxy as an ASGI application: it moves bytes between a client and the upstream."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress

import anyio
import httpx2
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from etude.library.traffic.labels import TOKEN
from etude.library.traffic.relay import Passage, Relay, answer_headers
from etude.library.traffic.wire.bodies import MAX_BODY
from etude.serve.guard import Guard
from etude.serve.proxy.routes import HEALTH, PREFIX, OwnRoutes, refusal
from etude.serve.proxy.upstream import Upstream, end_to_end
from etude.serve.server import LOOPBACK

CONNECT_SECONDS = 10
REMADE = b"host", b"expect", TOKEN.lower().encode()


def proxy_app(
    relay: Relay, upstream: Upstream, host: str = LOOPBACK, token: str | None = None
) -> ASGIApp:
    return Guard(
        _Proxy(relay, upstream),
        host=host,
        max_body=MAX_BODY,
        token=token,
        open_paths=(HEALTH,),
        refusal=lambda _, status, reason: refusal(status, reason),
    )


class _Proxy:
    def __init__(self, relay: Relay, upstream: Upstream) -> None:
        self._relay, self._upstream = relay, upstream
        self._routes = OwnRoutes(relay)
        self._own = Starlette(routes=self._routes.table, lifespan=self._life)
        # How long to wait for a model is the client's choice: it hangs up.
        self._client = httpx2.AsyncClient(
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=100),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"].startswith(PREFIX):
            return await self._own(scope, receive, send)
        request = Request(scope, receive)
        if "websocket" in request.headers.get("upgrade", "").lower():
            # At this status Codex turns to HTTP at once. At any other it first tries five times.
            reason = "Etude's proxy does not carry WebSockets. Send the request over HTTP."
            return await refusal(426, reason)(scope, receive, send)
        body = await request.body()
        # Anyio's cancelling lets the connection pool tidy up, where asyncio's would leak a socket.
        with suppress(asyncio.CancelledError):  # The server is stopping, and its grace has run out
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(_cancel_on_leaving, receive, tasks.cancel_scope)
                await self._serve(scope, body, receive, send)
                tasks.cancel_scope.cancel()
        return None

    @asynccontextmanager
    async def _life(self, _: Starlette) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await self._routes.settled()
            await self._client.aclose()
            await asyncio.to_thread(self._relay.close)

    async def _serve(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        try:
            url = self._upstream.url_for(scope["raw_path"], scope["query_string"])
        except (httpx2.InvalidURL, UnicodeError):
            return await refusal(400, "The request's path is not valid.")(scope, receive, send)
        headers = httpx2.Headers(end_to_end(scope["headers"], *REMADE))
        passage = self._relay.open(scope["method"], url.path, headers, body)
        if not (exchange := passage.exchange):
            return await self._forward(scope, url, passage, receive, send)
        with self._routes.in_flight(exchange):
            try:
                if answer := await self._relay.aanswer(exchange):
                    made = Response(answer.body, headers=answer_headers(exchange, answer))
                    return await made(scope, receive, send)
                return await self._forward(scope, url, passage, receive, send)
            finally:
                self._relay.finish(exchange)

    async def _forward(
        self, scope: Scope, url: httpx2.URL, passage: Passage, receive: Receive, send: Send
    ) -> None:
        try:
            response = await self._send(scope["method"], url, passage)
            if passage.exchange and response.is_error:
                response = await self._recover(url, passage, response)
        except (httpx2.HTTPError, OSError) as error:
            cause = self._report(error)
            failure = refusal(502, f"Etude's proxy got no answer from {self._upstream}: {cause}.")
            return await failure(scope, receive, send)
        try:
            if passage.exchange:
                coding = response.headers.get("content-encoding")
                passage.exchange.begin_reply(response.status_code, coding)
            head = {"status": response.status_code, "headers": end_to_end(response.headers.raw)}
            await send({"type": "http.response.start", **head})
            # Left to the garbage collector, it would close in a task that logs any error raw.
            async with aclosing(response.aiter_raw()) as chunks:
                async for chunk in chunks:
                    if passage.exchange:
                        passage.exchange.hear(chunk)
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
                    await asyncio.sleep(0)  # Within a burst, nothing else would notice a hang-up
        except (httpx2.HTTPError, OSError) as error:  # A broken TLS stream may raise the second
            # The reply is left unfinished, so that the client does not take half for the whole.
            self._report(error)
            return None
        finally:
            with anyio.CancelScope(shield=True):
                await response.aclose()
        return await send({"type": "http.response.body"})

    async def _send(self, method: str, url: httpx2.URL, passage: Passage) -> httpx2.Response:
        # Built by hand, so that it gets none of the client object's headers or cookies.
        request = httpx2.Request(method, url, headers=passage.headers, content=passage.body)
        return await self._client.send(request, stream=True)

    async def _recover(
        self, url: httpx2.URL, passage: Passage, refused: httpx2.Response
    ) -> httpx2.Response:
        """Return the reply to the repaired request or, if there is no repair, the refusal."""
        try:
            async with aclosing(refused.aiter_raw()) as chunks:
                body = b"".join([chunk async for chunk in chunks])
        finally:
            with anyio.CancelScope(shield=True):
                await refused.aclose()
        coding = refused.headers.get("content-encoding", "")
        if await asyncio.to_thread(self._relay.repair, passage, body, coding):
            return await self._send("POST", url, passage)
        stream = httpx2.ByteStream(body)
        return httpx2.Response(refused.status_code, headers=refused.headers, stream=stream)

    def _report(self, error: Exception) -> str:
        """Log and return a cause. Only a failure to connect is quoted: others may hold a header."""
        cause = (isinstance(error, httpx2.ConnectError) and str(error)) or type(error).__name__
        self._relay.metrics.trouble("upstream", f"A request to {self._upstream} failed", cause)
        return cause


async def _cancel_on_leaving(receive: Receive, work: anyio.CancelScope) -> None:
    await receive()  # After the body, all that a client can say is that it has left
    work.cancel()
