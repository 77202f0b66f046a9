"""Pieces of logs, for tests to put together."""

import json
from pathlib import Path

from etude.episodes.reader import ReadReport, stream_episodes


def write(records, name="log.jsonl"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read(*paths, **options):
    report = ReadReport()
    return list(stream_episodes(list(paths), report, **options)), report


def read_clean(records, format):
    episodes, report = read(write(records))
    assert (dict(report.files), report.problems) == ({format: 1}, [])
    return episodes


def calls_of(episode):
    return [(call.name, call.arguments, call.result, call.failed) for call in episode.calls]


def said_by_user(*episodes):
    return [turn.text for episode in episodes for turn in episode.turns if turn.role == "user"]


def tokens(*episodes):
    used = [turn.usage for episode in episodes for turn in episode.turns if turn.usage]
    return sum(usage.input_tokens for usage in used), sum(usage.output_tokens for usage in used)


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def ask(*calls):
    """An assistant message, from (id, name, arguments) for each call."""
    made = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        for id, name, arguments in calls
    ]
    return {"role": "assistant", "content": None, "tool_calls": made}


def result(id, content, **more):
    return {"role": "tool", "tool_call_id": id, "content": content, **more}


def run(number=1, **more):
    messages = [
        user(f"订单 {number} is where?"),
        ask(("c", "get_order", json.dumps({"id": number}))),
        result("c", '{"status": "sent"}'),
        assistant("On its way."),
    ]
    return {"messages": messages, **more}
