"""Trains SmolLM2 135M as a skill writer, and scores it on kinds of task that it never saw.

A chain is two tasks of one kind. The writer is shown a scripted teacher's run of the first, and
writes a program. It is then shown only that program's signature and the second request. The chain
counts if both tasks pass the environment's check, and the second called the program.
"""

import argparse
import json
import resource
import sys
import time
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path
from statistics import mean

import etude
from benchmarks.model import PROGRESS
from benchmarks.train.offices import READ_ONLY, TESTED, TRAINED, Errand, Offices, errands
from etude.cli.output import progress_bar
from etude.episodes.episode import Episode
from etude.episodes.intake import episode_from
from etude.labs.train.chains import draw_chains
from etude.labs.train.history import History
from etude.labs.train.recipe import Recipe
from etude.labs.train.reward import Weights, is_solved_by_reuse
from etude.labs.train.rollouts import Rollout
from etude.labs.train.run import train
from etude.llm import local
from etude.progress import Progress
from etude.settings import Settings
from etude.statistics.intervals import gain, share
from etude.tools.environment import World
from examples.recording import record

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
RUNS_OF_A_KIND = 16
MAX_TOKENS = 200
AT_ONCE = 30


def runs_of(tasks: list[Errand]) -> list[Episode]:
    return [episode_from(record(one.task)["messages"], True, {"office": one.kind}) for one in tasks]


def scored(source: str, tasks: list[Errand], path: Path, progress: Progress) -> list[dict]:
    """One chain of each kind, with the likeliest tokens. The replies are kept, to be read."""
    world, runs = World(Offices(tasks)), {run.task: run for run in runs_of(tasks)}
    chains = draw_chains(world, runs, len({task.kind for task in tasks}), length=2, seed=0)
    chains.sort(key=lambda chain: chain.tasks[0].original.shape)  # Alike in length, so less padding
    done = json.loads(path.read_bytes()) if path.exists() else []
    model = local.load(source) if len(done) < len(chains) else None
    while batch := [Rollout(one, world, Settings()) for one in chains[len(done) :][:AT_ONCE]]:
        progress(f"Scoring {path.stem}", len(done), len(chains))
        replies = [[] for _ in batch]
        for _ in range(2):
            # A chain that has failed a task cannot count, so it is not taken further.
            if going := [n for n, one in enumerate(batch) if all(a.solved for a in one.attempts)]:
                samples = model.sample([batch[n].request() for n in going], MAX_TOKENS, 0)
                for n, sample in zip(going, samples, strict=True):
                    replies[n].append(sample.text)
                    batch[n].take(sample.text)
        done += [
            {
                "shape": one.chain.tasks[0].original.shape,
                "requests": [task.request for task in one.chain.tasks],
                "replies": said,
                "remarks": one.remarks,
                "by_reuse": is_solved_by_reuse(one.attempts),
            }
            for one, said in zip(batch, replies, strict=True)
        ]
        path.with_suffix(".new").write_text(json.dumps(done, indent=1), encoding="utf-8")
        path.with_suffix(".new").replace(path)
    print(f"{path.stem}: {sum(one['by_reuse'] for one in done)} of {len(done)}", flush=True)
    return done


def seconds(history: History) -> float:
    return sum(step["seconds"] for step in history)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base", default=BASE)
    parser.add_argument("--kinds", type=int, default=240, help="to train on")
    parser.add_argument("--tested", type=int, default=120, help="kinds to score")
    parser.add_argument("--warm-steps", type=int, default=120)
    parser.add_argument("--steps", type=int, default=24)
    parser.add_argument("--out", type=Path, default=PROGRESS / "train")
    options, started = parser.parse_args(arguments), time.monotonic()
    out, taught = options.out, list(errands(TRAINED, options.kinds, RUNS_OF_A_KIND, "trained"))
    unseen = list(errands(TESTED, options.tested, 2, "tested"))
    library = etude.Library(out / "library", "none", READ_ONLY, ["*"])
    results, spent = {}, {}

    with progress_bar() as progress:

        def stage(name: str, recipe: Recipe) -> History:
            world = World(Offices(taught))
            trained = train(library._store, library._policy, world, recipe, out / name, progress)
            results[name] = scored(str(trained.adapter), unseen, out / f"{name}.json", progress)
            history = trained.warm_start or trained.reinforcement
            spent[name] = {"steps": len(history), "seconds": round(seconds(history))}
            return history

        progress("Compiling the teacher's runs", 0, 1)
        library.learn(runs_of(taught))
        results["before"] = scored(options.base, unseen, out / "before.json", progress)
        first = Recipe(options.base, options.warm_steps, steps=0, max_tokens=MAX_TOKENS)
        warming = stage("after_warm_start", first)
        warm = replace(first, base=str(out.absolute() / "after_warm_start"), warm_steps=0)
        reinforcing = stage("after_rl", replace(warm, steps=options.steps))
        as_long = max(1, round(seconds(reinforcing) / mean(step["seconds"] for step in warming)))
        stage("after_more_sft", replace(warm, warm_steps=as_long, seed=1))
        stage("without_reuse_term", replace(warm, steps=options.steps, weights=Weights(reuse=0)))

    solved = {name: [one["by_reuse"] for one in chains] for name, chains in results.items()}
    pairs = [("after_warm_start", "before")]
    pairs += [("after_rl", other) for other in ("after_warm_start", "after_more_sft")]
    gains = {f"{a} - {b}": gain(solved[a], solved[b]) for a, b in pairs}
    is_met = all(one.interval[0] > 0 for one in gains.values())
    gains["after_rl - without_reuse_term"] = gain(solved["after_rl"], solved["without_reuse_term"])
    figures = {
        **{name: share(outcomes).value for name, outcomes in solved.items()},
        "intervals": {name: share(outcomes).interval for name, outcomes in solved.items()},
        "paired_gains": {name: asdict(one) for name, one in gains.items()},
        "chains": options.tested,
        "solved_by_shape": {
            name: Counter(one["shape"] for one in chains if one["by_reuse"])
            for name, chains in results.items()
        },
        "training": spent,
        "model": options.base,
        "episodes": "scripted teacher",
        "minutes_in_this_run": round((time.monotonic() - started) / 60),
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        "target_met": is_met,
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    try:
        main()
    except etude.EtudeError as error:
        sys.exit(str(error))
