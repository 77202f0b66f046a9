"""From the bytes of a request or a reply to its JSON."""

import io
import json
import zlib
from collections.abc import Iterator

import httpx2
import pyzstd

from etude.episodes.values import Malformed, Record, record_of

MAX_BODY = 64 * 1024 * 1024
CODINGS = ("gzip", "deflate", "zstd", "identity")
EVENT_STREAM = "text/event-stream"


def decompressed(body: bytes, coding: str) -> bytes:
    coding = coding.strip().lower()
    try:
        if coding == "zstd":
            body = pyzstd.ZstdFile(io.BytesIO(body)).read(MAX_BODY + 1)
        elif coding in ("gzip", "deflate"):
            body = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, MAX_BODY + 1)
        elif coding not in ("", "identity"):
            raise Malformed(f"a body is compressed as {coding!r}")
    except (EOFError, zlib.error, pyzstd.ZstdError):
        raise Malformed(f"a body is not valid {coding}") from None
    if len(body) > MAX_BODY:
        raise Malformed(f"a body is larger than {MAX_BODY >> 20} MB")
    return body


def object_in(text: bytes | str) -> Record:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        raise Malformed("a body is not JSON") from None
    return record_of(value, "a body")


def events_in(body: bytes) -> Iterator[Record]:
    stream = httpx2.Response(
        200,
        headers={"content-type": EVENT_STREAM},
        content=body + b"\n\n",  # Some servers leave their last frame open
        request=httpx2.Request("POST", "/"),
    )
    for event in httpx2.EventSource(stream, max_event_size=None):
        try:
            yield object_in(event.data)
        except Malformed:  # [DONE], or a frame that broke off
            continue


def readable_codings(accepted: str) -> str:
    """Return an Accept-Encoding header less the codings in which a reply cannot be recorded."""
    offered = accepted.split(",")
    kept = [coding for coding in offered if coding.partition(";")[0].strip().lower() in CODINGS]
    return accepted if kept == offered else ",".join(kept).strip() or "identity"
