"""The messages of LangChain, pydantic-ai and Vercel's AI SDK, which `dialects.py` unwraps."""

from collections.abc import Callable
from typing import Any

from etude.episodes.dialects import is_langchain, is_pydantic_ai
from etude.episodes.readers.chat import messages_of, read_chat
from etude.episodes.readers.format import RunFormat
from etude.episodes.values import Record, at


def _is_ui_message(message: Any) -> bool:
    return bool(at(message, "role") and at(message, "parts")) and "id" in message


def _format(name: str, is_its_own: Callable[[Any], bool]) -> RunFormat:
    def recognises(run: Record) -> bool:
        return any(map(is_its_own, (messages_of(run) or [])[:1]))

    return RunFormat(name, recognises, read_chat)


LANGCHAIN = _format("langchain", is_langchain)
PYDANTIC_AI = _format("pydantic-ai", is_pydantic_ai)
VERCEL_AI = _format("vercel-ai", _is_ui_message)
