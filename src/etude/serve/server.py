"""Binding an address, and running an ASGI app on it until it is told to stop."""

import errno
import logging
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import uvicorn
from starlette.types import ASGIApp

from etude.errors import EtudeError

LOOPBACK = "127.0.0.1"
GRACE = 30  # seconds that requests in flight get, once the server is told to stop
MEANT = (
    "ASGI callable returned without completing response",
    "Unsupported upgrade request",
    "No supported WebSocket library",
)
"""Uvicorn warns of these, which are on purpose: a broken stream stays broken, and no WebSocket is
taken. It marks them by nothing but their text."""


def bind(host: str, port: int) -> socket.socket:
    """Return a socket that already listens, so no early request is lost. Port 0 takes any."""
    if not 0 <= port <= 65535:
        raise EtudeError(f"{port} is not a port. Give 1 to 65535, or 0 for any that is free.")
    name = host.strip("[]")
    try:
        family = socket.AF_INET6 if ":" in name else socket.AF_INET
        listener = socket.create_server((name, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise EtudeError(
                f"Port {port} of {host} is taken, perhaps by another Etude. "
                "Stop that program, or choose another port with --port; 0 takes any that is free."
            ) from None
        cause = getattr(error, "strerror", None) or error
        raise EtudeError(
            f"Cannot listen on {host}, port {port}: {cause}. "
            "Name an address of this machine, and a port above 1023."
        ) from None
    # Accepted sockets inherit this. Without it, a small reply can wait 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def serve(
    app: ASGIApp, listener: socket.socket, greeting: str, reload: Callable[[], None] | None = None
) -> None:
    """Print the greeting, with `{address}` filled in, and serve until SIGINT or SIGTERM.

    At SIGHUP, `reload` is run in a thread, so that no request waits for it.
    """
    if reload and hasattr(signal, "SIGHUP"):  # Windows has none
        signal.signal(signal.SIGHUP, lambda *_: threading.Thread(target=reload).start())
    # Uvicorn shuts down and then raises the signal again. Both then end as an interrupt.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with listener, suppress(KeyboardInterrupt):
            print(greeting.replace("{address}", address(listener)), file=sys.stderr, flush=True)
            _server(app).run([listener])
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def serving(app: ASGIApp) -> Iterator[str]:
    """Serve from a thread, on a free port of loopback, and give the address."""
    with bind(LOOPBACK, 0) as listener:
        server, url = _server(app), address(listener)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


def _server(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        server_header=False,
        date_header=False,  # A reply that is passed through has its own
        proxy_headers=False,
        ws="none",
        timeout_keep_alive=75,  # Longer than clients keep an idle socket, so that they close first
        timeout_graceful_shutdown=GRACE,
    )
    logging.getLogger("uvicorn.error").addFilter(_is_news)
    return uvicorn.Server(config)


def _is_news(record: logging.LogRecord) -> bool:
    return not str(record.msg).startswith(MEANT)
