"""Whether `advise` finds the right strategy, stays silent otherwise, and stays fast.

All cases are model-written and model-labelled. It measures recall alone, then speed among 5,000
strategies and 1,000 facts, then the same cases with a model, and then what planning adds. A stopped
run resumes.
"""

import argparse
import json
import re
import shutil
import statistics
import sys
import tempfile
import time
from itertools import cycle, islice, product
from pathlib import Path

import etude
from benchmarks.model import PROGRESS, served_model
from etude.episodes.episode import Turn
from etude.llm.errors import BadReply
from etude.llm.questions import NextTurn
from etude.settings import save_settings
from etude.store.facts import Fact, owner_in
from etude.strategies.motivation import motivation_for
from etude.strategies.planner import Planner
from etude.text.tokens import estimate_tokens

CASES = Path(__file__).with_name("strategy_cases")
PARTS = ("recall", "scale", "model", "planning")
PLANNING = ("none", "concrete", "parents_first")
SETS = ("held_out", "development", "second_held_out", "second_development")
LARGE, SMALL = 5000, 50
FACTS = 1000
USER = {"user": "ann"}
SMALL_TALK = [
    ("user", "I saw a heron by the canal."),
    ("assistant", "They stand very still."),
    ("user", "It had a fish in its beak."),
    ("assistant", "A good catch."),
    ("user", "Then it flew over the rooftops."),
    ("assistant", "Lovely."),
]
"""It raises no goal, so `advise` looks back through all of it."""
DENIES = ""
"""The label of a message that denies a situation, or reports it as over."""


