"""Changing one place in valid JSON, and no other byte of it. A removal undoes an insertion."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

JsonPath = Sequence[str | int]
"""The keys and positions that lead to a value."""

_GAP = re.compile(r"[ \t\r\n,:]*")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    key: str | int
    start: int
    value: int
    end: int


def put(text: str, place: JsonPath, value: object) -> str:
    """Replace the value, or add it at the end of its object or list, which must exist."""
    opening, members, closing = _container(text, place[:-1])
    if old := _named(members, place[-1]):
        new = _rendered(text, value, _indent_at(text, old.start), is_spread=False)
        return text[: old.value] + new + text[old.end :]
    key = f"{json.dumps(place[-1])}: " if isinstance(place[-1], str) else ""
    if not members:
        outer = _indent_at(text, opening)
        inner = outer + _step(text)
        new = f"{_newline(text)}{inner}{key}{_rendered(text, value, inner)}{_newline(text)}{outer}"
        return text[: opening + 1] + new + text[closing:]
    last = members[-1]
    is_spread = "\n" in text[opening : members[0].start]
    indent = _indent_at(text, members[0].start)
    gap = _newline(text) + indent if is_spread else " "
    new = f",{gap}{key}{_rendered(text, value, indent, is_spread)}"
    return text[: last.end] + new + text[last.end :]


def remove(text: str, place: JsonPath) -> str:
    opening, members, closing = _container(text, place[:-1])
    member = _named(members, place[-1])
    assert member
    if at := members.index(member):
        return text[: members[at - 1].end] + text[member.end :]
    if len(members) > 1:
        return text[: member.start] + text[members[1].start :]
    return text[: opening + 1] + text[closing:]


def _container(text: str, place: JsonPath) -> tuple[int, list[_Member], int]:
    """Return where an object or a list opens, its members, and where it closes."""
    opening = _after_gap(text, 0)
    for key in place:
        member = _named(_members(text, opening), key)
        assert member
        opening = member.value
    members = _members(text, opening)
    return opening, members, _after_gap(text, members[-1].end if members else opening + 1)


def _members(text: str, opening: int) -> list[_Member]:
    members: list[_Member] = []
    start = _after_gap(text, opening + 1)
    while text[start] not in "]}":
        key, value = len(members), start
        if text[opening] == "{":
            key, end = _DECODER.raw_decode(text, start)
            value = _after_gap(text, end)
        _, end = _DECODER.raw_decode(text, value)
        members.append(_Member(key, start, value, end))
        start = _after_gap(text, end)
    return members


def _named(members: list[_Member], key: str | int) -> _Member | None:
    """Return the member with a key: the last, if the key is repeated."""
    return next((member for member in reversed(members) if member.key == key), None)


def _after_gap(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at


def _rendered(text: str, value: object, indent: str, is_spread: bool = True) -> str:
    lines = json.dumps(value, ensure_ascii=False, indent=_step(text) if is_spread else None)
    return lines.replace("\n", _newline(text) + indent)


def _indent_at(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _step(text: str) -> str:
    first = re.search(r"\n([ \t]+)\S", text)
    return first[1] if first else "  "


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"
