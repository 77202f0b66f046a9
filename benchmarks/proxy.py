"""`etude proxy`, as a process, between the providers' SDKs and a scripted upstream on loopback.

python -m benchmarks.proxy [--examples N] [--tasks N] [--requests N] [--streams N] [--no-hooks]

The library learns the example shop from traffic that the proxy records. Memory is read from /proc.
"""

import argparse
import asyncio
import json
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import cycle, product
from pathlib import Path

import httpx2

import etude
from benchmarks import hooks
from benchmarks.provider import Provider
from benchmarks.sdk_agents import AGENTS, ChainedResponses, Chat
from benchmarks.worlds.harness import lessons
from benchmarks.worlds.shop import WORLD
from etude.serve.server import serving
from etude.settings import Settings, save_settings
from examples import teacher
from examples.recording import Task, draw, record

TARGET_ADDED_MS, TARGET_TURN_MS, TARGET_MEGABYTES = 10, 20, 500
TARGET_HOOK_SECONDS = {"stop_hook": 0.3, "prompt_hook": 1}
ROUTE = "/v1/chat/completions"
WAYS = list(product([*AGENTS, ChainedResponses], [False, True]))
FILLER = "The parcel left the depot on Monday, and the customer was told so by email. "


@dataclass
class Proxy:
    url: str
    peak_megabytes: float = 0
    """Of the proxy and its learner together."""


