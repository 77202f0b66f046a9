"""A labelled simulation: how often the paired test and the monitor are right.

Outcomes are drawn at known rates, and no model or real agent takes part.
"""

import argparse
import json
import logging
import random
import statistics
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
from sqlalchemy import insert

import etude
from etude.lifecycle.monitor import BAR, BROKEN_RATE, suspensions, usual_rate
from etude.statistics.e_values import Harm, Rise
from etude.statistics.paired import Pairs
from etude.store import schema
from etude.store.database import Store
from etude.verify.savings import savings

SIZES = (5, 10, 20, 50, 100, 300)
# The chances that a task gets better, and that it gets worse.
USELESS = ((0.02, 0.02), (0.1, 0.1), (0.25, 0.25), (0.5, 0.5))
OTHERS = ((0.05, 0), (0.3, 0), (0.3, 0.02), (0.42, 0.12), (0.6, 0.4), (0.9, 0.05), (0.97, 0))
EPISODES = 500

PIPELINE = {
    "format": 1,
    "request": {"wordings": ["Close ticket {id}"], "slots": {"id": {"kinds": ["number"]}}},
    "steps": [{"name": "close", "tool": "close_ticket", "arguments": {"id": {"slot": ["id"]}}}],
}


def library_in(folder: Path) -> etude.Library:
    skill = folder / "close-ticket"
    skill.mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: close-ticket\ndescription: Closes one.\n---\n")
    (skill / "pipeline.json").write_text(json.dumps(PIPELINE))
    library = etude.Library(folder / "library", model="none", may_write=["close_ticket"])
    library.add(skill)
    return library


def through_the_api(folder: Path, repeats: int) -> dict:
    """100 tasks, whose two runs are independent."""
    library, chance, found = library_in(folder), random.Random(0), {}
    cases = {"useless": (0.5, 0.5), "helps": (0.65, 0.35), "harms": (0.35, 0.65)}
    for name, (ours, theirs) in cases.items():
        results = []
        for _ in range(repeats):
            drawn = [(chance.random() < theirs, chance.random() < ours) for _ in range(100)]
            results.append(library.evaluate("close-ticket", lambda task, side: task[side], drawn))
        found[name] = {
            "helps": statistics.fmean(one.verdict == "helps" for one in results),
            "harms": statistics.fmean(one.verdict == "harms" for one in results),
            "covered": statistics.fmean(
                one.interval[0] <= ours - theirs <= one.interval[1] for one in results
            ),
        }
    return found


@cache
def pairs_of(count: int, better: int, worse: int) -> Pairs:
    return Pairs(count, better, worse)


def over_the_grid(repeats: int) -> dict:
    """The same arithmetic, at each size and each pair of chances. The worst case of each counts."""
    chance, helpful, covered = np.random.default_rng(0), [], []
    for count in SIZES:
        for better, worse in (*USELESS, *OTHERS):
            draws = chance.multinomial(count, [better, worse, max(0, 1 - better - worse)], repeats)
            results = [pairs_of(count, int(b), int(w)) for b, w, _ in draws]
            effect = better - worse
            covered.append(np.mean([r.interval[0] <= effect <= r.interval[1] for r in results]))
            helpful += [np.mean([r.verdict == "helps" for r in results])] * (better == worse)
    return {
        "cases": len(covered),
        "repeats": repeats,
        "most_called_helpful": float(max(helpful)),
        "least_covered": float(min(covered)),
    }


def watched(
    chance: random.Random, agent: float, skill: float, known: int, broken: float, holdout: float
) -> int | None:
    """The episode at which the monitor's three tests first suspend a skill, if they do.

    `agent` and `skill` are rates of failure, and `known` counts the agent's stored runs.
    """
    rate = usual_rate(sum(chance.random() < agent for _ in range(known)), known)
    wrong, errors, harm = Rise(rate), Rise(BROKEN_RATE), Harm()
    for episode in range(1, EPISODES + 1):
        withheld = chance.random() < holdout
        failed = chance.random() < (agent if withheld else skill)
        seen = [harm.see(not failed, withheld, holdout)] if holdout else []
        seen += [] if withheld else [wrong.see(failed), errors.see(chance.random() < broken)]
        if max(seen) >= BAR:
            return episode
    return None


