"""The trial and the tasks that a person names on the command line."""

import inspect
import json
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

from etude.errors import EtudeError
from etude.text.decoding import decode_text
from etude.tools.environment import MAX_TASKS
from etude.tools.imports import load_member
from etude.verify.paired import Trial


def load_trial(name: str) -> Trial:
    trial: Trial = load_member(name, "function", inspect.isfunction)
    return trial


def load_tasks(source: str, limit: int | None) -> Any:
    """Return the tasks of a file, or of a list or a function that gives one."""
    path = Path(source).expanduser()
    if path.is_file() or not source.rpartition(":")[2].isidentifier() or ":" not in source:
        return _in_file(path)[:limit]
    found = load_member(source, "tasks")
    try:
        found = found() if callable(found) else found
        is_listed = isinstance(found, Iterable) and not isinstance(found, str | bytes | dict)
        return list(islice(found, limit or MAX_TASKS + 1)) if is_listed else found
    except Exception as error:
        raise EtudeError(f"{source} failed: {type(error).__name__}: {error}. Correct it.") from None


def _in_file(path: Path) -> list[Any]:
    try:
        text = decode_text(path.read_bytes())
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise EtudeError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    kind = path.suffix.lower()
    if kind == ".json":
        if isinstance(tasks := _json(text, path, 1), list):
            return tasks
        raise EtudeError(f"{path} is not a JSON list. Put the tasks in one.")
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1)]
    if kind in (".jsonl", ".ndjson"):
        return [_json(line, path, number) for number, line in lines if line]
    return [line for _, line in lines if line]


def _json(text: str, path: Path, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise EtudeError(f"{path}:{line}: not valid JSON: {error.msg}. Correct it.") from None
    except RecursionError:
        raise EtudeError(f"{path}:{first_line}: the JSON is nested too deeply.") from None
