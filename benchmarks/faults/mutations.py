"""Spoiling a valid input: its structure, its texts, or its bytes."""

import gzip
import json
from collections.abc import Iterator
from copy import deepcopy
from functools import cache
from random import Random
from typing import Any

import pyzstd

LONG = 60_000  # characters. Work that grows with their square takes minutes
WIDE = 1500  # items

# JSON that Python's encoder cannot write. A marker stands for each until the text is made.
LITERALS = {
    f"@literal-{number}@": text
    for number, text in enumerate(
        [
            *("[" * depth + "]" * depth for depth in (60, 250, 900, 100_000)),
            *('{"a":' * depth + "1" + "}" * depth for depth in (60, 250, 900, 100_000)),
            *("9" * digits for digits in (400, 4300, 5000)),
            "1e999",
            "-1e999",
            "NaN",
        ]
    )
}
NUMBERS = [0, -1, 1, 2, 0.5, -0.0, 2**31, 2**63, -(2**63) - 1, 10**30, 1e308, -1e308, 5e-324]
SCRAPS = [
    *("", " ", "\0", "\ud83d", "\udc80", "\ufeff", "\u2028", "\x85", "\r", "\n", "\x1b[2J"),
    *("订单", "İß", "٣²①", "😀", "\u202e", "'", '"', "\\", "%s", "{x}", "{", "}", "*", "../", "/"),
    *("null", "NaN", "1e999", "9" * 400, "9" * 5000, "0x" + "f" * 5000, "-", "0000-00-00"),
    *("9999-12-31T23:59:59-23:59", "0001-01-01T00:00:00+23:59", "~nobody-here", "C:\\"),
    *("f(0x" + "f" * 5000 + ")", "[Decimal(" + "9" * 400 + ")]", "{1: {2}}", "('\\ud83d',)"),
    *("[" * 70 + "]" * 70, "(" * 300, "-" * 3000 + "1", "password=hunter22", "Error: no"),
]
# Each is repeated, in the hope that some regular expression goes back over it.
PUMPS = [
    *" \n\taA1.,:;-_/\\'\"`*#<[({!$@=?中",
    *("a ", "A a", "1,", "1.", "1 ", "1-", "a.", "a-", "a@", "a=", "aB", ", ", ". ", "\n ", "\n\n"),
    *("{a}", "{{", "](", "<a ", "!`", "```", "---\n", "a: ", "- ", "\\u", '\\"', "://", "a/"),
    *("password ", "token=", "Bearer ", "curl ", "eyJa", "sk-", "4111 ", "-----BEGIN PRIVATE KEY"),
    *("<tool_call>", "<function=", "<system-reminder>", "Action: ", " at depth 1", "ok ", "and "),
]
BYTES = [b"\0", b"\xff", b"\xc3", b"\xed\xa0\x80", b"\xef\xbb\xbf", b"\\ud800", b"\\u0000", b"\r"]
BYTES += [b"\n", b"[", b"]", b"{", b"}", b'"', b"\\", b",", b":", b"\t", b"-", b"1e999"]

Slot = tuple[Any, Any]
"""A list or an object, and a place in it."""


def spoiled(data: Any, rng: Random) -> Any:
    """A copy with a few changes."""
    holder = [deepcopy(data)]
    for _ in range(rng.choice((1, 1, 1, 2, 3))):
        if _change(holder, rng) == "widened":
            break
    return holder[0]


def as_json(data: Any, indent: int | None = None) -> str:
    text = json.dumps(data, indent=indent)
    for marker, literal in LITERALS.items():
        text = text.replace(f'"{marker}"', literal, 3)
    return text


