"""The proxy inside a program: a copy of its client, whose HTTP requests pass through a relay."""

import asyncio
import atexit
import os
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, closing
from datetime import timedelta
from typing import Any, TypeVar, get_args

import httpx2

from etude.episodes.episode import Scope, checked_scope
from etude.episodes.reader import Location
from etude.errors import EtudeError
from etude.library.facade import Library, opened_by
from etude.library.opened import OpenLibrary
from etude.library.traffic.exchange import Exchange
from etude.library.traffic.intercept import Answer
from etude.library.traffic.labels import aws_signer, without_labels
from etude.library.traffic.relay import Mode, Passage, Relay, answer_headers, relay_key
from etude.location import default_library, resolved

Client = TypeVar("Client")

LABELS = "etude_labels"
"""The extension in which a request carries Etude's headers, from its building to its sending."""

_relays: dict[object, Relay] = {}
_libraries: dict[str, OpenLibrary] = {}
_lock = threading.Lock()


def wrap(
    client: Client,
    library: Library | Location | None = None,
    *,
    mode: Mode = "record",
    scope: Scope | None = None,
) -> Client:
    """Return a copy of an OpenAI or Anthropic client that records, shadows or acts like the proxy.

    The client itself is left as it was, and the two share their connections.
    """
    inner = getattr(client, "_client", None)
    if isinstance(inner, _Relaying):
        inner = inner.inner
    if not isinstance(inner, httpx2.Client | httpx2.AsyncClient) or not hasattr(client, "copy"):
        raise EtudeError(
            f"`wrap` takes a client of the openai or anthropic package that uses httpx2, and was "
            f"given a {type(client).__name__}. For any other, use `etude proxy`."
        )
    if mode not in get_args(Mode):
        raise EtudeError(f"The mode is {mode!r}. Choose record, shadow or act.")
    if isinstance(library, Library):
        opened = opened_by(library)
    else:
        named = library or default_library()
        place = resolved(named)
        opened = _libraries.get(place) or _libraries.setdefault(place, OpenLibrary(named))
    kind = _SyncClient if isinstance(inner, httpx2.Client) else _AsyncClient
    copy: Client = client.copy(http_client=kind(inner, opened, mode, checked_scope(scope)))
    return copy


def _relay(opened: OpenLibrary, mode: Mode) -> Relay:
    """Return the library's one relay, since a program may wrap a client for each user."""
    key = relay_key(opened, mode)
    with _lock:
        if key not in _relays:
            _relays[key] = Relay(opened, mode)
        return _relays[key]


@atexit.register
def _flush() -> None:
    """Store the last turns. A round that has begun goes on, or a short script would never learn."""
    for relay in list(_relays.values()):
        relay.flush()
        if relay.shadow and relay.shadow.turns:
            print(relay.shadow, file=sys.stderr)


def _start_afresh() -> None:
    """Forget the relays, since a forked child has none of its parent's threads."""
    global _lock
    _lock = threading.Lock()
    _relays.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


def _is_read(request: httpx2.Request) -> bool:
    """Return whether a request's body is in memory. An upload may not be."""
    return isinstance(request.stream, httpx2.ByteStream)


def _onward(request: httpx2.Request, passage: Passage) -> httpx2.Request:
    """Return the request with the passage's headers and body."""
    has_new_body = _is_read(request) and passage.body is not request.read()
    if not has_new_body and passage.headers == request.headers:
        return request
    onward = httpx2.Request(
        request.method,
        request.url,
        headers=passage.headers,
        stream=httpx2.ByteStream(passage.body) if has_new_body else request.stream,
        extensions=request.extensions,
    )
    if _is_read(onward):
        onward.read()
    return onward


