"""Checking a write against the limits in `etude.toml`. Whatever cannot be checked is past them."""

from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from fnmatch import fnmatchcase

import tomlkit
from pydantic import JsonValue

from etude.episodes.episode import Call
from etude.settings import ToolLimits
from etude.text.tokens import name_words
from etude.text.values import to_number

MIN_LIKENESS = 0.8
"""A limit whose name is this like a tool's, and is no tool's own, is taken for a misspelling."""

Limits = Mapping[str, ToolLimits]


def per_hour(limits: Limits, tool: str) -> int | None:
    """Return the lowest hourly limit that applies to a tool, or None."""
    given = (limit.per_hour for limit in _applying(limits, tool).values())
    return min((count for count in given if count is not None), default=None)


def breach(limits: Limits, call: Call, tools: Collection[str]) -> str | None:
    """Return how a write's arguments are past a limit, or None. It quotes no argument's value.

    `tools` are the names known to be real, so that a limit for one of them is no misspelling.
    """
    if misspelt := _misspelling_of(call.name, limits, tools):
        return (
            f"{_table(misspelt)} names no tool here, and may be meant for {call.name} "
            f"(correct it, or add {_table(call.name)})"
        )
    for name, limit in _applying(limits, call.name).items():
        for path, largest in limit.max.items():
            setting = f"limits.{name}.max.{path}"
            numbers = [to_number(value) for value in _values_at(call.arguments, path)]
            if not numbers or None in numbers:
                return f"{call.name} has no number as {path}, so {setting} cannot be checked"
            if not all(number is not None and abs(number) <= largest for number in numbers):
                return f"{call.name} is past {setting}, which is {largest:,.15g}"
    return None


def _applying(limits: Limits, tool: str) -> dict[str, ToolLimits]:
    return {glob: limit for glob, limit in limits.items() if fnmatchcase(tool, glob)}


def _misspelling_of(tool: str, limits: Limits, tools: Collection[str]) -> str | None:
    """Return the name of a limit that fits no tool, and looks like this one's, or None."""
    if tool in limits:
        return None
    unused = {
        glob.casefold(): glob
        for glob in limits
        if not any(fnmatchcase(known, glob) for known in (tool, *tools))
    }
    # An MCP client puts its server's name before a tool's, which is easily left out.
    for name in (tool, tool.rpartition("__")[2], tool.rpartition(".")[2]):
        if close := get_close_matches(name.casefold(), unused, 1, MIN_LIKENESS):
            return unused[close[0]]
        # Such as the name of its skill, a list of tools, or just its verb.
        for glob in unused.values():
            own, other = set(name_words(name)), set(name_words(glob))
            if other and (own <= other or other <= own):
                return glob
    return None


def idle_limits(limits: Limits, may_write: Collection[str]) -> list[str]:
    """Return a sentence about each limit that fits nothing in `may_write`, unless that is empty."""
    return [
        f"{_table(glob)} fits no tool in may_write."
        for glob in limits
        if may_write and not any(_may_overlap(glob, allowed) for allowed in may_write)
    ]


def _table(name: str) -> str:
    """Return a limit's heading as TOML has it, with quotes if the name needs them."""
    return f"[limits.{tomlkit.key(name).as_string()}]"


def _may_overlap(first: str, second: str) -> bool:
    are_globs = all(set(glob) & set("*?[") for glob in (first, second))
    return are_globs or fnmatchcase(first, second) or fnmatchcase(second, first)


def _values_at(data: JsonValue, path: str) -> Iterator[JsonValue]:
    """Yield the values at a dotted path, one for each item of a list, and None where it is not."""
    if isinstance(data, list):
        for item in data:
            yield from _values_at(item, path)
    elif not path:
        yield data
    elif isinstance(data, dict):
        key, _, rest = (path, "", "") if path in data else path.partition(".")
        yield from _values_at(data.get(key), rest)
    else:
        yield None
