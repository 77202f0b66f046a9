"""The time that `etude proxy --mode act` adds to the turns of real conversations.

python -m benchmarks.latency [SET...]

The library learns from half of a set's tasks. Each model turn of the other half is then sent to
the proxy and straight to an upstream that gives the recorded reply, with no pause between turns.
"""

import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import httpx2
from starlette.responses import JSONResponse

from benchmarks.provider import Provider
from benchmarks.proxy import TARGET_ADDED_MS, TARGET_TURN_MS, proxy, spread, timed
from benchmarks.referee import RUNS, referee
from benchmarks.suite import opened, runs_of
from etude.serve.server import serving

TOOLS = {
    "retail": "retail-tools.json",
    "retail-frontier": "retail-tools.json",
    "support": "support-tools.json",
    "shopping": "shopping-tools.json",
}
"""The sets that come with their tools' definitions, which the proxy needs."""


def requests_of(runs, tools):
    """Yield the body of each request that the agent sent, with the message that it got back."""
    for messages in (run["messages"] for run in runs):
        for place, message in enumerate(messages):
            if place and message["role"] == "assistant":
                request = {"model": "recorded", "messages": messages[:place], "tools": tools}
                yield json.dumps(request).encode(), message


def answering(message):
    ending = "tool_calls" if message.get("tool_calls") else "stop"
    choice = {"index": 0, "message": message, "finish_reason": ending}

    async def respond(_):
        return JSONResponse({"id": "recorded", "object": "chat.completion", "choices": [choice]})

    return respond


def learn_half(name, folder):
    """Learn from one half of a set's tasks, and return the runs of the other."""
    runs, half_of = runs_of(name), referee("replay").half_of
    log = folder.with_suffix(".jsonl")
    log.write_text("".join(json.dumps(run) + "\n" for run in runs if half_of(run)))
    opened(name, folder).learn(log)
    return [run for run in runs if not half_of(run)]


def measure(name, folder, provider, upstream):
    unseen, tools = learn_half(name, folder), json.loads((RUNS / TOOLS[name]).read_text())
    read_only, times = referee("suite").SETS[name][0], defaultdict(list)
    with proxy(folder, upstream, "act", read_only) as acting, httpx2.Client(timeout=60) as http:
        for body, message in requests_of(unseen, tools):
            provider.instead, provider.seen = answering(message), []
            elapsed, _ = timed(http, acting.url, body)
            if provider.seen:
                times["added"].append(elapsed - timed(http, upstream, body)[0])
            else:
                times["turn_by_etude"].append(elapsed)
    return {kind: {"requests": len(own), **spread(own)} for kind, own in times.items()}


def main():
    provider, results = Provider(), {}
    with (
        tempfile.TemporaryDirectory(prefix="etude-bench-latency-") as scratch,
        serving(provider) as upstream,
    ):
        for name in sys.argv[1:] or TOOLS:
            results[name] = measure(name, Path(scratch, name), provider, upstream)
            print(f"{name}: {results[name]}", flush=True)
    targets = {"added": TARGET_ADDED_MS, "turn_by_etude": TARGET_TURN_MS}
    met = {
        kind: all(figures[kind]["median_ms"] <= target for figures in results.values())
        for kind, target in targets.items()
    }
    print(json.dumps({"sets": results, "targets_met": met}))


if __name__ == "__main__":
    main()