class _Relaying:
    """What the two HTTP clients share. The user's own one sends, with its proxies and hooks."""

    inner: Any

    def __init__(self, inner: Any, opened: OpenLibrary, mode: Mode, scope: dict[str, str]) -> None:
        is_sync = isinstance(inner, httpx2.Client)
        unused = httpx2.BaseTransport() if is_sync else httpx2.AsyncBaseTransport()
        super().__init__(transport=unused, timeout=inner.timeout)  # type: ignore[call-arg]
        self.inner, self._opened, self._mode, self._scope = inner, opened, mode, scope
        _relay(opened, mode)

    @property
    def _relay(self) -> Relay:
        return _relay(self._opened, self._mode)

    def build_request(self, *args: Any, **options: Any) -> httpx2.Request:
        """Return the request as it is to go upstream, since an SDK may sign it before sending."""
        request: httpx2.Request = self.inner.build_request(*args, **options)
        kept = without_labels(request.headers)
        labels = [pair for pair in request.headers.raw if pair[0].decode("latin-1") not in kept]
        request.extensions[LABELS] = labels
        return _onward(request, self._passage(request, kept))

    def _open(self, request: httpx2.Request) -> tuple[httpx2.Request, Passage]:
        headers = httpx2.Headers([*request.headers.raw, *request.extensions.get(LABELS, ())])
        passage = self._passage(request, headers)
        return _onward(request, passage), passage

    def _passage(self, request: httpx2.Request, headers: httpx2.Headers) -> Passage:
        method, body = (request.method, request.read()) if _is_read(request) else ("", b"")
        return self._relay.open(method, request.url.path, headers, body, self._scope)

    def _repair(self, passage: Passage, refusal: bytes) -> bool:
        """Return whether to send a refused request again. One that is signed cannot be changed."""
        return self._relay.repair(passage, refusal) and not aws_signer(passage.headers)

    def _made(self, request: httpx2.Request, exchange: Exchange, answer: Answer) -> httpx2.Response:
        self._relay.finish(exchange)
        headers, stream = answer_headers(exchange, answer), httpx2.ByteStream(answer.body)
        response = httpx2.Response(200, headers=headers, stream=stream, request=request)
        response.elapsed = timedelta(0)
        return response

    def _listen(self, response: httpx2.Response, exchange: Exchange) -> None:
        if response.is_closed:  # It has been read, and decompressed
            exchange.begin_reply(response.status_code)
            exchange.hear(getattr(response, "_content", b""))
            self._relay.finish(exchange)
        else:
            exchange.begin_reply(response.status_code, response.headers.get("content-encoding"))
            response.stream = _Overheard(response.stream, exchange, self._relay.finish)


class _SyncClient(_Relaying, httpx2.Client):
    def send(
        self, request: httpx2.Request, *, stream: bool = False, **rest: Any
    ) -> httpx2.Response:
        request, passage = self._open(request)
        exchange = passage.exchange
        if exchange and (answer := self._relay.answer(exchange)):
            response = self._made(request, exchange, answer)
        else:
            response = self.inner.send(request, stream=True, **rest)
            if exchange and response.is_error:
                with closing(response):
                    refusal = response.read()
                if self._repair(passage, refusal):
                    response = self.inner.send(_onward(request, passage), stream=True, **rest)
            if exchange:
                self._listen(response, exchange)
        try:
            if not stream:
                response.read()
        except BaseException:
            response.close()
            raise
        return response

    def close(self) -> None:
        self._relay.flush()
        super().close()


class _AsyncClient(_Relaying, httpx2.AsyncClient):
    async def send(
        self, request: httpx2.Request, *, stream: bool = False, **rest: Any
    ) -> httpx2.Response:
        request, passage = self._open(request)
        exchange = passage.exchange
        if exchange and (answer := await self._relay.aanswer(exchange)):
            response = self._made(request, exchange, answer)
        else:
            response = await self.inner.send(request, stream=True, **rest)
            if exchange and response.is_error:
                async with aclosing(response):
                    refusal = await response.aread()
                if await asyncio.to_thread(self._repair, passage, refusal):
                    response = await self.inner.send(_onward(request, passage), stream=True, **rest)
            if exchange:
                self._listen(response, exchange)
        try:
            if not stream:
                await response.aread()
        except BaseException:
            await response.aclose()
            raise
        return response

    async def aclose(self) -> None:
        await asyncio.to_thread(self._relay.flush)
        await super().aclose()


class _Overheard(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """A reply's body, copied as the program reads it."""

    def __init__(self, stream: Any, exchange: Exchange, finish: Callable[[Exchange], None]) -> None:
        self._stream, self._exchange, self._finish = stream, exchange, finish

    @property
    def elapsed(self) -> object:
        return getattr(self._stream, "elapsed", None)

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._stream:
            self._exchange.hear(chunk)
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            self._exchange.hear(chunk)
            yield chunk

    def close(self) -> None:
        self._finish(self._exchange)
        self._stream.close()

    async def aclose(self) -> None:
        self._finish(self._exchange)
        await self._stream.aclose()
