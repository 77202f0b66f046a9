"""Programs from a real model: how many pass the gate, and whether it lets a wrong one through.

The logs are the shop's scripted teacher's, and the compiler is off, since it would cover them all.
Every reply that can be run is also run against the truth, whether it was admitted or not.
Replies are kept in build/benchmarks/induction, so a run that is stopped goes on from there.
"""

import argparse
import hashlib
import json
import shelve
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.model import PROGRESS, served_model
from benchmarks.shop_truth import POLICY, truth_of
from etude import EtudeError
from etude.episodes.episode import Episode
from etude.episodes.intake import episode_from
from etude.learn.programs.code import text_of
from etude.learn.programs.repair import Repairer
from etude.learn.programs.writer import ProgramWriter
from etude.learn.report import Report
from etude.learn.round import learn
from etude.llm import wire
from etude.llm.errors import ModelUnavailable
from etude.llm.models import Models
from etude.settings import Learning, Limits
from etude.store.database import Store
from etude.tools.environment import World
from etude.verify.postconditions import Bench
from examples import teacher
from examples.environment import Shop, taught_errands
from examples.recording import draw, record

RUNS = 40
GROUNDS = ("recordings", "environment")


@dataclass
class Attempt:
    code: str
    gate: str
    """`admitted`, or what refused it: `lint` or `tests`."""
    why: str
    truth: str


def logs_of(kind: str) -> list[Episode]:
    tasks = draw(teacher.KINDS[kind], RUNS, (kind, "induction"))
    return [episode_from(record(task)["messages"], True, {}) for task in tasks]


def bench_for(ground: str) -> Bench:
    world = World(Shop(taught_errands(RUNS))) if ground == "environment" else None
    return Bench(POLICY, Limits(), world)


def induce(kind: str, ground: str, model: str) -> tuple[list[Attempt], Report]:
    only = Learning(forms=("program",), facts=False)
    with TemporaryDirectory() as folder, _watching(kind) as attempts:
        store, bench = Store(Path(folder)), bench_for(ground)
        models = Models(store, model)
        report = learn(
            store, logs_of(kind), POLICY, Report(), models=models, learning=only, bench=bench
        )
    if isinstance(report.stopped_by, ModelUnavailable):
        sys.exit(f"{report.stopped_by} The same command goes on from here.")
    return list(attempts.values()), report


@contextmanager
def _watching(kind: str) -> Iterator[dict[str, Attempt]]:
    """Notes each version as the lints or the tests decide on it."""
    attempts: dict[str, Attempt] = {}
    checked, tested = ProgramWriter._checked, Repairer.tested

    def note(functions, call, gate, why):
        code = text_of(functions.values())
        attempts[code] = Attempt(code, gate, why, truth_of(functions, call, kind))

    def checking(writer, defined, before, told, call, runs):
        try:
            return checked(writer, defined, before, told, call, runs)
        except EtudeError as error:
            note(
                {k: v for k, v in defined.items() if k not in teacher.TOOLS},
                call,
                "lint",
                str(error),
            )
            raise

    def testing(honing, functions, tests):
        version = tested(honing, functions, tests)
        lacks = next(iter(version.evidence.values())).lacks
        note(functions, tests.first.call, "tests" if lacks else "admitted", lacks or "")
        return version

    with (
        patch.object(ProgramWriter, "_checked", checking),
        patch.object(Repairer, "tested", testing),
    ):
        yield attempts


@contextmanager
def _keeping_replies(folder: Path) -> Iterator[None]:
    """A library keeps only a question's last reply, and here the refused ones count too."""
    folder.mkdir(parents=True, exist_ok=True)
    send = wire.send

    async def kept(name, request, *options):
        key = hashlib.sha256(f"{name} {request.text}".encode()).hexdigest()
        with shelve.open(str(folder / "replies")) as replies:
            if key not in replies:
                replies[key] = await send(name, request, *options)
            return replies[key]

    with patch.object(wire, "send", kept):
        yield


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=teacher.KINDS, default=list(teacher.KINDS))
    parser.add_argument("--grounds", nargs="+", choices=GROUNDS, default=GROUNDS)
    parser.add_argument("--out", type=Path, default=PROGRESS / "induction", help="where it resumes")
    options = parser.parse_args(arguments)
    rounds = []
    with served_model() as model, _keeping_replies(options.out):
        for ground in options.grounds:
            for kind in options.kinds:
                attempts, report = induce(kind, ground, model)
                calls = {purpose: spent.calls for purpose, spent in report.spent.items()}
                print(f"{kind}, on {ground}: {calls}", flush=True)
                for one in attempts:
                    print(f"  {one.gate:8} really {one.truth:7} {one.why[:150]}", flush=True)
                found = {"attempts": list(map(asdict, attempts)), "calls": calls}
                rounds.append({"kind": kind, "ground": ground, **found})
                (options.out / "rounds.json").write_text(json.dumps(rounds, indent=1), "utf-8")
    counts = Counter((one["gate"], one["truth"]) for r in rounds for one in r["attempts"])
    figures = {
        "model": model,
        "training": "scripted teacher",
        "inductions": len(rounds),
        "admitted": sum(any(a["gate"] == "admitted" for a in r["attempts"]) for r in rounds),
        "model_calls": sum(sum(r["calls"].values()) for r in rounds),
        "versions": {f"{gate}, really {truth}": n for (gate, truth), n in sorted(counts.items())},
        "wrong_admitted": counts["admitted", "wrong"],
    }
    print(json.dumps(figures))
    return int(figures["wrong_admitted"] > 0)


if __name__ == "__main__":
    sys.exit(main())
