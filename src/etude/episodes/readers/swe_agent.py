"""Trajectories of SWE-agent and of mini-swe-agent."""

from typing import Any

from etude.episodes.episode import Episode
from etude.episodes.log import Log
from etude.episodes.metadata import facts_of, name_of
from etude.episodes.readers.chat import read_conversation
from etude.episodes.readers.format import RunFormat
from etude.episodes.values import Malformed, Record, at, first, list_of, record_of, text_of
from etude.episodes.written_calls import with_written_calls


def _recognises(run: Record) -> bool:
    if isinstance(messages := run.get("messages"), list):
        texts = [text for m in messages[:6] if isinstance(text := at(m, "content"), str)]
        is_mini = str(run.get("trajectory_format")).startswith("mini-swe-agent")
        return is_mini or any(text.startswith("<returncode>") for text in texts)
    return isinstance(run.get("history"), list) and isinstance(run.get("trajectory"), list)


def _read(run: Record, log: Log) -> list[Episode]:
    if (found := first(run, "history", "messages")) is None:
        raise Malformed("it has no `history` or `messages`")
    history = [record_of(message, "a message") for message in list_of(found, "the history")]
    history = [m for m in history if not m.get("is_demo") and m.get("role") != "exit"]
    if "history" in run:
        messages = _with_actions(history, list_of(run.get("trajectory"), "`trajectory`"))
    else:
        messages = with_written_calls(history, not any(m.get("tool_calls") for m in history))
    # Nobody takes part once the task is set, so what follows in the user's name is the harness's.
    start = next((n for n, m in enumerate(messages) if m.get("role") == "assistant"), len(messages))
    messages[start:] = [
        {**m, "role": "system"} if m.get("role") == "user" else m for m in messages[start:]
    ]
    facts = facts_of(run)
    if not facts["task_id"] and "__" in log.path.name:  # files are named owner__repo-123.traj
        facts["task_id"] = name_of(log.path.name.partition(".traj")[0])
    stats = at(run, "info", "model_stats")
    usage = {"input": at(stats, "tokens_sent"), "output": at(stats, "tokens_received")}
    return read_conversation(messages, log, facts, usage)


def _with_actions(history: list[Record], steps: list[Any]) -> list[Any]:
    """Return the history as chat messages, with each action as a call and its result.

    The history wraps results in a prompt and elides old ones. The steps have them whole.
    """
    action_indices = [
        index for index, m in enumerate(history) if m.get("action") or m.get("tool_calls")
    ]
    observed = (
        dict(zip(action_indices, steps, strict=True)) if len(action_indices) == len(steps) else {}
    )
    messages: list[Any] = list(history)
    for index in reversed(action_indices):
        message = history[index]
        command = {"command": text_of(message.get("action")).strip()}
        calls = message.get("tool_calls") or [{"name": "bash", "arguments": command}]
        thought = first(message, "thought", "content")
        messages[index] = {"role": "assistant", "content": thought, "tool_calls": calls}
        after = [m for m in history[index + 1 : index + 2] if m.get("role") in ("user", "tool")]
        result = at(observed.get(index), "observation")
        if result is not None or after:
            content = after[0].get("content") if result is None else result
            messages[index + 1 : index + 1 + len(after)] = [{"role": "tool", "content": content}]
    return messages


SWE_AGENT = RunFormat("swe-agent", _recognises, _read)
