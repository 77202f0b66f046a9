"""OpenAI chat messages, in and out."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from etude.episodes.episode import Turn
from etude.episodes.messages import add_messages
from etude.episodes.transcript import Transcript
from etude.episodes.values import Malformed
from etude.errors import EtudeError

Message = dict[str, Any]


def turns_from(messages: Iterable[Any]) -> tuple[Turn, ...]:
    """Return the turns of a conversation. Raises EtudeError where the messages are malformed."""
    return transcript_of(messages).close()


def transcript_of(messages: Iterable[Any]) -> Transcript:
    advice = 'Pass a list of OpenAI chat messages, such as [{"role": "user", "content": "Hello"}].'
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
        raise EtudeError(f"The messages are a {type(messages).__name__}. {advice}")
    transcript = Transcript()
    try:
        add_messages(transcript, messages, strict=True)
    except Malformed as cause:
        raise EtudeError(f"Cannot read {cause}. {advice}") from None
    return transcript


def messages_from(turns: Iterable[Turn]) -> list[Message]:
    """Return the turns as OpenAI chat messages, with an id made up for each call that has none."""
    messages: list[Message] = []
    for turn in turns:
        if not turn.calls:
            messages.append({"role": turn.role, "content": turn.text})
            continue
        ids = [call.id or f"call_{len(messages)}_{n}" for n, call in enumerate(turn.calls)]
        calls = [
            {
                "id": id,
                "type": "function",
                "function": {
                    "name": call.name,
                    "arguments": json.dumps(call.arguments, ensure_ascii=False),
                },
            }
            for id, call in zip(ids, turn.calls, strict=True)
        ]
        messages.append({"role": "assistant", "content": turn.text or None, "tool_calls": calls})
        messages += [
            {"role": "tool", "tool_call_id": id, "content": call.result}
            for id, call in zip(ids, turn.calls, strict=True)
            if call.result is not None
        ]
    return messages
