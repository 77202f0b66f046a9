"""Amazon Bedrock: Converse requests with their responses, and model invocation logs."""

from typing import Any

from etude.episodes.readers.chat import messages_of, read_chat, request_of, response_of
from etude.episodes.readers.format import RunFormat
from etude.episodes.values import Malformed, Record, at, first, parse_if_json, text_of

SCHEMA = "ModelInvocationLog"


def _invocation(record: Record) -> Any:
    """Return the entry of an invocation log that a record is, or that CloudWatch has wrapped."""
    message = first(record, "message", "@message")
    entry = parse_if_json(message) if isinstance(message, str) and SCHEMA in message else record
    return entry if at(entry, "schemaType") == SCHEMA else None


def _recognises(record: Record) -> bool:
    if _invocation(record) or "toolConfig" in request_of(record):
        return "contents" not in request_of(record)  # Gemini has a `toolConfig` too
    return bool(messages_of(record) and at(response_of(record), "output", "message"))


def _unwrap(record: Record) -> Record:
    """Return an entry of an invocation log as a request with its response."""
    entry = _invocation(record)
    if entry is None:
        return record
    if at(entry, "input", "inputBodyS3Path") or at(entry, "output", "outputBodyS3Path"):
        raise Malformed(
            "Bedrock put its body in S3, as it does above 100 KB. "
            "Put that in the entry's `inputBodyJson` or `outputBodyJson`"
        )
    request, response = at(entry, "input", "inputBodyJson"), at(entry, "output", "outputBodyJson")
    if request is None:
        raise Malformed("it has no `inputBodyJson`. Turn on the logging of text in Bedrock")
    return {
        "request": request,
        "response": _streamed_message(response) if isinstance(response, list) else response,
        "timestamp": entry.get("timestamp"),
        "metadata": entry.get("requestMetadata"),
    }


def _streamed_message(events: list[Any]) -> Any:
    """Return the message that the events of Anthropic's stream build. Other streams stay."""
    blocks: dict[str, dict[str, Any]] = {}
    deltas: dict[str, list[str]] = {}
    usage: dict[str, Any] = {}
    for event in events:
        index = str(at(event, "index"))
        if isinstance(block := at(event, "content_block"), dict):
            blocks[index] = dict(block)
        delta = at(event, "delta", "text") or at(event, "delta", "partial_json")
        deltas.setdefault(index, []).append(text_of(delta))
        if isinstance(counts := at(event, "message", "usage") or at(event, "usage"), dict):
            usage |= counts
    if not blocks:
        return events
    for index, block in blocks.items():
        if streamed := "".join(deltas[index]):
            block["input" if "name" in block else "text"] = streamed
    return {"role": "assistant", "content": [*blocks.values()], "usage": usage}


BEDROCK = RunFormat("bedrock", _recognises, read_chat, _unwrap)
