"""Hermes Agent: exported sessions, and trajectories in the ShareGPT layout."""

from typing import Any

from etude.episodes.episode import Episode
from etude.episodes.log import Log
from etude.episodes.messages import add_message
from etude.episodes.metadata import facts_of, name_of, outcome_of
from etude.episodes.readers.chat import read_conversation
from etude.episodes.readers.format import RunFormat
from etude.episodes.segmentation import TaskSplitter
from etude.episodes.values import Malformed, Record, at, list_of, record_of, text_of, usage_of
from etude.episodes.written_calls import with_written_calls

SPEAKERS = {"human": "user", "gpt": "assistant", "observation": "tool", "function_response": "tool"}


def _recognises(run: Record) -> bool:
    if isinstance(turns := run.get("conversations"), list):
        return any(at(turn, "from") for turn in turns[:3])
    session = run.get("session", run)
    is_session = isinstance(session, dict) and {"source", "started_at", "id"} <= session.keys()
    return is_session and isinstance(run.get("messages"), list)


def _read(run: Record, log: Log) -> list[Episode]:
    if "conversations" not in run:
        return _read_session(run, log)
    turns = [record_of(turn, "a turn") for turn in list_of(run["conversations"], "`conversations`")]
    facts = facts_of(run)
    # `completed` says that the loop ended by itself, which is no evidence of a right answer.
    if facts["success"] is None and run.get("completed") is False:
        facts |= outcome_of(False)
    messages = [_message(turn) for turn in turns]
    certain = any(m["role"] == "assistant" and "<tool_call>" in m["content"] for m in messages)
    return read_conversation(with_written_calls(messages, certain), log, facts)


def _message(turn: Record) -> dict[str, Any]:
    speaker, text = str(turn.get("from")), text_of(turn.get("value"))
    if speaker == "function_call":
        speaker, text = "gpt", f"<tool_call>{text}</tool_call>"
    if speaker == "gpt" and text.lstrip().startswith("<think>"):
        text = text.partition("</think>")[2].strip()
    return {"role": SPEAKERS.get(speaker, speaker), "content": text}


def _read_session(run: Record, log: Log) -> list[Episode]:
    if run.get("messages") is None:
        raise Malformed("it has no `conversations` or `messages`")
    session = record_of(run.get("session") or run, "`session`")
    facts = facts_of(run)
    facts["conversation"] = name_of(session.get("parent_session_id") or session.get("id"))
    tasks = TaskSplitter(log, facts, cuts=facts["success"] is None)
    if prompt := text_of(session.get("system_prompt")):
        tasks.transcript.add("system", prompt)
    for message in list_of(run["messages"], "`messages`"):
        if at(message, "role") == "user":
            tasks.hear([text_of(message.get("content"))], message.get("timestamp"))
        elif at(message, "role") != "session_meta":
            add_message(tasks.transcript, message)
    # Hermes leaves cached tokens out of the input, as Anthropic does.
    apart = {
        "cache_read_input_tokens": session.get("cache_read_tokens"),
        "cache_creation_input_tokens": session.get("cache_write_tokens"),
    }
    tasks.transcript.charge(usage_of({**session, **apart}))
    return tasks.finish()


HERMES = RunFormat("hermes", _recognises, _read)
