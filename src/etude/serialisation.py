"""Typed values as bytes for the database. They are JSON, so that no row can hold code to run."""

import json
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import pyzstd
from pydantic import TypeAdapter

from etude.store.columns import GARBLED, Damaged

T = TypeVar("T")

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def as_json(shape: type[T], value: T) -> str:
    """Equal values give equal text. Unlike pydantic's own JSON, it can hold half an emoji."""
    return json.dumps(_adapter(shape).dump_python(value), default=_plain, separators=(",", ":"))


def from_json(shape: type[T], text: str | bytes) -> T:
    value: T = _adapter(shape).validate_python(json.loads(text))
    return value


def packed(shape: type[T], value: T) -> bytes:
    return compressed(as_json(shape, value).encode())


def unpacked(shape: type[T], data: bytes) -> T:
    return from_json(shape, decompressed(data))


def compressed(data: bytes) -> bytes:
    """With a checksum, since SQLite has none, and a flipped bit would pass for other data."""
    return pyzstd.compress(data, {pyzstd.CParameter.checksumFlag: 1})


def decompressed(data: bytes) -> bytes:
    try:
        return pyzstd.decompress(data)
    except pyzstd.ZstdError:
        raise Damaged(GARBLED) from None


def _plain(value: bytes | frozenset[Any]) -> object:
    return value.decode() if isinstance(value, bytes) else sorted(value)
