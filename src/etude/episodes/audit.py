"""Looking for tool calls by their form alone, to find those that a reader has missed."""

import re
from collections.abc import Iterator
from typing import Any

from etude.episodes.values import at, first

CALL = re.compile(r"(?:tool|function)[_-]?(?:call|use|invocation|request)s?", re.IGNORECASE)
NAME_KEYS = ("name", "toolName", "tool_name", "function_name", "tool", "function")


def called_tools(data: Any) -> Iterator[str]:
    """Yield the name in each object that its key or its type shows to be a call."""
    waiting = [("", data)]
    while waiting:
        key, value = waiting.pop()
        if isinstance(value, list):
            waiting += [(key, item) for item in value if isinstance(item, dict | list)]
        elif name := _name_if_call(key, value):
            yield name
        elif isinstance(value, dict) and value.get("role") != "tool":  # A result may quote calls
            waiting += [pair for pair in value.items() if isinstance(pair[1], dict | list)]


def _name_if_call(key: Any, value: Any) -> str | None:
    if not isinstance(value, dict):
        return None
    if not (CALL.fullmatch(str(key)) or CALL.fullmatch(str(value.get("type")))):
        return None
    name = at(value, "function", "name") or first(value, *NAME_KEYS)
    return name if isinstance(name, str) else None
