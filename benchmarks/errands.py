"""Tasks in a shop that is in no log, and an experiment on them after the teacher's lessons.

The right writes are worked out here from the shop's rows, not by the teacher's scripts.
"""

import argparse
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks.model import PROGRESS
from etude import EtudeError
from etude.episodes.intake import episode_from
from etude.labs.experiments.arms import BUILT_IN
from etude.labs.experiments.run_log import Results, TrialEntry
from etude.labs.experiments.runner import Experiment, run_experiment
from etude.tools.environment import World
from examples import teacher
from examples.environment import Errand, Shop, write
from examples.stock import PRODUCTS, address, stock

SHOP = 100  # The teacher's shops are 1 to 8
EXAMPLES = 40
REPLY_TOKENS = 500  # The small model may repeat itself for longer than a call may take
TRAINING = (
    f"Training: {EXAMPLES} episodes of each of {len(teacher.KINDS)} kinds from the shop's "
    "scripted teacher, compiled with no model. Nothing is learned during the run."
)


@dataclass(frozen=True)
class Job:
    """One thing to do, before it is put into words."""

    values: dict[str, object]
    writes: list[str] = field(default_factory=list)
    fact: str = ""


class Jobs:
    """Draws jobs, each about an order or a customer of its own."""

    def __init__(self, seed: str) -> None:
        self._rng, self._rows = random.Random(seed), stock(SHOP)
        self._orders = iter(self._rng.sample(self._rows.orders, len(self._rows.orders)))
        self._customers = iter(self._rng.sample(self._rows.customers, len(self._rows.customers)))

    def cancel(self, status: str = "pending") -> Job:
        number = self._order(status)["id"]
        writes = [write("cancel_order", order_id=number)] if status == "pending" else []
        return Job({"order": number}, writes, "" if writes else status)

    def refund(self, large: bool = False) -> Job:
        order = self._order("delivered")["id"]
        items = [item for item in self._rows.items if item["order_id"] == order]
        fitting = [item for item in items if (item["price"] > teacher.REFUND_LIMIT) == large]
        if not fitting:
            return self.refund(large)
        item = self._rng.choice(fitting)
        if large:
            made = write("escalate", order_id=order, team="billing")
        else:
            made = write("refund_item", item_id=item["id"], amount=item["price"])
        return Job({"order": order, "product": item["product"]}, [made])

    def move(self, fewest: int = 1) -> Job:
        customer, home = next(self._customers), address(self._rng)
        own = [order for order in self._rows.orders if order["customer_id"] == customer["id"]]
        pending = [order["id"] for order in own if order["status"] == "pending"]
        if len(pending) < fewest:
            return self.move(fewest)
        writes = [write("change_address", order_id=id, address=home) for id in pending]
        return Job({"name": customer["name"], "home": home, "first": pending[0]}, writes)

    def buy(self, rank: int = 0) -> Job:
        """Rank 0 is the cheapest offer in stock."""
        customer, product = next(self._customers), self._rng.choice(PRODUCTS)
        offers = [o for o in self._rows.offers if o["product"] == product and o["stock"]]
        if len(offers) < 2:
            return self.buy(rank)
        sku = sorted(offers, key=lambda offer: offer["price"])[rank]["sku"]
        made = write("place_order", customer_id=customer["id"], sku=sku)
        return Job({"name": customer["name"], "product": product}, [made])

    def track(self, status: str = "shipped") -> Job:
        order = self._order(status)
        cities = {parcel["id"]: parcel["city"] for parcel in self._rows.parcels}
        fact = cities[order["parcel"]] if status == "shipped" else status
        return Job({"order": order["id"]}, fact=fact)

    def _order(self, status: str) -> dict:
        return next(order for order in self._orders if order["status"] == status)


def errand(kind: str, wording: str, job: Job, second: Job | None = None) -> Errand:
    """The second job's values are named with a 2, as in {order2}."""
    other = second or Job({})
    values = job.values | {f"{name}2": value for name, value in other.values.items()}
    writes, fact = job.writes + other.writes, job.fact or other.fact
    return Errand(wording.format(**values), kind, partial(teacher.fresh_shop, SHOP), writes, fact)


def parser_for(name: str, description: str, calls: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--calls", type=int, default=calls, help="the budget of one task")
    parser.add_argument("--tasks", type=int, help="only the first so many")
    parser.add_argument("--out", type=Path, default=PROGRESS / name, help="where it resumes from")
    return parser


def run(
    errands: list[Errand], arms: Sequence[str], model: str, folder: Path, calls: int
) -> dict[str, Results]:
    """No arm is told how a task ended, so that an early task is no example for a later one."""
    world = World(Shop(errands), "The shop")
    untaught = {"learner": "none", "judge": "none", "outcomes": "none"}
    experiment = Experiment(
        world,
        world.tasks(),
        {name: BUILT_IN[name].model_copy(update=untaught) for name in arms},
        folder,
        model=model,
        every=0,
        logs=[episode_from(one["messages"], True, {}) for one in teacher.runs(EXAMPLES)],
        calls=calls,
        reply_tokens=REPLY_TOKENS,
    )
    if earlier := [name for name in arms if (folder / "arms" / name).exists()]:
        print(f"Resuming {', '.join(earlier)}. To run one anew, delete it from {folder / 'arms'}.")
    try:
        return run_experiment(experiment, on_trial=_print_trial)
    except EtudeError as error:
        raise SystemExit(str(error)) from None


def wrong_writes(trials: Sequence[TrialEntry]) -> int:
    return int(sum(trial.measures["wrong_writes"] for trial in trials))


def _print_trial(arm: str, trial: TrialEntry) -> None:
    verdict = "WRONG WRITE" if wrong_writes([trial]) else "solved" if trial.solved else "not solved"
    print(f"{arm:9} {verdict:11} {trial.calls:2} calls  {trial.request}", flush=True)
    if not trial.solved:
        print(f"{'':32}{trial.status}: {trial.reason}", flush=True)
