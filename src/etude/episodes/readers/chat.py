"""OpenAI chat and Anthropic Messages: a conversation, or one request with its response."""

from typing import Any

from etude.episodes.episode import Episode
from etude.episodes.log import Log
from etude.episodes.messages import add_messages
from etude.episodes.metadata import facts_of
from etude.episodes.readers.format import RunFormat
from etude.episodes.transcript import Transcript
from etude.episodes.values import (
    Malformed,
    Record,
    at,
    first,
    list_of,
    parse_if_json,
    text_of,
    usage_of,
)
from etude.episodes.written_calls import with_written_calls

MESSAGE_LISTS = ("messages", "conversation", "conversations", "history", "trajectory", "chat")


def request_of(run: Record) -> Record:
    """Return the request that a record holds, or else the record itself."""
    request = parse_if_json(
        first(run, "request", "request_body", "body", "responses_create_params")
    )
    request = at(request, "body") or request
    return request if isinstance(request, dict) else run


def response_of(run: Record) -> Any:
    """Return the response that a record holds or is, or None."""
    response = parse_if_json(first(run, "response", "response_body"))
    is_response = "choices" in run or run.get("object") == "response"
    return parse_if_json(at(response, "body")) or response or (run if is_response else None)


def replies_in(response: Any) -> list[Any]:
    """Return the model's messages in a response of any of the three APIs."""
    if isinstance(choices := at(response, "choices"), list):
        return [choice["message"] for choice in choices[:1] if at(choice, "message")]
    if isinstance(output := at(response, "output"), list):
        return output
    if isinstance(response, str):
        return [{"role": "assistant", "content": response}]
    return [response] if at(response, "role") else []


def read_conversation(
    messages: list[Any], log: Log, facts: dict[str, Any], usage: Any = None
) -> list[Episode]:
    """Return the messages as one episode, or as none if the agent never answered.

    `usage`, of the last reply or the whole run, counts unless the replies have their own.
    """
    transcript = Transcript()
    add_messages(transcript, with_written_calls(messages))
    if not any(turn.usage for turn in transcript.turns):
        transcript.charge(usage_of(usage))
    return log.episodes(transcript, facts)


def _messages_of(run: Record) -> Any:
    for place in (run, request_of(run)):
        for key in MESSAGE_LISTS:
            messages = parse_if_json(place.get(key))
            if isinstance(messages, list) and (key == "messages" or _has_roles(messages)):
                return messages
    return None


def _has_roles(messages: list[Any]) -> bool:
    return any(at(message, "role") for message in messages[:3])


def _is_anthropic(run: Record) -> bool:
    messages = _messages_of(run)
    if messages is None:
        return False
    contents = [content for m in messages if isinstance(content := at(m, "content"), list)]
    has_blocks = any(at(block, "type") == "tool_use" for blocks in contents for block in blocks)
    return has_blocks or "system" in request_of(run) or at(response_of(run), "type") == "message"


def _read(run: Record, log: Log) -> list[Episode]:
    request, response = request_of(run), response_of(run)
    messages = _messages_of(run)
    if messages is None:
        list_of(run.get("messages"), "`messages`")
        raise Malformed("it has no `messages`")
    if not messages:
        log.left_out["runs with no messages"] += 1
    replies = replies_in(response)
    if isinstance(response, str) and messages and at(messages[-1], "role") == "assistant":
        replies = []  # a copy of the final answer
    if system := text_of(request.get("system")):
        messages = [{"role": "system", "content": system}, *messages]
    facts = facts_of(run, request, request.get("metadata"), response)
    usage = at(response, "usage") or run.get("usage")
    return read_conversation([*messages, *replies], log, facts, usage)


ANTHROPIC_MESSAGES = RunFormat("anthropic-messages", _is_anthropic, _read)
OPENAI_CHAT = RunFormat("openai-chat", lambda run: _messages_of(run) is not None, _read)
