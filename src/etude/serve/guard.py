"""Who may talk to a server, and how much they may say.

Any web page can make a browser send requests to loopback, and can read the answers once its own
name resolves there (DNS rebinding). Such a request still names the page in its headers.
"""

import hmac
from collections.abc import Callable, Collection
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from etude.errors import EtudeError

MEGABYTE = 1024 * 1024
TOKEN_HEADERS = (b"x-etude-token", b"authorization", b"x-api-key")

Refusal = Callable[[Scope, int, str], Response]


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def in_plain_text(scope: Scope, status: int, reason: str) -> Response:
    return PlainTextResponse(f"{reason}\n", status)


class Guard:
    """ASGI middleware. `host` is the address that the server is bound to.

    A token is demanded whenever one is set, except on `open_paths`, and must be set off loopback.
    The header that carried it is removed, so that the app cannot pass it on.
    """

    def __init__(
        self,
        app: ASGIApp,
        *,
        host: str,
        max_body: int,
        token: str | None = None,
        open_paths: Collection[str] = (),
        refusal: Refusal = in_plain_text,
    ) -> None:
        if not token and not is_loopback(host):
            raise EtudeError(
                f"Other machines can reach {host}, so serving there needs a token. "
                "Set ETUDE_TOKEN to a long random value, or serve on 127.0.0.1."
            )
        self._app, self._max_body, self._refusal = app, max_body, refusal
        self._token, self._open_paths = (token or "").encode(), open_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if objection := self._objection(scope):
            return await self._refusal(scope, *objection)(scope, receive, send)
        body = await self._read(receive)
        if body is None:
            return None
        if len(body) > self._max_body:
            return await self._refusal(scope, *self._too_large())(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        headers = [header for header in scope["headers"] if not self._holds_token(*header)]
        return await self._app({**scope, "headers": headers}, replay, send)

    def _objection(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        # A token is proof enough, and lets a reverse proxy forward requests under its own name.
        if self._token:
            shown = any(self._holds_token(*header) for header in scope["headers"])
            if not shown and scope["path"] not in self._open_paths:
                return 401, "This server needs its token, as the API key or in X-Etude-Token."
        elif not is_loopback(_host_name(headers.get("host", ""))):
            return 403, "This server answers only to localhost, 127.0.0.1 and [::1]."
        if _from_another_site(scope["method"], headers):
            return 403, "This server takes no requests from the pages of other sites."
        length = headers.get("content-length", "")
        if length.isdecimal() and int(length) > self._max_body:
            return self._too_large()
        return None

    def _holds_token(self, name: bytes, value: bytes) -> bool:
        if not self._token or name not in TOKEN_HEADERS:
            return False
        given = value[7:] if value[:7].lower() == b"bearer " else value
        return hmac.compare_digest(given.strip(), self._token)

    def _too_large(self) -> tuple[int, str]:
        return 413, f"The request is larger than the limit of {self._max_body / MEGABYTE:g} MB."

    async def _read(self, receive: Receive) -> bytes | None:
        """Return the body, up to the first piece past the limit, or None if the client left."""
        body = bytearray()
        while True:
            message = await receive()
            if message["type"] == "http.disconnect":
                return None
            body += message.get("body", b"")
            if len(body) > self._max_body or not message.get("more_body"):
                return bytes(body)


def _host_name(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""


def _from_another_site(method: str, headers: Headers) -> bool:
    """Return whether another site's page sent it, even from localhost. Programs set no origin."""
    if method == "GET" and headers.get("sec-fetch-dest") == "document":
        return False  # A link was followed, and the site that held it cannot read the answer.
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2] != headers.get("host")