def monitoring(repeats: int) -> dict:
    chance = random.Random(0)
    harmless = {
        "all_three_at_their_limits": (0.2, 0.2, 0, BROKEN_RATE, 0.5),
        "reliable": (0.05, 0.05, 30, 0.05, 0.1),
        "hard_tasks": (0.5, 0.5, 15, 0.05, 0.1),
    }
    harmful = {
        "always_fails": (0.05, 1, 30, 0, 0),
        "fails_half": (0.05, 0.5, 30, 0, 0),
        "calls_always_fail": (0.05, 0.05, 30, 1, 0),
        "30_points_on_hard_tasks": (0.4, 0.7, 30, 0, 0.2),
    }
    found: dict = {"harmless_suspended": {}, "harmful": {}}
    for name, case in harmless.items():
        ends = [watched(chance, *case) for _ in range(repeats)]
        found["harmless_suspended"][name] = statistics.fmean(end is not None for end in ends)
    for name, case in harmful.items():
        ends = [end for _ in range(repeats) if (end := watched(chance, *case))]
        found["harmful"][name] = {
            "suspended": len(ends) / repeats,
            "median_episodes": statistics.median(ends) if ends else None,
        }
    return found


def in_a_library(folder: Path) -> dict:
    """Through `next_calls` and `record`: 300 episodes that fail at 10%, and then only failures."""
    library, chance, times = library_in(folder), random.Random(0), []
    for number in range(400):
        messages = [{"role": "user", "content": f"Close ticket {number}"}]
        start = time.process_time()
        if not (calls := library.next_calls(messages)):
            break
        times.append((time.process_time() - start) * 1000)
        made = {"name": calls[0].name, "arguments": json.dumps(calls[0].arguments)}
        messages.append(
            {"role": "assistant", "tool_calls": [{"id": calls[0].id, "function": made}]}
        )
        messages.append({"role": "tool", "tool_call_id": calls[0].id, "content": "closed"})
        library.record(messages, success=number < 300 and chance.random() > 0.1)
    return {
        "failures_before_suspension": len(times) - 300,
        "next_calls_with_a_use_cpu_ms": round(statistics.median(times), 2),
    }


def at_scale(folder: Path, skills: int = 10_000, each: int = 10) -> dict:
    store, now = Store(folder), time.time()
    blank = {c.name: 0 for c in schema.uses.c if not c.nullable and c.name != "id"}
    names = [f"skill-{number}" for number in range(skills)]
    head = {"version": 1, "state": "active", "state_set_by": "tasks"}
    version = {"version": 1, "created_at": now, "author": "tasks", "form": "pipeline", "scope": {}}
    episode = {"stored_at": now, "task": "", "scope": {}, "tools": "[]", "size": 0, "body": b""}
    with store.writing() as db:
        db._connection.execute(insert(schema.skills), [head | {"name": name} for name in names])
        about = {"description": "", "digest": ""}
        db._connection.execute(
            insert(schema.versions), [version | about | {"skill": name} for name in names]
        )
        count = skills * each
        rows = [
            episode | {"id": str(n), "success": n % 7 > 0, "by_etude": False} for n in range(count)
        ]
        db._connection.execute(insert(schema.episodes), rows)
        use = blank | {"version": 1, "at": now, "scope": {}, "calls": [], "turns": 2, "taken": 1}
        rows = [use | {"skill": names[n % skills], "episode": str(n)} for n in range(count)]
        db._connection.execute(insert(schema.uses), rows)
    found = {"skills": skills, "uses": count}
    reads = {
        "tallies": lambda db: db.usage.tallies(),
        "holdouts": lambda db: db.usage.holdouts(),
        "suspensions": suspensions,
    }
    for name, read in (reads | {"savings": lambda _: savings(store)}).items():
        with store.reading() as db:
            start = time.process_time()
            read(db)
            found[f"{name}_cpu_seconds"] = round(time.process_time() - start, 2)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1000)
    repeats = parser.parse_args().repeats
    logging.getLogger("etude").setLevel(logging.ERROR)
    figures: dict = {"simulated": True, "repeats": repeats}

    def note(name: str, found: dict) -> dict:
        print(f"{name}: {json.dumps(found)}", flush=True)
        return figures.setdefault(name, found)

    with tempfile.TemporaryDirectory(prefix="etude-bench-evidence-") as name:
        api = note("paired", through_the_api(Path(name, "paired"), repeats))
        grid = note("grid", over_the_grid(10 * repeats))  # or the worst of many is mostly luck
        monitor = note("monitoring", monitoring(repeats))
        note("in_a_library", in_a_library(Path(name, "watched")))
        note("at_scale", at_scale(Path(name, "large")))
    targets = {
        "useless_called_helpful": max(api["useless"]["helps"], grid["most_called_helpful"]),
        "thirty_points_found": min(api["helps"]["helps"], api["harms"]["harms"]),
        "interval_covers": min(grid["least_covered"], *(one["covered"] for one in api.values())),
        "harmless_suspended": max(monitor["harmless_suspended"].values()),
    }
    note("targets", targets)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
