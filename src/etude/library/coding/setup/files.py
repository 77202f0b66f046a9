"""A client's settings file, changed in memory and then saved with the person's layout kept."""

import json
import shutil
import tomllib
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import tomlkit

from etude.errors import EtudeError
from etude.library.coding.setup import json_text
from etude.library.coding.setup.json_text import JsonPath

BOM = "\ufeff"
MAX_BYTES = 100_000_000
LEFT_ALONE = "Etude leaves it alone until that is corrected."


class SettingsFile:
    """Raises EtudeError if it cannot be parsed. A missing or blank one counts as empty."""

    def __init__(self, path: Path) -> None:
        self.path, self._is_toml = path, path.suffix == ".toml"
        self._read = _text_of(path)
        self._text = self._read.removeprefix(BOM)
        if not (self._is_toml or self._text.strip()):
            self._text = "{}\n"
        try:
            self.data = self._parsed(self._text)
        except (ValueError, RecursionError) as error:
            kind = "TOML" if self._is_toml else "JSON"
            raise EtudeError(f"{path} is not valid {kind}: {error}. {LEFT_ALONE}") from None
        if not isinstance(self.data, dict):
            raise EtudeError(f"{path} should hold a JSON object. {LEFT_ALONE}")
        self._at_first = self.data

    @property
    def is_changed(self) -> bool:
        return bool(self.data != self._at_first)

    @property
    def is_blank(self) -> bool:
        """Whether it has no setting, and no comment either."""
        return not self.data and "#" not in self._text

    def get(self, *place: str | int) -> Any:
        try:
            return reduce(getitem, place, self.data)
        except (LookupError, TypeError):
            return None

    def put(self, place: JsonPath, value: Any) -> None:
        """Set a value, making what leads to it. A position past a list's end appends."""
        holder = self.data
        for depth, key in enumerate(place):
            if not isinstance(holder, list if isinstance(key, int) else dict):
                kind = "a list" if isinstance(key, int) else "a table of settings"
                where = ".".join(map(str, place[:depth]))
                raise EtudeError(f"{self.path}: {where} should be {kind}. {LEFT_ALONE}")
            if (holder := self.get(*place[: depth + 1])) is None:
                for inner in reversed(place[depth + 1 :]):
                    value = [value] if isinstance(inner, int) else {inner: value}
                place = place[: depth + 1]
                break
        if self._is_toml:
            self._change_toml(place, lambda table: table.__setitem__(place[-1], value))
        else:
            self._become(json_text.put(self._text, place, value))

    def remove(self, place: JsonPath) -> None:
        if self._is_toml:
            self._change_toml(place, lambda table: table.__delitem__(place[-1]))
        else:
            self._become(json_text.remove(self._text, place))

    def save(self) -> None:
        """Replace the file in one step, through a link if it is one, keeping its permissions."""
        target = self.path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.etude")
        try:
            draft.touch()
            if target.exists():
                shutil.copymode(target, draft)
            mark = BOM if self._read.startswith(BOM) else ""
            draft.write_bytes((mark + self._text).encode())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def _change_toml(self, place: JsonPath, change: Callable[[Any], None]) -> None:
        """Make a change in the first way whose result parses to what is wanted."""
        wanted = deepcopy(self.data)
        change(reduce(getitem, place[:-1], wanted))
        newline = "\r\n" if "\r\n" in self._text else "\n"
        for text in self._toml_ways(place, wanted, change, newline):
            with suppress(ValueError):
                if _without_empty_tables(self._parsed(text)) == _without_empty_tables(wanted):
                    return self._become(text)
        where = ".".join(map(str, place))
        raise EtudeError(f"{self.path}: {where} cannot be changed safely. Change it by hand.")

    def _toml_ways(
        self, place: JsonPath, wanted: Any, change: Callable[[Any], None], newline: str
    ) -> list[str]:
        """Return texts to try. Tables are cut as text first: tomlkit takes later comments too."""

        def table_in(data: Any) -> str:
            with suppress(LookupError):
                table = reduce(getitem, place, data)
                nested = reduce(lambda inner, key: {key: inner}, reversed(place), table)
                return tomlkit.dumps(nested).replace("\n", newline)
            return ""

        text, new, old = self._text, table_in(wanted), table_in(self.data)
        if new:
            ways = [f"{text}{newline}{new}" if text else new]
        else:
            ways = [text.replace(newline + old, "", 1), text.replace(old, "", 1)]
        with suppress(tomlkit.exceptions.TOMLKitError):
            document: Any = tomlkit.parse(text.replace("\r\n", "\n"))
            change(reduce(getitem, place[:-1], document))
            ways.append(tomlkit.dumps(document).replace("\n", newline))
        return ways

    def _become(self, text: str) -> None:
        self._text, self.data = text, self._parsed(text)

    def _parsed(self, text: str) -> Any:
        return tomllib.loads(text) if self._is_toml else json.loads(text)


def _text_of(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise EtudeError(f"{path} is over the limit of {MAX_BYTES:,} bytes. {LEFT_ALONE}")
        return path.read_bytes().decode()
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise EtudeError(f"{path} cannot be read: {error.strerror}. {LEFT_ALONE}") from None
    except UnicodeDecodeError:
        raise EtudeError(f"{path} is not UTF-8 text. {LEFT_ALONE}") from None


def _without_empty_tables(data: dict[str, Any]) -> dict[str, Any]:
    """Return the data less empty tables, as one with no heading goes with its last member."""
    return {key: value for key, value in data.items() if value != {}}
