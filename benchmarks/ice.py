"""Plain ReAct, pipelines alone and full ICE, on 20 unseen tasks in the example shop."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from benchmarks.errands import TRAINING, Jobs, errand, parser_for, run
from benchmarks.model import served_model
from etude.cli.experiment import say_report
from etude.labs.experiments.arms import BUILT_IN
from etude.labs.experiments.summary import ExperimentSummary, summarise
from etude.library.experiments import save_report
from examples.environment import Errand

CALLS = 15
TARGET_SAVED = 0.8
TARGET_SOLVED = 0.7


def errands() -> list[Errand]:
    """Fixed before the first run. A model wrote the joined and the paraphrased wordings."""
    jobs = Jobs("ice")
    as_taught = [
        ("Cancel order {order}", jobs.cancel()),
        ("Refund the {product} in order {order}", jobs.refund()),
        ("{name} has moved to {home}. Redirect their orders.", jobs.move()),
        ("Buy the cheapest {product} for {name}", jobs.buy()),
        ("Where is order {order}?", jobs.track()),
        ("I changed my mind, cancel my order {order}", jobs.cancel()),
        ("The {product} from order {order} is faulty. Please refund it.", jobs.refund(large=True)),
        ("Send all open orders for {name} to {home}", jobs.move(fewest=2)),
        ("Get me the lowest-priced {product}. My name is {name}.", jobs.buy()),
        ("Any news on {order}?", jobs.track("delivered")),
        ("Can you call off order {order}? Thanks!", jobs.cancel("shipped")),
        ("I'd like a refund for my {product}, order #{order}", jobs.refund()),
    ]
    joined = [
        (
            "Cancel order {order} and refund the {product2} in order {order2}",
            jobs.cancel(),
            jobs.refund(),
        ),
        (
            "Please cancel order #{order}. Also, where is order {order2}?",
            jobs.cancel(),
            jobs.track(),
        ),
        (
            "Two things: {name} has moved to {home}, so redirect their orders, "
            "and then buy the cheapest {product2} for {name2}.",
            jobs.move(),
            jobs.buy(),
        ),
        (
            "I want my money back for the {product} in order {order}, "
            "and while you're at it, could you track order {order2}?",
            jobs.refund(),
            jobs.track(),
        ),
    ]
    paraphrased = [
        ("I don't need order {order} any more, so please scrap it.", jobs.cancel()),
        ("The {product} in order {order} arrived broken. Can I be reimbursed?", jobs.refund()),
        ("Hi, {name} here. I now live at {home}, so please ship my orders there.", jobs.move()),
        ("Order a {product} for {name}, whichever one costs least.", jobs.buy()),
    ]
    groups = {"as taught": as_taught, "joined": joined, "paraphrased": paraphrased}
    return [errand(kind, *parts) for kind, group in groups.items() for parts in group]


def held_out() -> list[Errand]:
    """Joined requests by a model that had seen no code. The agent was not changed for them."""
    jobs, cases = Jobs("held out"), Path(__file__).with_name("joined_requests.json")
    return [
        errand("joined", wording, getattr(jobs, first)(), getattr(jobs, second)())
        for wording, first, second in json.loads(cases.read_text("utf-8"))
    ]


def target_met(summaries: dict[str, ExperimentSummary]) -> bool | None:
    """None unless both arms ran every task."""
    react, ice = summaries.get("react"), summaries.get("ice")
    if not react or not ice or ice.total.tasks < len(errands()):
        return None
    is_cheap = ice.total.calls <= (1 - TARGET_SAVED) * react.total.calls + 1e-9
    return is_cheap and ice.success.value >= max(TARGET_SOLVED, react.success.value)


def main(arguments: list[str] | None = None) -> int:
    parser = parser_for("ice", __doc__, CALLS)
    parser.add_argument("--arms", default=",".join(BUILT_IN), help="any of %(default)s")
    parser.add_argument("--held-out", action="store_true", help="ten other joined requests")
    options = parser.parse_args(arguments)
    chosen, out = (
        (held_out(), options.out / "held-out") if options.held_out else (errands(), options.out)
    )
    if unknown := set(options.arms.split(",")) - BUILT_IN.keys():
        parser.error(f"there is no arm called {', '.join(unknown)}")
    print(f"{TRAINING}\nA task may take {options.calls} model calls.\n", flush=True)
    with served_model() as model:
        tasks, arms = chosen[: options.tasks], options.arms.split(",")
        results = run(tasks, arms, model, out, options.calls)
    print()
    say_report(save_report(results, out), out)
    summaries = summarise(results)
    figures = {
        "model": model,
        "training": "scripted teacher",
        "arms": {name: asdict(summary) for name, summary in summaries.items()},
        "target_met": target_met(summaries),
    }
    print(json.dumps(figures))
    return int(figures["target_met"] is False)


if __name__ == "__main__":
    sys.exit(main())