def spoiled_text(text: str, rng: Random) -> str:
    at = rng.choice((0, len(text), rng.randint(0, len(text))))
    if rng.random() < 0.7:
        scrap = rng.choice(SCRAPS)
        return scrap if rng.random() < 0.4 else text[:at] + scrap + text[at:]
    pump = rng.choice([*PUMPS, *[text[at : at + rng.randint(1, 12)] or "a"] * 15])
    return text[:at] + pump * (LONG // len(pump)) + rng.choice(("", "!", "\0")) + text[at:]


def spoiled_bytes(content: bytes, rng: Random, extra: tuple[bytes, ...] = ()) -> bytes:
    for _ in range(rng.choice((1, 1, 2, 5))):
        start = rng.randint(0, len(content))
        end = start + rng.choice((0, 0, 1, 1, 8, 200))
        put = rng.choice(
            [
                b"",
                rng.randbytes(rng.randint(1, 4)),
                rng.choice(BYTES),
                rng.choice(extra or BYTES),
                rng.choice(extra or BYTES),
                content[start:end] * rng.choice((2, 300)),
            ]
        )
        content = content[:start] + put + (content[end:] if rng.random() < 0.93 else b"")
    return content


def packed(content: bytes, rng: Random) -> tuple[bytes, str]:
    """Compressed, and perhaps damaged or followed by a bomb; with the name of the coding."""
    coding = rng.choice(("gzip", "zstd"))
    content = _compressed(content, coding)
    chance = rng.random()
    if chance < 0.1:
        content = rng.choice((b"", content)) + _bomb(rng.choice((b" ", b"\n", b"[", b"a")), coding)
    elif chance < 0.6:
        content = spoiled_bytes(content, rng)
    return content, coding


def _compressed(content: bytes, coding: str) -> bytes:
    return gzip.compress(content, mtime=0) if coding == "gzip" else pyzstd.compress(content)


@cache
def _bomb(filling: bytes, coding: str) -> bytes:
    """Of 4 GB."""
    return _compressed(filling * 2**22, coding) * 2**10


def _change(holder: list[Any], rng: Random) -> str | None:
    slots = list(_slots(holder))
    parent, place = rng.choice(slots[1:] or slots)
    value, chance = parent[place], rng.random()
    if isinstance(value, str) and chance < 0.6:
        inner = _inside(value)
        is_opened = inner is not None and chance < 0.45
        parent[place] = as_json(spoiled(inner, rng)) if is_opened else spoiled_text(value, rng)
    elif isinstance(value, list) and value and chance < 0.06 and len(as_json(value)) < 3000:
        parent[place] = _widened(value, rng)
        return "widened"
    elif isinstance(value, int | float) and chance < 0.6:
        parent[place] = rng.choice([*NUMBERS, *list(LITERALS)[-6:]])
    else:
        _reshape(parent, place, rng.choice(slots), rng)
    return None


def _reshape(parent: Any, place: Any, other: Slot, rng: Random) -> None:
    value, borrowed, chance = parent[place], deepcopy(other[0][other[1]]), rng.random()
    if chance < 0.12 and len(parent) > 1:
        del parent[place]
    elif chance < 0.2 and isinstance(parent, dict):
        parent[spoiled_text(place, rng)] = parent.pop(place)
    elif chance < 0.3 and isinstance(parent, dict):
        parent[str(other[1])] = borrowed
    elif chance < 0.3:
        parent.insert(place, borrowed)
    else:
        odd = [None, True, False, [], {}, [None], [[]], [{}], [value], {"a": value}, borrowed]
        others = [as_json(value), *map(rng.choice, (NUMBERS, SCRAPS, list(LITERALS)))]
        parent[place] = rng.choice([*odd, *others, *others])


def _widened(items: list[Any], rng: Random) -> list[Any]:
    """Many copies of one item, alike or each with ids of its own."""
    at = rng.randrange(len(items))
    text, differ = json.dumps(items[at]), rng.random() < 0.5
    copies = [json.loads(text.replace("_1", f"_1{n}") if differ else text) for n in range(WIDE)]
    return [*items[:at], *copies, *items[at:]]


def _slots(data: Any) -> Iterator[Slot]:
    if isinstance(data, list | dict):
        for place in range(len(data)) if isinstance(data, list) else data:
            yield data, place
            yield from _slots(data[place])


def _inside(text: str) -> Any:
    """What a text holds, if that is a modest piece of JSON."""
    try:
        return json.loads(text) if text[:1] in ("{", "[") and len(text) < 1500 else None
    except (ValueError, RecursionError):
        return None
