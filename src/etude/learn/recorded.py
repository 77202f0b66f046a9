"""The values that belong to one run, and so must stay out of any text that is learned from it."""

import json
from collections.abc import Iterable, Iterator
from functools import cached_property

from pydantic import JsonValue

from etude.episodes.episode import Episode
from etude.episodes.results import data_in
from etude.learn.variables import codes_in, full_names, stands_in
from etude.text.lexicon import names_an_identity
from etude.text.templates import is_value
from etude.text.tokens import fold, has_han
from etude.text.values import is_distinctive

MAX_VALUE = 300  # characters
WRITTEN_OUT = "input"
"""The one argument of an action that was written as text. It is a command, and seldom a value."""


class Recorded:
    def __init__(self, episode: Episode) -> None:
        self._episode = episode

    @cached_property
    def arguments(self) -> dict[str, str]:
        """Each value that was passed to a tool, with what it is called there."""
        return _by_value(
            ("item" if name == WRITTEN_OUT else name, value)
            for call in self._episode.calls
            for name, value in _fields(call.arguments, "")
            if name != WRITTEN_OUT or is_value(value)
        )

    @cached_property
    def identities(self) -> dict[str, str]:
        """The names and ids in calls and results, and the user's own."""
        data: list[JsonValue] = [call.arguments for call in self._episode.calls]
        data += [data_in(call.result or "") for call in self._episode.calls]
        data += [{"user": self._episode.scope.get("user")}]
        return _by_value(pair for pair in _fields(data, "") if names_an_identity(pair[0]))

    @property
    def fields(self) -> dict[str, str]:
        return self.identities | self.arguments

    def left_in(self, text: str) -> set[str]:
        """Return the ids, addresses, long numbers and names of this run that a text repeats."""
        said = "\n".join(turn.text for turn in self._episode.turns if turn.role == "user")
        identities = (v for v in self.identities if is_distinctive(v) or has_han(v))
        return {
            *(code.text for code in codes_in(text) if code.is_telling and self.holds(code.bare)),
            *(name for name in full_names(text) if stands_in(name, said)),
            *(value for value in identities if stands_in(value, text)),
        }

    def holds(self, value: str) -> bool:
        """Return whether it stands anywhere but in what the agent said."""
        return any(stands_in(fold(value), text) for text, _ in self._data)

    def was_given(self, value: str) -> bool:
        """Return whether the agent read it before it used it."""
        return next((given for text, given in self._data if stands_in(fold(value), text)), False)

    @cached_property
    def _data(self) -> list[tuple[str, bool]]:
        data = [(label, True) for label in self._episode.scope.values()]
        for turn in self._episode.turns:
            if turn.role != "assistant":
                data.append((turn.text, True))
            for call in turn.calls:
                data.append((json.dumps(call.arguments, ensure_ascii=False), False))
                data.append((_unescaped(call.result or ""), True))
        return [(fold(text), given) for text, given in data]


def values_left(text: str, episodes: Iterable[Episode]) -> list[str]:
    return sorted({value for episode in episodes for value in Recorded(episode).left_in(text)})


def _by_value(fields: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return the first name that each value had."""
    return {value: name for name, value in reversed(list(fields)) if 0 < len(value) <= MAX_VALUE}


def _unescaped(result: str) -> str:
    data = data_in(result) if "\\u" in result else None
    return json.dumps(data, ensure_ascii=False) if isinstance(data, dict | list) else result


def _fields(data: JsonValue, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(data, dict):
        for key, item in data.items():
            yield from _fields(item, key)
    elif isinstance(data, list):
        for item in data:
            yield from _fields(item, name)
    elif name and data is not None and not isinstance(data, bool):
        yield name, str(data).strip()
