"""Typed values as bytes for the database. They are JSON, so that no row can hold code to run."""

import hashlib
import json
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import pyzstd
from pydantic import TypeAdapter

from etude.errors import GARBLED, Damaged

T = TypeVar("T")

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def as_json(shape: type[T], value: T) -> str:
    """Return equal text for equal values. Unlike pydantic's JSON, it can hold half an emoji."""
    return json.dumps(_adapter(shape).dump_python(value), default=_plain, separators=(",", ":"))


def from_json(shape: type[T], text: str | bytes) -> T:
    value: T = _adapter(shape).validate_python(json.loads(text))
    return value


def packed(shape: type[T], value: T) -> bytes:
    return compressed(as_json(shape, value).encode())


def unpacked(shape: type[T], data: bytes) -> T:
    return from_json(shape, decompressed(data))


def compressed(data: bytes) -> bytes:
    """Compress with a checksum, since SQLite has none, and a flipped bit would pass for data."""
    return pyzstd.compress(data, {pyzstd.CParameter.checksumFlag: 1})


def decompressed(data: bytes) -> bytes:
    try:
        return pyzstd.decompress(data)
    except pyzstd.ZstdError:
        raise Damaged(GARBLED) from None


def _plain(value: bytes | frozenset[Any]) -> object:
    return value.decode() if isinstance(value, bytes) else sorted(value)


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:24]