def read_cases(name):
    """The strategies, and each message with the one that it calls for, None or DENIES."""
    strategies, cases = [], {}
    for line in (CASES / f"{name}.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("> "):
            cases[line[2:]] = strategies[-1]
        elif line.startswith(("- ", "! ")):
            cases[line[2:]] = DENIES if line[0] == "!" else None
        elif line and not line.startswith("#"):
            strategies.append(line)
    return strategies, cases


def taught(folder, strategies, model="none"):
    """No model takes part in teaching, so that every arm has the same strategies."""
    etude.Library(folder, "none").teach("\n".join(strategies))
    return etude.Library(folder, model)


def advise(library, message, earlier=(), **options):
    return library.advise([*earlier, {"role": "user", "content": message}], **options)


def heard(library, message):
    advice = advise(library, message)
    problems = [ruling.reason for ruling in advice.why if ruling.outcome == "note"]
    if problems and not advice.model_calls:
        sys.exit(problems[0])
    return {"active": [found.words for found in advice.strategies], "calls": advice.model_calls}


def resumed(path, work):
    """The result of each named piece of work. Those that are in the file are not done again."""
    done = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    for number, (name, do) in enumerate(work.items(), 1):
        if name not in done:
            print(f"{path.stem}: {number} of {len(work)}", file=sys.stderr)
            done[name] = do()
            path.with_suffix(".new").write_text(json.dumps(done), encoding="utf-8")
            path.with_suffix(".new").replace(path)
    return {name: done[name] for name in work}


def share(flags):
    flags = list(flags)
    return f"{sum(flags)} of {len(flags)}"


def scores(results, cases):
    active = {message: result["active"] for message, result in results.items()}
    called_for = [message for message in cases if cases[message]]
    others = [message for message in cases if cases[message] is None]
    denials = [message for message in cases if cases[message] == DENIES]
    right = {message: active[message] == [cases[message]] for message in called_for}
    for message, wanted in cases.items():
        if active[message] != [wanted] * bool(wanted):
            print(f"  missed: {message} -> {active[message]}", file=sys.stderr)
    return {
        "right_and_no_other": share(right.values()),
        "in_english": share(right[m] for m in called_for if m.isascii()),
        "in_chinese": share(right[m] for m in called_for if not m.isascii()),
        "right_among_others": sum(cases[m] in active[m] and not right[m] for m in called_for),
        "wrong": sum(bool(active[m]) and cases[m] not in active[m] for m in called_for),
        "silent_where_none_applies": share(not active[m] for m in others),
        "denials_that_fire": share(bool(active[m]) for m in denials),
        "no_call_where_none_applies": share(not results[m]["calls"] for m in others),
        "most_calls": max(result["calls"] for result in results.values()),
        "mean_calls": round(statistics.mean(result["calls"] for result in results.values()), 2),
    }


def recall_alone(scratch, strategies, cases):
    library = taught(scratch / "recall", strategies)
    figures = scores({message: heard(library, message) for message in cases}, cases)
    save_settings(scratch / "recall", embedder="")
    library = etude.Library(scratch / "recall", "none")
    right = [heard(library, m)["active"] == [wanted] for m, wanted in cases.items() if wanted]
    return figures | {"right_with_no_embedder": share(right)}


def with_model(folder, model, strategies, cases):
    library = taught(folder / "library", strategies, model)
    work = {message: lambda message=message: heard(library, message) for message in cases}
    return scores(resumed(folder / "situations.json", work), cases)


def at_branch(number, sentence):
    """The place must go into the situation, or the copy would rightly fire with its original."""
    if sentence.isascii():
        return sentence.replace(",", f" at branch {number},", 1)
    return re.sub("^(当|如果|若)?", rf"\g<1>在{number}号店", sentence)


def timed(library, messages, **options):
    times, cpu_times, tokens = [], [], []
    for message in messages:
        began, cpu = time.perf_counter(), time.process_time()
        text = advise(library, message, **options).text
        times.append(1000 * (time.perf_counter() - began))
        cpu_times.append(1000 * (time.process_time() - cpu))
        tokens.append(estimate_tokens(text))
    return {
        "median_ms": round(statistics.median(times), 1),
        "median_cpu_ms": round(statistics.median(cpu_times), 1),
        "p95_cpu_ms": round(statistics.quantiles(cpu_times, n=20)[-1], 1),
        "most_prompt_tokens": max(tokens),
    }


def scale(scratch, strategies, cases):
    """The added strategies are the same ones with a place put in, so only cost is reported."""
    copies = (at_branch(number, one) for number, one in product(range(1, LARGE), strategies))
    everything, library = (
        [*strategies, *islice(copies, LARGE)],
        etude.Library(scratch / "scale", "none"),
    )
    figures, start = {}, 0
    for size in (SMALL, LARGE):
        print(f"Teaching and indexing {size:,} strategies", file=sys.stderr)
        began = time.perf_counter()
        for sentence in everything[start:size]:
            library.teach(sentence)
        teaching, began = (time.perf_counter() - began) / (size - start), time.perf_counter()
        advise(library, "Index them now.")
        indexing, start = time.perf_counter() - began, size
        figures[size] = {
            "teach_ms": round(1000 * teaching, 1),
            "first_advice_seconds": round(indexing, 1),
            **timed(library, cases),
        }
    for number, message in zip(range(FACTS), cycle(cases)):
        text = f"On day {number} the user said: {message}"
        library._driver.facts.add(Fact(text, owner_in(USER), USER, "user"))
    advise(library, "Index them too.", scope=USER)
    earlier = [{"role": role, "content": text} for role, text in SMALL_TALK]
    figures["with_facts"] = timed(library, cases, scope=USER)
    figures["denials"] = timed(library, read_cases("second_development")[1], scope=USER)
    figures["fourth_turn"] = timed(library, cases, earlier=earlier, scope=USER)
    return figures


def planning(folder, model, count):
    """Each arm plans at normal motivation, and then the same model replies with its advice."""
    goals = json.loads((CASES / "goals.json").read_text(encoding="utf-8"))["goals"][:count]
    work = {}
    for (number, goal), arm in product(enumerate(goals), PLANNING):
        place = folder / f"plan-{number}-{arm}"
        work[f"{arm}|plan|{number}"] = lambda a=(place, model, goal, arm): plan(*a)
        for message in goal["situations"]:
            work[f"{arm}|reply|{message}"] = lambda a=(place, model, goal, message): reply(*a)
    done = resumed(folder / "planning.json", work)

    def of(arm, step):
        return [result for name, result in done.items() if name.startswith(f"{arm}|{step}")]

    return {
        arm: {
            "replies_that_pass": share(one["passes"] for one in of(arm, "reply")),
            "situations_advised": share(one["advised"] for one in of(arm, "reply")),
            "strategies": sum(len(one["strategies"]) for one in of(arm, "plan")),
            "planning_calls": sum(one["calls"] for one in of(arm, "plan")),
        }
        for arm in PLANNING
    }


def plan(place, model, goal, arm):
    shutil.rmtree(place, ignore_errors=True)
    library, strategies = etude.Library(place, model), []
    if arm != "none":
        driver, first = library._driver, arm == "parents_first"
        planner = Planner(
            driver.keeper({}), library._models, driver.facts, motivation_for("normal")
        )
        try:
            made = planner.plan(
                goal["goal"], goal["parents"] * first, [goal["background"]], parents_first=first
            )
            strategies = [one.words for one in made.strategies]
        except BadReply as error:
            print(error, file=sys.stderr)
    return {"strategies": strategies, "calls": library._models.spent.calls}


def reply(place, model, goal, message):
    """Recall alone chooses the strategies, so that the arms differ only in what was planned."""
    advice = advise(etude.Library(place, "none"), message)
    data = {"your_goal": f"{goal['goal']}. {goal['background']}", "strategies": advice.text}
    turns = [Turn(role="user", text=message)]
    asked = NextTurn(
        "chat", "agent", {name: text for name, text in data.items() if text}, turns, []
    )
    text = etude.Library(place, model)._models.next_turn(asked).text
    passes = re.search(goal["situations"][message], text, re.IGNORECASE)
    return {"passes": bool(passes), "advised": bool(advice.strategies), "text": text}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="a part; repeatable")
    parser.add_argument("--cases", choices=SETS, default=SETS[0], help="the set of cases")
    parser.add_argument("--goals", type=int, metavar="N", help="plan only the first N goals")
    options = parser.parse_args()
    parts, name = options.only or PARTS, options.cases
    strategies, cases = read_cases(name)
    figures = {"cases": f"{name}, model-written", "strategies": len(strategies)}
    with tempfile.TemporaryDirectory() as scratch:
        if "recall" in parts:
            figures["recall_alone"] = recall_alone(Path(scratch), strategies, cases)
        if "scale" in parts:
            figures["scale"] = scale(Path(scratch), strategies, cases)
    if "model" in parts or "planning" in parts:
        with served_model() as model:
            folder = PROGRESS / "strategies" / re.sub(r"\W", "-", model)
            (folder / name).mkdir(parents=True, exist_ok=True)
            print(f"Progress is kept in {folder}. Delete it to start again.", file=sys.stderr)
            figures["model"] = model
            if "model" in parts:
                figures["with_model"] = with_model(folder / name, model, strategies, cases)
            if "planning" in parts:
                figures["planning"] = planning(folder, model, options.goals)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
