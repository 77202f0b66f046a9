"""Gemini's `contents`, alone or with a response, as its REST API or its SDK spells them."""

from typing import Any

from etude.episodes.episode import Episode
from etude.episodes.log import Log
from etude.episodes.readers.chat import messages_of, read_exchange, request_of
from etude.episodes.readers.format import RunFormat
from etude.episodes.values import Malformed, Record, at, first, list_of


def _contents_of(run: Record) -> Any:
    contents = request_of(run).get("contents")
    return [{"parts": [contents]}] if isinstance(contents, str) else contents or messages_of(run)


def _recognises(run: Record) -> bool:
    contents = _contents_of(run)
    if not isinstance(contents, list) or not contents or not at(contents[0], "parts"):
        return False
    return "contents" in request_of(run) or any(at(c, "role") == "model" for c in contents)


def _read(run: Record, log: Log) -> list[Episode]:
    request, contents = request_of(run), _contents_of(run)
    if contents is None:
        raise Malformed("it has no `contents`")
    system = first(request, "systemInstruction", "system_instruction")
    system = system or at(request, "config", "system_instruction")
    system = system or at(request, "config", "systemInstruction")
    return read_exchange(run, log, list_of(contents, "`contents`"), at(system, "parts") or system)


GEMINI = RunFormat("gemini", _recognises, _read)
