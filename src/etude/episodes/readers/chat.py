"""OpenAI chat and Anthropic Messages: a conversation, or one request with its response."""

from typing import Any

from etude.episodes.dialects import is_wrapped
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
    usage_of,
)
from etude.episodes.written_calls import with_written_calls

MESSAGE_LISTS = ("messages", "conversation", "conversations", "history", "trajectory", "chat")
USAGE_KEYS = ("usage", "usageMetadata", "usage_metadata")
REPLY_KEYS = ("output", "content", "message", "text", "completion", "result", "data", "stream")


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
    """Return the model's messages in a response of any model API, or of LangChain's."""
    if isinstance(choices := at(response, "choices"), list):
        return [choice["message"] for choice in choices[:1] if at(choice, "message")]
    if isinstance(output := at(response, "output"), list):
        return output
    if isinstance(candidates := at(response, "candidates"), list):
        contents = (at(candidate, "content") for candidate in candidates[:1])
        return [{**content, "role": "model"} for content in contents if at(content, "parts")]
    if generations := at(response, "generations"):
        while isinstance(generations, list) and generations:
            generations = generations[0]
        return replies_in(at(generations, "message") or at(generations, "text"))
    if isinstance(response, str):
        return [{"role": "assistant", "content": response}]
    places = (response, at(output, "message"), at(response, "message"))
    return [place for place in places if at(place, "role") or is_wrapped(place)][:1]


def read_conversation(
    messages: list[Any], log: Log, facts: dict[str, Any], usage: Any = None, loss: str = ""
) -> list[Episode]:
    """Return the messages as one episode, or as none if the agent never answered.

    `usage`, of the last reply or the whole run, counts unless the replies have their own.
    `loss` says what the messages are known to lack.
    """
    transcript = Transcript()
    add_messages(transcript, with_written_calls(messages))
    if not any(turn.usage for turn in transcript.turns):
        transcript.charge(usage_of(usage))
    if loss:
        transcript.lose(loss)
    return log.episodes(transcript, facts)


def read_exchange(run: Record, log: Log, messages: list[Any], system: Any) -> list[Episode]:
    """Return the episode of a record's messages, followed by the reply in its response."""
    request, response = request_of(run), response_of(run)
    if not messages:
        log.left_out["runs with no messages"] += 1
    replies, loss = replies_in(response), ""
    if messages and at(messages[-1], "role") == "assistant":
        if isinstance(response, str):  # a copy of the final answer
            replies = []
    elif not replies and _holds_a_reply(response):
        loss = "its response is in a form that Etude does not know"
    if system:
        messages = [{"role": "system", "content": system}, *messages]
    facts = facts_of(run, request, request.get("metadata"), response)
    usage = first(response, *USAGE_KEYS) if isinstance(response, dict) else None
    return read_conversation([*messages, *replies], log, facts, usage or run.get("usage"), loss)


def read_chat(run: Record, log: Log) -> list[Episode]:
    messages = messages_of(run)
    if messages is None:
        list_of(run.get("messages"), "`messages`")
        raise Malformed("it has no `messages`")
    return read_exchange(run, log, messages, request_of(run).get("system"))


def messages_of(run: Record) -> Any:
    """Return the list of messages in a record or in its request, or None."""
    for place in (run, request_of(run)):
        for key in MESSAGE_LISTS:
            messages = parse_if_json(place.get(key))
            if isinstance(messages, list) and (key == "messages" or _has_roles(messages)):
                return messages
    return None


def _has_roles(messages: list[Any]) -> bool:
    return any(at(message, "role") or is_wrapped(message) for message in messages[:3])


def _holds_a_reply(response: Any) -> bool:
    """Return whether a response has content, and is neither an error nor empty by its own word."""
    if not isinstance(response, dict):
        return isinstance(response, list) and bool(response)
    if response.get("error") or "choices" in response or "candidates" in response:
        return False
    return any(response.get(key) for key in REPLY_KEYS)


def _is_anthropic(run: Record) -> bool:
    messages = messages_of(run)
    if messages is None:
        return False
    contents = [content for m in messages if isinstance(content := at(m, "content"), list)]
    has_blocks = any(at(block, "type") == "tool_use" for blocks in contents for block in blocks)
    return has_blocks or "system" in request_of(run) or at(response_of(run), "type") == "message"


ANTHROPIC_MESSAGES = RunFormat("anthropic-messages", _is_anthropic, read_chat)
OPENAI_CHAT = RunFormat("openai-chat", lambda run: messages_of(run) is not None, read_chat)