@contextmanager
def proxy(library: Path, upstream: str, mode: str, read_only=WORLD.read_only) -> Iterator[Proxy]:
    flags = ["--library", library, "--port", "0", "--upstream", upstream, "--mode", mode]
    flags += ["--read-only", ",".join(read_only), "--may-write", "*"]
    command = [sys.executable, "-m", "etude", "proxy", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        running = Proxy(re.search(r"http://[\d.:]+", process.stderr.readline())[0])

        def watch() -> None:
            while process.poll() is None:
                running.peak_megabytes = max(running.peak_megabytes, megabytes(process.pid))
                time.sleep(0.2)

        threading.Thread(target=watch, daemon=True).start()
        threading.Thread(target=sys.stderr.writelines, args=[process.stderr], daemon=True).start()
        try:
            yield running
        finally:
            process.terminate()
            process.wait()


def megabytes(pid: int) -> float:
    """The sum of the peaks of a process and its children."""
    with suppress(OSError, TypeError):  # It has just ended
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
        children = [one.read_text() for one in Path(f"/proc/{pid}/task").glob("*/children")]
        return int(peak) / 1024 + sum(megabytes(int(one)) for one in " ".join(children).split())
    return 0


def timed(http: httpx2.Client, url: str, body: bytes) -> tuple[float, bytes]:
    start = time.perf_counter()
    reply = http.post(url + ROUTE, content=body).raise_for_status()
    return (time.perf_counter() - start) * 1000, reply.content


def spread(times: list[float]) -> dict:
    p95 = statistics.quantiles(times, n=20)[-1]
    return {"median_ms": round(statistics.median(times), 2), "p95_ms": round(p95, 2)}


def added(direct: str, proxied: str, requests: int) -> dict:
    """Each request is sent both ways, back to back, and read to its end."""
    figures = {}
    cases = {"short": (0, False), "streamed": (0, True), "100_kB": (100, False)}
    with httpx2.Client(timeout=60) as http:
        for name, (earlier, stream) in cases.items():
            differences = []
            for number in range(requests):
                agent = Chat(f"Tell me story {number}", teacher.TOOLS, {"stream": stream})
                roles = zip(cycle(["user", "assistant"]), range(earlier))
                agent.history[:0] = [{"role": role, "content": FILLER * 13} for role, _ in roles]
                body = json.dumps(agent.arguments()).encode()
                differences.append(timed(http, proxied, body)[0] - timed(http, direct, body)[0])
            figures[name] = spread(differences)
    return figures


def answered(url: str, tasks: list[Task]) -> dict:
    times = []
    with httpx2.Client(timeout=60) as http:
        for task in tasks:
            messages = record(task)["messages"]
            for end in (n for n, message in enumerate(messages) if message.get("tool_calls")):
                agent = Chat(task.request, teacher.TOOLS)
                agent.history = messages[:end]
                elapsed, reply = timed(http, url, json.dumps(agent.arguments()).encode())
                times += [elapsed] if b'"etude_' in reply else []
    return {"turns": len(times), **spread(times)}


def work(url: str, provider: Provider, tasks: list[Task], options: dict) -> dict:
    """The tasks in each protocol in turn, streamed and not, judged against their teacher."""
    clients, counts = {kind: kind.client(url) for kind, _ in WAYS}, Counter()
    for task, (kind, stream) in zip(tasks, cycle(WAYS)):
        provider.tasks, provider.seen = {task.request: task}, []
        *messages, final = record(task)["messages"]
        taught = [call["function"] for one in messages for call in one.get("tool_calls", ())]
        expected = writes((call["name"], json.loads(call["arguments"])) for call in taught)
        agent = kind(task.request, task.fresh_tools(), options, stream)
        answer = agent.run(clients[kind])
        made = writes(call[1:] for call in agent.calls)
        counts.update(
            tasks=1,
            only_final_upstream=len(provider.seen) == 1,
            upstream_calls=len(provider.seen),
            upstream_calls_without_etude=len(taught) + 1,
            wrong_writes=(made - expected).total(),
            missing_writes=(expected - made).total(),
            wrong_answers=answer != final["content"],
        )
    return {name: int(count) for name, count in counts.items()}


def writes(calls) -> Counter:
    return Counter(
        json.dumps([name, arguments], sort_keys=True)
        for name, arguments in calls
        if not any(fnmatchcase(name, glob) for glob in WORLD.read_only)
    )


def stream_at_once(url: str, provider: Provider, requests: list[str]) -> list[object]:
    """The upstream starts no reply until it holds every request."""
    everyone = asyncio.Barrier(len(requests))

    async def together(request):
        await everyone.wait()
        return await provider.respond(request)

    async def run() -> list[object]:
        clients = {kind: kind.client(url, is_async=True) for kind in AGENTS}
        agents = [kind(r, teacher.TOOLS, stream=True) for r, kind in zip(requests, cycle(AGENTS))]
        runs = (agent.arun(clients[type(agent)]) for agent in agents)
        answers = await asyncio.gather(*runs, return_exceptions=True)
        await asyncio.gather(*(client.close() for client in clients.values()))
        return answers

    provider.instead, provider.pause = together, 0.02
    try:
        return asyncio.run(run())
    finally:
        provider.instead, provider.pause = None, 0


def recorded_replies(library: etude.Library) -> dict[str, str]:
    with library._store.reading() as db:
        episodes = db.episodes.load([one.id for one in db.episodes.summaries()])
        return {episode.task: episode.turns[-1].text for episode in episodes}


def measure(folder: Path, provider: Provider, upstream: str, options: argparse.Namespace) -> dict:
    def show(name: str, found: dict) -> None:
        figures[name] = found
        print(f"{name}: {found}", flush=True)

    figures, taught = {}, lessons(WORLD, options.examples, 0)
    tasks = [
        task
        for name, kind in WORLD.kinds.items()
        for task in draw(kind, options.tasks, (name, "new"), avoid=taught)
    ]
    with proxy(folder, upstream, "record") as recording:
        show("added_in_record", added(upstream, recording.url, options.requests))
        vouched = {"extra_headers": {"X-Etude-Outcome": "success"}}
        show("tasks_in_record", work(recording.url, provider, taught, vouched))
    library = etude.Library(folder, "none", WORLD.read_only, ["*"])
    library.learn()  # what the proxy's next round would, so that the result does not hang on timing
    requests = [f"Repeat story {number}. {FILLER * 6}{number}" for number in range(options.streams)]
    with proxy(folder, upstream, "act") as acting:
        provider.tasks = {}
        show("added_in_act", added(upstream, acting.url, options.requests))
        # The slowest case, in which each write is counted. Here the upstream could not be audited.
        save_settings(folder, audit=0, limits={"*": {"per_hour": 1_000_000}})
        show("turn_by_etude", answered(acting.url, tasks))
        save_settings(folder, audit=Settings().audit, limits={})
        done = work(acting.url, provider, tasks, {})
        answers = stream_at_once(acting.url, provider, requests)
    # A task that its pipeline hands back, in the gap of a threshold say, is not a learned one.
    endings = [library.solve(task.request, task.fresh_tools()).status for task in tasks]
    audits = library._store.audits.counts().values()
    done["audited"] = sum(counts.total for counts in audits)
    done["audits_agreeing"] = sum(counts.same for counts in audits)
    show("tasks_in_act", done | {"learned": endings.count("done")})
    replies, expected = recorded_replies(library), [f"You said: {one}" for one in requests]
    lost = sum(isinstance(answer, BaseException) for answer in answers)
    streams = {
        "at_once": len(requests),
        "lost": lost,
        "mixed": sum(map(str.__ne__, expected, map(str, answers))) - lost,
        "recorded": sum(replies.get(r) == e for r, e in zip(requests, expected, strict=True)),
        "peak_megabytes": round(max(recording.peak_megabytes, acting.peak_megabytes)),
    }
    show("streams", streams)
    return figures


def targets(figures: dict) -> dict[str, bool]:
    streams, tasks = figures["streams"], figures["tasks_in_act"]
    passed = [*figures["added_in_record"].values(), *figures["added_in_act"].values()]
    unaudited = tasks["learned"] - tasks["audited"]
    return {
        "added": max(one["median_ms"] for one in passed) <= TARGET_ADDED_MS,
        "turn": figures["turn_by_etude"]["median_ms"] <= TARGET_TURN_MS,
        "streams": streams["lost"]
        == streams["mixed"]
        == streams["at_once"] - streams["recorded"]
        == 0,
        "memory": 0 < streams["peak_megabytes"] < TARGET_MEGABYTES,
        "only_final_upstream": tasks["only_final_upstream"] >= unaudited > 0,
        "audits_agree": tasks["audits_agreeing"] == tasks["audited"],
        "no_wrong_write": tasks["wrong_writes"] == 0,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=40, help="to learn from, of each kind")
    parser.add_argument("--tasks", type=int, default=24, help="to do in act mode, of each kind")
    parser.add_argument("--requests", type=int, default=200, help="to time, of each size")
    parser.add_argument("--streams", type=int, default=100)
    parser.add_argument("--no-hooks", action="store_true", help="leave out the hooks' timings")
    options, provider = parser.parse_args(), Provider()
    with (
        tempfile.TemporaryDirectory(prefix="etude-bench-proxy-") as scratch,
        serving(provider) as url,
    ):
        figures = measure(Path(scratch, "library"), provider, url, options)
    figures["targets_met"] = targets(figures)
    if not options.no_hooks:
        timings = figures["hooks"] = hooks.measure()
        for hook, target in TARGET_HOOK_SECONDS.items():
            figures["targets_met"][hook] = timings[f"{hook}_seconds"] <= target
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
