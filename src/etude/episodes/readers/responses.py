"""The OpenAI Responses API: a request's input items, followed by its response's output."""

from typing import Any

from etude.episodes.episode import Episode
from etude.episodes.incremental import MAX_OPEN
from etude.episodes.log import Log
from etude.episodes.messages import add_messages
from etude.episodes.metadata import facts_of
from etude.episodes.readers.chat import request_of, response_of
from etude.episodes.readers.format import RunFormat
from etude.episodes.transcript import Transcript
from etude.episodes.values import Malformed, Record, at, first, list_of, text_of, usage_of

NO_HISTORY = object()
"""Stands first among the items of a run whose start is missing."""


def is_item(value: Any) -> bool:
    """Return whether a value is an item of the Responses API."""
    kind = at(value, "type")
    return kind in ("message", "reasoning") or str(kind).endswith(("_call", "_call_output"))


def _items_of(run: Record) -> list[Any]:
    request = request_of(run)
    input_items = first(request, "input", "input_items", "items", "messages")
    output = at(response_of(run), "output") or run.get("output")
    input_items = (
        [{"role": "user", "content": input_items}] if isinstance(input_items, str) else input_items
    )
    return [item for items in (input_items, output) if isinstance(items, list) for item in items]


def _recognises(run: Record) -> bool:
    items = _items_of(run)
    if "messages" in request_of(run):
        return any(at(item, "type") == "function_call" for item in items)
    return any(map(is_item, items)) or any(at(item, "role") == "assistant" for item in items)


def _read(run: Record, log: Log) -> list[Episode]:
    request, response = request_of(run), response_of(run)
    if not (items := _items_of(run)):
        raise Malformed("it has no `input` or `output` items")
    # With `previous_response_id` the provider keeps the history, so a request holds only the news.
    previous = request.get("previous_response_id") or at(response, "previous_response_id")
    items = log.histories.pop(str(previous), [NO_HISTORY] if previous else []) + items
    if id := at(response, "id"):
        log.histories[str(id)] = items
        if len(log.histories) > MAX_OPEN:
            del log.histories[next(iter(log.histories))]
    transcript = Transcript()
    if instructions := text_of(request.get("instructions") or at(response, "instructions")):
        transcript.add("system", instructions)
    if items[0] is NO_HISTORY:
        transcript.lose("it goes on from a response that is not in this file")
    add_messages(transcript, (item for item in items if item is not NO_HISTORY))
    transcript.charge(usage_of(at(response, "usage") or run.get("usage")))
    # A rollout of a simulation counts tokens only in the simulator's copy of the messages.
    replies = [turn for turn in transcript.turns if turn.role == "assistant"]
    copies = list_of(at(run, "result", "messages"), "`result.messages`")
    copies = [message for message in copies if at(message, "role") == "assistant"]
    if len(copies) == len(replies) and not any(turn.usage for turn in replies):
        for turn, copy in zip(replies, copies, strict=True):
            turn.usage = usage_of(copy.get("usage"))
    return log.episodes(transcript, facts_of(run, request, request.get("metadata"), response))


OPENAI_RESPONSES = RunFormat("openai-responses", _recognises, _read)
