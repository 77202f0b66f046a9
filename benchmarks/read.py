"""Time and peak memory of streaming a large JSON Lines log, alone and through `Library.learn`.

The log is generated: a scripted shop agent, a different customer in every run.

    python -m benchmarks.read [MEGABYTES]     or     make bench-read SIZE=100
"""

import argparse
import json
import os
import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

MEMORY_TARGET_MB = 500
WORDS = ["oak", "steel", "linen", "blue", "large", "desk", "lamp", "mug", "chair", "kettle", "茶杯"]


def scripted_run(number: int, rng: random.Random) -> dict:
    def words(count: int) -> str:
        return " ".join(rng.choices(WORDS, k=count))

    def use(tool: str, arguments: dict, result: object) -> None:
        id = f"call_{len(messages)}"
        function = {"name": tool, "arguments": json.dumps(arguments)}
        call = {"id": id, "type": "function", "function": function}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": id, "content": json.dumps(result)})

    email, user = f"customer{number}@example.com", f"U{number}"
    orders = [f"{number}-{n}" for n in range(rng.randint(2, 5))]
    messages = [
        {"role": "system", "content": "Help the shop's customers, and follow its policy. " * 100},
        {"role": "user", "content": f"I am {email}. Where are my orders?"},
    ]
    use("find_user", {"email": email}, {"user_id": user})
    use("get_user", {"user_id": user}, {"user_id": user, "orders": orders})
    for order in orders:
        items = [
            {"name": words(3), "price": rng.randint(100, 9999) / 100, "about": words(40)}
            for _ in range(rng.randint(4, 12))
        ]
        use("get_order", {"order_id": order}, {"order_id": order, "status": "sent", "items": items})
    messages.append({"role": "assistant", "content": f"All {len(orders)} are on their way."})
    return {"task_id": number, "success": rng.random() < 0.8, "messages": messages}


def write_log(path: Path, size: int) -> int:
    rng, runs = random.Random(0), 0
    with path.open("wb") as log:
        while log.tell() < size:
            log.write(json.dumps(scripted_run(runs, rng)).encode() + b"\n")
            runs += 1
    return runs


def read_alone(log: Path) -> int:
    from etude.episodes.reader import ReadReport, stream_episodes

    shown = set()

    def progress(activity: str, done: int, total: int) -> None:
        if (tenths := done * 10 // total) not in shown:
            shown.add(tenths)
            print(f"  {activity} {tenths * 10}%", file=sys.stderr)

    return sum(1 for _ in stream_episodes([log], ReadReport(), progress=progress))


def learn(log: Path) -> int:
    import etude

    library = etude.Library(log.parent / "library", read_only=["find_*", "get_*"])
    return library.learn(log).episodes.total()


def measured(work, log: Path) -> dict:
    start, cpu_start = time.perf_counter(), time.process_time()
    episodes = work(log)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "episodes": episodes,
        "seconds": round(time.perf_counter() - start, 1),
        "cpu_seconds": round(time.process_time() - cpu_start, 1),
        "peak_mb": round(peak * (1 if sys.platform == "darwin" else 1024) / 1e6),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("megabytes", nargs="?", type=float, default=os.environ.get("SIZE", "1000"))
    megabytes = parser.parse_args().megabytes
    with tempfile.TemporaryDirectory(prefix="etude-bench-read-") as folder:
        log = Path(folder, "runs.jsonl")
        print(f"Writing {megabytes:g} MB of scripted runs", file=sys.stderr)
        runs = write_log(log, int(megabytes * 1e6))
        figures = {"log_mb": round(log.stat().st_size / 1e6), "runs": runs}
        for work in (read_alone, learn):
            print(f"Measuring {work.__name__}", file=sys.stderr)
            # A new process for each, since peak memory never goes down.
            with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as process:
                figures[work.__name__] = process.submit(measured, work, log).result()
    figures["target_met"] = all(
        figures[name]["peak_mb"] < MEMORY_TARGET_MB and figures[name]["episodes"] == runs
        for name in ("read_alone", "learn")
    )
    print(json.dumps(figures))
    sys.exit(not figures["target_met"])


if __name__ == "__main__":
    main()
